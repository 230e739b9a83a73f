"""`attentui evaluate`: scores on held-out pairs, examples, and whether two models differ."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar

from typer import Option

from engine.decoding.results import DEFAULT_BEAM
from engine.errors import UserError
from engine.progress import Progress
from tui.cli.common import (
    Beam,
    Columns,
    Data,
    Device,
    Encoding,
    Json,
    Langs,
    RunsDir,
    Threads,
    given,
    progress_bar,
    say,
    say_json,
    warn,
)
from tui.cli.models import MODEL_HELP, PrecisionOption, open_model

if TYPE_CHECKING:
    from engine.analysis.evaluation import Comparison, Evaluation
    from engine.corpus import Corpus, Pair
    from engine.corpus.seen import SeenSentences
    from engine.decoding.translator import Translator

T = TypeVar("T")


class _Overlap(NamedTuple):
    """How many of the scored sources a model was trained on, and its BLEU on the rest."""

    seen: int | None  # None unless all that it was trained on is known
    seen_at_least: int
    bleu_unseen: float | None


def evaluate(
    models: Annotated[
        list[str] | None, Option("--model", metavar="MODEL", help=f"{MODEL_HELP} Twice compares.")
    ] = None,
    data: Data = None,
    langs: Langs = None,
    split: Annotated[str, Option(metavar="NAME", help="test, dev, train or all.")] = "test",
    beam: Beam = DEFAULT_BEAM,
    samples: Annotated[int, Option(metavar="N", min=0, help="Examples of each kind.")] = 3,
    loose: Annotated[bool, Option("--loose", help="Ignore case and punctuation.")] = False,
    max_words: Annotated[
        int | None, Option(metavar="N", min=1, help="Score only the pairs this short.")
    ] = None,
    tokenize: Annotated[
        str | None,
        Option(metavar="NAME", help="sacreBLEU's tokenizer. By default, one for the script."),
    ] = None,
    as_json: Json = False,
    encoding: Encoding = None,
    columns: Columns = None,
    precision: PrecisionOption = "fp32",
    device: Device = None,
    threads: Threads = None,
    runs_dir: RunsDir = None,
) -> None:
    """Score a model on held-out pairs, or compare two.

    Without --data, the pairs come from the corpus that the model was trained on.
    """
    models = models or ["pretrained"]
    if len(models) > 2:
        raise UserError("Give --model once to score a model, or twice to compare two.")
    from engine.corpus import locate
    from engine.corpus.records import SPLIT_NAMES

    if split not in (*SPLIT_NAMES, "all"):
        raise UserError(f"There is no split called '{split}'. Choose train, dev, test or all.")
    data = data and locate(data)
    if tokenize is not None:
        from engine.analysis.bleu_tokenizers import require_tokenizer

        require_tokenizer(tokenize)
    translators = [open_model(model, runs_dir, device, threads, precision) for model in models]
    from engine.analysis import evaluation
    from engine.batching.token_cache import short_pairs
    from engine.runs.lineage import seen_by
    from engine.runs.registry import find_weights

    limits = [limit for t in translators if (limit := t.config.data.max_words)]
    max_words = max_words or min(limits, default=None)
    ignoring = "case and punctuation" if loose else evaluation.leniency(*translators)
    reading = given(langs=langs, encoding=encoding, columns=columns)
    with progress_bar() as progress:
        if not data or data == translators[0].config.data.data:
            corpus = _own_corpus(models[0], translators[0], reading, progress)
        else:
            corpus = _other_corpus(data, translators[0], reading, progress)
        direction = langs or f"{corpus.source_language}-{corpus.target_language}"
        translators = [
            t.directed(direction) if t.tokenizer.source_prefix or t.needs_direction else t
            for t in translators
        ]
        seen = [seen_by(find_weights(model, runs_dir), progress) for model in models]
        pairs = short_pairs(_split(corpus, split, seen[0] | seen[-1], progress), max_words)
        results = [
            evaluation.evaluate(translator, pairs, beam, ignoring, progress, tokenize)
            for translator in translators
        ]
        comparison = evaluation.compare(*results) if len(results) == 2 else None
        overlaps = list(map(_overlap, results, seen))

    _warn_of_corpus(corpus, split)
    for model, translator, overlap in zip(models, translators, overlaps, strict=True):
        _warn_of_model(model, translator, corpus, overlap)
    terms = {"corpus": corpus.name, "synthetic": corpus.synthetic, "split": split}
    terms |= {"pairs": len(pairs), "max_words": max_words, "beam": beam, "ignoring": ignoring}
    terms |= {"precision": precision}
    if as_json:
        scores = [_scores(*each, samples) for each in zip(models, results, overlaps, strict=True)]
        scores = [each | {"pairs": len(pairs)} for each in scores]
        compared = {"models": scores, **comparison._asdict()} if comparison else {}
        say_json(scores[0] | terms | compared, indent=2)
        return
    heading = f"{corpus.name}, {corpus.source_language}-{corpus.target_language}, {split} split: "
    heading += f"{len(pairs):,} pairs" + (f" of at most {max_words} words" if max_words else "")
    heading += f", beam {beam}" + (", int8" if precision == "int8" else "")
    say(heading + (f", ignoring {ignoring}" if ignoring != "nothing" else ""))
    _print_report(models, results, overlaps, comparison, samples)
    drawn = SPLIT_NAMES.get(split) in corpus.report.seeded_splits
    if drawn and data and data != translators[0].config.data.data:
        say()
        say(f"These are {len(pairs):,} of its {len(corpus.pairs):,} pairs; --split all scores all.")
    if corpus.synthetic:
        say()
        say("This corpus is synthetic: these scores say nothing of real text.")


def _own_corpus(
    model: str, translator: "Translator", reading: dict[str, Any], progress: Progress
) -> "Corpus":
    from engine.corpus import fingerprint, load_corpus, locate

    own = translator.config.data
    try:
        locate(own.data)
    except UserError:
        corpus = translator.corpus.name if translator.step else "a corpus of its own"
        raise UserError(
            f"{model} was trained on {corpus}, which is not here. "
            "Give the pairs to score with --data."
        ) from None
    as_trained = given(langs=own.langs, encoding=own.encoding, columns=own.columns)
    if fingerprint(own.data, **as_trained, progress=progress) != translator.corpus.fingerprint:
        warn(f"{own.data} has changed since training, so these may not be the pairs held out.")
    return load_corpus(own.data, **(as_trained | reading), progress=progress)


def _other_corpus(
    data: str, translator: "Translator", reading: dict[str, Any], progress: Progress
) -> "Corpus":
    """In the model's direction, unless the user gave one or the corpus names no languages."""
    from engine.corpus import load_corpus
    from engine.corpus.languages import UNKNOWN

    languages = translator.corpus.source_language, translator.corpus.target_language
    if languages != UNKNOWN:
        reading = {"langs": "-".join(languages)} | reading
    return load_corpus(data, **reading, progress=progress)


