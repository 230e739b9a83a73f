"""Every setting that departs from the paper, under both norm placements."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import engine
from engine.batching.batches import make_batch
from engine.batching.dataset import Dataset, Side
from engine.decoding.search import beam_search
from engine.model import Tokens
from engine.runs.history import HistoryReader

VARIANTS = [
    *({"positions": name} for name in ("learned", "rotary", "relative", "none")),
    *({"norm": name} for name in ("rms", "none")),
    *({"activation": name} for name in ("gelu", "silu", "swiglu", "geglu")),
    *({name: False} for name in ("residuals", "attention_scaling", "causal_mask")),
]
EACH = pytest.mark.parametrize("variant", VARIANTS, ids=lambda v: "=".join(map(str, *v.items())))
SOURCES = [[5, 6, 7, 8, 9, 2], [9, 2], [11, 12, 13, 2]]
TINY = {"preset": "tiny", "threads": 1, "device": "cpu", "precision": "fp32", "dev_pairs": 5}


def rows(*sentences):
    return Tokens.padded(sentences, torch.device("cpu"))


@EACH
def test_a_variant_is_another_model(new_model, variant):
    paper, changed = new_model(), new_model(**variant)
    changed.load_state_dict(paper.state_dict(), strict=False)
    inputs = rows(SOURCES[0]), rows([1, 20, 21])
    assert not torch.allclose(paper(*inputs), changed(*inputs), atol=1e-3)


@EACH
def test_the_cache_changes_no_translation(new_model, variant):
    model = new_model(**variant)
    cached, plain = (beam_search(model, SOURCES, 2, 8, cached=each) for each in (True, False))
    for (ours,), (theirs,) in zip(cached, plain, strict=True):
        assert ours.ids == theirs.ids and ours.score == pytest.approx(theirs.score, abs=1e-4)


@EACH
def test_packing_changes_no_output(new_model, variant):
    side = Side(np.concatenate(SOURCES).astype(np.int32), np.array(list(map(len, SOURCES))))
    model, outputs = new_model(**variant), []
    for packed in (True, False):
        batch = make_batch(Dataset(side, side), np.arange(3), packed)
        assert len(batch.source.ids) == (1 if packed else 3)
        outputs.append(model(batch.source, batch.target).flatten(0, 1)[batch.scored])
    assert_close(*outputs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("positions", ["sinusoidal", "learned", "rotary", "relative", "none"])
def test_only_a_model_without_positions_is_blind_to_word_order(new_model, positions):
    model = new_model(positions=positions)
    ahead, back = (model(rows(ids), rows([1])) for ids in ([5, 6, 7, 2], [7, 6, 5, 2]))
    assert torch.allclose(ahead, back, atol=1e-5) == (positions == "none")


@pytest.mark.parametrize(
    "variant",
    [
        {"arch": "fg", "positions": "rotary", "norm": "rms", "attention_scaling": False},
        {"positions": "relative", "activation": "swiglu", "precision": "bf16"},
        {"positions": "learned", "norm": "none", "residuals": False, "causal_mask": False},
    ],
    ids=["rotary", "relative", "learned"],
)
def test_variants_resume_exactly_and_their_maps_add_up(variant):
    recipe = TINY | variant | {"schedule": "constant", "warmup": 2, "muon_lr": 0.01, "lr": 0.003}
    straight = engine.train(steps=6, **recipe)
    resumed = engine.resume(engine.train(steps=3, **recipe), steps=3)
    assert np.array_equal(*(HistoryReader(run).read().loss for run in (straight, resumed)))

    translator = engine.load(resumed)
    xray = translator.xray(translator.translate("I want the red book.", beam=1).sentences[0])
    for layer in (layer for layers in xray.attention.values() for layer in layers):
        scores = np.einsum("hqk,hqsk->hqs", layer.query, layer.key) * layer.scale + layer.bias
        weights = torch.tensor(np.where(layer.visible, scores, -np.inf)).softmax(dim=-1)
        np.testing.assert_allclose(weights, layer.weights, atol=1e-4)


@pytest.mark.slow
def test_without_the_causal_mask_a_model_cheats_in_training_and_then_cannot_translate(trained):
    honest = trained("preln").status()
    cheat = engine.train(**TINY | {"dev_pairs": 20}, steps=400, causal_mask=False).status()
    assert cheat.dev_loss < honest.dev_loss / 2
    assert cheat.dev_bleu < honest.dev_bleu / 4
