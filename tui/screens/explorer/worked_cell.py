"""One attention weight worked out again, step by step, from the query, the keys and the values."""

import math
from typing import NamedTuple

import numpy as np
from rich.text import Text

from tui.render.bars import bar
from tui.screens.explorer.figure import CHOSEN, Canvas, Figure, label, padded, page, widest
from tui.screens.explorer.pixels import Matrix, strips
from tui.screens.explorer.view import View

_LARGEST_EXPONENT = 9  # past it the greatest score is taken off them all, as any softmax may
_STEP = 12  # the width of a step's name


class Working(NamedTuple):
    """One query against every key."""

    products: Matrix
    scaled: Matrix
    shift: float
    powers: Matrix
    weights: Matrix
    shares: Matrix  # each value, times its weight


def work_out(view: View, head: int, query: int) -> Working:
    layer = view.layer
    products = layer.key[head, query].astype(float) @ layer.query[head, query]
    scaled = products / math.sqrt(layer.query.shape[-1])
    masked = np.where(layer.visible[query], scaled, -np.inf)
    shift = float(masked.max()) if abs(masked.max()) > _LARGEST_EXPONENT else 0.0
    powers = np.exp(masked - shift)
    weights = powers / powers.sum()
    return Working(
        products, scaled, shift, powers, weights, weights[:, None] * layer.value[head, query]
    )


def worked_cell(view: View, canvas: Canvas) -> Figure:
    head, query, key = view.strongest_pair()
    layer, working = view.layer, work_out(view, head, query)
    asker, found = label(layer.rows.tokens[query]), label(layer.columns.tokens[key])
    vectors = {
        "query": layer.query[head, query],
        "key": layer.key[head, query, key],
        "value": layer.value[head, query, key],
    }
    names = [f"query {asker}", f"key   {found}", f"value {found}"]
    lines = _vectors(names, np.stack(list(vectors.values())), canvas)
    gap = [Text()] * (canvas.height >= 12 + len(working.weights))
    lines += [*gap, *_steps(view, working, head, query, key, canvas), *gap]
    lines += _table(view, working, query, key, canvas.sized(height=canvas.height - len(lines)))

    blended = not math.isclose(
        working.weights[key], view.map.weights[view.row, view.column], abs_tol=5e-4
    )
    return Figure(
        lines,
        title=f"{view.place._replace(head=head).name}: {asker} looks at {found}",
        caption="The strongest of the heads and subwords in this cell" if blended else "",
    )


def _vectors(names: list[str], vectors: Matrix, canvas: Canvas) -> list[Text]:
    """The first numbers of each, and then its channels in colour."""
    margin = max(_STEP, widest(names) + 1)
    count = max(1, (canvas.width - margin) // 18)
    room = canvas.width - margin - 6 * count - 4
    return [
        Text.assemble(
            (padded(name, margin), "bold"),
            "".join(f"{number:+.2f} " for number in vector[:count]),
            ("... ", "dim"),
            strips(vector[None], canvas.sized(room))[0],
        )
        for name, vector in zip(names, vectors, strict=True)
    ]


def _steps(
    view: View, working: Working, head: int, query: int, key: int, canvas: Canvas
) -> list[Text]:
    q, k = view.layer.query[head, query], view.layer.key[head, query, key]
    pairs = list(zip(q, k, strict=True))[: max(1, (canvas.width - 40) // 18)]
    terms = " + ".join(f"({a:.2f} * {b:.2f})" for a, b in pairs)
    product, scaled = f"{working.products[key]:.3f}", f"{working.scaled[key]:.3f}"
    visible = view.layer.visible[query, key]
    masked, weight = scaled if visible else "-inf", f"{working.weights[key]:.3f}"
    exponent = f"{masked} {-working.shift:+.3f}" if working.shift else masked
    fraction = f"{working.powers[key]:.4g} / {working.powers.sum():.4g}"
    share = " ".join(f"{number:+.2f}" for number in working.shares[key, :3])
    steps = [
        ("Multiply", f"{terms} + ... {len(q)} terms", product),
        ("Scale", f"{product} / sqrt({len(q)})", scaled),
        ("Mask", f"{scaled} + 0 (not hidden)" if visible else f"{scaled} - inf (hidden)", masked),
        ("Softmax", f"exp({exponent}) / sum = {fraction}", weight),
        ("Mix", f"{weight} * value", f"{share} ..."),
    ]
    return [
        Text.assemble(
            (f"{number} {name}".ljust(_STEP), canvas.series(0)), f"{working} = ", (result, "bold")
        )
        for number, (name, working, result) in enumerate(steps, 1)
    ]


def _table(view: View, working: Working, query: int, key: int, canvas: Canvas) -> list[Text]:
    """The same five steps for every key, and the sums that tie them together."""
    names = [label(token, 12) for token in view.layer.columns.tokens]
    margin = max(4, widest(names))
    heading = f"{'key':{margin}} {'product':>8} {'scaled':>7} {'mask':>4} {'exp':>9} {'weight':>6} "
    room = canvas.width - len(heading)
    bar_width = max(0, min(12, room // 4))
    output = working.shares.sum(axis=0)
    shares = strips(
        np.vstack([working.shares, output]),
        canvas.sized(room - bar_width - 1),
        top=2 * float(output.std()),
    )
    shown = page(len(names), max(3, canvas.height - 2), key)
    lines = [Text(f"{heading}{'':{bar_width}} weight * value", "dim")]
    for i in shown:
        mask = "0" if view.layer.visible[query, i] else "-inf"
        numbers = (
            f"{padded(names[i], margin)} {working.products[i]:8.3f} {working.scaled[i]:7.3f} "
            f"{mask:>4} {working.powers[i]:9.4g} {working.weights[i]:6.3f}"
        )
        drawn = bar(np.nan_to_num(working.weights[i]), bar_width, canvas.ascii_only)
        lines.append(
            Text.assemble(
                (numbers, CHOSEN if i == key else ""), (f" {drawn} ", canvas.series(0)), shares[i]
            )
        )
    name = "sum" if len(shown) == len(names) else f"sum of all {len(names)} keys"
    sums = f"{name:{margin + 22}} {working.powers.sum():9.4g} {working.weights.sum():6.3f}"
    ending = "output".rjust(bar_width)[:bar_width]
    return [*lines, Text.assemble((sums, "bold"), (f" {ending} ", "dim"), shares[-1])]
