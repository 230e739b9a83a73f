"""Beam search over a batch of sentences. Greedy search is a beam of one.

Shapes: B sentences still being translated, W hypotheses for each, T tokens written, V vocabulary.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from engine.decoding.steppers import CachedStepper, Stepper
from engine.model import Tokens, Transformer
from engine.text.marks import END, PAD, START

_BLOCK = 32  # see _top_tokens


class Hypothesis(NamedTuple):
    ids: list[int]  # ends with the end mark, unless the length cap came first
    score: float  # the mean log-probability of its tokens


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
    device = next(model.parameters()).device
    kind = CachedStepper if cached and not model.config.slots else Stepper
    stepper = kind(model, Tokens.padded(sources, device))
    caps = [min(2 * len(source) + 10 + len(prefix), max_length) for source in sources]
    results: list[list[Hypothesis]] = [[] for _ in sources]

    unfinished = list(range(len(sources)))
    written = torch.full((len(sources), 1, 1), START, device=device)  # (B, W, T)
    parents = torch.zeros_like(written[..., 0])  # (B, W)
    totals = torch.zeros(len(sources), 1, device=device)  # (B, W), summed log-probabilities
    lengths = torch.zeros_like(totals)  # (B, W)
    ended = torch.zeros_like(totals, dtype=torch.bool)  # (B, W)
    for step in range(max(caps)):
        # 1. Each hypothesis proposes its likeliest next tokens.
        log_probs = stepper.logits(written, parents).float().log_softmax(dim=-1)  # (B, W, V)
        gains, tokens = _proposals(log_probs, ended, beam, step, prefix)  # (B, W, choices)

        # 2. The best proposals survive. Means, not sums, or short translations would always win.
        lengths = lengths + ~ended
        candidates = totals[..., None] + gains
        scores, best = (candidates / lengths[..., None]).flatten(1).topk(tokens.shape[-1])
        parents = best // tokens.shape[-1]
        newest = tokens.flatten(1).gather(1, best)
        written = torch.cat([written.take_along_dim(parents[..., None], 1), newest[..., None]], 2)
        totals, lengths = candidates.flatten(1).gather(1, best), lengths.gather(1, parents)
        ended = (newest == END) | (newest == PAD)

        # 3. A sentence leaves the batch when its best hypothesis has ended.
        done = (ended.all(dim=1) if n_best else ended[:, 0]).tolist()
        done = [over or step + 1 >= caps[i] for over, i in zip(done, unfinished, strict=True)]
        if any(done):
            leaving = [row for row, over in enumerate(done) if over]
            kept = slice(None) if n_best else slice(1)
            beams = _hypotheses(written[leaving, kept, 1:], scores[leaving, kept])
            for row, hypotheses in zip(leaving, beams, strict=True):
                results[unfinished[row]] = hypotheses
            staying = [row for row, over in enumerate(done) if not over]
            if not staying:
                break
            unfinished = [unfinished[row] for row in staying]
            rows = torch.tensor(staying, device=device)
            stepper.keep_rows(rows)
            written, parents, totals = written[rows], parents[rows], totals[rows]
            lengths, ended = lengths[rows], ended[rows]
    return results


def _proposals(
    log_probs: Tensor, ended: Tensor, beam: int, step: int, prefix: Sequence[int]
) -> tuple[Tensor, Tensor]:
    if step < len(prefix):
        gains = log_probs[..., prefix[step], None]
        return gains, torch.full_like(gains, prefix[step], dtype=torch.long)
    # Padding and the start mark are never written, and no translation is empty.
    forbidden = END + 1 if step == 0 else END
    log_probs[..., :forbidden] = -torch.inf
    gains, tokens = _top_tokens(log_probs, min(beam, log_probs.shape[-1] - END - 1))
    if beam > 1:  # a hypothesis that has ended keeps its place, by padding itself at no cost
        only_padding = torch.full_like(gains[0, 0], -torch.inf)
        only_padding[0] = 0
        gains = torch.where(ended[..., None], only_padding, gains)
        tokens = tokens.masked_fill(ended[..., None], PAD)
    return gains, tokens


def _top_tokens(log_probs: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk`, which is slow on long rows: the winners lie in the columns with the best maxima."""
    size = log_probs.shape[-1]
    if size % _BLOCK or size < _BLOCK * count or len(log_probs) < 8:
        gains, tokens = log_probs.topk(count)
        return gains, tokens
    grid = log_probs.unflatten(-1, (_BLOCK, -1))  # (B, W, block, V / block)
    columns = grid.amax(dim=-2).topk(count).indices
    offsets = torch.arange(0, size, size // _BLOCK, device=grid.device)
    shortlist = (columns[..., None] + offsets).flatten(-2)
    gains, places = log_probs.gather(-1, shortlist).topk(count)
    return gains, shortlist.gather(-1, places)


def _hypotheses(written: Tensor, scores: Tensor) -> list[list[Hypothesis]]:
    return [
        [
            Hypothesis([token for token in ids if token != PAD], score)
            for ids, score in zip(beam, beam_scores, strict=True)
        ]
        for beam, beam_scores in zip(written.tolist(), scores.tolist(), strict=True)
    ]
