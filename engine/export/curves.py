"""A run's loss, learning rate and dev BLEU as a picture."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from engine.runs import Run
from engine.runs.history import HistoryReader
from engine.system.files import replacing

_SOFTWARE = "attentui"


def write(run: Run, out: Path) -> None:
    history, corpus = HistoryReader(run).read(), run.corpus()
    evaluated = [record.step for record in history.evaluations]
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    figure.suptitle(f"{run.name} on {corpus.name}" if corpus else run.name, parse_math=False)
    loss, rate, bleu = figure.subplots(1, 3, sharex=True)

    loss.plot(history.step, history.loss, linewidth=0.8, label="training")
    dev_losses = np.array([record.dev_loss for record in history.evaluations], dtype=float)
    loss.plot(evaluated, dev_losses, "o-", markersize=4, label="dev")
    if len(skipped := history.step[np.isnan(history.loss)]):
        top = loss.get_xaxis_transform()
        loss.plot(skipped, np.full_like(skipped, 0.97), "rx", transform=top, label="not finite")
    loss.legend(loc="upper right")
    rate.plot(history.step, history.lr)
    scores = np.array([record.dev_bleu for record in history.evaluations], dtype=float)
    bleu.plot(evaluated, scores, "o-", markersize=4, color="C1")
    titles = "Loss (nats per token)", "Learning rate", "Dev BLEU (greedy)"
    for axes, title in zip((loss, rate, bleu), titles, strict=True):
        axes.set(title=title, xlabel="step")
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)

    long_lines = rc_context({"agg.path.chunksize": 10_000})
    with replacing(out) as scratch, long_lines, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script the font lacks
        figure.savefig(scratch, format="png", dpi=130, metadata={"Software": _SOFTWARE})


def wrote(out: Path) -> bool:
    if not out.is_file():
        return False
    with out.open("rb") as file:
        return f"tEXtSoftware\0{_SOFTWARE}".encode() in file.read(256)
