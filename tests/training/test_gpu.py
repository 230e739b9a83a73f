import numpy as np
import pytest
import torch

import engine
from engine.fast.cuda_graphs import Graphs
from engine.runs.history import HistoryReader
from engine.training import startup
from engine.training.distributed import DistributedContext
from engine.training.plan import make_plan
from engine.training.ranks import RankInfo

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card"),
]
RECIPE = {"preset": "tiny", "steps": 30, "dropout": 0, "sampled_negatives": 0}
RECIPE |= {"lr": 0.004, "muon_lr": 0.02}


def losses(run):
    return HistoryReader(run).read().loss


def new_step(**settings):
    plan, corpus = make_plan(RECIPE | {"device": "cuda"} | settings)
    dataset = corpus.dataset(plan.tokenizer, plan.config.data.max_length)
    return startup._new_step(plan, dataset, DistributedContext(RankInfo()))


@pytest.mark.parametrize(
    "settings",
    [
        *({"arch": a, "precision": p} for a in ("fg", "preln") for p in ("auto", "fp32", "fp16")),
        {"fused_attention": False, "cuda_graphs": False},
        {"positions": "rotary", "activation": "swiglu", "attention_scaling": False},
        {"positions": "relative", "norm": "rms", "activation": "geglu"},
        {"positions": "learned", "causal_mask": False, "accumulate": 2},
    ],
    ids=str,
)
def test_a_card_learns_what_the_cpu_learns_with_every_fast_path_on(settings):
    cpu = engine.train(**RECIPE | settings | {"device": "cpu", "precision": "fp32"})
    card = engine.train(**RECIPE | settings)
    assert card.status().device.startswith("cuda")
    assert "Switched off" not in (log := card.log_file.read_text()) and "not check" not in log
    np.testing.assert_allclose(losses(card), losses(cpu), rtol=0.05)


def test_graphs_pass_the_self_check_with_dropout():
    assert not new_step(dropout=0.1, inner_dropout=0.1).notices


@pytest.mark.parametrize("graphs", [False, True])
def test_a_step_never_makes_the_host_wait(graphs):
    train_step = new_step(clip=1.0, cuda_graphs=graphs)
    for _ in range(2):  # the second is captured
        train_step(1, 1.0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        result = train_step(1, 1.0, by_layer=True)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert result.loss.isfinite()


def test_after_an_invalid_capture_the_card_still_works():
    def cannot_be_captured(x):
        return [torch.dropout(x, 0.5, True) * x[0].item()]

    graphs, x = Graphs(), torch.ones(10_000, device="cuda")
    for _ in range(3):
        assert graphs.run(cannot_be_captured, x)[0].mean().item() == pytest.approx(1, abs=0.1)
    assert graphs.failure and torch.cuda.current_stream() == torch.cuda.default_stream()
    assert new_step(dropout=0.1)(1, 1.0).loss.isfinite()


def test_a_skipped_batch_changes_nothing_on_a_card():
    train_step = new_step(weight_decay=0.1)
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
