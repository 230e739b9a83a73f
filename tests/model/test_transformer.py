import math

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from engine.config.presets import with_preset
from engine.config.schema import Config
from engine.model import Tokens, VocabularySizes, count_parameters
from engine.model.tokens import causal_mask, sentence_mask
from engine.model.transformer import positional_encoding

KINDS = pytest.mark.parametrize("slots", [None, 10], ids=["per-token", "sentence-wide"])


def rows(*sentences):
    return Tokens.padded(sentences, torch.device("cpu"))


@KINDS
def test_decoder_cannot_see_the_future(new_model, slots):
    model, source = new_model(slots=slots), rows([5, 6, 7, 2])
    target = [1, 10, 11, 12, 13, 14]
    expected = model(source, rows(target))
    for changed in range(1, len(target)):
        found = model(source, rows([*target[:changed], 40, *target[changed + 1 :]]))
        assert_close(found[:, :changed], expected[:, :changed])
        assert not torch.allclose(found[:, changed], expected[:, changed])


@KINDS
def test_batch_company_and_padding_do_not_change_an_output(new_model, slots):
    model = new_model(slots=slots)
    alone = model(rows([5, 6, 2]), rows([1, 10]))
    together = model(rows([9, 8, 7, 6, 5, 2], [5, 6, 2]), rows([1, 20, 21, 22], [1, 10]))
    assert_close(together[1:, :2], alone)


def test_sentences_packed_in_one_row_do_not_see_each_other(new_model):
    def row(ids, positions, sentences):
        return Tokens(*(torch.tensor([each]) for each in (ids, positions, sentences)))

    model = new_model()
    source = row([9, 8, 2, 5, 2, 0], [0, 1, 2, 0, 1, 0], [1, 1, 1, 2, 2, 0])
    packed = model(source, row([1, 20, 1, 10, 11], [0, 1, 0, 1, 2], [1, 1, 2, 2, 2]))
    assert_close(packed[:, :2], model(rows([9, 8, 2]), rows([1, 20])))
    assert_close(packed[:, 2:], model(rows([5, 2]), rows([1, 10, 11])))


def test_no_row_of_a_mask_is_wholly_hidden():
    """Fused kernels give NaN gradients for such a row."""
    source, target = rows([5, 6, 2], [5, 7, 2]), rows([1, 8, 9], [1])
    for mask in (sentence_mask(target, source, torch.float32), causal_mask(target, torch.float32)):
        assert (mask == 0).any(dim=-1).all()


def as_torch_layer(kind, ours, attentions, arch):
    theirs = kind(16, 4, 32, dropout=0, batch_first=True, norm_first=arch == "preln")
    for name, residual in attentions.items():
        attention, own = getattr(theirs, name), residual.sublayer
        maps = own.query, own.key, own.value
        attention.in_proj_weight.data = torch.cat([each.weight for each in maps])
        attention.in_proj_bias.data = torch.cat([each.bias for each in maps])
        attention.out_proj.load_state_dict(own.output.state_dict())
    theirs.linear1 = ours.feed_forward.sublayer.expand
    theirs.linear2 = ours.feed_forward.sublayer.contract
    for number, residual in enumerate([*attentions.values(), ours.feed_forward], start=1):
        nn.init.normal_(residual.norm.weight)
        setattr(theirs, f"norm{number}", residual.norm)
    return theirs


def test_encoder_layer_equals_torchs_own(new_model, arch):
    ours = new_model(bias=True).encoder[0]
    theirs = as_torch_layer(
        nn.TransformerEncoderLayer, ours, {"self_attn": ours.self_attention}, arch
    )
    source, x = rows([5, 6, 7, 2], [5, 2]), torch.randn(2, 4, 16)
    real = source.ids != 0
    found = ours(x, sentence_mask(source, source, x.dtype))
    assert_close(found[real], theirs(x, src_key_padding_mask=~real)[real])


def test_decoder_layer_equals_torchs_own(new_model, arch):
    ours = new_model(bias=True).decoder[0]
    attentions = {"self_attn": ours.self_attention, "multihead_attn": ours.cross_attention}
    theirs = as_torch_layer(nn.TransformerDecoderLayer, ours, attentions, arch)
    source, target = rows([5, 6, 7, 2], [5, 2]), rows([1, 8, 9], [1, 9, 8])
    x, memory = torch.randn(2, 3, 16), torch.randn(2, 4, 16)
    found = ours(
        x, memory, causal_mask(target, x.dtype), sentence_mask(target, source, x.dtype), None
    )
    future = nn.Transformer.generate_square_subsequent_mask(3).bool()
    assert_close(found, theirs(x, memory, future, memory_key_padding_mask=source.ids == 0))


def test_positions_are_the_papers_sines_and_cosines():
    signal = positional_encoding(20, 8)
    angle = 7 / 10_000 ** (4 / 8)
    assert signal[7, 4:6].tolist() == pytest.approx([math.sin(angle), math.cos(angle)], abs=1e-6)


def parameters(preset, source, target, **settings):
    config = Config.of(with_preset({"preset": preset, **settings}))
    return count_parameters(config.model, VocabularySizes(source, target))


@pytest.mark.parametrize(
    ("preset", "d", "encoder", "decoder"),
    [("dlstudio-laptop", 64, 4_513_792, 7_165_183), ("dlstudio", 256, 124_583_936, 149_886_015)],
)
def test_dlstudio_has_the_originals_parameters(preset, d, encoder, decoder, arch):
    embeddings, last_norms = (11_258 + 21_823) * d, 4 * d if arch == "preln" else 0
    found = parameters(preset, 11_258, 21_823, arch=arch)
    assert found == encoder + decoder + embeddings + last_norms


def test_notebook_has_the_originals_parameters():
    assert parameters("notebook", 7855, 5893) == 8_987_653


@pytest.mark.parametrize(("preset", "millions"), [("quick", 1.5), ("small", 5)])
def test_presets_are_the_size_they_claim(preset, millions):
    assert parameters(preset, 4000, 4000) == pytest.approx(millions * 1e6, rel=0.05)
