import pytest

from engine.config import Config
from engine.errors import UserError
from engine.presets import PRESET_NAMES, with_preset
from engine.settings import checked, from_assignments, from_toml, merged


@pytest.mark.parametrize(
    ("assignments", "named"),
    [
        (["d_modle=64"], "'d_modle'. Did you mean d_model"),
        (["d_model"], "KEY=VALUE"),
        (["d_model=big"], "d_model cannot be 'big'"),
        (["dropout=1.5"], "dropout"),
        (["lr=nan"], "lr"),
        (["minutes=inf"], "minutes"),
        (["arch=rnn"], "choose from fg, preln"),
        (["preset=huge"], "choose from auto, tiny"),
        (["d_model=100", "heads=3"], r"heads \(3\) must divide d_model \(100\)"),
        (["steps=5", "minutes=1"], "one budget"),
        (["tokens=words"], "tie_embeddings"),
        (["slots=10"], "max_length"),
        (["device=tpu"], "device"),
    ],
)
def test_a_bad_setting_is_refused_by_name(assignments, named):
    with pytest.raises(UserError, match=named):
        checked(from_assignments(assignments))


def test_assignments_get_their_proper_types():
    given = ["model.d_model=64", "bias=true", "lr=1e-3", "dropout=.2", "max_words=none"]
    expected = {"d_model": 64, "bias": True, "lr": 0.001, "dropout": 0.2, "max_words": None}
    assert checked(from_assignments(given)) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_toml_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    path = tmp_path / "run.toml"
    path.write_text('# año\nsteps = 7\n[model]\narch = "fg"\n', encoding, newline="\r\n")
    assert from_toml(path) == {"steps": 7, "arch": "fg"}


def test_a_later_budget_replaces_an_earlier_one_of_any_kind():
    assert merged({"epochs": 3, "seed": 2}, {"steps": 5}) == {"seed": 2, "steps": 5}
    assert Config.of(with_preset({"preset": "notebook", "minutes": 1})).training.epochs is None


@pytest.mark.parametrize("preset", PRESET_NAMES)
def test_every_preset_survives_being_written_out_and_read_back(preset):
    config = Config.of(with_preset({"preset": preset}))
    assert Config.of(checked(config.flat())) == config
