"""Scores the model on the dev pairs as it trains, and retranslates the pinned sentences."""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from engine.analysis.evaluation import greedy_bleu, mean_loss
from engine.corpus import Pair
from engine.decoding.translator import Translator
from engine.errors import UserError
from engine.fast.inference import for_inference
from engine.model.file import Metadata, ModelFile
from engine.runs.folder import Run
from engine.runs.metrics import PinRecord
from engine.training.step import TrainStep

_DEFAULT_PINS = 3
_PROBE_PAIRS = 2


class Validator:
    """Uses none of training's randomness, so it never changes what a run learns."""

    def __init__(
        self, learner: TrainStep, metadata: Metadata, dev: Sequence[Pair], run: Run
    ) -> None:
        self._learner, self._metadata, self._run = learner, metadata, run
        count = min(len(dev), metadata.config.training.dev_pairs)
        # Spread out, because some corpora are sorted by length.
        self._pairs = [dev[index * len(dev) // count] for index in range(count)]
        targets = metadata.tokenizer.encode_targets([target for _, target in self._pairs])
        # On a CPU, bf16 compiles and keeps a kernel for every shape, and a search has hundreds.
        weights = learner.weights
        self._in_fp32 = weights.working.is_cpu and weights.working is not weights.master
        # About how many tokens could be trained on in the time of one evaluation.
        self.cost = sum(map(len, targets)) * (4 if self._in_fp32 else 1)
        with suppress(UserError):  # a damaged list is reported at each evaluation
            if run.pins() is None:
                sources = sorted((s for s, _ in self._pairs), key=lambda s: abs(s.count(" ") - 5))
                run.set_pins(sources[:_DEFAULT_PINS])

    def score(self) -> tuple[float | None, float | None]:
        """The dev loss and BLEU; None for a corpus too small to have dev pairs."""
        if not self._pairs:
            return None, None
        with self._translator() as translator:
            return mean_loss(translator, self._pairs), greedy_bleu(translator, self._pairs)

    def loss_is_finite(self) -> bool:
        """A quick look. Weights that overflow do so on any sentence."""
        probe = [("", ""), *self._pairs[:_PROBE_PAIRS]]  # the empty pair is never too long to score
        with self._without_dropout() as translator:
            return math.isfinite(mean_loss(translator, probe))

    def retranslate_pins(self, step: int) -> list[PinRecord]:
        pinned = []
        with self._translator() as translator:
            for translation in translator.translate_many(self._run.pins() or [], beam=1):
                seen = translator.attention(translation)
                rows = [[round(weight, 3) for weight in row] for row in seen.weights.tolist()]
                source, text = translation.source, translation.text
                pinned.append(PinRecord(step, source, text, seen.columns, seen.rows, rows))
        return pinned

    def _translator(self) -> AbstractContextManager[Translator]:
        if not self._in_fp32:
            return self._without_dropout()
        model = for_inference(ModelFile(self._metadata, self._learner.weights.named()).model())
        return nullcontext(Translator(model, self._metadata, len(self._learner.lanes)))

    @contextmanager
    def _without_dropout(self) -> Iterator[Translator]:
        model = self._learner.model.eval()
        try:
            yield Translator(model, self._metadata, len(self._learner.lanes))
        finally:
            model.train()
