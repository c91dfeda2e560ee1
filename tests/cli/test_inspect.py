import json
import re

import pandas as pd
import pytest

import text2array_jax as t2a
from tests.cli.helpers import jsonl, run_snippet, write
from text2array_jax._src.cli.flags import SAMPLE
from text2array_jax._src.readers.read import FORMATS

SMALL = {
    "csv": "text;label\nGood, cheap;1\nBad;0\n",
    "tsv": "text\tlabel\nGood, cheap\t1\nBad\t0\n",
    "jsonl": '{"text": "a b"}\n{"text": "c"}\n',
    "json": '[{"text": "a b"}, {"text": "c"}]',
    "conllu": "1\tHi\thi\tINTJ\t_\t_\t0\troot\t_\t_\n\n" * 2,
    "conll": "Oslo B-LOC\nis O\n\nHi O\n",
    "fasttext": "__label__tea __label__heat how long\n__label__tea which\n",
    "lines": "a b\nc\n",
    "paragraphs": "a\nb\n\nc\n",
    "text": "a\nb\n",
}
TEXT_AND_LABEL = {"text": "Text", "label": "Label"}
TAGGED = {"tokens": "Text", "tags": "Label", "chars": "Text"}


def kinds(found):
    return {name: field["kind"] for name, field in found["fields"].items()}


def test_default_sample_shows_a_batch_that_the_snippet_gives(cli):
    out = cli.ok("inspect")
    samples = list(t2a.read(SAMPLE))
    words = sum(len(sample["form"]) for sample in samples)
    assert f"{len(samples)} sentences, {words} words" in out
    names = run_snippet(out[out.index("# To load") :])
    batch = next(names["loader"].iter_epoch(0))
    rows = re.findall(r"Row (\d+).*\n.*\n.*\n +\(id\)(.*)\n +\(mask\)(.*)", out)
    assert len(rows) == 2
    for row, ids, mask in rows:
        assert list(map(int, ids.split()[:5])) == batch["form"][int(row), :5].tolist()
        assert list(map(int, mask.split()[:5])) == batch.mask("form")[int(row), :5].tolist()
    assert f"int32{list(batch['chars'].shape)}" in out
    assert f"float32{[*batch['form'].shape, 16]}" in out


def test_treebank(cli, corpora):
    out = cli.ok("inspect", corpora / "ud_english_ewt/en_ewt-ud-dev.conllu")
    assert "2,001 sentences, 25,147 words" in out.splitlines()[0]
    assert len(out.splitlines()) < 90


@pytest.mark.parametrize(
    ("path", "flags", "expected"),
    [
        ("anna_karenina/anna.txt", ["--format", "paragraphs"], {"text": "Text"}),
        ("imdb/imdb_small.csv", [], TEXT_AND_LABEL),
        ("mr_polarity/rt-*", ["--encoding", "cp1252"], {"text": "Text"}),
        ("uci_sentiment/*.txt", ["--names", "a,b"], {"a": "Text", "b": "Label"}),
        ("tatoeba/*", [], {"text": "Text"}),
        ("ntrex/*.txt", [], {"text": "Text"}),
        ("wnut17/*", [], TAGGED),
        ("gsm8k/test.jsonl", [], {"question": "Text", "answer": "Text"}),
        ("midi/*", [], {"events": "Text"}),
        (
            "self_instruct/seed_tasks.jsonl",
            [],
            dict.fromkeys(["name", "instruction", "instances_input", "instances_output"], "Text")
            | {"is_classification": "Label"},
        ),
    ],
)
@pytest.mark.slow
def test_real_corpora_get_fields_that_load_them_whole(cli, corpora, path, flags, expected):
    found = cli.json(corpora / path, *flags, "--limit", 300)
    assert kinds(found) == expected
    data = run_snippet(found["snippet"])["data"]
    assert found["samples"] == min(len(data), 300)
    assert found["complete"] == (len(data) <= 300)


@pytest.mark.parametrize("format", FORMATS)
def test_snippet_runs_for_every_format(cli, format):
    if format == "parquet":
        parquet = pytest.importorskip("pyarrow.parquet")
        table = t2a.Dataset.from_arrays(ids=[[1, 2], [3]], text=["a b", "c"]).to_arrow()
        parquet.write_table(table, "data")
    elif format == "arrow":
        pd.DataFrame({"text": ["a b", "c"]}).to_feather("data")
    elif format == "excel":
        with open("data", "wb") as file:
            pd.DataFrame({"text": ["a b", "c"]}).to_excel(file, engine="openpyxl")
    elif format == "midi":
        t2a.write_midi([376, 60, 355, 188], "data")
    else:
        write("data", SMALL[format])
    found = cli.json("data", "--format", format)
    assert found["formats"] == [format]
    assert len(run_snippet(found["snippet"])["data"]) == found["samples"]


