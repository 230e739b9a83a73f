"""One row of an attention map computed again, keeping every intermediate number."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from engine.decoding.xray import LayerAttention

_LARGEST_EXPONENT = 9  # beyond it the top score is subtracted, which leaves the softmax unchanged
_UNDERFLOW = -80  # float32 still holds the exp of this


class WorkedRow(NamedTuple):
    """One query against each of S keys."""

    products: NDArray[np.float64]  # (S,)
    scaled: NDArray[np.float64]
    bias: NDArray[np.float32]
    shift: float
    powers: NDArray[np.float64]
    weights: NDArray[np.float64]
    weighted_values: NDArray[np.float64]  # (S, K)


def work_out(layer: "LayerAttention", head: int, query: int) -> WorkedRow:
    products = layer.key[head, query].astype(float) @ layer.query[head, query]
    scaled, visible = products * layer.scale, layer.visible[query]
    bias = np.where(visible, layer.bias[head, query], 0)
    masked = np.where(visible, scaled + bias, -np.inf)
    # A weight of exactly 0 that is no underflow: someone's own attention has left that key out.
    left_out = (layer.weights[head, query] == 0) & (masked - masked.max() > _UNDERFLOW)
    bias[left_out] = masked[left_out] = -np.inf
    shift = float(masked.max()) if abs(masked.max()) > _LARGEST_EXPONENT else 0.0
    powers = np.exp(masked - shift)
    weights = powers / powers.sum()
    weighted_values = weights[:, None] * layer.value[head, query]
    return WorkedRow(products, scaled, bias, shift, powers, weights, weighted_values)
