"""Data parallelism within a CPU: each thread takes a share of the batch through the same model.

A small model's products are too small to split well, so this keeps the cores busier than
torch's own threads do.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import batched

import torch

from engine.config.schema import Config

_MOST_REPLICAS = 4  # more would queue for Python's lock
_MOST_GRADIENT_NUMBERS = 1 << 28  # each replica has a whole gradient of its own


class ThreadReplicas:
    def __init__(self, config: Config, parameters: int) -> None:
        # Beside a card, torch's threads would only spin on the cores that make its batches.
        threads = 1 if config.hardware.device.startswith("cuda") else config.hardware.threads or 1
        most = min(_MOST_REPLICAS, _MOST_GRADIENT_NUMBERS // parameters)
        if config.hardware.device != "cpu" or config.model.parts:  # which may not be thread-safe
            most = 1
        # The most replicas that leave no thread idle. Each has the same number to itself.
        self.count = next((n for n in range(most, 1, -1) if threads % n == 0), 1)
        torch.set_num_threads(threads // self.count)
        self._pool = ThreadPoolExecutor(self.count)

    def run[T](self, jobs: Sequence[Callable[[], T]]) -> Iterator[T]:
        """The jobs' results in order, with no more of them in memory than there are replicas."""
        if self.count == 1:
            yield from (job() for job in jobs)
            return
        for together in batched(jobs, self.count):
            futures = [self._pool.submit(job) for job in together]
            wait(futures)  # all have ended before any failure is raised
            yield from (future.result() for future in futures)

    def run_all(self, jobs: Sequence[Callable[[], None]]) -> None:
        """For jobs that return nothing, so each thread takes another as soon as it is free."""
        list(self.run(jobs) if self.count == 1 else self._pool.map(lambda job: job(), jobs))