def test_hostile_names_paths_and_values_are_escaped(cli):
    keys = [
        "class",
        "__debug__",
        "a b",
        "a.b",
        "a_b",
        "1",
        "x'\"\\",
        "\n)#",
        "\x1b[2J",
        "語",
        "self",
    ]
    samples = [dict.fromkeys(keys, f"\x1b]0;{i}\x07 \u202e � $x$") for i in range(3)]
    path = jsonl(samples, 'it\'s "a" [b]\n\x1b.jsonl')
    out = cli.ok("inspect", path)
    assert out.replace("\n", "").isprintable()
    schema = run_snippet(out[out.index("# To load") :])["schema"]
    assert [field.source or name for name, field in schema.fields.items()] == keys


def test_coverage_is_that_of_a_vocabulary_which_has_not_seen_the_samples(cli):
    samples = [{"text": f"the w{i % 7} x{i} y{i // 2} z{i // 3}"} for i in range(40)]
    held = samples[9::10]
    rest = [sample for sample in samples if sample not in held]
    coverage = cli.json(jsonl(samples))["fields"]["text"]["coverage"]
    assert len({row["held_out"] for row in coverage}) == 3
    for row in coverage:
        schema = t2a.Schema(text=t2a.Text(min_count=row["min_count"]))
        assert row["size"] == schema.fit(samples).size("text")
        known = schema.fit(rest).encode(held).stats()["text"].coverage
        assert row["held_out"] == pytest.approx(known)


def test_outliers_name_their_file_and_line(cli, tmp_path):
    write("a.csv", 'text,n\n"two\nlines",1\n' + "a b,2\n" * 20)
    write("b.csv", "Shop reviews\n\ntext,n\n" + "w " * 50 + ",3\n,4\n")
    place = f"{tmp_path.resolve() / 'b.csv'}, line "
    assert cli.json("a.csv", "--batch-size", 2, "b.csv")["outliers"] == [
        {"field": "text", "length": 50, "sample": 21, "place": place + "4"},
        {"field": "text", "length": 0, "sample": 22, "place": place + "5"},
    ]


def test_padding_against_the_number_of_shapes(cli):
    path = jsonl({"text": "w " * n} for n in (1, 9, 1, 9, 4, 4))
    found = cli.json(path, "--batch-size", 2, "--max-shapes", 3)
    real = {(row["bucketed"], row["max_shapes"]): row["real"]["text"] for row in found["padding"]}
    assert real[True, 1] == 28 / 54
    assert real[True, 2] == 28 / 34
    assert real[True, 3] == 1
    assert len(run_snippet(found["snippet"])["loader"].shapes) == 3


def test_json_keys(cli):
    found = cli.json()
    assert " ".join(found) == (
        "files formats samples complete fields left_out outliers batch_size padding snippet"
    )
    assert " ".join(found["fields"]["form"]) == (
        "kind source aligned_with tokens distinct most_common truncated lengths coverage"
    )
    assert " ".join(found["fields"]["form"]["coverage"][0]) == "min_count size held_out"
    assert " ".join(found["padding"][0]) == "bucketed max_shapes shapes batches real flat"


def test_what_flat_characters_would_save_is_shown(cli):
    epoch = cli.json()["padding"][0]
    assert epoch["flat"]["chars"] > 2 * epoch["real"]["chars"]
    padding = 1 - epoch["flat"]["chars"]
    assert f"chars with flat=True, in rows from pack(): {padding:.1%}" in cli.ok("inspect")


def test_limit_is_told(cli):
    path = write("data.txt", "a\nb\nc\n")
    assert "the first 2 lines, 2 words" in cli.ok("inspect", path, "--limit", 2)
    assert cli.json(path, "--limit", 3)["complete"]
    assert cli.json(path, "--limit", 0)["samples"] == 3


@pytest.mark.parametrize(
    ("key", "values", "expected"),
    [
        ("x", ["yes", "no"] * 2, t2a.Label()),
        ("x", [1, 5] * 2, t2a.Label()),
        ("x", [True, False], t2a.Label()),
        ("label", ["3", "4"], t2a.Label()),
        ("label", [*"123456789", "none"], t2a.Label()),
        ("label", ["0.5", "2"], t2a.Number()),
        ("x", ["1,5", "2"], t2a.Number()),
        ("x", [10, 20, 30], t2a.Number(dtype="int32")),
        ("x", [[1, 2], [1], []], t2a.Number(dtype="int32")),
        ("x", ["one", "two"], t2a.Text()),
        ("text", ["1", "1"], t2a.Text()),
        ("pos", ["a passage that is relevant", "another"], t2a.Text()),
        ("x", [["a b", "c d"], ["e f"]], t2a.Text(tokenizer="words")),
        ("x", [[{"y": "a b"}], [{"y": "c"}]], t2a.Text("x.0.y")),
        ("x", [[{"y": "a b"}, {"y": "c d"}], []], t2a.Text("x.y", tokenizer="words")),
        ("label", ["4,27", "4", "27,9"], t2a.MultiLabel(sep=",")),
        ("genres", ["war|film noir", "", "film noir"], t2a.MultiLabel(sep="|")),
        ("labels", [[4, 27], [4], []], t2a.MultiLabel()),
        ("label", ["0,5", "1,5", "2"], t2a.Number()),
        ("label", ["Paris, France", "Lyon, France"], t2a.Label()),
        ("tags", [["O", "O"], ["B"]], t2a.Label()),
        ("text", ["今天天气很好", "我们去 Ulm"], t2a.Text(tokenizer="chars")),
        ("text", ["今天 天气 很 好", "我们 去"], t2a.Text()),
        ("x", [{"y": {"z": 0.5}}, {"y": {"z": 1}}], t2a.Number("x.y.z")),
    ],
)
def test_guess(cli, key, values, expected):
    out = cli.ok("inspect", jsonl({key: value} for value in values))
    schema = run_snippet(out[out.index("# To load") :])["schema"]
    assert list(schema.fields.values()) == [expected]


