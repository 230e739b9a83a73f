"""The training loop. Rank 0 decides what happens next, and any other ranks do as it says."""

import time
from collections.abc import Callable
from typing import Literal, NamedTuple

import msgspec
import torch

from engine.errors import UserError
from engine.hardware import keep_freed_memory
from engine.runs.journal import Journal
from engine.runs.weights import TRAINER
from engine.training.dataset import CachedCorpus, Dataset
from engine.training.learner import Learner
from engine.training.plan import Plan, plan_for_run
from engine.training.ranks import Place
from engine.training.recorder import Recorder, Standing
from engine.training.team import Team

_NAP = 0.2  # seconds between looks at the requests, while paused


class Instruction(NamedTuple):
    action: Literal["step", "wait", "end"]
    step: int = 0
    rate_factor: float = 0.0


class StoppedWhilePreparing(Exception):
    pass


def lead(journal: Journal, place: Place, told_to_stop: Callable[[], bool]) -> None:
    """Train a run until its budget is spent or it is stopped."""
    run, team = journal.run, Team.join(place)

    def stopping() -> bool:
        return told_to_stop() or run.request() == "stop"

    def progress(task: str, done: int, total: int | None) -> None:
        if stopping():
            raise StoppedWhilePreparing
        journal.update(message=task, progress=done / total if total else None)

    try:
        plan, corpus = plan_for_run(run, progress)
        dataset = corpus.dataset(plan.tokenizer, plan.config.data.max_length)
        progress("Building the model", 0, None)
    except StoppedWhilePreparing:
        team.from_leader(None)
        journal.update(state="stopped", message="", progress=None)
        return
    learner = _learner(team.from_leader(plan), dataset, team)
    saved = plan.start.description.trainer if plan.start else None
    standing = msgspec.convert(saved or {}, Standing)
    recorder = Recorder(journal, plan, learner, corpus.dev_pairs(), standing, place.size)

    while not recorder.budget_spent() and not stopping():
        if run.request() == "pause":
            recorder.pause()
            team.from_leader(Instruction("wait"))
            time.sleep(_NAP)
            continue
        step, rate_factor = recorder.begin_step()
        team.from_leader(Instruction("step", step, rate_factor))
        recorder.end_step(learner.step(step, rate_factor, recorder.wants_layer_norms()))
    team.from_leader(Instruction("end"))
    team.leave()
    recorder.close()


def follow(place: Place) -> None:
    """Be one of the other ranks. They need the corpus, but never touch the run's folder."""
    team = Team.join(place)
    plan: Plan | None = team.from_leader()
    if plan is None:
        return
    corpus = CachedCorpus(plan.config.data)
    if corpus.facts().fingerprint != plan.facts.fingerprint:
        raise UserError(f"Rank {place.rank} has another {plan.config.data.data} than rank 0 has.")
    learner = _learner(plan, corpus.dataset(plan.tokenizer, plan.config.data.max_length), team)
    while True:
        instruction: Instruction = team.from_leader()
        if instruction.action == "end":
            team.leave()
            return
        if instruction.action == "step":
            learner.step(instruction.step, instruction.rate_factor)


def _learner(plan: Plan, dataset: Dataset, team: Team) -> Learner:
    keep_freed_memory()
    torch.set_num_threads(plan.config.hardware.threads or 1)
    device = team.device(plan.config.hardware)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    learner = Learner(plan.new_model(dataset), dataset, plan.config, team)
    if plan.start and plan.start.description.trainer:
        learner.restore({name.removeprefix(TRAINER): t for name, t in plan.start.tensors.items()})
    return learner
