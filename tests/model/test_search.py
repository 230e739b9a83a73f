import copy

import pytest
import torch
from safetensors.torch import save_model
from torch.testing import assert_close

import engine
from engine.decoding import incremental, search
from engine.decoding.search import beam_search
from engine.fast import inference
from engine.model import Tokens
from engine.text.special_tokens import END, START

SOURCES = [[5, 6, 7, 8, 9, 2], [10, 2], [11, 12, 13, 2], [30, 31, 2]]


@pytest.fixture
def model(new_model):
    """Untied, so that it does not just repeat itself, and inclined to end its sentences."""
    model = new_model(tie_embeddings=False, bias=True)
    model.output.bias.data[END] += 1
    return model


def teacher_forced(model, source, ids):
    cpu = torch.device("cpu")
    x = model(Tokens.padded([source], cpu), Tokens.padded([[START, *ids[:-1]]], cpu))
    return model.logits(x[0]).log_softmax(-1).detach()


def ids_of(found):
    return [[hypothesis.ids for hypothesis in beam] for beam in found]


@pytest.mark.parametrize("beam", [1, 4])
def test_cached_decoding_equals_uncached(model, beam):
    cached, plain = (
        beam_search(model, SOURCES, beam, 12, n_best=True, cached=each) for each in (True, False)
    )
    assert ids_of(cached) == ids_of(plain)


@pytest.mark.parametrize("beam", [1, 4])
def test_batch_company_does_not_change_a_translation(model, beam):
    alone = [beam_search(model, [source], beam, 30)[0] for source in SOURCES]
    assert ids_of(beam_search(model, SOURCES, beam, 30)) == ids_of(alone)


@pytest.mark.parametrize("beam", [2, 4])
@pytest.mark.parametrize("positions", ["sinusoidal", "rotary", "relative"])
def test_sharing_the_sources_keys_finds_the_same(new_model, monkeypatch, beam, positions):
    model = new_model(tie_embeddings=False, positions=positions)
    model.output.weight.data *= 3  # so that beams narrow and widen
    plain = beam_search(model, SOURCES, beam, 40)
    monkeypatch.setattr(incremental, "_LARGE_BATCH", 0)
    shared = beam_search(model, SOURCES, beam, 40)
    assert ids_of(shared) == ids_of(plain)
    assert [h.score for [h] in shared] == pytest.approx([h.score for [h] in plain], abs=1e-5)


def test_hooks_and_swapped_attention_work_in_a_large_batch(model, monkeypatch):
    class Fused(torch.nn.Module):
        def forward(self, *inputs):
            return torch.nn.functional.scaled_dot_product_attention(*inputs), None

    plain, attention = beam_search(model, SOURCES, 4, 12), model.decoder[0].cross_attention.sublayer
    monkeypatch.setattr(incremental, "_LARGE_BATCH", 0)
    rows = []
    attention.attend.register_forward_pre_hook(lambda _, x: rows.append([t.shape[0] for t in x]))
    beam_search(model, SOURCES, 4, 12)
    assert {len(set(each)) for each in rows} == {1}
    attention.attend = Fused()
    assert ids_of(beam_search(model, SOURCES, 4, 12)) == ids_of(plain)


def test_encoding_in_groups_does_not_change_a_translation(model, monkeypatch):
    together = beam_search(model, SOURCES, 4, 12)
    monkeypatch.setattr(inference, "_ENCODED_AT_ONCE", 3)
    assert ids_of(beam_search(model, SOURCES, 4, 12)) == ids_of(together)


def test_pruned_hypotheses_are_not_computed(model, monkeypatch):
    model.output.weight.data *= 10  # sure of itself, as a trained model is
    rows = []
    model.decoder_norm.register_forward_hook(lambda _module, _inputs, x: rows.append(len(x)))
    beam_search(model, SOURCES, 4, 12)
    pruned, rows[:] = sum(rows), []
    monkeypatch.setattr(search, "PRUNE_MARGIN", torch.inf)
    beam_search(model, SOURCES, 4, 12)
    assert pruned < sum(rows)


def test_a_model_that_overflows_still_answers_every_sentence(model):
    model.output.weight.data[7] = torch.nan
    assert [len(beam) for beam in beam_search(model, SOURCES, 4, 12)] == [1] * len(SOURCES)


def test_greedy_search_takes_the_likeliest_token_each_time(model, monkeypatch):
    monkeypatch.setattr(search.LoopBlocker, "block", lambda *_: None)  # see test_loops.py
    for source, [best] in zip(SOURCES, beam_search(model, SOURCES, 1, 12), strict=True):
        log_probs = teacher_forced(model, source, best.ids)
        log_probs[0, END] = -torch.inf
        assert (log_probs[:, END:].argmax(-1) + END).tolist() == best.ids


def test_a_beam_is_distinct_ranked_and_truly_scored(model):
    for source, beam in zip(SOURCES, beam_search(model, SOURCES, 4, 12, n_best=True), strict=True):
        assert len({tuple(hypothesis.ids) for hypothesis in beam}) == 4
        assert sorted(beam, key=lambda each: (each.ids[-1] != END, -each.score)) == beam
        for ids, score in beam:
            expected = teacher_forced(model, source, ids)[range(len(ids)), ids].mean()
            assert score == pytest.approx(expected.item(), abs=1e-4)


