"""Pickled readers of each release must open for ever. Their paths are relative to `v1`."""

import io
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import text2array_jax as t2a

V1 = Path(__file__).parent / "v1"


def readers():
    """Each kind of reader, whole and in parts, and what wraps one."""
    whole = {name: t2a.read(f"files/a.{name}") for name in ("csv", "json", "jsonl", "conllu")}
    whole |= {name: t2a.read("files/en.txt", name) for name in ("lines", "paragraphs", "text")}
    whole |= {
        "tsv": t2a.read("files/a.tsv", names=["text", "y"], columns="y", skip_rows=1),
        "conll": t2a.read("files/a.conll", encoding="cp1252"),
        "parquet": t2a.read("files/a.parquet"),
        "midi": t2a.read("files/a.mid"),
        "named": t2a.read(["files/en.txt", "files/fr.txt"], file_field="file"),
        "parallel": t2a.read_parallel(en="files/en.txt", fr="files/fr.txt"),
    }
    parts = {f"parts of {name}": records.parts(1) for name, records in whole.items()}
    batches = t2a.BatchIterator(t2a.ShuffleIterator(whole["csv"], seed=1, buffer_size=2), 2)
    view = t2a.Vocab.from_samples(whole["parallel"]).stoi(whole["parallel"])
    places = [place for _, place in whole["jsonl"].located()]
    return whole | parts | {"batches": batches, "view": view, "places": places}


def contents(name, reader):
    if name == "places":
        return [Path(str(place)).name for place in reader]
    if name.startswith("parts"):
        return [list(part) for part in reader]
    return list(map(list, reader)) if name == "batches" else list(reader)


@pytest.fixture(autouse=True)
def _in_the_folder(monkeypatch):
    monkeypatch.chdir(V1)


def test_released_pickles_give_their_samples():
    old, new = pickle.loads((V1 / "readers.pickle").read_bytes()), readers()
    assert old.keys() == new.keys()
    for name in new:
        assert contents(name, old[name]) == contents(name, new[name]) != [], name


def test_released_pickles_can_be_divided_and_pickled_again():
    old, new = pickle.loads((V1 / "readers.pickle").read_bytes()), readers()
    copies = OnlyThePackage(io.BytesIO(pickle.dumps(old))).load()
    for name in new:
        assert contents(name, copies[name]) == contents(name, new[name]), name
        if name.startswith("parts"):
            whole = old[name.removeprefix("parts of ")]
            assert contents(name, whole.parts(1)) == contents(name, new[name])
            for part, current in zip(old[name], new[name], strict=True):
                assert [list(inner) for inner in part.parts(1)] == [list(current)]
                assert part.formats == current.formats
                assert [Path(path).absolute() for path in part.paths] == [*map(Path, current.paths)]
            assert len({part.fingerprint() for part in old[name]}) == len(new[name])


def test_released_pickles_load_before_the_package_is_imported():
    program = "import pickle, sys; print(len(pickle.load(sys.stdin.buffer)))"
    done = subprocess.run(
        [sys.executable, "-c", program],
        input=(V1 / "readers.pickle").read_bytes(),
        cwd=Path(t2a.__file__).parents[1],
        capture_output=True,
    )
    assert done.stdout.strip() == b"%d" % len(readers()), done.stderr


class OnlyThePackage(pickle.Unpickler):
    def find_class(self, module, name):
        assert module in ("text2array_jax", "builtins")
        return super().find_class(module, name)


def test_new_pickles_name_only_the_package():
    for name, reader in readers().items():
        copy = OnlyThePackage(io.BytesIO(pickle.dumps(reader))).load()
        assert contents(name, copy) == contents(name, reader) != [], name


class AsWritten(pickle.Unpickler):
    """Gives each object as its kind and its arguments."""

    def find_class(self, module, name):
        assert (module, name) == ("text2array_jax", "_restore")
        return lambda kind, arguments: (kind, arguments)


def test_new_pickles_hold_only_paths_options_and_ranges():
    """Users' files hold these kinds and keys, so they may only be added to."""
    csv, en, fr = (str(Path("files", name).absolute()) for name in ("a.csv", "en.txt", "fr.txt"))
    given = {"columns": ("y",), "names": ("x", "y"), "skip_rows": 1, "encoding": "utf-8"}
    guessed = {"format": "csv", "delimiter": ";", "quoting": True}
    records = t2a.read(csv, file_field="file", **given)
    part = records.parts(1)[1]
    _, place = next(part.located())
    pair = t2a.read_parallel(en=en, fr=fr).parts(1)[0]

    def options(**values):
        return "read options", values | {"max_record_bytes": 2**28}

    written = AsWritten(io.BytesIO(pickle.dumps([records, part, place, pair]))).load()
    named = {"paths": (csv,), "file_field": "file"}
    assert written == [
        ("files", named | {"options": options(**given), "start": 0, "stop": None}),
        ("files", named | {"options": options(**given, **guessed), "start": 29, "stop": 37}),
        ("place", {"path": csv, "number": 1, "start": 29, "unit": "line"}),
        (
            "parallel files",
            {
                "fields": ("en", "fr"),
                "paths": (en, fr),
                "options": options(),
                "ranges": ((0, 7), (0, 9)),
            },
        ),
    ]


def test_a_part_is_unpickled_without_its_file(tmp_path):
    (tmp_path / "a.csv").write_text("text\na\nb\n")
    data = pickle.dumps(t2a.read(tmp_path / "a.csv").parts(1)[1])
    (tmp_path / "a.csv").unlink()
    part = pickle.loads(data)
    with pytest.raises(FileNotFoundError):
        list(part)
