"""The tasks of a layer's other parts: positions, the norm, the feed-forward and the residual."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from engine.exercises.task import Layer, Task, seeded_randn

TASKS: dict[str, Task] = {}

_randn = seeded_randn()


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
