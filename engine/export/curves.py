"""A run's plots as a picture."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from engine.runs import Run
from engine.runs.history import HistoryReader
from engine.runs.metrics import PLOTS
from engine.system.files import replacing

_SOFTWARE = "attentui"


def write(run: Run, out: Path) -> None:
    history, corpus = HistoryReader(run).read(), run.corpus()
    figure = Figure(figsize=(4 * len(PLOTS), 3.8), layout="constrained")
    figure.suptitle(f"{run.name} on {corpus.name}" if corpus else run.name, parse_math=False)
    for axes, plot in zip(figure.subplots(1, len(PLOTS), sharex=True), PLOTS, strict=True):
        if plot.train:
            values = history.columns[plot.train]
            axes.plot(history.step, values, linewidth=0.8, label="training")
            if len(bad := history.step[np.isnan(values)]):
                top = axes.get_xaxis_transform()
                axes.plot(bad, np.full_like(bad, 0.97), "rx", transform=top, label="not finite")
        if plot.dev:
            for number, name in enumerate(history.dev_sets or [None], 1):
                points = history.evaluated("step"), history.evaluated(plot.dev, name)
                label = f"dev: {name}" if name else "dev"
                axes.plot(*points, f"C{number}o-", markersize=4, label=label)
        if len(axes.lines) > 1:
            for text in axes.legend(loc="upper right" if plot.train else "best").get_texts():
                text.set_parse_math(False)
        axes.set(title=plot.title + f" ({plot.remark})" * bool(plot.remark), xlabel="step")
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
