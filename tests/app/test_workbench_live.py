"""The app under Textual's pilot, with real models and a real worker."""

import re
import shutil

from workbench_scripts import enter, piloted, until

from engine.runs import list_runs, registry
from tui.app import Workbench
from tui.compat import screen_text


@piloted
async def test_a_run_started_in_the_form_answers_while_it_trains():
    async with (app := Workbench()).run_test(size=(100, 60)) as pilot:
        await pilot.press("f2")
        await until(pilot, "Architecture")
        app.screen.query_one("#preset").value = "tiny"
        app.screen.query_one("#set").value = "threads=1 device=cpu minutes=10"
        await pilot.press("enter")
        await until(pilot, "Translate with preln-1")
        await enter(pilot, "The dog is red.")
        await until(pilot, "Waiting for the first weights")
        await until(pilot, "preln-1, step ")
        (run,) = list_runs()
        assert run.status().state == "training"

        await pilot.press("alt+p")
        await until(pilot, "paused")
        step = run.status().step
        await enter(pilot, "The cat is old.")
        await until(pilot, lambda: not app.main.repl.busy)
        assert re.findall(r"preln-1, step (\d+)", screen_text(app.screen))[-1] == str(step)
        await enter(pilot, "/resume")
        await until(pilot, lambda: run.status().step > step)
    assert run.status().state == "training"


@piloted
async def test_the_repl_shows_what_the_model_computes(trained, tmp_path, monkeypatch):
    from engine import load

    preln, fg = trained("preln"), trained("fg")
    shutil.copy(fg.weights(), tmp_path / "model.safetensors")
    monkeypatch.setattr(registry, "pretrained_folder", lambda: tmp_path)
    line = "The old dog eats bread."
    own, other = (re.escape(load(run.path).translate(line).text) for run in (preln, fg))

    async with (app := Workbench([preln])).run_test(size=(120, 60)) as pilot:

        async def answer(line):
            await pilot.press("ctrl+l")
            await enter(pilot, line)
            await until(
                pilot, lambda: not app.main.repl.busy and "\n│  " in screen_text(app.screen)
            )
            return screen_text(app.screen)

        await until(pilot, "finished")
        plain = await answer(line)
        assert re.search(rf"{own} +preln, step \d+.*\n│ +{other} +pretrained", plain)
        assert "The old dog eats bread ." in plain

        await enter(pilot, "/head 9")
        await until(pilot, "/head takes a number from 1 to 2, or mean.")
        await pilot.press("ctrl+l")
        await enter(pilot, "/layer 2")
        await until(pilot, lambda: "layer 2" in screen_text(app.screen) and not app.main.repl.busy)
        assert re.findall("[·░▒▓█]{3,}", screen_text(app.screen)) != re.findall(
            "[·░▒▓█]{3,}", plain
        )

        assert re.search(r"El \d+%  perro \d+%", await answer("The dog. => El perro."))
        assert "knows little of these words" in await answer("Quantum chromodynamics.")

        await pilot.press("ctrl+n")
        await until(pilot, "pretrained, step ")
