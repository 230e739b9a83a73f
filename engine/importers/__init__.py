"""Published models, in Hugging Face's format, as weights for our own Transformer.

Each is converted once into a model file in the cache. None of its code is run.
"""
