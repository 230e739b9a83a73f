"""`attentui evaluate`: scores of models and of other systems' output, and whether they differ."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from engine.decoding.results import DEFAULT_BEAM
from engine.errors import UserError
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
    from engine.analysis.eval_sets import EvalSet
    from engine.analysis.scoring import Evaluation
    from engine.analysis.systems import System

_SPLIT_HELP = "test (the default), dev, train, all, or a folder's file, such as newstest2014."
Split = Annotated[str | None, Option(metavar="NAME", help=_SPLIT_HELP)]


def evaluate(
    names: Annotated[
        list[str] | None, Option("--model", metavar="MODEL", help=f"{MODEL_HELP} May be repeated.")
    ] = None,
    data: Data = None,
    langs: Langs = None,
    split: Split = None,
    src: Annotated[Path | None, Option(metavar="FILE", help="Sources, one a line.")] = None,
    refs: Annotated[
        list[Path] | None, Option("--ref", metavar="FILE", help="References. May be repeated.")
    ] = None,
    hyps: Annotated[
        list[Path] | None,
        Option("--hyp", metavar="FILE", help="Another system's output. May be repeated."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Save the translations.")] = None,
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
    """Score models and other systems' output, and compare each with the first.

    Without --data or --ref, the pairs come from the corpus that the first model was trained on.
    """
    names, refs, hyps = names or ([] if hyps else ["pretrained"]), refs or [], hyps or []
    if refs and (clash := given(data=data, split=split, columns=columns)):
        raise UserError(f"--ref and --{next(iter(clash))} both choose the pairs. Keep one of them.")
    if not refs and (src or not (names or data)):
        raise UserError("There are no references to score against. Give their file with --ref.")
    if refs and names and not src:
        raise UserError("Give --src, the sentences for a model to translate, or --hyp alone.")
    if out and not names:
        raise UserError("--out saves a model's translations. Give --model, or leave it out.")
    from engine.analysis import eval_sets, evaluation, systems
    from engine.analysis.bleu_tokenizers import require_tokenizer
    from engine.analysis.scoring import Scorer
    from engine.corpus import locate
    from engine.export import translations

    if tokenize is not None:
        require_tokenizer(tokenize)
    data, notes = locate(data) if data else None, list[str]()
    sets = [eval_sets.from_files(src, refs, langs, encoding)] if refs else []
    outputs = [(str(path), eval_sets.read_lines(path, encoding, notes)) for path in hyps]
    translators = [open_model(name, runs_dir, device, threads, precision) for name in names]
    configs = [translator.config for translator in translators]
    ignoring = "case and punctuation" if loose else evaluation.leniency(configs)
    with progress_bar() as progress:
        named = zip(names, translators, strict=True)
        models = [systems.Model.of(*each, runs_dir, progress) for each in named]
        if not sets:
            reading = given(langs=langs, encoding=encoding, columns=columns)
            sets = systems.corpus_sets(models, data, split, reading, notes, progress)
            max_words = max_words or evaluation.word_limit(configs)
        for name, lines in outputs:
            eval_sets.require_same_length(name, lines, sets[0].name, len(sets[0]))
        if out:
            inputs = [path for each in sets for path in each.files]
            inputs += [path for model in models for path in model.files]
            translations.check_destination(out, [*hyps, *inputs])
        scored = []
        for whole in sets:
            short = whole.within(max_words)
            pairs = whole.only(short)
            scorer = Scorer(pairs.references, ignoring, tokenize)
            notes += pairs.notes
            found = [model.score(pairs, scorer, beam, langs, notes, progress) for model in models]
            for name, lines in outputs if whole is sets[0] else ():
                found.append(systems.System(name, scorer.score(list(compress(lines, short)))))
            scored.append((pairs, systems.compared(found)))
    if out:
        translations.write([each.result.translations for each in scored[0][1][: len(models)]], out)
    for note in dict.fromkeys(notes):
        warn(note)

    terms = {"max_words": max_words, "beam": beam, "ignoring": ignoring, "precision": precision}
    if not models:
        terms |= {"beam": None, "precision": None}
    if as_json:
        each_set = [_as_json(pairs, found, samples) | terms for pairs, found in scored]
        say_json(each_set[0] | ({"corpora": each_set} if each_set[1:] else {}), indent=2)
        return
    is_other_corpus = data and not any(data in config.data.corpora for config in configs[:1])
    for pairs, found in scored:
        if pairs is not scored[0][0]:
            say()
        _print_scores(pairs, found, terms)
        _print_lengths(pairs, found)
        _print_samples(pairs, found, samples)
        if pairs.drawn_from and is_other_corpus:
            say()
            share = f"{len(pairs):,} of its {pairs.drawn_from:,}"
            say(f"These are {share} pairs; --split all scores all.")
        if pairs.synthetic:
            say()
            say("This corpus is synthetic: these scores say nothing of real text.")


def _examples(results: Sequence["Evaluation"], count: int) -> dict[str, list[int]]:
    """The numbers of the sentences to show."""
    from engine.analysis.eval_sets import evenly_spaced

    everything = range(len(results[0].translations))
    worst = sorted(everything, key=lambda index: sum(r.sentence_chrf[index] for r in results))
    return {"samples": evenly_spaced(everything, count), "worst": worst[:count]}


def _as_json(pairs: "EvalSet", systems: Sequence["System"], samples: int) -> dict[str, Any]:
    def example(result: "Evaluation", index: int) -> dict[str, Any]:
        return {
            "source": pairs.sources and pairs.sources[index],
            "reference": pairs.references[0][index],
            "translation": result.translations[index],
            "chrf": result.sentence_chrf[index],
        }

    scores = [
        {
            "model": name,
            "bleu": result.bleu,
            "chrf": result.chrf,
            "loss": result.loss,
            "pairs": len(pairs),
            **overlap._asdict(),
            **(comparison._asdict() if comparison else {}),
            "signature": result.scorer.signature,
            "by_length": [row._asdict() for row in result.by_length(pairs.lengths)],
            **{
                kind: [example(result, index) for index in chosen]
                for kind, chosen in _examples([result], samples).items()
            },
        }
        for name, result, overlap, comparison in systems
    ]
    found = scores[0] | {"corpus": pairs.name, "synthetic": pairs.synthetic, "split": pairs.split}
    found |= {"length_of": "source" if pairs.sources else "reference"}
    if second := systems[1:] and systems[1].comparison:
        found |= {"models": scores, **second._asdict()}
    return found


def _print_scores(pairs: "EvalSet", systems: Sequence["System"], terms: dict[str, Any]) -> None:
    split = f", {'-'.join(pairs.languages)}, {pairs.split} split" if pairs.split else ""
    heading = f"{pairs.name}{split}: {len(pairs):,} pairs"
    heading += f" of at most {terms['max_words']} words" if terms["max_words"] else ""
    heading += f", beam {terms['beam']}" if terms["beam"] else ""
    heading += ", int8" if terms["precision"] == "int8" else ""
    say(heading + (f", ignoring {terms['ignoring']}" if terms["ignoring"] != "nothing" else ""))
    has_loss = any(system.result.loss is not None for system in systems)
    for name, result, (seen, _, bleu_unseen), _ in systems:
        loss = " " * 12 * has_loss if result.loss is None else f"loss {result.loss:.3f}  "
        say(f"BLEU {result.bleu:5.2f}  chrF {result.chrf:5.2f}  {loss}{name}")
        if seen and bleu_unseen is not None:
            rest = len(pairs) - seen
            say(f"BLEU {bleu_unseen:5.2f}  on the {rest:,} unseen pairs; it trained on {seen:,}")
        elif seen:
            say(f"It trained on all {seen:,} of these sources.")
    say(systems[0].result.scorer.signature)
    if systems[1:]:
        say()
    for system in systems:
        if not system.comparison:
            continue
        difference, p_value, significant = system.comparison
        behind, ahead = (systems[0].name, system.name)[:: 1 if difference >= 0 else -1]
        several = len(systems) > 2
        lead = f"{ahead} leads{f' {behind}' * several} by {abs(difference):.2f} BLEU"
        tie = "A tie" + f" of {behind} and {ahead}" * several
        verdict = "significant" if significant else "not significant"
        say(f"{lead if difference else tie}: {verdict} (p = {p_value:.3f}, paired bootstrap).")


def _print_lengths(pairs: "EvalSet", systems: Sequence["System"]) -> None:
    rows = [system.result.by_length(pairs.lengths) for system in systems]
    say()
    say(f"BLEU by the length of the {'source' if pairs.sources else 'reference'}")
    say("".join(f"{column.label:>8}" for column in rows[0]) + "  words")
    say("".join(f"{column.pairs:8,}" for column in rows[0]) + "  pairs")
    for label, row in zip(_labels(systems), rows, strict=True):
        say("".join(f"{column.bleu:8.2f}" for column in row) + f"  {label}")


def _print_samples(pairs: "EvalSet", systems: Sequence["System"], count: int) -> None:
    labels = _labels(systems)
    width = max(map(len, ["reference", *labels]))
    for kind, chosen in _examples([system.result for system in systems], count).items():
        for index in chosen:
            say()
            if index == chosen[0]:
                say(kind.title())
            if pairs.sources:
                say(f"  {'source':<{width}}  {pairs.sources[index]}")
            for lines in pairs.references:
                say(f"  {'reference':<{width}}  {lines[index]}")
            for label, (_, result, _, _) in zip(labels, systems, strict=True):
                text, chrf = result.translations[index], result.sentence_chrf[index]
                say(f"  {label:<{width}}  {text}  (chrF {chrf:.0f})")


def _labels(systems: Sequence["System"]) -> list[str]:
    from engine.analysis.study import short_names

    return short_names([system.name for system in systems])
