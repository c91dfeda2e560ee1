import collections
import gc
import itertools
import json
import pickle
import signal
import threading

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import text2array_jax as t2a
from tests import reference, strategies
from text2array_jax._src.kernels.modes import enable_x64

SAMPLES = [
    strategies.sentence(i, [1 + i * j % 7 for j in range(1 + i * 5 % 11)], i % 4) for i in range(50)
]
MESH = NamedSharding(Mesh(np.array(jax.devices()), ("data",)), PartitionSpec("data"))


def host(samples, *args, **options):
    return t2a.DataLoader(samples, *args, device=False, **options)


def indices(batches):
    return [[i for i in batch.index.tolist() if i >= 0] for batch in batches]


def shape(batch):
    return {name: array.shape for name, array in batch.items()}


def dataset(samples):
    """Also for no samples, or none with any characters."""
    return t2a.Dataset.from_samples([*samples, SAMPLES[1]])[:-1]


@given(strategies.sentences(), strategies.loader_options())
def test_epochs_hold_each_sample_once_in_few_shapes(samples, options):
    loader = host(dataset(samples), **options)
    structures, abstract = set(), [shape(batch) for batch in loader.abstract_batches()]
    assert len(loader.shapes) <= (options["max_shapes"] or np.inf)
    for epoch in range(2):
        report, batches = loader.report(), list(loader)
        seen = list(itertools.chain(*indices(batches)))
        assert (len(batches), loader.epoch) == (len(loader), epoch + 1)
        assert len(set(seen)) == len(seen) == len(samples) - report.dropped
        assert options.get("drop_last") or not report.dropped
        counts = collections.Counter(str(shape(batch)) for batch in batches)
        assert counts == {str(own): count for own, count in report.shapes}
        for batch, rows in zip(batches, indices(batches), strict=True):
            structures.add(jax.tree.structure(batch))
            for name in batch:
                assert reference.unpad(batch, name) == [samples[row][name] for row in rows]
            assert batch["ws"].size <= options.get("max_tokens", np.inf)
            assert batch.valid.all() or options.get("pad_last")
            if options["max_shapes"] is None:
                assert batch["ws"].shape[1] == batch.lengths("ws").max()
            else:
                assert shape(batch) in abstract
                assert shape(batch) in loader.shapes or not options.keys() & {
                    "pad_last",
                    "drop_last",
                }
        if not options["bucket_by"] and not options["shuffle"]:
            assert seen == list(range(len(seen)))
    assert len(structures) <= 1


@given(strategies.sentences(), strategies.loader_options(), st.integers(1, 4))
def test_hosts_split_the_same_batches(samples, options, count):
    data = dataset(samples)
    hosts = [list(host(data, **options, shard=(i, count))) for i in range(count)]
    steps = list(zip(*hosts, strict=True))
    assert [list(itertools.chain(*indices(step))) for step in steps] == indices(
        host(data, **options)
    )
    for step in steps:
        assert all(shape(part) == shape(step[0]) for part in step)
        for part, rows in zip(step, indices(step), strict=True):
            assert reference.unpad(part, "cs") == [samples[row]["cs"] for row in rows]


def take(loader, count):
    """`count` batches, running on into later epochs."""
    batches = []
    while len(batches) < count:
        batches += itertools.islice(loader, count - len(batches))
    return batches


@given(strategies.sentences(min_size=1), strategies.loader_options(), st.data())
def test_restoring_twice_and_on_other_hosts_gives_the_unbroken_run(samples, options, data):
    source = dataset(samples)
    total = 3 * len(host(source, **options))
    stops = sorted(data.draw(st.lists(st.integers(0, total), min_size=2, max_size=2)))
    state, found = None, []
    for count in np.diff([0, *stops, total]):
        hosts = data.draw(st.integers(1, 3))
        loaders = [host(source, **options, shard=(i, hosts)) for i in range(hosts)]
        for loader in loaders if state else ():
            loader.load_state_dict(state)
        parts = [take(loader, count) for loader in loaders]
        found += [list(itertools.chain(*indices(step))) for step in zip(*parts, strict=True)]
        state = json.loads(json.dumps(loaders[-1].state_dict()))
    assert found == indices(take(host(source, **options), total))


def test_state_after_any_batch_with_prefetch():
    def make():
        return t2a.DataLoader(SAMPLES, 12, shuffle=True, bucket_by="ws", prefetch=3)

    loader = make()
    run = [(batch, loader.state_dict()) for _ in range(2) for batch in loader]
    for done, (_, state) in enumerate(run, 1):
        restored = make()
        restored.load_state_dict(state)
        assert restored.state_dict() == state
        rest = [batch for epoch in range(restored.epoch, 2) for batch in restored.iter_epoch(epoch)]
        reference.assert_same_batches(rest, [batch for batch, _ in run[done:]])


