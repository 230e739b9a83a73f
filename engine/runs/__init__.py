"""A run is a folder and a process. Everything here but weights.py loads without torch."""

from engine.runs.control import delete, launch, pause, resume, stop
from engine.runs.finding import create_run, list_runs, live_runs, open_run
from engine.runs.folder import Run
from engine.runs.records import CorpusFacts, PinRecord, Status, StepRecord

__all__ = [
    "CorpusFacts",
    "PinRecord",
    "Run",
    "Status",
    "StepRecord",
    "create_run",
    "delete",
    "launch",
    "list_runs",
    "live_runs",
    "open_run",
    "pause",
    "resume",
    "stop",
]
