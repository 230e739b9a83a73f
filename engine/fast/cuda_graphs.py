"""Replay a step's hundreds of kernels as CUDA graphs, each of which the host launches at once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import torch
from torch import Tensor

type Function = Callable[..., list[Tensor]]

_MOST_GRAPHS = 64
_ABANDONED: list[torch.cuda.CUDAGraph] = []  # torch's allocators may still point to these


def summary(error: BaseException) -> str:
    """CUDA's errors go on for a paragraph."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


class Graphs:
    """One for each function and shape of its inputs. If a capture fails, all are given up.

    A replay reads the generator's seed afresh, so dropout draws what it would without a graph.
    """

    def __init__(self) -> None:
        self.failure = ""
        self._stream = torch.cuda.Stream()  # the default one cannot be captured
        self.clear()

    def clear(self) -> None:
        """Frees the graphs' memory."""
        self._pool = torch.cuda.graph_pool_handle()  # for temporaries, which graphs can share
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, list[Tensor]] | None] = {}
        self._results: dict[str, list[Tensor]] = {}

    def run(self, function: Function, *inputs: Tensor) -> list[Tensor]:
        """The next call overwrites the results, whose shapes must not depend on the inputs'."""
        name = function.__name__
        key = name, *(tensor.shape for tensor in inputs)
        if self.failure or (key not in self._graphs and len(self._graphs) == _MOST_GRAPHS):
            return function(*inputs)
        if key not in self._graphs:  # libraries set themselves up now, which cannot be captured
            with self._on_own_stream():
                results = function(*inputs)
            self._graphs[key] = None
            self._results.setdefault(name, results)
            return results
        captured = self._graphs[key] or self._capture(function, inputs)
        if captured is None:  # a capture runs nothing, so nothing is done twice
            return function(*inputs)
        graph, own_inputs = self._graphs[key] = captured
        torch._foreach_copy_(own_inputs, inputs)
        graph.replay()
        return self._results[name]

    def _capture(
        self, function: Function, inputs: Sequence[Tensor]
    ) -> tuple[torch.cuda.CUDAGraph, list[Tensor]] | None:
        own_inputs, graph = [tensor.clone() for tensor in inputs], torch.cuda.CUDAGraph()
        torch.cuda.empty_cache()  # during a capture, the allocator cannot free anything
        try:
            # Not `torch.cuda.graph`, which stays on its own stream if the capture fails.
            with self._on_own_stream():
                # Other threads, such as NCCL's, may use the card meanwhile.
                graph.capture_begin(self._pool, capture_error_mode="thread_local")
                try:
                    torch._foreach_copy_(self._results[function.__name__], function(*own_inputs))
                finally:
                    graph.capture_end()
        except RuntimeError as error:
            self.failure = summary(error.__context__ or error)
            self._abandon(graph)
            return None
        return graph, own_inputs

    def _abandon(self, graph: torch.cuda.CUDAGraph) -> None:
        """After an invalid capture, older torch takes allocator and generator to be still in it."""
        _ABANDONED.append(graph)
        card = torch.cuda.current_device()
        with suppress(RuntimeError):  # if torch has seen to it
            torch._C._cuda_endAllocateToPool(card, self._pool)
        generator = torch.cuda.default_generators[card]
        generator.graphsafe_set_state(generator.clone_state())
        self.clear()

    @contextmanager
    def _on_own_stream(self) -> Iterator[None]:
        usual = torch.cuda.current_stream()
        self._stream.wait_stream(usual)
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            usual.wait_stream(self._stream)
