"""How many threads can share one matrix product just now.

Such threads wait for each other hundreds of times a token. If one has to queue for its core, a
search takes ten times as long as it would on one thread.
"""

import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

_TRIAL, _TRUSTED_FOR = 0.02, 5  # seconds


def idle_cores(wanted: int) -> int:
    """From 1 to `wanted`."""
    return _measured(wanted, time.monotonic() // _TRUSTED_FOR) if wanted > 1 else 1


@lru_cache(maxsize=1)
def _measured(wanted: int, _period: float) -> int:
    """Keeps that many threads busy for a moment, and sees how much CPU time they get."""
    block, started, used = bytes(1 << 20), time.perf_counter(), time.process_time()

    def work() -> None:
        while time.perf_counter() < started + _TRIAL:
            zlib.crc32(block)  # works outside the GIL

    with ThreadPoolExecutor(wanted - 1) as pool:
        for _ in range(wanted - 1):
            pool.submit(work)
        work()
    cores = (time.process_time() - used) / (time.perf_counter() - started)
    return max(1, min(wanted, int(cores + 0.4)))
