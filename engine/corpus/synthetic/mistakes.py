"""Mistakes in a grammar or its lexicon, worded for whoever is editing the files."""

import difflib
from collections.abc import Mapping

from engine.errors import UserError


class GrammarError(UserError):
    """A mistake in a grammar. `demo_pairs` adds the folder's name to the message."""


def defined[T](table: Mapping[str, T], name: str, heading: str) -> T:
    """The entry that a rule or a word refers to, which the TOML has under `heading`."""
    if name not in table:
        close = difflib.get_close_matches(name, table, n=1)
        remedy = f"Did you mean '{close[0]}'?" if close else "Add it there."
        raise GrammarError(f"'{name}' is used, but is not under [{heading}]. {remedy}")
    return table[name]
