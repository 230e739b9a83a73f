"""The report that `inspect` and the new-run form draw."""

import io
import json
import subprocess
import sys

import pytest
from rich.cells import cell_len
from rich.console import Console

from engine.corpus import load_corpus
from engine.corpus.lengths import length_histograms
from tui.render.corpus_report import corpus_report


def draw(path, text, ascii_only=False, width=76):
    path.write_text(text, encoding="utf-8")
    console = Console(file=io.StringIO(), width=width, color_system=None)
    console.print(corpus_report(load_corpus(str(path)), ascii_only, width))
    return console.file.getvalue()


def test_inspect_prints_pairs_or_json_and_owns_up_to_what_it_left_out(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("en;es\nYes;Sí\nYes;Sí\nGo;Ve\n", encoding="cp1252")

    def inspect(*options):
        command = [sys.executable, "-c", "from tui.cli import main; main()", "inspect", path]
        return subprocess.run(
            [*command, *options], capture_output=True, encoding="utf-8", check=True
        )

    listing = inspect("--pairs", "--langs", "es-en")
    assert listing.stdout == '["Sí", "Yes"]\n["Ve", "Go"]\n'
    assert "1 duplicate" in listing.stderr
    summary = json.loads(inspect("--json").stdout)
    assert (summary["read"], summary["kept"], summary["encoding"]) == (4, 2, "Windows-1252")
    assert {"reason": "duplicate", "file": "a.csv", "count": 1, "lines": [3]} in summary["dropped"]


def test_the_report_counts_what_was_dropped_and_says_where(tmp_path):
    report = draw(tmp_path / "a.tsv", "en\tes\n" + "Go.\tVe.\n" * 8 + "Run.\t\n")
    for expected in (
        "en → es",
        "1 of 10 rows",
        "1 title or header: line 1",
        "1 empty on a side: line 10",
        "7 duplicate: lines 3, 4, 5, 6, 7, ...",
        "es: words per sentence",
        "Ve.",
    ):
        assert expected in report


@pytest.mark.parametrize("width", [38, 76])
def test_the_ascii_report_is_ascii_and_fits(tmp_path, width):
    text = "".join(f"{'a' * 90} {n}\t{'word ' * n}\n" for n in range(1, 400, 7))
    report = draw(tmp_path / "a.tsv", text, ascii_only=True, width=width)
    assert report.isascii() and "#" in report
    assert max(map(cell_len, report.splitlines())) <= width


def test_markup_and_escape_bytes_stay_text(tmp_path):
    report = draw(tmp_path / "[red]\x1b[2J.tsv", "[bold]Hi[/\t\x1b]0;title\x07Hola\n")
    assert "\x1b" not in report
    assert "[red]\\x1b[2J.tsv" in report and "[bold]Hi[/" in report


def test_histograms_count_every_sentence_and_measure_chinese_in_characters():
    pairs = [("one two three", "你好世界")] * 200 + [("word " * 500, "好")]
    english, chinese = length_histograms(pairs)
    assert (english.unit, english.bins[-2:]) == ("words", [(3, 3, 200), (4, 500, 1)])
    assert (chinese.unit, chinese.bins[0], chinese.bins[-1]) == (
        "characters",
        (1, 1, 1),
        (4, 4, 200),
    )
