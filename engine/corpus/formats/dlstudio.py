"""DLStudio's English-Spanish archive: a gzipped pickle, although it is named .tar.gz."""

import io
import pickle
import pickletools
import re
import struct
from collections.abc import Callable
from typing import Any, NoReturn

from engine.corpus.files import File
from engine.corpus.languages import choose_languages
from engine.corpus.records import Options, Reading, Reason, Row
from engine.errors import UserError

MAX_ARCHIVE_BYTES = 32 * 1024**2

_MARKS = re.compile(r"^\s*SOS\b|\bEOS\s*$")
# The instructions that build dicts, lists, tuples, integers and strings, and no others.
_PLAIN_OPCODE = re.compile(
    r"PROTO|FRAME|STOP|MARK|MEMOIZE|(LONG_BIN|BIN)?(PUT|GET)"
    r"|(EMPTY_)?(DICT|LIST|TUPLE)|TUPLE[123]|SETITEMS?|APPENDS?"
    r"|INT|BININT[12]?|LONG1?|(SHORT_BIN|BIN)?(STRING|UNICODE)"
)


def read_dlstudio(file: File, options: Options) -> Reading:
    encoding = options.encoding or "Latin-1"
    match _unpickle(file, encoding):
        case (dict(entries), list(), list()):
            source, target, languages = choose_languages(("en", "es"), options.languages, file.name)
        case _:
            raise _refusal(file, "it is not a dict of pairs followed by two word lists")

    def row(number: int, entry: object) -> Row:
        match entry:
            case [str(english), str(spanish)]:
                sides = _MARKS.sub("", english), _MARKS.sub("", spanish)
                return number, (sides[source], sides[target])
        return number, Reason.MALFORMED

    rows = (row(number, entry) for number, entry in enumerate(entries.values(), 1))
    return Reading((file.name,), "DLStudio archive", encoding, languages, rows)


def _handler(opcode: pickletools.OpcodeInfo) -> Callable[[Any], None]:
    standard = pickle._Unpickler.dispatch[ord(opcode.code)]

    def refuse(_: object) -> NoReturn:
        raise pickle.UnpicklingError(f"it holds more than containers and text: {opcode.name}")

    def as_list(unpickler: Any) -> None:
        # A tuple could be a dict's key, and hashing a deeply nested one crashes Python.
        standard(unpickler)
        unpickler.stack[-1] = list(unpickler.stack[-1])

    if not _PLAIN_OPCODE.fullmatch(opcode.name):
        return refuse
    return as_list if "TUPLE" in opcode.name else standard


class _PlainUnpickler(pickle._Unpickler):
    """The pure-Python unpickler, since only there can instructions be taken away."""

    dispatch = {ord(opcode.code): _handler(opcode) for opcode in pickletools.opcodes}  # noqa: RUF012


def _unpickle(file: File, encoding: str) -> object:
    data = file.start(MAX_ARCHIVE_BYTES + 1)
    if len(data) > MAX_ARCHIVE_BYTES:
        raise _refusal(file, f"it unpacks to more than the limit of {MAX_ARCHIVE_BYTES:,} bytes")
    try:
        return _PlainUnpickler(io.BytesIO(data), encoding=encoding).load()
    except pickle.UnpicklingError as error:
        raise _refusal(file, str(error)) from None
    except (EOFError, ValueError, TypeError, AttributeError, LookupError, struct.error):
        raise _refusal(file, "it is damaged, or not a pickle") from None


def _refusal(file: File, why: str) -> UserError:
    return UserError(
        f"{file.name} is not a DLStudio archive ({why}). Nothing in it was run.\n"
        "Fetch it again, or give the pairs as a tab-separated file."
    )
