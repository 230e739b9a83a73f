"""What a run keeps of its early steps, most of which come before its first evaluation."""

from engine.model import Transformer
from engine.model.file import Metadata, ModelFile, named_weights
from engine.runs import Run

# A model changes about as much from step 10 to 20 as from 100 to 200, so the spacing is geometric.
_DENSE_STEPS = {round(2 ** (power / 3)) for power in range(64)}
_SPARSE_STEPS = {1, 16, 40}  # under 1% of a 30-second run; an untrained model rambles, so is slow
_MOST_PARAMETERS = 2_000_000


def is_timeline_step(step: int, dense: bool) -> bool:
    """Whether the pins are retranslated, even without an evaluation."""
    return step in (_DENSE_STEPS if dense else _SPARSE_STEPS)


def save_snapshot(run: Run, model: Transformer, metadata: Metadata) -> None:
    """In half precision. A large model gets none, as they would fill the disk."""
    weights = named_weights(model)
    if sum(weight.numel() for weight in weights.values()) <= _MOST_PARAMETERS:
        path = run.snapshot_file(metadata.step)
        path.parent.mkdir(exist_ok=True)
        halved = {name: weight.half() for name, weight in weights.items()}
        ModelFile(metadata, halved).save(path, durable=False)
