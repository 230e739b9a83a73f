"""Fetch a published model's files from the Hugging Face Hub, into the Hub's own cache."""

import errno
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
from huggingface_hub import constants, errors
from huggingface_hub.utils import tqdm  # type: ignore[attr-defined]

from engine.errors import UserError
from engine.importers.families import family_of, read_config
from engine.importers.files import names_in, needed_files, refuse_incomplete, weight_files
from engine.progress import Progress

_FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG

# Users of a mirror set these to years, to mean no limit. Over 24 days, the Hub's HTTP library
# overflows as it connects.
_A_DAY = 24 * 3600
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _A_DAY)
constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _A_DAY)


class Listing(NamedTuple):
    size: int | None  # bytes to download, if the Hub says
    licence: str | None
    files: dict[str, int] = {}  # noqa: RUF012 - those that are needed, with their sizes


def listing(repository: str) -> Listing:
    """What a download would bring. It fetches none of the files."""
    with _explained(repository):
        info = huggingface_hub.model_info(repository, files_metadata=True, timeout=20)
    sizes = {file.rfilename: file.size or 0 for file in info.siblings or []}
    files = {name: sizes[name] for name in needed_files(sizes)}
    licence = info.card_data.get("license") if info.card_data else None
    licence = ", ".join(licence) if isinstance(licence, list) else licence
    return Listing(sum(files.values()) or None, licence, files)


def download(repository: str, progress: Progress | None) -> Path:
    """The folder with its files. One that cannot be opened is refused before its weights come.

    Without `progress`, a terminal gets a bar. Whatever `progress` raises ends the download.
    """
    try:
        size, _, files = listing(repository)
    except UserError:
        with _explained(repository):
            config = huggingface_hub.try_to_load_from_cache(repository, "config.json")
        if isinstance(config, str) and weight_files(names_in(Path(config).parent)):
            return Path(config).parent
        raise
    if "config.json" not in files:
        raise UserError(f"{repository} has no config.json, so it cannot be opened.")
    task, hidden = f"Downloading {repository}", progress is not None or not sys.stderr.isatty()
    look = {"unit": "B", "unit_scale": True, "leave": False, "ascii": True}
    with tqdm(desc=task, total=size, disable=hidden, **look) as bar:  # type: ignore[no-untyped-call]
        finished = done = 0

        def report(of_this_file: int) -> None:
            nonlocal done  # the Hub may count a file twice: as it arrives, and as it is written
            done = min(max(done, finished + of_this_file), size or sys.maxsize)
            bar.update(done - bar.n)
            if progress:
                progress(task, done, size)

        for name, file_size in files.items():
            folder = _fetch(repository, name, report).parent
            if name == "config.json":
                family_of(read_config(folder, repository), repository)
                refuse_incomplete(files, repository)
            finished = finished + file_size if size else done  # a mirror may give no sizes
            report(0)
    return folder


def _fetch(repository: str, name: str, report: Callable[[int], None]) -> Path:
    cancelled: list[Exception] = []

    class Counter(tqdm):
        """Takes the place of the Hub's bar for one file."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            self.n += int(n or 0)
            try:
                report(self.n)
            except Exception as error:
                cancelled.append(error)
                raise

    try:
        with _explained(repository):
            return Path(huggingface_hub.hf_hub_download(repository, name, tqdm_class=Counter))
    finally:
        if cancelled:  # the caller's own exception, and no fault of the network
            raise cancelled[0]


@contextmanager
def _explained(repository: str) -> Iterator[None]:
    try:
        yield
    except errors.HFValidationError as error:
        raise UserError(f"hf:{repository} is not of the form hf:OWNER/NAME.") from error
    except Exception as error:  # the Hub's own errors, and those of whichever HTTP library it uses
        raise UserError(_cause(repository, error)) from error


def _cause(repository: str, error: Exception) -> str:
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    status = getattr(response, "status_code", None)
    if (isinstance(error, errors.RepositoryNotFoundError) and status != 403) or status == 404:
        return (
            f"The Hub has no model {repository}. Check the name; "
            "for a private one, log in with `hf auth login`."
        )
    if status in (401, 403):
        return (
            f"The Hub refused {repository} ({status}). Check the name; "
            "if the model is gated, accept its terms and log in with `hf auth login`."
        )
    if isinstance(error, OSError) and (error.filename or error.errno in _FULL):
        return f"Cannot save {repository}: {error.strerror}. HF_HOME moves the Hub's cache."
    return (
        f"Could not download all of {repository}: the Hub cannot be reached, or the connection "
        f"broke ({type(error).__name__}).\n"
        "Try again when online, or name a folder that holds its files."
    )
