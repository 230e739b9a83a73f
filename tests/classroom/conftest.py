"""Untrained models of any shape, and a workbench to drive."""

import asyncio
import time
import zlib

import numpy as np
import pytest
import torch
from eager_tasks import run_eagerly
from textual import events

from engine.config.schema import Config
from engine.corpus.facts import CorpusFacts
from engine.model import VocabularySizes, build_model
from engine.model.file import Metadata, ModelFile
from engine.text.tokenizer import Tokenizer
from tui.app import Workbench
from tui.compat import screen_text

PAIRS = [
    ("I want the red book.", "Quiero el libro rojo."),
    ("My brother does not read the long letters in the morning.", "Mi hermano no lee las cartas."),
]
WORDS = {"tokens": "words", "tie_embeddings": False}


@pytest.fixture(scope="session")
def untrained(tmp_path_factory):
    """`untrained(name, **settings)` is the path of a model file, the same on every machine."""
    folder = tmp_path_factory.mktemp("untrained")

    def make(name, whole_words=True, step=0, **settings):
        shape = {"d_model": 16, "d_ff": 16, "encoder_layers": 2, "vocab_size": 300, "steps": 500}
        config = Config.of(shape | {"max_length": 8} | (WORDS if whole_words else {}) | settings)
        tokenizer = Tokenizer.learn(PAIRS, config.data)
        tensors = {}
        for key, tensor in build_model(
            config.model, VocabularySizes(*tokenizer.sizes)
        ).named_parameters():
            drawn = np.random.RandomState(zlib.crc32(key.encode())).randint(-40, 41, tensor.shape)
            tensors[key] = torch.tensor(drawn / 64) if tensor.ndim == 2 else tensor.round()
        corpus = CorpusFacts(
            name="two pairs",
            fingerprint="",
            source_language="en",
            target_language="es",
            synthetic=True,
            train_pairs=len(PAIRS),
            target_bytes=50,
        )
        metadata = Metadata(config=config, corpus=corpus, tokenizer=tokenizer, step=step)
        path = folder / f"{name}.safetensors"
        ModelFile(metadata, tensors).save(path, durable=False)
        return str(path)

    return make


class Driver:
    """Presses keys as a user would, and waits for the model's answer."""

    def __init__(self, pilot, screen):
        self.pilot, self.app, self.screen = pilot, pilot.app, screen

    async def until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, self.text
            await asyncio.sleep(0.02)

    async def settle(self):
        calm = 0
        while calm < 3:  # one message can set off another
            await self.until(lambda: not self.app.keys)
            await self.pilot.pause(0)
            nodes = [self.app, *self.app.screen.walk_children(with_self=True)]
            calm = 0 if self.screen.busy or any(n.message_queue_size for n in nodes) else calm + 1
            await self.until(lambda: not self.screen.busy)

    async def press(self, *keys):
        for key in keys:
            self.app.post_message(events.Key(key, None))
            await self.settle()

    async def type(self, line):
        """All at once, as a terminal may deliver it."""
        for character in line:
            self.app.post_message(events.Key(character.replace(" ", "space"), character))
        await self.press("enter")

    async def choose(self, key, name):
        """Open a list with a key, and pick an entry."""
        await self.press(key)
        await self.until(lambda: self.app.screen is not self.screen)
        await self.pilot.press(*name)
        options = self.app.screen.query_one("CommandList")
        await self.until(
            lambda: (
                options.option_count
                and options.highlighted == 0
                and str(options.get_option_at_index(0).prompt).startswith(name)
            )
        )
        await self.press("enter")
        await self.until(lambda: self.app.screen is self.screen)
        # After a choice, Textual lays nothing out for 50 ms, and has no public sign of it.
        await self.until(lambda: not self.app._batch_count)
        await self.settle()

    @property
    def lines(self):
        return [line.rstrip() for line in screen_text(self.app.screen).split("\n")]

    @property
    def text(self):
        return "\n".join(self.lines)


@pytest.fixture
def drive():
    """`drive(Screen, model, line, script)` opens it in a workbench and awaits `script(driver)`."""

    def run(kind, model, line, script, size=(80, 24), **options):
        async def session():
            async with Workbench(**options).run_test(size=size) as pilot:
                screen = kind(model, line, pilot.app.chooser)
                await pilot.app.push_screen(screen)
                driver = Driver(pilot, screen)
                await driver.settle()
                await script(driver)

        run_eagerly(session())

    return run
