"""Each screen as text, in shades rather than colours. `--snapshot-update` records them anew."""

import pytest
import torch

from tui.screens.explorer.screen import ExplorerScreen
from tui.screens.lessons.screen import LessonsScreen
from tui.screens.lessons.texts import FILES

SIZES = {"80x24": (80, 24), "160x48": (160, 48), "40x12": (40, 12)}
SOURCE, TARGET = "I want the red book.", "Quiero el libro rojo."


@pytest.fixture(autouse=True)
def steady(tmp_path, monkeypatch):
    """Doubles, so that no CPU's rounding reaches a digit; and text that no edit will change."""
    for name in FILES:
        (tmp_path / name).write_text("The lesson's **text**.")
    monkeypatch.setenv("ATTENTUI_LESSONS", str(tmp_path))
    monkeypatch.setenv("NO_COLOR", "1")
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def picture(driver):
    return "\n".join(driver.lines[:-1])  # the footer also lists the workbench's own keys


@pytest.mark.parametrize("size", SIZES)
def test_explorer(drive, untrained, snapshot, size):
    async def script(driver):
        driver.screen.other_model = untrained("second", arch="fg")
        await driver.press("right")
        for key in "156" if size == "160x48" else "123456":
            await driver.press(key)
            assert picture(driver) == snapshot(name=key)

    drive(ExplorerScreen, untrained("first"), f"{SOURCE} => {TARGET}", script, SIZES[size])


@pytest.mark.parametrize("size", SIZES)
def test_lessons(drive, untrained, snapshot, size):
    async def script(driver):
        for key in [*"0123456789", "plus"]:
            await driver.press(key, "right")
            assert picture(driver) == snapshot(name=key)

    drive(LessonsScreen, untrained("first"), f"{SOURCE} => {TARGET}", script, SIZES[size])
