"""results.csv: a row for each run."""

import csv
import io
import re

from engine.analysis.study import Trial
from engine.export.report.findings import Findings, one_line


def results_csv(findings: Findings) -> str:
    rows = [_row(findings, trial) for trial in findings.study.trials]
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(map(_cell, rows[0]))
    table.writerows(map(_cell, row.values()) for row in rows)
    return text.getvalue()


def _row(findings: Findings, trial: Trial) -> dict[str, object]:
    study, status, score = findings.study, trial.status, findings.of_trial(trial)
    row: dict[str, object] = {"run": trial.run.name}
    row |= {name: trial.value(name) for name in study.varied}
    row |= {
        "seed": trial.seed,
        "state": trial.state,
        "test_bleu": score and score.result.bleu,
        "test_chrf": score and score.result.chrf,
        "test_loss": score and score.result.loss,
        "test_set": score and score.benchmark.pairs.name,
        "test_pairs": score and len(score.benchmark.pairs),
    }
    for benchmark in findings.benchmarks if findings.benchmarks[1:] else ():
        other = findings.of_trial(trial, benchmark)
        row[f"test_bleu_{benchmark.pairs.name}"] = other and other.result.bleu
    row |= {"dev_bleu": status.best_dev_bleu, "step": status.step, "seconds": status.seconds}
    row |= {"parameters": status.parameters}
    row |= {name: trial.value(name) for name in study.following}
    return row | {"message": findings.message(trial)}


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, str):
        text = one_line(value)
        return f"'{text}" if re.match(r"\s*[-=+@]", text) else text
    return round(value, 6) if isinstance(value, float) else value
