"""The app under Textual's pilot, on scripted run folders."""

from pathlib import Path

import pytest
from msgspec.structs import replace
from textual import events
from workbench_scripts import SOURCE, TARGET, enter, piloted, scripted_run, until

from engine.errors import UserError
from engine.runs import Status, list_runs
from engine.system.files import write_json
from tui.commands import COMMANDS, parse
from tui.compat import screen_text


@piloted
async def test_every_command_has_a_key_a_palette_entry_and_a_line_in_the_manual(scripted_app):
    manual = (Path(__file__).parents[2] / "docs" / "workbench.md").read_text()
    async with (app := scripted_app()).run_test():
        listed = [entry.help for entry in app.get_system_commands(app.screen)]
        owners = {"app": app, "main": app.main, "repl": app.main.repl}
        for name, command in COMMANDS.items():
            assert f"'{name}'" in app.screen.active_bindings[command.key].binding.action
            assert any(command.usage in entry for entry in listed)
            assert parse(f"/{name}") == (command, "")
            assert callable(getattr(owners[command.owner], f"do_{name}"))
            assert f"| {command.key_name} | `/{name}" in manual


def test_a_mistyped_command_gets_a_suggestion():
    assert parse("/be 2") == (COMMANDS["beam"], "2")
    with pytest.raises(UserError, match="Did you mean /pause"):
        parse("/puase")


@piloted
async def test_a_ten_word_map_fits_at_80x24_because_the_plots_shrink(scripted_app, runs_dir):
    app = scripted_app(scripted_run(runs_dir, "a", arch="fg"), scripted_run(runs_dir, "b"))
    async with app.run_test() as pilot:
        await until(pilot, "quick: d=128")
        tall = app.main.query_one("#loss").size.height
        await enter(pilot, SOURCE)

        def rows():
            return [
                line.split()[1] for line in screen_text(app.screen).split("\n") if "███" in line
            ]

        await until(pilot, lambda: rows() == TARGET.split())
        assert f"> {SOURCE}" in screen_text(app.screen)
        assert app.main.query_one("#loss").size.height < tall


@piloted
async def test_a_dead_run_and_a_failed_one_say_so(scripted_app, runs_dir):
    dead = scripted_run(runs_dir, "killed")
    dead.write_status(Status(state="training", step=7))
    failed = scripted_run(runs_dir, "broken", state="failed", message="The disk is full.")
    async with (app := scripted_app(dead, failed)).run_test() as pilot:
        await until(pilot, "The disk is full.")
        assert "killed  dead" in screen_text(app.screen)
        assert "training" not in screen_text(app.screen)


@piloted
async def test_a_corpus_s_notes_are_shown_whole_and_once(scripted_app, runs_dir):
    notes = ["Left out 12 pairs that " + "are very long and " * 8 + "so on.", "Read as cp1252."]
    runs = [scripted_run(runs_dir, name) for name in "ab"]
    async with (app := scripted_app(*runs)).run_test() as pilot:
        await until(pilot, "finished")
        for run in runs:  # as a worker does, once it has read the corpus
            write_json(run.corpus_file, replace(run.corpus(), notes=notes))
        await until(pilot, notes[1])
        await pilot.press("ctrl+n")
        await until(pilot, "Translate with a")
        words = " ".join(screen_text(app.screen).replace("│", "").split())
        assert [words.count(note) for note in notes] == [1, 1]


@piloted
async def test_a_card_that_was_passed_over_is_named_once(scripted_app, runs_dir):
    notice = "The A100 cannot be used: this torch is the CPU-only build.\npip install torch"
    runs = [scripted_run(runs_dir, name, state="training", device_notice=notice) for name in "ab"]
    async with (app := scripted_app(*runs)).run_test() as pilot:
        await until(pilot, "pip install torch")
        assert screen_text(app.screen).count("The A100 cannot be used") == 1


@piloted
async def test_a_history_cut_back_by_a_resume_is_drawn_again(scripted_app, runs_dir):
    run = scripted_run(runs_dir, "a")
    async with (app := scripted_app(run)).run_test() as pilot:
        await until(pilot, " 400│")
        lines = run.metrics_file.read_text().splitlines(keepends=True)
        run.metrics_file.write_text("".join(lines[:120]))
        run.write_status(Status(state="stopped", step=120))
        await until(pilot, " 120│")
        assert " 400│" not in screen_text(app.screen)


@piloted
async def test_markup_and_escape_bytes_are_shown_as_text(scripted_app, runs_dir):
    run = scripted_run(runs_dir, "[bold]\x1b]0;", state="failed", message="[/] \x1b[2J")
    async with (app := scripted_app(run)).run_test(size=(100, 40)) as pilot:
        await until(pilot, "Translate with [bold]\\x1b]0;")
        app.post_message(events.Paste("[/ \x1b[31m"))
        await until(pilot, "[/ \\x1b[31m")
        await enter(pilot, "/[/]")
        await until(pilot, "There is no command /[/].")
        for key, shown in (("f3", "[/] \\x1b[2J"), ("f6", "LATEST"), ("escape", "[/] \\x1b[2J")):
            await pilot.press(key)
            await until(pilot, shown)
            assert "[bold]\\x1b]0;" in screen_text(app.screen)
            assert "\x1b" not in screen_text(app.screen)


