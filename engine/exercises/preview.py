"""A trained model's translation and map, computed through a student's code, right or wrong."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor

from engine.decoding.backend import Backend, Ids, Search, length_cap
from engine.decoding.results import Hypothesis
from engine.decoding.translator import Translator
from engine.exercises.checker import Preview
from engine.exercises.own_model import RECIPE, parts_file
from engine.exercises.tasks import Wrong, greedy_search
from engine.model import Tokens, Transformer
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
def bundled() -> ModelFile:
    return ModelFile.load(find_weights(PRETRAINED))


@cache
def usual_translation(sentence: str) -> str:
    """The bundled model's, through attentui's code."""
    return _translator(bundled()).translate(sentence, beam=1).text


def through(sources: Mapping[str, str], exercise: str, sentence: str) -> Preview:
    """The bundled weights in the student's parts, with a figure that suits one exercise."""
    metadata = bundled().metadata
    config = replace(metadata.config, model=replace(metadata.config.model, parts="exercises.py"))
    metadata = replace(metadata, config=config, code=parts_file(sources))
    with trusting_code(True):  # opening a folder of exercises is asking for its code to be run
        translator = _translator(ModelFile(metadata, bundled().tensors))
    return _preview(translator, sentence, exercise)


def of_run(run: str, sentence: str) -> Preview:
    return _preview(_translator(ModelFile.load(find_weights(run))), sentence)


def _translator(file: ModelFile) -> Translator:
    return Translator(GreedyBackend(file.model()), file.metadata)


def _preview(translator: Translator, sentence: str, exercise: str = "") -> Preview:
    translation = translator.translate(sentence, beam=1)
    seen = translator.attention(translation, "decoder" if "mask" in exercise else "cross")
    weights = torch.tensor(seen.weights).nan_to_num().clamp(0, 1).tolist()
    preview = Preview(translation.text, seen.rows, seen.columns, weights)
    model: Any = translator.model
    if "schedule" in exercise:
        config = replace(translator.config.training, warmup=RECIPE["warmup"], lr=1.0)
        rates = [model.rate_factor(step, config) for step in range(1, 10 * config.warmup)]
        preview.rates = torch.tensor(rates).nan_to_num().clamp(-1e6, 1e6).tolist()
    if "loss" in exercise and (first := translation.sentences[0]).target_ids:
        logits, labels = (
            torch.tensor(translator.xray(first).log_probs),
            torch.tensor(first.target_ids),
        )
        yours = model.training_loss(logits.clone(), labels.clone(), _SMOOTHING) / len(labels)
        ours = torch.nn.functional.cross_entropy(logits, labels, label_smoothing=_SMOOTHING)
        preview.remark = (
            f"Its loss on these words is {float(yours):.3f} by yours, {ours:.3f} by ours."
        )
    return preview
