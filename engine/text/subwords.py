"""Subword pieces by SentencePiece: any text at all can be spelled, and comes back unchanged."""

import io
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from importlib import import_module
from typing import Any

import sentencepiece
from msgspec import Struct

from engine.text.special_tokens import END, PAD, SPECIAL_TOKENS, START, UNKNOWN, placeholder
from engine.text.words import COMMON

# SentencePiece writes a space as this character, so a real one hides behind a noncharacter.
_SPACE, _HIDDEN_SPACE = "▁", "\ufdd0"
_BYTES = 256
_LARGEST_ALPHABET = 6000


class Subwords(Struct, frozen=True, dict=True, tag="subwords"):
    model: bytes
    has_rare_words: bool = True  # until `without` or `hiding` has taken them out

    @classmethod
    def learn(cls, texts: Iterable[str], size: int, split_digits: bool = False) -> "Subwords":
        counts = Counter(texts)  # they may be counted already
        alphabet = len({" ", *"".join(counts)})
        # Chinese alone can have more characters than the usual vocabulary has pieces.
        size = max(size, len(SPECIAL_TOKENS) + _BYTES + min(alphabet, _LARGEST_ALPHABET) * 3 // 2)
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(f"{text}\t{count}" for text, count in counts.items()),
            input_format="tsv",
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=1.0 if alphabet <= _LARGEST_ALPHABET else 0.995,
            byte_fallback=True,
            split_digits=split_digits,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            max_sentence_length=1 << 20,
            pad_id=PAD,
            bos_id=START,
            eos_id=END,
            unk_id=UNKNOWN,
            minloglevel=2,
        )
        return cls(model.getvalue())

    @cached_property
    def _processor(self) -> sentencepiece.SentencePieceProcessor:
        return sentencepiece.SentencePieceProcessor(model_proto=self.model)

    @cached_property
    def pieces(self) -> list[str]:
        pieces: list[str] = self._processor.id_to_piece(list(range(len(self._processor))))
        return pieces

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        hidden = [text.replace(_SPACE, _HIDDEN_SPACE) for text in texts]
        if len(texts) < 1000:  # given a list, SentencePiece starts a thread, even for one text
            return [self._processor.encode(text) for text in hidden]
        ids: list[list[int]] = self._processor.encode(hidden, num_threads=-1)
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        text: str = self._processor.decode(list(ids))
        return text.replace(_HIDDEN_SPACE, _SPACE)

    def common_pieces(self, sentences_of: dict[str, list[int]]) -> set[str]:
        """The pieces that several sentences hold, whole or inside longer ones.

        `sentences_of` comes from `index_sentences`.
        """
        by_token: dict[int, set[int]] = defaultdict(set)
        tokenized = self.encode(list(sentences_of))
        for tokens, sentences in zip(tokenized, sentences_of.values(), strict=True):
            for token in tokens:
                if len(by_token[token]) < COMMON:
                    by_token[token].update(sentences)
        by_piece: dict[str, set[int]] = {piece: set() for piece in self.pieces}
        for token, found_in in by_token.items():
            for part in by_piece.keys() & substrings(self.pieces[token]):
                by_piece[part] |= found_in
        return {piece for piece, found_in in by_piece.items() if len(found_in) >= COMMON}

    def rare_ids(self, common: Container[str]) -> list[int]:
        """Special tokens, bytes and single characters spell everything else, and always stay."""
        first = len(SPECIAL_TOKENS) + _BYTES
        return [
            index
            for index, piece in enumerate(self.pieces[first:], first)
            if len(piece.removeprefix(_SPACE)) > 1 and piece not in common
        ]

    def without(self, ids: Sequence[int]) -> "Subwords":
        """A smaller vocabulary, for a model that is yet to be trained."""
        model = self._parsed()
        for index in sorted(ids, reverse=True):
            del model.pieces[index]
        return Subwords(model.SerializeToString(), has_rare_words=False)

    def hiding(self, ids: Sequence[int]) -> "Subwords":
        """With placeholders for these pieces, so that a trained model's ids keep their meaning."""
        model = self._parsed()
        for index in ids:
            space = _SPACE if self.pieces[index].startswith(_SPACE) else ""
            model.pieces[index].piece = space + placeholder(index)
        return Subwords(model.SerializeToString(), has_rare_words=False)

    def _parsed(self) -> Any:
        protobuf = import_module("sentencepiece.sentencepiece_model_pb2")  # slow to import
        return protobuf.ModelProto.FromString(self.model)


def index_sentences(sentences: Iterable[str]) -> dict[str, list[int]]:
    """For each run of text between spaces, the first few different sentences that hold it."""
    sentences_of: dict[str, list[int]] = defaultdict(list)
    for number, sentence in enumerate(sentences):
        for word in sentence.split():
            if len(found_in := sentences_of[word]) < COMMON and number not in found_in:
                found_in.append(number)
    return sentences_of


def substrings(text: str) -> set[str]:
    return {text[start:end] for end in range(len(text) + 1) for start in range(end)}
