"""Every screen at 80x24 and wide. After a deliberate change: pytest tests/app --snapshot-update"""

import pytest
from workbench_scripts import SOURCE, enter, scripted_run, scripted_sweep, settled, until

from engine.experiments import ABLATION

pytestmark = pytest.mark.parametrize("size", [(80, 24), (160, 44)], ids=["80x24", "wide"])


@pytest.fixture
def pair(runs_dir):
    runs = [
        scripted_run(runs_dir, "fg-1", arch="fg", state="training", floor=2.3),
        scripted_run(runs_dir, "preln-1", state="training"),
    ]
    runs[1].weights_file("live").touch()
    return runs


def after(*steps):
    """Each step is a key to press, or a [text] to wait for."""

    async def run(pilot):
        for step in steps:
            await (until(pilot, step[0]) if isinstance(step, list) else pilot.press(step))
        await settled(pilot)

    return run


def test_first_launch(snap_compare, scripted_app, size):
    assert snap_compare(scripted_app(), terminal_size=size, run_before=after(["en→es"]))


def test_training_and_translating(snap_compare, scripted_app, pair, size):
    async def translate(pilot):
        await until(pilot, "tok/s")
        await enter(pilot, SOURCE)
        await until(pilot, lambda: not pilot.app.main.repl.busy)
        await settled(pilot)

    assert snap_compare(scripted_app(*pair), terminal_size=size, run_before=translate)


def test_help(snap_compare, scripted_app, size):
    steps = after(["en→es"], "f1", ["At the prompt"])
    assert snap_compare(scripted_app(), terminal_size=size, run_before=steps)


def test_new_run(snap_compare, scripted_app, tmp_path, size):
    lines = [f"I see {'big ' * (n % 4)}dog {n}.\tVeo el perro {n}.\n" for n in range(40)]
    (tmp_path / "here" / "pets.tsv").write_text("".join(lines) + lines[0])

    async def choose(pilot):
        await after(["en→es"], "f2", ["Architecture"])(pilot)
        pilot.app.screen.query_one("#langs").value = "en-es"
        pilot.app.screen.query_one("#data").value = "pets.tsv"
        await until(pilot, "1 duplicate")
        await settled(pilot)

    assert snap_compare(scripted_app(), terminal_size=size, run_before=choose)


def test_runs_list(snap_compare, scripted_app, pair, size):
    steps = after(["tok/s"], "f3", ["warmup"])
    assert snap_compare(scripted_app(*pair), terminal_size=size, run_before=steps)


def test_timeline(snap_compare, scripted_app, runs_dir, size):
    steps = after(["took"], "f6", ["LATEST"], "left", "left", ["step 300/400"])
    app = scripted_app(scripted_run(runs_dir, "preln-1"))
    assert snap_compare(app, terminal_size=size, run_before=steps)


def test_experiment(snap_compare, scripted_app, runs_dir, size):
    arms = [
        scripted_run(runs_dir, "fg-cold-1", arch="fg", floor=5.6),
        scripted_run(runs_dir, "fg-warm-1", arch="fg", floor=2.4),
        scripted_run(runs_dir, "preln-cold-1", floor=2.1),
    ]
    app = scripted_app(*arms, start="experiment")
    assert snap_compare(app, terminal_size=size, run_before=after(["stalled"]))


def test_ablation(snap_compare, scripted_app, runs_dir, size):
    floors = 0.7, 0.9, 0.8, 4.0, 1.1
    arms = [
        scripted_run(runs_dir, f"{arm.name}-1", floor=floor)
        for arm, floor in zip(ABLATION.arms, floors, strict=True)
    ]
    app = scripted_app(*arms, start="experiment")
    assert snap_compare(app, terminal_size=size, run_before=after(["The full model reached"]))


def test_sweep(snap_compare, scripted_app, runs_dir, size):
    sweep = scripted_sweep(runs_dir, "norms", {"arch": ["fg", "preln"], "lr": [1e-3, 3e-3]}, 2)
    app = scripted_app(*sweep.runs(), start="sweep")
    assert snap_compare(app, terminal_size=size, run_before=after(["(4 runs)"]))
