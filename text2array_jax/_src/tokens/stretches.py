"""Texts to words, with work in Python only for what was not seen before.

A *stretch* is what stands between two spaces or line ends, such as ``"Yes,"``. No word reaches
past its stretch, so Arrow numbers the stretches, and only new ones are split into words::

    text         Yes,  yes.  Yes,           table    0: yes ,
    stretches    0     1     0                       1: yes .
    words        yes , yes . yes ,
"""

from collections.abc import Callable, Iterable
from typing import Any, final

import numpy as np

from text2array_jax._src.core.nested import int_array, offsets_for
from text2array_jax._src.core.samples import Array
from text2array_jax._src.tokens.strings import Split, Strings, numbering

#: In less text than this, as in a single request, looking for repeats costs more than it saves.
_FEW_CHARACTERS = 2000
#: Past this size, the known stretches are forgotten. Some 150,000 English ones fit.
_MOST_BYTES = 1 << 22


@final
class KnownStretches:
    """The stretches that one field has met, with their words."""

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self._numbers = numbering()  # of the words
        #: Arrow arrays: the distinct stretches, and for each a list of the numbers of its words.
        self._stretches: Any = ()
        self._words: Any = ()

    def split(
        self, texts: list[str], words_of: Callable[[list[str]], Iterable[list[str]]]
    ) -> Split:
        """The words of ``texts``. ``words_of`` gives those of each of some stretches, or texts."""
        # Arrow hashes the known stretches anew each time, which a little text does not repay.
        if sum(map(len, texts)) < max(_FEW_CHARACTERS, len(self._stretches)):
            return Split.of(words_of(texts))
        known, (stretches, bounds) = len(self._stretches), _cut(texts)
        # With the known stretches in front, they keep their numbers, and new ones follow.
        numbered = _joined(self._stretches, stretches).dictionary_encode()
        self._stretches = numbered.dictionary
        new = [
            stretch.decode("utf-8", "surrogatepass")
            for stretch in self._stretches[known:].to_pylist()
        ]
        self._words = _joined(self._words, self._numbered(Split.of(words_of(new))))

        lists = self._words.take(numbered.indices[known:])
        found, words = lists.values.dictionary_encode(), list(self._numbers)
        distinct = [words[number] for number in found.dictionary.to_pylist()]
        if self._stretches.nbytes + self._words.nbytes > _MOST_BYTES:
            self._forget()
        codes, offsets = np.from_dlpack(found.indices), np.from_dlpack(lists.offsets)
        return Split(Strings(distinct, codes), offsets.take(bounds))

    def _numbered(self, words: Split) -> Any:
        """``words`` as Arrow lists of their numbers."""
        import pyarrow as pa

        (distinct, codes), offsets = words
        numbers = int_array(list(map(self._numbers.__getitem__, distinct)), "i").take(codes)
        return pa.LargeListArray.from_arrays(
            _arrow(pa.int64(), len(offsets), offsets), _arrow(pa.int32(), len(numbers), numbers)
        )


def _cut(texts: list[str]) -> tuple[Any, Array]:
    """An Arrow array of all stretches as UTF-8, and where those of each text begin in it.

    Each keeps the space after it, which saves the copy that Arrow's own split would make.
    """
    import pyarrow as pa

    encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
    data = np.frombuffer(b" ".join([b"", *encoded, b""]), np.uint8)
    spaces = np.flatnonzero((data == ord(" ")) | (data == ord("\n")))
    bounds = spaces.searchsorted(offsets_for(encoded) + np.arange(len(texts) + 1))
    # Without the first space, each space's position is where the next stretch begins.
    return _arrow(pa.large_binary(), len(spaces) - 1, spaces, data[1:]), bounds


def _joined(first: Any, second: Any) -> Any:
    import pyarrow as pa

    return pa.concat_arrays([first, second]) if len(first) else second


def _arrow(kind: Any, size: int, *buffers: Array) -> Any:
    """An Arrow array over ``buffers``. ``pyarrow.array`` would import pandas, which is slow."""
    import pyarrow as pa

    return pa.Array.from_buffers(kind, size, [None, *map(pa.py_buffer, buffers)])
