import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import engine
from engine.batching.batches import make_batch
from engine.config.schema import TrainingConfig
from engine.runs.history import HistoryReader
from engine.text.special_tokens import PAD, UNKNOWN
from engine.training import loss as loss_module
from engine.training.distributed import DistributedContext
from engine.training.fast_modules import Dice, FusedDotProduct, PooledDropout, ScaledDotProduct
from engine.training.loss import SlicedCrossEntropy
from engine.training.optimizer import orthogonalized
from engine.training.plan import make_plan
from engine.training.ranks import Place
from engine.training.schedule import Schedule
from engine.training.step import TrainStep


def new_learner(**settings):
    plan, corpus = make_plan(
        {"preset": "tiny", "steps": 9, "threads": 1, "device": "cpu", "precision": "fp32"}
        | settings
    )
    dataset = corpus.dataset(plan.tokenizer, plan.config.data.max_length)
    return TrainStep(
        plan.new_model(dataset), dataset, plan.config, DistributedContext(Place())
    ), plan


def test_sliced_loss_has_torchs_value_and_gradients(monkeypatch):
    monkeypatch.setitem(loss_module._LOGITS_AT_ONCE, "cpu", 1)
    torch.manual_seed(0)
    inputs = [torch.randn(*shape, requires_grad=True) for shape in [(600, 8), (30, 8), (30,)]]
    labels = torch.randint(30, (600,))
    ours = SlicedCrossEntropy.apply(*inputs, labels, labels != PAD, 0.1)
    plain, smoothed = (
        nn.functional.cross_entropy(
            nn.functional.linear(*inputs),
            labels,
            ignore_index=PAD,
            reduction="sum",
            label_smoothing=each,
        )
        for each in (0.0, 0.1)
    )
    assert_close(ours, plain)
    assert_close(
        torch.autograd.grad(ours / 600, inputs), torch.autograd.grad(smoothed / 600, inputs)
    )


@pytest.mark.parametrize("shape", [(3, 16, 48), (3, 48, 16)])
def test_muon_evens_out_the_singular_values_and_keeps_the_directions(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 1e-4
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalized(matrices) - left @ right, ord=2).max() < 0.15


@pytest.mark.parametrize("sharing", [{"accumulate": 3}, {"threads": 2}])
def test_sharing_out_a_batch_does_not_change_its_gradient(sharing):
    gradients = []
    for settings in ({}, sharing):
        learner, _ = new_learner(dropout=0, **settings)
        learner.step(1, 1.0)
        gradients.append(learner.weights.gradient)
    assert_close(*gradients, atol=1e-5, rtol=1e-3)


def test_clipping_caps_the_gradient_and_reports_the_true_norm():
    learner, _ = new_learner(clip=0.01)
    assert learner.step(1, 1.0).grad_norm > 0.1
    assert learner.weights.gradient.norm().item() == pytest.approx(0.01, rel=1e-3)


def test_a_shortlists_loss_is_close_to_the_whole_vocabularys():
    losses = [new_learner(sampled_negatives=n)[0].step(1, 1.0).loss.item() for n in (0, 200)]
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.03)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_follows_fp32_and_keeps_fp32_masters(precision):
    half, full = (new_learner(precision=each)[0] for each in (precision, "fp32"))
    for step in range(1, 4):
        assert half.step(step, 0.3).loss.item() == pytest.approx(
            full.step(step, 0.3).loss.item(), rel=0.02
        )
    assert half.weights.master.dtype == torch.float32 != next(half.model.parameters()).dtype


def test_the_aligned_start_learns_faster_than_a_random_one():
    def loss_after_a_while(aligned):
        learner, _ = new_learner(word_alignment_start=aligned)
        return np.mean([learner.step(step, 0.5).loss.item() for step in range(1, 81)][-20:])

    assert loss_after_a_while(True) < loss_after_a_while(False) - 0.1


def test_pooled_dropout_drops_its_share_afresh_and_keeps_the_mean():
    dropout, x = PooledDropout(0.25, Dice()), torch.ones(3_000_000)
    first, second = dropout(x), dropout(x)
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.005)
    assert first.mean().item() == pytest.approx(1, abs=0.005) and not first.equal(second)
    assert dropout.eval()(x) is x


def test_word_dropout_hides_its_share_of_the_inputs_but_no_mark_and_no_label():
    batch = make_batch(new_learner()[0].dataset, np.arange(1000))
    gapped = batch.with_words_hidden(0.2, np.random.default_rng(0))
    assert gapped.labels.equal(batch.labels)
    for before, after in zip(batch[:2], gapped[:2], strict=True):
        changed, words = before.ids != after.ids, before.ids > UNKNOWN
        assert (after.ids[changed] == UNKNOWN).all() and words[changed].all()
        assert (changed.sum() / words.sum()).item() == pytest.approx(0.2, abs=0.02)


def test_fused_attention_equals_the_written_out_one():
    config = new_learner()[1].config.model
    query, key, value = torch.randn(3, 2, 2, 5, 8).unbind()
    mask = torch.full((5, 5), -1e30).triu(1)
    fused, plain = (
        kind(config)(query, key, value, mask)[0] for kind in (FusedDotProduct, ScaledDotProduct)
    )
    assert_close(fused, plain)


def test_noam_is_the_papers_formula():
    d, warmup = 64, 4000
    schedule = Schedule(TrainingConfig(schedule="noam", warmup=warmup, steps=9), 1)
    peak = engine.resolve({"preset": "dlstudio-laptop", "arch": "fg"})["lr"]
    for step in (1, 100, 4000, 20_000):
        expected = 2 * d**-0.5 * min(step**-0.5, step * warmup**-1.5)
        assert peak * schedule.rate_factor(step, 0) == pytest.approx(expected)


def test_a_budget_of_minutes_warms_up_and_ends_annealed():
    run = engine.train(preset="tiny", minutes=0.05, warmup=3, threads=1)
    rates = HistoryReader(run).read().lr
    assert np.argmax(rates) == 2 and rates[-1] < rates.max() / 3
    assert run.status().state == "finished" and run.status().dev_step == len(rates)


def test_adam_alone_equals_torchs_optimizer():
    learner, _ = new_learner(optimizer="adam", lr=0.01, weight_decay=0)
    copy = learner.weights.master.clone()
    theirs = torch.optim.Adam([copy], lr=0.005, betas=(0.9, 0.98))
    for step in range(1, 4):
        learner.step(step, 0.5)
        copy.grad = learner.weights.gradient.clone()
        theirs.step()
    assert_close(learner.weights.master, copy)
