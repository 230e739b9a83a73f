"""The explorer, driven by keys and mouse."""

import asyncio
import math
import re
import shutil
import threading
from dataclasses import replace

import pytest
from textual import events

from engine.analysis.questions import MapId
from engine.decoding.results import Head
from engine.decoding.translator import Translator
from engine.decoding.xray import switched_off
from engine.model.transformer import FeedForward
from engine.runs import create_run
from tui.render.canvas import Canvas
from tui.screens import sentence
from tui.screens.base import BACKGROUND
from tui.screens.explorer.big_map import big_map
from tui.screens.explorer.screen import ExplorerScreen

SENTENCE = "I want the red book."


@pytest.fixture
def model(trained):
    return str(trained("preln").path)


def written(driver):
    return driver.screen.view.analysis.xray.sentence


def test_keys_typed_straight_after_enter_go_where_they_would_have_gone_slowly(drive, model):
    async def script(driver):
        names = {" ": "space", "\r": "enter", "\b": "backspace"}
        for character in "¿Onx\be 1\rTwo":
            driver.app.post_message(events.Key(names.get(character, character), character))
        await driver.settle()
        screen = driver.screen
        assert screen.question.text == "¿One 1"
        assert screen.heading.input.value == "Two"

    drive(ExplorerScreen, model, SENTENCE, script)


def test_a_digit_does_not_overtake_the_key_before_it(drive, model):
    async def script(driver):
        driver.app.post_message(events.Key("enter", "\r"))
        await driver.press("4")
        assert driver.screen.pane == "words"

    drive(ExplorerScreen, model, SENTENCE, script)


def test_the_numbers_in_the_worked_cell_reproduce_the_weight_on_the_map(drive, model):
    async def script(driver):
        await driver.press("right", "enter", "minus", "down", "right")
        on_the_map = float(re.search(r"looks at \S+: (\d\.\d+)", driver.text)[1])
        await driver.press("enter")
        text = driver.text
        product, width = re.search(r"Scale +(\S+) / sqrt\((\d+)\)", text).groups()
        products = re.findall(r"^\W+?\S+ +(-?\d+\.\d{3}) +-?\d+\.\d{3} +0 ", text, re.MULTILINE)
        powers = {p: math.exp(float(p) / math.sqrt(int(width))) for p in products}
        assert len(products) == len(written(driver).source_ids)
        assert powers[product] / sum(powers.values()) == pytest.approx(on_the_map, abs=1e-3)
        assert re.search(rf"Softmax .* = {on_the_map:.3f}", text)

    drive(ExplorerScreen, model, SENTENCE, script)


def test_a_runner_up_is_kept_and_the_rest_is_decoded_from_it(drive, model):
    async def script(driver):
        usual = written(driver)
        others = [
            c.id for c in driver.screen.view.analysis.choices[1] if c.id != usual.target_ids[1]
        ]
        await driver.press("4", "minus", "down", "right", "enter")
        steered = written(driver)
        assert steered.target_ids[:2] == [usual.target_ids[0], others[0]]
        assert steered.text in driver.text and f"it writes: {usual.text}" in driver.text

        tails = set()
        for place in (1, 2, 3):
            await driver.press("0", "up", *["right"] * place, "enter")
            tails.add(tuple(written(driver).target_ids[1:]))
        assert tails - {tuple(usual.target_ids[1:])}

        await driver.press("0", "tab", "down", "enter")
        assert written(driver) == driver.screen.view.analysis.beam[1] != usual
        await driver.press("0")
        assert written(driver) == usual

    drive(ExplorerScreen, model, SENTENCE, script)


def test_heads_switched_off_change_the_translation_and_only_here(drive, model):
    translator = Translator.load(model)
    usual = translator.translate(SENTENCE).text
    with switched_off(translator.model, [Head("cross", i, j) for i in (0, 1) for j in (0, 1)]):
        blind = translator.translate(SENTENCE).text

    async def script(driver):
        await driver.press("space", *["right_square_bracket"] * 3, "space")
        assert written(driver).text == blind != usual
        assert "4 heads off" in driver.text
        elsewhere = await driver.app.models.call(model, lambda t: t.translate(SENTENCE))
        assert elsewhere.text == usual
        await driver.press("space")
        assert "2 heads off" in driver.text

    drive(ExplorerScreen, model, SENTENCE, script)