def test_what_moves_the_state():
    loader = host(SAMPLES, 10, shuffle=True)
    first = indices(loader.iter_epoch(4))
    assert loader.epoch == 5
    stream = loader.iter_epoch(4)
    next(stream), next(stream)
    state = loader.state_dict()
    loader.peek(), loader.collect(lambda batch: batch["label"]), loader.report()
    assert loader.state_dict() == state
    assert indices(pickle.loads(pickle.dumps(loader))) == first[2:]
    assert indices(loader) == first, "a new loop starts the epoch again"
    loader.load_state_dict(state)
    next(stream)
    assert indices([loader.peek()]) == first[2:3]
    assert indices(loader) == first[2:]


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"batch_size": 5},
        {"shuffle": False},
        {"bucket_by": "ws"},
        {"max_shapes": 2},
        {"drop_last": True},
        {"pad": {"ws": t2a.Pad(max_len=3)}},
        {"data": SAMPLES[:-1]},
        {"data": SAMPLES[::-1]},
        {"data": [*SAMPLES[:-1], SAMPLES[-1] | {"label": 0}]},
    ],
)
def test_state_of_other_data_or_settings_is_refused(change):
    options = {"data": SAMPLES, "batch_size": 4, "shuffle": True}
    with pytest.raises(ValueError, match="other data or settings"):
        t2a.DataLoader(**options | change).load_state_dict(t2a.DataLoader(**options).state_dict())


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 2}, "upgrade"), ({"step": 99}, "damaged"), ({"epoch": "1"}, "damaged")],
)
def test_bad_states(change, message):
    loader = host(SAMPLES, 4)
    with pytest.raises(ValueError, match=message):
        loader.load_state_dict(loader.state_dict() | change)


def test_restoring_reads_no_skipped_batch():
    samples = [{"x": 2**40 if i < 12 else i} for i in range(20)]  # the first three batches fail
    loader = t2a.DataLoader(samples, 4, pad={"x": t2a.Pad(dtype="int8")})
    loader.load_state_dict(loader.state_dict() | {"step": 3})
    assert [batch["x"].tolist() for batch in loader] == [[12, 13, 14, 15], [16, 17, 18, 19]]


def test_members_and_order_change_each_epoch():
    loader = host(SAMPLES, 4, shuffle=True, bucket_by="ws", max_shapes=3)
    epochs = [list(loader) for _ in range(3)]
    for a, b in itertools.combinations(epochs, 2):
        assert set(map(frozenset, indices(a))) != set(map(frozenset, indices(b)))
        assert list(map(shape, a)) != list(map(shape, b))


@pytest.mark.parametrize("lengths", [[2] * 16 + [50] * 3, [50] * 16 + [2] * 3])
def test_a_bucket_smaller_than_a_batch_is_still_trained_on(lengths):
    loader = host(
        [{"ws": [1] * n} for n in lengths], 8, shuffle=True, bucket_by="ws", drop_last=True
    )
    assert len(loader) == 2
    assert {i for _ in range(6) for rows in indices(loader) for i in rows} == set(range(19))


@given(strategies.sentences(max_size=25), strategies.loader_options())
def test_no_sample_is_dropped_from_every_epoch(samples, options):
    options |= {"shuffle": True, "drop_last": True, "pad_last": False}
    loader, unseen = host(dataset(samples), **options), set(range(len(samples)))
    while unseen and len(loader):
        assert loader.epoch < 200
        unseen.difference_update(*indices(loader))
    assert len(loader) or len(samples) < options.get("batch_size", np.inf)


def test_seven_samples_on_three_hosts():
    hosts = [list(host(SAMPLES[:7], 3, shard=(i, 3))) for i in range(3)]
    assert list(map(len, hosts)) == [3, 3, 3]
    assert sorted(i for batches in hosts for b in batches for i in b.index) == [-1, -1, *range(7)]


def test_a_sharding_rounds_rows_up_to_its_devices():
    batches = list(t2a.DataLoader(SAMPLES[:7], 3, device=MESH))
    assert indices(batches) == [[0, 1, 2], [3, 4, 5], [6]]
    assert {leaf.addressable_shards[0].data.shape[0] for leaf in jax.tree.leaves(batches)} == {2}


