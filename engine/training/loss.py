"""What training minimises: cross-entropy with label smoothing (Vaswani et al. 2017, 5.4)."""

from torch import Tensor, nn

from engine.batching.batches import Batch
from engine.fast.chunked_loss import linear_cross_entropy
from engine.fast.sampled_softmax import VocabularySample
from engine.model import Transformer
from engine.text.special_tokens import PAD


def batch_loss(
    model: Transformer, batch: Batch, smoothing: float, sample: VocabularySample | None = None
) -> Tensor:
    """Summed over the target tokens. Smoothing shapes the gradient, but is left out of the value,
    so that the curves of different recipes can be compared.
    """
    x = model(batch.source, batch.target)  # (B, T, D)
    x = x.flatten(0, 1).index_select(0, batch.scored)  # (N, D)
    if own_loss := getattr(model, "training_loss", None):  # from the user's own parts
        logits, labels = model.logits(x[batch.labels != PAD]), batch.labels[batch.labels != PAD]
        loss = own_loss(logits, labels, smoothing)
        plain = nn.functional.cross_entropy(logits.detach().float(), labels, reduction="sum")
        return plain + (loss - loss.detach())  # the value of one, and the gradient of the other
    weight, bias = model.output_map()
    labels, spread = batch.labels, None
    if sample is not None:
        weight, bias, labels, spread = sample.narrowed(weight, bias, labels)
    return linear_cross_entropy(x, weight, bias, labels, batch.labels != PAD, smoothing, spread)
