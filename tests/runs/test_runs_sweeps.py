"""Sweeps: the grid, the choices made once, the queue, and a supervisor that is killed."""

import os
import signal
from types import SimpleNamespace

import pytest
import torch
from run_helpers import ENDLESS, RECIPE, assert_whole, corpus_path, wait_for

import engine
from engine.config.presets import fitted
from engine.config.schema import Config, HardwareConfig
from engine.errors import UserError
from engine.experiments import ABLATION, DEMO, WARMUP, Outcome, start_warmup
from engine.runs import Status, control, create_run, delete, list_runs, locks, sweep_control
from engine.runs.grid import grid, parse_varied
from engine.runs.registry import located
from engine.runs.supervisor import Supervisor
from engine.runs.sweeps import find_sweep, list_sweeps
from engine.system import cards, hardware, machine
from engine.training import sweep_plan


def start(*vary, seeds=None, name="s", jobs=None, **settings):
    settings = {**RECIPE, "data": str(corpus_path()), "steps": 3} | settings
    arms, listed = grid(parse_varied(vary), settings, seeds)
    return sweep_control.start(arms, settings, listed, name, jobs=jobs)


def states(sweep):
    return [run.status().state for run in sweep.runs()]


@pytest.fixture
def held(monkeypatch):
    """No process is started. This one holds each lock instead, until the test lets go of it."""
    held = {}
    monkeypatch.setattr(control, "detach", lambda _, run, lock: held.update({run.name: lock}))
    yield held
    for lock in held.values():
        locks.release(lock)


def end(held, run, state="finished"):
    """As its worker would. With no state, as if it were killed."""
    if state:
        run.write_status(Status(state=state))
    locks.release(held.pop(run.name))


def chosen(*vary, **settings):
    settings = {"data": str(corpus_path()), "langs": "en-es", "device": "cpu"} | settings
    arms, _ = grid(parse_varied(vary), settings)
    return sweep_plan.choose_once([located(settings | arm.settings) for arm in arms], jobs=1)


def differing(arms):
    return {name for name in arms[0] if any(arm[name] != arms[0][name] for arm in arms)}


def test_the_grid_has_typed_values_in_the_order_given(held):
    sweep = start("arch=preln,fg", "training.lr=3e-3, .001", seeds=2, seed=5)
    assert sweep.varied == {"arch": ["preln", "fg"], "lr": [0.003, 0.001]}
    assert sweep.seeds == [5, 6]
    names = [run.name for run in sweep.runs()]
    assert names[:3] == ["s-preln-lr0.003-s5", "s-preln-lr0.003-s6", "s-preln-lr0.001-s5"]
    last = sweep.runs()[-1].settings()
    assert (len(names), last["arch"], last["lr"], last["seed"]) == (8, "fg", 0.001, 6)
    assert find_sweep("s") == find_sweep(sweep.path) == sweep
    assert find_sweep(names[0]) is None


def test_none_booleans_and_commas_are_values(held):
    sweep = start("norm=none,rms", "bias=true", "max_words=none", 'columns="0,1","1,0"')
    assert sweep.varied == {
        **{"norm": ["none", "rms"], "bias": [True], "max_words": [None]},
        "columns": ["0,1", "1,0"],
    }
    assert sweep.runs()[0].name == "s-norm-none-bias-true-max_words-none-0-1"
    assert parse_varied(sweep.command[4:11:2]) == parse_varied(
        ["norm=none,rms", "bias=true", "max_words=none", 'columns="0,1","1,0"']
    )


