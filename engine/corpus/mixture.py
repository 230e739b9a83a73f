"""The corpora of one run, taken together."""

import hashlib
from collections.abc import Sequence
from itertools import chain
from typing import Any

from engine.config.schema import DataConfig, Settings
from engine.corpus.corpus import Corpus
from engine.corpus.languages import UNKNOWN, base_language
from engine.corpus.loading import BUILT_IN, fingerprint, load_corpus, locate
from engine.corpus.records import Pair
from engine.errors import UserError
from engine.progress import Progress, silent


def with_corpora_located(settings: Settings) -> Settings:
    """With each path in `data` and `dev` known to exist, and named from any folder."""
    found = dict(settings)
    for name in found.keys() & {"data", "dev"}:
        given = found[name]
        found[name] = locate(given) if isinstance(given, str) else list(map(locate, given))
        if not isinstance(given, str) and len(set(found[name])) < len(given):
            remedy = " To give it more of the batches, use --weights." * (name == "data")
            raise UserError(f"--{name} names one corpus twice.{remedy}")
    return found


def mixture_fingerprint(config: DataConfig, progress: Progress = silent) -> str:
    """Of one corpus, that is its own fingerprint."""
    names = [*config.corpora, *config.dev]
    each = [fingerprint(name, **corpus_options(config), progress=progress) for name in names]
    if len(each) == 1:
        return each[0]
    return hashlib.sha256(f"{len(config.dev)} {each}".encode()).hexdigest()


def load_mixture(
    config: DataConfig, progress: Progress = silent
) -> tuple[list[Corpus], list[Corpus]]:
    """Those of `data`, and those of `dev`."""
    names = [*config.corpora, *config.dev]
    corpora = [load_corpus(name, **corpus_options(config), progress=progress) for name in names]
    directions = {
        (base_language(corpus.source_language), base_language(corpus.target_language)): corpus
        for corpus in corpora
        if (corpus.source_language, corpus.target_language) != UNKNOWN
    }
    if len(directions) > 1:
        listed = " and ".join(f"{c.name} is {'-'.join(pair)}" for pair, c in directions.items())
        raise UserError(f"{listed}. A run learns one direction: name it with --langs.")
    return corpora[: len(config.corpora)], corpora[len(config.corpora) :]


def own_dev_pairs(corpus: Corpus) -> Sequence[Pair]:
    """Of what `--dev` names: the dev split of a corpus that comes in splits, or else all of it."""
    comes_in_splits = corpus.synthetic or "dev" in corpus.lines or corpus.name in BUILT_IN
    return corpus.dev if comes_in_splits else corpus.pairs


def held_out_by(corpora: Sequence[Corpus]) -> list[Pair]:
    return list(chain.from_iterable(chain(corpus.dev, corpus.test) for corpus in corpora))


def distinct_names(corpora: Sequence[Corpus]) -> list[str]:
    """Their names, with a number after any that has come before."""
    names = [corpus.name for corpus in corpora]
    repeats = [names[:index].count(name) for index, name in enumerate(names)]
    return [f"{name} ({n + 1})" if n else name for name, n in zip(names, repeats, strict=True)]


def corpus_options(config: DataConfig) -> dict[str, Any]:
    return {"langs": config.langs, "encoding": config.encoding, "columns": config.columns}
