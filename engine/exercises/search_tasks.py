"""The task of translating: greedy search."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from engine.exercises.task import Layer, Task, Wrong

TASKS: dict[str, Task] = {}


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
