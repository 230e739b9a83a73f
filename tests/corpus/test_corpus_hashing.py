"""Runs of format 1 resume on the same pairs, and only on them.

The hashes, and the sizes of the training split, are what version 0.1 recorded.
"""

import os

import pytest
from msgspec.structs import replace

from engine.corpus import fingerprint
from engine.corpus.facts import CorpusFacts
from engine.errors import UserError
from engine.runs import create_run
from engine.runs.control import claim
from engine.system.files import write_json

TABLE = "The door is open.\tBunt bi ubbeeku na.\nI am fine.\tMaa ngi fi.\n"
POLISH = "Thanks.\tDziękuję, chcę kupić tę kurę.\n"
READ_AS_BEFORE = [
    ({"a.tsv": "en\tes\n" + TABLE}, "spa-eng", "bb2787b7c4c3", 10),
    ({"a.tsv": "English\tWolof\n" + TABLE}, "wol-en", "a15a89ab51ea", 10),
    ({"a.en-wo.tsv": TABLE}, "en-wo", "3692d74f4dc5", 11),
    ({"a.fr": "Merci.\n", "a.wol": "Jërëjëf.\n"}, None, "21f84014e256", 11),
    ({"a.eng_Latn": "Hi.\n", "a.arb_Arab": "أهلا\n"}, "eng_Latn-arb_Arab", "08f3b6f47eee", 8),
]
READ_DIFFERENTLY = [
    ({"a.tsv": "fr\twol\n" + TABLE}, "wo-fr", "9cfd4e6067e7", 3),
    (
        {"train.tsv": "Front\tBack\nI am fine.\tMaa ngi fi.\n", "dev.tsv": "Yes.\tWaaw.\n"},
        None,
        "09a53fb5c56f",
        15,
        2,
    ),
    ({"English-Wolof.tsv": TABLE}, "wo-en", "6059ad5b2303", 11),
    ({"a.jsonl": '{"wo": "Waaw.", "en": "Yes."}\n'}, None, "df9f293040e3", 4),
    (
        {
            "train.en": "<talkid>7</talkid>\nYes.\n",
            "train.es": "<talkid>7</talkid>\nSí.\n",
            "dev.tsv": "Go.\tVe.\n",
        },
        None,
        "ecab64f24a34",
        22,
        2,
    ),
    ({"a.tsv": POLISH.encode("cp1250")}, "en-pl", "6736699f2656", 35),
    ({"a.tsv": "Go.\t\x1b[32mVe.\x1b[0m\n"}, None, "f892f3b378da", 11),
]


def released_run(folder, files, langs, stored, target_bytes, train_pairs=1):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    run = create_run({"data": str(folder), "langs": langs})
    write_json(run.manifest_file, replace(run.manifest(), format=1))
    found = fingerprint(str(folder), langs)
    facts = CorpusFacts(
        name="a",
        fingerprint=found if found.startswith(stored) else stored,
        source_language="src",
        target_language="tgt",
        synthetic=False,
        train_pairs=train_pairs,
        target_bytes=target_bytes,
    )
    write_json(run.corpus_file, facts)
    return run


@pytest.mark.parametrize("case", READ_AS_BEFORE)
def test_a_released_run_resumes_on_the_same_pairs(tmp_path, case):
    run = released_run(tmp_path / "data", *case)
    lock = claim(run)
    assert run.pid() == os.getpid()
    os.close(lock)


@pytest.mark.parametrize("case", READ_DIFFERENTLY)
def test_a_released_run_is_refused_if_its_files_now_give_other_pairs(tmp_path, case):
    with pytest.raises(UserError, match=r"misread|has changed"):
        claim(released_run(tmp_path / "data", *case))


def test_the_direction_in_a_files_name_is_part_of_the_fingerprint(tmp_path):
    paths = [tmp_path / "English-Wolof.tsv", tmp_path / "Wolof-English.tsv"]
    for path in paths:
        path.write_text(TABLE)
    assert len({fingerprint(str(path), "wo-en") for path in paths}) == 2
