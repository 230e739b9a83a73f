"""The CUDA branches, on tensors that only pretend to be on a card.

This finds a tensor left on the wrong device, and a step that waits for the card. It says nothing of
real kernels, graphs or speed.
"""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

import engine
from engine.fast.fused_attention import FusedDotProduct
from engine.runs.history import HistoryReader
from engine.training.step import TrainStep

CARD = torch.device("cuda:0")
SYNCS = {"item", "tolist", "cpu", "nonzero", "__bool__", "__float__", "__int__"}
MAY_MIX = {"copy_", "__getitem__", "__setitem__", "__set__", "_has_compatible_shallow_copy_type"}
RECIPE = {"preset": "tiny", "dropout": 0, "sampled_negatives": 0, "dev_pairs": 3, "threads": 1}
RECIPE |= {"schedule": "constant", "lr": 0.004, "muon_lr": 0.02, "warmup": 3, "clip": 1.0}


def on_card(value):
    return isinstance(value, torch.Tensor) and hasattr(value.untyped_storage(), "on_card")


def names_card(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class PretendCard(TorchFunctionMode):
    syncs = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, leaves = func.__name__, tree_leaves((args, kwargs))
        marked, asked = any(map(on_card, leaves)), any(map(names_card, leaves))
        if name in ("pin_memory", "device", "_parse_to"):
            return args[0] if name == "pin_memory" else func(*args, **kwargs or {})
        if name == "__get__" and marked:
            answers = {"device": CARD, "is_cuda": True, "is_cpu": False}
            if func.__self__.__name__ in answers:
                return answers[func.__self__.__name__]
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor) and leaf.ndim]
        if marked and name not in MAY_MIX and name != "to":
            assert name != "numpy" and all(map(on_card, tensors)), f"{name} mixes devices"
        self.syncs += marked and name in SYNCS
        args, kwargs = tree_map(lambda x: "cpu" if names_card(x) else x, (args, kwargs or {}))
        result = func(*args, **kwargs)
        if name == "cpu":
            return result.clone()
        if name == "to" and (asked or marked) and not on_card(args[0]):
            result = result.clone()
        if asked or (marked and name not in ("copy_", "__get__")):
            for leaf in tree_leaves(result):
                if isinstance(leaf, torch.Tensor):
                    leaf.untyped_storage().on_card = True
        return result


@pytest.fixture
def card(monkeypatch):
    """`with card:` there is one H100. Each step adds its count of host syncs to `card.steps`."""
    answers = {"device_count": 1, "set_device": None, "get_device_capability": (9, 0)}
    answers["get_device_properties"] = SimpleNamespace(uuid="pretend")
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    mode, step = PretendCard(), TrainStep.__call__
    mode.steps = []

    def counted(train_step, *arguments, **options):
        before, result = mode.syncs, step(train_step, *arguments, **options)
        modules = train_step.parameters.working_model.modules()
        mode.steps.append((mode.syncs - before, any(type(m) is FusedDotProduct for m in modules)))
        return result

    monkeypatch.setattr(TrainStep, "__call__", counted)
    yield mode
    torch.backends.cuda.enable_cudnn_sdp(True)


@pytest.mark.parametrize(
    "settings",
    [
        {"precision": "bf16", "arch": "fg", "positions": "relative", "accumulate": 2},
        {"precision": "fp16", "positions": "rotary", "optimizer": "adam"},
        {"precision": "fp32", "weight_decay": 0.1, "word_dropout": 0.1},
    ],
    ids=["bf16", "fp16", "fp32"],
)
def test_a_run_trains_resumes_and_translates_on_one_device_and_no_step_waits(card, settings):
    with card:
        run = engine.resume(engine.train(device="cuda", steps=3, **RECIPE | settings), steps=2)
        translator = engine.load(run, device="cuda")
        assert translator.attention(translator.translate("I eat.")).columns == ["I", "eat", "."]
    assert card.steps == [(0, True)] * 5
    assert not torch.backends.cuda.cudnn_sdp_enabled()
    on_cpu = engine.train(device="cpu", steps=5, **RECIPE | settings | {"precision": "fp32"})
    np.testing.assert_allclose(*(HistoryReader(r).read().loss for r in (run, on_cpu)), rtol=0.02)


def test_a_batch_left_on_the_host_is_caught(card, monkeypatch):
    monkeypatch.setattr("engine.batching.batches.Batch.to", lambda batch, _: batch)
    with card, pytest.raises(AssertionError, match="mixes devices"):
        engine.train(device="cuda", steps=1, **RECIPE)
