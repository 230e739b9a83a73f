"""What the host does for a step on a card: python tests/benchmarks/host_work.py"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import torch
from harness import report
from torch.utils._python_dispatch import TorchDispatchMode

from engine.fast.prefetch import Prefetcher
from engine.model import Transformer, VocabularySizes
from engine.system.hardware import configure_process
from engine.training.distributed import DistributedContext
from engine.training.loader import Loader
from engine.training.plan import make_plan
from engine.training.ranks import RankInfo
from engine.training.step import TrainStep

TESTS = Path(__file__).resolve().parents[1]
sys.path.append(str(TESTS / "training"))
from pretend_devices import is_launch, pretending  # noqa: E402

WORLD = DistributedContext(RankInfo())
STEPS = 100
CARD_SECONDS = 0.03  # about a step of `base` at 32,000 tokens, at 35% of an H100's peak


def prepared(**settings):
    with pretending():
        plan, corpus = make_plan({"device": "cuda", "steps": 1000} | settings)
    return plan, corpus.dataset(plan.tokenizer, plan.config.data.max_length)


def batches(corpus, tokens):
    plan, dataset = prepared(data=str(corpus), batch_tokens=tokens, vocab_size=8000, augment=True)
    model = Transformer(plan.config.model, VocabularySizes(*plan.tokenizer.sizes))
    load = Loader(model, dataset, plan.config, WORLD).load
    ahead, shapes, padding, waited, worked = Prefetcher(load, helpers=4), set(), [], [], []
    for step in range(1, STEPS + 1):
        started, used = time.perf_counter(), time.thread_time()
        (batch,) = ahead(step, 1).micro_batches
        for tensor in batch.tensors():
            tensor.clone()  # as pinning does
        waited.append(time.perf_counter() - started)
        worked.append(time.thread_time() - used)
        shapes.add(tuple(tensor.shape for tensor in batch.tensors()))
        padding.append(
            torch.cat([batch.source.ids, batch.target.ids], 1).eq(0).float().mean().item()
        )
        time.sleep(CARD_SECONDS)
    started = time.thread_time()
    for step in range(1, 11):
        load(step, 1)
    name, in_line = f"{corpus.name}, {tokens:,} tokens", (time.thread_time() - started) / 10
    report(f"{name}: shapes in {STEPS} steps", len(shapes), "a handful")
    report(f"{name}: padding", f"{statistics.mean(padding):.1%}", "under 10%")
    report(f"{name}: making a batch", f"{1000 * in_line:.1f} ms")
    wall, cpu = (1000 * statistics.median(seconds) for seconds in (waited, worked))
    report(f"{name}: the step's thread", f"{wall:.1f} ms, {cpu:.1f} of CPU time", "under 2 ms")


class Launches(TorchDispatchMode):
    """Counts operators that compute or copy. On a card, a few of them launch several kernels."""

    count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.count += is_launch(operator)
        return operator(*args, **kwargs)


def launches():
    """Of a model with `base`'s layers. Their width does not matter."""
    shape = {"d_model": 32, "d_ff": 64, "heads": 2, "encoder_layers": 6, "decoder_layers": 6}
    for fused, graphs in ((False, False), (True, False), (True, True)):
        paths = {"fused_attention": fused, "cuda_graphs": graphs}
        plan, dataset = prepared(batch_tokens=128, dropout=0, threads=1, **shape, **paths)
        model = plan.new_model(dataset)
        with pretending():
            train_step = TrainStep(model, dataset, plan.config, WORLD)
            for _ in range(2 * graphs):
                train_step(1, 0.1)
            with Launches() as launched:
                train_step(1, 0.1)
        report(
            f"Operators in a step, fused_attention={fused}, cuda_graphs={graphs}", launched.count
        )


def host(bench):
    """What the host does for a step on a card: batches, and launches on a pretend one."""
    configure_process(1)
    for corpus in ("tatoeba-split", "bible-split"):
        for tokens in (8192, 32_000):
            batches(bench.corpora / corpus, tokens)
    launches()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpora", type=Path, default=TESTS.parents[1] / "shared/corpora")
    host(parser.parse_args())
