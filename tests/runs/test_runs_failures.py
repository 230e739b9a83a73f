"""Full disks, bad numbers, too little memory and damaged files cost no good checkpoint."""

import json
import resource
import shutil
import signal
from functools import partial

import pytest
import safetensors.torch
import torch
from run_helpers import (
    EVERY_STEP,
    assert_identical,
    assert_whole,
    checkpoint,
    corpus_path,
    exit_code,
    metrics,
    new_run,
    signal_at,
    spawn,
    train,
)

import engine
from engine.errors import UserError
from engine.model.file import ModelFile
from engine.runs import Run, open_run
from engine.training import step as step_module
from engine.training.step import TrainStep


def fill_disk_at(step, room, status):
    if status.step == step:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))


@pytest.mark.parametrize("room", [50_000, 4096], ids=["for weights", "for the logs"])
def test_a_full_disk_keeps_the_previous_checkpoint_and_says_so(room):
    run = new_run(steps=12, evaluate="epoch", checkpoint_seconds=EVERY_STEP)
    assert exit_code(spawn(train, run, partial(fill_disk_at, 11, room))) == 1

    status = run.status()
    assert status.state == "failed"
    assert "previous checkpoint is kept" in status.message and "free space" in status.message
    assert checkpoint(run).metadata.step == 10
    assert not list(run.path.glob(".*"))
    assert_identical(train(run), train(new_run(steps=12, evaluate="epoch")))


def spoil_losses(monkeypatch, steps):
    current, step, loss = [], TrainStep.__call__, step_module.batch_loss
    monkeypatch.setattr(
        TrainStep, "__call__", lambda *a, **k: current.append(a[1]) or step(*a, **k)
    )
    monkeypatch.setattr(
        step_module, "batch_loss", lambda *a: loss(*a) * (torch.nan if current[-1] in steps else 1)
    )


@pytest.mark.parametrize("bad", [3, 6], ids=["midway", "last"])
def test_one_batch_with_a_non_finite_loss_is_skipped_and_named(monkeypatch, bad):
    spoil_losses(monkeypatch, {bad})
    run = train(new_run(steps=6))
    assert run.status().state == "finished"
    assert f"step {bad}: its loss was not finite" in run.status().message
    assert [record["step"] for record in metrics(run) if record["loss"] is None] == [bad]
    assert all(tensor.isfinite().all() for tensor in checkpoint(run).tensors.values())


@pytest.mark.parametrize("blown_up", [torch.nan, 1e25], ids=["nan", "finite but overflowing"])
@pytest.mark.parametrize("steps", [4, 100], ids=["at the end", "midway"])
def test_diverged_weights_never_replace_good_ones(monkeypatch, blown_up, steps):
    step = TrainStep.__call__

    def bad_update(train_step, number, *arguments, **options):
        result = step(train_step, number, *arguments, **options)
        if number == 4:
            train_step.parameters.master.mul_(blown_up)
        return result

    monkeypatch.setattr(TrainStep, "__call__", bad_update)
    run = new_run(steps=steps, checkpoint_seconds=EVERY_STEP)
    with pytest.raises(UserError, match=r"diverged.*checkpoint of step 3 is kept"):
        train(run)
    assert run.status().state == "failed" and run.status().step < 30
    assert checkpoint(run).metadata.step == engine.load(run).step == 3


def limit_memory(monkeypatch, most_tokens):
    forward = step_module.batch_loss

    def hungry(model, batch, *arguments):
        if len(batch.labels) > most_tokens:
            torch.empty(1 << 60, dtype=torch.uint8)  # the allocator's own refusal
        return forward(model, batch, *arguments)

    monkeypatch.setattr(step_module, "batch_loss", hungry)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_batch_that_does_not_fit_in_memory_is_split_and_gives_the_same_gradient(
    monkeypatch, threads
):
    settings = {"steps": 1, "dropout": 0, "inner_dropout": 0, "threads": threads}
    whole = train(new_run(**settings))
    limit_memory(monkeypatch, metrics(whole)[0]["tokens"] // 3)
    split = train(new_run(**settings))

    assert f"computed in {4 // threads} parts" in split.status().message
    for name in ("trainer.muon.momentum", "trainer.adam.0.exp_avg"):  # a tenth of the gradient
        ours, theirs = (checkpoint(run).tensors[name] for run in (split, whole))
        assert (ours - theirs).norm() < 1e-5 * theirs.norm()


def test_a_sentence_that_does_not_fit_in_memory_ends_the_run_with_the_cause(monkeypatch):
    limit_memory(monkeypatch, 0)
    with pytest.raises(UserError, match="Out of memory"):
        train(new_run(steps=1))


def test_a_changed_corpus_is_refused_and_a_copy_of_the_old_one_accepted(tmp_path):
    run = train(new_run(steps=2))
    copy = shutil.copy(corpus_path(), tmp_path / "copy.tsv")
    corpus_path().write_text(corpus_path().read_text() + "six\tseis\n")
    before = {path: path.read_bytes() for path in run.path.iterdir()}
    with pytest.raises(UserError, match="has changed since the run began"):
        train(run, steps=1)
    assert {path: path.read_bytes() for path in run.path.iterdir()} == before
    assert train(run, steps=1, data=str(copy)).status().step == 3


def cut_short(content):
    return content[: len(content) // 2]


def flip_a_weight(content):
    return content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]


def edit_the_metadata(content):
    return content.replace(b"preln", b"prelm")


def make_newer(content):
    return content.replace(b'"attentui_format":"2"', b'"attentui_format":"9"')


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (cut_short, "is damaged"),
        (flip_a_weight, "is damaged"),
        (edit_the_metadata, "is damaged"),
        (lambda _: b"", "is damaged"),
        (make_newer, "newer format"),
        (lambda _: safetensors.torch.save({"x": torch.ones(1)}), "not an attentui model"),
    ],
)
def test_a_bad_checkpoint_is_named_and_never_overwritten(damage, message):
    run = train(new_run(steps=1))
    last = run.weights_file("last")
    last.write_bytes(damaged := damage(last.read_bytes()))
    with pytest.raises(UserError, match=rf"(?s)last.safetensors .*{message}.*--init .*best"):
        train(run, steps=1)
    assert message in run.status().message
    assert last.read_bytes() == damaged and len(metrics(run)) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"format": 9, "settings": []}', "newer format"),
        (b'{"format": 1, "sett', "is damaged"),
        (b'{"format": 1, "settings": {"data": "\xff"}}', "is damaged"),
    ],
)
def test_a_bad_manifest_is_named(content, message):
    run = new_run()
    run.manifest_file.write_bytes(content)
    with pytest.raises(UserError, match=message):
        open_run(run.name)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "corpus.json", "status.json"])
