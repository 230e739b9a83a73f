"""How a published model is told which way to translate: a prefix, or a tag on each side."""

import json
from collections.abc import Iterable
from contextlib import suppress

import regex
from msgspec.structs import replace

from engine.corpus import Pair
from engine.corpus.languages import UNKNOWN, base_language
from engine.errors import UserError
from engine.importers.families import Json
from engine.model.file import Metadata, Origin
from engine.text.published import OPUS_TAG, PublishedVocabulary

_T5 = "t5", "mt5"
_NLLB_TAG = regex.compile(r"[a-z]{3}_[A-Z][a-z]{3}")


def usual_direction(origin: Origin) -> Pair | None:
    """The one that the model's own files name, or name first."""
    options = json.loads(origin.files.get("tokenizer_config.json", b"{}"))
    for source, target in (("source_lang", "target_lang"), ("src_lang", "tgt_lang")):
        if options.get(source) and options.get(target):
            return options[source], options[target]
    return next(iter(_t5_tasks(origin)), None)


def directed(metadata: Metadata, languages: Pair, learning: bool = False) -> Metadata:
    """The model, set to translate this way. One that knows a single direction is unchanged.

    A T5 that is `learning` may be given a direction that it does not know yet.
    """
    origin, tokenizer, facts = metadata.origin, metadata.tokenizer, metadata.corpus
    vocabulary, own = tokenizer.source, (facts.source_language, facts.target_language)
    if origin is None or languages in (UNKNOWN, own):
        return metadata
    source, target = languages
    prefixes: tuple[list[int], list[int]] = [], []
    if not isinstance(vocabulary, PublishedVocabulary):
        pass  # an export of a model that was trained here
    elif origin.config["model_type"] in _T5:
        prefixes = vocabulary.encode([_t5_prefix(origin, languages, learning)])[0], []
    elif tags := _tags(vocabulary, _NLLB_TAG):
        source_tag, target_tag = (_tag_for(each, tags, origin) for each in languages)
        prefixes = [vocabulary.ids[source_tag]], [vocabulary.ids[target_tag]]
    elif tags := _tags(vocabulary, OPUS_TAG):
        prefixes = [vocabulary.ids[_tag_for(target, tags, origin)]], []
    if origin.config["model_type"] == "marian" or not any(prefixes):
        # It translates only what it was made for, or else one language of a group.
        usual = usual_direction(origin)
        known = own if own != UNKNOWN or learning else usual or UNKNOWN
        if known != UNKNOWN and not all(
            base_language(known[side]) == base_language(languages[side])
            or (side == 1 and any(prefixes))
            or (usual and _is_group(usual[side]))
            for side in (0, 1)
        ):
            if not learning:
                alone = "-".join(known)
                raise UserError(f"This model translates {alone} alone, not {source}-{target}.")
            if not any(prefixes):
                return metadata
    return replace(
        metadata,
        tokenizer=replace(tokenizer, source_prefix=prefixes[0], target_prefix=prefixes[1]),
        corpus=replace(
            facts, source_language=base_language(source), target_language=base_language(target)
        ),
    )


def needs_direction(metadata: Metadata) -> bool:
    vocabulary = metadata.tokenizer.source
    if not isinstance(vocabulary, PublishedVocabulary) or metadata.tokenizer.source_prefix:
        return False
    return bool(_tags(vocabulary, _NLLB_TAG) or _tags(vocabulary, OPUS_TAG))


def typed_prefix(metadata: Metadata) -> str:
    """What a user of `transformers` must put before each sentence. It adds NLLB's tags itself."""
    tokenizer = metadata.tokenizer
    text = "" if tokenizer.target_prefix else tokenizer.source.decode(tokenizer.source_prefix)
    return text and f"{text} "


def direction_settings(metadata: Metadata) -> tuple[Json, Json]:
    """What an export's config and its tokenizer's must say for `usual_direction` to be this one."""
    origin, tokenizer, facts = metadata.origin, metadata.tokenizer, metadata.corpus
    source, target = facts.source_language, facts.target_language
    if origin is None or not tokenizer.is_published or (source, target) == UNKNOWN:
        return {}, {}
    tags = [tokenizer.source.pieces[i] for i in tokenizer.source_prefix + tokenizer.target_prefix]
    if tokenizer.target_prefix:
        return {}, {"src_lang": tags[0], "tgt_lang": tags[1]}
    if origin.config["model_type"] in _T5:
        prefix = _t5_prefix(origin, (source, target), learning=True) + " "
        own = {f"translation_{source}_to_{target}": {"prefix": prefix}}
        return {"task_specific_params": own | (origin.config.get("task_specific_params") or {})}, {}
    return {}, {"source_lang": source, "target_lang": tags[0].strip("<>") if tags else target}


def _is_group(code: str) -> bool:
    """OPUS-MT has models for groups such as roa, mul, ROMANCE and fr+es+it."""
    from langcodes import Language, tag_is_valid

    return not tag_is_valid(code) or Language.get(code).display_name().endswith("languages")


def _t5_tasks(origin: Origin) -> dict[Pair, str]:
    return {
        (found[1], found[2]): task.get("prefix", "")
        for name, task in (origin.config.get("task_specific_params") or {}).items()
        if (found := regex.fullmatch(r"translation_(\w+)_to_(\w+)", name))
    }


def _t5_prefix(origin: Origin, languages: Pair, learning: bool) -> str:
    tasks, (source, target) = _t5_tasks(origin), map(base_language, languages)
    if (source, target) in tasks:
        return tasks[source, target].strip()
    if tasks and not learning:
        raise UserError(
            f"{origin.name} translates {', '.join(map('-'.join, tasks))}, but not "
            f"{source}-{target}. Fine-tune it with --init, or choose another model."
        )
    from langcodes import Language  # slow to import

    source, target = (Language.make(each).display_name() for each in (source, target))
    return f"translate {source} to {target}:"


def _tags(vocabulary: PublishedVocabulary, pattern: regex.Pattern[str]) -> list[str]:
    return list(filter(pattern.fullmatch, vocabulary.pieces))


def _tag_for(language: str, tags: Iterable[str], origin: Origin) -> str:
    """The tag as it was typed, or else the one of that language and its script."""
    codes = {tag: tag.strip("<>") for tag in tags}
    typed = language.lower().replace("-", "_")
    wanted = _with_script(language) or _with_script(base_language(language))
    found = [tag for tag, code in codes.items() if code.lower() == typed] or sorted(
        (tag for tag, code in codes.items() if wanted and _with_script(code) == wanted),
        key=len,
    )
    if not found:
        some = ", ".join(sorted(codes.values())[:8])
        raise UserError(
            f"{origin.name} does not know {language}. Its {len(codes)} codes begin {some}."
        )
    return found[0]


def _with_script(code: str) -> tuple[str | None, str | None] | None:
    """Arabic is arb_Arab to NLLB, and Chinese zho_Hans: the usual member, in its usual script."""
    from langcodes import Language

    with suppress(ValueError):
        language = Language.get(code).prefer_macrolanguage().maximize()
        return language.language, language.script
    return None
