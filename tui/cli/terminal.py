"""What the terminal can show, and standard streams to match."""

import codecs
import io
import locale
import os
import sys
import unicodedata
from pathlib import Path

_SIMPLE_TERMINALS = ("linux", "dumb", "vt100", "vt102", "vt220")
_LOOKALIKES = str.maketrans("¿¡‘’“”«»–—…", '?!\'\'""""--.')


def is_interactive() -> bool:
    """Whether a full-screen app can open."""
    streams = (sys.stdin, sys.stdout, sys.stderr)
    return all(s.isatty() for s in streams) and os.environ.get("TERM") != "dumb"


def encoding() -> str:
    """The terminal's, by the locale that the user chose."""
    import psutil

    as_started = psutil.Process().environ()  # Python has since swapped the C locale for UTF-8
    chosen = next(filter(None, map(as_started.get, ("LC_ALL", "LC_CTYPE", "LANG"))), "")
    if chosen in ("C", "POSIX"):
        return "ascii"
    try:
        return codecs.lookup(
            chosen.partition("@")[0].partition(".")[2] or locale.getencoding()
        ).name
    except LookupError:
        return "ascii"


def needs_ascii() -> bool:
    simple = os.environ.get("TERM") in _SIMPLE_TERMINALS
    return sys.stdout.isatty() and (simple or encoding() != "utf-8")


def fit_streams() -> None:
    """Pipes and files get UTF-8. A terminal gets the nearest letters that it has."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the shell, as with `>&-`
            setattr(sys, name, Path(os.devnull).open("r+"))  # noqa: SIM115
    codecs.register_error("nearest", _nearest_letters)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(
                encoding=encoding() if stream.isatty() else "utf-8", errors="nearest"
            )
    if isinstance(sys.stdin, io.TextIOWrapper) and sys.stdin.isatty():
        sys.stdin.reconfigure(errors="replace")


def _nearest_letters(error: UnicodeError) -> tuple[str, int]:
    """Each stand-in is as wide as what it replaces, so that maps stay aligned."""
    from rich.cells import cell_len

    assert isinstance(error, UnicodeEncodeError)
    letters = error.object[error.start : error.end].translate(_LOOKALIKES)
    bases = (unicodedata.normalize("NFD", letter)[0] for letter in letters)
    return "".join(base if base.isascii() else "?" * cell_len(base) for base in bases), error.end
