"""A DataLoader over a Stream: its states, its reading, its devices, and what it refuses."""

import gc
import os
import pickle
import shutil
import threading
import weakref

import fsspec
import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import text2array_jax as t2a
from tests import stores
from tests.streams.helpers import documents, on_host, rows_of, saved, write_jsonl
from text2array_jax._src.storage import folders

DATA = t2a.Dataset.from_samples(documents(60))


def packed(**options):
    return t2a.Stream(DATA, **{"pack": 8, "buffer_size": 70} | options)


def test_loops_and_steps_go_on_from_one_place_and_peek_does_not_move_it():
    wanted = rows_of(on_host(packed()).steps(7))
    loader = t2a.DataLoader(packed(), 4)
    first = loader.peek()
    assert isinstance(first["ids"], jax.Array)
    older = iter(loader)
    batches = [next(older), *loader.steps(2), next(older), *loader.steps(0)]
    state = loader.state_dict()
    batches += [loader.peek(), next(older), next(older)][1:]
    assert rows_of([first]) + rows_of(batches[1:]) == wanted[:24]
    loader.load_state_dict(state)
    assert rows_of([next(older)]) == wanted[16:20]
    assert repr(loader) == "DataLoader(Stream(['data']), step 5)"


@pytest.mark.parametrize("sharded", [False, True])
def test_stacks_and_abstract_batches_match_the_batches(sharded):
    mesh = Mesh(np.array(jax.devices()), ("rows",))
    device = NamedSharding(mesh, PartitionSpec("rows")) if sharded else True
    loader, single = (t2a.DataLoader(packed(), 3, device=device) for _ in range(2))
    assert loader.shapes == [{"ids": (3 + sharded, 8)}]
    [abstract] = loader.abstract_batches()
    total = jax.jit(lambda batch: (batch["ids"] * batch.mask("ids")).sum())
    compiled = total.lower(abstract).compile()
    wanted = [int(compiled(batch)) for batch in single.steps(12)]
    stacks = loader.steps(4, stack=3)
    assert [each for stack in stacks for each in jax.vmap(total)(stack).tolist()] == wanted
    assert loader.state_dict() == single.state_dict()


def test_batches_too_few_for_a_stack_are_left_for_steps():
    loader = on_host(t2a.Stream(DATA, repeat=False), 8, pad_last=True, shapes=[{"ids": (8, 7)}])
    assert len(list(loader.steps(stack=3))) == 2
    assert [batch.valid.sum() for batch in loader] == [8, 4]


def test_a_pickled_loader_goes_on(tmp_path):
    samples = t2a.synthetic("sentences", 40)
    schema = t2a.Schema(text=t2a.Text()).fit(samples)
    schema.encode(samples, tmp_path / "stored")
    sources = {
        "raw": write_jsonl(tmp_path / "a.jsonl", samples),
        "stored": t2a.Dataset.load(tmp_path / "stored"),
    }
    stream = t2a.Stream(sources, {"raw": 1, "stored": 2}, schema=schema, pack=16, buffer_size=300)
    loader = t2a.DataLoader(stream, 4)
    list(loader.steps(5))
    copy = pickle.loads(pickle.dumps(loader))
    assert rows_of(copy.steps(9), "text") == rows_of(loader.steps(9), "text")


def test_a_generator_resumes_after_a_peek_but_cannot_go_back_or_repeat():
    def make(**options):
        return on_host(t2a.Stream(iter(documents(60)), buffer_size=40, **options))

    first, second = make(repeat=False), make(repeat=False)
    start = saved(first)
    list(first.steps(8))
    second.peek()
    second.load_state_dict(saved(first))
    gc.collect()
    with pytest.raises(ValueError, match="generator cannot be read again"):
        second.load_state_dict(start)
    assert rows_of(second) == rows_of(first) != []
    batches = []
    with pytest.raises(ValueError, match="cannot repeat: pass repeat=False"):
        batches.extend(make())
    assert len(batches) == 15


