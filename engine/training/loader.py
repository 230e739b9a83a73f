"""What each step learns from: its pairs, augmented and packed. It is all the host's work."""

from typing import NamedTuple

import numpy as np

from engine.batching.augmentation import Augmenter
from engine.batching.batches import Batch, Rounding, make_batches
from engine.batching.dataset import Dataset
from engine.batching.order import BatchOrder
from engine.config.schema import Config
from engine.fast.sampled_softmax import VocabularySample, VocabularySampler
from engine.model import Transformer
from engine.system.hardware import DTYPES
from engine.training.distributed import DistributedContext


class StepData(NamedTuple):
    micro_batches: list[Batch]  # this rank's
    tokens: int  # target tokens, over all ranks
    sample: VocabularySample | None


class Loader:
    def __init__(
        self, model: Transformer, dataset: Dataset, config: Config, world: DistributedContext
    ) -> None:
        self._dataset, self._config, self._world = dataset, config.training, world
        self._one_vocabulary = model.config.tie_embeddings
        self.order = BatchOrder(dataset, config.training)
        self._augmenter = self._sampler = self._rounding = None
        if dataset.alignments:
            self._augmenter = Augmenter(dataset, dataset.alignments, config.training.seed)
        if negatives := config.training.sampled_negatives:
            self._sampler = VocabularySampler(dataset.target, model.sizes.target, negatives)
        if model.can_pack:
            device, dtype = world.device(config.hardware), DTYPES[config.hardware.precision]
            self._rounding = Rounding.of(dataset, device, dtype)

    def load(self, step: int, parts: int) -> StepData:
        """It depends on the seed and the arguments alone, so any process can make it."""
        dataset, pairs, seed = self._dataset, self.order.pairs(step), self._config.seed
        if self._augmenter:
            dataset = self._augmenter(pairs, step)
            pairs = np.arange(len(dataset))
        lengths, sample = dataset.target.lengths[pairs], None
        if self._sampler:
            labels, _ = dataset.target.gather(pairs)
            # Unless it is shown that they are wrong, a model lets the source's words through.
            rivals = dataset.source.gather(pairs)[0] if self._one_vocabulary else labels
            sample = self._sampler.draw(labels, rivals, np.random.default_rng([seed, step, 0, 1]))

        rank, ranks = self._world.rank, self._world.world_size
        if ranks > 1:  # dealt in order of length, so that each rank gets as much work
            pairs = pairs[np.sort(lengths.argsort(kind="stable")[rank::ranks])]
        random = np.random.default_rng([seed, step, rank, 3])
        batches = [
            batch.with_word_dropout(self._config.word_dropout, random)
            for batch in make_batches(dataset, pairs, parts, self._rounding)
        ]
        return StepData(batches, int(lengths.sum()), sample)
