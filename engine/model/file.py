"""Model files: safetensors and JSON, so opening one never runs code.

Each is whole in itself, tokenizer included. A checkpoint is one with the trainer's state added.
Torch is loaded only when the tensors are.
"""

from __future__ import annotations

import os
import re
import weakref
import zlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from safetensors import SafetensorError, safe_open

from engine.config.schema import Config
from engine.corpus.facts import CorpusFacts
from engine.corpus.loading import DEMO, FORMAT_1_DEMO
from engine.errors import UserError
from engine.system.files import replacing
from engine.system.trust import CODE_FILE, read_code
from engine.system.versions import FORMAT, refuse_newer_format
from engine.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from torch import Tensor

    from engine.model import Transformer

TRAINER = "trainer."  # begins the names of the tensors that only resuming needs


class Origin(Struct, frozen=True):
    """The published model that these weights are, or began as."""

    name: str
    licence: str | None
    config: dict[str, Any]  # its config.json
    files: dict[str, bytes]  # its tokenizer's, but for those that the vocabularies hold


class Metadata(Struct, frozen=True, kw_only=True):
    config: Config
    corpus: CorpusFacts
    tokenizer: Tokenizer
    step: int
    dev_loss: float | None = None  # of these very weights, if they were kept as the best
    dev_bleu: float | None = None
    code: str = ""  # the text of the `parts` file. A run keeps it beside its weights instead
    origin: Origin | None = None
    trainer: dict[str, Any] | None = None


@dataclass(frozen=True)
class ModelFile:
    metadata: Metadata
    tensors: Mapping[str, Tensor]
    path: Path | None = None  # where it was read from

    def model(self) -> Transformer:
        """It takes the tensors that are in its own precision as they are, without a copy."""
        from engine.model.build import SkippingInit, build_model
        from engine.model.tokens import VocabularySizes

        sizes = VocabularySizes(*self.metadata.tokenizer.sizes)
        with nullcontext() if self.metadata.code else SkippingInit():
            model = build_model(self.metadata.config.model, sizes, self.metadata.code)
        for weight, stored in self._paired(model):
            weight.data = stored.detach().to(weight).contiguous()
        return model.eval()

    def load_into(self, model: Transformer) -> None:
        for weight, stored in self._paired(model):
            weight.detach().copy_(stored.detach())

    def _paired(self, model: Transformer) -> Iterator[tuple[Tensor, Tensor]]:
        for name, weight in named_weights(model).items():
            if name not in self.tensors or self.tensors[name].shape != weight.shape:
                raise _damaged(self.path, f"it has no {name} of shape {list(weight.shape)}")
            yield weight, self.tensors[name]

    def save(self, path: Path, durable: bool = True) -> None:
        from safetensors.torch import save_file

        tensors = {name: t.detach().cpu().contiguous() for name, t in self.tensors.items()}
        description = msgspec.json.encode(self.metadata)
        checksums = {name: _checksum(tensor) for name, tensor in tensors.items()}
        checksums["description"] = zlib.crc32(description)
        header = {
            "attentui_format": str(FORMAT),
            "description": description.decode(),
            "checksums": msgspec.json.encode(checksums).decode(),
        }
        with replacing(path, durable) as scratch:
            try:
                save_file(tensors, scratch, header)
            except SafetensorError as error:  # its I/O errors carry their number as text
                if not (number := re.search(r"os error (\d+)", str(error))):
                    raise
                raise OSError(int(number[1]), os.strerror(int(number[1])), str(path)) from error

    @classmethod
    def load(cls, path: Path, with_trainer: bool = False) -> ModelFile:
        with _opened(path, "pt") as file:
            return cls(_metadata(file, path, with_trainer), _tensors(file, with_trainer), path)


class HeldFile:
    """A model file whose tensors may be wanted later. It is held open, since a run that is still
    training may replace it meanwhile.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._descriptor = path, os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        with _opened(path, "numpy", self._descriptor) as file:
            self.metadata = _metadata(file, path, with_trainer=False)
            self.checksums: str = file.metadata()["checksums"]  # they change with the weights

    def read(self) -> ModelFile:
        with _opened(self.path, "pt", self._descriptor) as file:
            return ModelFile(self.metadata, _tensors(file, with_trainer=False), self.path)


@contextmanager
def _opened(path: Path, framework: str, descriptor: int | None = None) -> Iterator[Any]:
    name = path if descriptor is None else f"/dev/fd/{descriptor}"
    if descriptor is not None:
        os.lseek(descriptor, 0, os.SEEK_SET)  # on macOS, whoever opens that name shares the offset
    try:
        # Mapping the file would open it twice, and a worker may replace it in between.
        with safe_open(name, framework, backend="pread") as file:
            yield file
    except (SafetensorError, msgspec.DecodeError, KeyError, ValueError) as error:
        raise _damaged(path, error) from error


def _metadata(file: Any, path: Path, with_trainer: bool) -> Metadata:
    header = file.metadata() or {}
    if "attentui_format" not in header:
        raise UserError(f"{path} is not an attentui model.")
    refuse_newer_format(int(header["attentui_format"]), path)
    if _checksums(file)["description"] != zlib.crc32(header["description"].encode()):
        raise ValueError("its checksums do not match")
    metadata = msgspec.json.decode(header["description"], type=Metadata)
    if header["attentui_format"] == "1" and metadata.config.data.data == DEMO:
        data = replace(metadata.config.data, data=FORMAT_1_DEMO)
        metadata = replace(metadata, config=replace(metadata.config, data=data))
    if metadata.config.model.parts and not metadata.code:
        if not path.with_name(CODE_FILE).is_file():
            raise UserError(f"{path} needs its run's {CODE_FILE} beside it.")
        metadata = replace(metadata, code=read_code(path.with_name(CODE_FILE)))
    return metadata if with_trainer else replace(metadata, trainer=None)


def _tensors(file: Any, with_trainer: bool) -> dict[str, Tensor]:
    expected, tensors, found = _checksums(file), {}, {}
    with ThreadPoolExecutor(1) as pool:  # checks each tensor while the next is read
        for name in expected:
            if name != "description" and (with_trainer or not name.startswith(TRAINER)):
                tensors[name] = file.get_tensor(name)
                found[name] = pool.submit(_checksum, tensors[name])
    if any(checksum.result() != expected[name] for name, checksum in found.items()):
        raise ValueError("its checksums do not match")
    return tensors


def _checksums(file: Any) -> dict[str, int]:
    return msgspec.json.decode(file.metadata()["checksums"], type=dict[str, int])


def named_weights(model: Transformer) -> dict[str, Tensor]:
    """Its `state_dict`, with each tied tensor once."""
    kept, tensors = model.state_dict(), chain(model.named_parameters(), model.named_buffers())
    return {name: tensor for name, tensor in tensors if name in kept}


def _damaged(path: Path | None, cause: object) -> UserError:
    return UserError(f"{path} is damaged or is not a model ({cause}). Use another copy of it.")


def _checksum(tensor: Tensor) -> int:
    import torch

    return zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data)
