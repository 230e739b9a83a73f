"""Scores the model on the dev pairs as it trains, and retranslates the pinned sentences."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import compress
from statistics import fmean
from typing import Any

from engine.analysis.evaluation import greedy_bleu, mean_loss
from engine.analysis.timeline import pin_records
from engine.batching.dataset import DevSet
from engine.corpus import Pair
from engine.decoding.translator import Translator
from engine.errors import UserError
from engine.model.file import Metadata
from engine.runs.metrics import DevScore, PinRecord, recordable
from engine.runs.writer import RunWriter
from engine.training.step import TrainStep

_DEFAULT_PINS = 3


class Validator:
    """Uses none of training's randomness, so it never changes what a run learns."""

    def __init__(
        self, train_step: TrainStep, metadata: Metadata, dev: Sequence[DevSet], writer: RunWriter
    ) -> None:
        self._writer = writer
        self._translator = Translator(train_step.model, metadata, train_step.replicas.count)
        most = metadata.config.training.dev_pairs
        self._sets = [each._replace(pairs=_spread(each.pairs, most)) for each in dev if each.pairs]
        pairs = [pair for each in self._sets for pair in each.pairs]
        targets = metadata.tokenizer.encode_targets([target for _, target in pairs])
        # About how many tokens could be trained on in the time of one evaluation, which is in fp32.
        working = train_step.parameters.working
        self.cost = sum(map(len, targets)) * (4 if working.is_cpu and working.itemsize < 4 else 1)
        with suppress(UserError):  # a damaged list is reported at each evaluation
            if writer.run.pins() is None:
                own = [source for each in self._sets if each.decides for source, _ in each.pairs]
                sources = sorted(own, key=lambda source: abs(source.count(" ") - 5))
                writer.run.set_pins(sources[:_DEFAULT_PINS])

    def score(self) -> dict[str, Any]:
        """By their names in StepRecord. Empty for a corpus too small to have dev pairs."""
        if not any(each.decides for each in self._sets):
            return {}
        with self._eval_mode() as translator:
            losses = [mean_loss(translator, each.pairs) for each in self._sets]
            bleus = [round(greedy_bleu(translator, each.pairs), 2) for each in self._sets]
        deciding = [each.decides for each in self._sets]
        by_set = {
            each.name: DevScore(recordable(loss), bleu)
            for each, loss, bleu in zip(self._sets, losses, bleus, strict=True)
        }
        return {
            "dev_loss": recordable(fmean(compress(losses, deciding))),
            "dev_bleu": round(fmean(compress(bleus, deciding)), 2),
            "dev_sets": by_set if len(by_set) > 1 else None,
        }

    def retranslate_pins(self, step: int) -> list[PinRecord]:
        try:
            sentences = self._writer.run.pins() or []
        except UserError as error:  # someone's edit of pins.json is no reason to stop training
            self._writer.say(str(error))
            return []
        with self._eval_mode() as translator:
            return pin_records(translator, sentences, step)

    @contextmanager
    def _eval_mode(self) -> Iterator[Translator]:
        self._translator.model.eval()
        try:
            yield self._translator
        finally:
            self._translator.model.train()


def _spread(pairs: list[Pair], most: int) -> list[Pair]:
    """From all over, because some corpora are sorted by length."""
    count = min(len(pairs), most)
    return [pairs[index * len(pairs) // count] for index in range(count)]
