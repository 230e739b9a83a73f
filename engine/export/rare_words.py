"""Keep the words that only a few sentences hold out of every export.

Subwords and truecasers are learned without them, and a word vocabulary lists its own. Models of
version 0.1, and those fine-tuned from them, have no counts: they keep what is shown to be common.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from engine.config.schema import DataConfig
from engine.corpus.loading import BUILT_IN, DEMO
from engine.corpus.mixture import load_mixture
from engine.corpus.store import joined
from engine.errors import UserError
from engine.model.file import Metadata, ModelFile
from engine.runs.registry import find_weights
from engine.system.paths import PRETRAINED
from engine.text.published import PublishedVocabulary
from engine.text.subwords import Subwords, index_sentences, substrings
from engine.text.tokenizer import Tokenizer, Vocabulary, distinct_sentences, sample_of
from engine.text.whole_words import WholeWords
from engine.text.words import COMMON, bare_words, lower

_MOST_HIDDEN_UNCOUNTED = 0.1  # of a vocabulary; hiding more would spoil ordinary translations


def without_rare_words(
    weights: Path, data: str | None, on_notice: Callable[[str], None]
) -> ModelFile:
    """The model, with a tokenizer that is safe to share. `data` replaces its corpus's path."""
    file = ModelFile.load(weights)
    tokenizer = file.metadata.tokenizer
    if tokenizer.is_published:  # it has learned nothing from the user's corpus
        return file
    common = _CommonText(tokenizer)
    counted = common.add_model(weights, file.metadata, data) or data is not None
    if not counted:
        common.add_bundled_subwords()
    truecaser, target = tokenizer.truecaser, tokenizer.separate_target
    if truecaser.has_rare_words:
        truecaser = truecaser.keeping(common.words)
        common.add_corpus(DataConfig(data=DEMO))  # the demo's words are public

    def screened(vocabulary: Vocabulary) -> Vocabulary:
        assert not isinstance(vocabulary, PublishedVocabulary)
        rare = _known_rare_ids(vocabulary)
        if rare is None:
            subwords = isinstance(vocabulary, Subwords)
            rare = vocabulary.rare_ids(common.pieces if subwords else common.words)
            if not counted and len(rare) > _MOST_HIDDEN_UNCOUNTED * len(vocabulary.pieces):
                raise UserError(
                    "This model is too old to know which of its words are rare, and so private, "
                    "and its corpus is gone. Give --data that corpus, or other text like it."
                )
        if rare:
            size = len(vocabulary.pieces)
            on_notice(f"{len(rare):,} of a vocabulary's {size:,} tokens are rare, and were hidden.")
        return vocabulary.hiding(rare)

    tokenizer = replace(
        tokenizer,
        source=screened(tokenizer.source),
        separate_target=target and screened(target),
        truecaser=truecaser,
    )
    return ModelFile(replace(file.metadata, tokenizer=tokenizer), file.tensors)


def _known_rare_ids(vocabulary: Subwords | WholeWords) -> list[int] | None:
    if isinstance(vocabulary, WholeWords):
        return vocabulary.rare
    return None if vocabulary.has_rare_words else []


class _CommonText:
    """Gathers the words and subword pieces that are public, or that several sentences hold."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._visited: set[Path] = set()
        self.words: set[str] = set()
        self.pieces: set[str] = set()

    def add_model(self, weights: Path, metadata: Metadata, data: str | None = None) -> bool:
        """Add the corpora of a model and of its ancestors. False if one could not be found."""
        tokenizer, config = metadata.tokenizer, metadata.config
        init = config.training.init
        public = weights == find_weights(PRETRAINED) or (config.data.data in BUILT_IN and not init)
        if public or not tokenizer.truecaser.has_rare_words:
            self.words.update(map(lower, tokenizer.truecaser.words))
            for vocabulary in (tokenizer.source, tokenizer.target):
                found = self.pieces if isinstance(vocabulary, Subwords) else self.words
                found.update(vocabulary.pieces)
            return True

        if init == PRETRAINED:  # its pieces are those of the model that was bundled then
            self.pieces.update(tokenizer.source.pieces)
        self._visited.add(weights)
        counted = ancestors_counted = False
        if data:
            self.add_corpus(replace(config.data, data=data))
            counted = True
        elif all(name and Path(name).exists() for name in config.data.corpora):
            with suppress(UserError):
                self.add_corpus(config.data)
                counted = True
        with suppress(UserError):
            if init and (parent := find_weights(init)) not in self._visited:
                ancestors_counted = self.add_model(parent, ModelFile.load(parent).metadata)
        return counted and (ancestors_counted or not init)

    def add_bundled_subwords(self) -> None:
        """The commonest words and parts of words in English and Spanish."""
        for piece in ModelFile.load(find_weights(PRETRAINED)).metadata.tokenizer.source.pieces:
            self.pieces |= substrings(piece)
            self.words.add(lower(piece.removeprefix("▁")))

    def add_corpus(self, data: DataConfig) -> None:
        corpora, _ = load_mixture(replace(data, dev=[]))
        vocabularies = self._tokenizer.source, self._tokenizer.target
        sides = distinct_sentences(sample_of(joined([corpus.train for corpus in corpora])))
        for vocabulary, sentences in zip(vocabularies, sides, strict=True):
            assert not isinstance(vocabulary, PublishedVocabulary)
            if isinstance(vocabulary, Subwords):
                self.pieces |= vocabulary.common_pieces(index_sentences(sentences))
                vocabulary = WholeWords([], punctuation=False)  # cuts words as old truecasers did
            seen = Counter(
                word for text in sentences for word in {*vocabulary.split(text), *bare_words(text)}
            )
            self.words.update(word for word, count in seen.items() if count >= COMMON)
