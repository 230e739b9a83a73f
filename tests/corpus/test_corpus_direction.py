import pytest

from engine.corpus import load_corpus
from engine.errors import UserError


def test_a_split_without_a_header_is_never_left_facing_the_other_way(tmp_path):
    (tmp_path / "train.tsv").write_text("en\tes\nI eat.\tComo.\nI run.\tCorro.\n")
    (tmp_path / "dev.tsv").write_text("I sing.\tCanto.\nI read.\tLeo.\n")
    assert load_corpus(str(tmp_path), "en-es").dev[0] == ("I sing.", "Canto.")
    with pytest.raises(UserError, match="direction is unclear"):
        load_corpus(str(tmp_path), "es-en")