def test_a_known_name_with_other_rows_is_refused_and_a_copy_is_not(tmp_path):
    records = write_jsonl(tmp_path / "a.jsonl", documents(60))
    DATA.save(tmp_path / "stored")

    def resumes(before, after):
        first, second = (on_host(t2a.Stream({"web": s}, buffer_size=200)) for s in (before, after))
        list(first.steps(2))
        start = second.state_dict()
        try:
            second.load_state_dict(saved(first))
        except ValueError as error:
            assert "source 'web' gives other rows" in str(error)  # noqa: PT017
            assert second.state_dict() == start
            return False
        return rows_of(second.steps(20)) == rows_of(first.steps(20))

    (tmp_path / "copy").mkdir()
    os.utime(shutil.copy(tmp_path / "a.jsonl", tmp_path / "copy"), (0, 0))
    shutil.copytree(tmp_path / "stored", tmp_path / "copy" / "stored")
    assert resumes(records, t2a.read(tmp_path / "copy" / "a.jsonl"))
    assert resumes(*(t2a.Dataset.load(f / "stored") for f in (tmp_path, tmp_path / "copy")))
    assert resumes(records.filter(lambda s: s["ids"]), records.filter(lambda s: len(s["ids"]) > 0))
    assert not resumes(records, records.filter(lambda s: len(s["ids"]) > 4))
    assert not resumes(records, records.map(lambda s: {"ids": s["ids"][::-1]}))
    assert not resumes(records, write_jsonl(tmp_path / "copy" / "a.jsonl", documents(61)))
    assert not resumes(DATA, DATA[:-1])
    assert not resumes(DATA, records)
    assert not resumes(documents(60), documents(60, first=2))


