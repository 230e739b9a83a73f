"""The branches for CUDA and MPS, on pretend devices, and the self-check with each path broken."""

import multiprocessing
import sys

import numpy as np
import pytest
import torch
from pretend_devices import PretendGraph, pretending

import engine
from engine.decoding import torch_backend
from engine.errors import UserError
from engine.fast.fused_attention import FusedDotProduct
from engine.model.file import ModelFile
from engine.runs.history import HistoryReader
from engine.training import startup
from engine.training import step as step_module
from engine.training.distributed import DistributedContext
from engine.training.optimizer import Optimizer
from engine.training.plan import make_plan
from engine.training.ranks import RENDEZVOUS, RankInfo
from engine.training.step import TrainStep

RECIPE = {"preset": "tiny", "dropout": 0, "sampled_negatives": 0, "dev_pairs": 3, "threads": 1}
RECIPE |= {"schedule": "constant", "lr": 0.004, "muon_lr": 0.02, "warmup": 3, "clip": 1.0}
RECIPE |= {"encoder_layers": 1, "decoder_layers": 1, "batch_tokens": 200, "max_length": 24}
RECIPE |= {"word_alignment_start": False}


def losses(run):
    return HistoryReader(run).read().loss


def new_step(world=None, **settings):
    plan, corpus = make_plan(RECIPE | {"device": "cuda", "steps": 9} | settings)
    dataset = corpus.dataset(plan.tokenizer, plan.config.data.max_length)
    return startup._new_step(plan, dataset, world or DistributedContext(RankInfo()))


def paths_of(train_step):
    hardware = train_step.hardware
    return hardware.precision, hardware.fused_attention, hardware.cuda_graphs


@pytest.fixture
def card():
    with pretending() as card:
        yield card


@pytest.fixture
def unchecked(monkeypatch):
    return lambda: monkeypatch.setattr(startup, "check_fast_paths", lambda *a: (a[2], []))


@pytest.mark.parametrize(
    "settings",
    [
        {"precision": "bf16", "arch": "fg", "positions": "relative", "accumulate": 2},
        {"precision": "fp16", "positions": "rotary", "optimizer": "adam", "bias": True},
        {"precision": "fp32", "weight_decay": 0.1, "threads": 2},
    ],
    ids=["bf16", "fp16", "fp32"],
)
def test_a_run_trains_evaluates_resumes_and_translates_on_one_device_and_no_step_waits(
    monkeypatch, settings
):
    step, seen = TrainStep.__call__, set()

    def watched(train_step, *arguments, **options):
        before, result = card.syncs, step(train_step, *arguments, **options)
        seen.add(card.syncs - before)
        return result

    with pretending() as card, monkeypatch.context() as patch:
        patch.setattr(TrainStep, "__call__", watched)
        run = engine.resume(engine.train(device="cuda", steps=4, **RECIPE | settings), steps=3)
        translator = engine.load(run, device="cuda")
        assert translator.attention(translator.translate("I eat.")).columns == ["I", "eat", "."]
        assert not torch.backends.cuda.cudnn_sdp_enabled()
    assert seen == {0} and run.status().dev_step == 7
    assert "Switched off" not in run.log_file.read_text()
    assert "Could not check" not in run.log_file.read_text()
    on_cpu = engine.train(device="cpu", steps=7, **RECIPE | settings | {"precision": "fp32"})
    np.testing.assert_allclose(losses(run), losses(on_cpu), rtol=0.02)


def test_a_batch_left_on_the_host_is_caught(card, monkeypatch):
    monkeypatch.setattr("engine.batching.batches.Batch.to", lambda batch, _: batch)
    with pytest.raises(AssertionError, match="mixes devices"):
        engine.train(device="cuda", steps=1, **RECIPE)


def test_neither_the_check_nor_graphs_change_what_a_run_with_dropout_learns(
    card, unchecked, monkeypatch
):
    replay, replays, files = PretendGraph.replay, [], []
    for graphs in (True, False):
        train_step = new_step(dropout=0.2, inner_dropout=0.1, cuda_graphs=graphs)
        assert paths_of(train_step) == ("bf16", True, graphs) and not train_step.notices
        monkeypatch.setattr(PretendGraph, "replay", lambda g: replays.append(g) or replay(g))
        results = [train_step(step, 1 / step) for step in range(1, 7)]
        files.append([results, train_step.parameters.master, train_step.state_dict()])
        unchecked()
    torch.testing.assert_close(*files, rtol=0, atol=0)
    assert len(replays) > len(set(replays)) > 0


def fail(*_, **__):
    raise RuntimeError("no kernel image is available\nAdvice that goes on and on.")


def in_half_precision(change):
    loss = step_module.batch_loss

    def changed(model, *arguments):
        half = next(model.parameters()).dtype != torch.float32
        return change(loss(model, *arguments)) if half else loss(model, *arguments)

    return step_module, "batch_loss", changed


def in_fused_attention(change):
    forward = FusedDotProduct.forward
    return FusedDotProduct, "forward", lambda module, *inputs: forward(module, *change(*inputs))


def with_nan_gradient(query, *others):
    if query.requires_grad:
        query.register_hook(lambda grad: grad * torch.nan)
    return query, *others


def with_a_fixed_seed(graph, replay=PretendGraph.replay):
    torch.default_generator.manual_seed(0)
    replay(graph)


