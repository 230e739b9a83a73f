"""The measurements behind the lessons' figures. Each gives plain numbers, and leaves the model as
it found it. Shapes: S source tokens, T target tokens, P positions, D width, V vocabulary.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from engine.config.schema import ModelConfig
from engine.decoding.results import DEFAULT_BEAM, Head, Sentence
from engine.decoding.search import beam_search
from engine.decoding.translator import Translator
from engine.decoding.xray import Array, XRay, switched_off
from engine.model import Tokens, Transformer, VocabularySizes
from engine.model.transformer import positional_encoding
from engine.text.special_tokens import END, SPECIAL_TOKENS

_CPU = torch.device("cpu")
_NEIGHBOURS = 8
_POSITIONS = 64
_BEAM_STEPS = 24  # each is a search of its own
_SMALL_VOCABULARY = 1000


class Trace(NamedTuple):
    """What went into and came out of each module, by a name such as "encoder.0.feed_forward"."""

    inputs: dict[str, Array]  # without the batch dimension
    outputs: dict[str, Array]
    logits: Array  # (T, V)


@torch.inference_mode()
def trace(model: Transformer, sentence: Sentence) -> Trace:
    """One teacher-forced pass."""
    inputs: dict[str, Array] = {}
    outputs: dict[str, Array] = {}

    def keep(name: str, _module: nn.Module, arguments: tuple[object, ...], output: object) -> None:
        for kept, value in ((inputs, next(iter(arguments), None)), (outputs, output)):
            if isinstance(value, Tensor) and value.ndim:
                kept[name] = value[-1].numpy().copy()

    def watching(*stack: str) -> ExitStack:
        """A stack at a time, because the two may share their embedding."""
        hooks = ExitStack()
        for name, module in model.named_modules(remove_duplicate=False):
            if name.startswith(stack):
                hooks.enter_context(module.register_forward_hook(partial(keep, name)))
        return hooks

    source, target = _batch_of(sentence)
    with watching("source_embedding", "encoder"):
        memory = model.encode(source)
    with watching("target_embedding", "decoder"):
        x = model.decode(target.shifted_right(), memory, source)
    return Trace(inputs, outputs, model.logits(x)[0].numpy())


def probabilities(logits: Array, temperature: float = 1.0) -> Array:
    """The softmax of the logits, each divided by the temperature."""
    return (torch.from_numpy(logits) / temperature).softmax(dim=-1).numpy()


class Embeddings(NamedTuple):
    ids: list[int]  # what the encoder was fed, with any marks that the model adds
    vectors: Array  # (S, D), each token's row of the table, scaled
    signal: Array  # (P, D), what is added at each position; P is at least S
    sinusoidal: bool
    neighbours: list[list[tuple[int, float]]]  # each token's nearest, with their cosines


@torch.inference_mode()
def source_embeddings(translator: Translator, sentence: Sentence) -> Embeddings:
    model, source = translator.model, Tokens.padded([sentence.source_ids], _CPU)
    embedding = model.source_embedding
    ids, table = model.as_read(source, source)[0][0].tolist(), embedding.table.weight

    length = max(len(ids), min(_POSITIONS, translator.config.data.max_length))
    probe = Tokens.padded([[END] * length], _CPU)
    signal = (embedding(probe) - embedding.table(probe.ids) * embedding.scale)[0]
    waves = positional_encoding(*signal.shape)
    sinusoidal = signal.shape == waves.shape and torch.allclose(signal, waves, atol=1e-3)
    sinusoidal |= translator.config.model.positions == "fairseq"  # the same waves, counted from 2

    directions = nn.functional.normalize(table)
    cosines = directions[ids] @ directions.T
    cosines[range(len(ids)), ids] = -torch.inf
    values, indices = (part.tolist() for part in cosines.topk(min(_NEIGHBOURS, len(table) - 1)))
    neighbours = [list(zip(*row, strict=True)) for row in zip(indices, values, strict=True)]
    vectors = table[ids] * embedding.scale
    return Embeddings(ids, vectors.numpy(), signal.numpy(), sinusoidal, neighbours)


def token_losses(xray: XRay) -> Array:
    return -xray.log_probs[np.arange(len(xray.log_probs)), xray.sentence.target_ids]


def without_heads(translator: Translator, xray: XRay, heads: Sequence[Head]) -> tuple[str, float]:
    """With these heads off: the translation, and how much the x-rayed sentence's loss rises."""
    with switched_off(translator.model, heads):
        losses = token_losses(translator.xray(xray.sentence))
        text = translator.translate(xray.sentence.source).text
    return text, float(losses.mean() - token_losses(xray).mean())


class BeamEntry(NamedTuple):
    score: float
    text: str
    ended: bool
    leads_to_best: bool


def beam_trace(translator: Translator, sentence: Sentence) -> list[list[BeamEntry]]:
    """The beam after each step on the way to this translation, from the search stopped early."""
    tokenizer, winner = translator.tokenizer, list(sentence.target_ids)
    task = translator.model, [sentence.source_ids], DEFAULT_BEAM, translator.config.data.max_length

    def entry(score: float, ids: list[int]) -> BeamEntry:
        text = tokenizer.target.decode(ids)
        return BeamEntry(score, text, ids[-1] == END, winner[: len(ids)] == ids)

    beams = (
        beam_search(*task, n_best=True, steps=steps, tokenizer=tokenizer)[0]
        for steps in range(1, min(_BEAM_STEPS, len(winner)) + 1)
    )
    return [[entry(each.score, each.ids) for each in beam] for beam in beams]


def activation_sizes(model: Transformer, sentence: Sentence) -> Array:
    """The root mean square of x at the encoder's input and after each sublayer, (stages, S)."""
    outputs, layers = trace(model, sentence).outputs, range(len(model.encoder))
    names = [f"encoder.{i}.{name}" for i in layers for name in ("self_attention", "feed_forward")]
    stages = np.stack([outputs[name] for name in ("source_embedding", *names)])
    return np.sqrt(np.square(stages).mean(axis=-1))


def untrained(config: ModelConfig, sentence: Sentence, seed: int) -> tuple[Transformer, Sentence]:
    """A new model, and the sentence renumbered for its small vocabulary.

    One seed gives FG and PreLN the same weights.
    """
    ids = [*range(len(SPECIAL_TOKENS)), *sentence.source_ids, *sentence.target_ids]
    numbers = {token: number for number, token in enumerate(dict.fromkeys(ids))}
    size = max(_SMALL_VOCABULARY, len(numbers))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = Transformer(config, VocabularySizes(size, size))
    source, target = ([numbers[i] for i in s] for s in (sentence.source_ids, sentence.target_ids))
    return model, replace(sentence, source_ids=source, target_ids=target)


def decoder_gradients(model: Transformer, sentence: Sentence) -> dict[str, float]:
    """Each decoder layer's gradient norm on one sentence."""
    source, target = _batch_of(sentence)
    logits = model.logits(model(source, target.shifted_right()))
    loss = nn.functional.cross_entropy(logits[0], target.ids[0])
    return {
        f"layer.{number}": float(
            nn.utils.get_total_norm(
                torch.autograd.grad(loss, [*layer.parameters()], retain_graph=True)
            )
        )
        for number, layer in enumerate(model.decoder, 1)
    }


def _batch_of(sentence: Sentence) -> tuple[Tokens, Tokens]:
    return Tokens.padded([sentence.source_ids], _CPU), Tokens.padded([sentence.target_ids], _CPU)
