"""The default back end: our own beam search, on the model itself."""

import copy
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

import torch

from engine.decoding.backend import Backend, Ids, Search, batches, share_threads
from engine.decoding.results import Hypothesis
from engine.decoding.search import beam_search
from engine.errors import UserError
from engine.model import Transformer
from engine.system.hardware import is_out_of_memory

_HYPOTHESES_AT_ONCE = 512
_TOKENS_AT_ONCE = 8192
_WORTH_A_THREAD = 16  # sentences
# MPS compiles a graph for every shape and keeps it for good, and a search of many sentences has a
# new shape at almost every token. So that is done on the CPU.
_TOO_MANY_FOR_MPS = 8


class TorchBackend(Backend):
    """Uses as many threads as torch is set to, or `workers` if that is more."""

    def __init__(self, model: Transformer, workers: int = 1) -> None:
        self.model, self.workers = model, workers

    def search(self, sources: Sequence[Ids], how: Search) -> dict[Ids, list[Hypothesis]]:
        if not sources:
            return {}
        model = self.model
        if len(sources) >= _TOO_MANY_FOR_MPS and next(model.parameters()).device.type == "mps":
            model = copy.deepcopy(model).cpu()
        search_batch = partial(_search_within_memory, model, how)
        before = torch.get_num_threads()
        threads = max(self.workers, before) if next(model.parameters()).is_cpu else 1
        share = max(_WORTH_A_THREAD, math.ceil(len(sources) / threads))
        rows = min(share, _HYPOTHESES_AT_ONCE // how.beam)
        todo = list(batches(sources, rows, _TOKENS_AT_ONCE // how.beam))
        side_by_side, within = share_threads(threads, len(todo), self.model.config.d_model)
        try:
            _use_threads(within)
            if side_by_side == 1:
                return dict(chain.from_iterable(map(search_batch, todo)))
            with ThreadPoolExecutor(side_by_side, "search", _use_threads, (within,)) as pool:
                return dict(chain.from_iterable(pool.map(search_batch, todo)))
        finally:
            _use_threads(before)


def _search_within_memory(
    model: Transformer, how: Search, batch: list[Ids]
) -> list[tuple[Ids, list[Hypothesis]]]:
    """A batch that does not fit is halved until it does."""
    try:
        found = beam_search(
            model,
            batch,
            how.beam,
            how.max_length,
            n_best=how.n_best,
            prefix=how.prefix,
            tokenizer=how.tokenizer,
        )
        return list(zip(batch, found, strict=True))
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        if len(batch) == 1:
            raise UserError(
                "Out of memory, even for one sentence. Use a narrower beam or another device."
            ) from error
    halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
    return [each for half in halves for each in _search_within_memory(model, how, half)]


def _use_threads(count: int) -> None:
    if count != torch.get_num_threads():  # setting it throws away oneDNN's compiled kernels
        torch.set_num_threads(count)
