"""The workbench's themes: dark, light, high contrast for projectors, and one for NO_COLOR."""

from contextlib import suppress
from dataclasses import replace

from textual.theme import BUILTIN_THEMES, Theme

from engine.system.paths import cache_folder

_COLOURS = {  # background, panel, text, lines, primary, accent, success, error
    "dark": "#0f141b #1b2430 #dde3ea #44536a #56b4e9 #e6a830 #2fc79b #ff7b72",
    "light": "#ffffff #e7ecf2 #14181d #93a1b3 #0065a0 #a34700 #007a59 #b3261e",
    "high-contrast": "#000000 #000000 #ffffff #ffffff #ffe100 #5fd7ff #5fffaf #ff8787",
}


def _theme(name: str) -> Theme:
    background, panel, text, line, primary, accent, success, error = _COLOURS[name].split()
    variables = {
        **dict.fromkeys(("border", "footer-key-foreground", "block-cursor-background"), primary),
        **dict.fromkeys(("border-blurred", "scrollbar"), line),
        **dict.fromkeys(("block-cursor-foreground", "scrollbar-background"), background),
        "footer-background": panel,
    }
    theme = Theme(name, primary, secondary=primary, warning=accent, accent=accent, error=error)
    theme = replace(theme, success=success, foreground=text, panel=panel, variables=variables)
    return replace(theme, background=background, surface=background, dark=name != "light")


THEMES = [_theme(name) for name in _COLOURS]

# For NO_COLOR. With no colours to tell them by, cursors and selections are reversed.
_CURSORS = ("input-cursor", "block-cursor", "button-focus")
COLOURLESS = replace(
    BUILTIN_THEMES["ansi-dark"],
    name="colourless",
    variables=BUILTIN_THEMES["ansi-dark"].variables
    | {f"{cursor}-text-style": "reverse" for cursor in _CURSORS},
)


def remembered_theme() -> str:
    """The one that was chosen last, or else the first."""
    with suppress(OSError, ValueError):
        if (name := (cache_folder() / "theme").read_text().strip()) in _COLOURS:
            return name
    return THEMES[0].name


def remember_theme(name: str) -> None:
    with suppress(OSError):  # the theme still applies to this sitting
        cache_folder().mkdir(parents=True, exist_ok=True)
        (cache_folder() / "theme").write_text(name)
