"""Slow, obvious versions of what the library does quickly."""

import jax
import numpy as np


def depth_of(value):
    return 1 + max(map(depth_of, value), default=0) if isinstance(value, list) else 0


def leaves(value):
    return [leaf for v in value for leaf in leaves(v)] if isinstance(value, list) else [value]


def cut(value, caps, left=False):
    if not caps:
        return value
    cap = len(value) if caps[0] is None else min(caps[0], len(value))
    kept = value[len(value) - cap :] if left else value[:cap]
    return [cut(entry, caps[1:], left) for entry in kept]


def longest(values, depth):
    """The greatest length on each axis."""
    if not depth:
        return []
    inner = [entry for value in values for entry in value]
    return [max(map(len, values), default=0), *longest(inner, depth - 1)]


def pad(value, shape, fill, left=False):
    if not shape:
        return value
    entries = [pad(entry, shape[1:], fill, left) for entry in value]
    padding = [np.full(shape[1:], fill).tolist()] * (shape[0] - len(value))
    return padding + entries if left else entries + padding


def unpad(batch, name, left=False):
    """The real rows of a field as nested lists, found from its lengths alone."""
    array = np.asarray(batch[name])
    lengths = [np.asarray(batch.lengths(name, axis)) for axis in range(1, array.ndim)]

    def walk(at):
        if len(at) == array.ndim:
            return array[at].item()
        size, width = lengths[len(at) - 1][at], array.shape[len(at)]
        return [walk((*at, i)) for i in (range(width - size, width) if left else range(size))]

    return [walk((row,)) for row in np.flatnonzero(batch.valid)]


def assert_same_batches(found, wanted):
    """The same arrays, lengths and indices, batch for batch."""
    found, wanted = list(found), list(wanted)
    assert len(found) == len(wanted)
    for a, b in zip(found, wanted, strict=True):
        assert a.keys() == b.keys()
        for name in a:
            np.testing.assert_array_equal(a[name], b[name], strict=True)
            np.testing.assert_array_equal(a.mask(name), b.mask(name))
        np.testing.assert_array_equal(a.index, b.index)
        assert jax.tree.structure(a) == jax.tree.structure(b)


def best_fit_rows(lengths, size):
    """The number of rows that best-fit decreasing takes."""
    rooms = []
    for length in sorted(lengths, reverse=True):
        fitting = [room for room in rooms if room >= length]
        if fitting:
            rooms[rooms.index(min(fitting))] -= length
        else:
            rooms.append(size - length)
    return len(rooms)
