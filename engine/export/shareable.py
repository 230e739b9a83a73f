"""One small file to hand to someone else: half-precision weights, and the tokenizer."""

from pathlib import Path

from msgspec.structs import replace
from torch import Tensor

from engine.config.schema import HardwareConfig
from engine.corpus.loading import BUILT_IN
from engine.errors import UserError
from engine.model.file import Metadata, ModelFile
from engine.system.paths import PRETRAINED


def write(file: ModelFile, out: Path) -> None:
    halved = {name: _halved(tensor) for name, tensor in file.tensors.items()}
    ModelFile(_without_paths(file.metadata), halved).save(out)


def wrote(out: Path) -> bool:
    try:
        return out.is_file() and ModelFile.load(out, with_trainer=True).metadata.trainer is None
    except UserError:
        return False


def _halved(tensor: Tensor) -> Tensor:
    half = tensor.half()
    return half if half.isfinite().all() else tensor


def _without_paths(metadata: Metadata) -> Metadata:
    """The corpus keeps its name. Where it lay, and the machine that read it, are left out."""
    config = metadata.config
    data, init, parts = config.data.data, config.training.init, config.model.parts
    config = replace(
        config,
        data=replace(
            config.data, data=data if data in BUILT_IN else "", weights=None, dev=[], columns=None
        ),
        training=replace(config.training, init=init if init in (None, PRETRAINED) else "a model"),
        model=replace(config.model, parts=parts and Path(parts).name),
        hardware=HardwareConfig(),
    )
    return replace(metadata, config=config, corpus=replace(metadata.corpus, notes=[]))
