"""Which code may run: what this user has named as `parts`, or anything under --trust-code."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import decode_source
from pathlib import Path

from engine.errors import UserError
from engine.system.paths import cache_folder

CODE_FILE = "parts.py"  # a run's copy
_CONSENT = "ATTENTUI_TRUST_CODE"  # in the environment, so that workers inherit it


def read_code(path: str | Path) -> str:
    try:
        return decode_source(Path(path).read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read the parts in {path}: {error.strerror}.") from error
    except (SyntaxError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not a Python file in UTF-8: {error}.") from error


def remember_as_own(source: str) -> None:
    _receipt(source).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _receipt(source).touch()


def require_trust(name: str, source: str) -> None:
    if not (os.environ.get(_CONSENT) == "1" or _receipt(source).exists()):
        raise UserError(
            f"This model runs code of its own ({Path(name).name}), which you did not "
            "give on this machine.\n"
            "If you trust whoever wrote it, give --trust-code (trust_code=True)."
        )


@contextmanager
def trusting_code(consent: bool) -> Iterator[None]:
    if not consent or os.environ.get(_CONSENT) == "1":
        yield
        return
    os.environ[_CONSENT] = "1"
    try:
        yield
    finally:
        del os.environ[_CONSENT]


def _receipt(source: str) -> Path:
    return cache_folder() / "trusted" / hashlib.sha256(source.encode()).hexdigest()
