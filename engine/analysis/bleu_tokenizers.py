"""Which of sacreBLEU's tokenizers cuts a text into the words that BLEU counts."""

from collections.abc import Sequence
from pathlib import Path

import regex
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.tokenizers.tokenizer_spm import SPM_MODELS
from sacrebleu.utils import SACREBLEU_DIR

from engine.errors import UserError

_LETTER = regex.compile(r"\p{L}")
_HAN = regex.compile(r"\p{Han}")
# Kana; Thai, Lao, Khmer, Burmese and their relatives (Unicode's line-breaking class SA); the rest.
_OTHER_UNSPACED = regex.compile(
    r"[\p{Hiragana}\p{Katakana}\p{Line_Break=SA}\p{Tibetan}\p{Yi}\p{Javanese}\p{Balinese}]"
)
# Low, because one Chinese character says as much as several Latin letters, and technical Chinese
# is full of Latin names.
_UNSPACED_SHARE = 0.15
_KANA_SHARE = 0.1  # Japanese has far more; Chinese that quotes a Japanese name has far less


def tokenizer_for(references: Sequence[str]) -> str:
    """`zh` for Chinese, `char` for other scripts without spaces between words, and else `13a`."""
    letters, han, other = (
        sum(len(script.findall(line)) for line in references)
        for script in (_LETTER, _HAN, _OTHER_UNSPACED)
    )
    if han + other <= _UNSPACED_SHARE * letters:
        return "13a"
    return "char" if other > _KANA_SHARE * (han + other) else "zh"


def require_tokenizer(name: str) -> None:
    """Refuse one that sacreBLEU lacks, cannot load, or would download."""
    if name not in BLEU.TOKENIZERS:
        raise UserError(
            f"sacreBLEU has no tokenizer '{name}'. Choose from {', '.join(BLEU.TOKENIZERS)}."
        )
    if name in SPM_MODELS:
        address = SPM_MODELS[name]["url"]
        model = Path(SACREBLEU_DIR, "models", address.rpartition("/")[2])
        if not model.is_file():
            raise UserError(
                f"The {name} tokenizer needs a file that attentui does not download.\n"
                f"Save {address} as {model}"
            )
    try:
        BLEU(tokenize=name)
    except (RuntimeError, ImportError) as error:
        if not name.endswith("-mecab"):
            raise UserError(f"sacreBLEU cannot load its {name} tokenizer: {error}") from error
        raise UserError(
            f"The {name} tokenizer needs MeCab: pip install 'sacrebleu[{name[:2]}]'"
        ) from error
