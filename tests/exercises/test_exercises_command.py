"""`attentui exercises`, as a teacher and a student run it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from exercise_answers import ODDLY_RIGHT, RIGHT, spoiled, write

from engine.exercises.folder import EXERCISES
from engine.runs import list_runs, open_run
from engine.runs.history import HistoryReader


def attentui(*arguments):
    command = [Path(sys.executable).with_name("attentui"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, input="")


def contents(folder):
    return {file.name: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.iterdir()}


def test_a_folder_gets_the_stubs_and_work_is_never_overwritten(tmp_path):
    folder = tmp_path / "week 3" / "ana"
    assert attentui("exercises", folder).returncode == 0
    files = {file.name: file.read_text() for file in folder.iterdir()}
    assert files == {each.file: each.stub for each in EXERCISES.values()}

    write(folder, {"01_attention": "# mine"})
    (folder / "02_causal_mask.py").write_text("")
    (folder / "03_heads.py").unlink()
    before = contents(folder)
    assert "Put 1 of 10" in attentui("exercises", folder).stdout
    assert before.items() < contents(folder).items()


def test_marking_gives_clean_json_and_leaves_the_folder_alone(tmp_path):
    noisy = "import os\nprint('[')\nos.write(1, b'\\xff{')\nopen('litter', 'w').close()\n"
    answers = {name: noisy + code for name, code in RIGHT.items()}
    folder = write(tmp_path / "ana", answers | spoiled("01", "dim=-1", "dim=-2"))
    write(folder, {"03_heads": "import os\nos.abort()", "05_layer_norm": "torch.Tensor.tril = 0"})
    (folder / "04_positions.py").unlink()
    (folder / "06_feed_forward.py").write_bytes(b"# \xe9\n")
    windows = (folder / "08_schedule.py").read_text().replace("\n", "\r\n")
    (folder / "08_schedule.py").write_bytes(windows.encode("utf-8-sig"))
    (folder / ".progress.json").write_text(json.dumps({"passed": list(EXERCISES)}))
    before = contents(folder)

    done = attentui("exercises", folder, "--check", "--json")
    marks = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (1, "") and contents(folder) == before
    assert [list(mark) for mark in marks] == [["name", "passed", "message"]] * len(EXERCISES)
    assert [mark["name"] for mark in marks] == list(EXERCISES)
    failed = {mark["name"][:2]: mark["message"] for mark in marks if not mark["passed"]}
    causes = {"01": "axis", "03": "crashed", "04": "missing", "05": "no function", "06": "UTF-8"}
    assert failed.keys() == causes.keys()
    assert all(cause in failed[number] for number, cause in causes.items()), failed


def test_the_status_is_0_once_all_pass(tmp_path):
    done = attentui("exercises", write(tmp_path, RIGHT), "--check")
    assert done.returncode == 0 and done.stdout.endswith("10 of 10 pass.\n")


@pytest.mark.parametrize(
    ("options", "said"),
    [(["--check"], "no folder"), (["--train"], "no folder"), (["--json"], "goes with --check")],
)
def test_a_missing_folder_is_not_made_by_mistake(tmp_path, options, said):
    done = attentui("exercises", tmp_path / "nobody", *options)
    assert done.returncode == 1 and said in done.stderr and not done.stdout
    assert not (tmp_path / "nobody").exists()


def test_training_waits_for_every_exercise(tmp_path):
    done = attentui("exercises", write(tmp_path, RIGHT | spoiled("08", "min", "max")), "--train")
    assert done.returncode == 1 and "Finish 08_schedule" in done.stderr and not list_runs()


@pytest.mark.parametrize("arch", ["preln", pytest.param("fg", marks=pytest.mark.slow)])
def test_the_model_is_all_their_own(tmp_path, arch):
    """Each function leaves a file when it is called outside a check."""
    spy = """
import pathlib, sys
def _spied(name, function):
    def call(*arguments):
        if sys.modules["engine"]:
            pathlib.Path({calls!r}, name).touch()
        return function(*arguments)
    return call
for _name in {functions!r}:
    globals()[_name] = _spied(_name, globals()[_name])
"""
    (calls := tmp_path / "calls").mkdir()
    answers = ODDLY_RIGHT if arch == "fg" else RIGHT
    folder = write(
        tmp_path / "ana",
        {
            name: code + spy.format(calls=str(calls), functions=EXERCISES[name].functions)
            for name, code in answers.items()
        },
    )
    quick = [f"arch={arch}", "steps=20", "warmup=3", "batch_tokens=64", "dev_pairs=2", "heads=1"]
    quick += ["encoder_layers=1", "decoder_layers=1", "evaluate=end"]
    done = attentui("exercises", folder, "--train", *(f"--set={each}" for each in quick))
    assert done.returncode == 0 and " => " in done.stdout, done.stderr
    assert "shapes" not in done.stdout  # their prints would drown the progress

    functions = {name for exercise in EXERCISES.values() for name in exercise.functions}
    unused = {"fg_residual", "preln_residual"} - {f"{arch}_residual"}
    assert {file.name for file in calls.iterdir()} == functions - unused
    run = open_run("own-1")
    loss = HistoryReader(run).read().loss
    assert loss[-1] < loss[0] - 1
    assert "engine.exercises" not in run.code_file.read_text()  # it holds none of our solutions
