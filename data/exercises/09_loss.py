"""Cross-entropy with label smoothing (Vaswani et al. 2017, section 5.4).

At each position the model gives a logit for each of the V tokens of the
vocabulary, and a softmax turns those into probabilities p. Training pulls
p towards a target distribution q, which is not quite sure of the label:

1. The share `smoothing` is spread evenly over all V tokens, the label and
   the padding token included. The rest, 1 - smoothing, goes to the label
   on top of that. So q sums to 1.
2. A position's loss is the cross-entropy: minus the sum, over the
   vocabulary, of q times the natural logarithm of p.
3. A position whose label is `pad` is only padding, and does not count.
   The loss is the mean over all the other positions of the whole batch.
   There is always one at least.

B sentences, T positions, V tokens in the vocabulary.

    logits     (B, T, V)  floats
    labels     (B, T)     ints from 0 to V - 1 (torch.long)
    smoothing  a float, 0 or more and less than 1
    pad        an int from 0 to V - 1

Return a tensor of shape (): one number.

Logits may be hundreds apart, and the loss must still be right. You may
use torch's log_softmax or logsumexp, but not the `label_smoothing` option
of its cross-entropy, and nothing from attentui. Leave the arguments
unchanged, and let gradients flow to the logits: stay in torch, without
.item(), .detach() or NumPy on the way from them to the loss.
"""

import torch


def smoothed_loss(
    logits: torch.Tensor,
    labels: torch.Tensor,
    smoothing: float,
    pad: int,
) -> torch.Tensor:
    raise NotImplementedError
