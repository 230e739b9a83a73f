"""Run benchmarks by name: python tests/benchmarks/run.py [NAME]...

Each runs attentui and its peer in turn, on the same cores and data. Leave the machine idle.
"""

import argparse
import platform
import tempfile
from pathlib import Path

import torch
from alignment import alignment, published_alignment
from copying import copying
from decoding_speed import decoding
from fine_tuning import fine_tuning_gain, fine_tuning_speed
from harness import Bench
from hasty_typing import typing
from host_work import host
from interfaces import commands, workbench
from loops import loops
from published_speed import published
from scale import scale
from speed_tricks import tricks
from training_speed import halving, quality, race, throughput, untuned

from engine.system.hardware import best_precision
from engine.system.machine import usable_cores

ROOT = Path(__file__).resolve().parents[2]
BENCHMARKS = {
    f.__name__: f
    for f in (
        throughput,
        decoding,
        tricks,
        published,
        fine_tuning_speed,
        fine_tuning_gain,
        commands,
        workbench,
        race,
        halving,
        host,
        quality,
        untuned,
        alignment,
        published_alignment,
        typing,
        copying,
        loops,
        scale,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(BENCHMARKS)}")
    parser.add_argument("--corpora", type=Path, default=ROOT.parent / "shared/corpora")
    parser.add_argument("--peers", type=Path, default=ROOT / ".peers", help="their environments")
    parser.add_argument("--pairs", type=int, default=Bench.pairs, help="for scale")
    asked = parser.parse_args()
    if unknown := set(asked.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is named {unknown.pop()}")
    if not (asked.corpora / "tatoeba-split").is_dir():
        parser.error(f"{asked.corpora} has no tatoeba-split folder; see docs/performance.md")
    precision = best_precision(torch.device("cpu"))
    print(f"{platform.machine()}, {usable_cores()} cores, {precision}, torch {torch.__version__}")
    factor = 1 if precision == "bf16" else 3
    with tempfile.TemporaryDirectory() as scratch:
        folders = asked.corpora.resolve(), Path(scratch), asked.peers.resolve()
        for name in asked.names or BENCHMARKS:
            print(f"\n{name}: {BENCHMARKS[name].__doc__}", flush=True)
            BENCHMARKS[name](Bench(*folders, factor, pairs=asked.pairs))


if __name__ == "__main__":
    main()
