"""Right answers, written from the stubs' text in two styles, and wrong ones made from them."""

HEAD = "import math\nimport torch\nimport torch.nn.functional as F\n"

RIGHT = {
    "01_attention": """
def attention(query, key, value, mask):
    scores = query @ key.transpose(-2, -1) / math.sqrt(query.size(-1))
    scores = scores.masked_fill(~mask, float("-inf"))
    weights = scores.softmax(dim=-1)
    return weights @ value, weights
""",
    "02_causal_mask": """
def causal_mask(length):
    return torch.ones(length, length).tril().bool()
""",
    "03_heads": """
def split_heads(x, heads):
    b, t, d = x.shape
    return x.view(b, t, heads, d // heads).transpose(1, 2)

def join_heads(x):
    b, h, t, k = x.shape
    return x.transpose(1, 2).contiguous().view(b, t, h * k)
""",
    "04_positions": """
def positional_encoding(length, d_model):
    angles = torch.arange(length)[:, None] / 10000 ** (torch.arange(0, d_model, 2) / d_model)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
""",
    "05_layer_norm": """
def layer_norm(x, gain, bias, eps):
    mean, var = x.mean(-1, keepdim=True), x.var(-1, keepdim=True, unbiased=False)
    return (x - mean) / (var + eps).sqrt() * gain + bias
""",
    "06_feed_forward": """
def feed_forward(x, w1, b1, w2, b2):
    return torch.relu(x @ w1 + b1) @ w2 + b2
""",
    "07_residual": """
def fg_residual(x, sublayer, norm):
    return norm(x + sublayer(x))

def preln_residual(x, sublayer, norm):
    return x + sublayer(norm(x))
""",
    "08_schedule": """
def learning_rate(step, warmup, peak):
    return peak * min(step / warmup, math.sqrt(warmup / step))
""",
    "09_loss": """
def smoothed_loss(logits, labels, smoothing, pad):
    log_p = logits.log_softmax(-1)
    of_label = log_p.gather(-1, labels[..., None])[..., 0]
    losses = -(1 - smoothing) * of_label - smoothing * log_p.mean(-1)
    return losses[labels != pad].mean()
""",
    "10_greedy_search": """
def greedy_search(next_logits, start, end, max_length):
    tokens = [start]
    for _ in range(max_length):
        tokens.append(next_logits(tokens).argmax().item())
        if tokens[-1] == end: break
    return tokens[1:]
""",
}

# Loops, NumPy, doubles, work in place, helpers whose names clash, and tests of their own.
ODDLY_RIGHT = {
    "01_attention": """
def helper(q, k, v, m):
    scores = torch.einsum("tk,sk->ts", q.double(), k.double())
    scores /= q.shape[1] ** 0.5
    scores[~m] = -1e9
    e = (scores - scores.max(1, keepdim=True).values).exp()
    return e / e.sum(1, keepdim=True)

def attention(q, k, v, m):
    print("shapes", q.shape)
    flat = [x.view(-1, *x.shape[2:]) for x in (q, k, v, m)]
    weights = torch.stack([helper(*each) for each in zip(*flat)]).view(m.shape)
    return [weights @ v.double(), weights]
""",
    "02_causal_mask": """
causal_mask = lambda n: torch.tensor([[j <= i for j in range(n)] for i in range(n)])
""",
    "03_heads": """
def split_heads(x, heads): return torch.stack(x.chunk(heads, -1), 1)
def join_heads(x): return torch.cat(x.unbind(1), -1)
""",
    "04_positions": """
import numpy as np

def helper(p, c, d):
    return (np.cos if c % 2 else np.sin)(p * np.exp(-np.log(1e4) * (c - c % 2) / d))

def positional_encoding(n, d):
    return torch.from_numpy(np.array([[helper(p, c, d) for c in range(d)] for p in range(n)]))
""",
    "05_layer_norm": """
def layer_norm(x, gain, bias, eps):
    rows = x.view(-1, len(gain))
    rows = rows - rows.sum(1, keepdim=True) / len(gain)
    return torch.addcmul(bias, rows * (rows.square().mean(1, True) + eps).rsqrt(), gain).view_as(x)

x = torch.randn(1, 2, 3)
assert layer_norm(x, torch.ones(3), torch.zeros(3), 1e-5).allclose(F.layer_norm(x, [3]), 1, 1)
""",
    "06_feed_forward": """
def feed_forward(x, w1, b1, w2, b2):
    inner = F.linear(x, w1.T, b1)
    inner[inner < 0] = 0
    return F.linear(inner, w2.T, b2)

if __name__ == "__main__":
    input()
""",
    "07_residual": """
def fg_residual(x, sublayer, norm):
    y = sublayer(x)
    y += x
    return norm(y)

def preln_residual(x, sublayer, norm): return torch.add(sublayer(norm(x)), x)
""",
    "08_schedule": """
def learning_rate(step, warmup, peak):
    step = torch.tensor(float(step))
    return peak * warmup**0.5 * torch.minimum(step**-0.5, step * warmup**-1.5)
""",
    "09_loss": """
def smoothed_loss(logits, labels, smoothing, pad):
    size = logits.shape[-1]
    q = torch.full_like(logits, smoothing / size)
    q.scatter_(2, labels.unsqueeze(2), 1 - smoothing + smoothing / size)
    losses = F.cross_entropy(logits.view(-1, size), q.view(-1, size), reduction="none")
    real = labels.view(-1) != pad
    return (losses * real).sum() / real.sum().item()
""",
    "10_greedy_search": """
def greedy_search(next_logits, start, end, max_length, chosen=()):
    if len(chosen) == max_length or end in chosen:
        return list(chosen)
    logits = next_logits([start, *chosen]).numpy()
    return greedy_search(next_logits, start, end, max_length, (*chosen, logits.argmax()))
""",
}

