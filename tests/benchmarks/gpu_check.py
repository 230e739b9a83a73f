"""Check and measure a CUDA card in under 8 minutes: python tests/benchmarks/gpu_check.py

It needs the engine alone. Without the real corpora it measures speed on the demo corpus.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from harness import report

import engine
from engine.analysis.evaluation import evaluate
from engine.batching.batches import make_batch
from engine.batching.order import BatchOrder
from engine.corpus import load_corpus
from engine.runs.history import LineFollower
from engine.runs.metrics import StepRecord
from engine.training.plan import make_plan

ROOT = Path(__file__).resolve().parents[2]
DENSE_BF16_TFLOPS = {"H100 PCIe": 756, "H100": 989, "H200": 989, "A100": 312}  # NVIDIA's figures


def tokens_per_second(steps, **settings):
    run = engine.train(steps=steps, evaluate="end", dev_pairs=5, **settings)
    records = [r for part in LineFollower(run.metrics_file, StepRecord).new_records() for r in part]
    first, *rest = records[steps // 3 :]
    return sum(record.tokens for record in rest) / (rest[-1].seconds - first.seconds), run


def plain_tokens_per_second(steps, **settings):
    """The loop a tutorial would write: eager, fp32, padded batches, the loss read every step."""
    plan, corpus = make_plan(settings)
    dataset = corpus.dataset(plan.tokenizer, plan.config.data.max_length)
    device = torch.device(plan.config.hardware.device)
    model, order = plan.new_model(dataset).to(device), BatchOrder(dataset, plan.config.training)
    optimizer = torch.optim.Adam(model.parameters(), plan.config.training.lr)
    marks = []
    for step in range(1, steps + 1):
        batch = make_batch(dataset, order.pairs(step), packed=False).to(device)
        logits = model.logits(model(batch.source, batch.target)).flatten(0, 1)
        loss = torch.nn.functional.cross_entropy(logits[batch.scored], batch.labels)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        loss.item()
        marks.append((time.perf_counter(), len(batch.labels)))
    first, *rest = marks[steps // 3 :]
    return sum(tokens for _, tokens in rest) / (rest[-1][0] - first[0])


def measure(corpora, device, scale):
    """`scale` shortens everything, for trying this script out on a CPU."""
    real = (corpora / "tatoeba-split").is_dir()
    multi30k = {"data": str(corpora / "multi30k"), "langs": "de-en"} if real else {}
    tatoeba = {"data": str(corpora / "tatoeba-split"), "langs": "en-es"} if real else {}
    card = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    print(f"{card}, torch {torch.__version__}, {'real' if real else 'synthetic'} corpora")
    notebook = {"preset": "notebook", "device": device, **multi30k}
    steps = max(3, int(450 * scale))
    plain = plain_tokens_per_second(steps, **notebook)
    ours, _ = tokens_per_second(steps, **notebook)
    report("notebook over a plain fp32 loop", f"{ours / plain:.1f}x", "5x on an H100")

    if real:
        started = time.perf_counter()
        run = engine.train(minutes=0.5 * scale, device=device, **tatoeba)
        seconds, test = time.perf_counter() - started, load_corpus(tatoeba["data"], "en-es").test
        bleu = evaluate(engine.load(run, device=device), test[: int(len(test) * scale)]).bleu
        what = f"Test BLEU after {30 * scale:g} s ({seconds:.0f} s with start-up)"
        report(what, f"{bleu:.1f}", "45 on an H100")
        print_notices(run)

    peak = next((peak for name, peak in DENSE_BF16_TFLOPS.items() if name in card), None)
    for off in ({}, {"cuda_graphs": False}, {"cuda_graphs": False, "fused_attention": False}):
        settings = {"preset": "base", "device": device, **tatoeba, **off}
        speed, run = tokens_per_second(max(3, int(600 * scale)), **settings)
        tflops = 6 * run.status().parameters * speed / 1e12  # padding and attention do not count
        share = f", {tflops / peak:.0%} of the bf16 peak" if peak else ""
        what = f"base without {' or '.join(off)}" if off else "base"
        report(what, f"{tflops:.2f} TFLOP/s{share}", "" if off else "35% on an H100")
        print_notices(run)


def print_notices(run):
    for line in run.log_file.read_text().splitlines():
        if any(words in line for words in ("Switched off", "Could not check", "Memory ran out")):
            print(f"  {line}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpora", type=Path, default=ROOT.parent / "shared/corpora")
    corpora = parser.parse_args().corpora
    if not torch.cuda.is_available():
        sys.exit("torch sees no CUDA card here. `attentui doctor` says why.")
    tests = [sys.executable, "-m", "pytest", "-q", ROOT / "tests/training/test_gpu.py"]
    failed = subprocess.run(tests, check=False).returncode
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ATTENTUI_RUNS"] = scratch
        measure(corpora, "cuda", scale=1)
    sys.exit(failed)


if __name__ == "__main__":
    main()
