"""Before a sweep's first run: check every arm, and make each automatic choice once for all.

`python -m engine.training.sweep_plan SWEEP_FOLDER INHERITED_LOCK` does so, and then becomes the
supervisor. torch is imported late, so that a signal or an error during that import is handled too.
"""

import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil
from msgspec.structs import replace

from engine.config.auto import Shape
from engine.config.presets import with_preset
from engine.config.schema import BUDGETS, Config, DataConfig, ModelConfig, Settings
from engine.errors import UserError
from engine.progress import Progress, silent, with_time_left
from engine.runs import Run, locks
from engine.runs.control import save_changes
from engine.runs.records import SWEEP_FILE, State
from engine.runs.registry import find_model, find_weights
from engine.runs.supervisor import stop_on_signals
from engine.runs.sweep_control import mark
from engine.runs.sweeps import Sweep
from engine.runs.writer import RunWriter
from engine.system import machine
from engine.system.files import write_json

_WORKER_BYTES = 700 * 2**20  # the memory that a small run takes, most of it torch's
_AMPLE_GPU_BYTES = 6 * 2**30
_NEVER_SHARED = {*BUDGETS, "data", "weights", "dev", "init", "parts", "device", "devices"}
_FROM_THE_PARENT = {*DataConfig.__struct_fields__, *ModelConfig.__struct_fields__}
_FROM_THE_PARENT -= {"dropout", "inner_dropout"}


class Capacity(NamedTuple):
    jobs: int  # runs at once
    cards: list[str]  # the GPUs to share out, if the sweep is to choose among them


class _Stopped(Exception):
    pass


