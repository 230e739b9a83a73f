"""What a run keeps of its early steps."""

import numpy as np
from run_helpers import RECIPE, corpus_path

import engine
from engine.analysis.timeline import from_snapshot
from engine.runs.history import HistoryReader


def pinned(**settings):
    run = engine.train(corpus_path(), **RECIPE | {"steps": 18, "evaluate": "end"} | settings)
    return run, HistoryReader(run).read().pinned


def test_the_timeline_begins_at_the_first_step():
    run, records = pinned()
    assert sorted({record.step for record in records}) == [1, 16, 18]
    assert not run.snapshot_steps()


def test_a_snapshot_translates_as_the_worker_did_at_that_step():
    run, records = pinned(snapshots=True)
    steps = [1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 18]
    assert run.snapshot_steps() == sorted({record.step for record in records}) == steps
    then = next(record for record in records if record.step == 13)
    again = from_snapshot(run.snapshot_file(13), then.source)
    assert (again.step, again.translation) == (13, then.translation)
    np.testing.assert_allclose(again.attention, then.attention, atol=0.01)
