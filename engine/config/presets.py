"""Named models and recipes, and the choices made for whatever the user leaves open."""

from collections.abc import Callable

from engine.config.auto import CorpusSize, Shape, fit, quicker_parts
from engine.config.schema import BUDGETS, Config, HardwareConfig, Settings

DEFAULT_MINUTES = 5.0


def _shape(*sizes: int) -> Settings:
    """Width, feed-forward width, heads, encoder layers, decoder layers."""
    return Shape(*sizes)._asdict()


# Presets that fix a shape. Their recipe is fitted to the run, as "auto"'s is.
_SHAPES: dict[str, Settings] = {
    "tiny": _shape(32, 64, 2, 2, 2)
    | {"vocab_size": 1000, "batch_tokens": 256, "dev_pairs": 20, "sampled_negatives": 0},
    "quick": _shape(128, 384, 2, 3, 2) | {"vocab_size": 4000},
    "small": _shape(256, 512, 4, 3, 3) | {"vocab_size": 4000},
    "base": _shape(512, 2048, 8, 6, 6) | {"vocab_size": 32_000, "dropout": 0.1},
}

# What the reference systems share.
_CLASSIC: Settings = {
    "bias": True,
    "tie_embeddings": False,
    "optimizer": "adam",
    "label_smoothing": 0.0,
    "beta2": 0.999,
    "schedule": "constant",
    "warmup": 0,
}


def _notebook(_arch: str) -> Settings:
    return {
        **_CLASSIC,
        **_shape(256, 512, 8, 3, 3),
        "arch": "fg",
        "tokens": "words",
        "min_count": 2,
        "dropout": 0.1,
        "inner_dropout": 0.1,
        "weight_init": "xavier",
        "lr": 5e-4,
        "clip": 1.0,
        "batch_sentences": 128,
        "epochs": 10,
        "seed": 1007,
        "evaluate": "epoch",
        "dev_pairs": 10_000,
        "keep_best": "loss",
    }


def _dlstudio(arch: str, d_model: int = 256, heads: int = 4, layers: int = 4) -> Settings:
    warmup = 4000
    noam = {"schedule": "noam", "warmup": warmup, "lr": 2 / (d_model * warmup) ** 0.5}
    return {
        **_CLASSIC,
        **_shape(d_model, 2 * d_model, heads, layers, layers),
        "slots": 10,
        "tokens": "bare_words",
        "max_words": 8,
        "max_length": 9,
        "batch_sentences": 50,
        **(noam | {"beta2": 0.98, "epsilon": 1e-6} if arch == "fg" else {"lr": 1e-5}),
    }


def _dlstudio_laptop(arch: str) -> Settings:
    return _dlstudio(arch, d_model=64, heads=2, layers=2)


# Presets that fix everything, because they reproduce someone's system.
_REFERENCES: dict[str, Callable[[str], Settings]] = {
    "notebook": _notebook,
    "dlstudio": _dlstudio,
    "dlstudio-laptop": _dlstudio_laptop,
}

PRESET_NAMES = ("auto", *_SHAPES, *_REFERENCES)


def with_preset(settings: Settings) -> Settings:
    """The settings over their preset's. This much is known without a corpus or a machine."""
    name = settings.get("preset", "auto")
    if name in _REFERENCES:
        preset = _REFERENCES[name](settings.get("arch", "preln"))
    else:
        preset = _SHAPES.get(name, {}) | {"drop_junk": True}
    if any(settings.get(budget) for budget in BUDGETS):
        preset = {key: value for key, value in preset.items() if key not in BUDGETS}
    chosen = {"preset": name} | preset | settings
    if not any(chosen.get(budget) for budget in BUDGETS):
        chosen["minutes"] = DEFAULT_MINUTES
    if chosen.get("parts") and chosen.get("precision", "auto") == "auto":
        chosen["precision"] = "fp32"  # tensors that someone's own code makes will be fp32
    return chosen


def fitted(
    settings: Settings,
    corpus: CorpusSize,
    hardware: HardwareConfig,
    ranks: int,
    published: bool = False,
    synthetic: bool = False,
    core_speed: float = 1.0,
) -> Settings:
    """The same, with everything still open chosen to suit the budget, corpus and machine."""
    chosen = with_preset(settings)
    auto: Settings = {}
    if chosen["preset"] not in _REFERENCES:
        auto = fit(chosen, corpus, hardware, ranks, published, core_speed)
        if synthetic:
            auto["patience"] = 0  # its runs are watched and compared to their end
        elif not published:
            auto["augment"] = chosen.get("tokens", "subwords") == "subwords"
            auto |= quicker_parts(chosen) if chosen["preset"] == "auto" else {}
    if "lr" in settings and "muon_lr" not in settings:
        # Muon trains most of the weights, so `lr` alone would change next to nothing.
        without_lr = {name: value for name, value in settings.items() if name != "lr"}
        usual = Config.of(auto | with_preset(without_lr)).training
        auto["muon_lr"] = float(f"{usual.muon_lr * settings['lr'] / usual.lr:.4g}")
    return auto | chosen
