"""Watch one sentence go through the model, by hooks that the model knows nothing about.

Shapes: H heads, Q queries, S keys, K head width, T target tokens, V vocabulary.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from engine.config.schema import ModelConfig
from engine.decoding.results import ATTENTION_KINDS, AttentionKind, AttentionMap, Head, Sentence
from engine.errors import UserError
from engine.model import Tokens, Transformer
from engine.model.transformer import ScaledDotProduct
from engine.text.protected import Span, stand_in_pattern
from engine.text.special_tokens import END, PAD, SPECIAL_TOKENS, START
from engine.text.tokenizer import Tokenizer, Vocabulary, words_of

type Array = NDArray[np.float32]

TASK = "<task>"
_EMPTY = "<empty>"
_NOT_TEXT = (*SPECIAL_TOKENS[: END + 1], TASK)
_HIDDEN = -1e4  # a mask's value under this hides a key; anything above it is a bias


def alignment_layer(config: ModelConfig) -> int:
    """Usually the last but one, which best matches true alignments (docs/performance.md)."""
    return max(0, (config.map_layer or config.decoder_layers - 1) - 1)


@dataclass(frozen=True)
class Axis:
    """One side of a map: its tokens, and the words they make. A special token stands alone."""

    tokens: list[str]  # a leading "▁" stands for a space
    words: list[str]
    groups: list[list[int]]  # the indices of each word's tokens

    @classmethod
    def of(
        cls, vocabulary: Vocabulary, ids: Sequence[int], prefix: int = 0, spans: Sequence[Span] = ()
    ) -> "Axis":
        """`prefix` counts the tokens that give a published model its task. They make one word.

        The stand-ins of `spans` are shown as what was typed.
        """
        task = list(range(ids[0] == START, len(ids)))[:prefix]
        text = [PAD if index in task else token for index, token in enumerate(ids)]
        entries = list(zip(*words_of(vocabulary, text), strict=True))
        entries += [(TASK, task)] if task else []
        entries += [
            (SPECIAL_TOKENS[token], [i]) for i, token in enumerate(ids) if token in (START, END)
        ]
        entries.sort(key=lambda entry: entry[1][0])
        tokens = [vocabulary.pieces[token] for token in ids]
        words = [word for word, _ in entries]
        if typed := {span.stand_in: span.text for span in spans if span.stand_in}:
            pattern = stand_in_pattern(spans)
            words = [pattern.sub(lambda found: typed.get(found[0], "?"), word) for word in words]
            tokens = [typed.get(vocabulary.decode([i]), vocabulary.pieces[i]) for i in ids]
        return cls(tokens, words, [group for _, group in entries])

    def membership(self, marks: bool) -> tuple[list[str], Array]:
        """The words, and a (words, tokens) matrix whose columns share each token among them."""
        kept = [i for i, word in enumerate(self.words) if marks or word not in _NOT_TEXT]
        matrix = np.zeros((len(kept), len(self.tokens)), np.float32)
        for row, index in enumerate(kept):
            matrix[row, self.groups[index]] = 1
        return [self.words[i] for i in kept], matrix / np.maximum(matrix.sum(axis=0), 1)


@dataclass(frozen=True)
class LayerAttention:
    """Everything that one attention sublayer computed."""

    rows: Axis  # the queries; in cross-attention, each is named for the token it goes on to write
    columns: Axis  # the keys
    fed: list[str]  # the token from whose vector each query was made
    query: Array  # (H, Q, K)
    key: Array  # (H, Q, S, K); the same for every query, except in a sentence-wide decoder
    value: Array  # (H, Q, S, K)
    visible: NDArray[np.bool_]  # (Q, S), False where the mask hides a key
    weights: Array  # (H, Q, S): the softmax of query . key * scale + bias, over the visible keys
    scale: float
    bias: Array  # (H, Q, S); zero for the paper's attention

    def token_map(self, head: int | None = None) -> AttentionMap:
        """One head's weights, or the mean of all."""
        if head is not None and not 0 <= head < len(self.weights):
            raise UserError(f"There is no head {head + 1}: this model has {len(self.weights)}.")
        weights = self.weights.mean(axis=0) if head is None else self.weights[head]
        return AttentionMap(self.rows.tokens, self.columns.tokens, weights)

    def word_map(self, head: int | None = None, marks: bool = True) -> AttentionMap:
        """Summed over the tokens of a word looked at, averaged over those of a word that looks."""
        rows, row_shares = self.rows.membership(marks)
        columns, column_shares = self.columns.membership(marks)
        weights = row_shares @ self.token_map(head).weights @ column_shares.T + np.float32(1e-12)
        return AttentionMap(rows, columns, weights / weights.sum(axis=1, keepdims=True))


class Choice(NamedTuple):
    id: int
    token: str
    probability: float


