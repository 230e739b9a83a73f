"""Bytes and lines of text out of plain, compressed and archived files, within stated limits."""

import bz2
import gzip
import hashlib
import io
import lzma
import os
import re
import shutil
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import IO, Any, TextIO, cast

from engine.corpus.encoding import detect_encoding
from engine.errors import UserError
from engine.progress import Progress, silent
from engine.system.files import explaining_os_errors, replacing
from engine.system.paths import cache_folder

MAX_UNPACKED_BYTES = 64 * 1024**3
MAX_BYTES_READ_WHOLE = 2 * 1024**3  # of a format that cannot be streamed
MAX_LINE_CHARACTERS = 1_000_000
BLOCK = 1024**2
SLOW_TO_HASH = 32 * 1024**2  # bytes on disk
SLOW_TO_READ = 100 * 1024**2

# By a file's first bytes rather than its name, since a browser may have unpacked a .gz already.
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
_MAKE_ROOM = "Make room there, or set ATTENTUI_CACHE to a folder on another disk."
_DAMAGE = zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError


@dataclass(frozen=True)
class File:
    """A file on disk, or a member of the zip or tar there. Either may be compressed."""

    path: Path
    member: str | None = None
    tar: tarfile.TarFile | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name if self.member else self.path.name

    @property
    def folder(self) -> PurePosixPath:
        return PurePosixPath(self.member or self.path).parent

    @property
    def unpacked_name(self) -> str:
        return re.sub(r"(?i)\.(gz|bz2|xz)$", "", self.name)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.unpacked_name.lower()).suffix

    @property
    def is_packed(self) -> bool:
        return bool(self.member) or self.name != self.unpacked_name

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The unpacked bytes."""
        with explaining_failures(self.path), ExitStack() as stack:
            stream: IO[bytes]
            if self.tar and self.member:
                self.check_size(self.tar.getmember(self.member).size)
                stream = stack.enter_context(cast(IO[bytes], self.tar.extractfile(self.member)))
            elif self.member:
                archive = stack.enter_context(zipfile.ZipFile(self.path))
                entry = archive.getinfo(self.member)
                if entry.flag_bits & 1:
                    raise UserError(f"{self.path} has a password. Unpack it and give the folder.")
                self.check_size(entry.file_size, _free_disk())
                stream = stack.enter_context(archive.open(entry))
            else:
                self.check_size(self.path.stat().st_size)
                stream = stack.enter_context(self.path.open("rb"))
            start = stream.read(10)
            stream.seek(0)
            for magic, decompress in _DECOMPRESSORS.items():
                if re.match(magic, start):
                    stream = stack.enter_context(decompress(stream))
            yield stream

    def start(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def unpacked_copy(self) -> IO[bytes]:
        """For a reader that jumps about. The copy has no name, and is gone once it is closed."""
        with ExitStack() as on_failure, explaining_full_disk():
            copy = on_failure.enter_context(scratch_file())
            copy.writelines(self.blocks())
            copy.seek(0)
            on_failure.pop_all()
        return copy

    def open_seekable(self) -> AbstractContextManager[IO[bytes]]:
        return self.unpacked_copy() if self.is_packed else self.open()

    def blocks(self, task: str = "", progress: Progress = silent) -> Iterator[bytes]:
        """The unpacked bytes in blocks that end at a line's end, if one is near."""
        size, room = 0, None
        with self.open() as stream:
            if not isinstance(stream, io.BufferedReader):  # It is being unpacked.
                room = _free_disk()
            total = None if room or self.member else self.path.stat().st_size
            while block := stream.read(BLOCK) + stream.readline(4 * MAX_LINE_CHARACTERS):
                before, size = size, size + len(block)
                self.check_size(size, room)
                if size // SLOW_TO_READ > before // SLOW_TO_READ:
                    progress(f"{task} {self.name}", size, total)
                yield block

    def sha256(self, progress: Progress = silent) -> str:
        """That of a large file is remembered until the file is touched."""
        with explaining_failures(self.path):
            stat = self.path.stat()
        state = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        key = ascii((self.path, self.member, state))
        note = hashes_folder() / hashlib.sha256(key.encode()).hexdigest()
        with suppress(OSError):
            return note.read_text()
        digest = hashlib.sha256()
        for block in self.blocks("Hashing", progress):
            digest.update(block)
        if stat.st_size > SLOW_TO_HASH:
            with suppress(OSError):
                note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with replacing(note) as scratch:
                    scratch.write_text(digest.hexdigest())
        return digest.hexdigest()

    def check_fits_memory(self, size: int | None = None) -> None:
        """For a reader that holds all of it at once."""
        self.check_size(size := size or sum(map(len, self.blocks())))
        if size > MAX_BYTES_READ_WHOLE:
            raise UserError(
                f"{self.name} is over the limit of {MAX_BYTES_READ_WHOLE:,} bytes for its format, "
                "which is read whole. Convert it to tab-separated text or JSON Lines."
            )

    def check_size(self, size: int, room: int | None = None) -> None:
        if size > MAX_UNPACKED_BYTES:
            raise UserError(
                f"{self.name} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes. "
                "Give a part of it."
            )
        if room is not None and size > room:
            raise UserError(
                f"{self.name} unpacks to more than the {room:,} bytes that are free in "
                f"{_scratch_folder()}. {_MAKE_ROOM}"
            )


