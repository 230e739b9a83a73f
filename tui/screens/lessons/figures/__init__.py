"""The lessons' figures. This package loads torch: import it on the model thread only.

Each function measures the model, there, and returns a painter that needs only plain numbers. Its
third argument counts the presses of `]`, less those of `[`.
"""

from collections.abc import Callable

from engine.decoding.translator import Translator
from tui.screens.explorer.question import Study
from tui.screens.lessons.figures import attention, decoding, inputs, training
from tui.screens.lessons.painter import Painter

FIGURES: list[Callable[[Translator, Study, int], Painter]] = [
    inputs.tokens,
    inputs.embeddings,
    attention.dot_product,
    attention.heads,
    decoding.masks,
    decoding.beam,
    training.wirings,
    training.warm_up,
]
