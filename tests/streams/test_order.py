"""Which rows a Stream gives: whole passes, in shares, and the same after any kind of resume."""

import collections
import gzip
import itertools
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import text2array_jax as t2a
from tests.streams.helpers import documents, on_host, rows_of, saved, write_jsonl
from text2array_jax._src.storage import folders
from text2array_jax._src.streams.mixer import Mixer

KINDS = ["memory", "sliced", "stored", "files", "compressed", "list", "generator"]
SAMPLES = {kind: documents(23 + 3 * at, 1000 * at + 1) for at, kind in enumerate(KINDS)}

options = st.fixed_dictionaries(
    {"buffer_size": st.sampled_from([9, 40, 100, 10**6]), "seed": st.integers(0, 3)},
    optional={"shuffle": st.just(False)},
)
packings = st.sampled_from([{}, {"pack": 5}, {"pack": 8, "strategy": "concat"}])
weight = st.sampled_from([0, 0.001, 0.03, 0.2, 1, 1, 3, 50])


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Gives a new source of a kind."""
    folder = tmp_path_factory.mktemp("sources")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(folders, "SHARD_VALUES", 20)
        t2a.Dataset.from_samples(SAMPLES["stored"]).save(folder / "stored")
    assert len(list(folder.glob("stored/shards/*"))) > 3
    for half in (0, 1):
        write_jsonl(folder / f"{half}.jsonl", SAMPLES["files"][half::2])
        lines = "".join(json.dumps(sample) + "\n" for sample in SAMPLES["compressed"][half::2])
        (folder / f"{half}.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    makers = {
        "memory": lambda: t2a.Dataset.from_samples(SAMPLES["memory"]),
        "sliced": lambda: t2a.Dataset.from_samples([{"ids": [0]}, *SAMPLES["sliced"]])[1:],
        "stored": lambda: t2a.Dataset.load(folder / "stored"),
        "files": lambda: t2a.read(folder / "*.jsonl"),
        "compressed": lambda: t2a.read(folder / "*.gz"),
        "list": lambda: SAMPLES["list"],
        "generator": lambda: itertools.cycle(SAMPLES["generator"]),
    }
    return lambda kind: makers[kind]()


def ids_of(samples):
    return [each for sample in samples for each in sample["ids"]]


@given(st.sampled_from(KINDS[:-1]), options, packings, st.integers(1, 9))
def test_nothing_repeats_before_its_pass_ends(source, kind, options, packing, batch_size):
    wanted = ids_of(SAMPLES[kind])
    loader = on_host(t2a.Stream(source(kind), **options, **packing), batch_size, prefetch=0)
    ids = itertools.chain.from_iterable(row for batch in loader for row in rows_of([batch]))
    passes = [list(itertools.islice(ids, len(wanted))) for _ in range(2)]
    assert sorted(passes[0]) == sorted(passes[1]) == wanted
    once = on_host(t2a.Stream(source(kind), repeat=False, **options, **packing), batch_size)
    assert list(itertools.chain(*rows_of(once))) == passes[0]


@pytest.mark.parametrize("kind", KINDS[:-1])
def test_the_order_follows_the_pass_the_seed_and_the_name(source, kind):
    def rows(name="a", **options):
        stream = t2a.Stream({name: source(kind)}, buffer_size=60, **options)
        return rows_of(on_host(stream, len(SAMPLES[kind])).steps(2))

    first, size = rows(), len(SAMPLES[kind])
    assert first == rows()
    assert first[:size] != first[size:]
    assert rows(seed=1) != first != rows("b")
    assert rows(shuffle=False) == 2 * [sample["ids"] for sample in source(kind)]


def test_blocks_come_in_a_new_order_in_each_pass(source):
    for kind in ("memory", "stored", "files"):
        loader = on_host(t2a.Stream(source(kind), buffer_size=9), len(SAMPLES[kind]))
        firsts = [batch["ids"][0, 0] for batch in loader.steps(8)]
        assert np.ptp(firsts) > 40


@given(st.data(), st.integers(1, 12), st.integers(1, 20))
def test_each_source_stays_within_two_rows_of_its_share(data, count, batch_size):
    names = list(map(str, range(count)))
    mixture = st.lists(weight, min_size=count, max_size=count).filter(any)
    phases = data.draw(st.lists(st.tuples(mixture, st.integers(1, 12)), min_size=1, max_size=6))
    by_step = [weights for weights, steps in phases for _ in range(steps)]
    stream = t2a.Stream(
        dict.fromkeys(names, t2a.Dataset.from_arrays(x=range(500))),
        lambda step: dict(zip(names, by_step[step], strict=True)),
        source_field="source",
    )
    batches = on_host(stream, batch_size).steps(len(by_step))
    for shares, steps in itertools.groupby(tuple(np.divide(w, sum(w))) for w in by_step):
        drawn = np.concatenate([next(batches)["source"] for _ in steps])
        counts = np.cumsum(drawn[:, None] == np.arange(count), axis=0)
        assert np.abs(counts - np.outer(1 + np.arange(len(drawn)), shares)).max() <= 2
        assert not counts[-1][np.equal(shares, 0)].any()


@given(st.data(), st.integers(2, 30))
def test_the_mixer_keeps_its_bound_whatever_is_owed(data, count):
    def each(values):
        return st.lists(values, min_size=count, max_size=count)

    mixer = Mixer([0.0] * count, [0.0] * count, data.draw(each(st.floats(-50, 50))))
    mixer.set_weights(data.draw(each(weight).filter(any)))
    for _ in range(300):
        mixer.count(mixer.choose())
        assert max(map(abs, mixer.behind)) <= 2 + 1e-9


def test_a_small_share_is_served_though_the_weights_change_at_every_step():
    def weights(step):
        return {"large": 1 - (small := 0.01 + step / 50_000), "small": small}

    data = t2a.Dataset.from_arrays(x=range(500))
    stream = t2a.Stream({"large": data, "small": data}, weights, source_field="source")
    drawn = sum(batch["source"].sum() for batch in on_host(stream, 2).steps(1000))
    assert abs(drawn - sum(2 * weights(step)["small"] for step in range(1000))) < 1


phases = st.tuples(
    st.dictionaries(st.sampled_from(KINDS), weight, min_size=1, max_size=4).filter(
        lambda weights: any(weights.values())
    ),
    st.integers(1, 7),
    st.integers(1, 3),
    st.integers(0, 6),
)


@given(st.lists(phases, min_size=2, max_size=4), options, packings)
def test_any_resume_continues_each_source_exactly(source, phases, options, packing):
    options = options | packing | {"buffer_size": min(options["buffer_size"], 200)}
    state, seen = None, collections.defaultdict(list)
    for weights, batch_size, count, steps in phases:
        hosts = []
        for index in range(count):
            sources = {kind: source(kind) for kind in weights}
            stream = t2a.Stream(sources, weights, source_field="source", **options)
            hosts.append(on_host(stream, batch_size, shard=(index, count), prefetch=index))
            if state:
                hosts[-1].load_state_dict(state)
        for parts in zip(*(host.steps(steps) for host in hosts), strict=True):
            assert len({part["ids"].shape for part in parts}) == 1
            numbers = np.concatenate([part["source"][part.valid] for part in parts])
            assert len(numbers) == batch_size
            for number, row in zip(numbers, rows_of(parts), strict=True):
                seen[list(weights)[number]].append(row)
        state = saved(hosts[0])
        assert all(host.state_dict() == state for host in hosts)
    assert state["step"] == sum(phase[-1] for phase in phases)
    for kind, rows in seen.items():
        alone = on_host(t2a.Stream({kind: source(kind)}, **options), len(rows))
        assert rows == rows_of(alone.steps(1))


@settings(max_examples=settings().max_examples // 2)
@given(options, packings, st.booleans(), st.integers(0, 25), st.integers(1, 6))
def test_an_unchanged_resume_gives_the_same_batches(source, options, packing, repeat, stop, size):
    def make():
        def weights(step):
            return {"stored": 3, "files": 1 + step // 7, "list": 0.4}

        sources = {kind: source(kind) for kind in weights(0)}
        return on_host(t2a.Stream(sources, weights, repeat=repeat, **options, **packing), size)

    first, second, unbroken = make(), make(), make()
    batches = list(first.steps(stop))
    second.load_state_dict(saved(first))
    batches += second.steps(30 - stop)
    assert [b["ids"].tolist() for b in batches] == [b["ids"].tolist() for b in unbroken.steps(30)]
    assert second.state_dict() == unbroken.state_dict()


def test_a_source_that_is_used_up_leaves_and_the_last_ends_the_stream():
    sizes = {"a": 2, "b": 7, "never": 3}
    sources = {name: t2a.Dataset.from_arrays(x=range(size)) for name, size in sizes.items()}
    stream = t2a.Stream(sources, {"a": 1, "b": 1, "never": 0}, repeat=False, source_field="source")
    wanted = [[0, 1, 0, 1], [1, 1, 1, 1], [1]]
    assert [batch["source"].tolist() for batch in on_host(stream)] == wanted
    assert len(list(on_host(stream, drop_last=True))) == 2
    loader = on_host(stream, pad_last=True)
    assert [batch.valid.sum() for batch in loader] == [4, 4, 1]
    assert not list(loader)
    with pytest.raises(ValueError, match="has ended"):
        loader.peek()
    again = on_host(t2a.Stream(sources, {"a": 1, "b": 0, "never": 0}))
    again.load_state_dict(saved(loader))
    assert sorted(again.peek()["x"]) == [0, 0, 1, 1]
