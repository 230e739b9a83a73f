"""Fetch a published model's files from the Hugging Face Hub, into the Hub's own cache."""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.utils import tqdm  # type: ignore[attr-defined]

from engine.errors import UserError
from engine.importers.families import family_of, read_config
from engine.importers.files import SMALL_FILES, WEIGHT_FILES
from engine.progress import Progress


class Listing(NamedTuple):
    size: int | None  # bytes to download, if the Hub says
    licence: str | None


def listing(repository: str) -> Listing:
    """What a download would bring. It fetches none of the files."""
    with _explained(repository):
        info = huggingface_hub.model_info(repository, files_metadata=True, timeout=20)
    sizes = {Path(file.rfilename): file.size or 0 for file in info.siblings or []}

    def total(patterns: Sequence[str]) -> int:
        return sum(
            n for file, n in sizes.items() if any(Path("/", file).match(f"/{p}") for p in patterns)
        )

    weights = next(filter(None, map(total, WEIGHT_FILES)), 0)
    licence = info.card_data.get("license") if info.card_data else None
    return Listing(weights + total(SMALL_FILES) if weights else None, licence and str(licence))


def download(repository: str, progress: Progress | None) -> Path:
    """The folder with its files. One that cannot be opened is refused before its weights come.

    Without `progress`, a terminal gets the Hub's own bars.
    """
    bar = _bar_for(f"Downloading {repository}", progress)

    def fetch(patterns: Sequence[str], revision: str | None = None) -> Path:
        with _explained(repository):
            found = huggingface_hub.snapshot_download(
                repository, allow_patterns=list(patterns), revision=revision, tqdm_class=bar
            )
        return Path(found)

    folder = fetch(["config.json"])
    family_of(read_config(folder, repository), repository)
    for patterns in WEIGHT_FILES:
        fetch([*SMALL_FILES, *patterns], revision=folder.name)
        if any(any(folder.glob(pattern)) for pattern in patterns):
            break
    return folder


def _bar_for(task: str, progress: Progress | None) -> type[tqdm]:
    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            self.counts_bytes = options.get("unit") == "B"
            shown = progress is None and self.counts_bytes and sys.stderr.isatty()
            own = {"disable": False, "leave": False, "file": sys.stderr if shown else io.StringIO()}
            super().__init__(*arguments, **options | own)  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> Any:
            super().update(n)
            if progress and self.counts_bytes:
                progress(task, int(self.n), int(self.total) if self.total else None)

    return Bar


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
    if isinstance(error, OSError) and error.filename:
        return f"Cannot save {repository} in {error.filename}: {error.strerror}. Set HF_HOME."
    return (
        f"Could not download all of {repository}: the Hub cannot be reached, or the connection "
        "broke.\nTry again when online, or name a folder that holds its files."
    )
