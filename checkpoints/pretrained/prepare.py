"""Sorts the bundled model's sources into the corpora that recipe.toml names.

python prepare.py TATOEBA_SPLIT OPEN_EN_ES TATOEBA OUT

TATOEBA is `tatoeba`, or its zip. No sentence of its dev and test splits is kept, nor of
TATOEBA_SPLIT's, so that the model can be scored on either.
"""

import random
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


def prepare(tatoeba_split: str, open_en_es: str, tatoeba: str, out: str) -> None:
    split = load_corpus(tatoeba_split, "en-es")
    held_out = SeenSentences.of(held_out_by([split, load_corpus(tatoeba, "en-es")]))
    write(Path(out, "tatoeba-dev.tsv"), list(split.dev))
    for group, sources in GROUPS.items():
        pairs = {"everyday": list(split.train), "phrases": phrases_as_typed()}.get(group, [])
        for source in sources.split():
            pairs += load_corpus(f"{open_en_es}/{source}.tsv.gz", "en-es").pairs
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
