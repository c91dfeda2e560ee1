"""``inspect`` on files of spans."""

import json

import pytest

import text2array_jax as t2a
from tests.cli.helpers import jsonl, run_snippet

TEXT = "Ada flew to New York"
TOKENS = [{"text": "Ada", "start": 0, "end": 3, "id": 0, "ws": True}]
PRODIGY = {"text": TEXT, "_input_hash": -5, "tokens": TOKENS}
PLACE = {"start": 12, "end": 20, "token_start": 3, "token_end": 4, "label": "LOC"}


def inspected(cli, path):
    """The kind of each field, and the variables of the program."""
    status, out, err = cli("inspect", path, "--json")
    assert status == 0
    assert all("widens" in line for line in err.splitlines())
    found = json.loads(out)
    assert found["snippet"] in cli("inspect", path).out
    return {name: field["kind"] for name, field in found["fields"].items()}, found["snippet"]


@pytest.mark.parametrize(
    ("name", "samples"),
    [
        ("spans", [PRODIGY | {"spans": [PLACE]}, PRODIGY]),
        ("label", [{"id": 1, "text": TEXT, "label": [[12, 20, "LOC"]]}] * 2),
        (
            "entities",
            [{"text": TEXT, "entities": [{"label": "LOC", "start_offset": 12, "end_offset": 20}]}],
        ),
    ],
)
def test_exports_of_prodigy_and_doccano_get_tags(cli, name, samples):
    kinds, snippet = inspected(cli, jsonl(samples))
    assert kinds == {"text": "Text", name: "Tags", "offsets": "Offsets"}
    names = run_snippet(snippet)
    first = names["data"][0]
    tags = names["schema"].decode(name, first[name])
    assert t2a.find_spans(tags, first["offsets"]) == [(12, 20, "LOC")]


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ({"text": TEXT, "x": [[12, 20, "LOC"], [16, 20, "LOC"]]}, ["Text", "Spans", "Offsets"]),
        ({"tokens": TEXT.split(), "entities": [[3, 5, "LOC"]]}, ["Text", "Tags"]),
        ({"text": TEXT, "sizes": [[3, 5]]}, ["Text", "Number"]),
        (
            {"q": "Who flew?", "context": TEXT, "answers": {"answer_start": [0], "text": ["Ada"]}},
            ["Label", "Text", "Spans", "Offsets"],
        ),
    ],
)
def test_other_spans(cli, sample, expected):
    kinds, snippet = inspected(cli, jsonl([sample] * 2))
    assert list(kinds.values()) == expected
    run_snippet(snippet)


def test_spans_that_miss_their_text_are_left_out_with_the_line(cli):
    path = jsonl([{"text": TEXT, "label": [[0, end, "PER"]]} for end in (3, 99)])
    assert "line 2 has the span [0, 99]" in cli.json(path)["left_out"]["label"]


@pytest.mark.filterwarnings("ignore:.*widens")
def test_squad(cli, corpora):
    kinds, snippet = inspected(cli, corpora / "xquad" / "xquad.en.json")
    wanted = {"context": "Text", "question": "Text", "answers": "Spans", "offsets": "Offsets"}
    assert kinds.items() >= wanted.items()
    assert len(run_snippet(snippet)["data"]) == 1190
