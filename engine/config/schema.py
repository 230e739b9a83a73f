"""Every setting of a run, with its meaning and its limits.

Setting names are unique across the four groups, so users and files name them flat: `d_model=64`.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from engine.errors import UserError

Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]
CountOrZero = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Fraction = Annotated[float, Meta(ge=0, lt=1)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
PositiveOrZero = Annotated[float, Meta(ge=0, le=1e9)]
Width = Annotated[int, Meta(ge=2, le=32_768)]
Depth = Annotated[int, Meta(ge=1, le=128)]

LONGEST_SENTENCE = 1024  # tokens

Settings = dict[str, Any]


class DataConfig(Struct, frozen=True, kw_only=True):
    """Which pairs a run learns from, and how they become tokens."""

    data: str | Annotated[list[str], Meta(min_length=1)] = "demo"  # built in, a file or a folder
    weights: list[Positive] | None = None  # each corpus's share of the batches; by default its size
    dev: list[str] = []  # files of pairs that decide the best weights, in place of the dev splits
    langs: str | None = None  # the direction, such as "en-es"
    encoding: str | None = None  # overrides the detected text encoding
    columns: str | None = None  # which columns of a table hold the pairs
    # "words" are lower-cased words and punctuation; "bare_words" leave the punctuation out.
    tokens: Literal["subwords", "words", "bare_words"] = "subwords"
    vocab_size: Annotated[int, Meta(ge=300, le=256_000)] = 4000  # subwords, for both languages
    min_count: Count = 1  # words seen less often are unknown
    max_words: Count | None = None  # keeps only the pairs this short, in every split
    drop_junk: bool = False  # leaves out untranslated copies, swapped sides and wild length ratios
    max_length: Annotated[int, Meta(ge=2, le=LONGEST_SENTENCE)] = 256  # tokens, end token included
    augment: bool = False  # rewrites some pairs at each step, to teach copying and hasty typing

    @property
    def corpora(self) -> tuple[str, ...]:
        return (self.data,) if isinstance(self.data, str) else tuple(self.data)


class ModelConfig(Struct, frozen=True, kw_only=True):
    """The shape of the Transformer."""

    arch: Literal["fg", "preln"] = "preln"
    d_model: Width = 128
    d_ff: Width = 384
    heads: Count = 2
    encoder_layers: Depth = 3
    decoder_layers: Depth = 2
    bias: bool = False  # in the linear maps
    tie_embeddings: bool = True  # one table for the source, the target and the output
    dropout: Fraction = 0.0  # on the embeddings and on each sublayer's output
    inner_dropout: Fraction = 0.0  # on attention weights and inside the feed-forward
    weight_init: Literal["default", "xavier"] = "default"
    slots: Annotated[int, Meta(ge=3, le=64)] | None = None  # makes the layers sentence-wide
    map_layer: Depth | None = None  # whose cross-attention is shown; else the last but one

    # Departures from the paper.
    positions: Literal["sinusoidal", "learned", "rotary", "relative", "fairseq", "none"] = (
        "sinusoidal"
    )
    norm: Literal["layer", "rms", "none"] = "layer"
    activation: Literal["relu", "gelu", "silu", "swiglu", "geglu"] = "relu"
    residuals: bool = True
    attention_scaling: bool = True
    causal_mask: bool = True
    parts: str | None = None  # a Python file of classes that replace the stock ones

    # What published models need besides. Left open, each is as the settings above imply.
    d_head: Width | None = None
    tie_output: bool | None = None  # the output map is the target's embedding table
    output_bias: bool | None = None
    start_token: Literal["start", "pad", "end"] = "start"  # whose embedding starts the decoder

    @property
    def head_width(self) -> int:
        return self.d_head or self.d_model // self.heads

    @property
    def output_is_tied(self) -> bool:
        return self.tie_embeddings if self.tie_output is None else self.tie_output

    def departures(self) -> list[str]:
        """Those that are set, such as "norm=rms"."""
        fields = msgspec.structs.fields(self)
        return [
            f"{field.name}={str(value).lower() if isinstance(value, bool) else value}"
            for field in fields[self.__struct_fields__.index("positions") :]
            if (value := getattr(self, field.name)) != field.default
        ]


class TrainingConfig(Struct, frozen=True, kw_only=True):
    """The recipe. A run has one budget: minutes, epochs or steps."""

    minutes: Positive | None = None
    epochs: Count | None = None
    steps: Count | None = None
    seed: CountOrZero = 1
    init: str | None = None  # a model whose weights and tokenizer this run starts from

    batch_tokens: Count = 1024  # target tokens a step, over all devices
    batch_sentences: Count | None = None  # counts a batch in sentences instead
    accumulate: Count = 1  # computes each batch in this many parts, to save memory

    optimizer: Literal["muon", "adam"] = "muon"  # Muon leaves embeddings and norms to Adam
    lr: Positive = 8e-3  # Adam's peak rate
    muon_lr: Positive = 0.02  # Muon's peak rate
    muon_momentum: Fraction = 0.9
    beta1: Fraction = 0.9
    beta2: Fraction = 0.98
    epsilon: Positive = 1e-8
    weight_decay: PositiveOrZero = 0.0  # on the layers' matrices
    clip: PositiveOrZero = 0.0  # the largest gradient norm; 0 does not clip
    label_smoothing: Fraction = 0.1
    word_dropout: Fraction = 0.0  # the share of input tokens shown to the model as unknown

    schedule: Literal["decay", "noam", "constant"] = "decay"
    warmup: CountOrZero = 30  # steps
    hold: Fraction = 0.3  # the share of the budget before "decay" starts to fall

    word_alignment_start: bool = False  # starts the embeddings from co-occurrence counts
    sampled_negatives: CountOrZero = 0  # trains against a sample of the vocabulary; 0 is all

    evaluate: Literal["often", "epoch", "end"] = "often"
    evaluate_steps: Count | None = None  # a fixed spacing instead
    dev_pairs: Count = 300  # how many pairs of each dev set an evaluation uses
    patience: CountOrZero = 0  # evaluations without a better score that end the run early; 0: never
    # The one dev score that decides. Runs of format 1 say "loss_or_bleu", which counts as "bleu".
    keep_best: Literal["bleu", "loss", "loss_or_bleu"] = "bleu"
    checkpoint_seconds: Positive | None = None  # 30, or more for a large model
    snapshots: bool = False  # keeps a small model's earlier weights, for the timeline
    tensorboard: bool = False


class HardwareConfig(Struct, frozen=True, kw_only=True):
    """Where the run trains. What is "auto" here is settled and recorded when it starts."""

    device: Annotated[str, Meta(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")] = "auto"
    devices: Annotated[str, Meta(pattern=r"^(\d+(,\d+)*|cpu(,cpu)*)$")] | None = None
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    threads: Annotated[int, Meta(ge=1, le=1024)] | None = None
    fused_attention: bool = True
    cuda_graphs: bool = True


GROUPS: dict[str, type[Struct]] = {
    "data": DataConfig,
    "model": ModelConfig,
    "training": TrainingConfig,
    "hardware": HardwareConfig,
}
BUDGETS = ("minutes", "epochs", "steps")


class Config(Struct, frozen=True, kw_only=True):
    """Everything that decides a run, apart from the corpus's contents."""

    preset: str
    data: DataConfig
    model: ModelConfig
    training: TrainingConfig
    hardware: HardwareConfig

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Config":
        """Sort flat settings into their groups; those left out take their defaults."""
        groups = {name: msgspec.convert(settings, group) for name, group in GROUPS.items()}
        config = cls(preset=settings.get("preset", "custom"), **groups)  # type: ignore[arg-type]
        config._refuse_contradictions()
        return config

    def flat(self) -> Settings:
        settings: Settings = {"preset": self.preset}
        for name in GROUPS:
            settings |= msgspec.structs.asdict(getattr(self, name))
        return settings

    def _refuse_contradictions(self) -> None:
        data, model, training = self.data, self.model, self.training
        budgets = [name for name in BUDGETS if getattr(training, name) is not None]
        if len(budgets) > 1:
            raise UserError(f"A run has one budget, but {' and '.join(budgets)} are both set.")
        if data.weights and len(data.weights) != len(data.corpora):
            raise UserError(
                f"Give one weight for each corpus: data names {len(data.corpora)}, "
                f"and weights has {len(data.weights)}."
            )
        cards = [int(card) for card in (self.hardware.devices or "").split(",") if card.isdigit()]
        if len(set(cards)) < len(cards):
            raise UserError(f"devices={self.hardware.devices} names a card twice. Name each once.")
        if (model.map_layer or 0) > model.decoder_layers:
            raise UserError(f"map_layer cannot be over decoder_layers ({model.decoder_layers}).")
        if model.d_model % 2:
            raise UserError(f"d_model must be even, for sines and cosines; it is {model.d_model}.")
        if model.d_model % model.heads and not model.d_head:
            raise UserError(f"heads ({model.heads}) must divide d_model ({model.d_model}).")
        if model.tie_embeddings and data.tokens != "subwords":
            raise UserError(
                f"tokens={data.tokens} gives each language its own vocabulary: "
                "set tie_embeddings=false."
            )
        if data.augment and data.tokens != "subwords":
            raise UserError(f"tokens={data.tokens} cannot spell a new name: set augment=false.")
        if model.slots and data.max_length >= model.slots:
            raise UserError(
                f"max_length ({data.max_length}) must be under slots ({model.slots}): "
                "the start token takes one."
            )
        if model.slots and model.departures():
            raise UserError(f"DLStudio's layers (slots) cannot have {model.departures()[0]}.")
        if model.positions == "rotary" and model.head_width % 2:
            raise UserError("positions=rotary turns channels in twos: make d_model / heads even.")
        if training.schedule == "noam" and not training.warmup:
            raise UserError("schedule=noam needs a warmup of at least 1 step.")