def test_a_model_that_never_ends_stops_at_the_cap(model):
    model.output.weight.data.zero_()  # it babbles
    model.output.bias.data[END] = -100
    found = beam_search(model, SOURCES[:2], 2, 20)
    assert [len(beam[0].ids) for beam in found] == [20, 14]


def test_a_forced_prefix_is_kept(model):
    [beam] = beam_search(model, SOURCES[:1], 3, 12, n_best=True, prefix=[40, 41])
    assert [hypothesis.ids[:2] for hypothesis in beam] == [[40, 41]] * 3


def test_an_interrupted_search_shows_the_beam_as_it_stands(model):
    for beam in beam_search(model, SOURCES, 32, 12, n_best=True, steps=2):
        assert {len(hypothesis.ids) for hypothesis in beam} == {2}
        assert sorted(beam, key=lambda hypothesis: -hypothesis.score) == beam


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="needs MKL")
@pytest.mark.parametrize("tied", [False, True])
def test_an_output_map_stored_by_columns_finds_the_same_beams(new_model, monkeypatch, tied):
    monkeypatch.setattr(inference, "_HAS_WIDE_ONEDNN", False)
    model = new_model(tie_embeddings=tied)
    plain = beam_search(model, SOURCES, 3, 12, n_best=True)
    inference.store_output_by_columns(model)
    assert model.output_map()[0].stride(0) == 1
    assert ids_of(beam_search(model, SOURCES, 3, 12, n_best=True)) == ids_of(plain)


@pytest.fixture
def onednn(monkeypatch):
    """Sends every product, however small, the fast way."""
    if not torch.backends.mkldnn.is_available():
        pytest.skip("needs oneDNN")
    return lambda: [
        monkeypatch.setattr(inference, "_HAS_WIDE_ONEDNN", True),
        monkeypatch.setattr(inference, "_LARGE_PRODUCT", 0),
    ]


def test_fast_products_find_the_same_beams(model, onednn):
    plain = beam_search(model, SOURCES * 3, 3, 12, n_best=True)
    onednn()
    with torch.profiler.profile() as profile:
        fast = beam_search(model, SOURCES * 3, 3, 12, n_best=True)
    assert "aten::mkldnn_linear" in {event.name for event in profile.events()}
    assert ids_of(fast) == ids_of(plain)
    assert [h.score for h in fast[0]] == pytest.approx([h.score for h in plain[0]], abs=1e-5)


@pytest.mark.parametrize("rows", [1, 4, 33])
@pytest.mark.parametrize("bias", [False, True])
def test_a_fast_wide_product_is_torchs(onednn, rows, bias):
    onednn()
    linear, x = torch.nn.Linear(512, 24, bias), torch.randn(rows, 1, 512)
    with torch.inference_mode(), inference.fast_linear(x, 24):
        fast = linear(x)
    assert_close(fast, linear(x))


def test_fast_products_leave_a_model_in_another_precision_alone(model, onednn):
    plain = beam_search(model.bfloat16(), SOURCES, 3, 12)
    onednn()
    assert beam_search(model, SOURCES, 3, 12) == plain


LINES = ["I want the red book.", "Where is the station?"]


@pytest.fixture
def bundled(onednn):
    onednn()
    return engine.load()


def texts(translator):
    return [translation.text for translation in translator.translate_many(LINES)]


def zero_under_no_grad(block):
    with torch.no_grad():
        block.output.weight.zero_()


EDITS = {
    "under no_grad": zero_under_no_grad,
    "through data": lambda block: block.output.weight.data.zero_(),
    "new data": lambda block: setattr(block.output.weight, "data", block.output.weight.data * 0),
    "state dict": lambda block: block.load_state_dict(
        {name: tensor * 0 for name, tensor in block.state_dict().items()}
    ),
    "new module": lambda block: setattr(block, "output", torch.nn.Dropout(1.0)),
    "hook": lambda block: block.output.register_forward_hook(lambda _module, _inputs, x: x * 0),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_to_a_loaded_model_takes_effect_at_once(bundled, edit):
    before = texts(bundled)
    copied = copy.deepcopy(bundled.model)
    for layer in bundled.model.decoder:
        EDITS[edit](layer.cross_attention.sublayer)
    assert not set(texts(bundled)) & set(before)
    bundled.model = copied
    assert texts(bundled) == before


def test_a_loaded_model_saves_converts_and_trains(bundled, tmp_path):
    before, model = texts(bundled), bundled.model
    save_model(model, tmp_path / "weights.safetensors")
    assert all(tensor.is_contiguous() for tensor in model.state_dict().values())
    model.to(torch.bfloat16)
    assert texts(bundled) == before
    tokens = Tokens.padded(SOURCES, torch.device("cpu"))
    model.float().train()
    assert not torch.equal(model(tokens, tokens), model(tokens, tokens))  # dropout is back
    model.logits(model(tokens, tokens)).square().mean().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
