"""Time and memory on a large corpus of made-up text, against SentencePiece alone."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import psutil
from harness import ATTENTUI, report

from engine.system.machine import usable_cores

WORDS = 25
VOCABULARY = 1_000_000
PHRASES = 500_000
ENCODE = """
import base64, itertools, json, sys, sentencepiece
model = base64.b64decode(json.load(open(sys.argv[1]))["source"]["model"])
processor = sentencepiece.SentencePieceProcessor(model_proto=model)
with open(sys.argv[2], encoding="utf-8") as file:
    while lines := list(itertools.islice(file, 20_000)):
        sentences = [side for line in lines for side in line[:-1].split("\\t")]
        processor.encode(sentences, num_threads=int(sys.argv[3]))
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # resident, summed over the process and its descendants

    def __str__(self):
        return "{:.1f} s, {:.1f} s of CPU, {:.2f} GB".format(*self[:2], self.peak_bytes / 1e9)


def scale(bench):
    """a large corpus: the first step, a cached start, evaluate and inspect"""
    data = write_corpus(bench.scratch / "large.tsv", bench.pairs)
    report("Corpus", f"{bench.pairs:,} pairs of {WORDS} words, {data.stat().st_size / 1e9:.2f} GB")
    train = [ATTENTUI, "train", "--plain", "--data", data, "--langs", "en-es", "--steps", 1]
    train += ["--preset", "quick", "--set", "vocab_size=32000", "--set", "dev_pairs=10"]
    first = measured([*train, "--name", "first"], bench.environment())
    report("From the file to one step, saved", first, "under 1.5 GB")
    tokenizer = bench.scratch / "runs/first/tokenizer.json"
    alone = measured([sys.executable, "-c", ENCODE, tokenizer, data, usable_cores()])
    report("SentencePiece alone, encoding it", alone)
    ratios = first.seconds / alone.seconds, first.cpu_seconds / alone.cpu_seconds
    report("Ours to SentencePiece's", "{:.2f} in time, {:.2f} in CPU".format(*ratios), "under 1.5")
    commands = {
        "The same from the cache": [*train, "--name", "second"],
        "evaluate, on 2,000 pairs": [ATTENTUI, "evaluate", "--model", "first", "--beam", 1],
        "inspect": [ATTENTUI, "inspect", data],
    }
    for name, command in commands.items():
        report(name, measured(command, bench.environment()))


def write_corpus(path, pairs):
    """Word for word translations, in which the frequencies of words follow Zipf's law."""
    random = np.random.default_rng(0)

    def lexicon(consonants, vowels):
        syllables = np.array([c + v for c in consonants for v in vowels], object)
        sizes = np.minimum(5, 1.3 + np.log10(np.arange(VOCABULARY) + 1) * 0.6).astype(int)
        drawn = random.choice(syllables, (VOCABULARY, 5)).tolist()
        return np.array(["".join(w[:n]) for w, n in zip(drawn, sizes, strict=True)], object)

    english = lexicon("bcdfghklmnprstvw", "aeiouy")
    spanish = lexicon("bcdfgjlmnñpqrstz", "aeiouaeioé")
    english[300::50] = spanish[300::50] = [name.title() for name in english[300::50]]
    ranks = np.arange(VOCABULARY) + 2.7
    shares = (1 / ranks / np.maximum(1, ranks / 8000) ** 0.7).cumsum()  # steeper for rare words
    # Drawing each word of each sentence would take longer than preparing the corpus does.
    size = min(pairs, PHRASES), (WORDS - 1) // 3
    ranks = shares.searchsorted(random.random(size) * shares[-1])
    phrases = [np.array([*map(" ".join, words[ranks])], object) for words in (english, spanish)]
    with path.open("w", encoding="utf-8") as file:
        for start in range(0, pairs, 20_000):
            chosen = random.integers(len(ranks), size=(min(20_000, pairs - start), 3))
            sides = (map(" ".join, each[chosen].tolist()) for each in phrases)
            file.writelines(f"The {a}.\tEl {b}.\n" for a, b in zip(*sides, strict=True))
    return path


def measured(command, environment=None):
    """Run a command to its end. Its memory is looked at ten times a second."""
    began, peak, size = time.perf_counter(), 0, 0
    process = psutil.Popen(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with suppress(psutil.Error):
            family = process, *process.children(recursive=True)
            before, size = size, sum(each.memory_info().rss for each in family)
            peak = max(peak, min(before, size))  # for an instant, a new child is its parent's size
        time.sleep(0.1)
    _, status, usage = ended
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak)
