"""Replay a batch's forward and backward passes as one CUDA graph, sparing their many launches."""

from collections.abc import Callable

import torch
from torch import Tensor

from engine.batching.batches import Batch

_MOST_GRAPHS = 32


class Graphed:
    """Wraps a function whose whole effect lands in tensors that outlive it. One graph a shape."""

    def __init__(self, function: Callable[[Batch], Tensor]) -> None:
        self._function = function
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream()
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, Batch, Tensor]] = {}

    def __call__(self, batch: Batch) -> Tensor:
        shapes = batch.source.ids.shape, batch.target.ids.shape
        if shapes not in self._graphs:
            if len(self._graphs) == _MOST_GRAPHS:
                return self._function(batch)
            self._graphs[shapes] = self._capture(batch)
        graph, inputs, output = self._graphs[shapes]
        torch._foreach_copy_(inputs.tensors(), batch.tensors())
        graph.replay()
        return output.clone()

    def _capture(self, batch: Batch) -> tuple[torch.cuda.CUDAGraph, Batch, Tensor]:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._function(batch)  # libraries set themselves up on first use, which cannot be taped
        torch.cuda.current_stream().wait_stream(self._stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._pool, stream=self._stream):
            output = self._function(batch)
        return graph, batch, output
