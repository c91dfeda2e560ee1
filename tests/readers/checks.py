"""Assertions that the reader tests share."""

import pickle

import pytest

import text2array_jax as t2a


def described(records):
    return [(sample, str(place)) for sample, place in records.located()]


def whole_and_in_parts(records, sizes=(1, 23)):
    """The samples, having checked that pickled parts give the same ones at the same places."""
    whole = described(records)
    for size in sizes:
        parts = pickle.loads(pickle.dumps(records.parts(size)))
        assert [pair for part in parts for pair in described(part)] == whole
    return [sample for sample, _ in whole]


def samples(path, *args, **options):
    return whole_and_in_parts(t2a.read(path, *args, **options))


def refusal(path, *args, **options):
    """The message of the error that reading raises, which must name the file."""
    with pytest.raises(ValueError, match=path.name) as caught:
        list(t2a.read(path, *args, **options))
    return str(caught.value)