@pytest.mark.parametrize("stems", [("a/x", "b/x"), ("a/x", "a/X"), ("a/" + "x" * 70, "a/y")])
def test_arms_whose_names_would_clash_or_overflow_are_numbered(held, tmp_path, stems):
    files = [tmp_path / f"{stem}.tsv" for stem in stems]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(corpus_path().read_bytes())
    sweep = start(f"data={files[0]},{files[1]}")
    assert [run.name for run in sweep.runs()] == ["s-1", "s-2"]


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        (["lr"], "KEY=A,B"),
        (["lr=1e-3,"], "empty value"),
        (["lr=1e-3,0.001"], "lr=0.001 twice"),
        (["lr=1e-3", "lr=2e-3"], "varied twice"),
        (["rl=1,2"], "no setting named"),
        (["heads=2,3"], "must divide"),
        (["seed=1,2"], "not both"),
        ([f"{name}={','.join('123456789')}" for name in ("warmup", "clip", "steps")], "1,458 runs"),
        (["data=demo,missing.tsv"], "missing.tsv"),
        (["arch=fg,preln"], "s-preln-s2 is taken"),
    ],
)
def test_a_refused_sweep_leaves_nothing(held, runs_dir, vary, cause):
    create_run({}, "s-preln-s2")
    with pytest.raises(UserError, match=cause):
        start(*vary, seeds=2)
    assert [path.name for path in runs_dir.iterdir() if path.is_dir()] == ["s-preln-s2"]


def test_arms_get_one_warm_up_and_muon_follows_the_rate():
    arms = chosen("arch=preln,fg", "lr=1e-3,3e-3", steps=1000, threads=1)
    assert differing(arms) == {"arch", "lr", "muon_lr"}
    alone = {"data": str(corpus_path()), "langs": "en-es", "steps": 1000, "threads": 1}
    alone = engine.resolve(alone | {"arch": "fg", "lr": 3e-3, "device": "cpu"})
    assert (arms[1]["warmup"], arms[1]["muon_lr"]) == (alone["warmup"], alone["muon_lr"])


@pytest.mark.parametrize(
    ("vary", "settings", "also"),
    [
        ("steps=10,100000", {}, set()),
        ("optimizer=muon,adam", {}, set()),
        ("d_model=64,256", {}, set()),
        ("tokens=subwords,words", {"tie_embeddings": False}, set()),
        ("preset=quick,small", {}, {"d_model", "d_ff", "heads", "decoder_layers"}),
        ("preset=quick,tiny", {"vocab_size": 400}, {"d_model", "d_ff", "encoder_layers"}),
    ],
)
def test_arms_differ_only_in_what_is_varied(vary, settings, also):
    assert differing(chosen(vary, **settings)) == {vary.partition("=")[0], *also}


def test_an_arm_that_starts_from_nothing_takes_the_fine_tunes_shape(trained):
    assert differing(chosen(f"init=none,{trained('preln').path}", steps=50)) == {"init"}


def test_a_reference_preset_takes_none_of_autos_choices():
    _, notebook = chosen("preset=auto,notebook", threads=1, precision="fp32")
    alone = engine.resolve({name: notebook[name] for name in ("data", "langs", "preset", "device")})
    assert differing([notebook, alone]) <= {"threads", "precision"}


@pytest.mark.parametrize(
    ("arm", "runs", "memory", "jobs"),
    [({}, 50, 64, 8), ({}, 3, 64, 3), ({"threads": 3}, 50, 64, 2), ({}, 50, 1.5, 2)],
)
def test_a_cpu_bears_as_many_runs_as_its_cores_and_memory(monkeypatch, arm, runs, memory, jobs):
    available = SimpleNamespace(available=int(memory * 2**30))
    monkeypatch.setattr(machine, "usable_cores", lambda: 8)
    monkeypatch.setattr(sweep_plan.psutil, "virtual_memory", lambda: available)
    assert sweep_plan.capacity([arm | {"device": "cpu"}], runs) == (jobs, [])


def test_only_cards_that_are_usable_and_not_full_are_shared_out(monkeypatch):
    listed = [cards.Card(n, f"uuid{n}", (8, 0), usable=n != 3) for n in range(4)]
    used = [9 << 30, 79 << 30, 0, 0]
    gpus = [machine.Gpu("A100", f"uuid{n}", 0, used[n], 80 << 30) for n in range(4)]
    monkeypatch.setattr(cards, "cuda_cards", lambda: listed)
    monkeypatch.setattr(machine, "gpus", lambda: gpus)
    monkeypatch.setattr(hardware, "choose_device", lambda *_: torch.device("cuda", 0))
    assert sweep_plan.capacity([{}], 9) == (2, ["cuda:2", "cuda:0"])
    assert sweep_plan.capacity([{"device": "cuda:1"}], 9) == (1, [])
    assert sweep_plan.capacity([{"devices": "0,2"}], 9) == (1, [])