def with_record(**changes):
    return lambda state: state | {"sources": {"data": state["sources"]["data"] | changes}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _: on_host(packed(seed=1)).state_dict(), "seed was 1 and is 0"),
        (lambda _: on_host(packed(pack=9)).state_dict(), "pack was {'length': 9"),
        (lambda _: on_host(packed(buffer_size=9)).state_dict(), "buffer_size was 9"),
        (lambda _: on_host(DATA).state_dict(), "no state of a loader over a Stream"),
        (lambda state: state | {"stream": 2}, "upgrade"),
        (lambda state: state | {"step": -1}, "damaged"),
        (lambda state: state | {"sources": {"data": 1}}, "damaged"),
        (with_record(used=1000), "damaged"),
        (with_record(owed=float("nan")), "damaged"),
        (with_record(group=1000), "other rows"),
    ],
)
def test_a_state_of_another_run_is_refused(change, message):
    loader = on_host(packed())
    state = loader.state_dict()
    with pytest.raises(ValueError, match=message):
        loader.load_state_dict(change(state))
    assert loader.state_dict() == state


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: len(on_host(packed())), "len needs all rows"),
        (lambda: on_host(packed()).report(), "report needs all rows"),
        (lambda: on_host(packed()).collect(len), "collect needs all rows"),
        (lambda: on_host(packed()).epoch, "no epochs"),
        (lambda: on_host(packed()).iter_epoch(0), "no epochs"),
        (lambda: on_host(packed(), bucket_by="ids"), "lengths of all rows"),
        (lambda: on_host(packed(), None, max_tokens=9, bucket_by="ids"), "lengths of all rows"),
        (lambda: on_host(packed(), seed=1), "give shuffle and seed to the Stream"),
        (lambda: on_host(packed(shuffle=False), shuffle=True), "give shuffle and seed"),
        (lambda: on_host(t2a.Stream(DATA)).abstract_batches(), "width of field 'ids' depends"),
        (lambda: on_host(t2a.Stream(DATA)).steps(stack=2), "stack needs the shapes"),
        (lambda: on_host(t2a.Stream(DATA), max_shapes=1).peek(), "max_shapes needs the shapes"),
        (lambda: on_host(packed(repeat=False)).steps(stack=2), "last batch may be short"),
        (lambda: on_host(DATA).load_state_dict(on_host(packed()).state_dict()), "over a Stream"),
        (lambda: on_host(packed(source_field="ids")).peek(), "has a field 'ids' already"),
        (lambda: on_host(t2a.Stream({"a": DATA, "b": DATA[:0]})).peek(), "'b' has no rows"),
        (lambda: on_host(t2a.Stream([])).peek(), "has no rows"),
        (lambda: on_host(packed(weights=lambda _: {"data": -1})).peek(), r"weights\(0\) must be"),
        (lambda: t2a.Stream([DATA, DATA]), "several sources need names"),
        (lambda: t2a.Stream({}), "at least one source"),
        (lambda: t2a.Stream("web.jsonl"), "open it with read"),
        (lambda: t2a.Stream({"a": documents}), "source 'a' must be a Dataset"),
        (lambda: t2a.Stream({"web": DATA}, [1]), "must be a dict"),
        (lambda: t2a.Stream({"web": DATA}, {"wbe": 1}), "did you mean 'web'"),
        (lambda: t2a.Stream({"a": DATA, "b": DATA}, {"a": 1}), "lacks the source 'b'"),
        (lambda: t2a.Stream({"a": DATA}, {"a": 0}), "not all 0"),
        (lambda: t2a.Stream(DATA, strategy="concat"), "give pack too"),
        (lambda: packed(strategy="tight"), "strategy must be one of"),
        (lambda: packed(pack=True), "pack must be an integer"),
        (lambda: packed(schema=t2a.Schema(text=t2a.Text())), "fit"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(action, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        action()


def test_a_bad_sample_is_named_by_its_line_after_the_batches_before_it(tmp_path):
    samples = [{"number": 1}] * 50 + [{"number": "many"}]
    records = write_jsonl(tmp_path / "a.jsonl", samples)
    stream = t2a.Stream(
        records, schema=t2a.Schema(number=t2a.Number()), shuffle=False, buffer_size=400
    )
    batches = []
    with pytest.raises((TypeError, ValueError), match=r"a\.jsonl, line 51") as error:
        batches.extend(t2a.DataLoader(stream, 2))
    assert len(batches) > 15
    assert error.value.__notes__[-1] == "in a buffer of the source 'data'"


def test_the_next_buffer_is_encoded_in_the_background_and_no_further_one():
    read, second_is_read = [], threading.Event()

    def samples():
        for number in range(10_000):
            read.append(threading.current_thread())
            if number == 2000:
                second_is_read.set()
            yield {"number": number}

    loader = on_host(t2a.Stream(samples(), buffer_size=2 * 1000))
    assert not read
    next(loader.steps(1))
    assert second_is_read.wait(60)
    assert len(read) < 4500  # samples are read some at a time
    assert threading.current_thread() not in read


def test_a_forgotten_loop_keeps_no_later_buffers():
    loader = on_host(packed(), prefetch=0)
    forgotten = loader.steps()
    next(forgotten)
    buffers = weakref.WeakSet(loader._run._place.cursors[0].buffer for _ in loader.steps(100))
    assert len(buffers) <= 3


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """A Dataset of many shards in a store, the shards that are fetched, and the local copies."""
    (tmp_path / "store").mkdir()
    monkeypatch.setenv("TEST_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("T2A_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(folders, "SHARD_VALUES", 15)
    fsspec.register_implementation("store", stores.Store, clobber=True)
    DATA.save("store://bucket/web")
    fetched = set()

    def watch(kind, key):
        if kind == "get" and "/shards/" in key:
            fetched.add(key.split("/")[-2])

    monkeypatch.setattr(stores.Store, "fault", staticmethod(watch))
    return t2a.Dataset.load("store://bucket/web"), fetched, tmp_path / "cache"


def test_a_resume_fetches_one_buffer_and_finished_copies_are_removed(bucket):
    data, fetched, cache = bucket
    loader = on_host(t2a.Stream(data, buffer_size=30), 1, prefetch=0)
    copies = [len(list(cache.iterdir())) for _ in range(50) for _ in loader.steps(1)]
    assert len(fetched) > 10
    assert 0 < max(copies) <= 2 * 3
    state, wanted = saved(loader), rows_of(loader.steps(5))
    del loader
    gc.collect()
    assert not list(cache.iterdir())
    fetched.clear()
    loader = on_host(t2a.Stream(data, buffer_size=30))
    loader.load_state_dict(state)
    assert 0 < len(fetched) <= 3
    assert rows_of(loader.steps(2))[:5] == wanted


def test_after_a_failed_transfer_the_loader_goes_on_where_it_stood(bucket, monkeypatch):
    loader = on_host(t2a.Stream(bucket[0], buffer_size=30, repeat=False))
    batches = list(loader.steps(1))
    with monkeypatch.context() as patch:
        patch.setattr(
            stores.Store, "fault", staticmethod(lambda kind, _: kind == "get" and "break")
        )
        with pytest.raises(OSError, match="store://bucket/web"):
            batches.extend(loader)
    assert sorted(rows_of([*batches, *loader])) == [sample["ids"] for sample in DATA]
