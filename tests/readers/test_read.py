"""Paths, options, format detection and the interface of Records."""

import os
import pickle

import pytest

import text2array_jax as t2a
from tests.readers.checks import samples


@pytest.mark.parametrize(
    ("name", "content", "format"),
    [
        ("a.txt", "Hello, you.\nWell, no.\nOh, yes.\n", "lines"),
        ("a.txt", "\tAn indented start.\n\tAnd another.\n", "lines"),
        ("a.txt", "Chapter I\n\nChapter II\n\nChapter III\n", "lines"),
        ("a.txt", "[music] plays\n{laughs}\n", "lines"),
        ("a.txt", "text\tlabel\nGood one\t1\n", "tsv"),
        ("a.txt", "good\t1\nbad\t0\n\nfine\t1\n", "tsv"),
        ("a.txt", "good\tPOS\nbad\tNEG\nfine\tPOS\n\nnice\tPOS\npoor\tNEG\n", "tsv"),
        ("a.txt", "I\tPRON\nran\tVERB\n\nWe\tPRON\nsat\tVERB\n\nGo\tVERB\n", "conll"),
        ("a.txt", "Costs 1,000 euros\nAbout 2,000 came\nOnly 3,500 left\n", "lines"),
        ("a.txt", "My title\n\ntext,label\nGood one,1\n", "csv"),
        ("a.txt", "text,label\nGood one,1\n", "csv"),
        ("a.txt", "Good one;1\nBad, that;0\nFine;1\n", "csv"),
        ("a.txt", '{"a": 1}\n{"a": 2}\n', "jsonl"),
        ("a.txt", '[\n{"a": 1}]', "json"),
        ("a.json", '{"a": 1}\n{"a": 2}\n', "jsonl"),
        ("a.ndjson", '{\n"a": 1}', "json"),
        ("eng.train", "-DOCSTART- -X- O\n\nEU NNP B-ORG\n", "conll"),
        ("train.txt", "EU B-ORG\nrejects O\n", "conll"),
        ("train.tsv", "EU\tB-ORG\nrejects\tO\n\nIt\tO\n", "conll"),
        ("a.tsv", "word\ttag\nEU\tB-ORG\n\nIt\tO\n", "tsv"),
        ("a.conll", "1\tw\t_\tX\t_\t_\t0\troot\t_\t_\n", "conllu"),
        ("empty", "", "lines"),
    ],
)
def test_format_detection(write, name, content, format):
    assert t2a.read(write(name, content)).formats == (format,)


def test_globs_and_lists_outlive_a_change_of_folder(tmp_path, monkeypatch):
    for name, content in {"b.txt": "b", "a.txt": "a", "c[1].csv": "text\nc"}.items():
        (tmp_path / name).write_text(content)
    monkeypatch.chdir(tmp_path)
    records = t2a.read(["c[1].csv", "*.txt"])
    monkeypatch.chdir(tmp_path.parent)
    copy = pickle.loads(pickle.dumps(records))
    assert list(copy) == list(records) == list(records) == [{"text": text} for text in "cab"]
    assert records.formats == ("csv", "lines")
    assert len(records.parts(100)) == 3
    assert repr(records) == f"<Records of {tmp_path / 'c[1].csv'} and 2 more>"
    assert not hasattr(records, "__len__")


def test_bad_paths_fail_at_the_call(tmp_path):
    with pytest.raises(FileNotFoundError, match="no such file"):
        t2a.read(tmp_path / "a.csv")
    with pytest.raises(FileNotFoundError, match="no file matches"):
        t2a.read(tmp_path / "*.csv")
    with pytest.raises(FileNotFoundError):
        t2a.read_parallel(src=tmp_path / "a.en")
    with pytest.raises(IsADirectoryError, match="pass a glob"):
        t2a.read(tmp_path)
    with pytest.raises(ValueError, match="at least one file"):
        t2a.read([])
    with pytest.raises(TypeError, match="must be a path"):
        t2a.read(3)
    with pytest.raises(TypeError, match="a file for each field"):
        t2a.read_parallel()


@pytest.mark.parametrize(
    "options",
    [
        {"format": "xlsx"},
        {"columns": []},
        {"columns": [0]},
        {"names": ["a", "a"]},
        {"delimiter": "\\t"},
        {"quoting": "yes"},
        {"skip_rows": -1},
        {"skip_rows": 1.5},
        {"encoding": "hex"},
        {"max_record_bytes": 0},
        {"records": ["data"]},
    ],
)
def test_bad_options_fail_at_the_call(write, options):
    with pytest.raises((TypeError, ValueError), match=f"{next(iter(options))} must"):
        t2a.read(write("a.csv", "text\n"), **options)


def test_fingerprints_follow_files_ranges_and_options(write):
    path = write("a.txt", "a\nb\n")
    records = t2a.read(path)
    others = [t2a.read(path, "text"), t2a.read([path, path]), t2a.read_parallel(text=path)]
    others += [*records.parts(1), *t2a.read(path, columns="TEXT").parts(1)]
    prints = [each.fingerprint() for each in (records, *others)]
    assert len(set(prints)) == len(prints)
    assert pickle.loads(pickle.dumps(others[-1])).fingerprint() == prints[-1]
    assert t2a.read(path).fingerprint() == prints[0]
    os.utime(path, ns=(1, 1))
    assert records.fingerprint() != prints[0]


def test_a_pass_reads_the_file_as_it_now_is(write):
    path = write("a.csv", "text,label\na,1\n")
    records = t2a.read(path)
    before = list(records)
    path.write_text("label;text\n1;a\n")
    assert list(records) == before == samples(path)


def test_an_error_in_a_part_counts_lines_from_the_top(write):
    parts = t2a.read(write("a.jsonl", '{"a": 1}\n' * 99 + "oops\n")).parts(90)
    assert len(parts) == 10
    with pytest.raises(ValueError, match="line 100"):
        list(parts[-1])


def test_errors_are_plain_and_spell_options_as_keywords(write):
    with pytest.raises(ValueError, match=r"names=\[...\] .* format='lines' if") as caught:
        list(t2a.read(write("a.csv", "Fine {x}.,1\nPoor.,0\n")))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.args) == (ValueError, (str(caught.value),))
