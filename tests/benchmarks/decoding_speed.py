"""Translating: against CTranslate2 in int8, text in and text out, with the models loaded."""

import statistics
import time

import ctranslate2
import torch
from harness import lines, report

import engine
from engine.export import export
from engine.system.machine import usable_cores


def decoding(bench):
    """A `small` model, trained just far enough to write sentences of the right length."""
    bench.train("decoder", "--preset", "small", "--minutes", bench.minutes_factor / 3)
    against_ctranslate2(bench, bench.scratch / "runs/decoder")


def against_ctranslate2(bench, model):
    folder, cores = bench.scratch / "ctranslate2", usable_cores()
    export(model, "ctranslate2", folder)
    torch.set_num_threads(cores)
    ours = engine.load(model)
    peers = [
        ctranslate2.Translator(
            str(folder), compute_type="int8", inter_threads=workers, intra_threads=cores // workers
        )
        for workers in {cores, 1}
    ]
    vocabulary = ours.tokenizer.source
    ids = {piece: index for index, piece in enumerate(vocabulary.pieces)}

    def theirs(peer, texts, beam, batch):
        pieces = [[vocabulary.pieces[i] for i in each] for each in vocabulary.encode(texts)]
        cap = 2 * max(map(len, pieces)) + 12
        results = peer.translate_batch(
            pieces, beam_size=beam, max_batch_size=batch, max_decoding_length=cap
        )
        return [vocabulary.decode([ids[p] for p in result.hypotheses[0]]) for result in results]

    texts = list(dict.fromkeys(lines(bench.tatoeba / "test.en")))  # we translate repeats only once
    for beam, target in ((1, "1x"), (4, "1.5x")):
        mine = min(_seconds(ours.translate_many, texts, beam) for _ in range(2))
        best = min(_seconds(theirs, p, texts, beam, batch) for p in peers for batch in (32, 128))
        figure = f"{len(texts) / mine:,.0f} against {len(texts) / best:,.0f}: {best / mine:.2f}x"
        report(f"Sentences/s, beam {beam}, ours against CTranslate2's", figure, target)
    for beam in (1, 4):
        mine = statistics.median(_seconds(ours.translate, text, beam) for text in texts[:60])
        best = min(
            statistics.median(_seconds(theirs, peer, [text], beam, 1) for text in texts[:60])
            for peer in peers
        )
        figure = f"{mine * 1e3:.1f} ms against {best * 1e3:.1f} ms: {mine / best:.1f}x the time"
        report(f"One sentence, beam {beam}", figure, "at most 4x")


def _seconds(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started
