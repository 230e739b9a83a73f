"""Corpora in several files: shards, tars, and two sides of any names."""

import io
import shutil
import tarfile

import pyarrow
import pytest
from pyarrow import parquet

from engine.corpus import files, fingerprint, load_corpus, locate
from engine.errors import UserError

PAIRS = [(f"Cat {n}.", f"Gato {n}.") for n in range(36)]
SWAPPED = [(target, source) for source, target in PAIRS]


def write(path, pairs, languages=("en", "es")):
    """In the format that the name calls for. With {} in it, a file for each side."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if "{}" in path.name:
        for side, language in enumerate(languages):
            path.with_name(path.name.format(language)).write_text(lines(p[side] for p in pairs))
    elif path.suffix == ".parquet":
        records = [{"translation": dict(zip(languages, pair, strict=True))} for pair in pairs]
        parquet.write_table(pyarrow.Table.from_pylist(records), path)
    else:
        path.write_text(lines(map("\t".join, pairs)))


def lines(texts):
    return "".join(text + "\n" for text in texts)


@pytest.mark.parametrize(
    "pattern",
    [
        "part-{n:04}.tsv",
        "corpus{n}.txt",
        "train.{n}.{{}}",
        "shard_{n}.{{}}.txt",
        "part-{n:05}-3f2a9c1e-77b0-c000.snappy.parquet",
        "data/train-{n:05}-of-00012-{n:08x}.parquet",
        "default/train/{n:04}.parquet",
    ],
)
def test_shards_are_one_corpus_with_the_split_of_the_joined_file(tmp_path, pattern):
    for n in range(12):
        write(tmp_path / "a" / pattern.format(n=n), PAIRS[3 * n : 3 * n + 3])
    write(tmp_path / "joined.tsv", PAIRS)
    corpus, joined = (load_corpus(str(tmp_path / name)) for name in ("a", "joined.tsv"))
    assert (corpus.pairs, corpus.test, corpus.report.notes) == (PAIRS, joined.test, ())
    before = fingerprint(str(tmp_path / "a"))
    write(tmp_path / "a" / pattern.format(n=11), PAIRS[:1])
    assert fingerprint(str(tmp_path / "a")) != before
    assert load_corpus(str(tmp_path / "a")).report.dropped[0].lines == (34,)


@pytest.mark.parametrize("folder", ["", "data", "en-es"])
def test_a_hugging_face_repository(tmp_path, folder):
    (tmp_path / "README.md").write_text("About")
    names = ["train-00000-of-00002", "train-00001-of-00002", "validation-00000-of-00001"]
    names += ["test-00000-of-00003", "test-00001-of-00003"]
    for n, name in enumerate(names):
        write(tmp_path / folder / f"{name}.parquet", PAIRS[5 * n : 5 * n + 5])
    corpus = load_corpus(str(tmp_path), "es-en")
    assert (corpus.train, corpus.dev, corpus.test) == (SWAPPED[:10], SWAPPED[10:15], SWAPPED[15:25])
    assert "one of 3 shards; 2 were found" in corpus.report.notes[0]


@pytest.mark.parametrize("pattern", ["en-{}/train-0000{}-of-00002.parquet", "en-{}.part{}.tsv"])
def test_other_language_pairs_are_no_shards(tmp_path, pattern):
    for n in range(2):
        write(tmp_path / pattern.format("es", n), PAIRS[n::2])
        write(tmp_path / pattern.format("fr", n), [(f"Dog {n}.", "Chien.")], ("en", "fr"))
    with pytest.raises(UserError, match="several corpora"):
        load_corpus(str(tmp_path))
    assert sorted(load_corpus(str(tmp_path), "es-en").pairs) == sorted(SWAPPED)


def test_shards_must_agree_on_their_languages_and_may_be_empty(tmp_path):
    write(tmp_path / "part-0.tsv", [])
    write(tmp_path / "part-1.tsv", [("en", "es"), *PAIRS[:9]])
    write(tmp_path / "part-2.tsv", [("es", "en"), *SWAPPED[9:]])
    assert load_corpus(str(tmp_path)).pairs == PAIRS
    write(tmp_path / "part-3.tsv", [("en", "fr"), ("Dog.", "Chien.")])
    with pytest.raises(UserError, match=r"part-3\.tsv .* cannot give en-es"):
        load_corpus(str(tmp_path))


def test_versions_years_and_numbered_test_sets_are_no_shards(tmp_path):
    for names in (["a_v1", "a_v2"], ["news2019", "news2020"], ["a-1000", "a-5000"]):
        for name in names:
            write(tmp_path / names[0] / f"{name}.tsv", PAIRS)
        with pytest.raises(UserError, match="several corpora"):
            load_corpus(str(tmp_path / names[0]))
    for n, name in enumerate(["train", "test1", "test2"]):
        write(tmp_path / f"{name}.tsv", PAIRS[n::3])
    assert load_corpus(str(tmp_path)).test == PAIRS[1::3]


@pytest.mark.parametrize("other", ["pairs.xlsx", "glossary.xlsx", "es.po", "test.xml"])
def test_a_file_of_another_format_does_not_displace_plain_text(tmp_path, other):
    write(tmp_path / "pairs.tsv", PAIRS)
    before = fingerprint(str(tmp_path))
    (tmp_path / other).write_text("<results/>")
    assert fingerprint(str(tmp_path)) == before


@pytest.mark.parametrize("kind", ["tar", "gztar", "bztar", "xztar"])
def test_a_tar_reads_as_its_folder_does(tmp_path, kind):
    write(tmp_path / "a/train.{}", PAIRS[:30])
    write(tmp_path / "a/dev.{}", PAIRS[30:])
    archive = shutil.make_archive(tmp_path / "b", kind, tmp_path / "a")
    corpus = load_corpus(archive)
    assert (corpus.train, corpus.dev) == (PAIRS[:30], PAIRS[30:])
    assert fingerprint(archive) == fingerprint(str(tmp_path / "a"))


def test_a_tar_is_never_extracted_nor_its_links_followed(tmp_path, monkeypatch):
    write(tmp_path / "outside.tsv", [("Secret.", "Secreto.")])
    (path := tmp_path / "in" / "a.tar.gz").parent.mkdir()
    monkeypatch.chdir(path.parent)
    with tarfile.open(path, "w:gz") as tar:
        member, link = tarfile.TarInfo("../train.tsv"), tarfile.TarInfo("test.tsv")
        member.size, link.type, link.linkname = 7, tarfile.SYMTYPE, str(tmp_path / "outside.tsv")
        tar.addfile(member, io.BytesIO(b"Go.\tVe."))
        tar.addfile(link)
    assert load_corpus(str(path)).pairs == [("Go.", "Ve.")]
    assert {each.name for each in tmp_path.rglob("*")} == {"outside.tsv", "in", "a.tar.gz"}
    with monkeypatch.context() as patch, pytest.raises(UserError, match="limit of 5,000"):
        patch.setattr(files, "MAX_UNPACKED_BYTES", 5000)
        load_corpus(str(path))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match="cut short"):
        load_corpus(str(path))


@pytest.mark.parametrize(
    "names",
    [("a.txt", "b.txt"), ("text1", "text2"), ("in.dat", "out.dat"), ("z_source.txt", "a_tgt.txt")],
)
def test_two_sides_of_any_names(tmp_path, monkeypatch, names):
    write(tmp_path / "x,y" / "{}", PAIRS, names)
    (tmp_path / "x,y" / "README.md").write_text("About")
    monkeypatch.chdir(tmp_path / "x,y")
    corpus = load_corpus(".", "en-es")
    assert corpus.pairs == PAIRS and f"give {names[1]},{names[0]}" in corpus.report.notes[0]
    turned = locate(",".join(names[::-1]))
    monkeypatch.chdir(tmp_path)
    corpus = load_corpus(turned)
    assert (corpus.name, corpus.pairs, locate(turned)) == (",".join(names[::-1]), SWAPPED, turned)
    assert fingerprint(turned) != fingerprint("x,y")


def test_named_sides_keep_the_languages_of_their_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "{}", PAIRS, ("mine.en", "yours.es"))
    assert load_corpus("yours.es,mine.en").source_language == "es"
    assert load_corpus("yours.es,mine.en", "en-es").pairs == load_corpus(".").pairs == PAIRS


def test_two_files_that_are_not_sides_are_not_read_as_sides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "a/{}.txt", PAIRS, ("train", "test"))
    write(tmp_path / "b/{}.en", PAIRS, ("news", "talks"))
    for name in ("c/one.txt", "c/other.txt", "one.tsv", "other.tsv"):
        write(tmp_path / name, PAIRS)
    mistakes = {
        "a": "one column",
        "b": "several",
        "c": "several",
        "one.tsv,other.tsv": "--data once",
    }
    for data, message in mistakes.items():
        with pytest.raises(UserError, match=message):
            load_corpus(data)
