"""Read lines in batches of whatever has arrived: many from a file, or one from a live pipe."""

import codecs
import fcntl
import io
from collections.abc import Iterator
from contextlib import suppress

_BYTES_AT_ONCE = 1 << 19


def widen_pipe(stream: io.BufferedIOBase) -> None:
    """A pipe holds 64 kB, which makes small batches. Linux can give it more."""
    with suppress(OSError, AttributeError):
        fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, _BYTES_AT_ONCE)


def arrived_lines(
    stream: io.BufferedIOBase, longest: int, encoding: str | None = None
) -> Iterator[list[str]]:
    """Only a line feed ends a line. An endless line is cut, but stays longer than `longest`."""
    from engine.corpus.encoding import check_encoding

    check_encoding(encoding)
    chunk = stream.read1(_BYTES_AT_ONCE)
    marked = "utf-16" if chunk[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
    decoder = codecs.getincrementaldecoder(encoding or marked)(errors="replace")
    unended = ""
    while chunk:
        *lines, unended = (unended + decoder.decode(chunk)).split("\n")
        unended = unended[: longest + 2]
        if lines:
            yield [line.removesuffix("\r") for line in lines]
        chunk = stream.read1(_BYTES_AT_ONCE)
    if unended := unended + decoder.decode(b"", final=True):
        yield [unended.removesuffix("\r")]
