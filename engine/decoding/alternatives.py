"""The best translations of a line, from those of its sentences."""

import heapq
from collections.abc import Sequence

from engine.decoding.results import Alternative, Sentence
from engine.text.sentences import join_sentences


def best_lines(choices: Sequence[Sequence[Sentence]], count: int) -> list[Alternative]:
    """Up to `count` distinct lines, best first. `choices` holds each sentence's own, best first.

    A line's score is the mean of its sentences' scores. Each weighs as much as its best translation
    has tokens, whichever is chosen, or a line would gain by making its easy sentences longer.
    """
    weights = [len(each[0].target_ids) for each in choices]
    total = sum(weight * each[0].score for weight, each in zip(weights, choices, strict=True))
    lines: list[tuple[float, dict[int, str]]] = [(total, {})]  # and the sentences that differ
    for index, (best, *others) in enumerate(choices):
        changed = [
            (score + weights[index] * (other.score - best.score), changes | {index: other.text})
            for score, changes in lines
            for other in others
            if other.text != best.text
        ]
        lines = heapq.nlargest(count, lines + changed, key=lambda line: line[0])
    scores: dict[str, float] = {}
    for score, changes in lines:
        text = join_sentences([changes.get(i, each[0].text) for i, each in enumerate(choices)])
        scores.setdefault(text, score / max(sum(weights), 1))
    return [Alternative(*line) for line in scores.items()]
