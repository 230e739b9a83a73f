"""Train against a part of the vocabulary: a batch's own tokens, and a sample (Jean et al. 2015)."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from engine.batching.dataset import Ints, Side
from engine.text.special_tokens import START

_SIZE_MULTIPLE = 64  # each new size has kernels compiled for it
_RIVALS_CHANCE = 0.5


class VocabularySample(NamedTuple):
    ids: Tensor  # sorted
    correction: Tensor  # added to their logits: a token drawn 1 time in 10 stands for 10

    def narrowed(
        self, weight: Tensor, bias: Tensor | None, labels: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The output map and labels within the sample, and each token's share of the whole."""
        ids, correction = self.ids.to(weight.device), self.correction.to(weight)
        bias = correction if bias is None else bias[ids] + correction
        shares = correction.float().softmax(0)
        return weight.index_select(0, ids), bias, torch.searchsorted(ids, labels), shares


class VocabularySampler:
    """Favours frequent tokens, which hold most of the probability."""

    def __init__(self, target: Side, vocabulary_size: int, negatives: int) -> None:
        weights = np.sqrt(np.bincount(target.ids[: 1 << 24], minlength=vocabulary_size) + 1)
        self._chances = np.minimum(negatives * weights / weights.sum(), 1)
        self._chances[START] = 1  # never a label, but fed in so often that its score matters

    def draw(
        self, labels: Ints, rivals: Ints, random: np.random.Generator
    ) -> VocabularySample | None:
        """By priority sampling (Duffield et al. 2007), so that its length is a round number.

        `rivals` are tokens that the model is tempted by. None means the whole vocabulary.
        """
        chances = self._chances.copy()
        chances[rivals] = chances[rivals].clip(min=_RIVALS_CHANCE)
        chances[labels] = 1
        count = math.ceil(chances.sum() / _SIZE_MULTIPLE) * _SIZE_MULTIPLE
        if count >= len(chances):
            return None
        ranks = np.where(chances < 1, random.random(len(chances)) / chances, 0)
        order = ranks.argpartition(count)
        ids, cut = np.sort(order[:count]), ranks[order[count]]
        listed = np.where(chances[ids] < 1, np.minimum(chances[ids] * cut, 1), 1)
        return VocabularySample(torch.from_numpy(ids), torch.from_numpy(-np.log(listed)))
