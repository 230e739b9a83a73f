"""Model files: safetensors and JSON, so opening one never runs code.

Each is whole in itself, tokenizer included. A checkpoint is one with the trainer's state added.
"""

import os
import re
import zlib
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import torch
from msgspec import Struct
from msgspec.structs import replace
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.overrides import TorchFunctionMode

from engine.config.schema import Config
from engine.corpus.facts import CorpusFacts
from engine.errors import UserError
from engine.model import Transformer, VocabularySizes, build_model
from engine.system.files import replacing
from engine.system.trust import CODE_FILE, read_code
from engine.system.versions import FORMAT, refuse_newer_format
from engine.text.tokenizer import Tokenizer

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
        sizes = VocabularySizes(*self.metadata.tokenizer.sizes)
        with nullcontext() if self.metadata.code else _SkippingInit():
            model = build_model(self.metadata.config.model, sizes, self.metadata.code)
        self.load_into(model)
        return model.eval()

    @torch.no_grad()
    def load_into(self, model: Transformer) -> None:
        for name, tensor in named_weights(model).items():
            if name not in self.tensors or self.tensors[name].shape != tensor.shape:
                raise _damaged(self.path, f"it has no {name} of shape {list(tensor.shape)}")
            tensor.copy_(self.tensors[name])

    def save(self, path: Path, durable: bool = True) -> None:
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
    def load(cls, path: Path, with_trainer: bool = False) -> "ModelFile":
        try:
            # Mapping the file would open it twice, and a worker may replace it in between.
            with safe_open(path, framework="pt", backend="pread") as file:
                header = file.metadata() or {}
                if "attentui_format" not in header:
                    raise UserError(f"{path} is not an attentui model.")
                refuse_newer_format(int(header["attentui_format"]), path)
                checksums = msgspec.json.decode(header["checksums"], type=dict[str, int])
                intact = checksums.pop("description") == zlib.crc32(header["description"].encode())
                names = [name for name in checksums if with_trainer or not name.startswith(TRAINER)]
                tensors = {name: file.get_tensor(name) for name in names}
            if not intact or any(_checksum(t) != checksums[name] for name, t in tensors.items()):
                raise ValueError("its checksums do not match")
            metadata = msgspec.json.decode(header["description"], type=Metadata)
        except (SafetensorError, msgspec.DecodeError, KeyError, ValueError) as error:
            raise _damaged(path, error) from error
        if metadata.config.model.parts and not metadata.code:
            if not path.with_name(CODE_FILE).is_file():
                raise UserError(f"{path} needs its run's {CODE_FILE} beside it.")
            metadata = replace(metadata, code=read_code(path.with_name(CODE_FILE)))
        return cls(metadata if with_trainer else replace(metadata, trainer=None), tensors, path)


class _SkippingInit(TorchFunctionMode):
    """Drawing weights that are about to be overwritten would double the time to open a model."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__module__", None) == "torch.nn.init":
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})


def named_weights(model: Transformer) -> dict[str, Tensor]:
    """Its `state_dict`, with each tied tensor once."""
    kept, tensors = model.state_dict(), chain(model.named_parameters(), model.named_buffers())
    return {name: tensor for name, tensor in tensors if name in kept}


def _damaged(path: Path | None, cause: object) -> UserError:
    return UserError(f"{path} is damaged or is not a model ({cause}). Use another copy of it.")


def _checksum(tensor: Tensor) -> int:
    return zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data)