def capacity(arms: Sequence[Settings], runs: int, jobs: int | None = None) -> Capacity:
    """A run for each card; or on a CPU, as many as its cores and memory bear."""
    from engine.system.hardware import choose_device

    asked = {(arm.get("device", "auto"), arm.get("devices")) for arm in arms}
    if all(choose_device(*each).type == "cpu" for each in asked):
        threads = max(arm.get("threads") or 1 for arm in arms)
        ranks = max(len((devices or "").split(",")) for _, devices in asked)
        memory = psutil.virtual_memory().available
        room = min(machine.usable_cores() // threads, memory // _WORKER_BYTES)
        return Capacity(min(runs, jobs or max(1, room // ranks)), [])
    cards = _free_cards() if asked <= {("auto", None), ("cuda", None)} else []
    return Capacity(min(runs, jobs or len(cards) or 1), cards)


def _free_cards() -> list[str]:
    """The freest first. One that someone else has filled would fail each run that it was given."""
    from engine.system.cards import cuda_cards

    memory = {gpu.uuid: gpu.memory_total - gpu.memory_used for gpu in machine.gpus()}
    free = {f"cuda:{c.number}": memory.get(c.uuid, 0) for c in cuda_cards() if c.usable}
    enough = min(max(free.values(), default=0) / 2, _AMPLE_GPU_BYTES)
    return sorted((card for card in free if free[card] >= enough), key=lambda card: -free[card])


def choose_once(
    arms: Sequence[Settings], jobs: int, progress: Progress = silent, runs: Sequence[Run] = ()
) -> list[Settings]:
    """Each arm's settings, with whatever it leaves open filled in as for the first arm.

    Each arm's corpus is prepared on the way, and stays in the cache for its run in `runs`.
    """
    from engine.training.plan import make_plan

    resolved: dict[int, Settings] = {}
    # Fine-tunes go first, so that an arm which starts from nothing gets their shape.
    for index in sorted(range(len(arms)), key=lambda index: not arms[index].get("init")):
        arm = arms[index]
        shared: Settings = {}
        for other in reversed([other for other in resolved if _alike(arm, arms[other])]):
            shared |= _choices(resolved[other], arms[other], arm)
        for each in reversed([each for each in arms if _alike(arm, each)]):
            shared |= _choices(_preset_recipe(each), {}, arm)
        _refuse_changing_start(arm.get("init"))
        plan, corpus = make_plan(shared | arm, progress, jobs, runs[index] if runs else None)
        corpus.dataset(plan.tokenizer, plan.config.data.max_length)
        progress(f"Checked a model of {plan.parameters:,} parameters", len(resolved) + 1, len(arms))
        resolved[index] = plan.config.flat()
    return [
        resolved[index]
        | _left_open(_safest(arm, [(arms[other], resolved[other]) for other in resolved]), arm)
        for index, arm in enumerate(arms)
    ]


def _refuse_changing_start(init: str | None) -> None:
    if init and isinstance(parent := find_model(init), Run) and parent.status().live:
        raise UserError(
            f"{parent.name} is still training, so each run would start from other weights. "
            "Let it finish, or stop it."
        )


def _choices(resolved: Settings, made_for: Settings, arm: Settings) -> Settings:
    """Those made for one arm that another takes over."""
    own = {*_NEVER_SHARED, "warmup", "augment", "precision"}  # `_safest` chooses these three
    if arm.get("init"):
        own |= _FROM_THE_PARENT
    if arm.get("lr") != made_for.get("lr"):
        own.add("muon_lr")  # it follows `lr`
    choices = _left_open(_left_open(resolved, made_for), arm)
    return {name: value for name, value in choices.items() if name not in own}


def _preset_recipe(arm: Settings) -> Settings:
    """What its preset sets besides a shape, such as the batch, which other arms then take too."""
    preset = with_preset({"preset": arm.get("preset", "auto")})
    return {name: value for name, value in preset.items() if name not in Shape._fields}


def _safest(arm: Settings, planned: Sequence[tuple[Settings, Settings]]) -> Settings:
    """Where the first arm's choice could hurt another arm, the choice that suits them all."""
    alike = [(asked, resolved) for asked, resolved in planned if _alike(arm, asked)]
    augment, precisions = (
        [resolved[name] for asked, resolved in alike if name not in asked]
        for name in ("augment", "precision")
    )
    # FG needs a longer warm-up than PreLN. A longer budget must not lengthen it, though.
    budget = [alike[0][1][name] for name in BUDGETS]
    warmups = [each["warmup"] for _, each in alike if [each[name] for name in BUDGETS] == budget]
    precision = precisions[0] if len(set(precisions)) == 1 else "fp32"
    return {"warmup": max(warmups), "augment": all(augment), "precision": precision}


def _left_open(settings: Settings, arm: Settings) -> Settings:
    fixed = with_preset(arm)
    return {name: value for name, value in settings.items() if name not in fixed}


def _alike(arm: Settings, other: Settings) -> bool:
    return _own_recipe(arm) == _own_recipe(other)


def _own_recipe(arm: Settings) -> tuple[str | None, str | None]:
    """Its reference preset and its published model. Each has a recipe that suits nothing else."""
    preset = arm.get("preset", "auto")
    is_reference = "lr" in with_preset({"preset": preset})  # the others leave the rates open
    return preset if is_reference else None, _origin(arm.get("init"))


@cache
def _origin(init: str | None) -> str | None:
    """The published model that a starting model descends from."""
    from engine.model.file import ModelFile

    origin = ModelFile.load(find_weights(init)).metadata.origin if init else None
    return origin.name if origin else None


def prepare(sweep: Sweep, progress: Progress = silent) -> Capacity:
    """Write the choices into the runs, unless an earlier supervisor has."""
    from engine.system.hardware import resolve_hardware

    manifest, members = sweep.manifest(), sweep.members()
    room = capacity(
        [manifest.settings | member.values for member in members.values()],
        len(members),
        manifest.jobs,
    )
    if not manifest.planned:
        firsts = {member.arm: run for run, member in reversed(members.items())}
        labels = list(dict.fromkeys(member.arm for member in members.values()))
        runs = [firsts[label] for label in labels]
        chosen = choose_once([run.settings() for run in runs], room.jobs, progress, runs)
        for run, member in members.items():
            asked, settings = run.manifest(), chosen[labels.index(member.arm)]
            settings = {name: value for name, value in settings.items() if name != "device"}
            write_json(run.manifest_file, replace(asked, settings=settings | asked.settings))
        write_json(sweep.path / SWEEP_FILE, replace(manifest, planned=True))
    # Resuming on another device leaves these two open again.
    if moved := [run for run in members if run.settings().get("threads") is None]:
        hardware = resolve_hardware(Config.of(moved[0].settings()).hardware, room.jobs)
        for run in moved:
            save_changes(run, {"threads": hardware.threads, "precision": hardware.precision})
    return room


def main(folder: str, inherited_lock: str) -> None:
    sweep, lock = Sweep(Path(folder)), int(inherited_lock)
    stop_on_signals(sweep)
    locks.keep(lock, sweep.supervisor.worker_lock)
    writer = RunWriter(sweep.supervisor, lock)

    @with_time_left
    def progress(task: str, done: int, total: int | None) -> None:
        if writer.run.request() == "stop":
            raise _Stopped
        writer.update(message=task, progress=done / total if total else None)

    def end(state: State, message: str = "") -> None:
        with suppress(UserError, OSError):  # its folder has been removed
            for run in sweep.runs():
                if run.status().state == "queued":
                    mark(run, state, message)
            writer.update(state=state, message=message, progress=None)
        locks.release(lock)

    try:
        jobs, cards = prepare(sweep, progress)
    except _Stopped:
        end("stopped")
    except UserError as error:
        end("failed", str(error))
    except Exception as error:
        traceback.print_exc()
        end("failed", f"{type(error).__name__}: {error}\nSee {sweep.supervisor.log_file}.")
    else:  # a new program in this process, which gives back the memory of torch and the corpus
        supervisor = ["-P", "-m", "engine.runs.supervisor", folder, inherited_lock, str(jobs)]
        os.execv(sys.executable, [sys.executable, *supervisor, *cards])


if __name__ == "__main__":
    main(*sys.argv[1:])
