"""Run folders written to a script, with no training, and ways to drive the app."""

import asyncio
import functools
import time
from types import SimpleNamespace

import msgspec
import numpy as np
from eager_tasks import run_eagerly

from engine.analysis.questions import Reply, reply
from engine.corpus.facts import CorpusFacts
from engine.decoding.results import AttentionMap
from engine.errors import UserError
from engine.runs import PinRecord, Run, Status, StepRecord, locks
from engine.runs.grid import grid
from engine.runs.records import Manifest
from engine.runs.sweeps import Member, Sweep, SweepManifest
from engine.system.files import write_json
from engine.system.versions import FORMAT
from tui.compat import screen_text

SOURCE = "I want to buy a red car for my mother"
TARGET = "Quiero comprar un coche rojo para mi madre hoy mismo"
LOOKS_AT = [1, 3, 4, 6, 5, 7, 8, 9, 9, 9]
LAYERS = [f"{stack}.{number}" for stack in ("encoder", "decoder") for number in range(1, 7)]


def weights(sharpness=0.8):
    rows = np.full((10, 10), (1 - sharpness) / 20)
    rows[range(10), LOOKS_AT] += sharpness
    rows[range(10), np.array(LOOKS_AT) - 1] += (1 - sharpness) / 2
    return rows.round(3)


def scripted_run(folder, name, *, arch="preln", state="finished", steps=400, floor=1.5, **status):
    """A live state holds the worker's lock in this process, until the process ends."""
    run = Run(folder / name)
    run.path.mkdir()
    settings = {"data": "demo", "arch": arch, "preset": "quick", "warmup": 100 * (arch == "fg")}
    created = float(len(list(folder.iterdir())))
    write_json(run.manifest_file, Manifest(FORMAT, created, settings))
    facts = {"name": "demo", "fingerprint": "", "train_pairs": 27_000, "target_bytes": 1}
    languages = {"source_language": "en", "target_language": "es"}
    write_json(run.corpus_file, CorpusFacts(**facts, **languages, synthetic=True))
    records = [_record(step, arch, floor) for step in range(1, steps + 1)]
    write_lines(run.metrics_file, records)
    scored = [record for record in records if record.dev_bleu is not None]
    write_lines(run.pinned_file, [_pin(record.step, steps) for record in scored])
    run.set_pins([SOURCE])
    figures = {
        "step": steps,
        "total_steps": steps if state == "finished" else 600,
        "epoch": steps / 250,
        "seconds": steps / 5,
        "seconds_left": 40.0,
        "tokens_per_second": 24_100.0,
        "loss": records[-1].loss,
        "dev_bleu": scored[-1].dev_bleu,
        "best_dev_bleu": scored[-1].dev_bleu,
        "best_dev_loss": scored[-1].dev_loss,
        "device": "cpu fp32 x2",
        "plan": "quick: d=128, 3+2 layers, dropout 0.1, muon, decay schedule",
        "parameters": 1_500_000,
    }
    run.write_status(Status(state=state, **figures | status))
    if state in ("preparing", "training", "paused"):
        locks.acquire(run.worker_lock)
    return run


def scripted_sweep(folder, name, varied, seeds):
    """Its first runs have finished, the next is training, and the last is queued."""
    arms, listed = grid(varied, {}, seeds)
    members = [
        Member(f"{name}-{arm.name}-s{seed}", arm.label, arm.settings, seed)
        for arm in arms
        for seed in listed
    ]
    for index, member in enumerate(members):
        state = {1: "queued", 2: "training"}.get(len(members) - index, "finished")
        floor = 1.5 + (member.values["arch"] == "fg") + index * 3 % 7 / 10
        run = scripted_run(folder, member.name, state=state, floor=floor)
        write_json(run.manifest_file, msgspec.structs.replace(run.manifest(), sweep=name))
        if state == "queued":
            run.metrics_file.unlink()
            run.write_status(Status(state=state))
    sweep = Sweep(folder / name)
    sweep.path.mkdir()
    write_json(sweep.path / "sweep.json", SweepManifest(FORMAT, 0.0, {}, members, planned=True))
    sweep.supervisor.write_status(Status(state="training"))
    locks.acquire(sweep.supervisor.worker_lock)
    return sweep


def write_lines(path, records):
    path.write_bytes(msgspec.json.Encoder().encode_lines(records))


def _record(step, arch, floor):
    loss = round(floor + (7 - floor) * 31 / (30 + step) + step * 37 % 11 / 100, 3)
    scored = step % 50 == 0
    slope = 0.21 if arch == "fg" else 0.02
    norms = {
        layer: round((0.3 + slope * i) * 99 / (98 + step), 3) for i, layer in enumerate(LAYERS)
    }
    return StepRecord(
        step,
        loss,
        round(min(step / 47, (610 - step) / 413, 1) * 0.0047, 6),
        step / 5,
        layer_grad_norms=norms if step % 50 == 1 else None,
        dev_loss=loss + 0.21 if scored else None,
        dev_bleu=round(61 * step / (step + 170) / floor, 1) if scored else None,
    )


def _pin(step, steps):
    words = TARGET.split()[: 2 + 8 * step // steps]
    rows = weights(0.8 * step / steps)[: len(words)].tolist()
    return PinRecord(step, SOURCE, " ".join(words), SOURCE.split(), words, rows)


class ScriptedModels:
    """Stands in for the model thread: every line gets the same ten-word answer."""

    busy = False

    async def call(self, model, fn):
        if getattr(fn, "func", None) is not reply:
            raise UserError("A scripted model answers only the prompt.")
        seen = AttentionMap(TARGET.split(), SOURCE.split(), weights())
        return Reply(TARGET, 400, [], [seen], [])

    async def submit(self, work):
        return work()

    async def preload(self, model):
        return SimpleNamespace(corpus=SimpleNamespace(source_language="en", target_language="es"))

    def close(self):
        pass


def piloted(test):
    """Lets pytest run an async test."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        run_eagerly(test(*args, **kwargs))

    return run


async def until(pilot, condition, patience=60):
    """Wait for text to be on the screen, or for a function to be true."""
    met = condition if callable(condition) else lambda: condition in screen_text(pilot.app.screen)
    deadline = time.monotonic() + patience
    while not met():
        assert time.monotonic() < deadline, f"Never {condition}:\n{screen_text(pilot.app.screen)}"
        await asyncio.sleep(0.05)
    await pilot.pause()


async def settled(pilot):
    """Wait until layout has stopped answering itself."""
    before = None
    while before != (before := screen_text(pilot.app.screen)):
        await pilot.pause(0.1)
        await pilot.pause()


async def enter(pilot, line):
    await until(pilot, lambda: not pilot.app.keys)
    pilot.app.main.repl.prompt.value = line
    await pilot.press("enter")
    await until(pilot, lambda: not pilot.app.keys)
