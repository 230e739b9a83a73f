"""Finds the converted copy of a published model, and makes it the first time."""

import hashlib
import os
import shutil
from functools import cache
from pathlib import Path

from engine.errors import UserError
from engine.importers.files import names_in, needed_files
from engine.progress import Progress
from engine.system.cache import using
from engine.system.paths import cache_folder

HUB = "hf:"
ORIGIN = "origin"  # a link to the folder that a copy was made from


def is_published(model: str | Path) -> bool:
    """Whether this is `hf:OWNER/NAME`, or a folder in that format. It may still not open."""
    folder = Path(os.path.expanduser(model))  # noqa: PTH111 - Path's raises on an unknown ~name
    has = {name: os.path.isfile(folder / name) for name in ("config.json", "run.json", "model.bin")}  # noqa: PTH113
    return str(model).startswith(HUB) or (has["config.json"] and sum(has.values()) == 1)


def canonical(model: str | Path) -> str:
    """A name that holds in any working folder."""
    return str(model if str(model).startswith(HUB) else Path(model).expanduser().resolve())


def converted_file(model: str | Path) -> Path:
    """Where its copy is, or will be. That changes with a folder's files, and with our own code."""
    name = canonical(model)
    folder, stamps = Path(name), []
    if not name.startswith(HUB):
        files = map(folder.joinpath, needed_files(names_in(folder)))
        stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return copies_folder() / _key(name) / f"{_key(_converter(), stamps)}.safetensors"


def converted(model: str | Path, progress: Progress | None = None) -> Path:
    """The model as a file of ours. Once that exists, this needs neither the network nor torch."""
    name, path = canonical(model), converted_file(model)
    if path.exists():
        return path
    folder, label = Path(name), Path(name).name
    if name.startswith(HUB):
        from engine.importers.hub import download

        folder, label = download(name.removeprefix(HUB), progress), name
    if progress:
        progress(f"Converting {label}", 0, None)
    from engine.importers.convert import convert

    try:
        with using(copies_folder()):
            if not path.exists():  # unless another process has just made it
                file = convert(folder, label)
                shutil.rmtree(path.parent, ignore_errors=True)  # an older copy, or half of one
                path.parent.mkdir()
                (path.parent / ORIGIN).symlink_to(folder)
                file.save(path)
    except OSError as error:
        raise UserError(
            f"Cannot keep a copy of {label} in {copies_folder()}: {error.strerror}. "
            "ATTENTUI_CACHE moves the cache."
        ) from error
    return path


def copies() -> dict[Path, Path]:
    """Each copy's folder, and the folder that it was made from."""
    return {link.parent: link.readlink() for link in copies_folder().glob(f"*/{ORIGIN}*")}


def remove_copies(every: bool = False) -> None:
    """Those whose own folders are gone, or else `every` one."""
    for copy, origin in copies().items():
        if every or not origin.exists():
            shutil.rmtree(copy, ignore_errors=True)


def copies_folder() -> Path:
    return cache_folder() / "published"


@cache
def _converter() -> list[bytes]:
    return [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]


def _key(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]