def test_it_opens_on_its_headings_however_deep_the_model(drive, untrained):
    async def script(driver):
        assert re.search(r"Cross +mean +head 1.*\n.*layer 5", driver.text)
        await driver.press("6", "down", "enter")
        assert driver.screen.pane == "cell" and driver.screen.view.row == 1

    drive(
        ExplorerScreen,
        untrained("six", decoder_layers=6, heads=4),
        SENTENCE + " => el libro rojo",
        script,
    )


def test_the_mouse_opens_a_map_and_reads_its_cells(drive, model):
    async def script(driver):
        def over(name, spot):
            pane = driver.screen.panes[name]
            corner = pane.content_region.offset - pane.scroll_offset
            return tuple(corner + pane.figure.spots[spot][:2])

        await driver.pilot.click(offset=over("heads", MapId("encoder", 1, 0)))
        await driver.until(lambda: "Encoder layer 2, head 1" in driver.lines[3])
        await driver.settle()
        weights = driver.screen.view.map.weights
        await driver.pilot.hover(offset=over("map", (1, 3)))
        await driver.until(lambda: f"want looks at red: {weights[1, 3]:.3f}" in driver.text)
        await driver.pilot.click(offset=over("map", (4, 2)))
        await driver.press("3")
        assert "book looks at _the" in driver.text

    drive(ExplorerScreen, model, SENTENCE, script)


def test_typing_asks_again_and_a_mistake_is_explained(drive, model):
    async def script(driver):
        assert "yours, scored" in driver.text and written(driver).text == "Quiero agua."
        await driver.type("We see 2 [b]cats[/] => Vemos 2 gatos")
        assert written(driver).text == "Vemos 2 gatos"
        await driver.type("The dog runs. The cat sleeps.")
        assert written(driver).source == "The dog runs." and "first of 2" in driver.text
        await driver.type("Hello =>")
        assert "Write a sentence on each side" in driver.text
        await driver.press("right", "space", "2", "enter", "minus", "escape")
        assert driver.app.screen is not driver.screen

    drive(ExplorerScreen, model, f"{SENTENCE} => Quiero agua.", script)


@pytest.mark.parametrize("error", [ZeroDivisionError, SystemExit])
def test_whatever_a_model_raises_is_shown_with_its_traceback(drive, model, monkeypatch, error):
    def broken_part(self, x):
        raise error("my mistake")

    async def script(driver):
        with monkeypatch.context() as patch:
            patch.setattr(FeedForward, "forward", broken_part)
            await driver.type(f"My brother has {len(error.__name__)} cats.")
            assert f"{error.__name__}: my mistake" in driver.text and "broken_part" in driver.text
            await driver.press("right", "enter", "f5")
            await driver.until(lambda: "Overview" in driver.text and "broken_part" in driver.text)
            await driver.press("escape", "ctrl+l")
            await driver.type("My sister.")
            await driver.until(lambda: "Translate" in driver.text and "broken_part" in driver.text)
        await driver.type("My sister.")
        await driver.until(lambda: "pretrained, step" in driver.text)

    drive(ExplorerScreen, model, SENTENCE, script, size=(100, 40))


def test_a_translations_notices_are_shown_on_every_screen(drive):
    line = "THE DOG HAS ZORBLAX GLIMMS"
    notices = Translator.load("pretrained").translate(line).notices
    assert len(notices) > 1

    async def script(driver):
        def shown():
            return all(notice in driver.text for notice in notices)

        assert shown()
        await driver.press("f5")
        await driver.until(lambda: "ENCODER" in driver.text and shown())
        await driver.press("escape")
        await driver.type(line)
        await driver.until(lambda: "Translate with" in driver.text and shown())

    drive(ExplorerScreen, "pretrained", line, script, size=(160, 48))


