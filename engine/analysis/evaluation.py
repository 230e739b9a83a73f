"""How good a model is on held-out pairs, and whether its gap to another system is real."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from engine.analysis.scoring import Evaluation, Leniency, Scorer
from engine.config.schema import Config
from engine.corpus import Pair
from engine.corpus.languages import UNKNOWN
from engine.corpus.seen import SeenSentences
from engine.decoding.results import DEFAULT_BEAM
from engine.progress import Progress, silent
from engine.text.special_tokens import PAD

if TYPE_CHECKING:
    from engine.decoding.translator import Translator

SIGNIFICANCE_LEVEL = 0.05

_LENIENCY: dict[str, Leniency] = {  # by the `tokens` setting, strictest first
    "subwords": "nothing",
    "words": "case",
    "bare_words": "case and punctuation",
}
_TOKENS_AT_ONCE = 1024
_LINES_BETWEEN_REPORTS = 4000


class Comparison(NamedTuple):
    bleu_difference: float  # the second system's, less the first's
    p_value: float
    significant: bool


class Overlap(NamedTuple):
    """How many of the scored sources a model was trained on, and its BLEU on the rest."""

    seen: int | None = None  # None unless all that it was trained on is known
    seen_at_least: int = 0
    bleu_unseen: float | None = None


def leniency(configs: Iterable[Config]) -> Leniency:
    """The strictest terms on which all of these models can be scored."""
    needed = {_LENIENCY[config.data.tokens] for config in configs}
    return max(needed, key=list(_LENIENCY.values()).index, default="nothing")


def word_limit(configs: Iterable[Config]) -> int | None:
    """The length of the longest pairs that all of these models were meant for."""
    return min(filter(None, (config.data.max_words for config in configs)), default=None)


def directed(translator: "Translator", languages: Pair, langs: str | None = None) -> "Translator":
    """A model that knows several directions takes `langs`, or else that of the pairs."""
    has_choice = translator.tokenizer.source_prefix or translator.needs_direction
    if has_choice and (langs or languages != UNKNOWN):
        return translator.directed(langs or "-".join(languages))
    return translator


def evaluate(
    translator: "Translator",
    pairs: Sequence[Pair],
    beam: int = DEFAULT_BEAM,
    ignoring: Leniency | None = None,
    progress: Progress = silent,
    scorer: Scorer | None = None,
) -> Evaluation:
    """Translate the pairs and score them, by default against their own targets."""
    sources, targets = zip(*pairs, strict=True)
    scorer = scorer or Scorer([targets], ignoring or leniency([translator.config]))
    outputs: list[str] = []
    for start in range(0, len(pairs), _LINES_BETWEEN_REPORTS):
        progress("Translating", start, len(pairs))
        lines = sources[start : start + _LINES_BETWEEN_REPORTS]
        outputs += [translation.text for translation in translator.translate_many(lines, beam)]
    loss = mean_loss(translator, pairs)
    return scorer.score(outputs, loss if math.isfinite(loss) else None)


def greedy_bleu(translator: "Translator", pairs: Sequence[Pair]) -> float:
    """The quick score that training follows."""
    sources, targets = zip(*pairs, strict=True)
    scorer = Scorer([targets], leniency([translator.config]))
    outputs = [translation.text for translation in translator.translate_many(sources, beam=1)]
    return scorer.bleu_from(scorer.counts(scorer.bleu, outputs).sum(axis=0))


def mean_loss(translator: "Translator", pairs: Sequence[Pair]) -> float:
    """Cross-entropy in nats per target token, over the pairs that the model can take whole."""
    import torch  # scoring another system's output does without it
    from torch.nn.functional import cross_entropy

    from engine.fast.inference import fast_linear
    from engine.model import Tokens

    model, tokenizer = translator.model, translator.tokenizer
    device = next(model.parameters()).device
    sources = tokenizer.encode_sources([pair[0] for pair in pairs])
    targets = tokenizer.encode_targets([pair[1] for pair in pairs])
    longest = translator.config.data.max_length
    waiting = [
        pair for pair in zip(sources, targets, strict=True) if max(map(len, pair)) <= longest
    ]
    waiting.sort(key=lambda pair: len(pair[1]))
    total, count = 0.0, sum(len(target) for _, target in waiting)
    while waiting:
        size = max(1, _TOKENS_AT_ONCE // len(waiting[-1][1]))
        batch, waiting[-size:] = waiting[-size:], []
        source = Tokens.padded([source for source, _ in batch], device)
        target = Tokens.padded([target for _, target in batch], device)
        real = target.ids != PAD
        with torch.inference_mode(), fast_linear(target.ids, model.config.d_model**2):
            logits = model.logits(model(source, target.shifted_right())[real]).float()
        total += cross_entropy(logits, target.ids[real], reduction="sum").item()
    return total / count if count else float("nan")


def overlap(evaluation: Evaluation, sources: Sequence[str], seen: SeenSentences) -> Overlap:
    is_seen = seen.contains(sources)
    count = int(is_seen.sum())
    if not seen.complete:
        return Overlap(None, count, None)
    return Overlap(count, count, None if is_seen.all() else evaluation.only(~is_seen).bleu)


def compare(first: Evaluation, second: Evaluation) -> Comparison:
    """Paired bootstrap resampling (Koehn 2004) of two evaluations on the same pairs and terms.

    The p-value is sacreBLEU's, whose own test needs 50 kB of memory for each pair.
    """
    difference = second.bleu - first.bleu
    if difference == 0:  # the test would give identical systems its smallest p-value
        return Comparison(0.0, 1.0, significant=False)
    gaps = abs(second.resampled_bleu - first.resampled_bleu)
    by_chance = int((gaps - gaps.mean() > abs(difference)).sum())
    p_value = (by_chance + 1) / (len(gaps) + 1)
    return Comparison(difference, p_value, p_value < SIGNIFICANCE_LEVEL)