def test_each_run_gets_the_card_that_is_free_and_first_seeds_go_first(held):
    sweep = start("arch=fg,preln", seeds=2, device="auto", threads=3, precision="bf16")
    fg, fg_again, preln, _ = sweep.runs()
    supervisor = Supervisor(sweep, 2, ["cuda:2", "cuda:0"])
    assert supervisor.step() == supervisor.step() == "training"
    assert states(sweep) == ["preparing", "queued", "preparing", "queued"]
    end(held, preln, "failed")
    supervisor.step()
    assert states(sweep) == ["preparing", "preparing", "failed", "queued"]
    given = [run.settings() for run in (fg, preln, fg_again)]
    assert [each["device"] for each in given] == ["cuda:2", "cuda:0", "cuda:0"]
    assert {(each["threads"], each["precision"]) for each in given} == {(3, "bf16")}


def test_a_run_that_is_killed_again_and_again_fails_and_the_next_starts(held):
    sweep = start("arch=fg,preln")
    (first, second), supervisor = sweep.runs(), Supervisor(sweep, 1)
    for _ in range(3):
        supervisor.step()
        assert states(sweep) == ["preparing", "queued"]
        end(held, first, None)
    supervisor.step()
    assert states(sweep) == ["failed", "preparing"]
    end(held, second)
    assert supervisor.step() == "finished"


def test_a_queued_run_can_be_held_stopped_or_deleted_but_cannot_jump_the_queue(held):
    sweep = start("warmup=1,2,3,4")
    paused, stopped, deleted, last = sweep.runs()
    with pytest.raises(UserError, match="waiting for its turn in s"):
        control.resume(last)
    control.pause(paused)
    control.stop(stopped)
    delete(deleted)
    create_run({}, deleted.name)  # a stranger, though it has the name
    Supervisor(sweep, 4).step()
    assert states(sweep) == ["queued", "stopped", "preparing"]


def test_more_budget_goes_only_to_a_sweep_that_has_finished(held):
    sweep = start("arch=fg,preln")
    first, second = sweep.runs()
    Supervisor(sweep, 2).step()
    end(held, first)
    end(held, second, "stopped")
    end(held, sweep.supervisor, "stopped")
    with pytest.raises(UserError, match="unequal budgets"):
        sweep_control.resume(sweep, {"steps": 5})
    second.write_status(Status(state="finished"))
    assert sweep.status().state == "finished"
    with pytest.raises(UserError, match="has finished"):
        sweep_control.resume(sweep)
    sweep_control.resume(sweep, {"steps": 5})
    assert states(sweep) == ["queued", "queued"]
    assert [(run.settings()["steps"], run.manifest().budgets) for run in sweep.runs()] == [
        (5, 2)
    ] * 2


