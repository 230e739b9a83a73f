"""From whatever a user names as DATA to clean sentence pairs, split three ways."""

from engine.corpus.corpus import Corpus
from engine.corpus.loading import fingerprint, load_corpus, locate
from engine.corpus.records import Dropped, Pair, Report

__all__ = ["Corpus", "Dropped", "Pair", "Report", "fingerprint", "load_corpus", "locate"]
