"""One attention weight worked out again, step by step, from the query, the keys and the values."""

import math

import numpy as np
from rich.text import Text

from engine.analysis.map_view import MapView
from engine.analysis.worked_attention import WorkedRow, work_out
from tui.render.bars import bar
from tui.render.canvas import Canvas
from tui.render.figure import CHOSEN, Figure, label, padded, page, widest
from tui.render.heat_map import strips, vector_rows

_STEP = 12  # the width of a step's name


def worked_cell(view: MapView, canvas: Canvas) -> Figure:
    head, query, key = view.strongest_pair()
    layer, working = view.layer, work_out(view.layer, head, query)
    looking, found = label(layer.fed[query]), label(layer.columns.tokens[key])
    vectors = layer.query[head, query], layer.key[head, query, key], layer.value[head, query, key]
    names = [f"query {looking}", f"key   {found}", f"value {found}"]
    lines = vector_rows(names, vectors, canvas, _STEP)
    gap = [Text()] * (canvas.height >= 12 + len(working.weights))
    lines += [*gap, *_steps(view, working, head, query, key, canvas), *gap]
    lines += _table(view, working, query, key, canvas.sized(height=canvas.height - len(lines)))

    caption = ""
    if abs(working.weights[key] - view.map.weights[view.row, view.column]) > 5e-4:
        caption = "The strongest of the heads and subwords in this cell"
    purpose = f", to write {label(layer.rows.tokens[query])}" * (view.place.kind == "cross")
    title = f"{view.place._replace(head=head).name}: {looking} looks at {found}{purpose}"
    return Figure(lines, title=title, caption=caption)


def _steps(
    view: MapView, working: WorkedRow, head: int, query: int, key: int, canvas: Canvas
) -> list[Text]:
    q, k = view.layer.query[head, query], view.layer.key[head, query, key]
    pairs = list(zip(q, k, strict=True))[: max(1, (canvas.width - 40) // 18)]
    terms = " + ".join(f"({a:.2f} * {b:.2f})" for a, b in pairs)
    product, weight = f"{working.products[key]:.3f}", f"{working.weights[key]:.3f}"
    score = f"{working.scaled[key] + working.bias[key]:.3f}"
    scaling = f"{product} * {view.layer.scale:.4g}" + " (no scaling)" * (view.layer.scale == 1)
    if math.isclose(view.layer.scale, len(q) ** -0.5, rel_tol=1e-6):
        scaling = f"{product} / sqrt({len(q)})"
    if working.bias.any():
        scaling += f" {working.bias[key]:+z.3f} (bias)"
    visible = view.layer.visible[query, key]
    masked = score if visible else "-inf"
    exponent = f"{masked} {-working.shift:+.3f}" if working.shift else masked
    fraction = f"{working.powers[key]:.4g} / {working.powers.sum():.4g}"
    share = " ".join(f"{number:+.2f}" for number in working.weighted_values[key, :3])
    steps = [
        ("Multiply", f"{terms} + ... {len(q)} terms", product),
        ("Scale", scaling, score),
        ("Mask", f"{score} + 0 (not hidden)" if visible else f"{score} - inf (hidden)", masked),
        ("Softmax", f"exp({exponent}) / sum = {fraction}", weight),
        ("Mix", f"{weight} * value", f"{share} ..."),
    ]
    return [
        Text.assemble(
            (f"{number} {name}".ljust(_STEP), canvas.series(0)), f"{working} = ", (result, "bold")
        )
        for number, (name, working, result) in enumerate(steps, 1)
    ]


def _table(view: MapView, working: WorkedRow, query: int, key: int, canvas: Canvas) -> list[Text]:
    """The same five steps for every key, and the sums that tie them together."""
    names = [label(token, 12) for token in view.layer.columns.tokens]
    margin = max(4, widest(names))
    bias = f" {'bias':>7}" * bool(working.bias.any())
    scores = f"{'key':{margin}} {'product':>8} {'scaled':>7}{bias} {'mask':>4}"
    heading = f"{scores} {'exp':>9} {'weight':>6} "
    room = canvas.width - len(heading)
    bar_width = max(0, min(12, room // 4))
    output = working.weighted_values.sum(axis=0)
    shares = strips(
        np.vstack([working.weighted_values, output]),
        canvas.sized(room - bar_width - 1),
        top=2 * float(output.std()),
    )
    shown = page(len(names), max(3, canvas.height - 2), key)
    lines = [Text(f"{heading}{'':{bar_width}} weight * value"[: canvas.width], "dim")]
    for i in shown:
        mask = "0" if view.layer.visible[query, i] else "-inf"
        added = f"{working.bias[i]:z7.3f} " * bool(bias)
        numbers = (
            f"{padded(names[i], margin)} {working.products[i]:8.3f} {working.scaled[i]:7.3f} "
            f"{added}{mask:>4} {working.powers[i]:9.4g} {working.weights[i]:6.3f}"
        )
        drawn = bar(np.nan_to_num(working.weights[i]), bar_width, canvas.ascii_only)
        lines.append(
            Text.assemble(
                (numbers, CHOSEN if i == key else ""), (f" {drawn} ", canvas.series(0)), shares[i]
            )
        )
    name = "sum" if len(shown) == len(names) else f"sum of all {len(names)} keys"
    sums = f"{name:{len(scores)}} {working.powers.sum():9.4g} {working.weights.sum():6.3f}"
    ending = ("output" if bar_width >= 6 else "").rjust(bar_width)
    return [*lines, Text.assemble((sums, "bold"), (f" {ending} ", "dim"), shares[-1])]
