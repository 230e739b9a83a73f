"""Replay a batch's forward and backward passes as one CUDA graph, sparing their many launches."""

from collections.abc import Callable

import torch
from torch import Tensor

from engine.batching.batches import Batch
from engine.config.schema import Config

Passes = Callable[[Batch], list[Tensor]]  # gives a batch's loss, then its gradient

_MOST_GRAPHS = 64


def graphed(passes: Passes, config: Config) -> Passes:
    """A graph fixes every shape and branch, which a sample or someone's own code may vary."""
    fixed = not (config.training.sampled_negatives or config.model.parts)
    asked = config.hardware.cuda_graphs and config.hardware.device.startswith("cuda")
    return Graphs(passes) if asked and fixed else passes


class Graphs:
    """One graph for each shape of batch. A call overwrites the results of the one before."""

    def __init__(self, passes: Passes) -> None:
        self._passes = passes
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, Batch]] = {}
        self._results: list[Tensor] | None = None

    def __call__(self, batch: Batch) -> list[Tensor]:
        shapes = tuple(tensor.shape for tensor in batch.tensors())
        if shapes not in self._graphs:
            if len(self._graphs) == _MOST_GRAPHS:
                return self._passes(batch)
            self._graphs[shapes] = self._capture(batch), batch
        graph, inputs = self._graphs[shapes]
        torch._foreach_copy_(inputs.tensors(), batch.tensors())
        graph.replay()
        assert self._results is not None
        return self._results

    def _capture(self, batch: Batch) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            # Libraries set themselves up on first use, which cannot be captured.
            self._results = self._results or self._passes(batch)
            graph.capture_begin(self._pool)
            try:
                torch._foreach_copy_(self._results, self._passes(batch))
            finally:
                graph.capture_end()
        torch.cuda.current_stream().wait_stream(self._stream)
        return graph
