"""Runs of format 1 resume on the same pairs, and only on them. The hashes are version 0.1's."""

import pytest

from engine.corpus import fingerprint

TABLE = "The door is open.\tBunt bi ubbeeku na.\nI am fine.\tMaa ngi fi.\n"
POLISH = "Thanks.\tDziękuję, chcę kupić żółtą książkę i świeże śliwki, proszę pójść tędy, żółwiu.\n"
READ_AS_BEFORE = [
    ({"a.tsv": "en\tes\n" + TABLE}, "spa-eng", "bb2787b7c4c3"),
    ({"a.tsv": "English\tWolof\n" + TABLE}, "wol-en", "a15a89ab51ea"),
    ({"a.en-wo.tsv": TABLE}, "en-wo", "3692d74f4dc5"),
    ({"a.fr": "Merci.\n", "a.wol": "Jërëjëf.\n"}, None, "21f84014e256"),
    ({"a.eng_Latn": "Hi.\n", "a.arb_Arab": "أهلا\n"}, "eng_Latn-arb_Arab", "08f3b6f47eee"),
]
READ_DIFFERENTLY = [
    ({"a.tsv": "fr\twol\n" + TABLE}, "wo-fr", "9cfd4e6067e7"),
    ({"a.tsv": "Front\tBack\n" + TABLE}, None, "1a7bb50381e0"),
    ({"English-Wolof.tsv": TABLE}, "wo-en", "6059ad5b2303"),
    ({"a.jsonl": '{"wo": "Waaw.", "en": "Yes."}\n'}, None, "df9f293040e3"),
    (
        {"a.en": "<talkid>7</talkid>\nYes.\n", "a.es": "<talkid>7</talkid>\nSí.\n"},
        None,
        "b3997139f71c",
    ),
    ({"a.tsv": POLISH.encode("cp1250")}, "en-pl", "c6ba550d3754"),
]


@pytest.mark.parametrize("case", READ_AS_BEFORE + READ_DIFFERENTLY)
def test_the_fingerprint_changes_only_if_the_pairs_do(tmp_path, case):
    files, langs, stored = case
    for name, text in files.items():
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    assert fingerprint(str(tmp_path), langs).startswith(stored) == (case in READ_AS_BEFORE)
