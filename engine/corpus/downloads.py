"""The corpora that are fetched by name, once, into the cache."""

import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from engine.corpus.files import File, files_in
from engine.errors import UserError
from engine.progress import Progress
from engine.system.files import explaining_os_errors, replacing
from engine.system.paths import cache_folder

MAX_DOWNLOAD_BYTES = 100 * 1024**2
_TIMEOUT_SECONDS = 20
_TATOEBA_2018 = "6ec60e212f812ee3430f7568ea6f33b6fb080e32193c5952e8da0ee8ba45574c"  # Of spa.txt.


@dataclass(frozen=True)
class Download:
    address: str  # Of the folder that holds the files.
    files: dict[str, Callable[[bytes], bool]]  # Each name, with the check that its bytes must pass.
    langs: str  # The direction unless another is asked for.


def _is_tatoeba_zip(data: bytes) -> bool:
    """Any intact edition will do, so this zip's hash is not pinned."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names = [Path(name).name for name in archive.namelist()]
            return "spa.txt" in names and archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
        return False


def has_hash(sha256: str) -> Callable[[bytes], bool]:
    return lambda data: hashlib.sha256(data).hexdigest() == sha256


_MULTI30K = {
    "train.de.gz": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "val.de.gz": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "test_2016_flickr.de.gz": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
    "test_2016_flickr.en.gz": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
}
DOWNLOADS = {
    "tatoeba": Download(
        "https://storage.googleapis.com/download.tensorflow.org/data/",
        {"spa-eng.zip": _is_tatoeba_zip},
        "en-es",
    ),
    "multi30k": Download(
        "https://raw.githubusercontent.com/multi30k/dataset/"
        "a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/",
        {name: has_hash(sha256) for name, sha256 in _MULTI30K.items()},
        "de-en",
    ),
}


def fetch(name: str, progress: Progress) -> Path:
    """The corpus in the cache: its one file, or its folder."""
    download, folder, missing = DOWNLOADS[name], _folder(name), missing_files(name)
    several = len(download.files) > 1
    # These are a few megabytes. Holding them in memory until all have passed their checks means
    # that not even a kill leaves part of a download behind.
    fetched = {}
    try:
        for file in missing:
            fetched[file] = _get(download.address + file, f"Downloading {file}", progress)
            if not download.files[file](fetched[file]):
                raise OSError(f"{file} arrived damaged")
    except OSError as error:
        raise UserError(
            f"Could not download {name}: {getattr(error, 'reason', error)}.\nTry again, or get "
            f"{', '.join(missing)} from {download.address if several else download.address + file}"
            f" and put {'them' if len(missing) > 1 else 'it'} in {folder}"
        ) from None
    with explaining_os_errors(
        f"Cannot save in {folder}", "Set ATTENTUI_CACHE to a folder with room."
    ):
        for file, data in fetched.items():
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(folder / file) as scratch:
                scratch.write_bytes(data)
    return folder if several else folder / next(iter(download.files))


def missing_files(name: str) -> list[str]:
    return [file for file in DOWNLOADS[name].files if not (_folder(name) / file).is_file()]


def _folder(name: str) -> Path:
    return cache_folder() / name if len(DOWNLOADS[name].files) > 1 else cache_folder()


def _get(url: str, task: str, progress: Progress) -> bytes:
    from http.client import HTTPException
    from urllib.request import urlopen

    data = bytearray()
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            total = response.length
            while block := response.read(64 * 1024):
                data += block
                if max(len(data), total or 0) > MAX_DOWNLOAD_BYTES:
                    raise OSError(f"the server sent more than {MAX_DOWNLOAD_BYTES:,} bytes")
                progress(task, len(data), total)
    except HTTPException as error:
        raise OSError("the connection broke off") from error
    return bytes(data)


def tatoeba_edition(file: File) -> str | None:
    """Which edition a manythings.org zip is, since scores on different ones do not compare."""
    beside = files_in(file.path) if file.member and not file.tar else []
    about = [each for each in beside if each.name == "_about.txt"]
    if not about:
        return None
    if (sha256 := file.sha256()) == _TATOEBA_2018:
        return "Tatoeba of 2018-05-13"
    date = re.search(rb"\d{4}-\d\d-\d\d", next(about[0].blocks(), b""))
    return f"Tatoeba{f' of {date[0].decode()}' if date else ''}, SHA-256 {sha256[:12]}"
