"""The report's figures. Their words stay text, so the viewer's fonts shape every script."""

import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from engine.analysis.run_scores import WordMap
from engine.analysis.study import Arm, Trial
from engine.export.report.findings import Findings, one_line
from engine.runs.history import Column, History, HistoryReader

_WIDTH = 8.0  # inches; at a page's width, the type is about 8 points
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "attentui",  # so that the same figure is the same file
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "0.9",
    "legend.frameon": False,
}
# Okabe and Ito's colours, for colour-blind readers. Markers and dashes tell lines apart in grey.
_COLOURS = ("#0072B2", "#E69F00", "#000000", "#009E73", "#D55E00", "#CC79A7")
_MARKERS = "os^DvP"
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)), (0, (8, 2)), (0, (2, 2.5)))
_PANELS = {
    "loss": "Training loss (nats per token)",
    "dev_loss": "Dev loss (nats per token)",
    "dev_bleu": "Dev BLEU (greedy)",
}
_POINTS = 40  # the training loss is averaged down to this many
_MOST_WORDS = 24  # on a side of a map

type Curve = tuple[Column, Column]  # steps, and values


def figures(findings: Findings) -> dict[str, str]:
    """SVG, by file name."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        drawn = {"curves.svg": _curves(findings.study.arms)}
        if findings.comparable:
            drawn["scores.svg"] = _scores(findings)
        sentences = zip(*(score.maps for score in findings.sampled.values()), strict=True)
        for number, maps in enumerate(sentences, 1):
            drawn[f"attention-{number}.svg"] = _maps(list(findings.sampled), maps)
        return {name: _svg(figure) for name, figure in drawn.items()}


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata={"Date": None, "Creator": "attentui"})
    return text.getvalue()


def _curves(arms: Sequence[Arm]) -> Figure:
    """A row of panels for every few arms, all on the same axes."""
    histories = {trial: HistoryReader(trial.run).read() for arm in arms for trial in arm.trials}
    ceilings = {name: _ceiling(histories, name) for name in _PANELS}
    rows = _rows(arms)
    legend_lines = max(_label(arm, 60).count("\n") + 1 for arm in arms)
    height = 2.5 + 0.45 * legend_lines
    figure = Figure(figsize=(_WIDTH, height * len(rows)), layout="constrained")
    top: dict[str, Axes] = {}
    for row, part in zip(rows, figure.subfigures(len(rows), squeeze=False).flat, strict=True):
        looks = _looks(row)
        for column, (name, label) in enumerate(_PANELS.items(), 1):
            shared = {"sharex": top.get("loss"), "sharey": top.get(name)}
            axes = part.add_subplot(1, len(_PANELS), column, xlabel="Step", ylabel=label, **shared)
            top.setdefault(name, axes)
            axes.grid()
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
            for arm, look in zip(row, looks, strict=True):
                curves = {t: _curve(histories[t], name, ceilings[name]) for t in arm.trials}
                _draw_arm(axes, curves, look)
        handles = [Line2D([], [], markersize=4, **look) for look in looks]
        labels = [_label(arm, 60) for arm in row]
        if any(t.state != "finished" and t.status.step for arm in row for t in arm.trials):
            handles.append(Line2D([], [], color="0.4", linewidth=0.7, marker="x"))
            labels.append("a run that did not finish")
        columns = 3 if max(map(len, labels)) <= 30 else 2 if max(map(len, labels)) <= 48 else 1
        part.legend(handles, labels, loc="outside lower center", ncols=columns, handlelength=3.5)

    for name, axes in top.items():
        lowest, highest = axes.get_ylim()
        axes.set(xlim=(0, None), ylim=(max(0, lowest), min(highest, ceilings[name])))
    return figure


def _ceiling(histories: dict[Trial, History], name: str) -> float:
    """The top of a panel at most. A loss that blew up would flatten every other curve."""
    if name == "dev_bleu":
        return math.inf
    sane = [history.loss[:1] for history in histories.values()]
    sane += [
        _curve(each, name)[1] for trial, each in histories.items() if trial.state == "finished"
    ]
    return 1.2 * float(np.nanmax(np.concatenate([[1.0], *sane])))


def _rows(arms: Sequence[Arm]) -> list[list[Arm]]:
    """Arms that differ only in the last setting stay together, as far as the colours last."""
    rows: list[list[Arm]] = [[]]
    for _, members in itertools.groupby(arms, key=lambda arm: arm.values[:-1]):
        group = list(members)
        size = math.ceil(len(group) / math.ceil(len(group) / len(_COLOURS)))
        for together in itertools.batched(group, size):
            if len(rows[-1]) + size > len(_COLOURS):
                rows.append([])
            rows[-1] += together
    return rows


def _looks(row: Sequence[Arm]) -> list[dict[str, Any]]:
    """In a grid, colours and markers show the last setting, and dashes the others."""
    lasts = list(dict.fromkeys(arm.values[-1] for arm in row))
    others = list(dict.fromkeys(arm.values[:-1] for arm in row))
    is_grid = len(lasts) > 1 and len(others) > 1 and len({arm.values for arm in row}) == len(row)
    looks = []
    for index, arm in enumerate(row):
        colour = lasts.index(arm.values[-1]) if is_grid else index
        dash = others.index(arm.values[:-1]) if is_grid else index
        look = {"color": _COLOURS[colour], "marker": _MARKERS[colour], "linestyle": _DASHES[dash]}
        looks.append(look | ({"markerfacecolor": "white"} if dash % 2 else {}))
    return looks


def _curve(history: History, name: str, ceiling: float = math.inf) -> Curve:
    if name in history.columns:
        steps, values = history.step, history.columns[name]
    else:
        steps, values = history.evaluated("step"), history.evaluated(name)
    steps, values = steps[np.isfinite(values)], values[np.isfinite(values)].clip(max=ceiling)
    if name in history.columns and len(steps) > _POINTS:
        means = [[part.mean() for part in np.array_split(c, _POINTS)] for c in (steps, values)]
        return np.array(means[0]), np.array(means[1])
    return steps, values


def _draw_arm(axes: Axes, curves: dict[Trial, Curve], look: dict[str, Any]) -> None:
    finished = []
    for trial, (steps, values) in curves.items():
        if len(steps) and trial.state == "finished":
            finished.append((steps, values))
        elif len(steps):
            crossed: dict[str, Any] = look | {"marker": "x"}
            axes.plot(steps, values, **crossed, markevery=[-1], linewidth=0.7, clip_on=False)
    if not finished:
        return
    # Seeds may be evaluated at different steps. One that ends sooner keeps its last value.
    steps = max((steps for steps, _ in finished), key=lambda steps: steps[-1])
    steps = steps[steps >= max(own[0] for own, _ in finished)]
    seeds = np.array([np.interp(steps, *curve) for curve in finished])
    if len(seeds) > 1:
        band = {"color": look["color"], "alpha": 0.15, "linewidth": 0}
        axes.fill_between(steps, seeds.min(axis=0), seeds.max(axis=0), **band)
    marked = list(range(len(steps) - 1, -1, -math.ceil(len(steps) / 6)))
    axes.plot(steps, seeds.mean(axis=0), **look, markevery=marked, markersize=4, linewidth=1.3)


def _scores(findings: Findings) -> Figure:
    """A line for each arm, with a mark for each seed and for their mean."""
    arms = [
        arm for arm in findings.study.arms if arm in findings.comparable or not findings.of_arm(arm)
    ]
    labels = [_label(arm, 50) for arm in arms]
    line = 0.1 + 0.15 * max(label.count("\n") + 1 for label in labels)
    figure = Figure(figsize=(_WIDTH, 1.0 + line * len(arms)), layout="constrained")
    pairs = findings.of_arm(findings.comparable[0])[0].benchmark.pairs
    axes = figure.add_subplot(xlabel=one_line(f"BLEU on {len(pairs):,} pairs of {pairs.name}"))
    baseline = axes.axvline(findings.bleu(findings.comparable[0]), color="0.5", linestyle=":")
    for place, arm in enumerate(arms):
        if scores := [score.result.bleu for score in findings.of_arm(arm)]:
            [seeds] = axes.plot(scores, [place] * len(scores), "o", color=_COLOURS[0], alpha=0.6)
            [mean] = axes.plot(findings.bleu(arm), place, "k|", markersize=13, markeredgewidth=2)
        else:
            where = axes.get_yaxis_transform()
            states = ", ".join(dict.fromkeys(map(findings.state, arm.trials)))
            axes.text(0.01, place, states, transform=where, va="center", color="0.4")
    axes.set_yticks(range(len(arms)), labels)
    axes.set_ylim(len(arms) - 0.5, -0.5)
    axes.grid(axis="x")
    names = ["one seed", "the arm's mean", "the baseline's mean"]
    figure.legend([seeds, mean, baseline], names, loc="outside upper right", ncols=3)
    return figure


def _maps(arms: Sequence[Arm], maps: Sequence[WordMap]) -> Figure:
    """One sentence's cross-attention in each arm."""
    words = min(
        _MOST_WORDS, max(len(side) for m in maps for side in (m.source_words, m.target_words))
    )
    columns = min(len(maps), 3 if words <= 12 and len(maps) != 4 else 2)
    rows = math.ceil(len(maps) / columns)
    size = min(_WIDTH, 4.5 * columns), rows * (1.5 + 0.16 * max(words, 8))
    figure = Figure(figsize=size, layout="constrained")
    for place, (arm, found) in enumerate(zip(arms, maps, strict=True), 1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(_label(arm, 80 // columns), fontsize=9)
        source, target = _words(found.source_words), _words(found.target_words)
        weights = np.array(found.attention, ndmin=2)[:_MOST_WORDS, :_MOST_WORDS]
        cells = axes.pcolormesh(weights if weights.size else [[0]], cmap="Blues", vmin=0, vmax=1)
        middles = np.arange(len(source)) + 0.5
        axes.set_xticks(middles, source, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(np.arange(len(target)) + 0.5, target)
        axes.tick_params(length=0, labelsize=8)
        axes.spines[:].set(visible=True, color="0.7")
        axes.invert_yaxis()
    figure.supxlabel("Source", fontsize=10)
    figure.supylabel("Translation", fontsize=10)
    bar = figure.colorbar(cells, ax=figure.axes, label="Attention weight", aspect=20 * rows)
    if bar.solids:
        bar.solids.set(rasterized=False, edgecolor="face")
    return figure


def _words(words: Sequence[str]) -> list[str]:
    shown = [one_line(word if len(word) <= 16 else f"{word[:15]}…") for word in words]
    return shown if len(shown) <= _MOST_WORDS else [*shown[: _MOST_WORDS - 1], "…"]


def _label(arm: Arm, width: int) -> str:
    return textwrap.fill(one_line(arm.label), width, max_lines=4, placeholder="…")
