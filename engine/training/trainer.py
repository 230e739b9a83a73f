"""The training loop. Rank 0 decides what happens next, and any other ranks do as it says."""

import time
from collections.abc import Callable
from typing import Literal, NamedTuple

import msgspec
import torch

from engine.batching.dataset import Dataset
from engine.batching.token_cache import CachedCorpus
from engine.corpus import Pair
from engine.errors import UserError
from engine.model.file import TRAINER
from engine.progress import Progress
from engine.runs.writer import RunWriter
from engine.system.hardware import keep_freed_memory
from engine.training.distributed import DistributedContext
from engine.training.plan import Plan, plan_for_run
from engine.training.ranks import Place, is_lost_rank
from engine.training.recorder import Recorder
from engine.training.step import TrainStep

_NAP = 0.2  # seconds between looks at the requests, while paused


class Instruction(NamedTuple):
    action: Literal["step", "wait", "end"]
    step: int = 0
    rate_factor: float = 0.0


class StoppedWhilePreparing(Exception):
    pass


def lead(writer: RunWriter, place: Place, told_to_stop: Callable[[], bool]) -> None:
    """Train a run until its budget is spent or it is stopped."""
    team = DistributedContext.join(place)
    _lead(writer, team, told_to_stop)
    team.leave()


def follow(place: Place) -> None:
    """Be one of the other ranks. They need the corpus, but never touch the run's folder."""
    team = DistributedContext.join(place)
    _follow(team)
    team.leave()


def _lead(writer: RunWriter, team: DistributedContext, told_to_stop: Callable[[], bool]) -> None:
    run = writer.run

    def stopping() -> bool:
        return told_to_stop() or run.request() == "stop"

    def progress(task: str, done: int, total: int | None) -> None:
        if stopping():
            raise StoppedWhilePreparing
        writer.update(message=task, progress=done / total if total else None)

    try:
        learner, recorder = _prepare(writer, team, progress)
    except StoppedWhilePreparing:
        writer.update(state="stopped", message="", progress=None)
        team.from_leader(None)
        return
    try:
        while not recorder.budget.is_spent() and not stopping():
            if run.request() == "pause":
                recorder.pause()
                team.from_leader(Instruction("wait"))
                time.sleep(_NAP)
                continue
            step, rate_factor = recorder.begin_step()
            team.from_leader(Instruction("step", step, rate_factor))
            recorder.end_step(learner.step(step, rate_factor, recorder.wants_layer_norms()))
        team.from_leader(Instruction("end"))
    except RuntimeError as error:
        if is_lost_rank(error):
            recorder.save()  # ranks talk before a step's update, so the weights are whole
        raise
    recorder.close()


def _follow(team: DistributedContext) -> None:
    plan: Plan | None = team.from_leader()
    if plan is None:
        return
    data = plan.config.data
    corpus = CachedCorpus(data)
    if corpus.facts().fingerprint != plan.facts.fingerprint:
        raise UserError(f"Rank {team.place.rank} has another {data.data} than rank 0 has.")
    learner = _learner(plan, corpus.dataset(plan.tokenizer, data.max_length), team)
    del plan, corpus
    while True:
        instruction: Instruction = team.from_leader()
        if instruction.action == "end":
            return
        if instruction.action == "step":
            learner.step(instruction.step, instruction.rate_factor)


def _prepare(
    writer: RunWriter, team: DistributedContext, progress: Progress
) -> tuple[TrainStep, Recorder]:
    """The plan holds a checkpoint's copy of the weights, and is let go of on return."""
    plan, corpus = plan_for_run(writer.run, progress)
    dataset = corpus.dataset(plan.tokenizer, plan.config.data.max_length)
    # A large corpus's text takes more memory than all the rest. The dev pairs lie scattered
    # through it and would keep every page in use, so only a copy of them is kept.
    packed_dev = msgspec.msgpack.encode(corpus.dev_pairs())
    del corpus
    dev = msgspec.msgpack.decode(packed_dev, type=list[Pair])
    progress("Building the model", 0, None)
    learner = _learner(team.from_leader(plan), dataset, team)
    return learner, Recorder(writer, plan, learner, dev, team.place.size)


def _learner(plan: Plan, dataset: Dataset, team: DistributedContext) -> TrainStep:
    keep_freed_memory()
    torch.set_num_threads(plan.config.hardware.threads or 1)
    device = team.device(plan.config.hardware)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    learner = TrainStep(plan.new_model(dataset), dataset, plan.config, team)
    if plan.start and plan.start.metadata.trainer:
        learner.restore({name.removeprefix(TRAINER): t for name, t in plan.start.tensors.items()})
    return learner
