"""`steps` across epochs, stacks of batches, and a function as a loader's data."""

import functools
import itertools
import json
import pickle
import threading

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import text2array_jax as t2a
from tests.integrations.support import assert_same_batches


def dataset(lengths):
    return t2a.Dataset.from_arrays(ids=[[1 + i] * n for i, n in enumerate(lengths)])


DATA = dataset([1 + i * 5 % 7 for i in range(20)])


def repacked(data, epoch):
    """Other rows, and another number of them, in each epoch."""
    return t2a.pack(t2a.mix([data], [1], size=len(data) + epoch % 3, seed=epoch), 8, seed=epoch)


def redrawn(data, epoch):
    """Other samples in each epoch, which the first epoch's shapes may not hold."""
    return t2a.mix([data], [1], size=2 + epoch % 4, seed=epoch)


def by_epochs(loader, count):
    """The reference: plain loops. Each batch comes with the state after it."""
    batches = itertools.islice(itertools.chain.from_iterable(itertools.repeat(loader)), count)
    return [(batch, loader.state_dict()) for batch in batches]


def unstacked(items, stack):
    if stack is None:
        return list(items)
    return [jax.tree.map(lambda x, i=i: x[i], item) for item in items for i in range(stack)]


CALLS = st.tuples(st.integers(0, 4), st.sampled_from([None, 1, 2, 5]), st.integers(0, 3))


