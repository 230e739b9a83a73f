"""What the two sides of a corpus have in common: spans that both spell alike, and a dictionary.

Both are found once, when the corpus is tokenized, and tell augmentation what it can change.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import partial
from itertools import chain

import numpy as np
import regex

from engine.batching.dataset import Ints, Side
from engine.corpus import Pair, store
from engine.progress import Progress, silent
from engine.text.numbered_words import NumberedWords
from engine.text.protected import MAY_BE_PROTECTED, PROTECTED
from engine.text.truecaser import Truecaser
from engine.text.words import COMMON, cased_words, composed, lower, plain

_NAME_OR_NUMBER = regex.compile(
    r"(?<![\p{Cased}\d])(?:[A-Z]*\d(?:[\dA-Za-z]|[.,:/-]\d)*|\p{Lu}[\p{Cased}\p{M}]++(?!\d))"
    r"|\p{Lo}[\p{Lo}\p{M}]+"  # a word of a script without capitals
)
_MOST_MEETINGS = 3_000_000  # of a source word with a target word
_LEAST_DICE = 0.3


class Kind(IntEnum):
    NAME = 0
    NUMBER = 1
    PROTECTED = 2


def shared_spans(pairs: Sequence[Pair], truecaser: Truecaser) -> Iterator[list[int]]:
    """Each span's pair, counted from `first`, kind, length, and start in the source and target.

    "Tom" is one where both sides have it once. "London" is not if the target says "Londres", and
    "No" is not, since the corpus has "no".
    """
    ordinary = {word for word in truecaser.words if not word[0].isupper() and word.isalpha()}
    for index, (source, target) in enumerate(pairs):
        if MAY_BE_PROTECTED.search(source) or any(
            word in target for word in _NAME_OR_NUMBER.findall(source)
        ):
            in_target = _spans(composed(target))
            for text, (start, kind) in _spans(plain(source)).items():
                if text in in_target and lower(text) not in ordinary:
                    yield [index, kind, len(text), start, in_target[text][0]]


def find_spans(
    corpora: Sequence[Sequence[Pair]],
    truecaser: Truecaser,
    spacing: int,
    progress: Progress = silent,
) -> Ints:
    """`shared_spans` as an (N, 5) array, of every `spacing`th pair of the corpora end to end."""
    search, found, first = partial(_as_array, truecaser), [_as_array(truecaser, [])], 0
    for pairs in corpora:
        chunks = store.map_chunks(search, pairs[::spacing], "Finding names and numbers", progress)
        for number, spans in enumerate(chunks):
            spans[:, 0] = first + spacing * (number * store.PAIRS_AT_ONCE + spans[:, 0])
            found.append(spans)
        first += len(pairs)
    return np.concatenate(found)


def _as_array(truecaser: Truecaser, pairs: Sequence[Pair]) -> Ints:
    spans = chain.from_iterable(shared_spans(pairs, truecaser))
    return np.fromiter(spans, np.int32).reshape(-1, 5)


def _spans(text: str) -> dict[str, tuple[int, Kind]]:
    """Those that occur once."""
    found = []
    if MAY_BE_PROTECTED.search(text):
        found = [(span[0], span.start(), Kind.PROTECTED) for span in PROTECTED.finditer(text)]
        text = PROTECTED.sub(lambda span: " " * len(span[0]), text)
    for span in _NAME_OR_NUMBER.finditer(text):
        kind = Kind.NUMBER if any(map(str.isdecimal, span[0])) else Kind.NAME
        found.append((span[0], span.start(), kind))
    texts = [each[0] for each in found]
    return {text: (start, kind) for text, start, kind in found if texts.count(text) == 1}


def learn_dictionary(pairs: Sequence[Pair]) -> dict[str, str]:
    """Each common word's likeliest translation, by the Dice coefficient of their sentences."""
    # Short pairs say most about which word is which, and cost least.
    pairs = sorted(pairs, key=lambda pair: len(pair[0]) + len(pair[1]))
    meetings = np.cumsum([len(source) * len(target) / 30 for source, target in pairs])
    sides = zip(*pairs[: 1 + np.searchsorted(meetings, _MOST_MEETINGS)], strict=True)
    (source, source_words), (target, target_words) = map(_as_words, sides)

    pair_of_word = np.repeat(np.arange(len(source.lengths)), source.lengths)
    rows = np.repeat(source.ids, target.lengths[pair_of_word])
    cells = rows * len(target_words) + target.gather(pair_of_word)[0]
    cells, together = np.unique(cells, return_counts=True)
    rows, columns = np.divmod(cells, max(1, len(target_words)))
    dice = 2 * together / (np.bincount(source.ids)[rows] + np.bincount(target.ids)[columns])
    likely = np.flatnonzero((together >= COMMON) & (dice >= _LEAST_DICE))
    best_last = likely[dice[likely].argsort(kind="stable")]
    return {source_words[rows[cell]]: target_words[columns[cell]] for cell in best_last}


def _as_words(sentences: Sequence[str]) -> tuple[Side, list[str]]:
    """Each sentence's different words as ids, and each id's usual spelling inside a sentence."""
    cased = NumberedWords.of(sentences).replaced(
        lambda text: [word for word in cased_words(text) if not word.isdecimal()]
    )
    inner = cased.counts(~cased.is_first())
    spellings = {lower(word): word for word, _ in reversed(inner.most_common())}
    lowered = cased.replaced(lambda word: [lower(word)]).once_a_sentence()
    side = Side(lowered.ids, np.bincount(lowered.sentences, minlength=len(sentences)))
    return side, [spellings.get(word, word) for word in lowered.words]
