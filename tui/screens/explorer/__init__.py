"""The attention explorer, and the figures and screen furniture that the lessons share with it."""

from tui.screens.explorer.screen import ExplorerScreen

__all__ = ["ExplorerScreen"]
