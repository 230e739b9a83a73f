"""DLStudio's archive, built here to its description."""

import gzip
import pickle
import shutil
from pathlib import Path

import pytest

from engine.corpus import load_corpus
from engine.errors import UserError

ENTRIES = {
    0: ["SOS the boy runs EOS", "SOS el niño corre EOS"],
    1: ["SOS you are EOS", "SOS sos EOS"],
}
WORDS = ["SOS", "EOS", "the", "boy"]


def archive(folder, data):
    path = folder / "en_es_xformer_8_90000.tar.gz"
    path.write_bytes(gzip.compress(data))
    return str(path)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_the_archive_gives_its_pairs_without_their_marks(tmp_path, protocol):
    path = archive(tmp_path, pickle.dumps((ENTRIES, WORDS, WORDS), protocol))
    assert load_corpus(path).pairs == [("the boy runs", "el niño corre"), ("you are", "sos")]
    assert load_corpus(path, "es-en").pairs[0] == ("el niño corre", "the boy runs")


def test_python_2_strings_are_latin_1(tmp_path):
    data = b"((dI0\n(lS'SOS boy EOS'\naS'SOS ni\\xf1o EOS'\nas(l(lt."
    assert load_corpus(archive(tmp_path, data)).pairs == [("boy", "niño")]


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_code_in_an_archive_is_refused_and_never_run(tmp_path, protocol):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    path = archive(tmp_path, pickle.dumps((ENTRIES, [Touch()], WORDS), protocol))
    with pytest.raises(UserError, match="more than containers and text"):
        load_corpus(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "data",
    [
        pickle.dumps((ENTRIES, [1.5], [b"bytes"])),
        pickle.dumps(ENTRIES),
        pickle.dumps((ENTRIES, WORDS, WORDS))[:-9],
        b"]r\xff\xff\xff\x7f.",  # A list, kept in slot two thousand million.
        b"})" + b"\x85" * 200_000 + b"K\x00s.",  # A dict whose key is a very deep tuple.
        b"plain text",
        b"",
    ],
    ids=["other-types", "other-shape", "cut-short", "huge-slot", "deep-key", "text", "empty"],
)
def test_anything_else_is_refused(tmp_path, data):
    with pytest.raises(UserError, match="not a DLStudio archive"):
        load_corpus(archive(tmp_path, data))


def test_a_real_tar_is_not_mistaken_for_it(tmp_path):
    (tmp_path / "a.tsv").write_text("Go\tVe\n")
    archive = shutil.make_archive(tmp_path / "real", "gztar", tmp_path, "a.tsv")
    assert load_corpus(archive).pairs == [("Go", "Ve")]
