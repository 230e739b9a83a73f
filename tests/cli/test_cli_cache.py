"""The token cache goes with its runs, stays within its limit, and never serves stale work."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import engine
from engine.runs import Run, open_run
from engine.runs.cache import cache_entries, prune_cache
from engine.runs.control import claim


@pytest.fixture(autouse=True)
def tokens(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTENTUI_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "tokens"


@pytest.fixture
def three_runs(train, pairs_file, tmp_path):
    """Each on a corpus of its own."""
    for name in "abc":
        (tmp_path / f"{name}.tsv").write_text(f"{pairs_file.read_text()}{name}\t{name}\n")
        assert train("--name", name, "--data", tmp_path / f"{name}.tsv").code == 0


def users():
    return [[run.name for run in entry.runs] for entry in cache_entries()]


def test_a_corpus_goes_with_its_last_run_wherever_that_is(attentui, train, tokens, tmp_path):
    train("--name", "a")
    train("--name", "b", "--runs-dir", tmp_path / "elsewhere")
    attentui("delete", "a")
    assert attentui("cache").lines[1].endswith("MB  b")
    attentui("delete", tmp_path / "elsewhere" / "b")
    assert not list(tokens.iterdir())


def test_a_dry_run_and_a_failed_start_leave_nothing(train, tokens):
    assert train("--dry-run").code == 0
    assert not list(tokens.iterdir())
    assert "max_length" in train("--set", "max_length=2").err
    assert not list(tokens.iterdir())


def test_a_run_removed_by_hand_loses_its_corpus_though_its_name_is_reused(
    train, pairs_file, runs_dir, tokens
):
    train("--name", "a")
    [first] = tokens.iterdir()
    shutil.rmtree(runs_dir / "a")
    train("--name", "a", "--langs", "es-en")
    assert not first.exists()
    assert users() == [["a"]]


def test_the_least_recently_used_go_first_and_are_made_again(attentui, three_runs):
    attentui("resume", "a", "--steps", 1)
    prune_cache(sum(entry.size for entry in cache_entries()) - 1)
    assert users() == [["a"], ["c"]]
    assert "finished at step 4" in attentui("resume", "b", "--steps", 1).out


def test_clearing_spares_only_what_a_live_run_uses(attentui, three_runs, tokens):
    lock = claim(open_run("b"), {"steps": 1})
    assert "in use" in attentui("cache", "--clear").err
    assert users() == [["b"]]
    os.close(lock)
    assert not attentui("cache", "--clear").err
    assert not list(tokens.iterdir())


def test_a_copy_of_a_cached_corpus_gets_its_own_name_and_notes(
    train, pairs_file, runs_dir, tmp_path
):
    folder = tmp_path / "corpus"
    folder.mkdir()
    shutil.copy(pairs_file, folder / "test.tsv")
    (folder / "train.tsv").write_text("en\tes\n" + "".join(f"a {n}\tb {n}\n" for n in range(40)))
    assert "test_2" not in train("--data", folder).err
    shutil.copy(pairs_file, folder / "test_2.tsv")
    assert "test_2.tsv" in train("--data", folder).err
    train("--data", folder.rename(tmp_path / "renamed"), "--name", "a")
    assert Run(runs_dir / "a").corpus().name == "renamed"


def test_a_change_to_a_reader_or_the_tokenizer_starts_a_new_entry(pairs_file, tmp_path):
    code = shutil.copytree(Path(engine.__file__).parent, tmp_path / "code" / "engine")
    script = (
        "import sys; from engine.batching.token_cache import CachedCorpus, DataConfig;"
        "print(CachedCorpus(DataConfig(data=sys.argv[1])).folder)"
    )

    def entry():
        return subprocess.check_output([sys.executable, "-c", script, pairs_file], cwd=code.parent)

    found = [entry(), entry()]
    for module in ("corpus/formats/readers.py", "text/tokenizer.py"):
        (code / module).write_text((code / module).read_text() + "FIXED = True\n")
        found.append(entry())
    assert found[0] == found[1]
    assert len(set(found)) == 3
