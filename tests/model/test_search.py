import pytest
import torch
from torch.testing import assert_close

from engine.decoding import incremental, search
from engine.decoding.search import _top_tokens, beam_search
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


def test_encoding_in_groups_does_not_change_a_translation(model, monkeypatch):
    together = beam_search(model, SOURCES, 4, 12)
    monkeypatch.setitem(incremental._ENCODED_AT_ONCE, "cpu", 3)
    assert ids_of(beam_search(model, SOURCES, 4, 12)) == ids_of(together)


def test_hopeless_hypotheses_are_not_computed(model, monkeypatch):
    model.output.weight.data *= 10  # sure of itself, as a trained model is
    rows = []
    model.decoder_norm.register_forward_hook(lambda _module, _inputs, x: rows.append(len(x)))
    beam_search(model, SOURCES, 4, 12)
    pruned, rows[:] = sum(rows), []
    monkeypatch.setattr(search, "HOPELESS", torch.inf)
    beam_search(model, SOURCES, 4, 12)
    assert pruned < sum(rows)


def test_a_model_that_overflows_still_answers_every_sentence(model):
    model.output.weight.data[7] = torch.nan
    assert [len(beam) for beam in beam_search(model, SOURCES, 4, 12)] == [1] * len(SOURCES)


def test_greedy_search_takes_the_likeliest_token_each_time(model):
    for source, [best] in zip(SOURCES, beam_search(model, SOURCES, 1, 12), strict=True):
        log_probs = teacher_forced(model, source, best.ids)
        log_probs[0, END] = -torch.inf
        assert (log_probs[:, END:].argmax(-1) + END).tolist() == best.ids


def test_a_beam_is_distinct_ranked_and_truly_scored(model):
    for source, beam in zip(SOURCES, beam_search(model, SOURCES, 4, 12, n_best=True), strict=True):
        assert len({tuple(hypothesis.ids) for hypothesis in beam}) == 4
        assert sorted(beam, key=lambda hypothesis: -hypothesis.score) == beam
        for ids, score in beam:
            expected = teacher_forced(model, source, ids)[range(len(ids)), ids].mean()
            assert score == pytest.approx(expected.item(), abs=1e-4)


def test_a_model_that_never_ends_stops_at_the_cap(model):
    model.output.bias.data[END] = -100
    found = beam_search(model, SOURCES[:2], 2, 20)
    assert [len(beam[0].ids) for beam in found] == [20, 14]


def test_a_forced_prefix_is_kept(model):
    [beam] = beam_search(model, SOURCES[:1], 3, 12, n_best=True, prefix=[40, 41])
    assert [hypothesis.ids[:2] for hypothesis in beam] == [[40, 41]] * 3


def test_the_quick_top_tokens_are_torchs():
    log_probs = torch.randn(60, 640, generator=torch.Generator().manual_seed(0))
    assert_close(_top_tokens(log_probs, 4), tuple(log_probs.topk(4)))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("capability", ["AVX2", "AVX512"])
def test_a_lean_model_finds_the_same_beams(model, monkeypatch, capability):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    monkeypatch.setattr(inference, "_LARGE_PRODUCT", 0)
    whole = beam_search(model, SOURCES, 3, 12, n_best=True)
    trimmed = beam_search(inference.for_inference(model), SOURCES, 3, 12, n_best=True)
    assert ids_of(trimmed) == ids_of(whole)
    assert [h.score for h in trimmed[0]] == pytest.approx([h.score for h in whole[0]], abs=1e-5)
