"""Whether one setting beats another, given that both the seeds and the test set are samples.

A test over sentences alone finds most pairs of models different, even two seeds of one setting. So
the variance of a difference here has two parts: that between seeds, as in Student's t-test, and
that between test sets, by paired bootstrap resampling of the sentences. The degrees of freedom are
the seeds' alone. Welch's estimate of them is far too high when two seeds agree by chance.
"""

from collections.abc import Sequence
from statistics import fmean, pvariance

import numpy as np
from mpmath import betainc

from engine.analysis.evaluation import SIGNIFICANCE_LEVEL, Comparison
from engine.analysis.scoring import Evaluation

_MOST_DEGREES = 500  # of freedom; beyond this, t is as good as normal

Seeds = Sequence[Evaluation]  # of one setting, all on the same test set


def against_first(arms: Sequence[Seeds]) -> list[Comparison]:
    """For each arm but the first. The p-values are two-sided, and corrected for their number."""
    first, *others = arms
    differences, p_values = [], []
    for arm in others:
        scores = [each.bleu for each in first], [each.bleu for each in arm]
        before, after = (np.mean([e.resampled_bleu for e in each], axis=0) for each in (first, arm))
        over_sentences = float(np.var(after - before, ddof=1))
        differences.append(fmean(scores[1]) - fmean(scores[0]))
        p_values.append(t_test(*scores, over_sentences, len(arm[0].translations)))
    return [
        Comparison(difference, p_value, p_value < SIGNIFICANCE_LEVEL)
        for difference, p_value in zip(differences, holm(p_values), strict=True)
    ]


def t_test(first: list[float], second: list[float], over_sentences: float, sentences: int) -> float:
    """The p-value, given each seed's score and the variance of the difference over test sets."""
    degrees = len(first) + len(second) - 2
    squares = sum(len(scores) * pvariance(scores) for scores in (first, second))
    over_seeds = squares / degrees * (1 / len(first) + 1 / len(second)) if degrees else 0.0
    degrees = min(degrees or _MOST_DEGREES, sentences - 1)
    if not degrees or not over_seeds + over_sentences:
        return 1.0  # there is nothing to measure the difference against
    t_squared = (fmean(second) - fmean(first)) ** 2 / (over_seeds + over_sentences)
    return float(betainc(degrees / 2, 0.5, 0, degrees / (degrees + t_squared), regularized=True))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction, which bounds the chance that any of several findings is false."""
    corrected, highest = list(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values).tolist()):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        corrected[index] = min(1.0, highest)
    return corrected
