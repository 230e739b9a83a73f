"""Bytes and lines of text out of plain, gzipped and zipped files, within stated limits."""

import gzip
import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, TextIO, cast

from engine.corpus.encoding import detect_encoding
from engine.errors import UserError
from engine.progress import Progress

MAX_UNPACKED_BYTES = 2 * 1024**3
MAX_LINE_CHARACTERS = 1_000_000
BLOCK = 1024**2

_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class File:
    """A file on disk, or a member of the zip there. Either may be gzipped."""

    path: Path
    member: str | None = None

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name if self.member else self.path.name

    @property
    def folder(self) -> PurePosixPath:
        return PurePosixPath(self.member or self.path).parent

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name.lower().removesuffix(".gz")).suffix

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The unpacked bytes."""
        with explaining_failures(self.path), ExitStack() as stack:
            stream: IO[bytes]
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(self.path))
                entry = archive.getinfo(self.member)
                if entry.flag_bits & 1:
                    raise UserError(f"{self.path} has a password. Unpack it and give the folder.")
                self._check_size(entry.file_size)
                stream = stack.enter_context(archive.open(entry))
            else:
                self._check_size(self.path.stat().st_size)
                stream = stack.enter_context(self.path.open("rb"))
            gzipped = stream.read(2) == _GZIP_MAGIC  # A .gz may be unpacked already.
            stream.seek(0)
            yield cast(IO[bytes], stack.enter_context(gzip.open(stream))) if gzipped else stream

    def blocks(self) -> Iterator[bytes]:
        """The unpacked bytes in blocks that end at a line's end, if one is near."""
        size = 0
        with self.open() as stream:
            while block := stream.read(BLOCK) + stream.readline(4 * MAX_LINE_CHARACTERS):
                size += len(block)
                self._check_size(size)
                yield block

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for block in self.blocks():
            digest.update(block)
        return digest.hexdigest()

    def _check_size(self, size: int) -> None:
        if size > MAX_UNPACKED_BYTES:
            raise UserError(
                f"{self.name} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes. "
                "Give a part of it."
            )


def files_in(path: Path) -> list[File]:
    """The files directly in a folder, or anywhere in a zip."""
    with explaining_failures(path):
        if path.is_dir():
            return [File(child) for child in sorted(path.iterdir()) if child.is_file()]
        with zipfile.ZipFile(path) as archive:
            return [File(path, name) for name in sorted(archive.namelist()) if name[-1:] != "/"]


@contextmanager
def explaining_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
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
