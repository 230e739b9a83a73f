"""What holds for every command: quick help, shared options and short errors."""

import subprocess
import sys

import pytest

from engine.config.presets import PRESET_NAMES
from tui.cli import COMMANDS

NAMES = [command.__name__ for command in COMMANDS]


@pytest.mark.parametrize(("argument", "said"), [("--help", NAMES), ("runs", ["mine"])])
def test_help_and_the_list_of_runs_load_nothing_heavy(own_run, argument, said):
    command = [sys.executable, "-X", "importtime", "-m", "tui", argument]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "numpy", "textual", "plotext", "sacrebleu"}
    assert all(name in done.stdout for name in said)


@pytest.mark.parametrize("name", NAMES)
def test_every_command_takes_the_shared_options(attentui, name):
    assert {"--runs-dir", "--ascii"} <= set(attentui(name, "--help").out.split())


def test_help_names_every_preset(attentui):
    text = "".join(attentui("train", "--help").out.split())
    assert all(preset in text for preset in PRESET_NAMES)


def test_runs_dir_works_before_and_after_the_command(attentui, model):
    before = attentui("--runs-dir", model.parent, "runs", "--json").json
    after = attentui("runs", "--json", "--runs-dir", model.parent).json
    assert all(model.name in [run["name"] for run in runs] for runs in (before, after))
    assert attentui("runs", "--json").json == []


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("trian", "trian"),
        ("train --bogus", "--bogus"),
        ("train --steps many", "--steps"),
        ("train --steps 0", "steps"),
        ("train --steps 1 --minutes 1", "one budget"),
        ("train --arch big", "fg, preln"),
        ("train --set d_modle=8", "d_model"),
        ("train --config absent.toml", "absent.toml"),
        ("train --data absent.tsv", "absent.tsv"),
        ("train --name ../outside", "cannot name a run"),
        ("train --arch fg --arch preln", "--arch is given twice"),
        ("train --seed=1 --plain --seed 2", "--seed is given twice"),
        ("translate --model a --model b Hello", "--model is given twice"),
        ("--runs-dir a runs --runs-dir b", "--runs-dir is given twice"),
        ("--runs-dir a --runs-dir b", "--runs-dir is given twice"),
        ("evaluate --tokenize moses", "13a"),
        ("train --json", "--dry-run"),
        ("translate --model absent Hello", "absent"),
        ("translate --beam 0 Hello", "--beam"),
        ("translate --device abacus Hello", "abacus"),
        ("evaluate --split final", "final"),
        ("export", "MODEL"),
        ("export pretrained --format onnx --out x", "ctranslate2"),
        ("experiment cooldown", "warmup"),
        ("pause absent", "absent"),
        ("resume absent", "absent"),
        ("attach", "no runs"),
        ("demo", "needs a terminal"),
        ("", "needs a terminal"),
    ],
)
def test_a_mistake_is_named_briefly_and_leaves_nothing(attentui, runs_dir, command, cause):
    assert cause in attentui(*command.split()).refusal
    assert not list(runs_dir.iterdir())


@pytest.mark.parametrize("arguments", [("stop", "\x1b]0;title\x07"), ("--\x1b[2J",)])
def test_errors_spell_out_escape_bytes(attentui, arguments):
    message = attentui(*arguments).refusal
    assert "\x1b" not in message
    assert "\\x1b" in message


def test_doctor_reports_what_a_run_would_use(attentui, runs_dir):
    found = {finding["subject"]: finding["found"] for finding in attentui("doctor", "--json").json}
    settings = attentui("train", "--dry-run", "--json", "--preset", "tiny").json
    assert found["Device"][:3] == settings["device"][:3]
    assert found["Threads"].startswith(f"{settings['threads']},")
    assert str(runs_dir) in found["Runs"]


def test_doctor_spots_a_runs_folder_that_cannot_be_made(attentui, pairs_file):
    assert "not writable" in attentui("doctor", "--runs-dir", pairs_file / "runs").out
