"""The tasks of attention: the scaled dot product, the causal mask and the heads."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from engine.exercises.task import Task, seeded_randn

TASKS: dict[str, Task] = {}

_randn = seeded_randn()


# Attention


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    *,
    divisor: Callable[..., float] = lambda h, t, s, k: math.sqrt(k),
    axis: int | None = -1,
    masking: str = "first",
) -> tuple[Tensor, Tensor]:
    scores = query @ key.mT / divisor(*mask.shape[1:], key.shape[-1])
    scores = {
        "first": scores.masked_fill(~mask, -math.inf),
        "turned": scores.masked_fill(mask, -math.inf),
        "zeroed": scores * mask,
        "added": scores + mask,
    }.get(masking, scores)
    weights = scores if axis is None else scores.softmax(axis)
    if masking.startswith("late"):
        weights = weights.masked_fill(~mask, 0 if masking == "late" else -math.inf)
    return weights @ value, weights


def _attention_case(b: int, h: int, t: int, s: int, k: int) -> tuple[Tensor, ...]:
    """The mask is a chessboard, so a softmax along any axis has both seen and hidden keys."""
    places = torch.meshgrid(*map(torch.arange, (b, h, t, s)), indexing="ij")
    mask = torch.stack(places).sum(0) % 2 == 0
    return _randn(b, h, t, k), _randn(b, h, s, k), _randn(b, h, s, k), mask


def _extreme_case(sign: int) -> tuple[Tensor, ...]:
    query, key, value, mask = _attention_case(1, 2, 3, 4, 4)
    return query / 9 + 9, key / 9 + 9 * sign, value, mask


_LATE = "The mask comes too late: the hidden keys have already had their share of the softmax."
_NOT_K = "The scores are scaled by the wrong size: it should be that of one head's vectors."
_NOT_KEYS = "The softmax is over the wrong axis: your weights sum to 1 over the {}, not the keys."

TASKS["attention"] = Task(
    attention,
    ["the result (B, H, T, K)", "the weights (B, H, T, S)"],
    [_attention_case(2, 3, 4, 5, 6), _attention_case(3, 2, 5, 5, 8)],
    {
        "divisor": {
            lambda h, t, s, k: 1: "The scores are not scaled, so the softmax is too sharp.",
            lambda h, t, s, k: k: "The scores are scaled down too far, so the softmax is too flat.",
            lambda h, t, s, k: k**-0.5: "The scores are scaled up, and not down.",
            lambda h, t, s, k: (h * k) ** 0.5: _NOT_K,
            lambda h, t, s, k: h**0.5: _NOT_K,
            lambda h, t, s, k: t**0.5: _NOT_K,
            lambda h, t, s, k: s**0.5: _NOT_K,
        },
        "axis": {
            -2: _NOT_KEYS.format("queries"),
            1: _NOT_KEYS.format("heads"),
            0: _NOT_KEYS.format("sentences"),
            None: "There is no softmax: your weights are still scores.",
        },
        "masking": {
            "ignored": "The mask has no effect: queries look at keys that it hides.",
            "turned": "The mask is turned round: queries look only at the keys that it hides.",
            "late": f"{_LATE} The weights that are left sum to less than 1.",
            "late, with infinity": _LATE,
            "zeroed": "The mask gives hidden keys the score 0, which still earns weight.",
            "added": "The mask is added to the scores as 1s and 0s, which hides nothing.",
        },
    },
    [
        ("one sentence has one head, one query and one key", _attention_case(1, 1, 1, 1, 4)),
        ("the mask is causal", (*_randn(3, 2, 2, 4, 4), torch.ones(2, 2, 4, 4).tril() > 0)),
        ("the scores are in the hundreds", _extreme_case(1)),
        ("the scores are hundreds below 0", _extreme_case(-1)),
    ],
    ["scaled_dot_product_attention", "multi_head_attention_forward", "flex_attention"],
)


# The causal mask


def causal_mask(length: int, *, sees: Callable[[Tensor, Tensor], Tensor] = torch.ge) -> Tensor:
    places = torch.arange(length)
    return sees(places[:, None], places)


TASKS["causal_mask"] = Task(
    causal_mask,
    ["the mask (length, length)"],
    [(4,), (7,)],
    {
        "sees": {
            torch.le: "The mask is turned round: positions look ahead, and not back.",
            torch.lt: "The mask is turned round: it is True where a query may not look.",
            torch.gt: "No position may look at itself, so the first has nothing to look at.",
            torch.eq: "Each position looks only at itself, and not at those before it.",
            lambda i, j: i + 1 >= j: "Each position sees one ahead: the word that it must predict.",
            lambda i, j: i + j >= 0: "The mask hides nothing, so the decoder can read ahead.",
        }
    },
    [("there is one position", (1,)), ("there are 300 positions", (300,))],
    ["generate_square_subsequent_mask", "_generate_square_subsequent_mask"],
)


# Heads


def split_heads(x: Tensor, heads: int, *, how: str = "") -> Tensor:
    b, t, d = x.shape
    return {
        "view": x.reshape(b, heads, t, -1),
        "unmoved": x.reshape(b, t, heads, -1),
        "dealt": x.reshape(b, t, -1, heads).permute(0, 3, 1, 2),
    }.get(how, x.reshape(b, t, heads, d // heads).transpose(1, 2))


def join_heads(x: Tensor, *, how: str = "") -> Tensor:
    b, h, t, k = x.shape
    moved = {"view": x, "dealt": x.permute(0, 2, 3, 1), "across": x.mT}.get(how, x.transpose(1, 2))
    return moved.reshape(b, t, h * k)


_VIEW = (
    "The shape is right, but the tokens are mixed up: this is a view without a transpose. "
    "A new shape alone moves no number."
)
_DEALT = "The heads take turns at the channels. Each should have K neighbouring ones."

TASKS["split_heads"] = Task(
    split_heads,
    ["the heads (B, H, T, K)"],
    [(_randn(2, 5, 12), 3), (_randn(3, 4, 16), 4)],
    {"how": {"view": _VIEW, "dealt": _DEALT, "unmoved": "Your axes are (B, T, H, K)."}},
    [("there is one sentence of one token, and one head", (_randn(1, 1, 4), 1))],
)
TASKS["join_heads"] = Task(
    join_heads,
    ["the tokens (B, T, D)"],
    [(_randn(2, 3, 5, 4),), (_randn(3, 4, 4, 2),)],
    {"how": {"view": _VIEW, "dealt": _DEALT, "across": "The wrong two axes are transposed."}},
    [("there is one sentence of one token, and one head", (_randn(1, 1, 1, 4),))],
)
