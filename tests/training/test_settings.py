from types import SimpleNamespace

import pytest

from engine.config.parsing import checked, from_assignments, from_toml, merged
from engine.config.presets import PRESET_NAMES, fitted, with_preset
from engine.config.schema import Config, HardwareConfig
from engine.errors import UserError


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
        (["seed=1", "training.seed=2"], "gives seed two values"),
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


TWO_CORES = HardwareConfig(device="cpu", threads=2)


def chosen(pairs=115_000, hardware=TWO_CORES, core_speed=1, **settings):
    corpus = SimpleNamespace(train_pairs=pairs, target_bytes=pairs * 35)
    return Config.of(checked(fitted(settings, corpus, hardware, ranks=1, core_speed=core_speed)))


def test_more_time_or_a_faster_machine_buys_a_larger_model():
    assert chosen(minutes=0.3).model.d_model < chosen(minutes=3).model.d_model
    assert chosen(minutes=3).model.d_model < chosen(minutes=60).model.d_model
    assert chosen(minutes=3, core_speed=0.25).model.d_model < chosen(minutes=3).model.d_model
    card = chosen(minutes=3, hardware=HardwareConfig(device="cuda:0"))
    assert card.model.d_model > chosen(minutes=3).model.d_model


def test_auto_takes_t5s_parts_unless_the_papers_model_or_other_parts_are_asked_for():
    corpus = SimpleNamespace(train_pairs=1000, target_bytes=35_000)
    assert not Config.of(fitted({}, corpus, TWO_CORES, 1, synthetic=True)).model.departures()
    assert chosen().model.departures() == ["positions=relative", "norm=rms"]
    assert chosen(positions="rotary").model.departures() == ["positions=rotary"]
    for settings in ({"arch": "fg"}, {"preset": "quick"}, {"bias": True}, {"norm": "layer"}):
        assert not chosen(**settings).model.departures()


def test_deep_models_and_long_runs_warm_up_for_longer_and_are_clipped():
    usual = chosen(steps=2000, d_model=64).training
    deep = chosen(steps=2000, d_model=64, encoder_layers=6, decoder_layers=6).training
    long = chosen(steps=100_000, d_model=64).training
    assert usual.warmup < deep.warmup < long.warmup
    assert (usual.clip, deep.clip, long.clip) == (0, 1, 1)


def test_a_small_corpus_gets_a_smaller_model_and_more_dropout():
    small, large = chosen(pairs=5000, minutes=3), chosen(minutes=3)
    assert small.model.d_model < large.model.d_model
    assert small.model.dropout > large.model.dropout
    assert chosen(pairs=3, steps=1).training.batch_tokens > 0


def test_words_are_dropped_only_where_a_model_could_learn_its_corpus_by_heart():
    def rate(**settings):
        return chosen(**{"preset": "small", "epochs": 30} | settings).training.word_dropout

    assert rate() > rate(epochs=5) == rate(preset="quick") == rate(dropout=0.0) == 0


def test_a_short_run_gets_more_whole_words_and_fewer_dev_pairs():
    short, long = chosen(minutes=0.3), chosen(minutes=60)
    assert short.data.vocab_size > long.data.vocab_size
    assert short.training.dev_pairs < 300 < long.training.dev_pairs
    assert (short.training.keep_best, long.training.keep_best) == ("loss", "bleu")


def test_what_the_user_sets_is_never_chosen_for_them():
    config = chosen(minutes=60, heads=8, dropout=0.0, lr=1e-3)
    assert (config.model.heads, config.model.dropout, config.training.lr) == (8, 0.0, 1e-3)


@pytest.mark.parametrize("preset", ["auto", "small", "notebook"])
def test_lr_alone_scales_muons_rate_too(preset):
    low, high = (chosen(preset=preset, minutes=1, lr=lr).training for lr in (1e-3, 1e-2))
    assert high.muon_lr == pytest.approx(10 * low.muon_lr, rel=1e-3)
    assert chosen(preset=preset, minutes=1, lr=1e-3, muon_lr=0.5).training.muon_lr == 0.5


def test_a_budget_of_steps_is_fitted_for_the_batch_that_it_gets():
    auto = chosen(steps=20_000)
    assert auto.training.batch_tokens > 2048
    assert auto == chosen(steps=20_000, batch_tokens=auto.training.batch_tokens)