@pytest.mark.filterwarnings("ignore:the given shapes do not hold")
@settings(max_examples=settings().max_examples * 2 // 3)
@given(
    lengths=st.lists(st.integers(1, 8), min_size=1, max_size=12),
    function=st.sampled_from([None, repacked, redrawn]),
    batch_size=st.integers(1, 4),
    shuffle=st.booleans(),
    bucket_by=st.sampled_from([None, "ids"]),
    max_shapes=st.sampled_from([1, 1, 3, None]),
    calls=st.lists(CALLS, min_size=2, max_size=4),
)
def test_any_split_of_a_run_gives_the_unbroken_run(lengths, function, calls, **options):
    """A call is a count, a stack, and the hosts to restore on first: 0 keeps the loaders."""
    data = functools.partial(function, dataset(lengths)) if function else dataset(lengths)
    if options["max_shapes"] != 1 or function is redrawn:
        calls = [(count, None, hosts) for count, _, hosts in calls]

    def make(hosts):
        shared = {"pad_last": True, "device": False, **options}
        return [t2a.DataLoader(data, shard=(at, hosts), **shared) for at in range(hosts)]

    total = sum(count * (stack or 1) for count, stack, _ in calls)
    unbroken = functools.cache(lambda hosts: [by_epochs(own, total) for own in make(hosts)])
    loaders, done = make(1), 0
    for count, stack, hosts in calls:
        if hosts:
            state, loaders = json.dumps(loaders[-1].state_dict()), make(hosts)
            for loader in loaders:
                loader.load_state_dict(json.loads(state))
        end = done + count * (stack or 1)
        for loader, wanted in zip(loaders, unbroken(len(loaders)), strict=True):
            found = unstacked(loader.steps(count, stack=stack), stack)
            assert len(found) == end - done
            if found:
                assert_same_batches(found, [batch for batch, _ in wanted[done:end]])
                assert loader.state_dict() == unbroken(1)[0][end - 1][1]
        done = end


def make(data=DATA, **options):
    return t2a.DataLoader(data, 4, **{"shuffle": True, "max_shapes": 1, "pad_last": True} | options)


def test_loops_and_steps_share_one_position():
    wanted, loader = [batch for batch, _ in by_epochs(make(), 14)], make()
    found = list(itertools.islice(loader, 2))
    first, second = loader.steps(2), loader.steps(3)  # neither begins until it is asked
    found += [*first, *second, *loader, *itertools.islice(loader.steps(), 3), *loader.steps(1)]
    assert_same_batches(found, wanted)
    assert not [own for own in threading.enumerate() if own.name.startswith("text2array_jax")]


@pytest.mark.parametrize("look", [lambda own: next(iter(own)), t2a.DataLoader.peek, np.iterable])
def test_a_look_between_steps_changes_nothing(look):
    loader = make(device=False)
    for batch, (wanted, state) in zip(loader.steps(12), by_epochs(make(), 12), strict=True):
        look(loader)
        assert (batch.index.tolist(), loader.state_dict()) == (wanted.index.tolist(), state)


def test_a_state_loaded_between_two_steps_takes_effect_at_once():
    unbroken, loader = by_epochs(make(), 7), make()
    steps = loader.steps(10)
    assert len(list(itertools.islice(steps, 7))) == 7
    loader.load_state_dict(unbroken[1][1])
    assert_same_batches(steps, [batch for batch, _ in unbroken[2:5]])


def update(table, batch):
    def loss(table):
        targets, weights = t2a.next_token_targets(batch["ids"], batch.segment_ids("ids"))
        errors = table[batch["ids"]] - targets / 20
        return t2a.masked_mean(errors**2, weights)

    return table - jax.grad(loss)(table), None


def on_mesh(*spec):
    return NamedSharding(Mesh(np.array(jax.devices()), ("a",)), PartitionSpec(*spec))


@pytest.mark.parametrize("sharded", [False, True])
def test_a_scan_over_a_stack_equals_single_steps(sharded):
    data, device = functools.partial(repacked, DATA), on_mesh("a") if sharded else True
    single = scanned = jax.device_put(np.zeros(21, np.float32), on_mesh() if sharded else None)
    step, scan = jax.jit(update), jax.jit(functools.partial(jax.lax.scan, update))
    for batch in make(data, device=device).steps(16):
        single, _ = step(single, batch)
    for stack in make(data, device=device).steps(2, stack=8):
        scanned, _ = scan(scanned, stack)
    np.testing.assert_allclose(scanned, single, rtol=1e-5, atol=1e-6)
    assert np.count_nonzero(np.asarray(single)) > 10


@pytest.mark.parametrize("spec", [("a",), (None, "a")])
def test_the_first_axis_of_a_stack_is_not_sharded(spec):
    [stack] = make(repacked(DATA, 0), device=on_mesh(*spec)).steps(1, stack=3)
    for leaf in jax.tree.leaves(stack):
        assert leaf.sharding.is_equivalent_to(on_mesh(*(None, *spec)[: leaf.ndim]), leaf.ndim)
    stack = jax.device_get(stack)
    np.testing.assert_array_equal(stack.mask("ids"), stack["ids"] > 0)


def test_strings_are_stacked_on_the_host():
    data = t2a.Dataset.from_arrays(name=["a", "bcd", "ef"], n=[1, 2, 2**40])
    stacks = t2a.DataLoader(data, 1).steps(stack=2)
    assert next(stacks)["name"].tolist() == [["a"], ["bcd"]]
    with pytest.raises(OverflowError, match="'n' of sample 2 holds"):
        next(stacks)


def recorded(calls, function=repacked):
    def data(epoch):
        assert threading.current_thread() is threading.main_thread()
        calls.append(epoch)
        return function(DATA, epoch)

    return data


@pytest.mark.parametrize("stack", [None, 7])
def test_a_function_is_called_once_for_each_epoch_that_is_needed(stack):
    loader = make(recorded(calls := []))
    assert "epoch 0" in repr(loader)
    assert not calls
    for _ in range(4):
        for _ in loader.steps(2, stack=stack):
            state = loader.state_dict()
        assert loader.report().batches == len(loader) > 0
    assert calls == list(range(loader.epoch + 1))
    assert loader.epoch > 1

    resumed = make(recorded(calls := []))
    resumed.load_state_dict(state)
    assert_same_batches([resumed.peek(), *resumed], [loader.peek(), *loader])
    assert calls == [state["epoch"]]


def test_later_epochs_reuse_the_first_shapes():
    def shrinking(epoch):
        return dataset([9 - epoch] * 4 + [4 - epoch] * 4)

    loader = make(shrinking, bucket_by="ids", max_shapes=2)
    assert {batch["ids"].shape for batch in loader.steps(7)} == {(4, 4), (4, 9)}
    jumped = make(shrinking, bucket_by="ids", max_shapes=2).iter_epoch(3)
    assert {batch["ids"].shape for batch in jumped} == {(4, 4), (4, 9)}
    copy = pickle.loads(pickle.dumps(loader := make(functools.partial(repacked, DATA))))
    assert_same_batches(copy.steps(5), loader.steps(5))
    assert_same_batches(pickle.loads(pickle.dumps(loader)).steps(5), copy.steps(5))


@pytest.mark.parametrize("fields", [("words", "chars"), ("chars",)])
def test_flat_fields_are_stacked_across_epochs(fields):
    samples = t2a.synthetic("zipf", 30)
    chars = t2a.Text("words", tokenizer="chars", flat=True, aligned_with="words")
    data = t2a.Schema(words=t2a.Text(), chars=chars).fit(samples).encode(samples).select(*fields)

    def shrinking(epoch):
        return data[5 * epoch :]

    found = unstacked(make(shrinking, device=False).steps(4, stack=5), 5)
    assert_same_batches(found, [batch for batch, _ in by_epochs(make(shrinking, device=False), 20)])


def test_a_state_of_other_data_is_refused_and_changes_nothing():
    function = functools.partial(repacked, DATA)
    state = by_epochs(make(function), 5)[-1][1]
    for data, given_state, words in [
        (lambda epoch: function(epoch + 1), state, "other data or settings"),
        (function, state | {"first_shapes": [{"ids": [9]}]}, "other data or settings"),
        (function, state | {"first_shapes": 3}, "damaged"),
        (function, state | {"epoch": -1}, "damaged"),
        (function, make().state_dict(), "this loader's data is a function"),
        (DATA, state, "give this loader that function"),
    ]:
        loader = make(data)
        with pytest.raises(ValueError, match=words):
            loader.load_state_dict(given_state)
        assert_same_batches(loader.steps(5), make(data).steps(5))


@pytest.mark.filterwarnings("ignore:the given shapes do not hold")
@pytest.mark.parametrize(
    ("data", "options", "arguments", "error", "words"),
    [
        (DATA, {}, {"count": -1}, ValueError, "count must be at least 0"),
        (DATA, {}, {"stack": 0}, ValueError, "stack must be at least 1"),
        (DATA[:0], {}, {}, ValueError, "epoch 0 has no batches"),
        (DATA[:5], {"pad_last": False}, {"stack": 2}, ValueError, "pad_last=True"),
        (DATA, {"max_shapes": 2, "bucket_by": "ids"}, {"stack": 2}, ValueError, "max_shapes=1"),
        (lambda e: dataset([1 + e]), {"max_shapes": None}, {"stack": 1}, ValueError, "'ids' has"),
        (lambda e: dataset([1 + e]), {}, {"stack": 2}, ValueError, "one shape.* epoch 1"),
        (lambda e: DATA[: 1 - e], {}, {}, ValueError, "epoch 1 has no batches"),
        (lambda e: [{f"x{e}": 1}], {}, {}, ValueError, r"data\(1\) has the fields \['x1'\]"),
        (lambda e: None, {}, {}, TypeError, r"data\(0\) gave None"),
    ],
)
def test_bad_input_names_the_fix(data, options, arguments, error, words):
    with pytest.raises(error, match=words):
        list(make(data, **options).steps(**{"count": 3} | arguments))


def test_a_stack_over_max_bytes_is_refused():
    loader = t2a.DataLoader([{"x": [1] * 100}], 1, max_bytes=4000, device=False)
    assert next(loader.steps(stack=5))["x"].shape == (5, 1, 100)
    with pytest.raises(ValueError, match=r"'x' would be stacked to .* max_bytes=4,000"):
        next(loader.steps(stack=10**12))
