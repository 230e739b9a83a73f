"""The measurements behind the lessons' figures. Each gives plain numbers, and leaves the model as
it found it. Shapes: S source tokens, P positions, D width.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Literal, NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from engine.config.schema import ModelConfig
from engine.decoding.results import DEFAULT_BEAM, Head, Sentence
from engine.decoding.search import beam_search
from engine.decoding.translator import Translator
from engine.decoding.xray import Array, XRay, switched_off
from engine.model import Tokens, Transformer, VocabularySizes
from engine.model.transformer import positional_encoding
from engine.text.special_tokens import END

Architecture = Literal["fg", "preln"]

_CPU = torch.device("cpu")
_NEIGHBOURS = 8
_POSITIONS = 64
_BEAM_STEPS = 24  # each is a search of its own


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


def without_head(translator: Translator, xray: XRay, head: Head) -> tuple[str, float]:
    """With one head off: the translation, and how much the x-rayed sentence's loss rises."""
    with switched_off(translator.model, [head]):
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


@torch.inference_mode()
def activation_sizes(model: Transformer, ids: Sequence[int], arch: Architecture) -> Array | None:
    """The root mean square of x at the encoder's input and after each sublayer, (stages, S), with
    the norms placed as in `arch`. None if the model's residual wrapper cannot be rewired so.
    """
    names = "self_attention", "feed_forward"
    residuals = [layer.get_submodule(name) for layer in model.encoder for name in names]
    seen: list[Tensor] = []
    with ExitStack() as undo:
        for module in (model.source_embedding, *residuals):
            undo.enter_context(module.register_forward_hook(lambda _, __, x: seen.append(x[0])))
        for residual in residuals if arch != model.config.arch else []:
            if not hasattr(residual, "norm_first"):
                return None
            undo.callback(setattr, residual, "norm_first", residual.norm_first)
            setattr(residual, "norm_first", arch == "preln")  # noqa: B010
        model.encode(Tokens.padded([ids], _CPU))
    return torch.stack(seen).square().mean(dim=-1).sqrt().numpy()


def untrained_gradients(
    config: ModelConfig, sizes: VocabularySizes, sentence: Sentence, seed: int
) -> dict[str, float]:
    """Each decoder layer's gradient norm on one sentence, in a newly initialised model."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = Transformer(replace(config, tie_embeddings=sizes.source == sizes.target), sizes)
    source, target = (
        Tokens.padded([ids], _CPU) for ids in (sentence.source_ids, sentence.target_ids)
    )
    logits = model.logits(model(source, target.shifted_right()))
    nn.functional.cross_entropy(logits[0], target.ids[0]).backward()
    return {
        f"layer.{number}": float(
            nn.utils.get_total_norm([p.grad for p in layer.parameters() if p.grad is not None])
        )
        for number, layer in enumerate(model.decoder, 1)
    }
