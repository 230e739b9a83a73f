"""Carries tensors between a published layout and ours, both ways, so the two cannot disagree."""

import math

import torch
from torch import Tensor

from engine.config.schema import ModelConfig
from engine.importers.families import T5, Family, Json
from engine.text.special_tokens import START, UNKNOWN

_WRITES_THE_STREAM = ("sublayer.output.", "sublayer.contract.", "norm.")


class WeightMap:
    """Besides names, three things differ: the order of tokens, that of channels, and scales."""

    def __init__(
        self,
        family: Family,
        config: Json,
        model: ModelConfig,
        source_ids: list[int],  # the published id for each of ours
        target_ids: list[int],
    ) -> None:
        self._family, self._config, self._model = family, config, model
        self._source_ids, self._target_ids = source_ids, target_ids
        channels = torch.arange(model.d_model)
        self._channels = channels.view(2, -1).T.flatten() if family.sines_first else channels

    def to_ours(self, name: str, tensor: Tensor) -> Tensor:
        tensor = tensor.float().flatten() if name == "output.bias" else tensor.float()
        if (ids := self._ids(name)) is not None:
            tensor = tensor[ids]
        if (dim := self._channel_dim(name)) is not None:
            if tensor.shape[dim] != len(self._channels):
                raise IndexError(name)
            tensor = tensor.index_select(dim, self._channels)
        return tensor * self._factor(name)

    def to_theirs(self, name: str, tensor: Tensor, vocabulary_size: int) -> Tensor:
        tensor = tensor.float() / self._factor(name)
        if (dim := self._channel_dim(name)) is not None:
            tensor = tensor.index_select(dim, self._channels.argsort())
        if (ids := self._ids(name)) is not None:
            # A word that only the other side has is read as unknown. Where two of our rows
            # are one of theirs, the start token's is the unused one.
            rows = {ids[START]: START} | {id: row for row, id in enumerate(ids) if row != START}
            tensor = tensor[[rows.get(id, UNKNOWN) for id in range(vocabulary_size)]]
            if name == "output.bias":  # and it is never written
                tensor[[id for id in range(vocabulary_size) if id not in rows]] = -1e4
        return tensor[None] if name == "output.bias" else tensor

    def _ids(self, name: str) -> list[int] | None:
        """For a tensor with a row for each token."""
        if name.startswith("source_embedding.table"):
            return self._source_ids
        return self._target_ids if name.startswith(("target_embedding.table", "output.")) else None

    def _channel_dim(self, name: str) -> int | None:
        """The dimension that reads or writes the residual stream, if one does."""
        if any(part in name for part in _WRITES_THE_STREAM):
            return 0
        return 1 if name.endswith("weight") and "coder_bias" not in name else None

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
        if ".query." in name and model.attention_scaling == isinstance(self._family, T5):
            # Only one of the two divides its scores by sqrt(K). T5 never does.
            return model.head_width ** (0.5 if model.attention_scaling else -0.5)
        return 1.0
