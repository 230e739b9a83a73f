"""Spare a process the garbage collector's walks over torch's objects, which are never garbage."""

import atexit
import gc
import sys


def collect_less() -> None:
    """For entry points only. It saves a quarter of the time that a short command takes."""
    gc.set_threshold(20_000)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    if "triton" in sys.modules:  # which would print a list of its frozen objects as leaks
        gc.unfreeze()
    else:
        gc.freeze()
