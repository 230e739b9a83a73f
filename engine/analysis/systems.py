"""Models and other systems' output, side by side on the same pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from engine.analysis import eval_sets, evaluation
from engine.analysis.eval_sets import CorpusSpec, EvalSet
from engine.analysis.evaluation import Comparison, Overlap
from engine.analysis.scoring import Evaluation, Scorer
from engine.corpus.records import SPLIT_NAMES
from engine.corpus.seen import SeenSentences
from engine.errors import UserError
from engine.progress import Progress
from engine.runs import Run
from engine.runs.lineage import seen_by
from engine.runs.registry import find_weights

if TYPE_CHECKING:
    from engine.decoding.translator import Translator


class System(NamedTuple):
    """A model or a file of translations, scored."""

    name: str
    result: Evaluation
    overlap: Overlap = Overlap()
    comparison: Comparison | None = None  # with the first system


@dataclass(frozen=True)
class Model:
    name: str
    translator: "Translator"
    seen: SeenSentences
    files: list[Path]  # the files and folders that it consists of

    @classmethod
    def of(
        cls, name: str, translator: "Translator", runs_dir: Path | None, progress: Progress
    ) -> "Model":
        weights = find_weights(name, runs_dir)
        in_run = Run(weights.parent).manifest_file.exists()
        files = [Path(name), weights.parent if in_run else weights]
        return cls(name, translator, seen_by(weights, progress), files)

    def score(
        self,
        pairs: EvalSet,
        scorer: Scorer,
        beam: int,
        langs: str | None,
        notes: list[str],
        progress: Progress,
    ) -> System:
        """Whatever casts doubt on the score joins `notes`."""
        translator = evaluation.directed(self.translator, pairs.languages, langs)
        result = evaluation.evaluate(translator, pairs.pairs, beam, None, progress, scorer)
        overlap = evaluation.overlap(result, pairs.sources or (), self.seen)
        if mismatch := translator.corpus.direction_differs(*pairs.languages):
            notes.append(f"{self.name} {mismatch}")
        if overlap.seen is None:
            count = overlap.seen_at_least
            known = (
                f"has seen at least {count:,} of these" if count else "may have seen these pairs"
            )
            notes.append(
                f"{self.name} has no full record of what it was trained on, so it {known}."
            )
        return System(self.name, result, overlap)


def corpus_sets(
    models: Sequence[Model],
    data: str | None,
    split: str | None,
    reading: Mapping[str, Any],
    notes: list[str],
    progress: Progress,
) -> list[EvalSet]:
    """Of DATA, or of each of the first model's corpora. `reading` says how to read them."""
    metadata = [model.translator.metadata for model in models]
    specs = eval_sets.corpora_for(metadata[0], data) if models else [CorpusSpec(str(data))]
    if split is None:
        split = eval_sets.usual_split(specs[0], metadata)
    if split not in (*SPLIT_NAMES, "all"):
        specs = specs[:1]
    elif models and specs[0] in eval_sets.own_corpora(metadata[0]):
        notes += eval_sets.check_own_corpus(models[0].name, metadata[0], specs[0].data, progress)
    seen = SeenSentences.of([])
    for model in models:
        seen |= model.seen
    drop_junk = any(each.config.data.drop_junk for each in metadata)
    sets: list[EvalSet] = []
    for spec in (spec._replace(**reading) for spec in specs):
        try:
            sets.append(eval_sets.from_corpus(spec, split, seen, drop_junk, progress))
        except UserError as error:
            if not sets:
                raise
            notes.append(str(error))  # a further corpus may well be for training alone
    return sets


def compared(systems: Sequence[System]) -> list[System]:
    """Each but the first with its comparison."""
    first, *others = systems
    comparisons = [evaluation.compare(first.result, each.result) for each in others]
    return [first, *(s._replace(comparison=c) for s, c in zip(others, comparisons, strict=True))]
