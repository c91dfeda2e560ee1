"""Lists that were saved as the text of a cell."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests.readers.checks import refusal, samples

words = st.text("a ,'\"\\[]\né1", max_size=4)
lists = st.lists(words) | st.lists(st.integers(-99, 99)) | st.lists(st.sampled_from([0.5, -2.0]))


@given(st.lists(lists, max_size=4), st.sampled_from([repr, json.dumps, np.array]))
def test_lists_are_read_back(write, values, printed):
    path = write("a.csv", "")
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["id", "tags"], *enumerate(map(printed, values))])
    assert [sample["tags"] for sample in samples(path, lists="Tags")] == values


@pytest.mark.parametrize("field", [t2a.MultiLabel(sep=","), t2a.Label(), t2a.Text()])
def test_whatever_field_follows_the_reader_names_the_option(tmp_path, field):
    frame = pd.DataFrame({"text": ["[sic] a [b]", "[c]"], "tags": [["a", "b"], ["b"]]})
    frame.to_csv(tmp_path / "a.csv")
    with pytest.warns(UserWarning, match=r"line 2: .* as pandas does.* lists=\['tags'\]"):
        t2a.Schema(tags=field).fit(t2a.read(tmp_path / "a.csv"))
    assert samples(tmp_path / "a.csv", lists=[])[1]["tags"] == "['b']"
    assert samples(tmp_path / "a.csv", columns="text")[1] == {"text": "[c]"}


def test_nested_and_empty_cells(write):
    path = write("a.tsv", "id\tspans\n1\t[(0, 4, 'PER'), {'a': None}]\n2\t\n3\t[[1 2] [3 4]]\n")
    found = [sample["spans"] for sample in samples(path, lists=["spans"])]
    assert found == [[(0, 4, "PER"), {"a": None}], None, [[1, 2], [3, 4]]]


@pytest.mark.parametrize(
    "cell", ["a", "3", "[a]", "[1 2 ... 9]", "[np.int64(1)]", "[print(1)]", "['a'", "[" * 9999]
)
def test_a_cell_that_is_no_list_is_refused(write, cell):
    path = write("a.csv", f"id,tags\n1,[]\n2,{cell}\n")
    assert "line 3: column 'tags' holds" in refusal(path, lists="tags")
    assert "no column is named 'tag'" in refusal(path, lists="tag")