def _split(
    corpus: "Corpus", split: str, seen: "SeenSentences", progress: Progress
) -> Sequence["Pair"]:
    """A given split whole, a drawn one without seen sentences, or every line."""
    from engine.corpus.assembly import lines_as_given
    from engine.corpus.records import SPLIT_NAMES
    from engine.corpus.splitting import holding_out_unseen

    if split == "all":
        return [pair for lines in lines_as_given(corpus).values() for pair in lines]
    corpus.split(split)  # refuses a split that is empty whatever the model has seen
    pairs: Sequence[Pair] = getattr(holding_out_unseen(corpus, seen, progress), SPLIT_NAMES[split])
    if not pairs:
        raise UserError(
            f"Too few pairs of {corpus.name} were unseen in training to draw a {split} split.\n"
            "Give other pairs with --data, or score these, seen or not, with --split all."
        )
    return pairs


def _overlap(result: "Evaluation", seen: "SeenSentences") -> _Overlap:
    is_seen = seen.contains(sample.source for sample in result.samples)
    count = int(is_seen.sum())
    if not seen.complete:
        return _Overlap(None, count, None)
    return _Overlap(count, count, result.bleu_of(~is_seen) if count else result.bleu)


def _warn_of_corpus(corpus: "Corpus", split: str) -> None:
    from engine.corpus.facts import notes_on
    from engine.corpus.records import Reason

    kept = (Reason.DUPLICATE, Reason.HELD_OUT) if split == "all" else ()
    for note in notes_on(corpus.report, kept):
        warn(note)


def _warn_of_model(
    model: str, translator: "Translator", corpus: "Corpus", overlap: _Overlap
) -> None:
    languages = corpus.source_language, corpus.target_language
    if mismatch := translator.corpus.direction_differs(*languages):
        warn(f"{model} {mismatch}")
    if overlap.seen is None:
        count = overlap.seen_at_least
        warn(
            f"{model} has no full record of what it was trained on, so it "
            + (f"has seen at least {count:,} of these." if count else "may have seen these pairs.")
        )


def _scores(model: str, result: "Evaluation", overlap: _Overlap, samples: int) -> dict[str, Any]:
    return {
        "model": model,
        "bleu": result.bleu,
        "chrf": result.chrf,
        "loss": result.loss if math.isfinite(result.loss) else None,
        **overlap._asdict(),
        "signature": result.signature,
        "samples": [sample._asdict() for sample in _spread(result.samples, samples)],
        "worst": [sample._asdict() for sample in result.worst(samples)],
    }


def _print_report(
    models: list[str],
    results: list["Evaluation"],
    overlaps: list[_Overlap],
    comparison: "Comparison | None",
    samples: int,
) -> None:
    for model, result, (seen, _, bleu_unseen) in zip(models, results, overlaps, strict=True):
        say(f"BLEU {result.bleu:5.2f}  chrF {result.chrf:5.2f}  loss {result.loss:.3f}  {model}")
        if seen and bleu_unseen is not None:
            rest = len(result.samples) - seen
            say(f"BLEU {bleu_unseen:5.2f}  on the {rest:,} unseen pairs; it trained on {seen:,}")
        elif seen:
            say(f"It trained on all {seen:,} of these sources.")
    say(results[0].signature)
    if comparison:
        difference, p_value, significant = comparison
        lead = f"{models[difference > 0]} leads by {abs(difference):.2f} BLEU"
        verdict = "significant" if significant else "not significant"
        say()
        say(f"{lead if difference else 'A tie'}: {verdict} (p = {p_value:.3f}, paired bootstrap).")
    everything = range(len(results[0].samples))
    worst = sorted(everything, key=lambda index: sum(r.samples[index].chrf for r in results))
    labels = ["model"] if len(models) == 1 else [Path(model).name for model in models]
    width = max(map(len, ["reference", *labels]))
    for title, chosen in (("Samples", _spread(everything, samples)), ("Worst", worst[:samples])):
        for count, index in enumerate(chosen):
            say()
            if not count:
                say(title)
            shown = [result.samples[index] for result in results]
            say(f"  {'source':<{width}}  {shown[0].source}")
            say(f"  {'reference':<{width}}  {shown[0].reference}")
            for label, sample in zip(labels, shown, strict=True):
                say(f"  {label:<{width}}  {sample.translation}  (chrF {sample.chrf:.0f})")


def _spread(items: Sequence[T], count: int) -> list[T]:
    """Evenly spaced: corpora are often sorted by length."""
    count = min(count, len(items))
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]
