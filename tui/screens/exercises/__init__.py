"""The exercises: a verdict on each save, beside the model that runs through the code."""
