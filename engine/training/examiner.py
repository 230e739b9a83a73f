"""Scores the model on the dev pairs as it trains, and retranslates the pinned sentences."""

from collections.abc import Sequence
from typing import NamedTuple

from engine.corpus import Pair
from engine.decoding.scoring import greedy_bleu, mean_loss
from engine.decoding.translator import Translator
from engine.runs.folder import Run
from engine.runs.records import PinRecord

_DEFAULT_PINS = 3


class Marks(NamedTuple):
    loss: float | None  # None for a corpus too small to have dev pairs
    bleu: float | None
    pinned: list[PinRecord]


class Examiner:
    """Uses none of training's randomness, so it never changes what a run learns."""

    def __init__(self, translator: Translator, dev: Sequence[Pair], run: Run) -> None:
        self._translator, self._run = translator, run
        count = min(len(dev), translator.config.training.dev_pairs)
        # Spread out, because some corpora are sorted by length.
        self._pairs = [dev[index * len(dev) // count] for index in range(count)]
        targets = translator.tokenizer.encode_targets([target for _, target in self._pairs])
        self.tokens = sum(map(len, targets))
        if run.pins() is None:
            sources = sorted((s for s, _ in self._pairs), key=lambda s: abs(s.count(" ") - 5))
            run.set_pins(sources[:_DEFAULT_PINS])

    def examine(self, step: int) -> Marks:
        translator, pairs = self._translator, self._pairs
        translator.model.eval()
        loss = mean_loss(translator, pairs) if pairs else None
        bleu = greedy_bleu(translator, pairs) if pairs else None
        pinned = []
        for translation in translator.translate_many(self._run.pins() or [], beam=1):
            seen = translator.attention(translation)
            rows = [[round(weight, 3) for weight in row] for row in seen.weights.tolist()]
            source, text = translation.source, translation.text
            pinned.append(PinRecord(step, source, text, seen.columns, seen.rows, rows))
        translator.model.train()
        return Marks(loss, bleu, pinned)
