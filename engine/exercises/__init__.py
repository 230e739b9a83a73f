"""Homework: a student writes the Transformer's parts, and a trained model runs through them.

Start with task.py and attention_tasks.py: they say what is right and which mistakes are recognised.
"""