@pytest.mark.parametrize("device", [True, MESH, jax.devices()[1]])
def test_abstract_batches_compile_ahead_of_time(device, compilations):
    samples = SAMPLES * 7  # enough for the loader to compile its transfer too
    loader = t2a.DataLoader(samples, 8, shuffle=True, bucket_by="ws", max_shapes=2, device=device)
    step = jax.jit(lambda batch: batch.mask("cs").sum())
    for batch in loader.abstract_batches():
        step.lower(batch).compile()
    compilations.clear()
    assert sum(int(step(b)) for b in loader) == len(reference.leaves([s["cs"] for s in samples]))
    assert not compilations


def test_pad_options_reach_fields_of_equal_length():
    pad = {
        "ws": t2a.Pad(max_len=8, multiple_of=4, side="left"),
        "ts": t2a.Pad(-100),
        "cs": t2a.Pad(length=(None, 3)),
    }
    loader = host(SAMPLES, 4, bucket_by="ws", pad=pad)
    assert {own["cs"][1:] for own in loader.shapes} == {(4, 3), (8, 3)}
    for batch in loader:
        assert batch["ws"].shape == batch["ts"].shape == batch["cs"].shape[:2]
        np.testing.assert_array_equal(batch["ts"] != -100, batch.mask("ws"))
        assert len(jax.tree.leaves(batch)) == 5 + 1 + 5, (
            "fields, index, and the lengths of each axis"
        )
    assert loader.report().truncated["ts"] == sum(len(s["ws"]) > 8 for s in SAMPLES)


@pytest.mark.parametrize("overflow", ["truncate_left", "error"])
def test_only_the_first_axis_is_taken_from_another_field(overflow):
    pad = {
        "w": t2a.Pad(max_len=3 if overflow == "error" else 2, overflow=overflow),
        "c": t2a.Pad(max_len=(None, 1)),
    }
    batch = host([{"w": [1, 3, 5], "c": [[1, 2], [3, 4], [5, 6]]}], 1, pad=pad).peek()
    assert batch["c"][..., 0].tolist() == batch["w"].tolist()
    assert batch["w"][0, -1] == 5


def test_given_shapes_hold_where_fields_happen_to_be_alike():
    train = host([{"src": [1] * 3, "tgt": [1] * 6}], 1)
    batch = host([{"src": [1], "tgt": [1]}], 1, shapes=train.shapes).peek()
    assert [shape(batch)] == train.shapes
    assert jax.tree.structure(batch) == jax.tree.structure(train.peek())


@pytest.mark.parametrize("options", [{}, {"bucket_by": "ws"}, {"shuffle": True}])
def test_an_evaluation_loader_takes_the_training_shapes(options):
    train = host(SAMPLES, 4, shuffle=True, max_shapes=3, pad_last=True)
    held_out = host(SAMPLES[:9], 4, pad_last=True, shapes=train.shapes, **options)
    assert all(shape(batch) in train.shapes for batch in held_out)
    longer = [*SAMPLES, strategies.sentence(0, [1] * 30, 1)]
    with pytest.warns(UserWarning, match="compiles once more"):
        assert sum(map(len, indices(host(longer, 4, shapes=train.shapes, **options)))) == 51


@pytest.mark.parametrize("side", ["right", "left"])
def test_collect(side):
    pad = {"ws": t2a.Pad(side=side)}
    loader = t2a.DataLoader(SAMPLES, 8, shuffle=True, drop_last=True, bucket_by="ws", pad=pad)
    results = loader.collect(lambda b: {"ts": b["ts"], "cs": b["cs"], "y": b["label"]}, like="cs")
    assert [r["ts"].tolist() for r in results] == [s["ts"] for s in SAMPLES]
    assert [[w.tolist() for w in r["cs"]] for r in results] == [s["cs"] for s in SAMPLES]
    assert [r["y"] for r in results] == loader.collect(lambda b: b["label"]) == list(range(50))
    assert loader.collect(lambda b: list(map(str, b.index.tolist()))) == list(map(str, range(50)))
    with pytest.raises(ValueError, match="one result per row"):
        loader.collect(lambda b: np.float32(0))
    with pytest.raises(ValueError, match="name a field of that shape"):
        loader.collect(lambda b: np.zeros((8, 99)), like="ws")
    with pytest.raises(ValueError, match="one host's shard"):
        host(SAMPLES, 8, shard=(0, 2)).collect(len)