def test_two_models_stand_side_by_side(drive, model, untrained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    other = create_run({}, "[b]deep")
    shutil.copy(untrained("other", heads=1, decoder_layers=4, step=7), other.weights_file("last"))

    async def script(driver):
        await driver.press("right", "right", "5")
        assert re.search(r"preln, PreLN, step \d+.*\[b\]deep, PreLN, step 7", driver.text)
        assert "Cross layer 1, head 2" in driver.text and "Cross layer 3, head 1" in driver.text
        await driver.press("ctrl+f")
        await driver.choose("ctrl+s", "Text")
        saved = next(tmp_path.glob("*.txt")).read_text()
        assert re.search(r"head 2; preln, .*head 1; \[b\]deep", saved)
        await driver.press("escape", "2", "space")
        await driver.choose("ctrl+o", "[b]deep")
        assert driver.screen.view.analysis.step == 7 and "off" not in driver.lines[2]

    drive(ExplorerScreen, model, SENTENCE, script)


def test_the_last_page_of_a_wide_map_is_full(drive, model):
    async def script(driver):
        view = driver.screen.view
        count = len(view.map.columns)
        for width in range(24, 60):
            figure = big_map(replace(view, column=count - 1), Canvas(width, 20))
            assert len({column for _, column in figure.spots}) > 1

    drive(ExplorerScreen, model, SENTENCE, script)


def test_it_waits_for_weights_then_follows_them_unless_held(drive, untrained, monkeypatch):
    monkeypatch.setattr(sentence, "FOLLOW_SECONDS", 0.1)
    run = create_run({}, "young")

    def publish(step):
        shutil.copy(untrained("growing", step=step), run.path / "next")
        (run.path / "next").replace(run.weights_file("last"))

    async def script(driver):
        assert "has no weights yet" in driver.text
        publish(10)
        await driver.until(lambda: "step 10" in driver.text)
        assert "no weights" not in driver.text
        await driver.press("equals_sign")
        publish(20)
        await driver.type("My brother.")
        assert "step 10 (held)" in driver.text
        await driver.press("equals_sign")
        await driver.until(lambda: "step 20" in driver.text)
        publish(30)
        await driver.until(lambda: "step 30" in driver.text)

    drive(ExplorerScreen, str(run.path), SENTENCE, script)


def test_keys_answer_while_the_model_thread_is_busy(drive, model):
    release = threading.Event()

    async def script(driver):
        blocked = driver.app.models.call(model, lambda _: release.wait(120))
        driver.app.run_worker(blocked, group=BACKGROUND)
        await driver.pilot.press("2", "down", "1", "space", "right", "3")
        await driver.until(lambda: "Softmax" in driver.text)
        view = driver.screen.view
        assert driver.screen.busy and (view.row, view.place.head) == (1, 0)

        await driver.pilot.press("down")  # needs the new weights, so it waits, but Escape does not
        await asyncio.sleep(1.1)
        assert driver.screen.view is view
        await driver.pilot.press("escape")
        await driver.until(lambda: driver.app.screen is not driver.screen)
        release.set()

    drive(ExplorerScreen, model, SENTENCE, script)


def test_a_pane_fills_the_screen_and_a_map_is_saved(drive, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def script(driver):
        await driver.press("ctrl+f", "2")
        assert driver.screen.panes["map"].region.size >= (160, 47)
        assert "Every layer" not in driver.text
        await driver.choose("ctrl+s", "Text")
        await driver.choose("ctrl+s", "SVG")
        await driver.press("escape")
        assert "Every layer" in driver.text
        (text,), (svg,) = tmp_path.glob("*.txt"), tmp_path.glob("*.svg")
        assert f"{SENTENCE} => {written(driver).text}" in text.read_text()
        assert re.search(r"I +want +the +red +book", text.read_text())
        assert svg.read_text().startswith("<svg")
        await driver.choose("ctrl+p", "Subwords")
        assert driver.screen.view.subwords

    drive(ExplorerScreen, model, SENTENCE, script, size=(160, 48))
