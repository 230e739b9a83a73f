"""A published model's own vocabulary, renumbered so that the special tokens have our ids."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import regex
import sentencepiece
from msgspec import Struct

from engine.text.special_tokens import SPECIAL_TOKENS, UNKNOWN

OPUS_TAG = regex.compile(r">>[^<]+<<")
_FIRST = len(SPECIAL_TOKENS)
# What `clean_up_tokenization_spaces` means in a tokenizer's settings.
_NEEDLESS_SPACE = regex.compile(r" (?=[.?!,]|n't|'(?:m|s|ve|re)|' )|(?<= ') ")


class PublishedVocabulary(Struct, frozen=True, dict=True, tag="published"):
    model: bytes  # a tokenizer.json, or a SentencePiece model
    original_pieces: list[str]  # by the published ids; empty for a spare row of the table
    special_ids: tuple[int, int, int, int]  # the published ids of SPECIAL_TOKENS
    removes_spaces: bool = False

    @cached_property
    def original_ids(self) -> list[int]:
        """For each of our ids. Two are the same where the decoder starts from another token."""
        special = self.special_ids
        return [*special, *(i for i in range(len(self.original_pieces)) if i not in special)]

    @cached_property
    def pieces(self) -> list[str]:
        others = self.original_ids[_FIRST:]
        return [*SPECIAL_TOKENS, *(self.original_pieces[i] or f"<unused_{i}>" for i in others)]

    @cached_property
    def ids(self) -> dict[str, int]:
        """Without the special tokens, so that typing "</s>" cannot end a sentence."""
        return {piece: index for index, piece in enumerate(self.pieces) if index >= _FIRST}

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [[self.ids.get(piece, UNKNOWN) for piece in each] for each in self._cut(texts)]

    def unknown(self, text: str) -> list[str]:
        """The characters that it cannot spell."""
        missing = (piece for piece in self._cut([text])[0] if piece not in self.ids)
        return [character for piece in missing for character in piece.lstrip("▁")]

    def decode(self, ids: Sequence[int]) -> str:
        ids = [
            each for each in ids if each >= _FIRST and self.original_pieces[self.original_ids[each]]
        ]
        if self.is_json:
            text = self._processor.decode([self.original_ids[each] for each in ids])
        else:  # it leaves a piece of the other language's model as it is
            text = self._processor.decode_pieces([self.pieces[each] for each in ids]) if ids else ""
            text = text.replace("▁", " ")
        return (_NEEDLESS_SPACE.sub("", text) if self.removes_spaces else text).lstrip()

    def _cut(self, texts: Sequence[str]) -> list[list[str]]:
        if not self.is_json:
            return [self._cut_after_tag(text) for text in texts]
        encode, unknown = self._processor.encode, self.special_ids[UNKNOWN]
        return [
            [
                text[slice(*found.offsets[index])].strip() if found.ids[index] == unknown else piece
                for index, piece in enumerate(found.tokens)
            ]
            for text in texts
            for found in [encode(text, add_special_tokens=False)]
        ]

    def _cut_after_tag(self, text: str) -> list[str]:
        """OPUS-MT takes a tag such as >>spa<< at the start as one token."""
        tag = [found[0]] if (found := OPUS_TAG.match(text)) and found[0] in self.ids else []
        return [*tag, *self._processor.encode(text.removeprefix("".join(tag)), out_type=str)]

    @property
    def is_json(self) -> bool:
        return self.model.startswith(b"{")

    @cached_property
    def _processor(self) -> Any:
        if not self.is_json:
            return sentencepiece.SentencePieceProcessor(model_proto=self.model)
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_buffer(self.model)
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer
