"""Start the layers as a word-for-word translator, which a short run would be slow to find.

It relies on embeddings in which a token lies close to its translations.
"""

import torch
from torch import nn

from engine.model import Transformer
from engine.model.transformer import MultiHeadAttention

_NEIGHBOUR_GAIN = 2.0  # one head's channels must be heard over the whole of a token's own vector


@torch.no_grad()
def word_for_word_init(model: Transformer) -> None:
    config = model.config
    if not config.tie_embeddings or config.parts or config.slots:
        return

    # With tied embeddings, the token that is fed in scores itself highest, and the layers would
    # have to learn to cancel it. Turning half of the last norm's channels around does that.
    signs = torch.ones(config.d_model)
    if config.norm != "none":
        last = "decoder_norm" if config.arch == "preln" else _last_layers_norm(model)
        signs[::2] = -1
        model.get_parameter(f"{last}.weight").mul_(signs)

    # Cross-attention passes on what it looks at, turned so that it comes out as it was.
    for layer in model.decoder:
        cross = _attention(layer, "cross_attention")
        cross.output.weight.copy_(signs[:, None] * nn.init.orthogonal_(cross.value.weight).T)

    if config.positions == "relative":
        _look_at_the_next_word(model)


def _look_at_the_next_word(model: Transformer) -> None:
    """An induction head (Olsson et al. 2022), across the two languages.

    The encoder's first head starts out looking one token back, and notes what it finds there.
    The decoder looks for the source token whose note resembles the token that it has just written.
    """
    width, heads = model.config.head_width, model.config.heads
    read, note = (nn.init.orthogonal_(torch.empty(width, model.config.d_model)) for _ in range(2))
    previous = _attention(model.encoder[0], "self_attention")
    previous.value.weight[:width] = read
    previous.output.weight[:, :width] = _NEIGHBOUR_GAIN * note.T
    cross = _attention(model.decoder[0], "cross_attention")
    cross.query.weight.copy_(read.repeat(heads, 1))
    cross.key.weight.copy_(note.repeat(heads, 1))


def _last_layers_norm(model: Transformer) -> str:
    return f"decoder.{len(model.decoder) - 1}.feed_forward.norm"


def _attention(layer: nn.Module, name: str) -> MultiHeadAttention:
    attention = layer.get_submodule(f"{name}.sublayer")
    assert isinstance(attention, MultiHeadAttention)
    return attention
