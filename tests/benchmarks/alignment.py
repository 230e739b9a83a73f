"""Which cross-attention map best matches the demo corpus's true word alignments."""

from collections import Counter
from itertools import chain, product

import numpy as np
from harness import report

import engine
from engine.analysis.what_if import forced
from engine.corpus import load_corpus
from engine.corpus.synthetic.generate import demo_pairs
from engine.text.words import bare_words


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


def published_alignment(bench):
    """The same for T5 on Multi30k, which has no true links: a word's usual partner stands in."""
    corpus = load_corpus(str(bench.corpora / "multi30k"), "en-de")
    partners = _usual_partners(corpus.train)
    for name in ("hf:google-t5/t5-small", "hf:google/flan-t5-small"):
        translator = engine.load(name)
        layers = translator.config.model.decoder_layers
        right, on_the_end, count = np.zeros(layers), np.zeros(layers), 0
        for source, target in corpus.dev[:150]:
            cross = translator.xray(forced(translator, source, target)).attention["cross"]
            on_the_end += [layer.weights[..., -1].mean() / 150 for layer in cross]
            maps = [layer.word_map(marks=False) for layer in cross]
            columns = [word.lower() for word in maps[0].columns]
            for row, word in enumerate(maps[0].rows):
                if columns.count(partner := partners.get(word.lower())) == 1:
                    right += [columns[each.weights[row].argmax()] == partner for each in maps]
                    count += 1
        report(f"{name}, right links by layer", " ".join(f"{n / count:.0%}" for n in right))
        report("Attention on the end token, by layer", " ".join(f"{n:.0%}" for n in on_the_end))


def _usual_partners(pairs):
    """For a target word, the source word that it meets in most of either one's sentences."""
    sides = [[set(bare_words(sentence)) for sentence in side] for side in zip(*pairs, strict=True)]
    sources, targets = (Counter(chain.from_iterable(side)) for side in sides)
    met = Counter(chain.from_iterable(map(product, *sides)))
    return {t: s for (s, t), n in met.items() if n >= 5 and 2 * n > 0.6 * (sources[s] + targets[t])}
