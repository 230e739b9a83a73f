"""From a student's files to a `parts` file, and to a run that trains with it."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from engine.config.parsing import merged
from engine.config.schema import Settings
from engine.errors import UserError
from engine.exercises.checker import Verdict
from engine.exercises.folder import EXERCISES
from engine.runs import Run, create_run
from engine.system.files import write_json

# The textbook model, from random weights. Their code may make tensors of its own, on the CPU.
RECIPE: Settings = {
    "data": "demo",
    "preset": "tiny",
    "d_model": 64,
    "d_ff": 128,
    "heads": 4,
    "bias": True,
    "steps": 1000,
    "batch_tokens": 768,
    "schedule": "noam",
    "warmup": 30,
    "label_smoothing": 0.1,
    "dropout": 0.0,
    "word_alignment_start": False,
    "dev_pairs": 100,
    "device": "cpu",
    "threads": 1,  # more would gain little, and on a machine that a class shares they stall
}


def parts_file(sources: Mapping[str, str]) -> str:
    """The glue, and then these exercises' files. Any others are filled in by the solutions."""
    text = [Path(__file__).with_name("glue.py").read_text("utf-8")]
    if sources.keys() != EXERCISES.keys():
        text += ["from engine.exercises.tasks import TASKS"]
        text += ["vars(own).update({name: task.solution for name, task in TASKS.items()})"]
    for name, source in sources.items():
        text += [f"\nload({EXERCISES[name].file!r}, {EXERCISES[name].functions!r}, ["]
        text += [*(f"    {line!r}," for line in source.splitlines(keepends=True)), "])"]
    return "\n".join(text) + "\n"


def create_own_run(
    verdicts: Mapping[str, Verdict], settings: Settings, runs_dir: str | Path | None
) -> Run:
    """The run keeps a copy of every exercise, as it was when it passed."""
    sources = {name: verdict.source for name, verdict in verdicts.items() if verdict.passed}
    if left := [name for name in EXERCISES if name not in sources]:
        more = f" and {len(left) - 1} more" * (len(left) > 1)
        raise UserError(f"A model of your own needs every exercise. Finish {left[0]}{more} first.")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "exercises.py")
        file.write_text(parts_file(sources), "utf-8")
        own = merged(RECIPE, settings) | {"parts": str(file)}
        run = create_run(own, None, runs_dir, stem="own")
    manifest = run.manifest()
    manifest.settings["parts"] = file.name  # shown with the run, where a scratch path would puzzle
    write_json(run.manifest_file, manifest)
    return run