def hashes_folder() -> Path:
    """Where the hashes of large files are remembered."""
    return cache_folder() / "hashes"


def scratch_file() -> IO[bytes]:
    """It has no name, only its owner can read it, and it is gone once it is closed."""
    return tempfile.TemporaryFile(dir=_scratch_folder())


def explaining_full_disk() -> AbstractContextManager[None]:
    return explaining_os_errors(f"Cannot keep the corpus in {_scratch_folder()}", _MAKE_ROOM)


def _scratch_folder() -> Path:
    """On the cache's disk if that can be written to, since /tmp is often in memory."""
    nearest = next(filter(os.path.isdir, [cache_folder(), *cache_folder().parents]))
    return nearest if os.access(nearest, os.W_OK) else Path(tempfile.gettempdir())


def _free_disk() -> int:
    return shutil.disk_usage(_scratch_folder()).free


def is_archive(path: Path) -> bool:
    """Whether this is a zip or a tar. DLStudio's pickle is only named like one."""
    file = File(path)
    if file.suffix in (".tar", ".tgz", ".tbz", ".tbz2", ".txz") and path.is_file():
        return file.start(262)[257:] == b"ustar"
    return path.suffix.lower() == ".zip" and path.exists()


def files_in(path: Path) -> list[File]:
    """The files directly in a folder, or anywhere in an archive. None is ever extracted by name."""
    with explaining_failures(path):
        if path.is_dir():
            return [File(child) for child in sorted(path.iterdir()) if child.is_file()]
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                return [File(path, name) for name in sorted(archive.namelist()) if name[-1:] != "/"]
        # A compressed tar would be unpacked from its start each time that a member is opened.
        copy = File(path).unpacked_copy()
        tar = tarfile.TarFile(fileobj=copy)
        weakref.finalize(tar, copy.close)
        members = {member.name: member for member in tar}  # The last of a name counts.
        return [File(path, name, tar) for name in sorted(members) if members[name].isfile()]


@contextmanager
def explaining_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, EOFError) as error:
        raise UserError(f"{path} is damaged or cut short ({error}). Fetch it again.") from None
    except NotImplementedError as error:
        raise UserError(f"Cannot unzip {path} ({error}). Unpack it and give the folder.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from None


class TextFile:
    """A file read as text, a little at a time."""

    def __init__(
        self, file: File, encoding: str | None, progress: Progress, languages: Collection[str] = ()
    ) -> None:
        self.file = file
        self.name = file.name
        self._progress = progress
        # One quick pass refuses an oversized file before any parsing, and finds the first block
        # that can tell encodings apart.
        self._size, sample = 0, b""
        for block in file.blocks("Opening", progress):
            self._size += len(block)
            if not sample or (sample.isascii() and not block.isascii()):
                sample = block
        self.encoding = encoding or detect_encoding(sample, languages, self.name)
        self.notes: tuple[str, ...] = ()
        if not encoding and not self.encoding.startswith("UTF"):
            letters = dict.fromkeys(
                re.findall(r"[^\0-\x7f]", sample.decode(self.encoding, "ignore"))
            )
            self.notes = (
                f"{self.name} is not in UTF-8. It was read as {self.encoding}, with characters "
                f"such as {' '.join(list(letters)[:6])}. If those are wrong, give --encoding.",
            )

    @cached_property
    def head(self) -> str:
        """The start of the text, from which its format is detected."""
        with self._open("\n") as text:
            return text.read(64 * 1024).lstrip("\ufeff")

    def chunks(self) -> Iterator[str]:
        with self._open("\n") as text:
            while chunk := text.read(BLOCK):
                self._report(text)
                yield chunk

    def lines(self) -> Iterator[str]:
        """The lines as `wc -l` counts them: a lone CR or U+2028 does not end one."""
        return chain.from_iterable(self._blocks_of_lines())

    def _blocks_of_lines(self) -> Iterator[list[str]]:
        newline = "\r" if "\r" in self.head and "\n" not in self.head else "\n"  # an old Mac's
        count = 0
        with self._open(newline) as text:
            while block := text.read(BLOCK // 32) + text.readline(MAX_LINE_CHARACTERS + 2):
                lines = block.removesuffix(newline).split(newline)
                lines = [line.rstrip("\r\n").lstrip("\ufeff") for line in lines]
                before, count = count, count + len(lines)
                if len(lines[-1]) > MAX_LINE_CHARACTERS:
                    raise UserError(
                        f"Line {count:,} of {self.name} is over the limit of "
                        f"{MAX_LINE_CHARACTERS:,} characters. Put each sentence on its own line."
                    )
                if count // 10_000 > before // 10_000:
                    self._report(text)
                yield lines

    def _report(self, text: TextIO) -> None:
        self._progress(f"Reading {self.name}", text.buffer.tell(), self._size)

    @contextmanager
    def _open(self, newline: str) -> Iterator[TextIO]:
        with self.file.open() as stream:
            try:
                yield io.TextIOWrapper(stream, self.encoding, newline=newline)
            except UnicodeError as error:
                near = ""
                if isinstance(error, UnicodeDecodeError):  # Its offset is within a buffer.
                    near = f" (near {error.object[max(0, error.start - 20) : error.end + 5]!r})"
                raise UserError(
                    f"{self.name} is not all in {self.encoding}{near}. "
                    "Save it as UTF-8, or name its encoding with --encoding."
                ) from None
