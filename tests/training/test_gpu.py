import numpy as np
import pytest
import torch

import engine
from engine.runs.history import HistoryReader
from engine.training.distributed import DistributedContext
from engine.training.plan import make_plan
from engine.training.ranks import RankInfo
from engine.training.step import TrainStep

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card"),
]
RECIPE = {
    "preset": "tiny",
    "steps": 30,
    "dropout": 0,
    "sampled_negatives": 0,
    "lr": 0.004,
    "muon_lr": 0.02,
}


def losses(run):
    return HistoryReader(run).read().loss


@pytest.mark.parametrize("graphs", [False, True])
@pytest.mark.parametrize("precision", ["auto", "fp32", "fp16"])
@pytest.mark.parametrize("arch", ["fg", "preln"])
def test_a_card_learns_what_the_cpu_learns(arch, precision, graphs):
    cpu = engine.train(arch=arch, device="cpu", precision="fp32", **RECIPE)
    card = engine.train(arch=arch, precision=precision, cuda_graphs=graphs, **RECIPE)
    assert card.status().device.startswith("cuda")
    np.testing.assert_allclose(losses(card), losses(cpu), rtol=0.05)


def test_a_step_never_makes_the_host_wait():
    plan, corpus = make_plan(RECIPE | {"device": "cuda", "clip": 1.0})
    dataset = corpus.dataset(plan.tokenizer, plan.config.data.max_length)
    train_step = TrainStep(
        plan.new_model(dataset), dataset, plan.config, DistributedContext(RankInfo())
    )
    train_step(1, 1.0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        result = train_step(2, 1.0, by_layer=True)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert result.loss.isfinite()


@pytest.mark.parametrize(
    "variant",
    [
        {"positions": "rotary", "activation": "swiglu", "attention_scaling": False},
        {"positions": "relative", "norm": "rms", "activation": "geglu"},
        {"positions": "learned", "causal_mask": False, "accumulate": 2},
    ],
    ids=str,
)
def test_variants_learn_on_a_card_what_they_learn_on_the_cpu(variant):
    cpu = engine.train(device="cpu", precision="fp32", **RECIPE, **variant)
    card = engine.train(device="cuda", cuda_graphs=True, **RECIPE, **variant)
    np.testing.assert_allclose(losses(card), losses(cpu), rtol=0.08)


def test_a_skipped_batch_changes_nothing_on_a_card():
    plan, corpus = make_plan(RECIPE | {"device": "cuda", "weight_decay": 0.1})
    dataset = corpus.dataset(plan.tokenizer, plan.config.data.max_length)
    train_step = TrainStep(
        plan.new_model(dataset), dataset, plan.config, DistributedContext(RankInfo())
    )
    train_step(1, 1.0)
    kept = [train_step.parameters.master, *train_step.optimizer.state.values()]
    before = [tensor.clone() for tensor in kept]
    train_step.parameters.working.fill_(torch.nan)
    assert not train_step(2, 1.0).grad_norm.isfinite()
    torch.testing.assert_close(kept, before, rtol=0, atol=0)


def test_a_run_from_a_card_resumes_and_translates_on_the_cpu():
    run = engine.resume(engine.train(device="cuda", **RECIPE), steps=5, device="cpu")
    assert len(losses(run)) == 35
    assert engine.load(run).translate("I eat.").text


def test_the_reference_presets_train_on_a_card():
    for preset in ("notebook", "dlstudio-laptop"):
        assert np.isfinite(losses(engine.train(preset=preset, steps=5, dev_pairs=5))).all()
