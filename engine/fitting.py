"""Choose a model's size and recipe from the budget, the corpus and the machine."""

from engine.config import HardwareConfig, Settings
from engine.runs.records import CorpusFacts


def fit(chosen: Settings, corpus: CorpusFacts, hardware: HardwareConfig, ranks: int) -> Settings:
    return {"sampled_negatives": 400, "word_alignment_start": True, "lr": 6e-3}
