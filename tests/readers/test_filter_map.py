import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest

import text2array_jax as t2a
from tests.readers.checks import described, whole_and_in_parts

TABLE = "text,n\n" + "".join(f"w{n},{n}\n" for n in range(10))
NUMBERS = t2a.Schema(n=t2a.Number(dtype="int32"))


def is_odd(sample):
    return int(sample["n"]) % 2


def doubled(sample):
    return {"n": 2 * int(sample["n"])}


def process_id(sample):
    return {"n": os.getpid()}


def numbers(data):
    return [int(sample["n"]) for sample in data]


def test_steps_apply_in_order_to_each_part_and_keep_lines(write):
    records = t2a.read(path := write("a.csv", TABLE))
    changed = records.filter(is_odd).map(doubled)
    assert numbers(whole_and_in_parts(changed)) == [2, 6, 10, 14, 18]
    assert described(changed)[1] == ({"n": 6}, f"{path}, line 5")
    assert list(records.map(doubled).filter(is_odd)) == []
    assert (changed.paths, changed.formats, len(list(records))) == (records.paths, ("csv",), 10)


def test_nothing_runs_before_it_is_needed(write):
    seen = []
    records = t2a.read(write("a.csv", TABLE)).filter(lambda sample: not seen.append(sample))
    records.parts(1)
    assert (next(iter(records)), len(seen)) == ({"text": "w0", "n": "0"}, 1)


def test_parallel_files_take_steps_too(write):
    records = t2a.read_parallel(n=write("a.txt", "1\n2\n3\n"), text=write("b.txt", "a\nb\nc\n"))
    assert numbers(whole_and_in_parts(records.filter(is_odd))) == [1, 3]


def test_errors_name_the_line(write):
    records = t2a.read(write("a.csv", TABLE + "last,many\n"))
    with pytest.raises(ValueError, match=r"(?s)invalid literal.*is_odd.*a.csv, line 12"):
        list(records.filter(is_odd))
    with pytest.raises(ValueError, match=r"a.csv, line 12"):
        NUMBERS.encode(records.filter(lambda sample: sample["n"] > "5").map(dict))
    with pytest.raises(TypeError, match=r"line 2: .* must return a dict \(got None\)"):
        list(records.map(lambda sample: sample.update(n=1)))
    with pytest.raises(TypeError, match="must be callable"):
        records.filter("text")


def test_shards_are_named_by_the_functions(write, tmp_path_factory):
    records = t2a.read(write("a.csv", TABLE))

    def shards(source):
        folder = tmp_path_factory.mktemp("data")
        assert numbers(NUMBERS.encode(source, folder)) == list(range(10))
        return tuple(os.listdir(folder / "shards"))

    def below(limit):
        return records.filter(lambda sample: int(sample["n"]) < limit)

    assert shards(below(90)) == shards(below(90))
    sources = [records, below(90), below(95), records.filter(dict), records.map(dict)]
    assert len(set(map(shards, sources))) == len(sources)


@pytest.mark.slow
def test_steps_run_in_the_workers(write):
    records = t2a.read(write("a.csv", TABLE)).filter(is_odd).map(process_id)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        found = numbers(NUMBERS.encode(records, executor=pool))
        assert found == [pool.submit(os.getpid).result()] * 5