@dataclass(frozen=True)
class XRay:
    sentence: Sentence
    attention: dict[AttentionKind, list[LayerAttention]]  # by layer
    target: Axis  # the tokens written, end token included
    log_probs: Array  # (T, V), for each token written, given those before it
    vocabulary: list[str]  # the target's

    @classmethod
    @torch.inference_mode()
    def take(cls, model: Transformer, tokenizer: Tokenizer, sentence: Sentence) -> "XRay":
        device = next(model.parameters()).device
        source = Tokens.padded([sentence.source_ids], device)
        fed = Tokens.padded([sentence.target_ids], device).shifted_right()
        seen: dict[nn.Module, tuple[Tensor, ...]] = {}

        def watch(
            module: nn.Module, inputs: tuple[Tensor, ...], output: tuple[Tensor, ...]
        ) -> None:
            seen[module] = (*inputs, output[1])

        modules = {kind: attention_modules(model, kind) for kind in ATTENTION_KINDS}
        with ExitStack() as hooks:
            for module in (module for layers in modules.values() for module in layers):
                hooks.enter_context(module.register_forward_hook(watch))
            x = model(source, fed)

        source_ids, target_ids, first = model.as_read(source, fed)
        axis = partial(Axis.of, spans=sentence.spans)
        read = axis(tokenizer.source, source_ids[0].tolist(), len(tokenizer.source_prefix))
        so_far = axis(tokenizer.target, target_ids[0].tolist(), len(tokenizer.target_prefix))
        written = axis(tokenizer.target, sentence.target_ids, len(tokenizer.target_prefix))
        # A sentence-wide decoder predicts from an empty slot, and not from the last token.
        asking = [_EMPTY] * len(written.tokens) if first else so_far.tokens
        axes = {
            "encoder": (read, read, read.tokens, 0),
            "decoder": (written if first else so_far, so_far, asking, first),
            "cross": (written, read, asking, first),
        }
        attention = {
            kind: [_layer(*axes[kind], module, seen[module]) for module in layers]
            for kind, layers in modules.items()
        }
        log_probs = _array(model.logits(x[0]).float().log_softmax(dim=-1))
        return cls(sentence, attention, written, log_probs, tokenizer.target.pieces)

    def token_probabilities(self) -> Array:
        return np.exp(self.log_probs[np.arange(len(self.log_probs)), self.sentence.target_ids])

    def word_probabilities(self) -> list[tuple[str, float]]:
        tokens, target = self.token_probabilities(), self.target
        pairs = zip(target.words, target.groups, strict=True)
        return [(word, float(tokens[group].prod())) for word, group in pairs]

    def choices(self, position: int, count: int = 5) -> list[Choice]:
        """The likeliest tokens at one position of the translation, best first."""
        row = self.log_probs[position]
        best = END + np.argsort(-row[END:])[:count]
        return [Choice(int(i), self.vocabulary[i], float(np.exp(row[i]))) for i in best]

    @staticmethod
    def joined_map(
        xrays: Sequence["XRay"], kind: AttentionKind, layer: int, head: int | None
    ) -> AttentionMap:
        maps = []
        for xray in xrays:
            layers = xray.attention[kind]
            if not -len(layers) <= layer < len(layers):
                raise UserError(f"There is no layer {layer + 1}: this model has {len(layers)}.")
            # A span that went around the model is a cell of its own, on the side where it was.
            around = [span for span in xray.sentence.spans if not span.stand_in]
            cells = [AttentionMap([s.text], [s.text], np.ones((1, 1), np.float32)) for s in around]
            leading = sum(span.place == 0 for span in around)
            words = layers[layer].word_map(head, marks=kind == "decoder")
            maps += [*cells[:leading], words, *cells[leading:]]
        rows = [word for part in maps for word in part.rows]
        columns = [word for part in maps for word in part.columns]
        weights = np.zeros((len(rows), len(columns)), np.float32)
        top = left = 0
        for part in maps:
            weights[top : top + len(part.rows), left : left + len(part.columns)] = part.weights
            top, left = top + len(part.rows), left + len(part.columns)
        return AttentionMap(rows, columns, weights)


def attention_modules(model: Transformer, kind: AttentionKind) -> list[nn.Module]:
    """Each layer's ScaledDotProduct."""
    stack = model.encoder if kind == "encoder" else model.decoder
    name = "cross_attention" if kind == "cross" else "self_attention"
    return [layer.get_submodule(f"{name}.sublayer.attend") for layer in stack]


@contextmanager
def switched_off(model: Transformer, heads: Iterable[Head]) -> Iterator[None]:
    """Inside the block these heads still look, but pass on nothing."""

    def silence(head: int, _module: nn.Module, _inputs: object, output: tuple[Tensor, ...]) -> None:
        output[0][:, head] = 0

    with ExitStack() as hooks:
        for kind, layer, head in heads:
            module = attention_modules(model, kind)[layer]
            hooks.enter_context(module.register_forward_hook(partial(silence, head)))
        yield


def _layer(
    rows: Axis,
    columns: Axis,
    fed: list[str],
    first: int,
    module: nn.Module,
    seen: tuple[Tensor, ...],
) -> LayerAttention:
    """A model makes one pass for all queries, or one for each: the batch dimension tells which."""
    query, key, value, mask, weights = map(_array, seen)
    places = np.arange(len(rows.tokens))
    passes = places % len(query)
    query, bias, weights = (
        each[passes, :, first + places].swapaxes(0, 1)
        for each in (query, np.broadcast_to(mask, weights.shape), weights)
    )
    key, value = (
        np.broadcast_to(each.swapaxes(0, 1), (*weights.shape, each.shape[-1]))
        for each in (key, value)
    )
    scale = getattr(module, "scale", query.shape[-1] ** -0.5)
    visible = bias[0] > _HIDDEN
    if type(module).forward is not ScaledDotProduct.forward:
        # Someone's own attention: whatever it does to the scores is shown as a bias.
        bias = np.log(weights.clip(min=1e-30)) - scale * np.einsum("hqk,hqsk->hqs", query, key)
        bias -= np.where(visible, bias, -np.inf).max(axis=-1, keepdims=True)
    return LayerAttention(
        rows, columns, fed, query, key, value, visible, weights, scale, np.where(visible, bias, 0)
    )


def _array(tensor: Tensor) -> Array:
    return tensor.float().cpu().numpy()
