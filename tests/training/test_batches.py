import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from engine.batching.batches import Rounding, make_batches
from engine.batching.dataset import Dataset, Side
from engine.batching.order import BatchOrder
from engine.config.schema import TrainingConfig
from engine.fast.sampled_softmax import VocabularySampler
from engine.text.special_tokens import END, PAD, START

LENGTHS = st.lists(st.tuples(st.integers(2, 90), st.integers(2, 90)), min_size=1, max_size=60)


def dataset_of(lengths):
    """Pair n is made of token 10 + n."""

    def side(sizes):
        ids = [token for n, size in enumerate(sizes) for token in [*[10 + n] * (size - 1), END]]
        return Side(np.array(ids, np.int32), np.array(sizes))

    return Dataset(*map(side, zip(*lengths, strict=True)))


def sentences_in(tokens, ids):
    return {
        (row, number): ids[row][tokens.segment_ids[row] == number].tolist()
        for row in range(len(ids))
        for number in set(tokens.segment_ids[row].tolist()) - {0}
    }


@given(LENGTHS, st.integers(1, 400), st.none() | st.integers(1, 70), st.integers(0, 9))
def test_every_pair_comes_exactly_once_an_epoch(lengths, tokens, sentences, seed):
    config = TrainingConfig(batch_tokens=tokens, batch_sentences=sentences, seed=seed)
    order = BatchOrder(dataset_of(lengths), config)
    for epoch in range(2):
        first = 1 + epoch * order.steps_per_epoch
        batches = [order.pairs(first + index) for index in range(order.steps_per_epoch)]
        assert all(map(len, batches))
        assert sorted(np.concatenate(batches)) == list(range(len(lengths)))


def test_a_batch_depends_on_the_seed_and_step_alone():
    dataset = dataset_of([(5, 5)] * 200)
    walked, fresh, other = (
        BatchOrder(dataset, TrainingConfig(batch_tokens=100, seed=s)) for s in (1, 1, 2)
    )
    batches = [walked.pairs(step).tolist() for step in range(1, 14)]
    assert fresh.pairs(13).tolist() == batches[12] != other.pairs(13).tolist()
    assert batches[12] != batches[2]


def rounding_on(device, dataset):
    return device and Rounding.of(dataset, torch.device(device), torch.bfloat16)


@given(LENGTHS, st.integers(1, 5), st.sampled_from([None, "cpu", "cuda"]))
def test_packing_keeps_each_pair_whole_and_together(lengths, parts, device):
    dataset, found = dataset_of(lengths), []
    batches = make_batches(dataset, np.arange(len(lengths)), parts, rounding_on(device, dataset))
    assert 0 < len(batches) <= parts
    for batch in batches:
        labels = batch.target.ids.new_zeros(batch.target.ids.numel())
        labels[batch.scored] = batch.labels
        sources = sentences_in(batch.source, batch.source.ids)
        fed = sentences_in(batch.target, batch.target.ids)
        positions = sentences_in(batch.target, batch.target.positions)
        wanted = sentences_in(batch.target, labels.view_as(batch.target.ids))
        assert sources.keys() == wanted.keys()
        for place, source in sources.items():
            found.append(source[0] - 10)
            source_length, target_length = lengths[found[-1]]
            assert source == [source[0]] * (source_length - 1) + [END]
            assert wanted[place] == [source[0]] * (target_length - 1) + [END]
            assert fed[place] == [START, *wanted[place][:-1]]
            assert positions[place] == list(range(target_length))
    assert sorted(found) == list(range(len(lengths)))


@pytest.mark.parametrize(("mean", "ratio"), [(9, 1), (32, 1), (20, 1.4), (25, 0.6)])
@pytest.mark.parametrize(("device", "tokens", "parts"), [("cpu", 3000, 2), ("cuda", 16_000, 1)])
def test_a_runs_batches_have_a_handful_of_shapes_and_little_padding(
    mean, ratio, device, tokens, parts
):
    random = np.random.default_rng(0)
    meaning = random.gamma(8, mean / 8, 10_000)
    lengths = np.stack([meaning, meaning * ratio], 1) * random.normal(1, 0.12, (10_000, 2))
    dataset = dataset_of(lengths.round().astype(int).clip(2))
    order = BatchOrder(dataset, TrainingConfig(batch_tokens=tokens))
    batches = [
        batch
        for step in range(1, 30)
        for batch in make_batches(dataset, order.pairs(step), parts, rounding_on(device, dataset))
    ]
    assert len({(b.source.ids.shape, b.target.ids.shape) for b in batches}) <= 6
    places = torch.cat([side.ids.flatten() for batch in batches for side in batch[:2]])
    assert (places == PAD).float().mean() < 0.1


def test_one_long_sentence_among_short_ones_adds_little_padding():
    dataset = dataset_of([(250, 240), *[(4, 4)] * 1000])
    (batch,) = make_batches(dataset, np.arange(1001), 1, Rounding())
    assert (batch.source.ids == PAD).float().mean() < 0.1


def test_a_sample_has_the_batchs_tokens_and_stands_for_the_whole_vocabulary():
    target, random = (
        dataset_of([(2, 2 + n % 30) for n in range(990)]).target,
        np.random.default_rng(0),
    )
    sampler, totals = VocabularySampler(target, 1000, negatives=100), []
    labels, rivals, listed = target.gather(np.arange(1, 20))[0], np.arange(500, 560), []
    for _ in range(200):
        ids, correction = sampler.draw(labels, rivals, random)
        assert len(ids) == 192  # the labels, 100 negatives and half of the rivals, rounded up
        assert correction[np.isin(ids, [START, END, *range(11, 30)])].tolist() == [0] * 21
        totals.append(correction.exp().sum())
        listed.append(np.isin(rivals, ids))
    assert np.mean(listed, axis=0).min() > 0.5
    assert 980 < np.mean(totals) < 1020
