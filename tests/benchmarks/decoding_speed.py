"""Translating: against CTranslate2 in int8, text in and text out, with the models loaded."""

import statistics
import time
from functools import partial

import ctranslate2
import torch
from harness import lines, report

from engine.decoding.translator import Translator
from engine.export import export
from engine.system.machine import usable_cores


def decoding(bench):
    """The bundled model on short sentences and on long ones: fp32, int8 and bare CTranslate2."""
    folder, cores = bench.scratch / "ctranslate2", usable_cores()
    export("pretrained", "ctranslate2", folder)
    torch.set_num_threads(cores)
    ours = [Translator.load("pretrained", precision=each) for each in ("fp32", "int8")]
    peers = [
        ctranslate2.Translator(
            str(folder), compute_type="int8", inter_threads=workers, intra_threads=cores // workers
        )
        for workers in sorted({cores, 1}, reverse=True)
    ]
    tokenizer = ours[0].tokenizer
    pieces = tokenizer.source.pieces
    ids = {piece: index for index, piece in enumerate(pieces)}

    def theirs(peer, batch, texts, beam):
        sources = [[pieces[i] for i in each] for each in tokenizer.encode_sources(texts)]
        cap = 2 * max(map(len, sources)) + 10
        results = peer.translate_batch(
            sources, beam_size=beam, max_batch_size=batch, max_decoding_length=cap
        )
        return [tokenizer.target.decode([ids[p] for p in each.hypotheses[0]]) for each in results]

    def compared(what, unit, measure, contenders):
        """CTranslate2 counts with the best of its `contenders`."""
        fp32, int8 = (measure(each.translate_many) for each in ours)
        best = min(measure(partial(theirs, *each)) for each in contenders)
        figures = "{:,.1f}, {:,.1f}, {:,.1f}".format(*map(unit, (fp32, int8, best)))
        report(what, f"{figures}: {best / fp32:.2f}x and {best / int8:.2f}x its speed")

    short = list(dict.fromkeys(lines(bench.tatoeba / "test.en")))  # we translate repeats only once
    verses = lines(bench.unpacked("bible-split") / "test.en")
    for translator in ours:
        translator.translate(short[-1])  # loads what is loaded late
    for name, texts in (("short", short[:1000]), ("long", verses[:200])):
        for beam in (1, 4):
            compared(
                f"A file of {name} lines, beam {beam}, lines a second",
                lambda seconds: 1 / seconds,
                partial(_seconds_a_line, texts, beam),
                [(peers[0], batch) for batch in (32, 128)],
            )
            compared(
                f"One {name} line, beam {beam}, milliseconds",
                lambda seconds: seconds * 1e3,
                partial(_median_seconds, texts[:20], beam),
                [(peer, 1) for peer in peers],
            )


def _seconds_a_line(texts, beam, translate):
    started = time.perf_counter()
    translate(texts, beam)
    return (time.perf_counter() - started) / len(texts)


def _median_seconds(texts, beam, translate):
    return statistics.median(_seconds_a_line([text], beam, translate) for text in texts)
