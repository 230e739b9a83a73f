"""Carries tensors between a published layout and ours, both ways, so the two cannot disagree."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from engine.config.schema import ModelConfig
from engine.importers.families import Family, Json

_WRITES_THE_STREAM = ("sublayer.output.", "sublayer.contract.", "norm.")


class WeightMap:
    """Besides names, three things differ: the order of tokens, that of channels, and scales."""

    def __init__(
        self,
        family: Family,
        config: Json,
        model: ModelConfig,
        source_ids: Sequence[int],  # the published id for each of ours
        target_ids: Sequence[int],
    ) -> None:
        self._family, self._config, self._model = family, config, model
        self._source_ids, self._target_ids = torch.tensor(source_ids), torch.tensor(target_ids)
        channels = torch.arange(model.d_model)
        self._channels = channels.view(2, -1).T.flatten() if family.sines_first else channels

    def their_name(self, name: str) -> str:
        return self._family.name(name, self._config)

    def to_ours(self, name: str, tensor: Tensor) -> Tensor:
        tensor = tensor.float().flatten() if name == "output.bias" else tensor.float()
        for dim, order in self._orders(name):
            tensor = tensor.index_select(dim, order)
        return tensor * self._factor(name)

    def to_theirs(self, name: str, tensor: Tensor) -> Tensor:
        tensor = tensor.float() / self._factor(name)
        for dim, order in self._orders(name):
            # Where two of our rows are one of theirs, the start token's is the unused one.
            ours = {theirs: index for index, theirs in enumerate(order.tolist()) if index != 1}
            ours.setdefault(int(order[1]), 1)
            tensor = tensor.index_select(dim, torch.tensor([ours[i] for i in range(len(ours))]))
        return tensor[None] if name == "output.bias" else tensor

    def _orders(self, name: str) -> list[tuple[int, Tensor]]:
        """Each dimension that is reordered, with the published index for each of ours."""
        if name == "output.bias":
            return [(0, self._target_ids)]
        if name == "output.weight" or "embedding.table" in name:
            ids = self._source_ids if name.startswith("source") else self._target_ids
            return [(0, ids), (1, self._channels)]
        if any(part in name for part in _WRITES_THE_STREAM):
            return [(0, self._channels)]
        reads_the_stream = "sublayer" in name and name.endswith("weight")
        return [(1, self._channels)] if reads_the_stream else []

    def _factor(self, name: str) -> float:
        """We scale embeddings by sqrt(D) and the output not at all. Other scales are folded in."""
        model = self._model
        embedding, output = self._family.scales(self._config)
        table = embedding / math.sqrt(model.d_model)
        last_layer = f"decoder.{model.decoder_layers - 1}.feed_forward.norm."
        if "embedding.table" in name:
            return table
        if name == "output.weight":
            return output
        if model.output_is_tied and name.startswith(
            "decoder_norm." if model.arch == "preln" else last_layer
        ):
            return output / table
        if self._config["model_type"] == "t5" and model.attention_scaling and ".query." in name:
            return math.sqrt(model.head_width)
        return 1.0
