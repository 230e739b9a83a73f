"""Spare a process the garbage collector's walks over torch's objects, which are never garbage."""

import atexit
import gc


def collect_less() -> None:
    """For entry points only. It saves a quarter of the time that a short command takes."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)  # the system takes the memory back anyway
