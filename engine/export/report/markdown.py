"""report.md. Whatever came from the user passes through `_text`, and never starts a line."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean, stdev

from engine.analysis.evaluation import SIGNIFICANCE_LEVEL, Comparison
from engine.analysis.run_scores import Benchmark
from engine.analysis.study import Arm
from engine.decoding.results import DEFAULT_BEAM
from engine.export.report.findings import Findings, one_line

_FEW_SEEDS = 3  # with fewer, the test is weak
# Entities for what not every reader of Markdown lets a backslash escape.
_ESCAPES = {mark: f"\\{mark}" for mark in "\\`*_[]#|"} | {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_ESCAPES |= {mark: f"&#{ord(mark)};" for mark in "~${"}
_MARKUP = re.compile(r"[\\`*\[\]#|&<>~${]|(?<![^\W_])_|_(?![^\W_])")  # _ within a word is plain


def markdown(findings: Findings) -> str:
    blocks = [f"# {_text(findings.study.title)}", *_terms(findings), *_results(findings)]
    blocks += [*_curves(findings), *_lengths(findings), *_samples(findings), *_runs(findings)]
    return "\n\n".join([*blocks, *_commands(findings)]) + "\n"


def summary(findings: Findings) -> str:
    """The outcome in a sentence or two, as plain text."""
    if not findings.comparable:
        return "No finished run has been scored, so there is nothing to compare."
    first, best = findings.comparable[0], max(findings.comparable, key=findings.bleu)
    if not findings.comparisons:
        return f"The arm {first.label} scores {findings.bleu(first):.2f} BLEU."
    rival = max(findings.comparisons, key=findings.bleu)
    difference, p_value, significant = findings.comparisons[rival]
    if best is first:
        outcome = f"The baseline, {first.label}, scores highest, with {findings.bleu(first):.2f} "
        outcome += f"BLEU. Its lead of {abs(difference):.2f} over {rival.label}"
    else:
        outcome = f"The arm {best.label} scores highest, with {findings.bleu(best):.2f} BLEU. "
        outcome += f"Its lead of {difference:.2f} over the baseline, {first.label},"
    outcome += f" is {'' if significant else 'not '}significant (p {_p(p_value, '= ')})"
    if _one_seed(findings, rival):
        outcome += " for these two models" * significant
        return f"{outcome}. One seed each cannot show whether a setting is better."
    few = min(len(findings.of_arm(arm)) for arm in (first, rival)) < _FEW_SEEDS
    return f"{outcome}." + " With more seeds, it might be." * (few and not significant)


def _terms(findings: Findings) -> Iterator[str]:
    study = findings.study
    text = f"This compares {_count(len(study.trials), 'run')} in {_count(len(study.arms), 'arm')}"
    text += f", which differ in {_text(', '.join(study.varied))}." if study.varied else "."
    if study.following:
        text += f" These settings differ with them: {_text(', '.join(study.following))}."
    for benchmark in findings.benchmarks:
        pairs = benchmark.pairs
        which = "all" if pairs.split == "all" else f"the {_text(str(pairs.split))} split"
        text += (
            f" Scores on {_text(pairs.name)} ({_text('-'.join(pairs.languages))}) are of {which}, "
        )
        text += f"{_count(len(pairs), 'pair')}, with beam {findings.terms.beam}"
        text += f", ignoring {benchmark.ignoring}" if benchmark.ignoring != "nothing" else ""
        text += f" (sacreBLEU `{benchmark.scorer.signature}`)."
        text += " It is synthetic: its scores say nothing of real text." * pairs.synthetic
    yield text
    yield from (f"Note: {_text(note)}" for note in dict.fromkeys(findings.scores.notes))


def _results(findings: Findings) -> Iterator[str]:
    yield "## Results"
    yield _text(summary(findings))
    several = findings.benchmarks if findings.benchmarks[1:] else []
    heading = ["Arm", "Runs", "BLEU", "chrF", "BLEU less the baseline's", "p", "Significant"]
    heading += [f"BLEU on {_text(benchmark.pairs.name)}" for benchmark in several]
    yield _table(heading, [_arm_row(findings, arm, several) for arm in findings.study.arms])
    if not findings.comparable:
        return
    text = "Scores are the mean over an arm's finished runs"
    text += (
        ", ± their standard deviation."
        if any(findings.of_arm(arm)[1:] for arm in findings.study.arms)
        else "."
    )
    if findings.comparable[0] is not findings.study.arms[0]:
        text += " The first arm has no score, so the baseline is the first that has one."
    yield " ".join([text, *_method(findings)])
    yield "![BLEU of each arm and each seed](scores.svg)"


def _arm_row(findings: Findings, arm: Arm, several: Sequence[Benchmark]) -> list[str]:
    results = [score.result for score in findings.of_arm(arm)]
    states = Counter(map(findings.state, arm.trials))
    row = [_text(arm.label), ", ".join(f"{count} {state}" for state, count in states.items())]
    row += [_spread([each.bleu for each in results]), _spread([each.chrf for each in results])]
    if comparison := findings.comparisons.get(arm):
        row += _verdict(comparison, _one_seed(findings, arm))
    else:
        reason = "baseline" if arm in findings.comparable else "another test set"
        row += [reason if results else "", "", ""]
    return row + [_spread([s.result.bleu for s in findings.of_arm(arm, each)]) for each in several]


def _verdict(comparison: Comparison, one_seed: bool) -> list[str]:
    verdict = ("for these models" if one_seed else "yes") if comparison.significant else "no"
    return [f"{comparison.bleu_difference:+.2f}", _text(_p(comparison.p_value)), verdict]


def _method(findings: Findings) -> Iterator[str]:
    one_seed = {_one_seed(findings, arm) for arm in findings.comparisons}
    if False in one_seed:
        yield (
            "Each p is from a two-sided t-test against the baseline that allows both for the "
            "spread over seeds and for the choice of test sentences (paired bootstrap)."
        )
    if True in one_seed:
        yield (
            "With one seed on each side, p allows only for the choice of test sentences (paired "
            "bootstrap), and other seeds may reverse the result."
        )
    if len(findings.comparisons) > 1:
        yield f"It is corrected for the {len(findings.comparisons)} comparisons by Holm's method."
    if one_seed:
        yield f"A difference is significant at p &lt; {SIGNIFICANCE_LEVEL}."
    seeds = [len(findings.of_arm(arm)) for arm in findings.comparable]
    if False in one_seed and min(seeds) < _FEW_SEEDS:
        yield "With so few seeds, only a large difference can be."


def _one_seed(findings: Findings, arm: Arm) -> bool:
    return len(findings.of_arm(arm)) == len(findings.of_arm(findings.comparable[0])) == 1


def _curves(findings: Findings) -> Iterator[str]:
    yield "## Curves"
    yield "![Training loss, dev loss and dev BLEU by step](curves.svg)"
    text = "A line is the mean of an arm's finished runs, and its band spans them."
    if any(trial.state != "finished" for trial in findings.study.trials):
        text += " A run that did not finish has a thin line of its own, which ends in a cross."
        text += " A loss that left the scale runs along its top."
    if any(trial.status.dev_sets for trial in findings.study.trials):
        text += " With several dev sets, the dev scores are the mean that chooses the best weights."
    differing = {*findings.study.varied, *findings.study.following}
    if differing & {"data", "dev", "langs", "tokens", "vocab_size", "init"}:
        text += " Losses compare only between arms with the same pairs and vocabulary."
    yield text


def _lengths(findings: Findings) -> Iterator[str]:
    rows = []
    for arm in findings.comparable:
        seeds = [s.result.by_length(s.benchmark.pairs.lengths) for s in findings.of_arm(arm)]
        ranges = list(zip(*seeds, strict=True))
        rows.append([_text(arm.label), *(_spread([each.bleu for each in r]) for r in ranges)])
    if rows:
        yield "## BLEU by the length of the source"
        heading = [f"{each.label} words ({_count(each.pairs, 'pair')})" for each in seeds[0]]
        yield _table(["Arm", *heading], rows)


def _samples(findings: Findings) -> Iterator[str]:
    if not findings.sampled:
        return
    yield "## Sample translations"
    arms = "the baseline and the best other arms"
    yield (
        f"These are by the first finished run of "
        f"{'each arm' if len(findings.sampled) == len(findings.comparable) else arms}. "
        "A map shows where the model looked in the source as it wrote each word."
    )
    benchmark = next(iter(findings.sampled.values())).benchmark
    for number, index in enumerate(benchmark.samples, 1):
        source, reference = benchmark.pairs.pairs[index]
        rows = [("Reference", reference)]
        rows += [(arm.label, s.result.translations[index]) for arm, s in findings.sampled.items()]
        yield _table(["Source", _text(source)], [list(map(_text, row)) for row in rows])
        yield f"![Cross-attention for sample {number}](attention-{number}.svg)"


def _runs(findings: Findings) -> Iterator[str]:
    rows = []
    for arm in findings.study.arms:
        for trial in arm.trials:
            score, status = findings.of_trial(trial), trial.status
            row = [trial.run.name, arm.label, str(trial.seed), trial.state, f"{status.step:,}"]
            row += [f"{status.seconds:,.0f}", f"{score.result.bleu:.2f}" if score else ""]
            rows.append(list(map(_text, row)))
    yield "## Runs"
    yield _table(["Run", "Arm", "Seed", "State", "Steps", "Seconds", "BLEU"], rows)
    for trial in findings.study.trials:
        if message := findings.message(trial):
            yield f"The run {_text(trial.run.name)} has no score. {_text(message)}"
    yield "[results.csv](results.csv) has a row for each run."


def _commands(findings: Findings) -> Iterator[str]:
    study, terms = findings.study, findings.terms
    report = ["report", *study.names, "--out", "report"]
    report += ["--data", terms.data] if terms.data else []
    report += ["--split", terms.split] if terms.split else []
    report += ["--beam", str(terms.beam)] if terms.beam != DEFAULT_BEAM else []
    commands = [*study.commands, report]
    code = "\n".join(one_line(shlex.join(["attentui", *command])) for command in commands)
    fence = "`" * max([3, *(len(marks) + 1 for marks in re.findall("`+", code))])
    yield "## Repeating the study"
    yield "Run these where the names are still free, such as in a new folder."
    yield f"{fence}sh\n{code}\n{fence}"
    if resumed := [trial.run.name for trial in study.trials if trial.run.manifest().budgets > 1]:
        names = _text(", ".join(resumed))
        yield f"These were resumed with a further budget, which is not repeated so: {names}."


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *rows))


def _spread(scores: Sequence[float]) -> str:
    mean = f"{fmean(scores):.2f}" if scores else ""
    return f"{mean} ± {stdev(scores):.2f}" if len(scores) > 1 else mean


def _p(p_value: float, equals: str = "") -> str:
    return "< 0.001" if p_value < 0.001 else f"{equals}{p_value:.3f}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _text(text: str) -> str:
    return _MARKUP.sub(lambda mark: _ESCAPES[mark[0]], one_line(text))
