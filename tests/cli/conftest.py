"""Run `attentui` in this process, which spares each test the import of torch."""

import io
import json
import shutil
import sys
from typing import NamedTuple

import pytest

from engine.runs import Run
from tui.cli import main


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def lines(self):
        assert self.code == 0, self.err
        return self.out.split("\n")[:-1]

    @property
    def refusal(self):
        assert self.code != 0
        assert not self.out
        assert 1 <= len(self.err.splitlines()) <= 2
        return self.err


@pytest.fixture
def attentui(capsys, monkeypatch):
    def call(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        return Result(ending.value.code, *capsys.readouterr())

    return call


@pytest.fixture
def model(trained):
    return trained("preln").path


@pytest.fixture
def own_run(model, runs_dir):
    """A finished run named `mine` that the test may change."""
    return Run(shutil.copytree(model, runs_dir / "mine"))


@pytest.fixture(scope="session")
def pairs_file(tmp_path_factory):
    """A corpus that prepares in an instant."""
    numbers = {"one": "uno", "two": "dos", "six": "seis", "ten": "diez", "nine": "nueve"}
    rows = [
        f"{a} {b} {c}.\t{x} {y} {z}.\n"
        for a, x in numbers.items()
        for b, y in numbers.items()
        for c, z in numbers.items()
    ]
    path = tmp_path_factory.mktemp("private-folder") / "numbers.tsv"
    path.write_text("en\tes\n" + "".join(rows))
    return path


@pytest.fixture
def train(attentui, pairs_file):
    """`attentui train` for a few steps, unless the arguments say otherwise."""
    quick = {"--data": pairs_file, "--preset": "tiny", "--steps": 3}
    quick |= {"--threads": 1, "--device": "cpu"}

    def call(*arguments):
        rest = [part for option in quick.items() if option[0] not in arguments for part in option]
        return attentui("train", *rest, *arguments)

    return call
