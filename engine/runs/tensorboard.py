"""Mirror a run's metrics into TensorBoard's event files."""

from collections.abc import Sequence
from importlib.util import find_spec

from engine.errors import UserError
from engine.runs.folder import Run
from engine.runs.metrics import SCALARS, StepRecord

_LOGGED = [name for name in SCALARS if name not in ("step", "seconds", "tokens")]


def require_tensorboard() -> None:
    if find_spec("tensorboard") is None:
        raise UserError("--tensorboard needs the tensorboard package: pip install tensorboard")


class TensorBoard:
    def __init__(self, run: Run, step: int) -> None:
        require_tensorboard()
        from torch.utils.tensorboard import SummaryWriter

        # Events after `step` are from a worker that was killed, and their steps will be redone.
        self._writer = SummaryWriter(str(run.path / "tensorboard"), purge_step=step + 1)

    def add(self, records: Sequence[StepRecord]) -> None:
        for record in records:
            for name in _LOGGED:
                if (value := getattr(record, name)) is not None:
                    self._writer.add_scalar(name, value, record.step)
            for name, score in (record.dev_sets or {}).items():
                self._writer.add_scalar(f"dev_bleu/{name}", score.bleu, record.step)
                if score.loss is not None:
                    self._writer.add_scalar(f"dev_loss/{name}", score.loss, record.step)
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
