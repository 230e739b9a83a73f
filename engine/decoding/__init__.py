"""From a model to translations, scores and attention maps."""
