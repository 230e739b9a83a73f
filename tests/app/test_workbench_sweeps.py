"""Sweeps in the workbench: the table, the grouped curves, the form, the demo and F8."""

import numpy as np
import pytest
from workbench_scripts import enter, piloted, scripted_run, scripted_sweep, settled, until

import engine
from engine.runs import Run, StepRecord, control, list_runs
from engine.runs.history import History
from engine.runs.metrics import PLOTS, DevScore
from engine.runs.records import Status
from engine.runs.sweeps import list_sweeps
from engine.runs.view import RunView, mean_view
from tui.compat import screen_text
from tui.render.canvas import Canvas
from tui.render.curves import PlotOptions, run_curves
from tui.render.status import details, status_lines
from tui.screens.main.screen import MainScreen


@pytest.fixture(autouse=True)
def no_processes(monkeypatch):
    """This process keeps the supervisor's lock, so a new sweep stays queued."""
    monkeypatch.setattr(control, "detach", lambda *_: None)


def view_of(losses, evaluations):
    steps = np.arange(1.0, len(losses) + 1)
    columns = {"step": steps, "seconds": steps, "loss": np.array(losses, float), "lr": steps}
    status = Status(state="finished", step=len(losses), dev_sets=evaluations[-1].dev_sets)
    return RunView(None, status, History(columns, tuple(evaluations)))


def scored(step, bleu, **more):
    return StepRecord(step, 1.0, 1.0, dev_loss=1.0, dev_bleu=bleu, **more)


def test_a_groups_curve_is_the_mean_as_far_as_its_shortest_run_goes():
    short = view_of([4, 2, 2], [scored(1, 10), scored(3, 20)])
    long = view_of([6, 4, 2, 0, 0], [scored(1, 0), scored(5, 40)])
    history = mean_view([long, short]).history
    assert history.loss.tolist() == [5, 3, 2]
    assert history.evaluated("dev_bleu").tolist() == [5, 20]


def test_the_axis_of_a_young_run_ends_at_a_whole_step():
    status = Status(state="training", step=3, total_steps=1100)
    view = RunView(None, status, view_of([4, 2, 2], [scored(1, 10)]).history)
    assert run_curves(PLOTS[0], [view], PlotOptions(), Canvas(40, 8)).plain.endswith(" 68")


@pytest.mark.parametrize(("state", "shown"), [("training", "20.0"), ("stopped", "41.0")])
def test_a_run_at_rest_shows_the_score_of_the_weights_that_translate(tmp_path, state, shown):
    status = Status(state=state, step=3, dev_bleu=20, best_dev_bleu=41)
    view = RunView(Run(tmp_path), status, view_of([4, 2, 2], [scored(1, 20)]).history)
    assert f"BLEU {shown}" in status_lines([view], view, Canvas(120)).text.plain


def test_a_groups_dev_sets_are_averaged_too():
    views = [view_of([1], [scored(1, 0, dev_sets={"old": DevScore(1, x)})]) for x in (10, 30)]
    assert mean_view(views).history.evaluated("dev_bleu", "old").tolist() == [20]


def test_each_dev_set_has_a_numbered_curve_and_a_legend():
    sets = [{"new": DevScore(1, new), "old": DevScore(1, 50 - new)} for new in (0, 45)]
    view = view_of([1, 1], [scored(1, 0, dev_sets=sets[0]), scored(2, 45, dev_sets=sets[1])])
    lines = run_curves(PLOTS[1], [view], PlotOptions(), Canvas(40, 12)).plain.splitlines()[:-1]
    assert [line[-1] for line in lines if line[-1].isdigit()] == ["1", "2"]
    assert "1 new 45.0  2 old 5.0" in details(view, None, Canvas(80)).text.plain


