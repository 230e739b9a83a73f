"""A folder that CTranslate2 runs, with the tokenizer's files beside the weights."""

import tempfile
from pathlib import Path

from engine.errors import UserError
from engine.fast.ctranslate import convert, require_expressible
from engine.model.file import ModelFile
from engine.system.files import read_json
from engine.text.published import PublishedVocabulary
from engine.text.subwords import Subwords
from engine.text.tokenizer import Tokenizer

_MARK = "exported_by", "attentui"
# Which of these an export has depends on its model, so an earlier one's may be left over.
_VOCABULARIES = (
    *("sentencepiece.model", "source.spm", "target.spm", "tokenizer.json"),
    *(f"{of}_vocabulary.json" for of in ("shared", "source", "target")),
)


def write(file: ModelFile, out: Path) -> None:
    require_expressible(file.metadata.config.model, "Use --format model.")
    tokenizer = file.metadata.tokenizer
    source, target = tokenizer.source.pieces, tokenizer.target.pieces
    spec = convert(file.model(), source, target)
    spec.config.add_source_eos = True
    spec.config.add_attribute(*_MARK)
    if tokenizer.is_published:  # for the user, who has to put these before each side's pieces
        spec.config.add_attribute("source_prefix", [source[i] for i in tokenizer.source_prefix])
        spec.config.add_attribute("target_prefix", [target[i] for i in tokenizer.target_prefix])
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".export-") as scratch:
        spec.save(scratch)
        for name, content in _tokenizer_files(tokenizer).items():
            Path(scratch, name).write_bytes(content)
        out.mkdir(exist_ok=True)
        for name in _VOCABULARIES:
            (out / name).unlink(missing_ok=True)
        for written in Path(scratch).iterdir():
            written.replace(out / written.name)


def wrote(out: Path) -> bool:
    try:
        return out.is_dir() and _MARK in (read_json(out / "config.json", dict) or {}).items()
    except UserError:
        return False


def _tokenizer_files(tokenizer: Tokenizer) -> dict[str, bytes]:
    source, target = tokenizer.source, tokenizer.target
    if isinstance(source, PublishedVocabulary) and isinstance(target, PublishedVocabulary):
        if source.model.startswith(b"{"):
            return {"tokenizer.json": source.model}
        return {"source.spm": source.model, "target.spm": target.model}
    return {"sentencepiece.model": source.model} if isinstance(source, Subwords) else {}
