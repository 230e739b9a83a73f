"""Which cross-attention map best matches the demo corpus's true word alignments."""

from collections import Counter

from harness import report

import engine
from engine.analysis.what_if import forced
from engine.corpus import load_corpus
from engine.corpus.synthetic.generate import demo_pairs


def alignment(bench):
    """The share of Spanish words whose strongest link is a true one, by layer and head."""
    score_maps("pretrained", engine.load("pretrained"))
    for layers in (2, 3):
        for arch in ("fg", "preln"):
            name = f"aligned-{arch}-{layers}"
            shape = "--set", "d_model=64", "--set", "d_ff=128", "--set", f"decoder_layers={layers}"
            bench.train(name, "--arch", arch, "--steps", 250, *shape, data="demo")
            score_maps(name, engine.load(bench.scratch / "runs" / name))


def score_maps(name, translator):
    held_out = set(load_corpus("demo").dev[::4])
    hits, words = Counter(), 0
    for pair in (pair for pair in demo_pairs() if pair[:2] in held_out):
        layers = translator.xray(forced(translator, pair.source, pair.target)).attention["cross"]
        words += len({target for _, target in pair.links})
        for number, layer in enumerate(layers):
            for head in (None, *range(len(layer.weights))):
                strongest = layer.word_map(head, marks=False).weights.argmax(axis=1)
                hits[number, head] += sum(strongest[t] == s for s, t in set(pair.links))
    for number in range(translator.config.model.decoder_layers):
        each = " ".join(
            f"{hits[number, h] / words:.0%}" for h in range(translator.config.model.heads)
        )
        report(
            f"{name}, layer {number + 1}",
            f"mean of heads {hits[number, None] / words:.0%}; each {each}",
        )
