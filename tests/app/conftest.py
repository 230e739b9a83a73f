import re

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode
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


class Svg(SingleFileSnapshotExtension):
    file_extension = "svg"
    _write_mode = WriteMode.TEXT


@pytest.fixture
def snap_compare(snapshot):
    """Whether an app, after `run_before(pilot)`, looks as it did when its picture was recorded."""

    def compare(app, terminal_size, run_before):
        async def photograph(pilot):
            await run_before(pilot)
            await pilot.wait_for_scheduled_animations()
            await pilot.pause()
            app.exit(app.export_screenshot(simplify=True))

        svg = app.run(headless=True, size=terminal_size, auto_pilot=photograph)
        assert re.sub(r"\bterminal-\d+-", "terminal-", svg) == snapshot(extension_class=Svg)
        return True

    return compare
