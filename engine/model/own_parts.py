"""Parts of the model from a user's own Python file. docs/changing-the-model.md has an example."""

import hashlib
import linecache
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import torch

from engine.errors import UserError
from engine.model.tokens import Tokens
from engine.model.transformer import Parts, Transformer
from engine.system.trust import require_trust
from engine.text.special_tokens import END, UNKNOWN


def run_source(name: str, source: str) -> ModuleType:
    """Run a file's text as a module of its own. Nothing is written beside the file."""
    module = ModuleType("attentui_parts_" + hashlib.sha256(source.encode()).hexdigest()[:12])
    sys.modules[module.__name__] = module  # dataclasses and pickle look for it there
    # Tracebacks must quote this copy, whatever has become of the file.
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), vars(module))
    return module


def own_parts(name: str, source: str) -> dict[str, Any]:
    """Run the file, and take its `Transformer` and the classes that it names as `Parts` does."""
    require_trust(name, source)
    module = run_source(name, source)
    found = {
        part: getattr(module, part)
        for part, stock in Parts()._asdict().items()
        if getattr(module, part, stock) is not stock
    }
    if getattr(module, "Transformer", Transformer).__module__ == module.__name__:  # not imported
        found["Transformer"] = module.Transformer
    if not found:
        names = ", ".join(Parts._fields)
        raise UserError(f"{name} replaces no part. Name a class {names} or Transformer.")
    return found


@torch.no_grad()
def try_out(model: Transformer) -> None:
    """Run a small batch, so that a mistake shows now and not in the middle of something."""
    cpu, attended = torch.device("cpu"), []
    source = Tokens.padded([[UNKNOWN] * 4 + [END], [END]], cpu)
    target = Tokens.padded([[UNKNOWN, UNKNOWN, END], [END]], cpu)
    hooks = [
        module.register_forward_hook(lambda _module, _inputs, output: attended.append(output))
        for name, module in model.named_modules()
        if name.endswith("attention.sublayer.attend")
    ]
    model.logits(model.eval()(source, target.shifted_right()))
    for hook in hooks:
        hook.remove()
    if len(attended) < len(model.encoder) + 2 * len(model.decoder) or not all(
        isinstance(output, tuple) and len(output) == 2 for output in attended
    ):
        raise UserError(
            "Maps are drawn from `attend`. MultiHeadAttention must keep it as self.attend and "
            "call it, and ScaledDotProduct must return both its result and its weights."
        )


@contextmanager
def mistakes_shown(name: str | None, anywhere: bool = False) -> Iterator[None]:
    """An error in the user's file, or with `anywhere` any error, becomes a short traceback."""
    try:
        yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        own = [frame for frame in report.stack if frame.filename == name]
        if name is None or not (own or anywhere):
            raise
        report.stack[:] = [] if isinstance(error, SyntaxError) else own[-3:] or report.stack[-3:]
        raise UserError(
            f"Your parts have a mistake.\n{''.join(report.format()).rstrip()}"
        ) from error
