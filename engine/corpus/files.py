"""Bytes and lines of text out of plain, compressed and archived files, within stated limits."""

import bz2
import gzip
import hashlib
import io
import lzma
import re
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any, TextIO, cast

from engine.corpus.encoding import detect_encoding
from engine.errors import UserError
from engine.progress import Progress

MAX_UNPACKED_BYTES = 2 * 1024**3
MAX_LINE_CHARACTERS = 1_000_000
BLOCK = 1024**2

# By a file's first bytes rather than its name, since a browser may have unpacked a .gz already.
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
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
                self.check_size(entry.file_size)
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
        with ExitStack() as on_failure, explaining_failures(self.path):
            copy = on_failure.enter_context(tempfile.TemporaryFile())
            copy.writelines(self.blocks())
            copy.seek(0)
            on_failure.pop_all()
        return copy

    def open_seekable(self) -> AbstractContextManager[IO[bytes]]:
        is_plain = not self.member and self.name == self.unpacked_name
        return self.open() if is_plain else self.unpacked_copy()

    def blocks(self) -> Iterator[bytes]:
        """The unpacked bytes in blocks that end at a line's end, if one is near."""
        size = 0
        with self.open() as stream:
            while block := stream.read(BLOCK) + stream.readline(4 * MAX_LINE_CHARACTERS):
                size += len(block)
                self.check_size(size)
                yield block

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for block in self.blocks():
            digest.update(block)
        return digest.hexdigest()

    def check_size(self, size: int) -> None:
        if size > MAX_UNPACKED_BYTES:
            raise UserError(
                f"{self.name} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes. "
                "Give a part of it."
            )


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
        for block in file.blocks():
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
        old_mac = "\r" in self.head and "\n" not in self.head
        with self._open("\r" if old_mac else "\n") as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS + 2), "")):
                line = line.rstrip("\r\n").lstrip("\ufeff")
                if len(line) > MAX_LINE_CHARACTERS:
                    raise UserError(
                        f"Line {number + 1:,} of {self.name} is over the limit of "
                        f"{MAX_LINE_CHARACTERS:,} characters. Put each sentence on its own line."
                    )
                if number % 10_000 == 9_999:
                    self._report(text)
                yield line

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
