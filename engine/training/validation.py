"""Scores the model on the dev pairs as it trains, and retranslates the pinned sentences."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from engine.analysis.evaluation import greedy_bleu, mean_loss
from engine.corpus import Pair
from engine.decoding.translator import Translator
from engine.errors import UserError
from engine.model.file import Metadata
from engine.runs.metrics import PinRecord
from engine.runs.writer import RunWriter
from engine.training.step import TrainStep

_DEFAULT_PINS = 3


class Validator:
    """Uses none of training's randomness, so it never changes what a run learns."""

    def __init__(
        self, train_step: TrainStep, metadata: Metadata, dev: Sequence[Pair], writer: RunWriter
    ) -> None:
        self._writer = writer
        self._translator = Translator(train_step.model, metadata, train_step.replicas.count)
        count = min(len(dev), metadata.config.training.dev_pairs)
        # Spread out, because some corpora are sorted by length.
        self._pairs = [dev[index * len(dev) // count] for index in range(count)]
        targets = metadata.tokenizer.encode_targets([target for _, target in self._pairs])
        # About how many tokens could be trained on in the time of one evaluation, which is in fp32.
        working = train_step.parameters.working
        self.cost = sum(map(len, targets)) * (4 if working.is_cpu and working.itemsize < 4 else 1)
        with suppress(UserError):  # a damaged list is reported at each evaluation
            if writer.run.pins() is None:
                sources = sorted((s for s, _ in self._pairs), key=lambda s: abs(s.count(" ") - 5))
                writer.run.set_pins(sources[:_DEFAULT_PINS])

    def score(self) -> dict[str, float]:
        """By their names in StepRecord. Empty for a corpus too small to have dev pairs."""
        if not self._pairs:
            return {}
        with self._eval_mode() as translator:
            return {
                "dev_loss": mean_loss(translator, self._pairs),
                "dev_bleu": round(greedy_bleu(translator, self._pairs), 2),
            }

    def retranslate_pins(self, step: int) -> list[PinRecord]:
        try:
            sentences = self._writer.run.pins() or []
        except UserError as error:  # someone's edit of pins.json is no reason to stop training
            self._writer.say(str(error))
            return []
        pinned = []
        with self._eval_mode() as translator:
            for translation in translator.translate_many(sentences, beam=1):
                seen = translator.attention(translation)
                rows = [[round(weight, 3) for weight in row] for row in seen.weights.tolist()]
                source, text = translation.source, translation.text
                pinned.append(PinRecord(step, source, text, seen.columns, seen.rows, rows))
        return pinned

    @contextmanager
    def _eval_mode(self) -> Iterator[Translator]:
        self._translator.model.eval()
        try:
            yield self._translator
        finally:
            self._translator.model.train()
