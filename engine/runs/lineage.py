"""What a model was trained on, by its own run and by every model that it started from."""

from contextlib import suppress
from pathlib import Path
from typing import get_args

from engine.batching.token_cache import short_pairs
from engine.config.schema import Config
from engine.corpus import fingerprint, load_corpus
from engine.corpus.assembly import lines_as_given
from engine.corpus.seen import SEEN_FILE, SeenSentences
from engine.corpus.splitting import seeded_split
from engine.errors import UserError
from engine.importers.cache import is_published
from engine.progress import Progress, silent
from engine.runs.folder import Run, Weights
from engine.runs.registry import find_weights
from engine.system.paths import PRETRAINED


def seen_by(weights: Path, progress: Progress = silent) -> SeenSentences:
    """Of the model in this file. Nothing is known of an export."""
    run = Run(weights.parent)
    if run.manifest_file.exists() and weights in map(run.weights_file, get_args(Weights)):
        return seen_by_run(run, progress)
    if weights.resolve() == find_weights(PRETRAINED).resolve():
        return SeenSentences.load(weights.with_name(SEEN_FILE)) or SeenSentences.unknown()
    return SeenSentences.unknown()


def seen_by_run(run: Run, progress: Progress = silent) -> SeenSentences:
    """As recorded, or worked out, for a run made before there were such records."""
    if recorded := SeenSentences.load(run.seen_file):
        return recorded
    seen = SeenSentences.unknown()
    with suppress(UserError):
        seen = _from_corpus(run, progress)
    if init := run.settings().get("init"):
        seen |= SeenSentences.load(run.inherited_file) or _from_parent(run, init, progress)
    return seen


def _from_corpus(run: Run, progress: Progress) -> SeenSentences:
    config, facts = Config.of(run.settings()).data, run.corpus()
    options = {"encoding": config.encoding, "columns": config.columns}
    found = fingerprint(config.data, config.langs, **options, progress=progress)
    if facts is None or found != facts.fingerprint:
        return SeenSentences.unknown()
    corpus = load_corpus(config.data, config.langs, **options, progress=progress)
    # Those runs also trained on the pairs that were in their dev and test files.
    pairs = list(dict.fromkeys(lines_as_given(corpus).get("train", ())))
    if pairs and corpus.report.seeded_splits:
        pairs = seeded_split(pairs, corpus.report.seeded_splits, progress)["train"]
    return SeenSentences.of(short_pairs(pairs, config.max_words))


def _from_parent(run: Run, init: str, progress: Progress) -> SeenSentences:
    if is_published(init):
        return SeenSentences.unknown()
    with suppress(UserError):
        weights = find_weights(init)
        parent = Run(weights.parent)
        # A run made after this one has only taken the parent's place.
        if not parent.manifest_file.exists() or parent.manifest().created < run.manifest().created:
            return seen_by(weights, progress)
    return SeenSentences.unknown()
