"""Published models in the app: small random ones, and a stand-in for the Hub."""

import http.server
import re
import threading

import psutil
import pytest
from published import conftest, test_published_download
from workbench_scripts import enter, piloted, scripted_run, until

import engine
from engine.analysis import live_model
from engine.analysis.probes import beam_trace
from engine.analysis.questions import EXAMPLE, Question, analyse
from engine.importers.cache import converted
from engine.runs import list_runs
from tui.app import Workbench
from tui.cli.workbench import find_models
from tui.compat import screen_text
from tui.render.canvas import Canvas
from tui.screens.lessons.figures import figure_module
from tui.screens.lessons.texts import FILES
from tui.services.models import ModelService

published, t5_small = conftest.published, conftest.t5_small
BIG = "Helsinki-NLP/opus-mt-tc-big-en-es"


class Hub(test_published_download.Hub):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.command == "GET" and self.path.endswith("model.safetensors"):
            self.server.stalled.set()
            self.server.flowing.wait(60)
        self.path = self.path.replace(BIG, "own/model")
        super().do_GET()


@pytest.fixture
def hub(published, tmp_path, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.breaks, server.fetched, server.asked = (
            published("opus"),
            False,
            [],
            [],
        )
        server.stalled, server.flowing = threading.Event(), threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        yield server
        server.flowing.set()
        server.shutdown()


def fetchers():
    return [p for p in psutil.Process().children() if "tui.services.fetching" in p.cmdline()]


@piloted
@pytest.mark.slow
async def test_opus_mt_is_offered_can_be_declined_or_cancelled_and_is_then_listed(hub):
    async with (app := Workbench()).run_test(size=(80, 24)) as pilot:
        await until(pilot, "the way to translate general English")
        await pilot.press("ctrl+o", *"English to Spanish")
        await until(pilot, "Open English to Spanish")
        assert "OPUS-MT en-es" in screen_text(app.screen) and not hub.asked
        await pilot.press("enter")
        await until(pilot, f"Download hf:{BIG}?")
        assert re.search(r"Size: 0\.\d MB.*\n.*Licence: not stated", screen_text(app.screen))
        await pilot.press("n")
        await until(pilot, lambda: app.screen is app.main)
        assert not hub.fetched

        await enter(pilot, f"/model hf:{BIG}")
        await until(pilot, "Download (y)")
        await pilot.press("y")
        await until(pilot, hub.stalled.is_set)
        assert fetchers()
        await pilot.press("escape")
        await until(pilot, lambda: app.screen is app.main and not fetchers())
        await enter(pilot, "/model hf:no/such")
        await until(pilot, "The Hub has no model no/such")
        assert app.main.model == "pretrained"

        hub.flowing.set()
        await enter(pilot, f"/model hf:{BIG}")
        await until(pilot, "Download (y)")
        await pilot.press("y")
        await until(pilot, "Translate with opus-mt-tc-big-en-es")

    hub.asked.clear()
    async with (app := Workbench()).run_test(size=(80, 24)) as pilot:
        await pilot.press("ctrl+o", *"tc-big")
        await until(pilot, "Open tc-big")
        await pilot.press("enter")
        await until(pilot, "Translate with opus-mt-tc-big-en-es")
    assert not hub.asked


@piloted
async def test_a_direction_is_asked_for_shown_and_kept_when_another_is_refused(published, tmp_path):
    folder = published("nllb")
    converted(folder)
    wanted = engine.load(folder, langs="en-fr").translate("A book.").text
    (tmp_path / "broken.safetensors").write_text("no model")
    async with (app := Workbench()).run_test(size=(120, 100)) as pilot:
        await enter(pilot, f"/model {folder}")
        await enter(pilot, "A book.")
        await until(pilot, "Name a pair with /langs")
        await enter(pilot, "/langs en-fr")
        await until(pilot, "en→fr >")
        await until(pilot, wanted[:40])
        assert "step" not in screen_text(app.screen)
        await enter(pilot, "/langs en-qq")
        await until(pilot, "does not know qq")
        await enter(pilot, f"/model {tmp_path / 'broken.safetensors'}")
        await until(pilot, "damaged")
        assert app.main.model == f"{folder} --langs en-fr"


@piloted
@pytest.mark.slow
async def test_the_form_fine_tunes_a_published_model(published):
    async with (app := Workbench()).run_test(size=(80, 24)) as pilot:
        await pilot.press("f2")
        await until(pilot, "Start from")
        app.screen.query_one("#init").value = str(published("opus"))
        app.screen.query_one("#set").value = "threads=1 device=cpu"
        await pilot.press("enter")
        await until(pilot, "Translate with fg-1")
    [run] = list_runs()
    assert run.manifest().settings["init"] == str(published("opus"))


@pytest.mark.parametrize(
    ("family", "langs", "task"),
    [("t5", "", True), ("nllb", "fr-es", True), ("opus-separate", "", False)],
)
def test_every_lesson_is_truthful(published, family, langs, task):
    converted(published(family))
    translator = ModelService().translator(f"{published(family)} --langs {langs}")
    analysis = analyse(translator, Question(EXAMPLE))
    figures = [figure_module(file).measure(translator, analysis, 0) for file in FILES]
    pages = [
        "\n".join(f.page(view, f.start, Canvas(76, 13)).text.plain for view in range(3))
        for f in figures
    ]
    tokens, embeddings, warm_up = (pages[number] for number in (1, 2, 8))
    assert "It reads 6 words and signs" in tokens and "whole words" not in tokens
    assert ("the task" in tokens) == task
    assert ("adds no position signal" if family == "t5" else "fast waves to slow") in embeddings
    assert "The experiment: 200 steps" in warm_up and "step" not in analysis.description
    assert any("the model reads fr" in each for each in analysis.notices) == bool(langs)
    first = beam_trace(translator, analysis.usual)[0]
    assert len(first) == (1 if family == "nllb" else 4)  # its language tag is forced


def test_the_starred_beam_is_the_translation_though_another_ends_first(t5_small):
    converted(t5_small)
    translator = ModelService().translator(f"{t5_small} --langs en-fr")
    usual = analyse(translator, Question(EXAMPLE)).usual
    last = beam_trace(translator, usual)[-1]
    assert [entry.text for entry in last if entry.leads_to_best] == ["Je veux le livre rouge."]
    assert usual.text == "Je veux le livre rouge."


def test_the_command_line_names_runs_and_one_other_model(published, runs_dir):
    run, folder = scripted_run(runs_dir, "a"), str(published("t5"))
    assert find_models(["a"], None, None) == ([run], None)
    assert find_models(["pretrained", "a"], None, None) == ([run], "pretrained")
    assert find_models([folder], "en-es", None) == ([], f"{folder} --langs en-es")
    with pytest.raises(engine.UserError, match="Name one"):
        find_models([folder, "pretrained"], None, None)
    with pytest.raises(engine.UserError, match="is not a model"):
        find_models([__file__], None, None)


def test_a_model_has_the_cores_only_while_nothing_trains(published, runs_dir, monkeypatch):
    converted(published("t5"))
    model = live_model.LiveModel(str(published("t5")))
    monkeypatch.setattr(live_model, "usable_cores", lambda: 8)
    assert model.translator(0, "en-es").backend.workers == 8
    engine.runs.registry.register(scripted_run(runs_dir, "a", state="training"))
    assert model.translator(0, "en-es").backend.workers == 1
