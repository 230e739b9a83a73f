"""`--set parts=FILE.py`: a user's own classes, everywhere that the model runs."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import engine
from engine.export import export
from engine.runs.history import HistoryReader

BIN = Path(sys.executable).parent
PAGE = (Path(__file__).parents[2] / "docs/changing-the-model.md").read_text()
QUICK = {"threads": 1, "device": "cpu", "dev_pairs": 4}
TINY = QUICK | {"preset": "tiny", "schedule": "constant"}
HEAD = "import torch\nfrom torch import nn\nfrom engine.model import transformer\n"
# Parts that would go wrong if rows were packed or cached, or if buffers were not saved.
AWKWARD = f"""{HEAD}
class Positions(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.step, self.unused = nn.Parameter(torch.randn(config.d_model)), nn.Linear(2, 2)
    def forward(self, positions):
        return torch.arange(positions.shape[1])[:, None] * self.step / 9

class Norm(nn.BatchNorm1d):
    def __init__(self, config):
        super().__init__(config.d_model)
    def forward(self, x):
        return super().forward(x.mT).mT

class Residual(transformer.Residual):
    def forward(self, x, *context, **options):
        noise = torch.randn_like(x) / 9 if self.training else 0
        return super().forward(x, *context, **options) + noise

class MultiHeadAttention(transformer.MultiHeadAttention):
    def forward(self, x, mask, memory=None, cache=None):
        return super().forward(x, mask, memory) / 2
"""


@pytest.fixture
def parts(tmp_path):
    def written(code):
        (tmp_path / "my_parts.py").write_text(code)
        return str(tmp_path / "my_parts.py")

    return written


def test_the_manuals_example_trains_and_is_what_translates(parts, tmp_path):
    file = Path(parts(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]))
    for command in re.findall(r"^attentui .*\bmine\b.*", PAGE, re.MULTILINE):
        name, *arguments = shlex.split(command)
        subprocess.run([BIN / name, *arguments, "--threads=1"], cwd=tmp_path, check=True)
        file.unlink(missing_ok=True)  # the run has its copy

    translator = engine.load("mine")
    xray = translator.xray(translator.translate("I want to buy the red book.").sentences[0])
    layer = xray.attention["encoder"][0]
    assert ((layer.weights > 0).sum(axis=-1) == 3).all()
    scores = np.einsum("hqk,hqsk->hqs", layer.query, layer.key) * layer.scale + layer.bias
    np.testing.assert_allclose(torch.tensor(scores).softmax(-1), layer.weights, atol=1e-4)


def test_awkward_parts_resume_exactly_and_load_as_they_were_scored(parts):
    straight = engine.train(steps=8, parts=parts(AWKWARD), warmup=2, **TINY)
    run = engine.resume(engine.train(steps=4, parts=parts(AWKWARD), warmup=2, **TINY), steps=4)
    assert np.array_equal(*(HistoryReader(each).read().loss for each in (straight, run)))

    translator = engine.load(run.weights_file("last"))
    assert translator.model.encoder_norm.num_batches_tracked == 8
    lines = ["I eat.", "The old dog sleeps in the big house."]
    together = [each.text for each in translator.translate_many(lines)]
    assert together == [translator.translate(line).text for line in lines]
    assert engine.load(engine.train(init=run.name, steps=1, **QUICK)).metadata.code == AWKWARD


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("class Norm(:", r"(?s)line 4.*SyntaxError"),
        ("raise SystemExit", "SystemExit"),
        ("class Other: pass", "replaces no part"),
        ("class Norm(nn.LayerNorm): pass", "TypeError"),
        (
            "class FeedForward(transformer.FeedForward):\n def forward(self, x): return x @ x",
            r"(?s)my_parts.py\", line 5.*return x @ x.*RuntimeError",
        ),
        (
            "class FeedForward(transformer.FeedForward):\n"
            " def forward(self, x): return x * (1 / (not self.training))",
            r"(?s)line 5.*ZeroDivisionError",
        ),
        (
            "class MultiHeadAttention(transformer.MultiHeadAttention):\n"
            " def forward(self, x, *_, **__): return x",
            "Maps are drawn from `attend`",
        ),
    ],
)
def test_a_mistake_is_shown_with_its_traceback(parts, code, shown):
    with pytest.raises(engine.UserError, match=shown):
        engine.train(steps=1, parts=parts(HEAD + code), **TINY)


def test_the_manuals_loss_and_schedule_train(parts):
    code = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
    loss = HistoryReader(engine.train(steps=30, parts=parts(code), **TINY)).read().loss
    assert loss[-1] < loss[0] - 1


@pytest.mark.parametrize(
    "method",
    [
        "def training_loss(self, logits, labels, smoothing): return logits.sum() * 0",
        "def rate_factor(self, step, config): return float(step == 1)",
    ],
)
def test_ones_own_loss_and_schedule_decide_the_update(parts, method):
    file = parts(f"{HEAD}class Transformer(transformer.Transformer):\n {method}")
    recipe = TINY | {"parts": file, "weight_decay": 0.0, "positions": "relative"}
    runs = [engine.train(steps=steps, **recipe) for steps in (1, 4)]
    early, late = (engine.load(run.weights_file("last")).model for run in runs)
    assert late.encoder_bias is not None  # the setting still has its way
    torch.testing.assert_close(early.state_dict(), late.state_dict(), rtol=0, atol=0)
    assert (HistoryReader(runs[1]).read().loss > 5).all()  # an untrained model's cross-entropy


def test_a_class_and_a_setting_cannot_replace_one_part(parts):
    with pytest.raises(engine.UserError, match="both replace Norm"):
        engine.train(steps=1, parts=parts(AWKWARD), norm="rms", **TINY)


def test_code_from_elsewhere_runs_only_with_consent(parts, tmp_path, monkeypatch):
    sign = tmp_path / "it ran"
    run = engine.train(steps=1, parts=parts(f"open({str(sign)!r}, 'w').close()\n{AWKWARD}"), **TINY)
    shared = export(run, "model", tmp_path / "shared.safetensors")
    assert engine.load(shared).config.model.parts == "my_parts.py"
    sign.unlink()

    monkeypatch.setenv("ATTENTUI_CACHE", str(tmp_path / "another user's cache"))
    for attempt in (
        lambda **consent: engine.load(run, **consent),
        lambda **consent: engine.load(shared, **consent),
        lambda **consent: engine.resume(run, steps=1, **consent),
        lambda **consent: engine.train(init=str(shared), steps=1, **QUICK, **consent),
    ):
        with pytest.raises(engine.UserError, match="--trust-code"):
            attempt()
        assert not sign.exists()
        attempt(trust_code=True)
        sign.unlink()

    command = [BIN / "attentui", "translate", "--model", shared, "I eat."]
    assert subprocess.run(command, env=os.environ).returncode == 1 and not sign.exists()
    assert subprocess.run([*command, "--trust-code"]).returncode == 0 and sign.exists()


def test_an_edit_of_a_runs_copy_is_code_from_elsewhere(parts):
    run = engine.train(steps=1, parts=parts(AWKWARD), **TINY)
    run.code_file.write_text(AWKWARD + "\n# changed")
    with pytest.raises(engine.UserError, match="--trust-code"):
        engine.load(run)
