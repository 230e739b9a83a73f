"""The workbench's themes: dark, light, high contrast for projectors, and one for NO_COLOR."""

from dataclasses import replace

from textual.theme import BUILTIN_THEMES, Theme


def _theme(
    name: str, *, dark: bool, paper: str, panel: str, ink: str, line: str, hues: str
) -> Theme:
    primary, accent, success, error = hues.split()
    return Theme(
        name,
        primary=primary,
        secondary=primary,
        accent=accent,
        warning=accent,
        success=success,
        error=error,
        foreground=ink,
        background=paper,
        surface=paper,
        panel=panel,
        dark=dark,
        variables={
            "border": primary,
            "border-blurred": line,
            "footer-background": panel,
            "footer-key-foreground": primary,
            "block-cursor-foreground": paper,
            "block-cursor-background": primary,
            "scrollbar": line,
            "scrollbar-background": paper,
        },
    )


THEMES = (
    _theme(
        "dark",
        dark=True,
        paper="#0f141b",
        panel="#1b2430",
        ink="#dde3ea",
        line="#44536a",
        hues="#56b4e9 #e6a830 #2fc79b #ff7b72",
    ),
    _theme(
        "light",
        dark=False,
        paper="#ffffff",
        panel="#e7ecf2",
        ink="#14181d",
        line="#93a1b3",
        hues="#0065a0 #a34700 #007a59 #b3261e",
    ),
    _theme(
        "high-contrast",
        dark=True,
        paper="#000000",
        panel="#000000",
        ink="#ffffff",
        line="#ffffff",
        hues="#ffe100 #5fd7ff #5fffaf #ff8787",
    ),
)

# For NO_COLOR. With no colours to tell them by, cursors and selections are reversed.
_CURSORS = ("input-cursor", "block-cursor", "button-focus")
COLOURLESS = replace(
    BUILTIN_THEMES["ansi-dark"],
    name="colourless",
    variables=BUILTIN_THEMES["ansi-dark"].variables
    | {f"{cursor}-text-style": "reverse" for cursor in _CURSORS},
)
