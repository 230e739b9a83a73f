"""Keeps a search out of loops, and lets it repeat what the source repeats.

Each repeat makes a model surer of the next, so a loop ends up outscoring any sentence, and has to
be stopped as it begins. Tokens are only ruled out: no score is changed. Shapes are as in search.py.
"""

import math
import re
import unicodedata
from collections.abc import Hashable, Sequence
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.text.special_tokens import PAD, START
from engine.text.tokenizer import Tokenizer, Vocabulary

if TYPE_CHECKING:
    from torch import Tensor

type Array = NDArray[Any]

_SURE = math.log(0.6)  # a repeat this likely is probably meant
_PHRASE_LETTERS = 5  # a phrase has two tokens or more, and this many letters
_SPELLING_PERIOD = 4  # tokens in the longest character, or in ",000"


class LoopBlocker:
    """Follows the growing hypotheses, and knows how the end of each repeats its earlier text."""

    def __init__(self, sources: Sequence[Sequence[int]], tokenizer: Tokenizer | None) -> None:
        self.vocabulary = tokenizer.target if tokenizer else None
        self.sources = [_read(ids, tokenizer.source if tokenizer else None) for ids in sources]
        self.budgets = np.array([source.budget for source in self.sources])
        count = len(sources)
        self.sentences = np.arange(count)  # (N,), which source each hypothesis translates
        self.totals = np.zeros(count)  # (N,), summed log-probabilities
        self.spent = np.zeros(count)  # (N,), surprisal spent on repeating phrases
        self.newest = self.after_punctuation = np.zeros(count, np.int64)  # (N,)
        # Newest first: the tokens, their keys, and how long the text before each one matches the
        # end of the hypothesis, in tokens and in letters. To write that token is to go on copying.
        self.history = np.zeros((4, count, 0), np.int64)  # (4, N, T)

    def advance(self, newest: Array, totals: Array, parents: Array) -> None:
        """Each of the last step's `parents` has written one more token."""
        pieces = _pieces(newest.tolist(), self.vocabulary)
        key, letters, punctuation = np.array([piece[:3] for piece in pieces]).T
        before = self.history[:, parents]
        self.history = np.full((4, len(parents), before.shape[2] + 1), PAD)
        tokens, keys, matched, matched_letters = self.history
        tokens[:, 0], keys[:, 0], self.history[:2, :, 1:] = newest, key, before[:2]
        same = before[1] == key[:, None]
        matched[:, :-1] = (before[2] + 1) * same
        matched_letters[:, :-1] = (before[3] + letters[:, None]) * same

        # A lone punctuation mark is left out, or "round, round round" would not be a repeat.
        if (lone := punctuation > self.after_punctuation[parents]).any():
            self.history[:, lone, :-1], self.history[:, lone, -1] = before[:, lone], PAD
        self.after_punctuation, self.newest = punctuation, newest

        in_phrase = ((matched > 1) & (matched_letters >= _PHRASE_LETTERS)).any(axis=1)
        self.spent = self.spent[parents] + (self.totals[parents] - totals) * in_phrase
        self.sentences, self.totals = self.sentences[parents], totals

    def block(self, log_probs: "Tensor") -> None:
        """Sets the log-probability of each token that would make a loop to minus infinity."""
        if floors := self.floors():
            rows, tokens, floor = map(np.array, zip(*floors, strict=True))
            low = log_probs[rows, tokens].cpu().numpy() < floor
            if low.any():
                log_probs[rows[low], tokens[low]] = -math.inf

    def floors(self) -> list[tuple[int, int, float]]:
        """Rows, tokens, and the log-probability that the token needs to be written there."""
        return self._copies_in_a_row() + self._going_in_circles()

    def _copies_in_a_row(self) -> list[tuple[int, int, float]]:
        """As many as the source has are free. A few more are allowed if the model is sure."""
        tokens, _, matched, _ = self.history
        # The token p places back would complete a copy if the p - 1 tokens before it match.
        rows, columns = np.nonzero(matched >= np.arange(matched.shape[1]))
        found = rows, self.sentences[rows], tokens[rows, columns], matched[rows, columns], columns
        floors = [  # the mark that `advance` left out
            (row, int(self.newest[row]), _SURE)
            for row in np.flatnonzero(self.after_punctuation).tolist()
            if self.sources[self.sentences[row]].symbol_copies == 1
        ]
        for row, sentence, token, length, column in np.array(found).T.tolist():
            source, [piece] = self.sources[sentence], _pieces([token], self.vocabulary)
            period = column + 1
            copies = 1 + (length + 1) / period
            free, spare = piece[3:] if period <= _SPELLING_PERIOD else (1, 1)
            free = max(free, source.word_copies, 0 if piece.letters else source.symbol_copies)
            if copies >= free + 1:
                # A word that is copied from the source has no reason to be doubled, as "nous" has.
                in_source = source.keys.count(piece.key)
                most = free if in_source and piece.letters > 2 else free + spare
                most = max(most, in_source) if period == 1 else most
                floors.append((row, token, _SURE if copies <= most else math.inf))
        return floors

    def _going_in_circles(self) -> list[tuple[int, int, float]]:
        """A loop may vary as it goes: "and the sons, and of the sons, and the sons of".

        A model is sure of the phrases that it repeats with reason, so those cost it little. Once
        a hypothesis has spent its budget on repeats, it may use a word again only if it is sure.
        """
        floors = []
        for row in np.flatnonzero(self.spent > self.budgets[self.sentences]).tolist():
            # Letters and digits have to recur, so they are left alone for longer.
            far_gone = self.spent[row] > 3 * self.budgets[self.sentences[row]]
            tokens = self.history[0, row].tolist()
            for token, piece in zip(tokens, _pieces(tokens, self.vocabulary), strict=True):
                if far_gone or piece.free_copies == 1:
                    floors.append((row, token, _SURE))
        return floors


