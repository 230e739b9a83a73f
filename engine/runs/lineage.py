"""What a model was trained on, by its own run and by every model that it started from."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import get_args

from engine.batching.dataset import DevSet
from engine.batching.preparation import short_pairs
from engine.batching.token_cache import CachedCorpus
from engine.config.schema import Config, DataConfig
from engine.corpus import Pair, load_corpus
from engine.corpus.downloads import DOWNLOADS, missing_files
from engine.corpus.filtering import is_duplicate
from engine.corpus.mixture import load_mixture, mixture_fingerprint
from engine.corpus.seen import SEEN_FILE, SeenSentences
from engine.corpus.splitting import seeded_split
from engine.corpus.store import take, target_bytes
from engine.errors import UserError
from engine.importers.cache import is_published
from engine.progress import Progress, silent
from engine.runs.folder import Run, Weights
from engine.runs.registry import find_weights
from engine.system.paths import PRETRAINED

_FORMAT_1_ENCODINGS = re.compile("UTF|Windows-1252|Latin-1")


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
        if pairs := format_1_training_pairs(run, Config.of(run.settings()).data, progress):
            seen = SeenSentences.of(pairs, progress)
    if init := run.settings().get("init"):
        seen |= SeenSentences.load(run.inherited_file) or _from_parent(run, init, progress)
    return seen


def parents_dev_sets(init: str, own: Sequence[DevSet], progress: Progress = silent) -> list[DevSet]:
    """Those of the model that a run starts from, as far as they can be had, to show forgetting.

    Any that is one of the run's `own` is left out.
    """
    found = []
    with suppress(UserError):
        weights = find_weights(init)
        parent = Run(weights.parent)
        if init == PRETRAINED:
            pairs = load_corpus(str(weights.with_name("dev.tsv"))).pairs
            found = [DevSet(PRETRAINED, list(pairs), decides=False)]
        elif parent.manifest_file.exists() and (facts := parent.corpus()):
            data = Config.of(parent.settings()).data
            if not any(name in DOWNLOADS and missing_files(name) for name in data.corpora):
                corpus = CachedCorpus(data, progress, SeenSentences.load(parent.inherited_file))
                facts.require_same(corpus.fingerprint, data.corpora)
                found = corpus.dev_sets()
    return [
        DevSet(f"{each.name} (before)", each.pairs, decides=False)
        for each in found
        if not any(each.pairs == other.pairs for other in own)
    ]


def format_1_training_pairs(
    run: Run, config: DataConfig, progress: Progress = silent
) -> Sequence[Pair]:
    """What such a run trained on. Empty if its corpus has changed, or is now read differently."""
    facts = run.corpus()
    found = mixture_fingerprint(config, progress)
    if facts is None or found != facts.fingerprint:
        return []
    (corpus, *_), _ = load_mixture(config, progress)
    # Those runs also trained on the pairs that were in their dev and test files.
    lines = corpus.lines.get("train", ())
    pairs = take(lines, ~is_duplicate(lines, progress))
    if pairs and corpus.report.seeded_splits:
        pairs = seeded_split(pairs, corpus.report.seeded_splits, progress)["train"]
    pairs = short_pairs(pairs, config.max_words, progress)
    size = len(pairs), target_bytes(pairs)
    # They took every code page for Windows-1252, which changes letters but not sizes.
    encodings = re.split(", | and ", corpus.report.encoding)
    misread = not config.encoding and not all(map(_FORMAT_1_ENCODINGS.match, encodings))
    return pairs if size == (facts.train_pairs, facts.target_bytes) and not misread else []


def _from_parent(run: Run, init: str, progress: Progress) -> SeenSentences:
    if is_published(init):
        return SeenSentences.unknown()
    with suppress(UserError):
        weights = find_weights(init)
        if init == PRETRAINED and (seen := SeenSentences.load(weights.with_name("seen-0.1.npz"))):
            return seen  # of the model that was bundled then
        parent = Run(weights.parent)
        # A run made after this one has only taken the parent's place.
        if not parent.manifest_file.exists() or parent.manifest().created < run.manifest().created:
            return seen_by(weights, progress)
    return SeenSentences.unknown()
