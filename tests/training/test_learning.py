import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

import engine
from engine.batching.batches import make_batch
from engine.config.schema import TrainingConfig
from engine.fast import chunked_loss
from engine.fast.fused_attention import FusedDotProduct
from engine.fast.pooled_dropout import DropoutRng, PooledDropout
from engine.fast.sampled_softmax import VocabularySampler
from engine.model import Tokens
from engine.model.transformer import ScaledDotProduct
from engine.runs.history import HistoryReader
from engine.text.special_tokens import PAD, UNKNOWN
from engine.training.distributed import DistributedContext
from engine.training.loss import batch_loss
from engine.training.optimizer import orthogonalized
from engine.training.plan import make_plan
from engine.training.ranks import RankInfo
from engine.training.schedule import Schedule
from engine.training.step import TrainStep


def new_step(**settings):
    plan, corpus = make_plan(
        {"preset": "tiny", "steps": 9, "threads": 1, "device": "cpu", "precision": "fp32"}
        | settings
    )
    dataset = corpus.dataset(plan.tokenizer, plan.config.data.max_length)
    return TrainStep(
        plan.new_model(dataset), dataset, plan.config, DistributedContext(RankInfo())
    ), plan


def test_chunked_loss_has_torchs_value_and_gradients(monkeypatch):
    monkeypatch.setitem(chunked_loss._LOGITS_AT_ONCE, "cpu", 1)
    torch.manual_seed(0)
    inputs = [torch.randn(*shape, requires_grad=True) for shape in [(600, 8), (30, 8), (30,)]]
    labels = torch.randint(30, (600,))
    ours = chunked_loss.linear_cross_entropy(*inputs, labels, labels != PAD, 0.1)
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


@pytest.mark.parametrize("sharing", [{"accumulate": 3}, {"threads": 2}, {"threads": 3}])
def test_sharing_out_a_batch_does_not_change_its_gradient(sharing):
    gradients = []
    for settings in ({}, sharing):
        train_step, _ = new_step(dropout=0, **settings)
        train_step(1, 1.0)
        gradients.append(train_step.parameters.grad)
    assert_close(*gradients, atol=1e-5, rtol=1e-3)


def test_clipping_caps_the_gradient_and_reports_the_true_norm():
    train_step, _ = new_step(clip=0.01)
    assert train_step(1, 1.0).grad_norm > 0.1
    assert train_step.parameters.grad.norm().item() == pytest.approx(0.01, rel=1e-3)


def test_a_samples_loss_is_close_to_the_whole_vocabularys():
    steps = [new_step(sampled_negatives=n)[0] for n in (0, 200)]
    losses = [sum(step(number, 0.0).loss.item() for number in range(1, 10)) for step in steps]
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.015)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_follows_fp32_and_keeps_fp32_masters(precision):
    half, full = (new_step(precision=each)[0] for each in (precision, "fp32"))
    for step in range(1, 4):
        assert half(step, 0.3).loss.item() == pytest.approx(full(step, 0.3).loss.item(), rel=0.02)
    assert half.parameters.master.dtype == torch.float32 != half.parameters.working.dtype


def test_the_aligned_start_learns_faster_than_a_random_one():
    def loss_after_a_while(aligned):
        train_step, _ = new_step(word_alignment_start=aligned)
        return np.mean([train_step(step, 0.5).loss.item() for step in range(1, 81)][-20:])

    assert loss_after_a_while(True) < loss_after_a_while(False) - 0.1


@pytest.mark.parametrize("arch", ["fg", "preln"])
def test_an_untrained_model_does_not_predict_the_token_that_it_is_fed(arch):
    def share_of_echoes(aligned):
        train_step, _ = new_step(arch=arch, d_model=64, word_alignment_start=aligned)
        model, batch = train_step.model.eval(), make_batch(train_step.dataset, np.arange(50))
        echoes = model.logits(model(batch.source, batch.target)).argmax(-1) == batch.target.ids
        return echoes[batch.target.ids != PAD].float().mean()

    assert share_of_echoes(True) < 0.2 and share_of_echoes(False) > 0.8


def test_an_untrained_decoder_looks_at_the_token_after_the_one_that_it_is_fed():
    train_step, _ = new_step(positions="relative", d_model=128, encoder_layers=1)
    model, maps = train_step.model.eval(), []
    attend = model.decoder[0].cross_attention.sublayer.attend
    attend.register_forward_hook(lambda _module, _inputs, output: maps.append(output[1]))
    ids = np.random.default_rng(0).choice(np.arange(50, model.sizes.source), (20, 8), replace=False)
    sentences = Tokens.padded(ids.tolist(), torch.device("cpu"))
    model(sentences, sentences)
    looked_at = maps[0].mean(dim=1).argmax(-1)[:, :-1]
    assert (looked_at == torch.arange(1, 8)).float().mean() > 0.8


def test_pooled_dropout_drops_its_share_afresh_and_keeps_the_mean():
    dropout, x = PooledDropout(0.25, DropoutRng()), torch.ones(3_000_000)
    first, second = dropout(x), dropout(x)
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.005)
    assert first.mean().item() == pytest.approx(1, abs=0.005) and not first.equal(second)
    assert dropout.eval()(x) is x