# The exercise, some right text, what replaces it, and what the message must then say.
MISTAKES = [
    ("01", "dim=-1", "dim=-2", "wrong axis.*queries"),
    ("01", "dim=-1", "dim=1", "wrong axis.*heads"),
    ("01", " / math.sqrt(query.size(-1))", "", "not scaled"),
    ("01", "math.sqrt(query.size(-1))", "query.size(-1)", "scaled down too far"),
    ("01", "query.size(-1)", "key.size(-2)", "wrong size"),
    ("01", "~mask", "mask", "turned round"),
    ("01", '~mask, float("-inf")', "mask, -1e9", "turned round"),
    ("01", 'float("-inf")', "0", "score 0"),
    ("01", 'float("-inf")', "-100", "hundreds below 0"),
    ("01", '.masked_fill(~mask, float("-inf"))', "", "mask has no effect"),
    ("01", '.masked_fill(~mask, float("-inf"))', " + mask", "1s and 0s"),
    (
        "01",
        '.masked_fill(~mask, float("-inf"))\n    weights = scores.softmax(dim=-1)',
        "\n    weights = scores.softmax(dim=-1) * mask",
        "too late",
    ),
    (
        "01",
        '.masked_fill(~mask, float("-inf"))\n    weights = scores.softmax(dim=-1)',
        "\n    weights = scores.softmax(dim=-1).masked_fill(~mask, -1e9)",
        "too late",
    ),
    (
        "01",
        ' / math.sqrt(query.size(-1))\n    scores = scores.masked_fill(~mask, float("-inf"))\n'
        "    weights = scores.softmax(dim=-1)",
        "\n    weights = scores.masked_fill(mask, -1e9).softmax(dim=2)",
        "(?s)not scaled.*wrong axis.*turned round",
    ),
    ("01", "scores.softmax(dim=-1)", "scores.exp() / scores.exp().sum(-1, True)", "hundreds"),
    ("01", "weights @ value, weights", "weights, weights @ value", "order is swapped"),
    ("01", "value, weights", "value", "should return the result.*and the weights"),
    ("01", "weights @ value", "weights.detach() @ value", "could not learn"),
    ("01", "weights @ value", "weights @ key", "Something is wrong in the result"),
    ("01", "    scores = query", "    query *= 1.5\n    scores = query", "changed in place"),
    ("01", "key.transpose(-2, -1)", "key", r"(?s)Line 6: scores = query @ key.*RuntimeError"),
    (
        "01",
        "weights @ value",
        "F.scaled_dot_product_attention(query, key, value, mask)",
        "ready-made scaled_dot_product_attention",
    ),
    ("02", "tril()", "triu()", "turned round"),
    ("02", "tril()", "triu(1)", "turned round"),
    ("02", "tril()", "tril(-1)", "look at itself"),
    ("02", "tril()", "tril(1)", "one ahead"),
    ("02", ".bool()", "", "bools"),
    (
        "02",
        "torch.ones(length, length).tril().bool()",
        "torch.nn.Transformer.generate_square_subsequent_mask(length) == 0",
        "ready-made",
    ),
    ("03", "t, heads, d // heads).transpose(1, 2)", "heads, t, -1)", "split.*without a transpose"),
    ("03", "heads).transpose(1, 2)", "heads)", r"\(B, T, H, K\)"),
    ("03", "heads, d // heads).transpose(1, 2)", "-1, heads).permute(0, 3, 1, 2)", "take turns"),
    ("03", "x.transpose(1, 2).contiguous()", "x", "join.*without a transpose"),
    ("03", "b, h, t, k = x.shape", "raise NotImplementedError", "Now write join_heads"),
    ("03", "def join_heads", "def merge_heads", "no function named join_heads"),
    ("04", "torch.stack", "torch.cat", "should alternate"),
    ("04", "sin(), angles.cos()", "cos(), angles.sin()", "swapped"),
    ("04", "arange(length)", "arange(1, length + 1)", "count from 1"),
    ("04", "0, d_model, 2", "d_model // 2", "exponent is halved"),
    ("04", "(torch.arange(0", "(2 * torch.arange(0", "exponent is doubled"),
    ("04", ".flatten(1)", ".flatten(1)[None]", r"shape \(6, 8\), and not \(1, 6, 8\)"),
    ("05", ", unbiased=False", "", "unbiased"),
    ("05", "(-1, keepdim=True), x.var(-1", "(1, keepdim=True), x.var(1", "wrong axis"),
    ("05", "(var + eps).sqrt()", "(var.sqrt() + eps)", "outside the square root"),
    ("05", ".sqrt()", "", "by the variance"),
    ("05", " * gain + bias", "", "gain and the bias are left out"),
    ("05", "(x - mean)", "x", "mean is not subtracted"),
    ("05", "return", "return F.layer_norm(x, gain.shape, gain, bias, eps) #", "ready-made"),
    ("05", "return", "return torch.layer_norm(x, gain.shape, gain, bias, eps) #", "ready-made"),
    ("06", "torch.relu", "", "no ReLU"),
    ("06", "torch.relu(x @ w1 + b1) @ w2 + b2", "((x @ w1 + b1) @ w2 + b2).relu()", "follows"),
    ("06", "torch.relu", "F.gelu", "GELU"),
    ("06", " + b2", "", "second bias"),
    ("06", "return ", "", "returns nothing"),
    ("07", "norm(x + sublayer(x))", "x + sublayer(norm(x))", "fg_residual: This is PreLN's"),
    ("07", "x + sublayer(norm(x))", "norm(x + sublayer(x))", "preln_residual: This is FG's"),
    ("07", "x + sublayer(norm(x))", "norm(x) + sublayer(norm(x))", "carries the normalised"),
    ("07", "norm(x + sublayer(x))", "norm(sublayer(x))", "no skip connection"),
    ("08", "min", "max", "swapped"),
    ("08", "math.sqrt(warmup / step)", "1", "never falls"),
    ("08", "math.sqrt(warmup / step)", "warmup / step", "too fast"),
    ("08", "step / warmup,", "1,", "no warm-up"),
    ("08", "    return", "    step += 1\n    return", "one step early"),
    ("08", "peak *", "1.01 * peak *", "should be 0.125, and not 0.126"),
    ("09", "[labels != pad]", "", "padding is counted"),
    ("09", "pad].mean()", "pad].sum()", "the sum"),
    ("09", "return ", "return -", "sign"),
    ("09", "log_softmax(-1)", "log_softmax(1)", "wrong axis"),
    ("09", "log_softmax(-1)", "softmax(-1).log()", "hundreds apart"),
    ("09", "    log_p =", "    smoothing = 0\n    log_p =", "no smoothing"),
    ("09", "log_p.mean(-1)", "log_p.sum(-1)", "does not sum to 1"),
    ("09", "!= pad", "!= 0", "`pad` is not 0"),
    ("09", "pad].mean()", "pad].mean().item()", "type float"),
    ("09", "pad].mean()", "pad].mean().detach()", "gradients do not flow"),
    (
        "09",
        "return",
        "return torch.nn.CrossEntropyLoss(ignore_index=pad, label_smoothing=smoothing)"
        "(logits.mT, labels) #",
        "ready-made label_smoothing",
    ),
    ("10", "tokens[1:]", "tokens", "start token is in"),
    ("10", "tokens[1:]", "[t for t in tokens[1:] if t != end]", "end token is missing"),
    ("10", "break", "pass", "past the end token"),
    ("10", "next_logits(tokens)", "next_logits(tokens[-1:])", "only the newest"),
    ("10", "argmax()", "topk(2).indices[1]", "With start=1, end=2, max_length=9, the tokens"),
    ("10", "next_logits(tokens)", "next_logits(tokens[1:])", "needs the start token"),
    ("10", "for _ in range(max_length)", "while len(tokens) < max_length", "too few"),
    ("10", "for _ in range(max_length)", "while True", "never stops"),
    ("10", "argmax", "argmin", "least likely"),
]


def named(number):
    return next(name for name in RIGHT if name.startswith(number))


def write(folder, answers):
    folder.mkdir(exist_ok=True)
    for name, code in answers.items():
        (folder / f"{name}.py").write_text(HEAD + code)
    return folder


def spoiled(number, right, wrong):
    assert right in RIGHT[named(number)]
    return {named(number): RIGHT[named(number)].replace(right, wrong, 1)}
