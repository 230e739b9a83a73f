"""Looks for loops in translations, by reading their text: it shares nothing with the search."""

import gzip
import re
from collections import Counter

import sacrebleu
from harness import report

from engine.decoding.translator import Translator

TEST_SETS = {
    "Tatoeba": ("tatoeba-split/test.en", "tatoeba-split/test.es"),
    "FLORES": ("general-test/test.en", "general-test/test.es"),
    "Bible": ("bible-split/test.en.gz", "bible-split/test.es.gz"),
    "Multi30k": ("multi30k/test_2016_flickr.de.gz", "multi30k/test_2016_flickr.en.gz"),
}
LINES = {1: 1000, 4: 500, 32: 50}  # at most, for each beam


def loops(bench):
    """Loops from the bundled model, a fine-tuned one and two briefly trained ones."""
    bible, multi30k = bench.corpora / "bible-split", bench.corpora / "multi30k"
    bench.train("tuned", "--init", "pretrained", "--steps", 40, data=bible)
    bench.train("brief", "--preset", "quick", "--steps", 300, data=bible)
    bench.train("tiny", "--preset", "tiny", "--steps", 200, data=multi30k, langs="de-en")
    for model in ("pretrained", "tuned", "brief", "tiny"):
        translator = Translator.load(model, bench.scratch / "runs")
        for name in ["Multi30k"] if model == "tiny" else ["Tatoeba", "FLORES", "Bible"]:
            for beam, count in LINES.items():
                check(translator, model, bench.corpora, name, beam, count)


def check(translator, model, corpora, name, beam, count):
    sources, references = (sample(corpora / file, count) for file in TEST_SETS[name])
    texts = [translation.text for translation in translator.translate_many(sources, beam)]
    found = [
        text
        for text, *given in zip(texts, sources, references, strict=True)
        if looping(text, given)
    ]
    bleu = sacrebleu.corpus_bleu(texts, [references]).score
    report(
        f"{model}, {name}, beam {beam}", f"{len(found)} of {len(texts)} loop; BLEU {bleu:.1f}", "0"
    )
    for text in found[:3]:
        print("   ", text)


def looping(text, given):
    """Whether it repeats itself, and more than both its source and its reference do."""
    return any(
        measure(text) >= least and measure(text) > max(map(measure, given))
        for measure, least in ((words_in_a_row, 3), (characters_in_a_row, 4), (phrase_count, 5))
    )


def words_in_a_row(text):
    words = "".join(word + " " for word in re.findall(r"\w+", text.casefold()))
    return _most_copies(r"(?=\b(((?:\w+ )+?)\2+))", words)


def characters_in_a_row(text):
    return _most_copies(r"(?=((.+?)\2+))", text)


def phrase_count(text):
    words = re.findall(r"\w+", text.casefold())
    return max(Counter(tuple(words[i : i + 4]) for i in range(len(words) - 3)).values(), default=0)


def _most_copies(pattern, text):
    return max((len(whole) // len(copy) for whole, copy in re.findall(pattern, text)), default=1)


def sample(path, count):
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    lines = data.decode().removesuffix("\n").split("\n")
    return lines[:: -(-len(lines) // count)]
