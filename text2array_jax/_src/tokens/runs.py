"""Texts to words, with work in Python only for what was not seen before.

A *run* is what stands between two ASCII spaces, tabs or line ends, such as ``"Yes,"``. No word
reaches past its run, so Arrow finds and numbers the runs, and each distinct one is split once::

    texts    Yes, yes. Yes,
    runs     0    1    0           table    0: yes ,
    words    yes , yes . yes ,              1: yes .
"""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, final

import numpy as np

from text2array_jax._src.core.nested import int_array, offsets_for
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.tokens.strings import Split, Strings, numbering

#: In less text than this, as in a single request, looking for repeats costs more than it saves.
_FEW_CHARACTERS = 2000
#: Past this size, the known runs are forgotten. It is that of some 250,000 English ones.
_MOST_BYTES = 1 << 22
#: Lone surrogates pass through Arrow as bytes, which its ASCII kernels do not check.
_ANY_TEXT = "surrogatepass"
_NO_RUNS = Ragged(np.empty(0, np.int32), (np.zeros(1, np.int64),))


@final
class KnownRuns:
    """The runs that one field has met, with their words."""

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self._runs: Any = ()  # an Arrow array, once there are some
        self._numbers = numbering()  # of the words
        self._table = _NO_RUNS  # for each run, the numbers of its words

    def split(
        self, texts: list[str], words_of: Callable[[list[str]], Iterable[list[str]]]
    ) -> Split:
        """The words of ``texts``. ``words_of`` gives those of each of some runs, or texts."""
        if sum(map(len, texts)) < _FEW_CHARACTERS:
            return Split.of(words_of(texts))
        import pyarrow as pa

        known, lists = len(self._runs), _split_at_spaces(texts)
        # With the known runs in front, they keep their numbers and new ones follow.
        runs = pa.concat_arrays([self._runs, lists.values]) if known else lists.values
        numbered = runs.dictionary_encode()
        self._runs = numbered.dictionary
        new = Split.of(words_of(_decoded(self._runs[known:])))
        numbers = int_array(list(map(self._numbers.__getitem__, new.strings.distinct)), "i")
        table = Ragged(numbers.take(new.strings.codes), (new.offsets,))
        self._table = Ragged.concat([self._table, table]) if known else table

        found = self._table.take(_int32(numbered.indices)[known:])
        words = _strings(found.values, list(self._numbers))
        if self._runs.get_total_buffer_size() > _MOST_BYTES:
            self._forget()
        return Split(words, found.offsets[0].take(_int32(lists.offsets)))


def _split_at_spaces(texts: list[str]) -> Any:
    """An Arrow list of runs for each text. Some runs are empty."""
    import pyarrow as pa
    import pyarrow.compute

    encoded = list(map(str.encode, texts, itertools.repeat("utf-8"), itertools.repeat(_ANY_TEXT)))
    column = _arrow(pa.large_string(), len(texts), offsets_for(encoded), b"".join(encoded))
    return pyarrow.compute.call_function("ascii_split_whitespace", [column])


def _decoded(runs: Any) -> list[str]:
    import pyarrow as pa

    return [run.decode("utf-8", _ANY_TEXT) for run in runs.view(pa.large_binary()).to_pylist()]


def _strings(numbers: Array, words: list[str]) -> Strings:
    """The ``words`` at some int32 ``numbers``."""
    import pyarrow as pa

    found = _arrow(pa.int32(), len(numbers), numbers).dictionary_encode()
    return Strings([words[at] for at in _int32(found.dictionary).tolist()], _int32(found.indices))


def _arrow(kind: Any, size: int, *buffers: Any) -> Any:
    """An Arrow array over ``buffers``. ``pyarrow.array`` would import pandas, and check UTF-8."""
    import pyarrow as pa

    return pa.Array.from_buffers(kind, size, [None, *map(pa.py_buffer, buffers)])


def _int32(array: Any) -> Array:
    """The values of an Arrow array that is no slice of another, without a copy."""
    return np.frombuffer(array.buffers()[1], np.int32, len(array))
