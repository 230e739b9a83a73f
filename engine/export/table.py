"""A run's metrics as CSV, a row for each step. Its cells are numbers, so none is a formula."""

import csv
import itertools
import math
import re
from pathlib import Path

from engine.runs import Run, StepRecord
from engine.runs.history import HistoryReader, LineFollower
from engine.runs.metrics import SCALARS
from engine.system.files import replacing


def write(run: Run, out: Path) -> None:
    records = itertools.chain.from_iterable(
        LineFollower(run.metrics_file, StepRecord).new_records()
    )
    first = list(itertools.islice(records, 2))  # a fine-tune's step 0 has no gradients
    layers = list({layer: 0 for record in first for layer in record.layer_grad_norms or {}})
    dev_sets = HistoryReader(run).read().dev_sets
    heading = [f"grad_norm_{name}" for name in layers]
    heading += [f"dev_{score}_{name}" for name in dev_sets for score in ("loss", "bleu")]
    with replacing(out) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow([*SCALARS, *(re.sub(r"\W", "_", name) for name in heading)])
        for record in itertools.chain(first, records):
            cells = {name: getattr(record, name) for name in SCALARS}
            cells["loss"] = math.nan if record.step and record.loss is None else record.loss
            row = [*cells.values(), *map((record.layer_grad_norms or {}).get, layers)]
            for score in map((record.dev_sets or {}).get, dev_sets):
                row += [score.loss, score.bleu] if score else [None, None]
            table.writerow(row)


def wrote(out: Path) -> bool:
    heading = b"step,loss,lr,seconds,tokens,grad_norm,"  # how every version's export begins
    if not out.is_file():
        return False
    with out.open("rb") as file:
        return file.read(len(heading)) == heading