@pytest.mark.parametrize("size", [(80, 24), (40, 12)])
@piloted
async def test_ascii_makes_every_screen_7_bit(scripted_app, runs_dir, size):
    app = scripted_app(scripted_run(runs_dir, "a"), ascii_only=True)
    async with app.run_test(size=size) as pilot:
        await until(pilot, "finished")
        await enter(pilot, SOURCE)
        await until(pilot, "@@@")
        assert screen_text(app.screen).isascii()
        screens = {"f1": "Help", "f2": "Corpus", "f3": "Runs", "f6": "LATEST", "f7": "encoder 1"}
        for key, shown in (screens | {"ctrl+p": "/attention"}).items():
            await pilot.press(key)
            await until(pilot, shown)
            assert screen_text(app.screen).isascii()
            await pilot.press("escape")


@piloted
async def test_each_line_of_a_paste_is_translated_and_none_is_a_command(scripted_app, runs_dir):
    async with (app := scripted_app()).run_test(size=(80, 60)) as pilot:
        app.post_message(events.Paste("One.\r\n\r\n/quit\r\nThree."))
        await until(pilot, lambda: screen_text(app.screen).count(TARGET) == 3)
        await pilot.press("up", "up", "up")
        assert app.main.repl.prompt.value == "One."


@piloted
async def test_saving_never_overwrites(scripted_app):
    Path("map-Hello.txt").write_text("mine")
    async with scripted_app().run_test() as pilot:
        await enter(pilot, "Hello.")
        await until(pilot, TARGET)
        for line in ("/screenshot txt", "/screenshot", "/save", "/save svg"):
            await enter(pilot, line)
        await until(pilot, lambda: len(list(Path().iterdir())) == 5)
    assert Path("map-Hello.txt").read_text() == "mine"
    for name in ("map-Hello-2.txt", "map-Hello.svg", "attentui.txt", "attentui.svg"):
        assert "███" in Path(name).read_text()


@piloted
async def test_a_pane_fills_the_screen_and_typing_brings_the_prompt_back(scripted_app, runs_dir):
    async with (app := scripted_app(scripted_run(runs_dir, "a"))).run_test() as pilot:
        await until(pilot, "finished")
        await enter(pilot, "/zoom loss")
        await until(pilot, lambda: app.main.query_one("#loss").outer_size == (80, 23))
        await pilot.press("alt+g")
        await until(pilot, "Loss, log")
        await pilot.press("H", "i")
        await until(pilot, "> Hi")


@piloted
async def test_a_key_in_the_bottom_line_can_be_clicked(scripted_app):
    async with (app := scripted_app()).run_test() as pilot:
        await until(pilot, "F3 Runs")
        await pilot.click(offset=(screen_text(app.screen).split("\n")[-1].index("Runs"), 23))
        await until(pilot, "None yet")


@piloted
async def test_screens_can_be_changed_faster_than_they_open(scripted_app, runs_dir):
    async with (app := scripted_app(scripted_run(runs_dir, "a"))).run_test() as pilot:
        await until(pilot, "finished")
        for key in ("f5", "f4", "f3", "f6"):
            app.post_message(events.Key(key, None))
        await until(pilot, "LATEST")
        assert len(app.screen_stack) == 2


@piloted
async def test_pins_are_kept_in_the_run(scripted_app, runs_dir):
    run = scripted_run(runs_dir, "a")
    async with scripted_app(run).run_test() as pilot:
        await until(pilot, "finished")
        await enter(pilot, "A cat. => Un gato.")
        await pilot.press("alt+i")
        await until(pilot, lambda: run.pins() == [SOURCE, "A cat."])
        await enter(pilot, "/unpin 1")
        await until(pilot, lambda: run.pins() == ["A cat."])


@piloted
async def test_a_replay_is_labelled_and_runs_to_the_end(scripted_app, runs_dir):
    async with (app := scripted_app(scripted_run(runs_dir, "a", seconds=2.0))).run_test() as pilot:
        await until(pilot, "finished")
        await pilot.press("f9")
        await until(pilot, "step 400/400")
        assert "REPLAY" in screen_text(app.screen)
        assert TARGET in screen_text(app.screen)
        await pilot.press("home")
        await until(pilot, "step 50/400")
        assert TARGET not in screen_text(app.screen)


@piloted
async def test_the_runs_list_opens_marked_runs_and_deletes_only_on_a_yes(scripted_app, runs_dir):
    first, second, third = (scripted_run(runs_dir, name) for name in ("one", "two", "three"))
    async with (app := scripted_app()).run_test() as pilot:
        await until(pilot, "Translate with three")
        await pilot.press("f3")
        await until(pilot, " two ")
        for answer in "ny":
            assert third.path.exists()
            await pilot.press("d")
            await until(pilot, "Delete three,")
            await pilot.press(answer)
        await until(pilot, lambda: "three" not in screen_text(app.screen))
        await pilot.press("space", "down", "enter")
        await until(pilot, "Translate with one")
        assert app.main.runs == [second, first]


@piloted
async def test_the_form_refuses_a_bad_setting_or_corpus_and_makes_no_run(scripted_app):
    async with (app := scripted_app()).run_test() as pilot:
        await pilot.press("f2")
        await until(pilot, "Architecture")
        app.screen.query_one("#set").value = "d_modle=8"
        await pilot.press("enter")
        await until(pilot, "Did you mean d_model?")
        Path("empty.tsv").touch()
        app.screen.query_one("#set").value = ""
        app.screen.query_one("#data").value = "empty.tsv"
        await until(pilot, lambda: screen_text(app.screen).count("empty.tsv") > 1)
        await pilot.press("enter")
        await until(pilot, "The corpus could not be read")
    assert not list_runs()
