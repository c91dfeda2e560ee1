"""Texts to words, with work in Python only for what was not seen before.

A *run* is what stands between two spaces or line ends, such as ``"Yes,"``. No word reaches past
its run, so Arrow numbers the runs, and only those that are new are split into words::

    text     Yes,  yes. Yes,           table    0: yes ,
    runs     0     1    0                       1: yes .
    words    yes , yes . yes ,
"""

from collections.abc import Callable, Iterable
from typing import Any, final

import numpy as np

from text2array_jax._src.core.nested import int_array, offsets_for
from text2array_jax._src.core.samples import Array
from text2array_jax._src.tokens.strings import Split, Strings, numbering

#: In less text than this, as in a single request, looking for repeats costs more than it saves.
_FEW_CHARACTERS = 2000
#: Past this size, the known runs are forgotten. It is that of some 250,000 English ones.
_MOST_BYTES = 1 << 22


@final
class KnownRuns:
    """The runs that one field has met, with their words."""

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self._numbers = numbering()  # of the words
        #: Arrow arrays: the distinct runs, and for each a list of the numbers of its words.
        self._runs: Any = ()
        self._table: Any = ()

    def split(
        self, texts: list[str], words_of: Callable[[list[str]], Iterable[list[str]]]
    ) -> Split:
        """The words of ``texts``. ``words_of`` gives those of each of some runs, or texts."""
        if sum(map(len, texts)) < _FEW_CHARACTERS:
            return Split.of(words_of(texts))
        known, (runs, bounds) = len(self._runs), _cut(texts)
        # With the known runs in front, they keep their numbers, and new ones follow.
        numbered = _joined(self._runs, runs).dictionary_encode()
        self._runs = numbered.dictionary
        new = [run.decode("utf-8", "surrogatepass") for run in self._runs[known:].to_pylist()]
        self._table = _joined(self._table, self._numbered(Split.of(words_of(new))))

        lists = self._table.take(numbered.indices[known:])
        found, words = lists.values.dictionary_encode(), list(self._numbers)
        distinct = [words[number] for number in found.dictionary.to_pylist()]
        if self._runs.get_total_buffer_size() > _MOST_BYTES:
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
    """An Arrow array of all runs as UTF-8, and where those of each text begin in it.

    Each run keeps the space after it, so nothing is copied, as it would be by Arrow's own split.
    """
    import pyarrow as pa

    encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
    data = np.frombuffer(b" ".join([b"", *encoded, b""]), np.uint8)
    spaces = np.flatnonzero((data == ord(" ")) | (data == ord("\n")))
    bounds = spaces.searchsorted(offsets_for(encoded) + np.arange(len(texts) + 1))
    return _arrow(pa.large_binary(), len(spaces) - 1, spaces, data[1:]), bounds


def _joined(first: Any, second: Any) -> Any:
    import pyarrow as pa

    return pa.concat_arrays([first, second]) if len(first) else second


def _arrow(kind: Any, size: int, *buffers: Array) -> Any:
    """An Arrow array over ``buffers``. ``pyarrow.array`` would import pandas, which is slow."""
    import pyarrow as pa

    return pa.Array.from_buffers(kind, size, [None, *map(pa.py_buffer, buffers)])
