"""The lessons' text, a teacher's copies of it, and the screen."""

import inspect
import pkgutil
import subprocess
import sys
import textwrap

import pytest

from engine.errors import UserError
from tui.cli.lessons import lessons
from tui.render.canvas import Canvas
from tui.screens.lessons.pages import reading
from tui.screens.lessons.screen import LessonsScreen
from tui.screens.lessons.texts import FILES, read_lesson, source_of


@pytest.mark.parametrize("number", range(1, len(FILES) + 1))
def test_each_lesson_names_real_functions_and_shows_their_code(number):
    names = read_lesson(number, None).functions
    assert names
    for name in names:
        function = inspect.unwrap(pkgutil.resolve_name(name))
        assert textwrap.dedent(inspect.getsource(function)).rstrip().endswith(source_of(name).code)


@pytest.mark.parametrize(
    "name", ["engine.model", "engine.nothing.f", "engine.model.tokens.nothing"]
)
def test_a_name_that_is_no_function_has_no_source(name):
    assert source_of(name) is None


@pytest.mark.parametrize("number", range(1, len(FILES) + 1))
def test_each_first_paragraph_fits_over_its_figure_at_80_columns(number):
    page = reading(number, read_lesson(number, None), Canvas(76, 3))
    assert "" in [line.plain.strip() for line in page.lines[:4]]


def test_the_screens_load_without_torch():
    modules = "tui.app, tui.screens.explorer.screen, tui.screens.lessons.screen"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_copying_the_lessons_again_keeps_a_teachers_edits(tmp_path, capsys):
    lessons(copy_to=tmp_path)
    (tmp_path / FILES[0]).write_text("# Mine")
    (tmp_path / FILES[1]).unlink()
    lessons(copy_to=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == FILES
    assert read_lesson(1, tmp_path).title == "Mine"
    assert f"Copied 1 of {len(FILES)}" in capsys.readouterr().out


def test_a_folder_without_lessons_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTENTUI_LESSONS", "")
    with pytest.raises(UserError, match="--copy-to"):
        lessons(source=tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_lesson_reads_the_same_however_an_editor_saved_it(tmp_path, encoding):
    (tmp_path / FILES[2]).write_bytes("# Atención\r\n\r\nEl niño mira.\r\n".encode(encoding))
    assert read_lesson(3, tmp_path) == ("Atención", "El niño mira.")
    assert read_lesson(4, tmp_path) == read_lesson(4, None)


def test_a_teachers_edit_shows_on_returning_to_its_page(drive, untrained, tmp_path, monkeypatch):
    monkeypatch.setenv("ATTENTUI_LESSONS", str(tmp_path))

    async def script(driver):
        assert "never sees letters" in driver.text
        (tmp_path / FILES[0]).write_text("# Mine [/]\n\nSee `engine.model.tokens.as_mask`.")
        await driver.press("pagedown", "pageup")
        assert "1. Mine [/]" in driver.text and "See engine" in driver.text
        await driver.press("tab", "tab")
        assert "def as_mask(" in driver.text
        await driver.pilot.click("#tabs", offset=(driver.lines[0].index("3"), 0))
        await driver.until(lambda: driver.screen.number == 3)

    drive(LessonsScreen, untrained("plain"), "", script)


def test_the_figures_follow_the_sentence_and_the_last_starts_the_experiment(drive, trained):
    async def script(driver):
        started = []
        driver.app.action_experiment = lambda: started.append(driver.screen.number)
        before = []
        for number in "12345678":
            await driver.press(number, "right", "enter")
            before.append(driver.screen.figure.figure.text.plain)
        assert started == [8]
        await driver.type("My sister sees a dog.")
        for number, old in zip("12345678", before, strict=True):
            await driver.press(number, "right")
            assert driver.screen.figure.figure.text.plain not in ("", old)
        assert started == [8]

    drive(LessonsScreen, str(trained("preln").path), "", script)
