"""Beam search over a batch of sentences. Greedy search is a beam of one.

The model scores tokens in torch. The beams are small tables, which NumPy handles faster.
Shapes: B sentences still being translated, W beam width, N hypotheses still growing,
T tokens written, V vocabulary, C candidates for a hypothesis's next token.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.decoding.backend import length_cap
from engine.decoding.incremental import IncrementalDecoder
from engine.decoding.repetition import LoopBlocker
from engine.decoding.results import Hypothesis
from engine.model import Transformer
from engine.text.special_tokens import END, PAD, START
from engine.text.tokenizer import Tokenizer

# A hypothesis whose log-probability trails the leader's by this much hardly ever catches up
# (Freitag and Al-Onaizan 2017). Dropping it saves a third of the work, and costs no BLEU.
PRUNE_MARGIN = 2.0
# A language that needs many tokens for a word may pass the length cap. Such tokens are predictable,
# so a hypothesis is cut only once its surprisal equals that of a cap's worth of babble, at this
# many nats a token.
BABBLE = 3.0

type Array = NDArray[Any]


@torch.inference_mode()
def beam_search(
    model: Transformer,
    sources: Sequence[Sequence[int]],
    beam: int,
    max_length: int,
    *,
    n_best: bool = False,
    prefix: Sequence[int] = (),
    cached: bool = True,
    steps: int | None = None,
    tokenizer: Tokenizer | None = None,
) -> list[list[Hypothesis]]:
    """Each source's best translation or, with `n_best`, its whole beam, best first.

    Every translation is made to begin with `prefix`. With `steps`, the search is interrupted
    after that many tokens, and the beams are returned as they stand. The `tokenizer` helps to tell
    a loop from the zeros of a number or a double letter.
    """
    tag = tokenizer.target_prefix if tokenizer else []  # tells a multilingual model what to write
    prefix = prefix or tag
    decoder = IncrementalDecoder(model, sources, cached and model.can_cache, beam)
    loops = LoopBlocker(sources, tokenizer)
    caps = np.array([length_cap(source, prefix) for source in sources])
    margin, wanted = (np.inf, beam) if n_best else (PRUNE_MARGIN, 1)
    results: list[list[Hypothesis]] = [[] for _ in sources]

    beams = Beams.start(len(sources))
    for length in range(1, max_length + 1):
        # 1. The model scores every token that could follow each growing hypothesis.
        growing = beams.growing()
        written, parents = beams.ids[growing], beams.parents[growing]
        log_probs = decoder.log_probs(written, parents)  # (N, V)

        # 2. Each hypothesis proposes its likeliest tokens, except those that would make it loop.
        loops.advance(written[:, -1], beams.totals[growing], parents)
        if length <= len(prefix):
            tokens = torch.full((len(written), 1), prefix[length - 1], device=log_probs.device)
            log_probs = log_probs.gather(1, tokens) * (length > len(tag))
        else:
            # Padding and the start token are never written, and no translation is empty.
            log_probs[:, : END + 1 if length == len(tag) + 1 else END] = -torch.inf
            loops.block(log_probs)
            log_probs, tokens = log_probs.topk(min(beam, log_probs.shape[1]))  # (N, C)

        # 3. The best proposals survive. Those that have just ended are results.
        beams = beams.extend(log_probs, tokens, beam, margin)
        for row, place in np.argwhere(beams.ending()).tolist():
            results[beams.sentences[row]].append(beams.hypothesis(row, place))

        # 4. A sentence leaves the batch when none of its hypotheses is growing, or at the cap.
        growing = beams.growing()
        surprisal = -beams.totals.max(axis=1, where=growing, initial=-np.inf)
        done = ~growing.any(axis=1) | (length in (max_length, steps))
        done |= np.minimum(length, surprisal / BABBLE) >= caps[beams.sentences]
        if done.any():
            for row, place in np.argwhere(growing & done[:, None]).tolist():
                results[beams.sentences[row]].append(beams.hypothesis(row, place))
            beams = Beams(*(array[~done] for array in beams))
        if done.all():
            break

    def rank(hypothesis: Hypothesis) -> tuple[bool, float]:
        """One that was cut at the cap never beats one that ended."""
        return steps is None and hypothesis.ids[-1] != END, -hypothesis.score

    return [sorted(hypotheses, key=rank)[:wanted] for hypotheses in results]


class Beams(NamedTuple):
    """Each sentence's hypotheses, best first."""

    sentences: Array  # (B,), which source each beam translates
    ids: Array  # (B, W, T), from the start token on; padding follows the end token
    totals: Array  # (B, W), summed log-probabilities; minus infinity in an empty place
    lengths: Array  # (B, W)
    parents: Array  # (B, W), which of the last step's N hypotheses each grew from

    @classmethod
    def start(cls, count: int) -> "Beams":
        rows, zeros = np.arange(count), np.zeros((count, 1))
        return cls(rows, np.full((count, 1, 1), START), zeros, zeros.astype(int), rows[:, None])

    def growing(self) -> Array:
        last = self.ids[..., -1]
        return (last != END) & (last != PAD) & (self.totals > -np.inf)  # (B, W)

    def ending(self) -> Array:
        return (self.ids[..., -1] == END) & (self.totals > -np.inf)  # (B, W)

    def extend(self, log_probs: Tensor, tokens: Tensor, width: int, margin: float) -> "Beams":
        """The best continuations, given the growing hypotheses' (N, C) proposals."""
        growing, candidates = self.growing(), tokens.shape[1]
        totals = np.full((*growing.shape, candidates), -np.inf)  # (B, W, C)
        totals[..., 0] = self.totals  # one that has ended competes again as it is
        totals[growing] = self.totals[growing, None] + log_probs.cpu().numpy()
        newest = np.full(totals.shape, PAD)
        newest[growing] = tokens.cpu().numpy()
        lengths = self.lengths + growing

        # Ranked by means, not sums, or short translations would always win.
        scores = (totals / lengths[..., None]).reshape(len(totals), -1)
        place, choice = np.divmod((-scores).argsort(kind="stable")[:, :width], candidates)
        parent = np.arange(len(totals))[:, None], place
        ids = np.concatenate([self.ids[parent], newest[*parent, choice, None]], axis=2)
        totals = totals[*parent, choice]
        totals[totals < totals[:, :1] - margin] = -np.inf
        rows = growing.cumsum().reshape(growing.shape) - 1
        return Beams(self.sentences, ids, totals, lengths[parent], rows[parent])

    def hypothesis(self, row: int, place: int) -> Hypothesis:
        score = self.totals[row, place] / self.lengths[row, place]
        return Hypothesis(self.ids[row, place, 1:].tolist(), float(score))
