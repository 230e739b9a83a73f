import pytest
from workbench_scripts import ScriptedModels

from engine.system import machine
from tui.app import Workbench


@pytest.fixture(autouse=True)
def plain_surroundings(monkeypatch, tmp_path):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("ATTENTUI_CACHE", str(tmp_path / "cache"))  # no live runs but this test's
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")


@pytest.fixture
def scripted_app(monkeypatch):
    """A workbench with no torch behind it, on a machine whose load never changes."""
    monkeypatch.setattr(machine, "load", lambda _: machine.Load("CPU", 75.0, 3 << 30, 8 << 30))

    def build(*runs, **options):
        return Workbench(runs, models=ScriptedModels(), **options)

    return build
