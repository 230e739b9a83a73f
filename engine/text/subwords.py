"""Subword pieces by SentencePiece: any text at all can be spelled, and comes back unchanged."""

import io
from collections.abc import Sequence
from functools import cached_property

import sentencepiece
from msgspec import Struct

from engine.text.special_tokens import END, PAD, SPECIAL_TOKENS, START, UNKNOWN

# SentencePiece writes a space as this character, so a real one hides behind a noncharacter.
_SPACE, _HIDDEN_SPACE = "▁", "\ufdd0"
_BYTES = 256
_LARGEST_ALPHABET = 6000


class Subwords(Struct, frozen=True, dict=True, tag="subwords"):
    model: bytes

    @classmethod
    def learn(cls, sentences: Sequence[str], size: int) -> "Subwords":
        alphabet = len(set("".join(sentences)))
        # Chinese alone can have more characters than the usual vocabulary has pieces.
        size = max(size, len(SPECIAL_TOKENS) + _BYTES + min(alphabet, _LARGEST_ALPHABET) * 3 // 2)
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=1.0 if alphabet <= _LARGEST_ALPHABET else 0.995,
            byte_fallback=True,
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
