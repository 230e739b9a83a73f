"""How good a model is on held-out pairs: loss, BLEU and chrF, and whether a gap is real."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal, NamedTuple

import torch
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF
from sacrebleu.significance import PairedTest
from torch.nn.functional import cross_entropy

from engine.analysis.bleu_tokenizers import tokenizer_for
from engine.corpus import Pair
from engine.decoding.results import DEFAULT_BEAM
from engine.decoding.translator import Translator
from engine.errors import UserError
from engine.fast.inference import fast_linear
from engine.model import Tokens
from engine.progress import Progress, silent
from engine.text.special_tokens import PAD
from engine.text.words import bare_words

# What a score overlooks. A model that cannot write capitals is not marked down for their lack.
Leniency = Literal["nothing", "case", "case and punctuation"]
_LENIENCY: dict[str, Leniency] = {
    "subwords": "nothing",
    "words": "case",
    "bare_words": "case and punctuation",
}
SIGNIFICANCE_LEVEL = 0.05

_TOKENS_AT_ONCE = 1024
_LINES_BETWEEN_REPORTS = 4000


class Sample(NamedTuple):
    source: str
    reference: str
    translation: str
    chrf: float


@dataclass(frozen=True)
class Evaluation:
    bleu: float
    chrf: float
    loss: float  # nats per target token, without label smoothing
    signature: str  # sacreBLEU's
    ignoring: Leniency
    tokenize: str  # the name of sacreBLEU's tokenizer
    samples: list[Sample]  # every pair, in order

    def bleu_of(self, chosen: Iterable[bool]) -> float | None:
        """On the same terms, over some of the pairs. None if none is chosen."""
        samples = list(compress(self.samples, chosen))
        if not samples:
            return None
        outputs, references = [s.translation for s in samples], [s.reference for s in samples]
        return _corpus_bleu(outputs, references, self.ignoring, self.tokenize)

    def worst(self, count: int) -> list[Sample]:
        return sorted(self.samples, key=lambda sample: sample.chrf)[:count]


class Comparison(NamedTuple):
    bleu_difference: float  # the second model's, less the first's
    p_value: float
    significant: bool


def leniency(*translators: Translator) -> Leniency:
    """The strictest terms on which all of these models can be scored."""
    needed = {_LENIENCY[translator.config.data.tokens] for translator in translators}
    return max(needed, key=list(_LENIENCY.values()).index)


def evaluate(
    translator: Translator,
    pairs: Sequence[Pair],
    beam: int = DEFAULT_BEAM,
    ignoring: Leniency | None = None,
    progress: Progress = silent,
    tokenize: str | None = None,
) -> Evaluation:
    """`tokenize` names sacreBLEU's tokenizer. By default it suits the references' script."""
    if not pairs:
        raise UserError("There are no pairs to score in that split. Choose another with --split.")
    ignoring = ignoring or leniency(translator)
    sources, references = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    outputs: list[str] = []
    for start in range(0, len(pairs), _LINES_BETWEEN_REPORTS):
        progress("Translating", start, len(pairs))
        lines = sources[start : start + _LINES_BETWEEN_REPORTS]
        outputs += [translation.text for translation in translator.translate_many(lines, beam)]
    tokenize = tokenize or tokenizer_for(references)
    bleu, chrf = _bleu(ignoring, tokenize), CHRF(lowercase=ignoring != "nothing")
    found, wanted = _as_scored(outputs, ignoring), _as_scored(references, ignoring)
    each = [chrf.sentence_score(f, [w]).score for f, w in zip(found, wanted, strict=True)]
    return Evaluation(
        bleu=bleu.corpus_score(found, [wanted]).score,
        chrf=chrf.corpus_score(found, [wanted]).score,
        loss=mean_loss(translator, pairs),
        signature=str(bleu.get_signature()),
        ignoring=ignoring,
        tokenize=tokenize,
        samples=list(map(Sample, sources, references, outputs, each)),
    )


def greedy_bleu(translator: Translator, pairs: Sequence[Pair]) -> float:
    """The quick score that training follows."""
    outputs = [t.text for t in translator.translate_many([pair[0] for pair in pairs], beam=1)]
    references = [pair[1] for pair in pairs]
    return _corpus_bleu(outputs, references, leniency(translator), tokenizer_for(references))


@torch.inference_mode()
def mean_loss(translator: Translator, pairs: Sequence[Pair]) -> float:
    """Cross-entropy in nats per target token, over the pairs that the model can take whole."""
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
        with fast_linear(target.ids, model.config.d_model**2):
            logits = model.logits(model(source, target.shifted_right())[real]).float()
        total += cross_entropy(logits, target.ids[real], reduction="sum").item()
    return total / count if count else float("nan")


def compare(first: Evaluation, second: Evaluation) -> Comparison:
    """Paired bootstrap resampling (Koehn 2004) of two evaluations on the same pairs and terms."""
    ignoring = first.ignoring
    ours, theirs = (
        _as_scored([s.translation for s in e.samples], ignoring) for e in (first, second)
    )
    difference = second.bleu - first.bleu
    if difference == 0:  # sacreBLEU gives identical systems its smallest p-value
        return Comparison(0.0, 1.0, significant=False)
    references = [_as_scored([sample.reference for sample in first.samples], ignoring)]
    systems: list[tuple[str, Sequence[str]]] = [("first", ours), ("second", theirs)]
    metric = _bleu(ignoring, first.tokenize)
    _, results = PairedTest(systems, {"bleu": metric}, references, test_type="bs")()
    p_value = float(results["BLEU"][1].p_value)  # type: ignore[union-attr, arg-type]
    return Comparison(difference, p_value, p_value < SIGNIFICANCE_LEVEL)


def _bleu(ignoring: Leniency, tokenize: str) -> BLEU:
    # `force` only silences a warning about text that looks tokenized already.
    return BLEU(lowercase=ignoring != "nothing", tokenize=tokenize, force=True)


def _corpus_bleu(
    outputs: list[str], references: list[str], ignoring: Leniency, tokenize: str
) -> float:
    found, wanted = _as_scored(outputs, ignoring), _as_scored(references, ignoring)
    return _bleu(ignoring, tokenize).corpus_score(found, [wanted]).score


def _as_scored(texts: list[str], ignoring: Leniency) -> list[str]:
    if ignoring == "case and punctuation":
        return [" ".join(bare_words(text)) for text in texts]
    return texts
