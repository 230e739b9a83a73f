"""Verdicts and previews, from a real worker."""

import re
import threading
import time
from contextlib import closing

import numpy as np
import psutil
import pytest
from exercise_answers import HEAD, MISTAKES, ODDLY_RIGHT, RIGHT, named, spoiled, write

import engine
from engine.exercises.checker import Checker
from engine.exercises.folder import EXERCISES, Folder

SENTENCE = "I want the red book."


@pytest.fixture(scope="module")
def checker():
    with closing(Checker()) as checker:
        yield checker


@pytest.fixture
def check(checker, tmp_path):
    def verdict(answer):
        return checker.check(Folder(write(tmp_path, answer)), *answer)

    return verdict


def sources(answers):
    return {name: HEAD + code for name, code in answers.items()}


@pytest.mark.parametrize("name", EXERCISES)
def test_the_stub_fails_and_right_answers_pass(checker, check, tmp_path, name):
    Folder(tmp_path).fill()
    stub = checker.check(Folder(tmp_path), name)
    assert not (stub.passed or stub.started)
    assert stub.message == f"Not written yet: {EXERCISES[name].functions[0]}."
    for answers in (RIGHT, ODDLY_RIGHT):
        verdict = check({name: answers[name]})
        assert verdict.passed, verdict.message


@pytest.mark.parametrize(("number", "right", "wrong", "said"), MISTAKES)
def test_a_mistake_is_named(check, number, right, wrong, said):
    verdict = check(spoiled(number, right, wrong))
    assert not verdict.passed and re.search(said, verdict.message), verdict.message


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("def (:", r"Line 6: def \(:\nSyntaxError"),
        ("from engine.model.tokens import causal_mask", "imports attentui's own code"),
        ("__import__('importlib').import_module('engine.exercises.tasks')", "attentui's own"),
        ("input()", "Line 6.*\n.*waits for input"),
        ("__import__('sys').exit(0)", "exits"),
        ("__import__('os')._exit(0)", "exits"),
        ("__import__('ctypes').string_at(0)", "crashed Python"),
        ("__import__('os').kill(__import__('os').getppid(), 9)", "has died"),
        ("causal_mask(length)", "RecursionError"),
        ("torch.ones(10**14)", "allocate|memory"),
        ("kept = [torch.ones(10**7) for _ in range(100)]", "over 1 GB"),
        ("while True: print('again')", "stopped after 5 seconds"),
        ("__import__('time').sleep(999)", "stopped after 5 seconds"),
    ],
)
def test_an_accident_is_a_message_and_spoils_nothing_else(check, line, said):
    verdict = check(spoiled("02", "    return", f"    {line}\n    return"))
    assert not verdict.passed and re.search(said, verdict.message), verdict.message
    assert check({named("02"): RIGHT[named("02")]}).passed


def test_prints_are_kept_apart_from_the_verdict(check):
    verdict = check(spoiled("02", "    return", "    print('x' * 99999, length)\n    return"))
    assert verdict.passed and verdict.printed.endswith("xxx 300\n")


def test_an_interruption_ends_the_job_and_its_process(checker, check, tmp_path):
    def interrupt_once_begun():
        while not any(tmp_path.glob("*.pid")):
            time.sleep(0.01)
        checker.interrupt()

    threading.Thread(target=interrupt_once_begun, daemon=True).start()
    code = f"import os\nos.mkdir({str(tmp_path)!r} + f'/{{os.getpid()}}.pid')\nwhile True: pass"
    assert check({named("02"): code}).message == "Interrupted."
    assert not psutil.pid_exists(int(next(tmp_path.glob("*.pid")).stem))


@pytest.mark.parametrize("answers", [RIGHT, ODDLY_RIGHT], ids=["plain", "odd"])
def test_right_code_translates_and_attends_as_the_bundled_model_does(checker, answers):
    translator = engine.load()
    translation = translator.translate(SENTENCE, beam=1)
    preview = checker.preview(sources(answers), named("01"), SENTENCE)
    assert (
        not preview.error and preview.translation == preview.usual.translation == translation.text
    )
    np.testing.assert_allclose(
        preview.weights, translator.attention(translation).weights, atol=1e-3
    )

    rates = checker.preview(sources(answers), named("08"), SENTENCE).rates
    assert rates[0] < rates[-1] < max(rates) == pytest.approx(1)
    remark = checker.preview(sources(answers), named("09"), SENTENCE).remark
    yours, ours = map(float, re.findall(r"\d+\.\d+", remark))
    assert yours == pytest.approx(ours, abs=2e-3)


@pytest.mark.parametrize(
    "mistake",
    [
        ("01", "dim=-1", "dim=-2"),
        ("02", "tril()", "triu()"),
        ("03", "x.transpose(1, 2).contiguous()", "x"),
        ("04", "torch.stack", "torch.cat"),
        ("05", ".sqrt()", ""),
        ("06", "torch.relu", ""),
        ("07", "x + sublayer(norm(x))", "sublayer(norm(x))"),
        ("10", "argmax", "argmin"),
    ],
    ids=lambda mistake: mistake[0],
)
def test_wrong_code_shows_in_the_bundled_model(checker, mistake):
    name = named(mistake[0])
    right = checker.preview(sources({name: RIGHT[name]}), name, SENTENCE)
    wrong = checker.preview(sources(spoiled(*mistake)), name, SENTENCE)
    assert not right.error and not wrong.error and wrong.usual.translation == right.translation
    assert wrong.translation != right.translation or not np.allclose(
        wrong.weights, right.weights, atol=0.01
    )
