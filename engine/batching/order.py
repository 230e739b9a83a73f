"""Which pairs each step learns from.

That depends on the seed and the step alone, so resuming needs no data position but the step.
"""

import math

import numpy as np

from engine.batching.dataset import Dataset, Ints
from engine.config.schema import TrainingConfig


class BatchOrder:
    """Deals out every pair exactly once an epoch, in a fresh random order.

    With weights an epoch is as long, but each corpus fills its share of it. So one may come round
    several times, while another goes on from where the epoch before left off.
    """

    def __init__(self, dataset: Dataset, config: TrainingConfig) -> None:
        self._lengths, self._config = dataset.target.lengths, config
        self._corpora = self._with_quotas(dataset.mixture) if dataset.mixture else []
        pairs = sum(quota for _, quota in self._corpora) or len(dataset)
        if config.batch_sentences:
            steps = pairs / config.batch_sentences
        else:
            steps = self._lengths.sum() / config.batch_tokens
        self.steps_per_epoch = min(math.ceil(steps), pairs)
        self._dealt: tuple[int, Ints, Ints] | None = None

    def pairs(self, step: int) -> Ints:
        """The indices of the pairs for a step, counted from 1."""
        epoch, index = divmod(step - 1, self.steps_per_epoch)
        if self._dealt is None or self._dealt[0] != epoch:
            self._dealt = epoch, *self._deal(epoch)
        _, order, bounds = self._dealt
        return order[bounds[index] : bounds[index + 1]].astype(np.int64)

    def _with_quotas(self, mixture: list[tuple[int, float]]) -> list[tuple[Ints, int]]:
        """Each corpus's pairs, shuffled, and how many of them make its share of an epoch."""
        sizes, weights = zip(*mixture, strict=True)
        random = np.random.default_rng(self._config.seed)
        costs = np.ones_like(self._lengths) if self._config.batch_sentences else self._lengths
        corpora = np.split(np.arange(len(costs), dtype=np.int32), np.cumsum(sizes)[:-1])
        shares = np.array(weights) / sum(weights) * costs.sum()
        return [
            (random.permutation(pairs), math.ceil(share / costs[pairs].mean()))
            for pairs, share in zip(corpora, shares, strict=True)
        ]

    def _shuffled(self, epoch: int) -> Ints:
        random = np.random.default_rng([self._config.seed, epoch])
        if not self._corpora:
            random.shuffle(order := np.arange(len(self._lengths), dtype=np.int32))
            return order
        turns = [pairs[(epoch * n + np.arange(n)) % len(pairs)] for pairs, n in self._corpora]
        return random.permutation(np.concatenate(turns))

    def _deal(self, epoch: int) -> tuple[Ints, Ints]:
        order, steps = self._shuffled(epoch), np.arange(self.steps_per_epoch + 1)
        if self._config.batch_sentences:
            return order, steps * self._config.batch_sentences
        tokens = self._lengths[order].astype(np.int64)
        tokens.cumsum(out=tokens)
        bounds = np.searchsorted(tokens, steps * tokens[-1] // self.steps_per_epoch, side="right")
        # No batch is left empty, even when one sentence holds several batches' worth of tokens.
        spare = np.maximum.accumulate(bounds - steps).clip(max=len(order) - self.steps_per_epoch)
        return order, spare + steps