def test_runs_that_move_to_another_device_still_get_the_same_threads(held, monkeypatch):
    sweep = start("arch=fg,preln")
    end(held, sweep.supervisor, None)
    with pytest.raises(UserError, match="Resume s"):
        control.resume(sweep.runs()[0])
    sweep_plan.prepare(sweep)
    sweep_control.resume(sweep, {"device": "cpu"})
    monkeypatch.setattr(hardware, "usable_cores", lambda: 8)
    jobs = sweep_plan.prepare(sweep).jobs
    assert [run.settings()["threads"] for run in sweep.runs()] == [8 // jobs] * 2


def test_an_experiments_runs_share_a_number_and_start_from_nothing(held):
    create_run({}, "fg-warm-1")
    runs = start_warmup({"seed": 7})
    assert [run.name for run in runs] == ["fg-cold-2", "fg-warm-2", "preln-cold-2"]
    assert WARMUP.runs_with(runs[1]) == runs
    assert WARMUP.live().varied == {"arch": ["fg", "preln"], "warmup": [0, 200]}
    assert {run.settings()["seed"] for run in runs} == {7}
    for run in (*runs, *DEMO.start().runs()):
        assert run.settings()["word_alignment_start"] is run.settings()["augment"] is False
    delete(*runs)
    assert [sweep.name for sweep in list_sweeps()] == ["demo-1"]


@pytest.mark.parametrize(
    ("losses", "said"),
    [((6, 2, 2), "Only FG without"), ((2, 2, 2), "did not need"), ((6, 2, 6), "not what Xiong")],
)
def test_the_warm_up_conclusion_follows_the_losses(losses, said):
    outcomes = [Outcome(a.label, 9, x, x, {}) for a, x in zip(WARMUP.arms, losses, strict=True)]
    assert said in WARMUP.conclusion(outcomes)


@pytest.mark.parametrize(
    ("bleus", "unmasked_loss", "said", "unsaid"),
    [
        ((90, 70, 80, 5, 0), 0.02, ["Worse: no positions (-20), no scaling (-10)", "copy"], "call"),
        ((80, 79, 90, 5, 0), 3.0, ["Better: no scaling (+10).", "call: no positions"], "copy"),
        ((90, 90, 90, 90, 88), 0.02, ["no causal mask (-2)"], "copy"),
        ((3, 2, 2, 0, 0), 0.02, ["reached only 3 BLEU"], "no positions"),
        ((None,) * 5, 0.02, ["cannot be compared"], "no positions"),
    ],
)
def test_the_ablations_conclusion_follows_the_results(bleus, unmasked_loss, said, unsaid):
    rows = zip(ABLATION.arms, (0.2, 0.3, 0.4, 2.0, unmasked_loss), bleus, strict=True)
    text = ABLATION.conclusion([Outcome(a.label, 9, x, x, {}, bleu) for a, x, bleu in rows])
    assert all(part in text for part in said) and unsaid not in text


def test_each_arm_of_the_ablation_differs_from_the_textbook_model_in_one_setting(held):
    sweep = ABLATION.start({"data": str(corpus_path()), "langs": "en-es", "device": "cpu"})
    sweep_plan.prepare(sweep)
    full, *others = [run.settings() for run in sweep.runs()]
    assert not Config.of(full).model.departures() and not full["word_alignment_start"]
    assert [differing([full, other]) for other in others] == [
        {name} for name in ("positions", "attention_scaling", "residuals", "causal_mask")
    ]
    assert sweep.runs()[0].pins() is None  # the demo's sentences would mean nothing here


def test_the_demo_needs_no_planning_unless_it_is_changed(held):
    sweep = DEMO.start({"minutes": 1})
    assert sweep.manifest().planned and not DEMO.start({"preset": "tiny"}).manifest().planned
    corpus = SimpleNamespace(train_pairs=27_000, target_bytes=10**6)
    arms = [
        fitted(run.settings(), corpus, HardwareConfig(device="cpu"), 1, False, True, speed)
        for run, speed in zip(sweep.runs(), (0.2, 5.0), strict=True)
    ]
    assert differing(arms) == {"arch"}


@pytest.mark.slow
def test_a_sweep_survives_kills_and_is_paused_stopped_and_deleted(runs_dir):
    sweep = start(f"steps={ENDLESS},2", jobs=1, checkpoint_seconds=0.05)
    first, _ = sweep.runs()
    wait_for(first.weights_file("last").exists)
    os.kill(sweep.supervisor.pid(), signal.SIGKILL)
    wait_for(lambda: sweep.status().state == "dead")
    assert states(sweep) == ["training", "stopped"]

    sweep_control.resume(sweep)
    wait_for(lambda: sweep.status().state == "training")
    assert states(sweep) == ["training", "queued"]
    os.kill(killed := first.pid(), signal.SIGKILL)
    wait_for(lambda: first.pid() not in (killed, None) and first.status().state == "training")

    sweep_control.pause(sweep)
    wait_for(lambda: (sweep.status().state, states(sweep)) == ("paused", ["paused", "queued"]))
    sweep_control.resume(sweep)
    wait_for(lambda: states(sweep) == ["training", "queued"])

    os.kill(sweep.supervisor.pid(), signal.SIGTERM)
    wait_for(lambda: sweep.supervisor.pid() is None)
    assert (sweep.status().state, states(sweep)) == ("stopped", ["stopped", "stopped"])
    assert_whole(first)
    sweep_control.delete(sweep)
    assert not list_runs() and not sweep.path.exists()
