"""A vocabulary that was learned here, as the `tokenizers` library describes one."""

import regex
import tokenizers
from tokenizers import Regex, decoders, models, normalizers, pre_tokenizers, processors

from engine.errors import UserError
from engine.text.special_tokens import END, SPECIAL_TOKENS, UNKNOWN
from engine.text.tokenizer import Tokenizer
from engine.text.whole_words import WholeWords
from engine.text.words import UNSPACED

_PLAIN = (("[‘’]", "'"), ("[“”]", '"'), (r"[\s\x1c-\x1f]+", " "), (r"\A | \z", ""))  # words.plain


def described(tokenizer: Tokenizer) -> tokenizers.Tokenizer:
    """The format has one vocabulary, so the target's own words follow the source's."""
    pieces = dict.fromkeys([*tokenizer.source.pieces, *tokenizer.target.pieces])
    ids = {piece: index for index, piece in enumerate(pieces)}
    source = tokenizer.source
    found = _words(source, ids) if isinstance(source, WholeWords) else _subwords(ids)
    found.add_special_tokens(list(SPECIAL_TOKENS[:UNKNOWN]))
    end = SPECIAL_TOKENS[END]
    found.post_processor = processors.TemplateProcessing(f"$A {end}", special_tokens=[(end, END)])
    return found


def _subwords(ids: dict[str, int]) -> tokenizers.Tokenizer:
    # SentencePiece joins the two neighbours that spell its earliest piece, however they divide it.
    halves = ((piece[:cut], piece[cut:]) for piece in ids for cut in range(1, len(piece)))
    merges = [
        (left, right)
        for left, right in halves
        if left in ids and right in ids and ids[left + right] > UNKNOWN
    ]
    found = tokenizers.Tokenizer(models.BPE(ids, merges, byte_fallback=True))
    found.normalizer = _normalizer(("▁", "\ufdd0"))
    found.pre_tokenizer = pre_tokenizers.Metaspace()
    found.decoder = decoders.Sequence(
        [
            *(decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()),
            *(decoders.Strip(" ", left=1), decoders.Replace("\ufdd0", "▁")),
        ]
    )
    return found


def _words(source: WholeWords, ids: dict[str, int]) -> tokenizers.Tokenizer:
    if UNSPACED.search("".join(source.pieces)):
        raise UserError(
            "Hugging Face's tokenizers cannot cut a script without spaces into words. "
            "Use --format model, or train with tokens=subwords."
        )
    found = tokenizers.Tokenizer(models.WordLevel(ids, SPECIAL_TOKENS[UNKNOWN]))
    # `Lowercase` goes letter by letter, and so misses these.
    special = [("İ", "i"), (r"(?<=\p{L})Σ(?!\p{L})", "ς"), ("I", "ı" if source.turkic else "i")]
    found.normalizer = normalizers.Sequence([_normalizer(*special), normalizers.Lowercase()])
    word = r"[\p{L}\p{N}_][\w\p{N}\u200c\u200d]*"
    pattern = rf"{word}|(?=\S)\X" if source.punctuation else rf"{word}(?:'{word})*"
    found.pre_tokenizer = pre_tokenizers.Split(Regex(pattern), "removed", invert=True)
    needless = r" (?=[-)'\p{Terminal_Punctuation}])|(?<=[-(¿¡'。、]) "
    if unspaced := regex.escape("".join(sorted(set(UNSPACED.findall("".join(ids)))))):
        needless += f"|(?<=[{unspaced}]) (?=[{unspaced}])"
    spaced = decoders.WordPiece(cleanup=False)
    found.decoder = decoders.Sequence(
        [spaced, decoders.Fuse(), decoders.Replace(Regex(needless), "")]
    )
    return found


def _normalizer(*changes: tuple[str, str]) -> normalizers.Normalizer:
    steps = [normalizers.Replace(Regex(old), new) for old, new in (*_PLAIN, *changes)]
    return normalizers.Sequence([normalizers.NFC(), *steps])
