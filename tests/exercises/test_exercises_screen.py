"""The screen, over a real folder and a real worker."""

import asyncio

import pytest
from eager_tasks import run_eagerly
from exercise_answers import HEAD, RIGHT, spoiled, write

from engine.exercises import own_model
from engine.exercises.folder import EXERCISES, FOLDER_VARIABLE
from tui.app import Workbench
from tui.compat import screen_text

FIRST = EXERCISES["01_attention"]


@pytest.fixture
def sitting(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "ana"))

    def sit(script, size=(80, 24), **options):
        async def run():
            app = Workbench(start="exercises", **options)
            async with app.run_test(size=size) as pilot:

                async def see(*texts):
                    async with asyncio.timeout(120):
                        while not all(text in screen_text(app.screen) for text in texts):
                            await asyncio.sleep(0.1)
                    return screen_text(app.screen)

                await script(pilot.press, see)

        run_eagerly(run())

    return sit


def test_saves_are_checked_and_progress_is_kept(sitting, tmp_path):
    folder = tmp_path / "ana"

    async def first(press, see):
        assert "Hint 1" not in await see("Not written yet", "our attention", "0 of 10 pass")
        await see("> I want the red book.", "╮╭─ The bundled model")  # it has its stylesheet
        await press("question_mark")
        assert "Hint 2" not in await see("Hint 1 of 3")
        write(folder, spoiled("01", "dim=-1", "dim=-2"))
        await see("wrong axis", "x Attention", "your attention")

        # As vim saves: the old file is moved away, and a new one takes its name.
        (folder / FIRST.file).rename(folder / f"{FIRST.file}~")
        (folder / FIRST.file).write_text(HEAD + RIGHT[FIRST.name])
        await see("Passed.", "1 of 10 pass")

        write(folder, spoiled("02", "    return", "    print('\\x1b[2J[/]')\n    1 / 0 #"))
        await see("02_causal_mask.py", "ZeroDivisionError", "\\x1b[2J[/]", "waiting for your code")
        await press("pageup", *"Hello.", "enter")
        assert "our attention" not in (await see("Hello .", "Passed.")).replace("your", "")
        await press("ctrl+t", "tab")
        await see("Scaled dot-product attention")

    async def second(press, see):
        screen = await see("+ Attention", "x Mask", "Passed.", "Hint 1 of 3", "your attention")
        assert "Hint 2" not in screen and "Scaled dot-product attention" in screen

    sitting(first)
    sitting(second, size=(150, 40), ascii_only=True)
    assert not (tmp_path / "ana" / "__pycache__").exists()


@pytest.mark.slow
def test_one_key_trains_their_model(sitting, tmp_path, monkeypatch, runs_dir):
    write(tmp_path / "ana", RIGHT)
    quick = {"steps": 3, "batch_tokens": 64, "dev_pairs": 2, "encoder_layers": 1}
    monkeypatch.setattr(own_model, "RECIPE", own_model.RECIPE | quick)

    async def script(press, see):
        await see("10 of 10 pass", "your attention")
        await press("ctrl+t")
        await see("own-1", "finished", "step 3 of 3", "✓ Your model", "all your own", "yours")
        await press("escape")
        await see("Translate with own-1")

    sitting(script)
    assert (runs_dir / "own-1" / "parts.py").is_file()