def test_columns_that_cannot_be_fields_are_left_out_with_the_place(cli):
    samples = [
        {"id": i, "text": "a", "note": "b", "label": "c", "score": f"{i}.5", "deep": [1], "odd": 1}
        for i in range(12)
    ]
    samples[1]["note"], samples[2]["label"], samples[3]["score"] = None, "", "n/a"
    samples[4]["deep"] = 1
    del samples[5]["odd"]
    samples = [sample | {"huge": 10**30 * (sample["id"] == 6)} for sample in samples]
    found = cli.json(jsonl(samples))
    assert list(found["fields"]) == ["text"]
    assert found["left_out"].pop("id") == "identifiers"
    lines = [re.search(r"line (\d+)", reason)[1] for reason in found["left_out"].values()]
    assert lines == ["2", "3", "4", "5", "6", "7"]
    assert "left out 'label': data.jsonl, line 3 has no label" in cli.ok("inspect", "data.jsonl")


def test_a_warning_is_one_line_and_stays_out_of_the_json(cli, tmp_path):
    (tmp_path / "old.txt").write_bytes("café au lait\n".encode("cp1252"))
    status, out, err = cli("inspect", "old.txt", "--json")
    assert (status, json.loads(out)["fields"]["text"]["most_common"][0]) == (0, ["café", 1])
    (line,) = err.splitlines()
    assert re.match("text2array-jax: warning: .*line 1.* pass --encoding cp1252 to", line)


def test_fasttext_is_found(cli):
    found = cli.json(write("cooking.txt", SMALL["fasttext"]))
    assert kinds(found) == {"labels": "MultiLabel", "text": "Text"}
    names = run_snippet(found["snippet"])
    assert names["schema"].decode("labels", names["data"][0]["labels"]) == ["heat", "tea"]
    assert cli.json("cooking.txt", "--format", "lines")["formats"] == ["lines"]


def test_wrapped_records_are_found(cli):
    found = cli.json(jsonl([{"version": "1", "data": [{"text": "a"}, {"text": "b"}]}], "a.json"))
    assert found["samples"] == len(run_snippet(found["snippet"])["data"]) == 2


@pytest.mark.parametrize(
    ("document", "choices", "samples"),
    [
        ({"train": [{"text": "a"}] * 3, "test": [{"text": "b"}]}, ["train", "test"], 1),
        ({"data": [{"qas": [{"text": "a"}] * 3}] * 2}, ["data", "data.qas"], 2),
    ],
)
def test_several_lists_of_records_are_listed(cli, document, choices, samples):
    status, out, err = cli("inspect", jsonl([document], "a.json"), "--json")
    assert (status, json.loads(out)["samples"]) == (0, samples)
    assert f"--records from {choices}" in err
    assert "text" in cli.json("a.json", "--records", choices[-1])["fields"]


def test_folders_and_files_as_classes(cli, tmp_path):
    for name in ("neg", "pos"):
        (tmp_path / name).mkdir()
        write(f"{name}/{name}.txt", "a b\nc d\n")
    found = cli.json("*/*.txt", "--folder-field", "label", "--file-field", "category")
    vocab = run_snippet(found["snippet"])["schema"].vocab
    assert (list(vocab["label"]), list(vocab["category"])) == (
        ["neg", "pos"],
        ["neg.txt", "pos.txt"],
    )


@pytest.mark.parametrize(
    ("key", "numbers", "kind"),
    [("head", [2, 0], "Head"), ("head", [7, 0], "Number"), ("depth", [2, 0], "Number")],
)
def test_heads_are_told_by_their_name_and_their_values(cli, key, numbers, kind):
    path = jsonl([{"words": ["Owls", "hunt"], key: numbers}] * 2)
    found = cli.json(path)
    assert found["fields"][key]["kind"] == kind
    assert run_snippet(found["snippet"])["batch"][key].shape[1] == 2
