import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from engine.batching.batches import UNPADDED, make_batch, pad_multiple
from engine.batching.dataset import Dataset, Side
from engine.batching.order import BatchOrder
from engine.config.schema import TrainingConfig
from engine.fast.sampled_softmax import VocabularySampler
from engine.text.special_tokens import END, START

FINE, COARSE = (pad_multiple(torch.device(name), torch.bfloat16) for name in ("cpu", "cuda"))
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


@given(LENGTHS, st.booleans(), st.sampled_from([UNPADDED, FINE, COARSE]))
def test_packing_keeps_each_pair_whole_and_together(lengths, packed, multiple):
    batch = make_batch(dataset_of(lengths), np.arange(len(lengths)), packed, multiple)
    labels = batch.target.ids.new_zeros(batch.target.ids.numel()).index_put(
        (batch.scored,), batch.labels
    )
    sources = sentences_in(batch.source, batch.source.ids)
    fed = sentences_in(batch.target, batch.target.ids)
    positions = sentences_in(batch.target, batch.target.positions)
    wanted = sentences_in(batch.target, labels.view_as(batch.target.ids))
    assert len(sources) == len(wanted) == len(lengths)
    for place, source in sources.items():
        source_length, target_length = lengths[source[0] - 10]
        assert source == [source[0]] * (source_length - 1) + [END]
        assert wanted[place] == [source[0]] * (target_length - 1) + [END]
        assert fed[place] == [START, *wanted[place][:-1]]
        assert positions[place] == list(range(target_length))


def test_packed_rows_are_almost_free_of_padding():
    random = np.random.default_rng(0)
    source = random.poisson(8, 200) + 2
    dataset = dataset_of(
        list(zip(source, (source + random.integers(-2, 3, 200)).clip(2), strict=True))
    )
    batch = make_batch(dataset, np.arange(200))
    assert all(
        (side.segment_ids > 0).float().mean() > 0.92 for side in (batch.source, batch.target)
    )


def test_rounded_batches_come_in_few_shapes():
    dataset = dataset_of(np.random.default_rng(0).poisson(8, (10_000, 2)) + 2)
    order = BatchOrder(dataset, TrainingConfig(batch_tokens=1000))

    def shapes(multiple):
        batches = (
            make_batch(dataset, order.pairs(step), multiple=multiple) for step in range(1, 100)
        )
        return {(b.source.ids.shape, b.target.ids.shape, b.scored.shape) for b in batches}

    assert len(shapes(FINE)) * 8 < len(shapes(UNPADDED))


def test_a_sample_has_the_batchs_tokens_and_stands_for_the_whole_vocabulary():
    target, random = (
        dataset_of([(2, 2 + n % 30) for n in range(990)]).target,
        np.random.default_rng(0),
    )
    sampler, totals = VocabularySampler(target, 1000, negatives=100), []
    for _ in range(200):
        ids, correction = sampler.draw(target.gather(np.arange(1, 20))[0], random)
        assert len(ids) == 128
        assert correction[np.isin(ids, [END, *range(11, 30)])].tolist() == [0] * 20
        totals.append(correction.exp().sum())
    assert 980 < np.mean(totals) < 1020
