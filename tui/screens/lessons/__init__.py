"""Eight lessons, each a Markdown file and a figure computed from the selected model."""

from tui.screens.lessons.screen import LessonsScreen

__all__ = ["LessonsScreen"]
