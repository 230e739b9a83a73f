"""What each of the student's functions should do, and the classic ways to get it wrong.

A solution's keyword options are the places where a mistake can be made, and their defaults are
right. A mistake is recognised when the student's function gives what the solution gives with that
option changed. Its message says what is wrong, but not what to write.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

type Layer = Callable[[Tensor], Tensor]


class Wrong(Exception):
    """What to tell the student."""


class Task(NamedTuple):
    solution: Callable[..., Any]
    returns: Sequence[str]  # a description of each value
    cases: Sequence[tuple[Any, ...]]  # the arguments of ordinary calls
    mistakes: Mapping[str, Mapping[Any, str]]  # by option and then by its wrong value
    edges: Sequence[tuple[str, tuple[Any, ...]]] = ()  # harder calls, each with what is hard in it
    ready_made: Sequence[str] = ()  # torch's functions that would do the whole task


TASKS: dict[str, Task] = {}  # by the function's name

_random = torch.Generator().manual_seed(1)


def _randn(*shape: int) -> Tensor:
    return torch.randn(shape, generator=_random)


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


# Positions


def positional_encoding(
    length: int,
    d_model: int,
    *,
    first: int = 0,
    base: int = 10_000,
    exponent: Callable[[Tensor, int], Tensor] = lambda channel, d: channel // 2 * 2 / d,
    waves: tuple[Layer, Layer] = (torch.sin, torch.cos),
    paired: bool = True,
) -> Tensor:
    positions = torch.arange(first, first + length)[:, None]
    angles = positions / base ** exponent(torch.arange(d_model), d_model)
    even, odd = waves[0](angles[:, 0::2]), waves[1](angles[:, 1::2])
    return torch.stack([even, odd], -1).flatten(1) if paired else torch.cat([even, odd], -1)


_UNSHARED = "The two channels of a pair do not share their angle: i counts pairs, not channels."

TASKS["positional_encoding"] = Task(
    positional_encoding,
    ["the encoding (length, d_model)"],
    [(6, 8), (11, 20)],
    {
        "first": {1: "Your positions count from 1."},
        "base": dict.fromkeys((1000, 100_000), "The base has the wrong number of zeros."),
        "exponent": {
            lambda c, d: c // 2 / d: "The waves slow down too little: the exponent is halved.",
            lambda c, d: c // 2 * 4 / d: "The waves slow down too fast: the exponent is doubled.",
            lambda c, d: c // 2 * -2 / d: "The waves get faster from pair to pair, not slower.",
            lambda c, d: c * 0.0: "Every pair has the same wave: the exponent is always 0.",
            lambda c, d: c / d: _UNSHARED,
            lambda c, d: 2 * c / d: _UNSHARED,
        },
        "waves": {
            (torch.cos, torch.sin): "The sines and the cosines are swapped.",
            (torch.sin, torch.sin): "The cosines are missing: every channel is a sine.",
        },
        "paired": {False: "Sines fill one half and cosines the other. They should alternate."},
    },
    [("there is one position of two channels", (1, 2)), ("there are 130 positions", (130, 6))],
)


# Layer norm


def layer_norm(
    x: Tensor,
    gain: Tensor,
    bias: Tensor,
    eps: float,
    *,
    axes: tuple[int, ...] = (2,),
    centred: bool = True,
    correction: int = 0,
    spread: Callable[[Tensor, float], Tensor] = lambda variance, eps: (variance + eps).sqrt(),
    learned: Callable[..., Tensor] = lambda y, gain, bias: y * gain + bias,
) -> Tensor:
    variance = x.var(axes, correction=correction, keepdim=True)
    y = (x - centred * x.mean(axes, keepdim=True)) / spread(variance, eps)
    return learned(y, gain, bias)


_NOT_CHANNELS = "The mean and variance are over the wrong axis: {}, and not one token's channels."

TASKS["layer_norm"] = Task(
    layer_norm,
    ["the normalised tokens (B, T, D)"],
    [
        (_randn(2, 3, 5) * 2 + 1, _randn(5), _randn(5), 0.1),
        (_randn(3, 4, 8) - 1, _randn(8), _randn(8), 1e-5),
    ],
    {
        "axes": {
            (0,): _NOT_CHANNELS.format("the sentences"),
            (1,): _NOT_CHANNELS.format("the tokens"),
            (0, 1): _NOT_CHANNELS.format("all the tokens, as in batch norm"),
            (1, 2): _NOT_CHANNELS.format("a whole sentence"),
            (0, 1, 2): _NOT_CHANNELS.format("the whole tensor"),
        },
        "centred": {False: "The mean is not subtracted."},
        "correction": {1: "The variance is the unbiased one, which divides by D - 1."},
        "spread": {
            lambda variance, eps: variance + eps: "You divide by the variance, not by its root.",
            lambda variance, eps: variance.sqrt() + eps: "eps is outside the square root.",
            lambda variance, eps: variance.sqrt(): "eps is left out.",
            lambda variance, eps: (variance + 1e-5).sqrt(): "eps is left out.",
        },
        "learned": {
            lambda y, gain, bias: y: "The gain and the bias are left out.",
            lambda y, gain, bias: y + bias: "The gain is left out.",
            lambda y, gain, bias: y * gain: "The bias is left out.",
            lambda y, gain, bias: (y + bias) * gain: "The bias comes before the gain.",
            lambda y, gain, bias: y * bias + gain: "The gain and the bias are swapped.",
        },
    },
    [("a lone token's channels are all equal", (torch.ones(1, 1, 4), *_randn(2, 4), 0.01))],
    ["layer_norm", "native_layer_norm", "group_norm", "instance_norm", "batch_norm"],
)


# The feed-forward


def _unchanged(x: Tensor) -> Tensor:
    return x


def feed_forward(
    x: Tensor,
    w1: Tensor,
    b1: Tensor,
    w2: Tensor,
    b2: Tensor,
    *,
    inner: Callable[[Tensor, Tensor], Tensor] = lambda y, b1: (y + b1).relu(),
    with_b2: bool = True,
    last: Layer = _unchanged,
    skip: bool = False,
) -> Tensor:
    return last(inner(x @ w1, b1) @ w2 + with_b2 * b2) + skip * x


TASKS["feed_forward"] = Task(
    feed_forward,
    ["the tokens (B, T, D)"],
    [
        (_randn(2, 3, d), _randn(d, f), _randn(f), _randn(f, d), _randn(d))
        for d, f in ((4, 7), (6, 6))
    ],
    {
        "inner": {
            torch.add: "There is no ReLU between the two maps, so they amount to one linear map.",
            lambda y, b1: y.relu(): "The first bias is left out.",
            lambda y, b1: y: "There is no ReLU between the maps, and the first bias is left out.",
            lambda y, b1: y.relu() + b1: "The first bias comes after the ReLU.",
            lambda y, b1: (y + b1).clamp(max=0): "The ReLU keeps the negative numbers.",
            lambda y, b1: torch.nn.functional.gelu(y + b1): "That is a GELU, and not a ReLU.",
        },
        "with_b2": {False: "The second bias is left out."},
        "last": {torch.relu: "A ReLU follows the second map, so no output can be negative."},
        "skip": {True: "x is added to the output. That skip connection is the next exercise."},
    },
    [("there is one token", (_randn(1, 1, 2), _randn(2, 3), _randn(3), _randn(3, 2), _randn(2)))],
)


# The residual

type Wiring = Callable[[Tensor, Layer, Layer], Tensor]


def _fg(x: Tensor, f: Layer, norm: Layer) -> Tensor:
    return norm(x + f(x))


def _preln(x: Tensor, f: Layer, norm: Layer) -> Tensor:
    return x + f(norm(x))


def _residual(x: Tensor, sublayer: Layer, norm: Layer, *, wiring: Wiring) -> Tensor:
    return wiring(x, sublayer, norm)


_NO_SKIP = "There is no skip connection: x reaches the output only through the sublayer."
_MISWIRED: dict[Wiring, str] = {
    _fg: "This is FG's order, where the sum is normalised.",
    _preln: "This is PreLN's order, where the sum is not normalised.",
    lambda x, f, norm: f(x): _NO_SKIP,
    lambda x, f, norm: norm(f(x)): _NO_SKIP,
    lambda x, f, norm: f(norm(x)): _NO_SKIP,
    lambda x, f, norm: x + f(x): "The norm is left out.",
    lambda x, f, norm: x + norm(f(x)): "The norm acts on the sublayer's output alone.",
    lambda x, f, norm: norm(x) + f(x): "The norm acts on the skip connection alone.",
    lambda x, f, norm: norm(x) + f(norm(x)): "The skip connection carries the normalised x.",
    lambda x, f, norm: norm(x + f(norm(x))): "The norm is used twice.",
}

for _name, _wiring in (("fg_residual", _fg), ("preln_residual", _preln)):
    TASKS[_name] = Task(
        partial(_residual, wiring=_wiring),
        ["the tokens (B, T, D)"],
        [
            (
                _randn(b, t, d) * 2 + 1,
                partial(feed_forward, w1=_randn(d, 9), b1=_randn(9), w2=_randn(9, d), b2=_randn(d)),
                partial(layer_norm, gain=_randn(d), bias=_randn(d), eps=1e-5),
            )
            for b, t, d in ((2, 3, 5), (1, 1, 4))
        ],
        {"wiring": {wiring: text for wiring, text in _MISWIRED.items() if wiring is not _wiring}},
    )


# The schedule


def learning_rate(
    step: int,
    warmup: int,
    peak: float,
    *,
    ahead: int = 0,
    rise: Callable[[int, int], float] = lambda step, warmup: step / warmup,
    fall: Callable[[int, int], float] = lambda step, warmup: math.sqrt(warmup / step),
    swapped: bool = False,
    top: Callable[[float, int], float] = lambda peak, warmup: peak,
) -> float:
    piece = rise if (step + ahead <= warmup) != swapped else fall
    return top(peak, warmup) * piece(step + ahead, warmup)


TASKS["learning_rate"] = Task(
    learning_rate,
    ["the rate"],
    [
        (step, warmup, peak)
        for warmup, peak in ((4, 0.5), (30, 3.0))
        for step in (1, 2, warmup - 1, warmup, warmup + 1, 2 * warmup, 25 * warmup)
    ],
    {
        "ahead": {
            1: "The rate is one step early: the first step is already step 1.",
            -1: "The rate is one step late: step 1 should not have the rate 0.",
        },
        "rise": {
            lambda step, warmup: 1: "There is no warm-up: the rate starts at its peak.",
            lambda step, warmup: (
                (warmup / step) ** 0.5
            ): "There is no warm-up: the rate only falls.",
            lambda step, warmup: step // warmup: "The rate is rounded down to 0 in the warm-up.",
        },
        "fall": {
            lambda step, warmup: 1: "The rate never falls after the warm-up.",
            lambda step, warmup: step / warmup: "The rate goes on rising after the warm-up.",
            lambda step, warmup: (step / warmup) ** 0.5: "The rate rises after the warm-up.",
            lambda step, warmup: warmup / step: "The rate falls too fast, like 1 / step.",
            lambda step, warmup: step**-0.5: "The rate drops with a jump as the warm-up ends.",
            lambda step, warmup: (step - warmup) ** -0.5: "The fall counts its steps afresh.",
        },
        "swapped": {True: "The two pieces are swapped: the rate falls first, and then rises."},
        "top": {
            lambda peak, warmup: 1: "`peak` is left out: your rate peaks at 1.",
            lambda peak, warmup: peak / warmup**0.5: "The shape is right, but the peak is too low.",
        },
    },
    [("the warm-up is one step", (1, 1, 0.5)), ("the step is very late", (10**6, 4000, 40.0))],
)


# The loss


def smoothed_loss(
    logits: Tensor,
    labels: Tensor,
    smoothing: float,
    pad: int,
    *,
    log_p: Layer = lambda logits: logits.log_softmax(-1),
    target: Callable[..., Tensor] = lambda label, e, v: label * (1 - e) + e / v,
    sign: int = -1,
    mean: Callable[[Tensor, Tensor], Tensor] = lambda losses, real: losses[real].mean(),
) -> Tensor:
    size = logits.shape[-1]
    q = target(torch.nn.functional.one_hot(labels, size), smoothing, size)
    return mean(sign * (q * log_p(logits)).sum(-1), labels != pad)


_OVER_OTHERS = "The smoothing is spread over the other V - 1 tokens, and not over all V."
_NOT_ONE = "Your target distribution does not sum to 1."

TASKS["smoothed_loss"] = Task(
    smoothed_loss,
    ["the loss, of shape ()"],
    [
        (_randn(2, 4, 6) * 2, torch.tensor([[3, 1, 5, 2], [4, 2, 0, 0]]), 0.3, 0),
        (_randn(3, 2, 5) * 2, torch.tensor([[1, 2], [4, 0], [3, 0]]), 0.1, 0),
    ],
    {
        "log_p": {
            lambda logits: logits.log_softmax(1): "The softmax is over the wrong axis: positions.",
            lambda logits: logits.log_softmax(0): "The softmax is over the wrong axis: sentences.",
            lambda logits: logits.softmax(-1): "The logarithm is left out.",
            lambda logits: logits.softmax(-1).log_softmax(-1): "The softmax is taken twice.",
            _unchanged: "The logits are used as they are, with no softmax.",
        },
        "target": {
            lambda label, e, v: label: "There is no smoothing: the label has all of the target.",
            lambda label, e, v: label * (1 - e) + (1 - label) * e / (v - 1): _OVER_OTHERS,
            lambda label, e, v: label * (1 - e) + (1 - label) * e / v: _NOT_ONE,
            lambda label, e, v: label * (1 - e) + e: _NOT_ONE,
            lambda label, e, v: label * (1 - e): _NOT_ONE,
            lambda label, e, v: label + e / v: _NOT_ONE,
            lambda label, e, v: label * e + (1 - e) / v: "The smoothing has the label's share.",
        },
        "sign": {1: "The sign is turned round, so training would make the model worse."},
        "mean": {
            lambda losses, real: losses.mean(): "The padding is counted.",
            lambda losses, real: (losses * real).mean(): "The padding is counted in the divisor.",
            lambda losses, real: losses[real].sum(): "That is the sum, and not the mean.",
            lambda losses, real: losses.sum(): "That is the sum, and the padding is counted.",
            lambda losses, real: ((losses * real).sum(1) / real.sum(1)).mean(): (
                "Every sentence counts the same, where every position should."
            ),
        },
    },
    [
        ("`pad` is not 0", (_randn(2, 2, 4), torch.tensor([[0, 3], [3, 3]]), 0.2, 3)),
        ("there is no smoothing or padding", (_randn(1, 1, 4), torch.tensor([[2]]), 0.0, 0)),
        ("logits are hundreds apart", (_randn(1, 3, 5) * 200, torch.tensor([[1, 2, 3]]), 0.1, 0)),
    ],
    ["label_smoothing"],
)


# Greedy search


def greedy_search(
    next_logits: Callable[[list[int]], Tensor],
    start: int,
    end: int,
    max_length: int,
    *,
    choose: Layer = torch.argmax,
    fed: Callable[[list[int]], list[int]] = list,
    extra: int = 0,
    stops: bool = True,
    keeps_start: bool = False,
    keeps_end: bool = True,
) -> list[int]:
    tokens = [start]
    for _ in range(max_length + extra):
        tokens.append(int(choose(next_logits(fed(tokens)))))
        if stops and tokens[-1] == end:
            break
    return tokens[not keeps_start : -1 if tokens[-1] == end and not keeps_end else None]


def _search_case(start: int, end: int, ends_after: int, max_length: int) -> tuple[Any, ...]:
    """A made-up model, whose logits depend on all the tokens that it is given."""

    def next_logits(tokens: list[int]) -> Tensor:
        ids = tuple(map(int, tokens))
        if not ids:
            raise Wrong("The model is given no tokens. It needs the start token at least.")
        if len(ids) > 200:
            raise Wrong("The search never stops unless the end token comes, and it may not.")
        logits = torch.randn(40, generator=torch.Generator().manual_seed(hash(ids) % 2**32))
        logits[start], logits[end] = 0, 9 * (len(ids) == ends_after)
        return logits

    return next_logits, start, end, max_length


_FORGETS = "The model is given only the newest of the chosen tokens, and not all of them."

TASKS["greedy_search"] = Task(
    greedy_search,
    ["the tokens"],
    [_search_case(1, 2, 5, 9), _search_case(7, 0, 3, 12), _search_case(0, 5, 999, 6)],
    {
        "choose": {torch.argmin: "You choose the least likely token."},
        "fed": {
            lambda tokens: tokens[-1:]: _FORGETS,
            lambda tokens: tokens[:1] + tokens[1:][-1:]: _FORGETS,
            lambda tokens: tokens[1:] or tokens: "The start token is dropped after the first call.",
            lambda tokens: tokens[:1]: "The model is given only the start token, every time.",
        },
        "extra": {
            1: "At the limit, the translation has one token too many.",
            -1: "At the limit, the translation has one token too few.",
        },
        "stops": {False: "The search goes on past the end token."},
        "keeps_start": {True: "The start token is in the result."},
        "keeps_end": {False: "The end token is missing from the result."},
    },
    [
        ("the end token comes first", _search_case(1, 2, 1, 5)),
        ("the end token comes just at the limit", _search_case(1, 2, 4, 4)),
        ("the limit is one token", _search_case(1, 2, 3, 1)),
    ],
)
