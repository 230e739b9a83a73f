"""A corpus too large for memory gives just what it would give from memory."""

import gzip
import os
import pickle
import random
import shutil
import sys

import numpy as np
import pytest

from engine.analysis.eval_sets import CorpusSpec, from_corpus
from engine.batching import token_cache, token_files
from engine.batching.alignments import shared_spans
from engine.batching.preparation import Preparation
from engine.batching.token_cache import CachedCorpus, head_start_on
from engine.config.schema import DataConfig
from engine.corpus import files, fingerprint, load_corpus, store
from engine.corpus.lengths import length_histograms
from engine.corpus.seen import SeenSentences
from engine.corpus.splitting import holding_out_unseen
from engine.errors import UserError
from engine.fast.prefetch import Prefetcher
from engine.progress import silent
from engine.runs.cache import prune_cache
from engine.system import parallel
from engine.system.cache import using

ENGLISH = ["the", "cat", "walks", "with", "nothing", "through", "white", "snow", "while", "we"]
SPANISH = ["el", "gato", "camina", "con", "nada", "por", "blanca", "nieve", "mientras", "años"]
ODD = ["Tom", "42", "it’s", "“so”", "a▁b", "猫が好き", "🙂", "x\u2003y", "\u0301e", "a.com"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTENTUI_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def messy_lines(count, seed=0):
    """With duplicates, shared sentences, copies, swapped sides and empty lines."""
    dice, lines = random.Random(seed), []
    for _ in range(count):
        words, odd = dice.choices(range(10), k=dice.randint(3, 12)), dice.choice(ODD + [""] * 10)
        source, target = (" ".join([*(s[w] for w in words), odd]) for s in (ENGLISH, SPANISH))
        faults = [(source, source), (target, source), (source, ""), ("we", target)]
        lines.append("\t".join(dice.choice(faults + [(source, target)] * 60)))
    return "\n".join(lines + lines[::40]) + "\n"


@pytest.fixture
def data(tmp_path):
    (tmp_path / "messy.tsv").write_text(messy_lines(1500))
    return str(tmp_path / "messy.tsv")


@pytest.fixture
def as_if_large(monkeypatch):
    def patch(cores=1):
        monkeypatch.setattr(store, "MOST_CHARACTERS_IN_MEMORY", 0)
        monkeypatch.setattr(store, "PAIRS_AT_ONCE", 300)
        monkeypatch.setattr(token_files, "MOST_BYTES_MAPPED", 0)
        monkeypatch.setattr(parallel, "usable_cores", lambda: cores)

    return patch


def everything_about(data):
    corpus = load_corpus(data, "en-es")
    seen = SeenSentences.of(corpus.pairs[::3])
    redrawn = holding_out_unseen(corpus, seen, silent).without_junk()
    return corpus, redrawn, dict(corpus.lines), length_histograms(corpus.pairs), list(seen.hashes)


@pytest.mark.parametrize(("given", "cores"), [((), 2), (("test",), 1), (("dev", "test"), 1)])
def test_splits_and_reports_are_the_same(tmp_path, as_if_large, given, cores):
    (tmp_path / "train.tsv").write_text(messy_lines(1500))
    for seed, split in enumerate(given):
        (tmp_path / f"{split}.tsv").write_text(messy_lines(50, seed))
    in_memory = everything_about(str(tmp_path))
    as_if_large(cores)
    on_disk = everything_about(str(tmp_path))
    assert isinstance(on_disk[1].train, store.StoredPairs) and len(on_disk[1].report.dropped) > 3
    assert on_disk == in_memory


def test_a_stored_split_acts_as_a_list_and_leaves_no_file(data, as_if_large, cache):
    pairs = load_corpus(data).train
    as_if_large()
    cache.mkdir()
    stored = load_corpus(data).train
    assert (stored[0], stored[-1], stored[9:2:-2]) == (pairs[0], pairs[-1], pairs[9:2:-2])
    assert stored + pairs[:2] == pairs + pairs[:2] and stored != pairs[::-1]
    assert pickle.loads(pickle.dumps(stored)) == pairs
    with pytest.raises(IndexError):
        stored[len(pairs)]
    assert not list(cache.iterdir())


@pytest.mark.parametrize("how", ["in memory", "with a head start", "on disk"])
def test_the_cached_ids_and_spans_are_those_of_each_pair(
    data, tmp_path, monkeypatch, as_if_large, request, how
):
    (tmp_path / "more.tsv").write_text(messy_lines(400, seed=1))
    config = DataConfig(data=[data, str(tmp_path / "more.tsv")], vocab_size=400, augment=True)
    pairs, head_start = list(Preparation(config, "").pairs), None
    monkeypatch.setattr(token_files, "_MOST_WORDS_KEPT", 15)
    if how == "on disk":
        as_if_large(cores=2)
    elif how == "with a head start":
        monkeypatch.setattr(token_cache, "WORTH_A_HEAD_START", range(10**6))
        monkeypatch.setattr(token_cache, "usable_cores", lambda: 2)
        request.addfinalizer((head_start := head_start_on(config)).close)
        monkeypatch.delattr(files.TextFile, "lines")  # so this process cannot have read them
    corpus = CachedCorpus(config, head_start=head_start)
    assert corpus.facts().train_pairs == len(pairs) and not head_start_on(config)
    tokenizer = corpus.tokenizer(config)
    dataset = corpus.dataset(tokenizer, 14)

    sources, targets = zip(*pairs, strict=True)
    ids = list(
        zip(tokenizer.encode_sources(sources), tokenizer.encode_targets(targets), strict=True)
    )
    fit = [i for i, pair in enumerate(ids) if max(map(len, pair)) <= 14]
    assert 100 < len(fit) < len(pairs)
    assert [(dataset.source[i], dataset.target[i]) for i in range(len(dataset))] == [
        ids[i] for i in fit
    ]
    chosen = [7, 3, 7, len(fit) - 1]
    gathered, _ = dataset.target.gather(np.array(chosen))
    assert gathered.tolist() == [token for i in chosen for token in dataset.target[i]]
    spans = list(shared_spans([pairs[i] for i in fit], tokenizer.truecaser))
    assert spans and dataset.alignments.spans.tolist() == spans
    assert dataset.alignments.dictionary["snow"] == "nieve"
    assert list(corpus.training_sentences().hashes) == list(SeenSentences.of(pairs).hashes)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux makes batches ahead")
def test_the_processes_that_make_batches_ahead_can_read_a_large_corpus(data, as_if_large):
    as_if_large()
    corpus = CachedCorpus(config := DataConfig(data=data, vocab_size=400))
    side = corpus.dataset(corpus.tokenizer(config), 50).source
    pid, ids = Prefetcher(lambda step, _: (os.getpid(), side[step]), helpers=1)(5, 1)
    assert side.read and pid != os.getpid() and ids == side[5]


def scored_on(data, split, seen, drop_junk=True):
    tasks = []
    found = from_corpus(CorpusSpec(data), split, seen, drop_junk, lambda t, *_: tasks.append(t))
    return (found.name, found.pairs, found.notes, found.drawn_from, found.files), tasks


@pytest.mark.parametrize("is_fine_tuned", [False, True])
def test_a_drawn_split_is_scored_from_the_cache_only_if_that_gives_the_same_pairs(
    data, as_if_large, is_fine_tuned
):
    pairs = load_corpus(data).pairs
    inherited = SeenSentences.of(pairs[::5]) if is_fine_tuned else None
    as_if_large()
    own = CachedCorpus(DataConfig(data=data, drop_junk=True), silent, inherited)
    own.facts()
    seen = own.training_sentences() | (inherited or SeenSentences.of([]))
    models = seen, SeenSentences.of([]), SeenSentences.of(pairs[::2])
    quick = [scored_on(data, "test", each) for each in models]
    prune_cache(0)
    assert [found for found, _ in quick] == [scored_on(data, "test", each)[0] for each in models]
    assert ["Splitting" in tasks for _, tasks in quick] == [False, is_fine_tuned, True]


def test_a_given_split_is_scored_without_reading_the_training_pairs(tmp_path):
    (tmp_path / "train.tsv").write_text(messy_lines(12_000))
    (tmp_path / "test.tsv").write_text("the cat\tel gato\n" * 3)
    (_, pairs, *_), tasks = scored_on(str(tmp_path), "test", SeenSentences.of([]))
    assert pairs == [("the cat", "el gato")] * 3 and not tasks
    assert "Reading train.tsv" in scored_on(str(tmp_path), "dev", SeenSentences.of([]))[1]


def test_a_large_file_is_hashed_again_only_when_it_has_been_touched(data, monkeypatch, cache):
    monkeypatch.setattr(files, "SLOW_TO_HASH", 0)
    first = fingerprint(data)
    with monkeypatch.context() as patch:
        patch.delattr(files.File, "blocks")
        assert fingerprint(data) == first
    with open(data, "r+") as file:  # noqa: PTH123
        file.write("X")
    assert fingerprint(data) != first
    prune_cache(0)
    assert not list(cache.iterdir())


def test_what_a_killed_process_left_in_a_cache_entry_goes_once_it_is_old(data):
    entry = CachedCorpus(DataConfig(data=data)).folder
    with using(entry):
        for name in (".old.ids.1.partial", ".new.ids.2.partial"):
            (entry / name).touch()
        os.utime(entry / ".old.ids.1.partial", (0, 0))
        prune_cache()
    assert [path.name for path in entry.glob(".*")] == [".new.ids.2.partial"]


@pytest.mark.parametrize("packing", ["gz", "zip", "gztar"])
def test_what_unpacks_past_the_free_disk_is_refused(tmp_path, data, monkeypatch, packing):
    if packing == "gz":
        packed = tmp_path / "pairs.tsv.gz"
        packed.write_bytes(gzip.compress(messy_lines(1500).encode()))
    else:
        packed = shutil.make_archive(tmp_path / "pairs", packing, tmp_path, "messy.tsv")
    usage = shutil.disk_usage(tmp_path)._replace(free=50_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(
        UserError, match=r"more than the 50,000 bytes that are free.*ATTENTUI_CACHE"
    ):
        load_corpus(str(packed))
    assert load_corpus(data).train


def test_a_format_that_is_read_whole_has_a_lower_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES_READ_WHOLE", 1000)
    records = [f'{{"en": "Room {n}", "es": "Sala {n}"}}' for n in range(50)]
    (tmp_path / "lines.json").write_text("\n".join(records))
    (tmp_path / "list.json").write_text(f"[{','.join(records)}]")
    assert len(load_corpus(str(tmp_path / "lines.json")).pairs) == 50
    with pytest.raises(UserError, match=r"limit of 1,000 bytes for its format.*JSON Lines"):
        load_corpus(str(tmp_path / "list.json"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_explained(data, as_if_large, monkeypatch):
    as_if_large()
    monkeypatch.setattr(store, "scratch_file", lambda: open("/dev/full", "wb", 0))  # noqa: PTH123, SIM115
    with pytest.raises(UserError, match=r"Cannot keep the corpus in .*No space"):
        load_corpus(data)
