"""Put a question to a model. This loads torch: import and call it on the model thread only."""

from functools import lru_cache

from engine.analysis.what_if import forced, n_best
from engine.decoding.translator import Translator
from engine.decoding.xray import alignment_layer, switched_off
from engine.errors import UserError
from tui.screens.explorer.question import Place, Question, Study

_CHOICES = 6


@lru_cache(maxsize=2)  # turning a lesson's page asks the same question again
def answer(translator: Translator, question: Question) -> Study:
    passage = translator.read(question.text)
    parts = [part for part in passage.parts if part.ids]
    if not parts:
        raise UserError("Type a sentence with some words in it, and press Enter.")
    source, notices = parts[0].text, list(passage.notices)
    if question.target is not None:
        source = question.text
    elif len(parts) > 1:
        notices.append(f"One sentence at a time: this is the first of {len(parts)}.")

    usual = translator.translate(parts[0].text).sentences[0]
    with switched_off(translator.model, question.off):
        if question.target is not None:
            sentence = forced(translator, source, question.target)
        else:
            sentence = translator.translate(source).sentences[0] if question.off else usual
        beam = n_best(translator, sentence, prefix=question.prefix)
        if question.prefix or question.rank is not None:
            sentence = beam[min(question.rank or 0, len(beam) - 1)]
        xray = translator.xray(sentence)

    model = translator.config.model
    return Study(
        question,
        translator.config,
        translator.corpus,
        translator.step,
        xray,
        usual,
        beam,
        [xray.choices(position, _CHOICES) for position in range(len(sentence.target_ids))],
        Place("cross", alignment_layer(model), None if model.heads > 1 else 0),
        notices,
    )