def loops(
    sources: Sequence[Sequence[int]],
    targets: Sequence[Sequence[int]],
    log_probs: Sequence[Sequence[float]],
    tokenizer: Tokenizer,
) -> set[int]:
    """Which of these translations, found by another search, ours would have blocked."""
    blocker, looping = LoopBlocker(sources, tokenizer), set()
    rows, totals = list(range(len(targets))), np.zeros(len(targets))
    for step in range(max(map(len, targets))):
        parents = [place for place, row in enumerate(rows) if step < len(targets[row])]
        rows = [rows[place] for place in parents]
        newest = [targets[row][step - 1] if step else START for row in rows]
        blocker.advance(np.array(newest), totals[rows], np.array(parents))
        for place, token, floor in blocker.floors():
            if targets[rows[place]][step] == token and log_probs[rows[place]][step] < floor:
                looping.add(rows[place])
        if step >= len(tokenizer.target_prefix):
            totals[rows] += [log_probs[row][step] for row in rows]
    return looping


def has_repeats(ids: Sequence[int], vocabulary: Vocabulary) -> bool:
    """A quick test that every loop meets: a token twice in a row, or a pair of tokens twice."""
    pieces = _pieces([START, *ids], vocabulary)
    kept = [b.key for a, b in pairwise(pieces) if a.punctuation or not b.punctuation]
    pairs = list(pairwise(kept))
    neighbours = [*pairs, *pairwise(piece.key for piece in pieces)]
    return len(set(pairs)) < len(pairs) or any(a == b for a, b in neighbours)


class _Piece(NamedTuple):
    key: int  # the same for "No" and "no"
    letters: int
    punctuation: bool = False
    free_copies: int = 1  # in a row, whatever the source
    spare_copies: int = 1  # beyond those or the source's, if the model is sure


def _pieces(tokens: Sequence[int], vocabulary: Vocabulary | None) -> list[_Piece]:
    if vocabulary is None:  # every token counts as a short word
        return [_Piece(token, 3) for token in tokens]
    return [_piece(vocabulary.pieces[token]) for token in tokens]


@cache
def _piece(text: str) -> _Piece:
    key, bare = hash(text.casefold()), text.strip("▁")
    if re.fullmatch(r"<0x..>|[^\W\d_]", text):  # a byte or a letter: "ll" is only spelling
        return _Piece(key, 1, free_copies=2)
    if letters := sum(map(str.isalpha, bare)):
        return _Piece(key, letters)
    if bare and all(unicodedata.category(character)[0] == "P" for character in bare):
        return _Piece(key, 0, punctuation=True)
    zeros = 8 if any(map(str.isdigit, bare)) else 1  # "ten billion" has ten
    return _Piece(key, 0, free_copies=2, spare_copies=zeros)


class _Source(NamedTuple):
    keys: list[int]
    word_copies: int  # the most in a row: 4 in "No, no, no, no."
    symbol_copies: int  # 6 in "1000000"
    budget: float  # the surprisal that a translation may spend on repeating phrases


def _read(source: Sequence[int], vocabulary: Vocabulary | None) -> _Source:
    pieces = _pieces(source, vocabulary)
    text = vocabulary.decode(source).casefold() if vocabulary else ""
    # By tokens as well as by words, for "hahaha" and for scripts without spaces.
    by_tokens = _most_copies([piece.key for piece in pieces if piece.letters])
    by_words = _most_copies(re.findall(r"\w+", text))
    symbols = max(map(_most_copies, re.findall(r"[\W\d_]{2,}", text)), default=1)
    repeated_letters = sum(p.letters for p in pieces) - sum(p.letters for p in set(pieces))
    keys = [piece.key for piece in pieces]
    return _Source(keys, max(by_tokens, by_words), symbols, 3 + repeated_letters / 10)


def _most_copies(items: Sequence[Hashable]) -> int:
    """How often a stretch of items, of any length, occurs in a row at most."""
    codes = {item: chr(index) for index, item in enumerate(items)}
    if len(codes) == len(items):
        return 1
    repeats = re.findall(r"(?s)(?=((.+?)\2+))", "".join(codes[item] for item in items))
    return max((len(whole) // len(copy) for whole, copy in repeats), default=1)
