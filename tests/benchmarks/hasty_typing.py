"""What it costs to type as people do."""

from harness import report

import engine
from engine.analysis.evaluation import evaluate
from engine.corpus import load_corpus

HABITS = {
    "as written": lambda text: text,
    "lower case, no closing mark, curly apostrophes": lambda text: (
        text.lower().rstrip(".?!").replace("'", "’")
    ),
    "Caps Lock": str.upper,
}


def typing(bench):
    """The pretrained model's test BLEU, scored without case and punctuation."""
    translator, test = engine.load(), load_corpus(str(bench.tatoeba), "en-es").test
    for habit, typed in HABITS.items():
        pairs = [(typed(source), target) for source, target in test]
        report(habit, f"{evaluate(translator, pairs, ignoring='case and punctuation').bleu:.1f}")
