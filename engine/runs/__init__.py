"""A run is a folder and a process. Everything here loads without torch."""

from engine.runs.control import delete, launch, pause, resume, stop
from engine.runs.folder import Run
from engine.runs.metrics import PinRecord, StepRecord
from engine.runs.records import Status
from engine.runs.registry import create_run, list_runs, live_runs, open_run

__all__ = [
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
