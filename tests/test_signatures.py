"""A program written against a release keeps working: its signatures may only be added to."""

import json
from pathlib import Path

import pytest

from tests.signatures import parameters, signatures

RELEASED = json.loads((Path(__file__).parent / "released.json").read_text())
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def breaks(released, current):
    """The ways in which a call that suits the `released` parameters could now go wrong."""
    if released is None:
        return []
    if current is None:
        return ["the parameters are gone"]
    found = [f"{own[0]} is gone or changed" for own in released if own not in current]
    before, now = ([own[0] for own in each if own[1] in POSITIONAL] for each in (released, current))
    if now[: len(before)] != before:
        found.append("the order changed")
    added = [own for own in current if own not in released]
    return found + [
        f"{name} is required" for name, kind, default in added if not default and "VAR" not in kind
    ]


def test_every_released_signature_still_holds():
    current = signatures()
    assert not RELEASED.keys() - current.keys()
    found = {name: breaks(own, current[name]) for name, own in RELEASED.items()}
    assert not {name: own for name, own in found.items() if own}


@pytest.mark.parametrize(
    ("changed", "allowed"),
    [
        (lambda a, b=1, e=None, *, c=2, d=3: None, True),
        (lambda z, b=1, *, c=2: None, False),
        (lambda a, e=None, b=1, *, c=2: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, b=2, *, c=2: None, False),
        (lambda a, b=1: None, False),
        (lambda a, b=1, *, c=2, d: None, False),
    ],
)
def test_only_additions_pass(changed, allowed):
    released = parameters(lambda a, b=1, *, c=2: None)
    assert (not breaks(released, parameters(changed))) == allowed
