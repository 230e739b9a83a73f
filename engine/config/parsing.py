"""Read the settings that users give, and refuse a bad one by name before any work starts."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from engine.config.presets import PRESET_NAMES, with_preset
from engine.config.schema import BUDGETS, GROUPS, Config, Settings
from engine.errors import UserError

_TYPES: dict[str, Any] = {
    "preset": Literal[PRESET_NAMES],
    **{f.name: f.type for group in GROUPS.values() for f in msgspec.structs.fields(group)},
}


def checked(settings: Mapping[str, Any]) -> Settings:
    """The settings with their proper types, known to be possible together."""
    typed = {name: _typed(name, value) for name, value in settings.items()}
    Config.of(with_preset(typed))
    return typed


def merged(*layers: Mapping[str, Any]) -> Settings:
    """Later layers win, and a later budget replaces an earlier one of any kind."""
    settings: Settings = {}
    for layer in layers:
        if any(layer.get(name) is not None for name in BUDGETS):
            settings = {name: value for name, value in settings.items() if name not in BUDGETS}
        settings |= layer
    return settings


def from_assignments(assignments: Iterable[str]) -> Settings:
    """Read `d_model=64`, or `model.d_model=64`."""
    settings: Settings = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise UserError(f"--set takes KEY=VALUE, such as d_model=64; got {assignment!r}.")
        group, dot, field = name.strip().partition(".")
        name = field if dot and group in GROUPS else name.strip()
        if settings.setdefault(name, value.strip()) != value.strip():
            raise UserError(f"--set gives {name} two values. Keep one of them.")
    return settings


def from_toml(path: Path) -> Settings:
    """Read flat settings, or ones under [data], [model], [training] and [hardware]."""
    import chardet

    try:
        content = path.read_bytes()
        found = chardet.detect(
            content, include_encodings=["utf-8", "utf-8-sig", "utf-16", "cp1252"]
        )
        if found["encoding"] is None:
            raise UserError(f"{path} is not a text file; --config takes TOML.")
        document = tomllib.loads(content.decode(found["encoding"], errors="replace"))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from error
    settings: Settings = {}
    for name, value in document.items():
        settings |= value if name in GROUPS and isinstance(value, dict) else {name: value}
    return settings


def _typed(name: str, value: Any) -> Any:
    if name not in _TYPES:
        near = difflib.get_close_matches(name, _TYPES, n=1)
        remedy = f"Did you mean {near[0]}?" if near else "`attentui train --dry-run` lists them."
        raise UserError(f"There is no setting named {name!r}. {remedy}")
    kind = _TYPES[name]
    if value in ("none", "None", "null") and type(None) in get_args(kind):
        return None
    if name in ("weights", "dev") and isinstance(value, str | Path):
        value = str(value).split(",") if name == "weights" else [value]
    if name == "data" and isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    try:
        return msgspec.convert(_plain(value), kind, strict=False)
    except msgspec.ValidationError as error:
        if get_origin(kind) is Literal:
            reason = f"choose from {', '.join(get_args(kind))}"
        else:
            reason = str(error).replace("`", "").replace(", got str", "").replace("Exp", "exp")
        raise UserError(f"{name} cannot be {value!r}: {reason}.") from error


def _plain(value: Any) -> Any:
    """As msgspec takes it: a path as a string, and ".5" as "0.5"."""
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, str) and value.startswith(".") and value[1:].isdigit():
        return f"0{value}"
    return str(value) if isinstance(value, Path) else value