HALF, FUSED, GRAPHS = ("fp32", True, True), ("bf16", False, True), ("bf16", True, False)
BREAKS = {
    "half fails": (in_half_precision(fail), HALF, "half precision: no kernel image is available."),
    "half overflows": (in_half_precision(lambda x: x * torch.inf), HALF, "not finite"),
    "half is wrong": (in_half_precision(lambda x: x * 1.2), HALF, "the loss was off by 20%"),
    "fused fails": (in_fused_attention(fail), FUSED, "fused attention: no kernel image"),
    "fused gives NaN": (in_fused_attention(with_nan_gradient), FUSED, "not finite"),
    "fused ignores the mask": (
        in_fused_attention(lambda query, key, value, mask: (query, key, value, mask * 0)),
        FUSED,
        "was off by",
    ),
    "a capture is invalid": (
        in_half_precision(lambda x: x * (x.item() > 0)),
        GRAPHS,
        "CUDA graphs: CUDA error: operation not permitted when stream is capturing.",
    ),
    "a replay fails": ((PretendGraph, "replay", fail), GRAPHS, "no kernel image"),
    "a replay does nothing": ((PretendGraph, "replay", lambda _: None), GRAPHS, "was off by"),
    "a replay repeats its dropout": ((PretendGraph, "replay", with_a_fixed_seed), GRAPHS, "off by"),
}


@pytest.mark.parametrize(("breaking", "left", "cause"), BREAKS.values(), ids=BREAKS)
def test_a_broken_path_alone_is_switched_off(card, monkeypatch, breaking, left, cause):
    monkeypatch.setattr(*breaking)
    train_step = new_step(dropout=0.2)
    assert paths_of(train_step) == left
    assert all(train_step(step, 1.0).grad_norm.isfinite() for step in range(1, 4))
    (notice,) = train_step.notices
    assert notice.startswith("Switched off") and cause in notice


def test_a_graph_that_has_fixed_the_rate_is_switched_off(card, monkeypatch):
    call, update, rates = TrainStep.__call__, Optimizer.step, []

    def with_a_float(optimizer, lr_factor, finite):
        update(optimizer, torch.full_like(lr_factor, rates[-1]), finite)

    monkeypatch.setattr(TrainStep, "__call__", lambda *a: rates.append(a[2]) or call(*a))
    monkeypatch.setattr(Optimizer, "step", with_a_float)
    (notice,) = new_step().notices
    assert notice.startswith("Switched off CUDA graphs: the update was off by")


def test_a_run_says_what_was_switched_off_and_finishes(card, monkeypatch):
    monkeypatch.setattr(*in_half_precision(fail))
    status = engine.train(device="cuda", steps=3, **RECIPE).status()
    assert (status.state, status.device) == ("finished", "cuda:0 fp32")
    assert status.message == "Switched off half precision: no kernel image is available."


def test_a_capture_that_fails_later_loses_no_step(card, unchecked, monkeypatch):
    unchecked()
    broken, plain = new_step(), new_step(cuda_graphs=False)
    end = PretendGraph.capture_end
    monkeypatch.setattr(PretendGraph, "capture_end", lambda graph: fail(end(graph)))
    for step in range(1, 5):
        assert broken(step, 1.0).loss == plain(step, 1.0).loss
    assert broken.parameters.master.equal(plain.parameters.master)
    assert broken.notices == ["Switched off CUDA graphs: no kernel image is available."]


def test_a_path_that_kills_the_card_is_named_with_the_setting_that_avoids_it(card, monkeypatch):
    def kill(*_):
        monkeypatch.setattr(torch, "ones", fail)
        fail()

    monkeypatch.setattr(*in_fused_attention(kill))
    with pytest.raises(UserError, match=r"fused attention left .*\n.*fused_attention=false"):
        new_step()


# A fork spares two imports of torch, and takes no lock that pytest's own threads hold.
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_all_ranks_switch_off_what_fails_on_one(monkeypatch, tmp_path):
    monkeypatch.setenv(RENDEZVOUS, (tmp_path / "meeting").as_uri())
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")

    def be_rank(rank):
        torch.set_num_threads(1)  # those that an earlier test started did not survive the fork
        world = DistributedContext.join(RankInfo(rank, 2))
        if rank:
            setattr(*in_half_precision(fail))
        with pretending():
            train_step = new_step(world)
            losses = [train_step(step, 1.0).loss.item() for step in range(1, 4)]
            weights = train_step.parameters.master.sum().item()
        (tmp_path / str(rank)).write_text(f"{paths_of(train_step)} {losses} {weights}")

    ranks = [multiprocessing.get_context("fork").Process(target=be_rank, args=[n]) for n in (0, 1)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(120)
        process.kill()
    assert (tmp_path / "0").read_text() == (tmp_path / "1").read_text()
    assert (tmp_path / "0").read_text().startswith(str(HALF))


def test_on_mps_a_run_trains_there_and_searches_its_dev_set_on_the_cpu(monkeypatch):
    search, searched = torch_backend.beam_search, set()

    def watched(model, sources, *arguments, **options):
        searched.add((len(sources), next(model.parameters()).device.type))
        return search(model, sources, *arguments, **options)

    monkeypatch.setattr(torch_backend, "beam_search", watched)
    with pretending("mps"):
        run = engine.train(device="mps", steps=3, **RECIPE | {"dev_pairs": 20})
    assert run.status().device == "mps fp32" and "off" not in run.status().message
    assert searched == {(20, "cpu"), (3, "mps")}
    assert ModelFile.load(run.weights_file("best")).metadata.dev_bleu is not None
