"""Score runs on the same pairs and terms, and keep each run's scores in its folder."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from engine.analysis import eval_sets, evaluation
from engine.analysis.eval_sets import CorpusSpec, EvalSet
from engine.analysis.scoring import Evaluation, Leniency, Scorer
from engine.corpus.seen import SeenSentences
from engine.errors import UserError
from engine.model.file import HeldFile
from engine.progress import Progress, silent
from engine.runs import Run
from engine.runs.lineage import seen_by_run
from engine.runs.registry import find_weights
from engine.system.files import read_json, replacing

if TYPE_CHECKING:
    from engine.decoding.translator import Translator

SCORES_FILE = "scores.json"
SAMPLES = 3
_SAMPLE_WORDS = range(5, 13)  # enough to show word order, and few enough for a map to be read


class WordMap(Struct, frozen=True):
    source_words: list[str]
    target_words: list[str]
    attention: list[list[float]]  # a row for each target word


class _Saved(Struct, frozen=True):
    """An entry of scores.json, which has one for each test set."""

    key: str  # a hash of the weights, the pairs and the terms
    bleu: float
    chrf: float
    loss: float | None
    translations: list[str]
    bleu_counts: list[list[int]]
    chrf_counts: list[list[int]]
    maps: list[WordMap]


@dataclass(frozen=True, eq=False)
class Benchmark:
    """A test set with its terms. Scores compare only within one."""

    pairs: EvalSet
    ignoring: Leniency

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.pairs.references, self.ignoring)

    @cached_property
    def samples(self) -> list[int]:
        """The sentences to show, whatever any model makes of them."""
        lengths = self.pairs.lengths
        fitting = [index for index, length in enumerate(lengths) if length in _SAMPLE_WORDS]
        return eval_sets.evenly_spaced(fitting or range(len(lengths)), SAMPLES)


class RunScore(NamedTuple):
    benchmark: Benchmark
    result: Evaluation
    maps: list[WordMap]  # of the benchmark's samples


@dataclass(frozen=True)
class Terms:
    data: str | None  # by default, each run's own corpora
    split: str | None
    beam: int


@dataclass
class Scores:
    of: dict[Run, list[RunScore]] = field(default_factory=dict)  # the first is a run's headline
    failures: dict[Run, str] = field(default_factory=dict)  # why a run could not be scored
    notes: list[str] = field(default_factory=list)


def score_runs(
    runs: Sequence[Run],
    terms: Terms,
    load: Callable[[Path], "Translator"],
    progress: Progress = silent,
) -> Scores:
    """`load` is called only for the weights that have not yet been scored on these pairs."""
    scores, files, specs = Scores(), {}, {}
    seen: dict[CorpusSpec, SeenSentences] = defaultdict(lambda: SeenSentences.of([]))
    checked = set()
    for run in runs:
        try:
            file = HeldFile(find_weights(run.path))
            model, trained_on = file.metadata, seen_by_run(run, progress)
            own = model.config.data.corpora[0], model.corpus.fingerprint
            if not terms.data and own not in checked:
                scores.notes += eval_sets.check_own_corpus(run.name, model, own[0], progress)
                checked.add(own)
        except UserError as error:
            scores.failures[run] = str(error)
            continue
        files[run], specs[run] = file, eval_sets.corpora_for(model, terms.data)
        for spec in specs[run]:
            seen[spec] |= trained_on

    configs = [file.metadata.config for file in files.values()]
    drop_junk = any(config.data.drop_junk for config in configs)
    benchmarks: dict[str, Benchmark] = {}  # by content: two folders may hold the same test files

    @cache
    def benchmark_of(spec: CorpusSpec) -> Benchmark | UserError:
        split = terms.split or eval_sets.usual_split(spec, (f.metadata for f in files.values()))
        try:
            pairs = eval_sets.from_corpus(spec, split, seen[spec], drop_junk, progress)
            pairs = pairs.only(pairs.within(evaluation.word_limit(configs)))
        except UserError as error:
            return error
        if known := int(seen[spec].contains(pairs.sources or ()).sum()):
            scores.notes.append(f"{known:,} of the sources of {pairs.name} were seen in training.")
        if any(pairs.name == other.pairs.name for other in benchmarks.values()):
            pairs = replace(pairs, name=f"{pairs.name} ({len(benchmarks) + 1})")
        fresh = Benchmark(pairs, evaluation.leniency(configs))
        return benchmarks.setdefault(_hash(pairs.pairs), fresh)

    for done, (run, file) in enumerate(files.items()):
        progress(f"Scoring {run.name}", done, len(files))
        found = list(map(benchmark_of, specs[run]))
        scores.notes += [str(each) for each in found[1:] if isinstance(each, UserError)]
        try:
            if isinstance(found[0], UserError):
                raise found[0]
            translator = cache(partial(load, file.path))
            scores.of[run] = [
                _score(run, file, translator, benchmark, terms.beam)
                for benchmark in found
                if isinstance(benchmark, Benchmark)
            ]
        except UserError as error:
            scores.failures[run] = str(error)
    return scores


def _score(
    run: Run, file: HeldFile, load: Callable[[], "Translator"], benchmark: Benchmark, beam: int
) -> RunScore:
    pairs, scorer, saved = benchmark.pairs, benchmark.scorer, {}
    terms = beam, benchmark.ignoring, scorer.signature, metadata.version("attentui")
    weights = sorted(msgspec.json.decode(file.checksums).items()), file.metadata.code
    key, name = _hash([weights, pairs.pairs, terms]), f"{pairs.name}, {pairs.split}"
    with suppress(UserError):  # a damaged file is made again
        saved = read_json(run.path / SCORES_FILE, dict[str, _Saved]) or {}
    if found := next((each for each in saved.values() if each.key == key), None):
        counts = np.array(found.bleu_counts), np.array(found.chrf_counts)
        result = Evaluation(scorer, found.translations, counts[0], counts[1], found.loss)
        return RunScore(benchmark, result, found.maps)

    translator = evaluation.directed(load(), pairs.languages)
    result = evaluation.evaluate(translator, pairs.pairs, beam, scorer=scorer)
    maps = [_word_map(translator, pairs.pairs[index][0], beam) for index in benchmark.samples]
    saved[name] = _Saved(
        key,
        result.bleu,
        result.chrf,
        result.loss,
        list(result.translations),
        result.bleu_counts.tolist(),
        result.chrf_counts.tolist(),
        maps,
    )
    with suppress(OSError), replacing(run.path / SCORES_FILE) as scratch:  # it may be read-only
        scratch.write_bytes(msgspec.json.encode(saved))
    return RunScore(benchmark, result, maps)


def _word_map(translator: "Translator", source: str, beam: int) -> WordMap:
    found = translator.attention(translator.translate(source, beam))
    weights = np.nan_to_num(found.weights.astype(float)).round(3)
    return WordMap(found.columns, found.rows, weights.tolist())


def _hash(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()
