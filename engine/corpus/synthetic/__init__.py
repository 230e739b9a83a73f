"""Corpora generated from a grammar, such as the demo's."""
