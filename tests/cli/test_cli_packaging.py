"""The installed product is whole, and its engine stands alone."""

import os
import shutil
import subprocess
import sys
import sysconfig
import time
import tomllib
import zipfile
from pathlib import Path

import pytest

from engine.runs import Run

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ("tui", "engine", "data", "checkpoints/pretrained")

IMPORT_THE_ENGINE = """
import importlib, pkgutil, sys
sys.modules.update(textual=None, plotext=None, tui=None)
import engine
for module in pkgutil.walk_packages(engine.__path__, "engine."):
    print(importlib.import_module(module.name).__name__)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_engine_imports_without_the_front_ends():
    assert "engine.training.trainer" in run(sys.executable, "-c", IMPORT_THE_ENGINE).split()


def test_pyproject_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    folders = {file.parent for top in ("tui", "engine") for file in (ROOT / top).rglob("*.py")}
    found = {".".join(folder.relative_to(ROOT).parts) for folder in folders}
    assert set(listed["packages"]) == found | set(listed["package-dir"])


@pytest.mark.slow
def test_the_wheel_is_whole_and_works_beside_a_strangers_engine_py(tmp_path):
    source, venv, folder = tmp_path / "source", tmp_path / "venv", tmp_path / "work"
    for top in SOURCES:
        shutil.copytree(ROOT / top, source / top, ignore=shutil.ignore_patterns("__pycache__"))
    shipped = {file.relative_to(source) for file in source.rglob("*") if file.is_file()}
    for name in ("pyproject.toml", "README.md", "checkpoints/__init__.py"):
        shutil.copy(ROOT / name, source / name)
    (source / "checkpoints" / "my-run").mkdir()
    (source / "checkpoints" / "my-run" / "run.json").touch()
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    bundled = {"data": "engine/bundled_", "checkpoints": "engine/bundled_"}
    assert {bundled.get(file.parts[0], "") + str(file) for file in shipped} <= names
    assert not [name for name in names if "my-run" in name]

    # The new environment borrows this one's dependencies, but not its editable attentui.
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin" / "pip", "install", "--no-deps", wheel)
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (folder / "data").mkdir(parents=True)
    (folder / "engine.py").write_text("raise SystemExit('the wrong engine')")
    here = {"cwd": folder, "env": {k: v for k, v in os.environ.items() if k != "ATTENTUI_RUNS"}}
    attentui = venv / "bin" / "attentui"
    run(attentui, "train", "--preset=tiny", "--steps=5", "--name=a", "--detach", **here)
    deadline = time.monotonic() + 300
    while Run(folder / "checkpoints" / "a").pid() and time.monotonic() < deadline:
        time.sleep(0.2)
    assert "finished" in run(attentui, "runs", **here)
    for model in ("a", "pretrained"):
        assert run(attentui, "translate", "--model", model, "Where is the car?", **here).strip()
