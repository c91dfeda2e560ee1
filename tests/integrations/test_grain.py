"""A Dataset as Grain's source, and ``collate`` as its ``batch_fn``."""

import functools

import pytest
from absl import flags

import text2array_jax as t2a
from tests.integrations.support import assert_same_batches, deadline, importing_orbax, in_batches

with importing_orbax():
    import grain


@pytest.fixture(autouse=True, scope="module")
def _parsed_flags():
    """Grain's workers read Abseil's flags, which only an Abseil program parses."""
    flags.FLAGS.mark_as_parsed()


def batched(data):
    return grain.MapDataset.source(data).batch(4, batch_fn=t2a.collate)


def test_batches_are_those_of_the_dataset(data):
    assert_same_batches(batched(data).to_iter_dataset(), in_batches(data, 4))


@pytest.mark.slow
def test_workers_keep_the_segments_of_packed_rows(stored):
    packed = t2a.pack(stored, 80)
    options = grain.MultiprocessingOptions(num_workers=2)
    with deadline():
        batches = list(batched(packed).to_iter_dataset().mp_prefetch(options))
    assert_same_batches(batches, in_batches(packed, 4))
    assert batches[-1].segment_ids("words").max() > 1


def test_a_shuffled_stream_resumes(data):
    collate = functools.partial(t2a.collate, rows=4, device=True)
    stream = grain.MapDataset.source(data).shuffle(0).to_iter_dataset().batch(4, batch_fn=collate)
    running, restored = iter(stream), iter(stream)
    first = next(running)
    restored.set_state(running.get_state())
    rest = list(restored)
    assert_same_batches(rest, running)
    seen = [index for batch in (first, *rest) for index in batch.index[batch.valid].tolist()]
    assert seen != sorted(seen) == list(range(len(data)))


def test_the_data_loader_of_grain(data):
    loader = grain.DataLoader(
        data_source=data,
        sampler=grain.samplers.SequentialSampler(len(data), grain.sharding.NoSharding()),
        operations=[grain.transforms.Batch(4, batch_fn=t2a.collate)],
    )
    assert_same_batches(loader, in_batches(data, 4))
