"""Homework: a student writes the Transformer's parts, and a trained model runs through them.

Start with tasks.py, which says what is right and which mistakes are recognised.
"""
