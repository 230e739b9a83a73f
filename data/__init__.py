"""Bundled assets: the demo corpus's grammar and lexicon."""
