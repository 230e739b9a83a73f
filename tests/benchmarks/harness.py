"""What the benchmarks share: a scratch place, timed commands, and result lines."""

import gzip
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ATTENTUI = str(Path(sys.executable).with_name("attentui"))


class Finished(NamedTuple):
    seconds: float
    peak_megabytes: float  # never less than this process held when it started the command
    output: str


@dataclass(frozen=True)
class Bench:
    corpora: Path  # holds tatoeba-split/, bible-split/ and multi30k/
    scratch: Path
    peers: Path
    minutes_factor: float
    program: Path | str = ATTENTUI
    pairs: int = 5_000_000  # in the large corpus

    @property
    def tatoeba(self):
        return self.corpora / "tatoeba-split"

    def unpacked(self, corpus):
        """A copy of a corpus's folder in plain files, for peers that cannot read gzip."""
        folder = self.scratch / corpus
        folder.mkdir(exist_ok=True)
        for file in (self.corpora / corpus).iterdir():
            data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
            (folder / file.name.removesuffix(".gz")).write_bytes(data)
        return folder

    def train(self, name, *options, data=None, langs="en-es", cache="cache"):
        data = data or self.tatoeba
        command = ["train", "--plain", "--name", name, "--data", data, "--langs", langs, *options]
        return self.attentui(*command, cache=cache)

    def bleu(self, name, *options):
        scores = self.attentui("evaluate", "--model", name, "--json", *options).output
        return json.loads(scores)["bleu"]

    def attentui(self, *arguments, cache="cache", stdin=None):
        return timed([self.program, *arguments], env=self.environment(cache), stdin=stdin)

    def environment(self, cache="cache"):
        folders = {"ATTENTUI_RUNS": "runs", "ATTENTUI_CACHE": cache}
        return os.environ | {name: str(self.scratch / part) for name, part in folders.items()}

    def metrics(self, name):
        return list(map(json.loads, lines(self.scratch / "runs" / name / "metrics.jsonl")))


def timed(command, stdin=None, **options):
    """Run a command to its end, as a whole process."""
    with open(stdin or os.devnull, "rb") as given, open(os.devnull, "wb") as quiet:  # noqa: PTH123
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdin=given, stdout=subprocess.PIPE, stderr=quiet, **options
        )
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command, output)
    unit = 1e6 if sys.platform == "darwin" else 1e3
    return Finished(time.perf_counter() - started, usage.ru_maxrss / unit, output)


def lines(path):
    return Path(path).read_text(encoding="utf-8").removesuffix("\n").split("\n")


def report(what, figure, target=""):
    print(f"{what:<58} {figure}" + (f"   [target: {target}]" if target else ""), flush=True)