def test_word_dropout_hides_its_share_of_the_inputs_but_no_mark_and_no_label():
    batch = make_batch(new_step()[0].dataset, np.arange(1000))
    gapped = batch.with_word_dropout(0.2, np.random.default_rng(0))
    assert gapped.labels.equal(batch.labels)
    for before, after in zip(batch[:2], gapped[:2], strict=True):
        changed, words = before.ids != after.ids, before.ids > UNKNOWN
        assert (after.ids[changed] == UNKNOWN).all() and words[changed].all()
        assert (changed.sum() / words.sum()).item() == pytest.approx(0.2, abs=0.02)


def test_fused_attention_equals_the_written_out_one():
    config = new_step()[1].config.model
    query, key, value = torch.randn(3, 2, 2, 5, 16).unbind()
    mask = torch.full((5, 5), -1e30).triu(1)
    plain = ScaledDotProduct(config)
    assert_close(
        FusedDotProduct(plain)(query, key, value, mask)[0], plain(query, key, value, mask)[0]
    )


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


@pytest.mark.parametrize("optimizer", ["muon", "adam"])
@pytest.mark.parametrize("arch", ["fg", "preln"])
def test_a_step_with_every_trick_equals_a_plain_loop(monkeypatch, arch, optimizer):
    """Packing, flat parameters, the chunked loss, replicas, accumulation and fused attention.

    Pooled dropout and the sampled softmax are random, so they are tested by their means.
    """
    monkeypatch.setitem(chunked_loss._LOGITS_AT_ONCE, "cpu", 1)
    # torch's Muon has other polynomials, and is always in bf16. Ours are checked against the SVD.
    monkeypatch.setattr(
        "torch.optim._muon._zeropower_via_newtonschulz", lambda g, *_: orthogonalized(g[None])[0]
    )
    recipe = {"dropout": 0, "clip": 0.5, "weight_decay": 0.1, "epsilon": 1e-5, "batch_tokens": 1200}
    fast, plan = new_step(arch=arch, optimizer=optimizer, threads=2, accumulate=2, **recipe)
    model, config = copy.deepcopy(fast.model), plan.config.training
    for module in list(fast.model.modules()):
        if hasattr(module, "attend"):
            module.attend = FusedDotProduct(module.attend)

    matrices = [
        p for p in (*model.encoder.parameters(), *model.decoder.parameters()) if p.ndim == 2
    ]
    others = [p for p in model.parameters() if all(p is not matrix for matrix in matrices)]
    adam = {"lr": config.lr, "betas": (config.beta1, config.beta2), "eps": config.epsilon}
    optimizers = [
        torch.optim.Adam(others, **adam),
        torch.optim.Muon(matrices, config.muon_lr, config.weight_decay, config.muon_momentum)
        if optimizer == "muon"
        else torch.optim.AdamW(matrices, weight_decay=config.weight_decay, **adam),
    ]
    for step in range(1, 4):
        batch = make_batch(fast.dataset, fast.order.pairs(step), packed=False)
        logits = model.logits(model(batch.source, batch.target)).flatten(0, 1)[batch.scored]
        model.zero_grad()
        cross_entropy(logits, batch.labels, label_smoothing=config.label_smoothing).backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), config.clip)
        for each in optimizers:
            each.step()

        result = fast(step, 1.0)
        assert_close(result.loss, cross_entropy(logits, batch.labels), rtol=1e-4, atol=0)
        assert_close(result.grad_norm, norm, rtol=1e-3, atol=0)
    assert_close(fast.model.state_dict(), model.state_dict(), rtol=0, atol=2e-4)


def test_under_a_sampled_softmax_smoothing_is_spread_over_the_whole_vocabulary():
    train_step, _ = new_step(dropout=0, word_alignment_start=False)
    model, dataset, pairs = train_step.model, train_step.dataset, np.arange(5)
    batch, table = make_batch(dataset, pairs), model.target_embedding.table.weight

    def pull_of_smoothing(sample):
        """On each token's row. The batch's own tokens also learn as inputs, so they are cut."""
        on, off = (
            torch.autograd.grad(batch_loss(model, batch, s, sample), table)[0] for s in (0.5, 0)
        )
        return (
            (on - off).norm(dim=1).index_fill(0, torch.cat([t.ids.flatten() for t in batch[:2]]), 0)
        )

    sampler, random = VocabularySampler(dataset.target, len(table), 100), np.random.default_rng(0)
    mean = (
        sum(pull_of_smoothing(sampler.draw(batch.labels.numpy(), [], random)) for _ in range(60))
        / 60
    )
    rare = np.bincount(dataset.target.ids, minlength=len(table)) == 0
    whole = pull_of_smoothing(None)
    assert mean[rare].sum().item() == pytest.approx(whole[rare].sum().item(), rel=0.1)


@pytest.mark.parametrize("optimizer", ["muon", "adam"])
def test_a_skipped_batch_changes_neither_the_weights_nor_the_optimizer(optimizer):
    train_step, _ = new_step(optimizer=optimizer, weight_decay=0.1, precision="bf16", clip=1)
    train_step(1, 1.0)
    kept = [train_step.parameters.master, *train_step.optimizer.state.values()]
    before = [tensor.clone() for tensor in kept]
    train_step.parameters.working[-1] = train_step.parameters.working[0] = torch.nan
    assert not train_step(2, 1.0).grad_norm.isfinite()
    assert_close(kept, before, rtol=0, atol=0)


def test_choosing_a_precision_needs_no_onednn(monkeypatch):
    monkeypatch.setattr(torch.ops, "mkldnn", None, raising=False)  # as on Apple Silicon
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    assert engine.resolve({"preset": "tiny", "device": "cpu"})["precision"] in ("fp32", "bf16")
