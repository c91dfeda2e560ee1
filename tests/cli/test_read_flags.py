"""The flags of some formats reach both commands, and the program that ``inspect`` prints."""

import datasets
import pandas as pd

import text2array_jax as t2a
from tests.cli.helpers import run_snippet, write


def test_a_sheet_with_lists(cli):
    with pd.ExcelWriter("a.xlsx") as book:
        pd.DataFrame({"note": ["cover"]}).to_excel(book, sheet_name="About", index=False)
        films = pd.DataFrame({"text": ["a b", "c"], "tags": [["x", "y"], ["y"]]})
        films.to_excel(book, sheet_name="Films", index=False)
    assert "--sheet About" in cli("inspect", "a.xlsx", "--json").err
    flags = ["a.xlsx", "--sheet", "Films"]
    fields = ["--text", "text", "--multi-label", "tags", "--out", "out"]
    assert "pass --lists tags to parse" in cli("prepare", *flags, *fields).err
    cli.ok("prepare", *flags, "--lists", "tags", *fields)
    assert list(t2a.Schema.load("out/schema.json").vocab["tags"]) == ["x", "y"]
    names = run_snippet(cli.json(*flags, "--lists", "tags")["snippet"])
    assert list(names["schema"].vocab["tags"]) == ["x", "y"]


def test_documents_with_comments(cli):
    write("a.conll", "-DOCSTART- O\n\n# label = news\nUlm B-LOC\n\n# label = news\nYes O\n\n" * 2)
    report = cli.ok("inspect", "a.conll", "--documents", "--comments")
    assert "2 documents" in report
    assert "label=t2a.Label()" in report


def test_a_saved_dataset_shows_its_class_names(cli, capsys):
    dataset = datasets.Dataset.from_dict({"text": ["a b", "c"], "label": ["good", "bad"]})
    dataset.class_encode_column("label").save_to_disk("saved")
    capsys.readouterr()
    assert "good 50%" in cli.ok("inspect", "saved")
