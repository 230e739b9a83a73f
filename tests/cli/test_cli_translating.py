"""translate."""

import io
import json
import os
import pty
import subprocess
import sys
import tracemalloc
from contextlib import suppress

import pytest

import engine
from tui.cli.lines import arrived_lines

SENTENCES = ["I want a red car.", "", "The dog sleeps. We eat bread.", "J", "😀", "no full stop"]


class Trickle(io.BytesIO):
    def read1(self, size):
        return super().read1(3)


@pytest.mark.parametrize("stream", [io.BytesIO, Trickle])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_only_a_line_feed_ends_a_line_however_the_text_was_saved(stream, encoding, ending):
    lines = ["niño", "", "a\rb\u2028c\x85d\x0be\0f", "😀"]
    batches = arrived_lines(stream(ending.join(lines).encode(encoding)), longest=99)
    assert [line for batch in batches for line in batch] == lines


def test_an_endless_line_takes_bounded_memory():
    stream = io.BytesIO(b"a" * 40_000_000 + b"\nnext\n")
    tracemalloc.start()
    [[cut, following]] = arrived_lines(stream, longest=1000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(cut) > 1000
    assert following == "next"
    assert peak < 5_000_000


def test_piped_lines_and_arguments_give_the_engines_translations(attentui, model):
    wanted = [translation.text for translation in engine.load(model).translate_many(SENTENCES)]
    piped = attentui("translate", "--model", model, stdin="\n".join(SENTENCES).encode())
    assert piped.lines == attentui("translate", "--model", model, *SENTENCES).lines == wanted


def test_bad_lines_get_their_line_and_a_numbered_notice(attentui, model):
    stdin = b"I want a car.\n" + b"word " * 30_000 + b"\nni\xf1o\nI want a car.\n"
    result = attentui("translate", "--model", model, stdin=stdin)
    assert len(result.lines) == 4
    assert result.lines[0] == result.lines[3] != ""
    assert "Line 2: Not translated" in result.err
    assert "Line 3: Some bytes" in result.err


def test_encoding_names_how_the_input_was_saved(attentui, model):
    result = attentui("translate", "--model", model, "--json", "--encoding=cp1252", stdin=b"\xf1")
    assert result.json["source"] == "ñ"


def test_notices_do_not_flood(attentui, model):
    result = attentui("translate", "--model", model, "--beam", 1, stdin=b"Zyxt qwop.\n" * 500)
    assert len(result.lines) == 500
    assert len(result.err.splitlines()) < 15
    assert "495 more lines" in result.err


def test_repairs_are_reported_briefly_and_as_is_turns_them_off(attentui, model):
    command, stdin = ("translate", "--model", model, "--beam", 1), b"i eat bread\n" * 50
    repaired = attentui(*command, stdin=stdin).err.splitlines()
    assert repaired[0] == "Line 1: Read as: I eat bread."
    assert len(repaired) < 10 and "--as-is" in repaired[-1]
    assert attentui(*command, "--as-is", stdin=stdin).err == ""


def test_escape_bytes_stay_text_and_json_keeps_them_exactly(attentui, model):
    source = "\x1b[2; \x9b \u202e \x7f"  # with no letters, it is copied to the output
    plain = attentui("translate", "--model", model, source).out
    record = attentui("translate", "--model", model, "--json", source)
    assert "\\x1b" in plain
    assert (plain + record.out).replace("\n", "").isprintable()
    assert record.json["source"] == source


def test_json_attention_counts_layers_and_heads_from_one(attentui, model):
    options = "--model", model, "--json", "--attention", "--layer", 2, "--head", 1
    first, blank = map(json.loads, attentui("translate", *options, *SENTENCES[:2]).lines)
    translator = engine.load(model)
    wanted = translator.attention(translator.translate(SENTENCES[0]), layer=1, head=0)
    assert (first["source_words"], first["target_words"]) == (wanted.columns, wanted.rows)
    assert first["attention"] == pytest.approx(wanted.weights, abs=1e-4)
    assert (blank["translation"], blank["attention"]) == ("", [])
    assert "1 to 2" in attentui("translate", "--model", model, "--layer", 3, "Hello").refusal


def test_a_very_long_line_is_translated_without_its_huge_matrix(attentui, model):
    result = attentui("translate", "--model", model, "--json", "--attention", "I eat. " * 2500)
    assert result.json["translation"]
    assert result.json["attention"] == []
    assert "No map" in result.err


def test_translate_answers_each_line_as_it_comes_and_ends_quietly_on_a_closed_pipe(model):
    command = [sys.executable, "-m", "tui", "translate", "--model", model, "--json"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    latin = os.environ | {"PYTHONIOENCODING": "latin-1"}  # pipes are UTF-8 all the same
    with subprocess.Popen(command, bufsize=0, env=latin, **pipes) as process:
        for line in ("😀", "42"):
            process.stdin.write(f"{line}\n".encode())
            assert json.loads(process.stdout.readline())["translation"] == line
        process.stdout.close()
        process.stdin.write(b"43\n")
        assert process.stderr.read() == b""
    assert process.returncode == 0


def test_the_repl_on_a_terminal_without_utf8_keeps_to_ascii(model):
    ours, theirs = pty.openpty()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("LC_")} | {"LANG": "C"}
    command = [sys.executable, "-m", "tui", "translate", "--model", model, "--attention"]
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    screen, typing = b"", [b"\x04", b"Do you want the red car?\n"]
    with suppress(OSError):  # how Linux ends a terminal's output
        while chunk := os.read(ours, 4096):
            screen += chunk
            if screen.endswith(b"en-es> "):
                os.write(ours, typing.pop())
    os.close(ours)
    assert process.wait() == 0
    assert screen.isascii()
    assert screen.count(b"want") >= 2  # typed, and above the map


def test_the_repl_does_not_translate_the_workbenchs_commands(attentui, model, monkeypatch):
    class Keyboard(io.TextIOWrapper):
        def isatty(self):
            return True

    monkeypatch.setattr(io, "TextIOWrapper", Keyboard)
    result = attentui("translate", "--model", model, stdin=b"/help\n42\n/quit\n43\n")
    assert result.lines == ["42"]
    assert "Only /quit" in result.err


def test_a_sentence_without_quotes_or_a_files_name_gets_advice(attentui, model, pairs_file):
    command = "translate", "--model", model
    unquoted = attentui(*command, "I", "want", "bread.")
    assert len(unquoted.lines) == 3
    assert "Put quotes" in unquoted.err
    assert "Put quotes" not in attentui(*command, "Go.", "Eat.", "Run.").err
    assert f"translate < {pairs_file}" in attentui(*command, pairs_file).err


def test_a_model_that_is_not_found_is_explained(attentui, own_run, tmp_path):
    (tmp_path / "model.bin").touch()
    for name, remedy in (
        ("mien", "Did you mean mine?"),
        (tmp_path / "gone.safetensors", "no run or model at"),
        (tmp_path, "is for CTranslate2"),
    ):
        assert remedy in attentui("translate", "--model", name, "Hello.").refusal
    assert "bundled model, not a run" in attentui("stop", "pretrained").refusal
