"""From a run's folder to the training loop, on rank 0 and on any other rank."""

import ctypes
from collections.abc import Callable

import torch

from engine.batching.dataset import Dataset
from engine.batching.preparation import HeadStart
from engine.errors import UserError
from engine.model.file import TRAINER
from engine.model.own_parts import mistakes_shown
from engine.progress import Progress, with_time_left
from engine.runs.lineage import parents_dev_sets
from engine.runs.writer import RunWriter
from engine.system.hardware import choose_device, configure_process
from engine.training.distributed import DistributedContext
from engine.training.plan import Plan, plan_for_run
from engine.training.ranks import RankInfo
from engine.training.self_check import check_fast_paths
from engine.training.step import TrainStep
from engine.training.trainer import Instruction, Trainer


class StoppedWhilePreparing(Exception):
    pass


def train_on_main_rank(
    writer: RunWriter, ranks: RankInfo, signalled: Callable[[], bool], head_start: HeadStart | None
) -> None:
    def stop_requested() -> bool:
        return signalled() or writer.run.request() == "stop"

    @with_time_left
    def progress(task: str, done: int, total: int | None) -> None:
        if stop_requested():
            raise StoppedWhilePreparing
        writer.update(message=task, progress=done / total if total else None)

    world = DistributedContext.join(ranks)
    try:
        with mistakes_shown(writer.run.settings().get("parts")):
            _new_trainer(writer, world, progress, head_start).train(stop_requested)
    except StoppedWhilePreparing:
        writer.update(state="stopped", message="", progress=None)
        world.broadcast(None)
    world.leave()


def train_on_other_rank(ranks: RankInfo) -> None:
    """It needs the corpus, but never touches the run's folder."""
    world = DistributedContext.join(ranks)
    plan: Plan | None = world.broadcast()
    if plan is not None:
        data, corpus = plan.config.data, plan.corpus()
        if corpus.facts().fingerprint != plan.facts.fingerprint:
            raise UserError(f"Rank {world.rank} has another {data.data} than rank 0 has.")
        train_step = _new_step(plan, corpus.dataset(plan.tokenizer, data.max_length), world)
        del plan, corpus
        instruction: Instruction
        while (instruction := world.broadcast()).action != "end":
            if instruction.action == "step":
                train_step(instruction.step, instruction.lr_factor)
    world.leave()


def _new_trainer(
    writer: RunWriter, world: DistributedContext, progress: Progress, head_start: HeadStart | None
) -> Trainer:
    """The plan holds a checkpoint's copy of the weights, and is freed on return."""
    plan, corpus = plan_for_run(writer, progress, head_start)
    dataset = corpus.dataset(plan.tokenizer, plan.config.data.max_length)
    dev = corpus.dev_sets()
    del corpus  # and its text with it
    if head_start:
        head_start.close()
    _hand_back_freed_memory()
    if plan.config.training.init:
        dev += parents_dev_sets(plan.config.training.init, dev, progress)
    progress("Building the model", 0, None)
    return Trainer(writer, plan, _new_step(world.broadcast(plan), dataset, world), dev)


def _hand_back_freed_memory() -> None:
    """glibc would keep what learning the vocabulary took, in pieces too small for tensors."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _new_step(plan: Plan, dataset: Dataset, world: DistributedContext) -> TrainStep:
    configure_process(plan.config.hardware.threads or 1)
    device = choose_device(str(world.device(plan.config.hardware)))  # another machine may lack it
    if device.type == "cuda":
        torch.cuda.set_device(device)
    model = plan.new_model(dataset)
    config, notices = check_fast_paths(model, dataset, plan.config, world)
    train_step = TrainStep(model, dataset, config, world)
    train_step.notices += notices
    if plan.start and plan.start.metadata.trainer:
        saved = {name.removeprefix(TRAINER): t for name, t in plan.start.tensors.items()}
        if missing := train_step.state_dict().keys() - saved.keys():
            raise UserError(f"{plan.start.path} is damaged: it has no {TRAINER}{min(missing)}.")
        train_step.load_state_dict(saved)
    world.wait_until_all_are_ready()
    return train_step
