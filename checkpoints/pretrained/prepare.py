"""Sorts the bundled model's sources into the corpora that recipe.toml names.

python prepare.py CORPORA TATOEBA OUT

CORPORA holds tatoeba-split, open-en-es and general-test. TATOEBA is `tatoeba`, or its zip. No
sentence of its dev and test splits is kept, nor of tatoeba-split's, so either can score the model.
"""

import random
import shutil
import string
import sys
from itertools import chain, compress
from pathlib import Path

from engine.corpus import Pair, load_corpus
from engine.corpus.mixture import held_out_by
from engine.corpus.seen import SeenSentences

GROUPS = {
    "everyday": "tatoeba-2021 tatoeba-pivot storybooks mintaka mgsm",
    "general": "globalvoices mt-geneval oldi-seed pud tico19 un xquad",
    "parliament": "europarl",
    "textbooks": "openstax-chemistry openstax-physics openstax-statistics",
    "novels": "novels",
    "common-words": "gatitos cldr",
    "dictionary": "wiktionary-common",
    "phrases": "",
}
DEV_PAIRS = 20  # a corpus with a dev file of its own keeps all the rest for training


def prepare(corpora: str, tatoeba: str, out: str) -> None:
    split = load_corpus(f"{corpora}/tatoeba-split", "en-es")
    held_out = SeenSentences.of(held_out_by([split, load_corpus(tatoeba, "en-es")]))
    write(Path(out, "tatoeba-dev.tsv"), list(split.dev))
    shutil.copytree(f"{corpora}/general-test", Path(out, "general-test"), dirs_exist_ok=True)
    for group, sources in GROUPS.items():
        pairs = {"everyday": list(split.train), "phrases": phrases_as_typed()}.get(group, [])
        for source in sources.split():
            pairs += load_corpus(f"{corpora}/open-en-es/{source}.tsv.gz", "en-es").pairs
        is_held_out = held_out.contains(chain.from_iterable(pairs)).reshape(-1, 2).any(axis=1)
        pairs = list(compress(pairs, ~is_held_out))
        longer = [pair for pair in pairs if pair[0].count(" ") > 1]
        dev = longer[-1:] if group == "phrases" else random.Random(0).sample(longer, DEV_PAIRS)
        write(Path(out, group, "dev.tsv"), dev)
        write(Path(out, group, "train.tsv"), pairs)


def phrases_as_typed() -> list[Pair]:
    """Greetings and the like, which a corpus has once at most, in each way that they are typed."""
    pairs = []
    for source, target in load_corpus(str(Path(__file__).with_name("phrases.tsv"))).pairs:
        bare = source.rstrip(".!?")
        forms = dict.fromkeys([source, bare, bare.lower(), string.capwords(bare)])
        pairs += [(form, target if form == source else target.rstrip(".")) for form in forms]
    return pairs


def write(path: Path, pairs: list[Pair]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [f"{source}\t{target}\n" for source, target in [("en", "es"), *pairs]]
    path.write_text("".join(lines), "utf-8")


if __name__ == "__main__":
    prepare(*sys.argv[1:])
