"""Choose a model's size and recipe from the budget, the corpus and the machine.

A short run does best with a small model that sees many tokens. A CPU's speed is measured, and a
GPU's is a cautious estimate.
"""

import math
from typing import NamedTuple, Protocol

from engine.config.schema import DataConfig, HardwareConfig, ModelConfig, Settings


class CorpusSize(Protocol):
    @property
    def train_pairs(self) -> int: ...

    @property
    def target_bytes(self) -> int: ...


class Shape(NamedTuple):
    d_model: int
    d_ff: int
    heads: int
    encoder_layers: int
    decoder_layers: int

    @property
    def size(self) -> int:
        """Parameters in the layers, which decide what a token costs."""
        attention, feed_forward = 4 * self.d_model**2, 2 * self.d_model * self.d_ff
        layers = self.encoder_layers + self.decoder_layers
        return layers * (attention + feed_forward) + self.decoder_layers * attention


_LADDER = (
    Shape(64, 128, 2, 2, 1),
    Shape(96, 192, 3, 1, 1),
    Shape(128, 256, 4, 1, 1),
    Shape(160, 320, 4, 1, 1),
    Shape(160, 320, 4, 2, 1),
    Shape(192, 384, 4, 3, 1),
    Shape(192, 384, 4, 3, 2),
    Shape(256, 512, 4, 4, 2),
    Shape(384, 1024, 6, 6, 3),
    Shape(512, 2048, 8, 6, 6),
)
# A model is worth its size if it gets to see this many. A small one needs fewer, since so much of
# what it can learn comes with its starting embeddings.
_TOKENS_PER_PARAMETER, _SMALL = 4.0, 6e5
_PARAMETERS_PER_CORPUS_TOKEN = 8  # past this, a model only memorises its corpus
_BYTES_PER_TOKEN = 3.5

# Parameters times tokens a second, and the overhead of a token, counted as extra parameters.
_SPEEDS = {"cpu": (6e9, 2.5e5), "mps": (1.5e11, 2e6), "cuda": (5e12, 5e6)}
_DROPOUT_FROM_EPOCHS = {0: 0.0, 4: 0.05, 8: 0.1, 18: 0.2, 45: 0.3}


def fit(
    chosen: Settings,
    corpus: CorpusSize,
    hardware: HardwareConfig,
    ranks: int,
    published: bool,
    core_speed: float,
) -> Settings:
    """Values for the settings that `chosen` may have left open.

    `published` says that the run fine-tunes a published model. `core_speed` multiplies a
    CPU's nominal speed.
    """
    device = hardware.device.partition(":")[0]
    corpus_tokens = corpus.target_bytes / _BYTES_PER_TOKEN

    sentence = corpus_tokens / corpus.train_pairs

    def batch_tokens(shape: Shape) -> int:
        if chosen.get("batch_sentences"):
            return math.ceil(chosen["batch_sentences"] * sentence)
        tokens = 2048 * chosen["steps"] if chosen.get("steps") else affordable(shape)
        least = 2048 if published else 1024  # updating a large model takes long, so do it less
        batch = max(512 + 1.1 * math.sqrt(tokens), least, 16 * sentence)
        if device != "cpu":  # it takes a large batch to fill a GPU, but a run needs its steps too
            most = math.inf if chosen.get("steps") else tokens / 1000
            batch = max(batch, min(32 * shape.d_model, most))
        return chosen.get("batch_tokens", _rounded(min(batch, 32_768, corpus_tokens / 8), 128))

    def affordable(shape: Shape) -> float:
        """The tokens that the budget buys."""
        if chosen.get("epochs"):
            return float(chosen["epochs"] * corpus_tokens)
        if chosen.get("steps"):
            return float(chosen["steps"] * batch_tokens(shape))
        speed, overhead = _SPEEDS[device]
        if device == "cpu":
            speed *= (hardware.threads or 1) ** 0.85 * core_speed
        return float(60 * chosen["minutes"] * ranks * speed / (shape.size + overhead))

    if any(name in chosen for name in Shape._fields):
        shape = Shape(*(chosen.get(name, getattr(ModelConfig(), name)) for name in Shape._fields))
    else:
        worthwhile = [
            shape
            for shape in _LADDER
            if affordable(shape) / shape.size >= _TOKENS_PER_PARAMETER * min(1, shape.size / _SMALL)
            and shape.size <= _PARAMETERS_PER_CORPUS_TOKEN * corpus_tokens
        ]
        shape = worthwhile[-1] if worthwhile else _LADDER[0]
    tokens, batch = affordable(shape), batch_tokens(shape)
    dev_pairs = _dev_pairs_in_all(chosen, tokens, sentence)
    recipe = {
        **shape._asdict(),
        "vocab_size": _vocabulary_size(min(corpus_tokens, 8 * tokens), tokens / corpus_tokens),
        "batch_tokens": batch,
        **_rates(chosen, shape, tokens, steps=chosen.get("steps") or tokens / batch),
        **_regularisation(chosen, shape, epochs=tokens / corpus_tokens),
        "word_alignment_start": True,
        # A GPU scores the whole vocabulary about as fast as a part of it.
        "sampled_negatives": _rounded(batch / 5, 100) if device == "cpu" else 0,
        "dev_pairs": _dev_pairs(chosen, dev_pairs),
        # BLEU moves by less than its noise in a model that starts out good, and on few pairs.
        "keep_best": "loss" if chosen.get("init") or dev_pairs < 300 else "bleu",
        "patience": 10 if tokens / corpus_tokens >= (5 if chosen.get("init") else 20) else 0,
    }
    if published:
        recipe |= _fine_tuning(chosen, corpus, steps=tokens / batch, epochs=tokens / corpus_tokens)
    return recipe


