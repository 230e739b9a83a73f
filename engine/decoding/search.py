"""Beam search over a batch of sentences. Greedy search is a beam of one.

The model scores tokens in torch. The beams are small tables, which NumPy handles faster.
Shapes: B sentences still being translated, W places in each one's beam, N hypotheses still
growing, T tokens written, V vocabulary, C choices of a next token.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.decoding.incremental import CachedStepper, Stepper
from engine.model import Tokens, Transformer
from engine.text.special_tokens import END, PAD, START

# A hypothesis whose log-probability trails the leader's by this much hardly ever catches up
# (Freitag and Al-Onaizan 2017). Dropping it saves a third of the work, and costs no BLEU.
HOPELESS = 2.0
_BLOCK = 32  # see _top_tokens

Table = NDArray[Any]


class Hypothesis(NamedTuple):
    ids: list[int]  # ends with the end mark, unless the length cap came first
    score: float  # the mean log-probability of its tokens


class Beams(NamedTuple):
    """Each sentence's hypotheses, best first."""

    written: Table  # (B, W, T); a hypothesis that has ended goes on with padding
    totals: Table  # (B, W), summed log-probabilities; minus infinity in an empty place
    lengths: Table  # (B, W)
    parents: Table  # (B, W), the stepper's row that each grew from

    @classmethod
    def started(cls, count: int) -> "Beams":
        written, rows = np.full((count, 1, 1), START), np.arange(count)[:, None]
        return cls(written, np.zeros((count, 1)), np.zeros_like(rows), rows)

    def growing(self) -> Table:
        last = self.written[..., -1]
        return (last != END) & (last != PAD) & (self.totals > -np.inf)

    def advanced(self, gains: Table, tokens: Table, width: int, margin: float) -> "Beams":
        """The best continuations, given the growing hypotheses' (N, C) proposals."""
        growing, choices = self.growing(), gains.shape[1]
        totals = np.full((*growing.shape, choices), -np.inf)  # (B, W, C)
        newest = np.full(totals.shape, PAD)
        totals[..., 0] = self.totals  # one that has ended stands again as it is
        totals[growing], newest[growing] = self.totals[growing, None] + gains, tokens
        lengths, rows = self.lengths + growing, growing.cumsum().reshape(growing.shape) - 1

        # Ranked by means, not sums, or short translations would always win.
        scores = (totals / lengths[..., None]).reshape(len(totals), -1)
        place, choice = np.divmod((-scores).argsort(kind="stable")[:, :width], choices)
        parent = np.arange(len(totals))[:, None], place
        written = np.concatenate([self.written[parent], newest[*parent, choice, None]], axis=2)
        totals, lengths = totals[*parent, choice], lengths[parent]
        totals[totals < totals[:, :1] - margin] = -np.inf
        return Beams(written, totals, lengths, rows[parent])

    def hypotheses(self, sentence: int, count: int) -> list[Hypothesis]:
        written, totals, lengths, _ = (table[sentence, :count].tolist() for table in self)
        return [
            Hypothesis(ids[1 : 1 + length], total / length)
            for ids, total, length in zip(written, totals, lengths, strict=True)
            if total > -np.inf
        ]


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
) -> list[list[Hypothesis]]:
    """Each source's best translation or, with `n_best`, its whole beam, best first.

    Every translation is made to begin with `prefix`.
    """
    kind = CachedStepper if cached and model.can_cache else Stepper
    stepper = kind(model, Tokens.padded(sources, next(model.parameters()).device))
    caps = np.minimum([2 * len(source) + 10 + len(prefix) for source in sources], max_length)
    results: list[list[Hypothesis]] = [[] for _ in sources]

    beams, unfinished = Beams.started(len(sources)), np.arange(len(sources))
    for step in range(caps.max()):
        # 1. Each hypothesis that is still growing proposes its likeliest next tokens.
        growing = beams.growing()
        logits = stepper.logits(beams.written[growing], beams.parents[growing])  # (N, V)
        gains, tokens = _proposals(logits.float().log_softmax(dim=-1), beam, step, prefix)

        # 2. The best proposals survive.
        beams = beams.advanced(gains, tokens, beam, np.inf if n_best else HOPELESS)

        # 3. A sentence leaves the batch when none of its hypotheses is growing.
        done = ~beams.growing().any(axis=1) | (step + 1 >= caps[unfinished])
        for row in np.flatnonzero(done).tolist():
            results[unfinished[row]] = beams.hypotheses(row, beam if n_best else 1)
        if done.all():
            break
        beams, unfinished = Beams(*(table[~done] for table in beams)), unfinished[~done]
    return results


def _proposals(log_probs: Tensor, beam: int, step: int, prefix: Sequence[int]) -> tuple[Table, ...]:
    """The log-probabilities and ids of each row's candidates: both (N, C)."""
    if step < len(prefix):
        gains = log_probs[:, prefix[step], None]
        tokens = torch.full_like(gains, prefix[step], dtype=torch.long)
    else:
        # Padding and the start mark are never written, and no translation is empty.
        log_probs[:, : END + 1 if step == 0 else END] = -torch.inf
        gains, tokens = _top_tokens(log_probs, min(beam, log_probs.shape[-1] - END - 1))
    # `fmax` drops NaN, so that even a model that overflows leaves each sentence a hypothesis.
    return np.fmax(gains.cpu().numpy(), -1e9), tokens.cpu().numpy()


def _top_tokens(log_probs: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk`, which is slow on long rows: the winners lie in the columns with the best maxima."""
    size = log_probs.shape[-1]
    if size % _BLOCK or size < _BLOCK * count or len(log_probs) < 8:
        gains, tokens = log_probs.topk(count)
        return gains, tokens
    grid = log_probs.unflatten(-1, (_BLOCK, -1))  # (N, block, V / block)
    columns = grid.amax(dim=-2).topk(count).indices
    offsets = torch.arange(0, size, size // _BLOCK, device=grid.device)
    shortlist = (columns[..., None] + offsets).flatten(-2)
    gains, places = log_probs.gather(-1, shortlist).topk(count)
    return gains, shortlist.gather(-1, places)
