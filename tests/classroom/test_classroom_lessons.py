"""The lessons' text, a teacher's copies of it, and the screen."""

import inspect
import pkgutil
import subprocess
import sys
import textwrap

import pytest

from engine.errors import UserError
from tui.app import Workbench
from tui.cli.lessons import lessons
from tui.render.canvas import Canvas
from tui.screens.explorer.screen import ExplorerScreen
from tui.screens.lessons.pages import reading
from tui.screens.lessons.screen import LessonsScreen
from tui.screens.lessons.texts import FILES, read_lesson, source_of


@pytest.mark.parametrize("number", range(len(FILES)))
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


@pytest.mark.parametrize("number", range(len(FILES)))
def test_each_first_paragraph_fits_over_its_figure_at_80_columns(number):
    page = reading(number, read_lesson(number, None), Canvas(76, 3))
    assert "" in [line.plain.strip() for line in page.lines[:4]]


@pytest.mark.parametrize("number", range(len(FILES)))
def test_each_lesson_ends_with_a_question_that_fits_over_its_figure(number):
    lesson = read_lesson(number, None)
    assert "?" in lesson.question and lesson.body.endswith(lesson.question)
    assert len(reading(number, lesson._replace(body=lesson.question), Canvas(76, 3)).lines) <= 3


def test_the_screens_load_without_torch():
    modules = "tui.app, tui.screens.explorer.screen, tui.screens.lessons.screen"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_copying_the_lessons_again_keeps_a_teachers_edits(tmp_path, capsys):
    lessons(copy_to=tmp_path)
    (tmp_path / FILES[0]).write_text("# Mine")
    (tmp_path / FILES[1]).unlink()
    lessons(copy_to=tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == set(FILES)
    assert read_lesson(0, tmp_path).title == "Mine"
    assert f"Copied 1 of {len(FILES)}" in capsys.readouterr().out


def test_a_folder_without_lessons_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTENTUI_LESSONS", "")
    with pytest.raises(UserError, match="--copy-to"):
        lessons(source=tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_lesson_reads_the_same_however_an_editor_saved_it(tmp_path, encoding):
    (tmp_path / FILES[3]).write_bytes("# Atención\r\n\r\nEl niño mira.\r\n".encode(encoding))
    assert read_lesson(3, tmp_path) == ("Atención", "El niño mira.")
    assert read_lesson(4, tmp_path) == read_lesson(4, None)


def test_a_teachers_edit_shows_on_returning_to_its_page(drive, untrained, tmp_path, monkeypatch):
    monkeypatch.setenv("ATTENTUI_LESSONS", str(tmp_path))

    async def script(driver):
        await driver.press("1")
        assert "never sees letters" in driver.text
        (tmp_path / FILES[1]).write_text("# Mine [/]\n\nSee `engine.model.tokens.as_mask`.")
        await driver.press("pagedown", "pageup")
        assert "1. Mine [/]" in driver.text and "See engine" in driver.text
        await driver.press("tab", "tab")
        assert "def as_mask(" in driver.text
        await driver.pilot.click("#tabs", offset=(driver.lines[0].index("3"), 0))
        await driver.until(lambda: driver.screen.number == 3)
        await driver.pilot.click("#tabs", offset=(driver.lines[1].index("Logits"), 1))
        await driver.until(lambda: driver.screen.number == 10)

    drive(LessonsScreen, untrained("plain"), "", script)


def test_the_figures_follow_the_sentence_and_one_starts_the_experiment(drive, trained):
    async def figures(driver):
        found = []
        for key in [*"123456789", "plus"]:
            await driver.press(key, "right", "enter")
            found.append(driver.screen.figure.figure.text.plain)
        return found

    async def script(driver):
        started = []
        driver.app.action_experiment = lambda _: started.append(driver.screen.number)
        before = await figures(driver)
        assert started == [8]
        await driver.type("My sister sees a dog.")
        after = await figures(driver)
        same = [n for n, pair in enumerate(zip(before, after, strict=True), 1) if len({*pair}) == 1]
        assert all(after) and same in ([], [2])  # Enter in lesson 2 shows the waves alone

    drive(LessonsScreen, str(trained("preln").path), "", script)


def test_enter_on_a_block_opens_its_lesson_and_zero_comes_back(drive, untrained):
    async def script(driver):
        assert all(name in "".join(driver.lines[:2]) for name in ("0 Overview", "9 Feed-forward"))
        await driver.press(*["down"] * 4, "enter")
        assert "9. The feed-forward" in driver.text
        await driver.press("question_mark")
        assert "Compare the first numbers" in driver.text and "units on" in driver.text
        await driver.press("0")
        assert "block 5 of 17" in driver.text and "The encoder reads" in driver.text

    drive(LessonsScreen, untrained("plain"), "", script)


def test_help_lists_this_screens_keys_and_a_command_is_obeyed(drive, untrained):
    async def script(driver):
        await driver.press("f1")
        assert "Next lesson" in driver.text and "At the prompt" not in driver.text
        await driver.press("escape")
        await driver.type("/nonsense")
        assert driver.screen.question.text == "I want the red book." in driver.lines[2]
        await driver.type(f"/model {untrained('second', arch='fg')}")
        await driver.until(lambda: "second, FG" in driver.text)
        await driver.type("/attention My brother")
        await driver.until(lambda: isinstance(driver.app.screen, ExplorerScreen))
        assert driver.app.screen.question.text == "My brother"
        await driver.press("f1")
        assert "Switch the head off" in driver.text and "Next lesson" not in driver.text

    drive(LessonsScreen, untrained("plain"), "", script)


def test_a_figure_is_saved_under_the_name_that_is_typed(drive, untrained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def script(driver):
        await driver.choose("ctrl+s", "slide.svg")
        await driver.choose("ctrl+s", "notes")
        assert (tmp_path / "slide.svg").read_text().startswith("<svg")
        assert "ENCODER" in (tmp_path / "notes.txt").read_text()

    drive(LessonsScreen, untrained("plain"), "", script)


def test_the_theme_is_remembered(drive, untrained, tmp_path, monkeypatch):
    monkeypatch.setenv("ATTENTUI_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert Workbench().theme == "dark"
    drive(LessonsScreen, untrained("plain"), "", lambda driver: driver.type("/theme light"))
    assert Workbench().theme == "light"
