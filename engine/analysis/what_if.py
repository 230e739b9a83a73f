"""Questions to put to a model about one sentence. To ask with heads off, use `switched_off`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.decoding.results import DEFAULT_BEAM, Hypothesis, Sentence
from engine.decoding.translator import Translator
from engine.errors import UserError
from engine.text.passages import Part
from engine.text.words import composed


def n_best(
    translator: Translator, sentence: Sentence, beam: int = DEFAULT_BEAM, prefix: Sequence[int] = ()
) -> list[Sentence]:
    """Distinct translations of this sentence's source, best first, all beginning with `prefix`."""
    part = Part(sentence.source, sentence.source_ids, sentence.spans)
    [found] = translator.search([part.ids], beam, beam, prefix).values()
    return [translator.sentence(part, hypothesis) for hypothesis in found]


def forced(translator: Translator, source: str, target: str) -> Sentence:
    """Someone's own translation, with the score that the model gives it."""
    source, target = composed(source), composed(target)
    if not source or not target:
        raise UserError("Write a sentence on each side: source => target.")
    tokenizer, longest = translator.tokenizer, translator.config.data.max_length
    source = tokenizer.repaired(source)
    part = Part(source, tokenizer.encode_sources([source])[0])
    target_ids = tokenizer.encode_targets([target])[0]
    if max(len(part.ids), len(target_ids)) > longest:
        raise UserError(f"This model scores up to {longest - 1} tokens a side. Try a shorter pair.")
    sentence = translator.sentence(part, Hypothesis(target_ids, 0.0))
    log_probs = translator.xray(sentence).log_probs[np.arange(len(target_ids)), target_ids]
    return replace(sentence, score=float(log_probs.mean()))
