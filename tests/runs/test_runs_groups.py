"""Several runs started together."""

import pytest

from engine.errors import UserError
from engine.runs import create_run, groups, list_runs
from engine.runs.groups import numbered, start_group


def test_a_group_shares_its_number_and_the_cores(monkeypatch):
    launched = []
    monkeypatch.setattr(groups, "launch", launched.append)
    monkeypatch.setattr(groups, "usable_cores", lambda: 8)
    create_run({}, "b-1")
    runs = start_group(numbered({"a": {"arch": "fg"}, "b": {}}), {"arch": "preln"})
    assert launched == runs
    found = [(run.name, run.settings()["arch"], run.settings()["threads"]) for run in runs]
    assert found == [("a-2", "fg", 4), ("b-2", "preln", 4)]


def test_a_group_with_one_refused_run_leaves_none():
    taken = create_run({}, "taken")
    with pytest.raises(UserError, match="taken"):
        start_group([("free", {}), ("taken", {})], {})
    assert list_runs() == [taken]
