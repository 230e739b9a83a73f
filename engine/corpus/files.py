"""Bytes and lines of text out of plain, gzipped and zipped files, within stated limits."""

import gzip
import hashlib
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, TextIO, cast

from engine.errors import UserError
from engine.progress import Progress

MAX_UNPACKED_BYTES = 2 * 1024**3
MAX_LINE_CHARACTERS = 1_000_000
BLOCK = 1024**2

_GZIP_MAGIC = b"\x1f\x8b"
# By preference, each with its name and the most "chaos" (the library's measure of unlikely text)
# allowed in it. Any bytes pass for the last three, so their text has to look right. Left to choose
# among every code page, the library reads Spanish in Windows-1252 as Polish.
_ENCODINGS = {
    "ascii": ("UTF-8", 2.0),
    "utf_8": ("UTF-8", 2.0),
    "utf_32": ("UTF-32", 2.0),
    "utf_16": ("UTF-16", 2.0),
    "cp1252": ("Windows-1252", 0.2),
    "utf_16_le": ("UTF-16LE", 0.1),
    "utf_16_be": ("UTF-16BE", 0.1),
}


@dataclass(frozen=True)
class File:
    """A file on disk, or a member of the zip there. Either may be gzipped."""

    path: Path
    member: str | None = None

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name if self.member else self.path.name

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
            gzipped = stream.read(2) == _GZIP_MAGIC  # Browsers unpack a .gz and keep its name.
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

    def __init__(self, file: File, encoding: str | None, progress: Progress) -> None:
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
        self.encoding = encoding or self._encoding_of(sample)

    def _encoding_of(self, sample: bytes) -> str:
        from charset_normalizer import from_bytes

        if len(sample) % 2 and len(sample) < self._size:
            sample += b"\0"  # The block was cut between the two bytes of a UTF-16 line end.
        matches = from_bytes(sample, cp_isolation=[*_ENCODINGS, "mac_roman"], threshold=2.0)
        chaos = {match.encoding: match.chaos for match in matches}
        if chaos.get("mac_roman", 2.0) < chaos.get("cp1252", 0.0):
            del chaos["cp1252"]  # It would pass, with every accent wrong.
        for codec, (name, allowed) in _ENCODINGS.items():
            if codec in chaos and chaos[codec] <= allowed:
                return name
        raise UserError(
            f"{self.name} is not text in UTF-8, UTF-16 or Windows-1252. "
            "Save it as UTF-8, or name its encoding, as in --encoding mac_roman or gb18030."
        )

    @cached_property
    def head(self) -> str:
        """The start of the text, from which its format is told."""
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
                if isinstance(error, UnicodeDecodeError):  # Its position is in a buffer, so no use.
                    near = f" (near {error.object[max(0, error.start - 20) : error.end + 5]!r})"
                raise UserError(
                    f"{self.name} is not all in {self.encoding}{near}. "
                    "Save it as UTF-8, or name its encoding with --encoding."
                ) from None
