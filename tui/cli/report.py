"""`attentui report`: a sweep or some runs, scored and written up."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from engine.decoding.results import DEFAULT_BEAM
from tui.cli.common import Beam, Data, Device, RunsDir, Threads, progress_bar, say, warn
from tui.cli.evaluate import Split
from tui.cli.models import open_model


def report(
    names: Annotated[
        list[str], Argument(metavar="SWEEP_OR_RUN...", help="The first arm is the baseline.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write the report in.")],
    data: Data = None,
    split: Split = None,
    beam: Beam = DEFAULT_BEAM,
    device: Device = None,
    threads: Threads = None,
    runs_dir: RunsDir = None,
) -> None:
    """Score a sweep or some runs, and write tables and figures.

    Without --data, each run is scored on the corpus that it was trained on.
    """
    from engine.analysis.run_scores import Terms, score_runs
    from engine.analysis.study import find_study
    from engine.config.parsing import checked
    from engine.corpus import locate
    from engine.export.report.findings import Findings
    from engine.export.report.folder import earlier_files, write_report
    from engine.export.report.markdown import summary

    checked({"device": device or "cpu"})
    study = find_study(names, runs_dir)
    terms = Terms(locate(data) if data else None, split, beam)
    earlier_files(out)  # refuses before the wait for scores
    ended = [trial.run for trial in study.trials if trial.state in ("finished", "stopped")]
    with progress_bar() as progress:
        scores = score_runs(
            ended, terms, lambda file: open_model(str(file), None, device, threads), progress
        )
        findings = Findings(study, scores, terms)
        progress("Drawing", 0, 0)
        write_report(findings, out)
    left_out: dict[str, list[str]] = {}
    for trial in study.trials:
        if trial.state != "finished" or trial.run in scores.failures:
            reason = scores.failures.get(trial.run, trial.state)
            left_out.setdefault(reason, []).append(trial.run.name)
    for reason, runs in left_out.items():
        more = f" and {len(runs) - 3} more" if len(runs) > 3 else ""
        warn(f"Left out of the means, {', '.join(runs[:3])}{more}: {reason}")
    for note in dict.fromkeys(scores.notes):
        warn(note)
    say(summary(findings))
    say(str(out / "report.md"))
