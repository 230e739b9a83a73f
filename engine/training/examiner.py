"""Scores the model on the dev pairs as it trains, and retranslates the pinned sentences."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from engine.corpus import Pair
from engine.decoding.scoring import greedy_bleu, mean_loss
from engine.decoding.translator import Translator
from engine.errors import UserError
from engine.runs.folder import Run
from engine.runs.records import PinRecord

_DEFAULT_PINS = 3
_PROBE_PAIRS = 2


class Examiner:
    """Uses none of training's randomness, so it never changes what a run learns."""

    def __init__(self, translator: Translator, dev: Sequence[Pair], run: Run) -> None:
        self._translator, self._run = translator, run
        count = min(len(dev), translator.config.training.dev_pairs)
        # Spread out, because some corpora are sorted by length.
        self._pairs = [dev[index * len(dev) // count] for index in range(count)]
        targets = translator.tokenizer.encode_targets([target for _, target in self._pairs])
        self.tokens = sum(map(len, targets))
        with suppress(UserError):  # a damaged list is reported at each evaluation
            if run.pins() is None:
                sources = sorted((s for s, _ in self._pairs), key=lambda s: abs(s.count(" ") - 5))
                run.set_pins(sources[:_DEFAULT_PINS])

    def score(self) -> tuple[float | None, float | None]:
        """The dev loss and BLEU; None for a corpus too small to have dev pairs."""
        if not self._pairs:
            return None, None
        with self._without_dropout() as translator:
            return mean_loss(translator, self._pairs), greedy_bleu(translator, self._pairs)

    def loss_is_finite(self) -> bool:
        """A quick look. Weights that overflow do so on any sentence."""
        probe = [("", ""), *self._pairs[:_PROBE_PAIRS]]  # the empty pair is never too long to score
        with self._without_dropout() as translator:
            return math.isfinite(mean_loss(translator, probe))

    def retranslate_pins(self, step: int) -> list[PinRecord]:
        pinned = []
        with self._without_dropout() as translator:
            for translation in translator.translate_many(self._run.pins() or [], beam=1):
                seen = translator.attention(translation)
                rows = [[round(weight, 3) for weight in row] for row in seen.weights.tolist()]
                source, text = translation.source, translation.text
                pinned.append(PinRecord(step, source, text, seen.columns, seen.rows, rows))
        return pinned

    @contextmanager
    def _without_dropout(self) -> Iterator[Translator]:
        self._translator.model.eval()
        try:
            yield self._translator
        finally:
            self._translator.model.train()
