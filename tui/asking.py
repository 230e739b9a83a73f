"""What the REPL asks of a model. These run on the model thread."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from engine.decoding.results import DEFAULT_BEAM
from engine.text.special_tokens import END
from tui.render.entries import Entry

if TYPE_CHECKING:
    from engine.decoding.translator import Translator

_MOST_MAPS = 3


class Decoding(NamedTuple):
    beam: int = DEFAULT_BEAM
    layer: int | None = None  # from 1; None is the layer that aligns words best
    head: int | None = None  # from 1; None is the mean of all

    def __str__(self) -> str:
        heads = f"head {self.head}" if self.head else "mean of heads"
        return f"beam {self.beam} · layer {self.layer or 'auto'} · {heads}"


def sides(line: str) -> tuple[str, str | None]:
    """The source of a typed line, and the user's own translation if it has one."""
    source, arrow, target = line.partition("=>")
    return source.strip(), target.strip() if arrow else None


def answer(line: str, name: str, decoding: Decoding, translator: "Translator") -> Entry:
    """Translate a line, or score the translation that follows its "=>"."""
    from engine.analysis.what_if import forced

    source, target = sides(line)
    origin = f"{name}, step {translator.step}"
    layer, head = (None if number is None else number - 1 for number in decoding[1:])
    if target is not None:
        sentence = forced(translator, source, target)
        return Entry(
            line,
            f"Yours scores {sentence.score:.2f} a token (0 is certainty)",
            origin,
            word_probabilities=translator.xray(sentence).word_probabilities(),
            notices=translator.read(source).notices,
            maps=[translator.attention(sentence, "cross", layer, head)],
        )
    translation = translator.translate(source, decoding.beam)
    sentences = [sentence for sentence in translation.sentences if sentence.target_ids]
    notices = list(translation.notices)
    if len(sentences) > _MOST_MAPS:
        notices.append(f"The first {_MOST_MAPS} of {len(sentences)} sentences are mapped.")
    maps = []
    for sentence in sentences[:_MOST_MAPS]:
        seen = translator.attention(sentence, "cross", layer, head)
        if sentence.target_ids[-1] != END and len(seen.rows) > (kept := len(seen.columns)):
            seen = replace(seen, rows=seen.rows[:kept], weights=seen.weights[:kept])
            notices.append(f"Only its first {kept} words are mapped.")
        maps.append(seen)
    return Entry(line, translation.text, origin, notices=notices, maps=maps)
