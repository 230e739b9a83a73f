"""What each trick in engine/fast/ saves of a training step."""

import statistics
import time
from contextlib import ExitStack
from unittest.mock import patch

import torch
from harness import report
from torch.nn.functional import cross_entropy, linear

from engine.fast import thread_replicas
from engine.fast.pooled_dropout import DropoutRng
from engine.model import Transformer
from engine.system.hardware import keep_freed_memory
from engine.training import loss, step
from engine.training.distributed import DistributedContext
from engine.training.optimizer import orthogonalized
from engine.training.plan import make_plan
from engine.training.ranks import RankInfo

ROUNDS, STEPS = 4, 12


def whole_loss(x, weight, bias, labels, counted, smoothing, _spread):
    logits, labels = linear(x, weight, bias).float(), labels.masked_fill(~counted, -100)
    return cross_entropy(logits, labels, reduction="sum", label_smoothing=smoothing)


def per_tensor_update(train_step):
    """In place of flat parameters: the same update, a tensor at a time."""
    flat = train_step.parameters
    masters, workings = (list(m.parameters()) for m in (train_step.model, flat.working_model))
    adam = torch.optim.Adam([p for p in masters if p.ndim < 2 or len(p) > 1000], 1e-5, fused=True)
    momenta = {p: torch.zeros_like(p) for p in masters if p.ndim == 2 and len(p) <= 1000}

    @torch.no_grad()
    def update(*_):
        for master in masters:
            master.grad = flat.grad[: master.numel()].view_as(master)
        adam.step()
        for matrix, momentum in momenta.items():
            direction = matrix.grad.lerp(momentum.lerp_(matrix.grad, 0.1), 0.9)
            matrix.add_(orthogonalized(direction.to(flat.working.dtype)[None])[0], alpha=-1e-5)
        for working, master in zip(workings, masters, strict=True):
            working.copy_(master)

    train_step.optimizer.step = update


# For each trick, how to go without it: patches, settings, and a change to the step once it is made.
WITHOUT = {
    "nothing": {},
    "packing": {"patch": (Transformer, "can_pack", False)},
    "sampled softmax": {"settings": {"sampled_negatives": 0}},
    "chunked loss": {"patch": (loss, "linear_cross_entropy", whole_loss)},
    "either of those two": {
        "settings": {"sampled_negatives": 0},
        "patch": (loss, "linear_cross_entropy", whole_loss),
    },
    "pooled dropout": {"patch": (step, "pool_dropout", lambda _: DropoutRng())},
    "fused projections": {"patch": (step, "fuse_attention", id)},
    "thread replicas": {"patch": (thread_replicas, "_MOST_REPLICAS", 1)},
    "flat parameters": {"change": per_tensor_update},
}


def tricks(bench):
    """The time of a step without each trick, over its time with all. They take turns."""
    keep_freed_memory()
    for preset in ("quick", "small"):
        recipe = {"data": str(bench.tatoeba), "langs": "en-es", "preset": preset, "steps": 1000}
        recipe |= {"batch_tokens": 2048, "dropout": 0.1, "word_alignment_start": False}
        seconds = {name: [] for name in WITHOUT}
        for turn in range(ROUNDS):
            for name, how in WITHOUT.items():
                with patch.dict("os.environ", bench.environment()):
                    seconds[name] += _step_seconds(recipe, how, first=1 + turn * STEPS)
        usual = statistics.median(seconds.pop("nothing"))
        for name, each in seconds.items():
            report(f"A step of {preset} without {name}", f"{statistics.median(each) / usual:.2f}x")


def _step_seconds(recipe, how, first):
    plan, corpus = make_plan(recipe | how.get("settings", {}))
    dataset, seconds = corpus.dataset(plan.tokenizer, plan.config.data.max_length), []
    with ExitStack() as patches:
        if "patch" in how:
            patches.enter_context(patch.object(*how["patch"]))
        world = DistributedContext(RankInfo())
        train_step = step.TrainStep(plan.new_model(dataset), dataset, plan.config, world)
        how.get("change", id)(train_step)
        for number in range(first, first + 2 * STEPS):
            started = time.perf_counter()
            train_step(number, 0.01)
            seconds.append(time.perf_counter() - started)
    return seconds[STEPS:]  # the first ones compile kernels