@piloted
async def test_fifty_runs_are_sorted_grouped_paused_and_opened(scripted_app, runs_dir):
    varied = {"arch": ["fg", "preln"], "warmup": list(range(25, 0, -1))}
    sweep = scripted_sweep(runs_dir, "big", varied, 1)
    async with (app := scripted_app()).run_test() as pilot:
        await until(pilot, "1 queued, 1 training, 48 finished")
        assert "(25 runs)" in screen_text(app.screen)
        await pilot.press("g", "o")
        await until(pilot, "BLEU v")
        best = max(run.status().best_dev_bleu or 0 for run in sweep.runs())
        assert app.screen.query_one("#list").run.status().best_dev_bleu == best
        await pilot.press("o", "o", "o", "o", "p")
        await until(pilot, lambda: sweep.supervisor.request() == "pause")
        await until(pilot, "warmup=1 ")
        await pilot.press("enter")
        await until(pilot, "Translate with big-fg-warmup1-s1")


@piloted
async def test_the_form_starts_a_sweep_and_both_alone_stays_on_the_main_screen(scripted_app):
    async with (app := scripted_app()).run_test() as pilot:
        for vary, shown in (("", "Translate with sweep-1-preln"), ("seed=1,2", "seed  State")):
            await pilot.press("f2")
            await until(pilot, "Architecture")
            app.screen.query_one("#arch").value = "fg preln"
            app.screen.query_one("#vary").value = vary
            await pilot.press("enter")
            await until(pilot, shown)
            assert isinstance(app.screen, MainScreen) == (not vary)
    assert [(each.varied, each.seeds) for each in list_sweeps()] == [
        ({"arch": ["fg", "preln"]}, seeds) for seeds in ([1], [1, 2])
    ]


@piloted
async def test_comparing_straight_after_the_demo_starts_takes_its_fg_run(scripted_app, runs_dir):
    scripted_run(runs_dir, "old").weights_file("best").touch()
    async with (app := scripted_app()).run_test() as pilot:
        await enter(pilot, "/demo")
        await enter(pilot, "/attention the dog runs")
        await pilot.press("5")
        await until(pilot, lambda: app.screen.other_model)
        assert app.screen.other_model == str(runs_dir / "demo-fg-1")


@piloted
async def test_f8_shows_the_finished_experiment_that_is_open(scripted_app, runs_dir):
    arms = [scripted_run(runs_dir, f"{arm}-3") for arm in ("fg-cold", "fg-warm", "preln-cold")]
    async with scripted_app(arms[-1]).run_test() as pilot:
        await pilot.press("f8")
        await until(pilot, "No arm fell far behind")
    assert list_runs() == arms


@piloted
async def test_the_demo_says_what_to_watch_and_only_then_offers_to_detach(scripted_app):
    async with scripted_app().run_test(size=(80, 24)) as pilot:
        await until(pilot, "^Q Quit")
        await enter(pilot, "/demo")
        for text in ("are racing", "again in a minute: I want the red book.", "^Q Detach"):
            await until(pilot, text)


@piloted
async def test_a_long_answer_leaves_a_live_runs_curves_in_view(scripted_app, runs_dir):
    app = scripted_app(scripted_run(runs_dir, "a", state="training"))
    async with app.run_test(size=(80, 24)) as pilot:
        await until(pilot, "tok/s")
        app.main.repl.say("\n".join(["la la la"] * 30))
        await until(pilot, "la la la")
        await settled(pilot)
        assert "Dev BLEU" in screen_text(app.screen)


@piloted
async def test_a_sentence_typed_afterwards_is_on_the_timeline_from_step_1(scripted_app):
    run = engine.train("demo", preset="tiny", steps=3, snapshots=True, threads=1, device="cpu")
    async with scripted_app(run).run_test(size=(80, 24)) as pilot:
        await enter(pilot, "Ana follows the goat.")
        await pilot.press("f6", "home")
        await until(pilot, "step 1/3")
        await until(pilot, "Your sentence 1 of 4")
        await until(pilot, lambda: screen_text(pilot.app.screen).count("goat") == 2)


@piloted
async def test_a_run_is_replayed_from_the_list(scripted_app, runs_dir):
    async with scripted_app(scripted_run(runs_dir, "a")).run_test() as pilot:
        await pilot.press("f3", "y")
        await until(pilot, "REPLAY")
