"""Each kind owns its behaviour: no code outside its folder asks which kind something is."""

import ast
import re
from pathlib import Path

import pytest

import text2array_jax as t2a
from text2array_jax._src.fields.base import Field
from text2array_jax._src.tokens.base import IdTokenizer

SOURCE = Path(t2a.__file__).parent / "_src"


def kinds(base):
    return {
        name for name, own in vars(t2a).items() if isinstance(own, type) and issubclass(own, base)
    }


def asked_for(code):
    """The names that `code` tests a value against: by isinstance, type(...) or a match."""
    for node in ast.walk(ast.parse(code)):
        is_call = isinstance(node, ast.Call) and ast.unparse(node.func) in (
            "isinstance",
            "issubclass",
        )
        is_comparison = isinstance(node, ast.Compare) and "type(" in ast.unparse(node.left)
        if is_call or is_comparison or isinstance(node, ast.MatchClass):
            yield from (own.id for own in ast.walk(node) if isinstance(own, ast.Name))


def attributes(code):
    return (node.attr for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Attribute))


@pytest.mark.parametrize(
    ("folder", "find", "names"),
    [
        ("fields", asked_for, kinds(Field)),
        ("tokens", asked_for, kinds(IdTokenizer) | {"VocabularyEncoder"}),
        ("data", attributes, set(vars(t2a.Dataset.from_arrays(x=[1])))),
    ],
)
def test_only_its_folder_looks_inside(folder, find, names):
    assert names
    for file in SOURCE.rglob("*.py"):
        if file.parent.name != folder:
            assert not names.intersection(find(file.read_text())), file


@pytest.mark.parametrize(
    "code", ["isinstance(f, Text | X)", "type(f) is Text", "match f:\n case Text(): 0"]
)
def test_each_way_to_ask_is_found(code):
    assert "Text" in asked_for(code)


def test_no_two_classes_are_stored_as_one_kind():
    sources = (file.read_text() for file in SOURCE.rglob("*.py"))
    kinds = re.findall(r'\b(?:stored|restores)\(\s*"([^"]+)"', "".join(sources))
    assert len(kinds) == len(set(kinds)) > 30