@pytest.mark.parametrize("pad", [None, {"x": t2a.Pad(dtype="int32")}])
def test_an_error_surfaces_at_its_batch(pad):
    stream = iter(t2a.DataLoader([{"x": 2**40 if i == 9 else i} for i in range(20)], 4, pad=pad))
    assert indices([next(stream), next(stream)]) == [[0, 1, 2, 3], [4, 5, 6, 7]]
    with pytest.raises(OverflowError, match="sample 9"):
        next(stream)


@pytest.mark.parametrize("ending", ["finish", "break", "interrupt", "drop"])
def test_no_thread_is_left_behind(ending):
    before = set(threading.enumerate())
    loader = t2a.DataLoader(SAMPLES, 2)
    stream = iter(loader)
    next(stream)
    assert set(threading.enumerate()) > before
    if ending == "finish":
        assert len(list(itertools.islice(stream, 24))) == 24
    else:
        del stream
    if ending == "break":
        for _ in loader:
            break
    elif ending == "interrupt":
        with pytest.raises(KeyboardInterrupt):
            [signal.raise_signal(signal.SIGINT) for _ in loader]
    del loader
    gc.collect()
    assert set(threading.enumerate()) <= before


def test_prefetch_sees_the_callers_settings():
    with jax.default_device(jax.devices()[1]), enable_x64(True):
        batch = next(iter(t2a.DataLoader([{"x": 2**40}], 1)))
    assert batch["x"].devices() == {jax.devices()[1]}
    assert batch["x"].tolist() == [2**40]


def test_batches_that_are_kept_stay_as_they_were():
    loader = t2a.DataLoader(SAMPLES * 30, 2, shuffle=True)
    for batch in [*loader, *loader][::37]:
        assert reference.unpad(batch, "ws") == [SAMPLES[i % 50]["ws"] for i in batch.index.tolist()]


def test_reports_escape_field_names():
    report = host([{"<b>\x1b": [1]}], 1).report()
    assert "\x1b" not in str(report)
    assert "&lt;b&gt;" in report._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one"),
        ({"batch_size": 2, "max_tokens": 8}, "exactly one"),
        ({"max_tokens": 8}, "needs bucket_by"),
        ({"max_tokens": 8, "bucket_by": "ws"}, "sample 2"),
        ({"batch_size": 2, "bucket_by": len}, "must name a field"),
        ({"batch_size": 0}, "at least 1"),
        ({"batch_size": 2.5}, "must be an integer"),
        ({"batch_size": 2, "bucket_by": "wz"}, "did you mean 'ws'"),
        ({"batch_size": 2, "bucket_by": "y"}, "holds scalars"),
        ({"batch_size": 2, "shard": (2, 2)}, "less than the count"),
        ({"batch_size": 2, "drop_last": True, "pad_last": True}, "not both"),
        ({"batch_size": 2, "shapes": [{"ws": (2,)}]}, "2 axes"),
        ({"batch_size": 2, "pad": {"ws": t2a.Pad(max_len=3, overflow="error")}}, "sample 2"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((KeyError, TypeError, ValueError), match=message):
        t2a.DataLoader([{"ws": [1] * n, "y": n} for n in (3, 3, 9)], **options)


@pytest.fixture(scope="module")
def treebank(ewt):
    fields = {
        "words": t2a.Text("form"),
        "chars": t2a.Text("form", tokenizer="chars"),
        "tags": t2a.Label("upos", aligned_with="words"),
    }
    return t2a.Schema(fields).fit(ewt).encode(ewt)


@pytest.mark.parametrize("bucket_by", [None, ("words", "chars")])
def test_a_step_compiles_at_most_max_shapes_times(treebank, bucket_by, compilations):
    @jax.jit
    def step(batch):
        return batch.mask("tags").sum() + batch["chars"][0, 0, 0] * 0

    loader = t2a.DataLoader(
        treebank, 32, shuffle=True, bucket_by=bucket_by, max_shapes=4, pad_last=True
    )
    assert sum(int(step(batch)) for _ in range(5) for batch in loader) == 5 * 50_241
    assert 1 <= compilations.count("jit(step)") <= 4


@pytest.mark.parametrize(
    ("bucket_by", "name", "least"), [("words", "words", 0.78), (("words", "chars"), "chars", 0.12)]
)
def test_the_share_of_real_cells(treebank, bucket_by, name, least):
    loader = host(treebank, 32, shuffle=True, bucket_by=bucket_by, pad_last=True)
    reported, masks = loader.report().real[name], [batch.mask(name) for batch in loader]
    assert reported == sum(mask.sum() for mask in masks) / sum(mask.size for mask in masks)
    assert reported >= least