def test_a_lost_side_file_does_not_restart_the_run(name):
    run = train(new_run(steps=3))
    first = metrics(run)
    (run.path / name).unlink()
    assert metrics(train(run, steps=2))[:3] == first
    assert run.status().step == 5


def test_a_log_that_was_copied_mid_line_stays_valid_json():
    run = train(new_run(steps=3))
    run.metrics_file.write_bytes(run.metrics_file.read_bytes()[:-5])
    assert [record["step"] for record in metrics(train(run, steps=1))] == [1, 2, 4]


@pytest.mark.parametrize("pins", [["", "😀", "one two. " * 40, "one " * 500, "[/\x1b"], {"a": 1}])
def test_no_pinned_sentence_stops_training(pins):
    run = new_run(steps=1)
    (run.path / "pins.json").write_text(json.dumps(pins))
    assert train(run).status().state == "finished"
    assert ("pins.json is damaged" in run.status().message) == isinstance(pins, dict)


def test_live_weights_torn_by_a_power_cut_do_not_hide_the_checkpoint():
    run = new_run(steps=9, checkpoint_seconds=EVERY_STEP)
    exit_code(spawn(train, run, partial(signal_at, 4, signal.SIGKILL)))
    run.weights_file("live").write_bytes(b"")
    assert engine.load(run).step == 3


@pytest.mark.parametrize("damage", [None, cut_short, lambda _: b""], ids=["gone", "torn", "empty"])
def test_a_lost_or_torn_token_cache_is_made_again(monkeypatch, tmp_path, damage):
    straight = train(new_run(steps=4))
    monkeypatch.setenv("ATTENTUI_CACHE", str(tmp_path))
    run = new_run(steps=4, checkpoint_seconds=EVERY_STEP)
    train(run, lambda status: status.step == 2 and run.leave_request("stop"))
    for path in tmp_path.glob("tokens/*/*.*"):
        path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert_identical(train(run), straight)
    assert_identical(train(new_run(steps=4)), straight)


def test_a_moved_run_translates_without_its_corpus_and_resumes_with_it(monkeypatch, tmp_path):
    run = train(new_run(steps=8))
    expected = engine.load(run).translate("one two three")
    moved = Run(run.path.rename(tmp_path / "elsewhere"))
    data = corpus_path().rename(tmp_path / "numbers.tsv")
    monkeypatch.setenv("ATTENTUI_CACHE", str(tmp_path / "another cache"))

    assert engine.load(moved.path).translate("one two three") == expected
    with pytest.raises(UserError, match="point to a copy with --data"):
        train(moved, steps=1)
    assert_whole(train(moved, steps=1, data=str(data)))


def swap_forever(path, versions):
    while True:
        for version in versions:
            path.with_suffix(".new").hardlink_to(version)
            path.with_suffix(".new").replace(path)


def test_weights_that_are_replaced_while_being_opened_do_not_look_damaged(tmp_path):
    versions = [train(new_run(steps=steps)).weights() for steps in (1, 2)]
    path = shutil.copy(versions[0], tmp_path / "live.safetensors")
    swapper, seen = spawn(swap_forever, path, versions), []
    try:
        while seen.count(2) < 60:
            assert swapper.is_alive()
            seen.append(ModelFile.load(path).metadata.step)
    finally:
        swapper.kill()
    assert set(seen) == {1, 2}
