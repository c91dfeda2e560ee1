"""Which characters of a text each part of its output came from.

A tokenizer or a normalizer does not tell, so each distinct character is put through it alone.
End to end, the results are the *expected* output, of which each symbol has a known origin::

    text       É t é   😀 x ,
    expected   e t e   ? x ,
    output     e t e   ?   ,        (? is the unknown token)

Mostly the two are equal. Where they are not, :mod:`blocks` matches them up.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from text2array_jax._src.core.nested import offsets_for
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.tokens.blocks import Matcher, Spelling
from text2array_jax._src.tokens.strings import code_points


def symbols_of(strings: Sequence[str]) -> Ragged:
    """A row of code points for each string."""
    return Ragged(code_points("".join(strings)), (offsets_for(strings),))


def trace(
    texts: Sequence[str], output: Ragged, spelling: Spelling, spans: Array, counts: Array
) -> Array:
    """``spans`` of the joined ``output`` as spans of the joined ``texts``. Both are ``[2, n]``.

    Each text has a row of symbols in ``output``, and as many spans as ``counts`` says. An empty
    span stands where the next symbol does.
    """
    bounds, spelled = offsets_for(texts), _spelled("".join(texts), spelling)
    expected = Ragged(spelled.values, (spelled.offsets[0][bounds],))
    # The character of each expected symbol, and one more for the end.
    origins = np.arange(bounds[-1] + 1).repeat(np.append(spelled.lengths(), 1))
    starts, ends = spans
    is_empty = starts == ends
    if not is_same(output, expected):
        blocks = _blocks(texts, output, expected, origins, spelling)
        starts, ends = _in_expected(blocks, starts, ends)
    starts = np.minimum(origins[starts], bounds[1:].repeat(counts))
    ends = np.where(is_empty | (ends == 0), 0, origins[ends - 1] + 1)
    return np.stack([starts, np.maximum.accumulate(np.maximum(starts, ends))])


def is_same(first: Ragged, second: Ragged) -> bool:
    """Whether both have the same rows of symbols."""
    has_same_symbols = np.array_equal(first.values, second.values)
    return has_same_symbols and np.array_equal(first.offsets[0], second.offsets[0])


def _spelled(text: str, spelling: Spelling) -> Ragged:
    """For each character, the symbols that it gives alone."""
    points = code_points(text).astype(np.intp)
    numbers = np.bincount(points)
    present = np.flatnonzero(numbers)
    numbers[present] = np.arange(len(present))
    return symbols_of([spelling.alone(chr(point)) for point in present]).take(numbers[points])


def _blocks(
    texts: Sequence[str], output: Ragged, expected: Ragged, origins: Array, spelling: Spelling
) -> Array:
    """A row for each block of all texts, with positions in the joined rows."""
    blocks: list[int] = []
    rows = zip(texts, offsets_for(texts).tolist(), _rows(output), _rows(expected), strict=False)
    for text, text_start, (start, symbols), (expected_start, expected_symbols) in rows:
        expected_end = expected_start + len(expected_symbols)
        if symbols == expected_symbols:
            blocks += start, expected_start, expected_end, True
            continue
        characters = memoryview(origins[expected_start:expected_end] - text_start)
        matcher = Matcher(text, symbols, expected_symbols, characters, spelling)
        for at, first, last, is_equal in matcher.blocks():
            blocks += start + at, expected_start + first, expected_start + last, is_equal
    return np.array(blocks).reshape(-1, 4)


def _rows(symbols: Ragged) -> list[tuple[int, str]]:
    """Where each row begins, and the row as a string."""
    joined = symbols.values.tobytes().decode("utf-32-le", "surrogatepass")
    bounds = itertools.pairwise(symbols.offsets[0].tolist())
    return [(start, joined[start:end]) for start, end in bounds]


def _in_expected(blocks: Array, starts: Array, ends: Array) -> tuple[Array, Array]:
    """Spans of the output as spans of what was expected. An unequal block is taken whole."""
    block_starts, firsts, lasts, is_equal = np.ascontiguousarray(blocks.T)
    shifts = firsts - block_starts
    at_start = block_starts.searchsorted(starts, "right") - 1
    at_end = np.maximum(block_starts.searchsorted(ends, "left") - 1, 0)
    return (
        np.where(is_equal[at_start], starts + shifts[at_start], firsts[at_start]),
        np.where(is_equal[at_end], ends + shifts[at_end], lasts[at_end]),
    )
