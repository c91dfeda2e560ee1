"""Texts to words, with no work in Python for most words.

NumPy cuts the texts' UTF-8 into *pieces* at ASCII white space and punctuation, and Arrow numbers
those. A piece of only letters is one word. Each other distinct piece goes to the splitter::

    text      so, so—so, so             0: so
    pieces    so  ,  so—so  ,  so       1: ,
    numbers   0   1  2      1  0        2: so — so
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

import numpy as np

from text2array_jax._src.core.nested import offsets_for
from text2array_jax._src.core.ragged import Ragged, offsets_of, ranges
from text2array_jax._src.core.samples import Array
from text2array_jax._src.tokens.arrow_strings import (
    arrow_strings,
    python_strings,
    spaced_text,
    taken,
    utf8,
)
from text2array_jax._src.tokens.lexicon import Lexicon
from text2array_jax._src.tokens.strings import Split, Strings, code_points

#: In less text than this, as in a single request, looking for repeats costs more than it saves.
_FEW_CHARACTERS = 8000
#: Pieces of more characters than this on average, as in Chinese, hardly ever repeat.
_LONG_PIECE = 40
#: The kinds of bytes. The last two are those of characters outside ASCII.
_SPACE, _PUNCTUATION, _LETTER, _OTHER, _JOINER_END = range(5)


class WordSplitter(Hashable, Protocol):
    """What :func:`split_words` needs of :class:`Words`."""

    @property
    def keep(self) -> tuple[str, ...]:
        """Tokens that stay whole though they hold punctuation."""

    def _is_letter(self, character: str) -> bool:
        """Whether ``character`` is neither white space, punctuation nor a separator."""

    def _splitter_for(self, texts: Sequence[str]) -> Callable[[str], list[str]]:
        """What gives the words of any of ``texts``."""


def split_words(texts: list[str], splitter: WordSplitter, lexicon: Lexicon) -> Split:
    """The words of ``texts``."""
    if (characters := sum(map(len, texts))) >= _FEW_CHARACTERS:
        pieces, bounds = _cut(texts, splitter)
        if characters <= _LONG_PIECE * len(pieces):
            return _split_pieces(pieces, bounds, splitter, lexicon)
    return Split.of(map(splitter._splitter_for(texts), texts))


def _split_pieces(pieces: Any, bounds: Array, splitter: WordSplitter, lexicon: Lexicon) -> Split:
    """The words of texts whose Arrow ``pieces`` begin at ``bounds``."""
    numbered = pieces.dictionary_encode()
    numbers: Array = np.from_dlpack(numbered.indices)
    words, offsets = _words_of(numbered.dictionary, splitter)
    # Arrow hashes the known words anew each time, so their number must suit the size of a chunk.
    lexicon.forget_if_over(len(pieces) // 2)
    distinct, codes = lexicon.number(words)

    by_piece = Ragged(codes, (offsets,))
    is_single = by_piece.lengths() == 1
    only_word = np.full(len(by_piece), -1, np.int32)
    only_word[is_single] = codes[offsets[:-1][is_single]]
    by_text = Ragged(only_word.take(numbers), (bounds,))
    others = np.flatnonzero(by_text.values < 0)
    by_text = _spliced(by_text, others, by_piece.take(numbers[others]))
    return Split(Strings(distinct, by_text.values), by_text.offsets[0])


def _cut(texts: list[str], splitter: WordSplitter) -> tuple[Any, Array]:
    """An Arrow array of all pieces, and where those of each text begin in it.

    Each keeps the white space after it, so that they lie end to end and need no copy.
    """
    encoded = utf8(texts)
    data = bytearray(b" ").join([b"", *encoded, b"."])  # the last piece only ends the others
    kinds = np.frombuffer(data.translate(_byte_kinds(splitter)), np.uint8)
    before, here = kinds[:-1], kinds[1:]
    is_start = (before == _SPACE) & (here != _SPACE)
    # Punctuation stays with a joiner before it, and with what may be a combining mark after it.
    is_start |= (here == _PUNCTUATION) & (before != _JOINER_END)
    is_start |= (before == _PUNCTUATION) & (here == _LETTER)
    starts = np.flatnonzero(is_start)
    bounds = starts.searchsorted(offsets_for(encoded) + np.arange(len(texts) + 1))
    return arrow_strings(memoryview(data)[1:], starts), bounds


@functools.lru_cache(64)
def _byte_kinds(splitter: WordSplitter) -> bytes:
    """The kind of each byte. Punctuation of a token to keep counts as a letter, so is not cut."""
    kinds = bytearray([_LETTER] * 128 + [_OTHER] * 128)
    for byte in range(128):
        if bytes([byte]).isspace():
            kinds[byte] = _SPACE
        elif not splitter._is_letter(chr(byte)) and chr(byte) not in "".join(splitter.keep):
            kinds[byte] = _PUNCTUATION
    kinds["\u200d".encode()[-1]] = _JOINER_END
    return bytes(kinds)


def _words_of(pieces: Any, splitter: WordSplitter) -> tuple[Any, Array]:
    """An Arrow array of the words of ``pieces``, and where those of each begin in it."""
    import pyarrow as pa
    import pyarrow.compute as pc

    pieces, count = pc.ascii_rtrim_whitespace(pieces), len(pieces)
    mixed = _not_all_letters(pieces, splitter)
    texts = python_strings(taken(pieces, mixed))
    (parts, codes), offsets = Split.of(map(splitter._splitter_for(texts), texts))

    # The parts go behind the pieces, and each piece gets the places of its words among them all.
    encoded = utf8(parts)
    both = pa.concat_arrays([pieces, arrow_strings(b"".join(encoded), offsets_for(encoded))])
    itself = Ragged(np.arange(count), (np.arange(count + 1),))
    places = _spliced(itself, mixed, Ragged(codes + count, (offsets,)))
    return taken(both, places.values), places.offsets[0]


def _not_all_letters(pieces: Any, splitter: WordSplitter) -> Array:
    """The positions of the Arrow ``pieces`` that hold any other character."""
    points = code_points(spaced_text(pieces))
    is_other = np.bincount(points, minlength=128) > 0
    is_other[ord(" ")] = False
    for point in np.flatnonzero(is_other).tolist():
        is_other[point] = not splitter._is_letter(chr(point))
    ends = np.flatnonzero(points == ord(" "))
    return np.unique(ends.searchsorted(np.flatnonzero(is_other.take(points))))


def _spliced(rows: Ragged, positions: Array, runs: Ragged) -> Ragged:
    """``rows`` with one of ``runs`` in place of the value at each of the sorted ``positions``."""
    [bounds], lengths = rows.offsets, runs.lengths()
    growth = offsets_of(lengths - 1)
    values = np.empty(len(rows.values) + growth[-1], rows.dtype)
    filled = ranges(positions + growth[:-1], lengths)
    is_old = np.ones(len(values), bool)
    is_old[filled] = False
    values[is_old], values[filled] = np.delete(rows.values, positions), runs.values
    return Ragged(values, (bounds + growth[positions.searchsorted(bounds)],))
