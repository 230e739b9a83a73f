"""Users' text stays text: nothing typed, read or generated reaches the terminal as a command."""

_CONTROLS = [*range(0x20), *range(0x7F, 0xA0)]
_SEPARATORS = [0x2028, 0x2029]
_DIRECTION_OVERRIDES = [*range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_SURROGATES = range(0xD800, 0xE000)

_VISIBLE = {
    **{code: f"\\x{code:02x}" for code in _CONTROLS},
    **{code: f"\\u{code:04x}" for code in (*_SEPARATORS, *_DIRECTION_OVERRIDES)},
    **dict.fromkeys(_SURROGATES, "\ufffd"),
    ord("\t"): " ",
}


def printable(text: str) -> str:
    """One line of text with its control characters spelled out, as in `\\x1b`."""
    return text.translate(_VISIBLE)


def printable_lines(text: str) -> str:
    """The same, for text whose line breaks are meant."""
    return "\n".join(map(printable, text.split("\n")))
