"""A trained model's translation and map, computed through a student's code, right or wrong."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from engine.config.schema import TrainingConfig
from engine.decoding.backend import Backend, Ids, Search, length_cap
from engine.decoding.results import AttentionKind, Hypothesis
from engine.decoding.translator import Translator
from engine.exercises.checker import Preview
from engine.exercises.own_model import RECIPE, parts_file
from engine.exercises.search_tasks import greedy_search
from engine.exercises.task import Wrong
from engine.model import Tokens, Transformer
from engine.model.build import SkippingInit
from engine.model.file import ModelFile
from engine.runs.registry import find_weights
from engine.system.paths import PRETRAINED
from engine.system.trust import trusting_code
from engine.text.special_tokens import END, START

_SMOOTHING = RECIPE["label_smoothing"]


class GreedyBackend(Backend):
    """Searches with the student's function, if the model was made from their exercises."""

    def __init__(self, model: Transformer) -> None:
        self.model = model

    def search(self, sources: Sequence[Ids], how: Search) -> dict[Ids, list[Hypothesis]]:
        return {source: [Hypothesis(self._search(source), 0.0)] for source in sources}

    @torch.no_grad()
    def _search(self, ids: Ids) -> list[int]:
        model, cpu, limit = self.model, torch.device("cpu"), length_cap(ids, ())
        source = Tokens.padded([ids], cpu)
        memory = model.encode(source)

        def next_logits(tokens: list[int]) -> Tensor:
            if not 0 < len(tokens) <= 2 * limit:
                raise Wrong(f"The search gives the model {len(tokens)} tokens.")
            target = Tokens.padded([list(map(int, tokens))], cpu)
            logits = model.logits(model.decode(target, memory, source)[0, -1])
            if logits.isnan().any():
                raise Wrong("The model's numbers have become NaN, so it can choose no word.")
            return logits

        own: Callable[..., list[int]] | None = getattr(model, "greedy_search", None)
        tokens = own(next_logits, limit) if own else greedy_search(next_logits, START, END, limit)
        return tokens or [END]


@cache
def _bundled() -> ModelFile:
    return ModelFile.load(find_weights(PRETRAINED))


def map_kind(exercise: str) -> AttentionKind:
    return "decoder" if exercise == "02_causal_mask" else "cross"


@lru_cache(8)
def usual(sentence: str, kind: AttentionKind) -> Preview:
    """The bundled model, through attentui's own code."""
    return _preview(_translator(_bundled()), sentence, kind)


def through(sources: Mapping[str, str], exercise: str, sentence: str) -> Preview:
    """The bundled weights in the student's parts."""
    metadata = _bundled().metadata
    config = replace(metadata.config, model=replace(metadata.config.model, parts="exercises.py"))
    metadata = replace(metadata, config=config, code=parts_file(sources))
    # Opening a folder of exercises is asking for its code to be run.
    with trusting_code(True), SkippingInit():
        translator = _translator(ModelFile(metadata, _bundled().tensors))
    preview = _preview(translator, sentence, map_kind(exercise))
    # Translating needs neither a schedule nor a loss, so those two are shown in other ways.
    if exercise == "08_schedule":
        preview.rates = _rates(translator.model)
    elif exercise == "09_loss":
        preview.remark = _losses(translator, sentence)
    return preview


def of_run(run: str, sentence: str) -> Preview:
    return _preview(_translator(ModelFile.load(find_weights(run))), sentence, "cross")


def _translator(file: ModelFile) -> Translator:
    return Translator(GreedyBackend(file.model()), file.metadata)


def _preview(translator: Translator, sentence: str, kind: AttentionKind) -> Preview:
    translation = translator.translate(sentence, beam=1)
    seen = translator.attention(translation, kind)
    weights = np.nan_to_num(seen.weights).clip(0, 1).tolist()
    return Preview(translation.text, seen.rows, seen.columns, weights)


def _rates(model: Any) -> list[float]:
    config = TrainingConfig(warmup=RECIPE["warmup"], lr=1.0)
    rates = [model.rate_factor(step, config) for step in range(1, 10 * config.warmup + 1)]
    return np.nan_to_num(rates).clip(-1e6, 1e6).tolist()


def _losses(translator: Translator, sentence: str) -> str:
    first = translator.translate(sentence, beam=1).sentences[0]
    if not first.target_ids:
        return ""
    model: Any = translator.model
    logits, labels = torch.tensor(translator.xray(first).log_probs), torch.tensor(first.target_ids)
    ours = nn.functional.cross_entropy(logits, labels, label_smoothing=_SMOOTHING)
    yours = float(model.training_loss(logits, labels, _SMOOTHING)) / len(labels)
    return f"The loss on these words is {yours:.3f} by your function, and {ours:.3f} by ours."
