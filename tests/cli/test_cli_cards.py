"""Every way to train says why a card goes unused. tests/runs has the causes."""

import pytest

from engine.system import machine

COMMAND = "\npip install --force-reinstall torch\n"


@pytest.fixture(autouse=True)
def cpu_only_torch_beside_a_card(monkeypatch):
    card = machine.Gpu("A100", "uuid", 0, 0, 1 << 30, (8, 0))
    monkeypatch.setattr(machine, "gpus", lambda: [card])
    monkeypatch.setattr(machine, "driver", lambda: machine.Driver(True, 13))
    monkeypatch.setattr("torch.version.cuda", None)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)


def test_doctor_spots_a_cpu_only_torch_beside_a_gpu(attentui):
    report = attentui("doctor").out
    assert "CPU-only" in report and COMMAND in report
    assert "No problems" not in report


@pytest.mark.parametrize("how", ["--plain", "--dry-run", "--detach"])
def test_train_says_so_once(train, monkeypatch, how):
    monkeypatch.setattr("engine.runs.launch", lambda _: None)
    result = train("--device", "auto", how)
    assert result.code == 0 and result.err.count(COMMAND) == 1
    assert COMMAND not in train(how).err  # the CPU was asked for


def test_asking_for_the_card_is_refused_with_the_same_advice(train):
    result = train("--device", "cuda", "--plain")
    assert result.code == 1 and result.err.endswith(COMMAND)
