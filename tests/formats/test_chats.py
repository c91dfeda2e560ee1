"""Schemas saved when Chat was first released must give the same ids and masks for ever."""

import json
import pickle

import pytest

import text2array_jax as t2a
from tests.chats import Encoded, real_template, turns
from tests.formats.test_formats import V1

FOLDER = V1 / "chats"
SYSTEM = {"role": "system", "content": "Be brief."}
CHATS = [
    turns("Hi", "Hello."),
    [SYSTEM, *turns("One?", " Yes.\n", "Two?\n", "<think>\nHm.\n</think>\n\nNo.")],
    turns("é", "", "Why?", "So.", "Bye"),
]


@pytest.mark.parametrize("name", ["schema.json", "schema.pickle"])
def test_a_saved_schema(name):
    path = FOLDER / name
    schema = t2a.Schema.load(path) if name.endswith("json") else pickle.loads(path.read_bytes())
    data = schema.encode([{"chat": chat} for chat in CHATS])
    assert list(data) == list(t2a.Dataset.load(FOLDER / "dataset", verify=True))


def test_the_scored_text_of_real_templates(corpora):
    for name, wanted in json.loads((FOLDER / "scored.json").read_text("utf-8")).items():
        template = real_template(corpora, name)
        assert [Encoded(template, chat).scored for chat in CHATS] == wanted, name