def quicker_parts(chosen: Settings) -> Settings:
    """T5's positions learn much sooner than sinusoids, and with its norm they still export.

    FG stays the paper's model, and so does any whose parts the user has a say in.
    """
    own_say = any(chosen.get(name) for name in ("positions", "norm", "bias", "slots", "parts"))
    return {} if own_say or chosen.get("arch") == "fg" else {"positions": "relative", "norm": "rms"}


def _fine_tuning(chosen: Settings, corpus: CorpusSize, steps: float, epochs: float) -> Settings:
    """A published model has far more to lose than a corpus can teach it, so it moves gently."""
    # T5's weights are larger than Marian's and NLLB's, and so are the steps that it needs.
    lr = 7e-4 if chosen.get("norm") == "rms" else 5e-5
    return {
        "optimizer": "adam",
        "lr": float(f"{lr * min(1, 3 / epochs) * min(1, (500 / steps) ** 0.25):.3g}"),
        "muon_lr": 2e-3,
        "warmup": max(1, round(min(steps / 20, 500))),
        "hold": 0.0,
        "clip": 1.0,
        "dropout": 0.0 if epochs < 2 else 0.1,
        "word_dropout": 0.0,
        "weight_decay": 0.0,
        "label_smoothing": 0.0,
        "dev_pairs": 300,
        # A small corpus has too few dev pairs for BLEU to tell a gain from noise.
        "keep_best": "loss" if corpus.train_pairs < 4000 else "bleu",
    }


def _dev_pairs_in_all(chosen: Settings, tokens: float, sentence: float) -> int:
    """Evaluations come out of a budget of minutes, and long sentences are dear."""
    most = 300 if tokens < 5e6 else 1000
    return min(most, _rounded(0.003 * tokens / sentence, 50)) if chosen.get("minutes") else most


def _dev_pairs(chosen: Settings, in_all: int) -> int:
    """Shared among the corpora and dev files, or a short run would have no time for a curve."""
    data = DataConfig(data=chosen.get("data", "demo"), dev=chosen.get("dev", []))
    return max(100, in_all // (len(data.corpora) + len(data.dev)))


def _vocabulary_size(tokens: float, epochs: float) -> int:
    """A small corpus needs its common words whole: it is too small to teach their spelling.

    So does a short run, and a whole word starts out next to its translation.
    """
    size = (12 if epochs < 5 else 7.5) * math.sqrt(tokens)
    return _rounded(min(max(size, min(tokens / 10, 4000)), 32_000), 800)


def _rates(chosen: Settings, shape: Shape, tokens: float, steps: float) -> Settings:
    """Gentler for a wider or deeper model, a longer run, or weights that are trained already."""
    depth = max(1, (shape.encoder_layers + shape.decoder_layers) / 6)
    post_norm, adam_alone = chosen.get("arch") == "fg", chosen.get("optimizer") == "adam"
    scale = math.sqrt(128 / shape.d_model) * (0.07 if chosen.get("init") else 1)
    scale /= depth if post_norm else 1  # each of its norms rescales all that the layers below say
    warmup = depth * (400 if adam_alone else 80 if post_norm else 20)
    warmup = min(max(warmup, steps / 100), steps / 5, 4000)
    return {
        "lr": round((2e-3 if adam_alone else 8e-3 if tokens < 3e6 else 6e-3) * scale, 5),
        "muon_lr": round(0.028 * scale * min(1, (1e6 / tokens) ** 0.1), 4),
        "muon_momentum": 0.85 if steps < 2000 else 0.9,
        "warmup": max(1, round(warmup)),
        "clip": 1.0 if depth > 1 or steps >= 5000 else 0.0,
    }


def _regularisation(chosen: Settings, shape: Shape, epochs: float) -> Settings:
    """There is little to overfit until the corpus has been seen a few times."""
    # A narrower model is only held back by more noise, and `dropout=0` asks for none.
    memorises = epochs >= 18 and shape.d_model >= 192 and chosen.get("dropout") != 0
    dropout = max(rate for start, rate in _DROPOUT_FROM_EPOCHS.items() if epochs >= start)
    return {
        "dropout": dropout if shape.d_model >= 128 else min(dropout, 0.15),
        "word_dropout": 0.1 if memorises else 0.0,
        "weight_decay": 0.2 if memorises else 0.02 if epochs < 2 else 0.1,
        "label_smoothing": 0.05 if epochs < 3 else 0.1,
    }


def _rounded(value: float, multiple: int) -> int:
    return max(1, round(value / multiple)) * multiple
