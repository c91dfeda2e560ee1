"""The words that a pass has met, so that Python makes, counts and looks up each only once."""

from typing import Any, final

import numpy as np

from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Array, Where
from text2array_jax._src.tokens.arrow_strings import python_strings
from text2array_jax._src.tokens.base import Encoder
from text2array_jax._src.tokens.strings import Strings

_NO_IDS = np.empty(0, np.int32)


@final
class Lexicon:
    """What one source of one field remembers from chunk to chunk.

    The Strings of all those chunks share one ``distinct`` list, which grows.
    """

    def __init__(self) -> None:
        #: The distinct words, as a list and as an Arrow array.
        self._words: list[str] = []
        self._arrow: Any = None
        #: The list that was last looked up, and the ids of its first words.
        self._looked_up: list[str] = []
        self._ids: Array = _NO_IDS

    def forget_if_over(self, size: int) -> None:
        """Start anew if there are more words than ``size``. Earlier Strings stay as they are."""
        if len(self._words) > size:
            self._words = []

    def number(self, words: Any) -> Strings:
        """The Arrow array ``words`` as Strings."""
        import pyarrow as pa

        # With the known words in front, they keep their numbers, and new ones follow.
        known = len(self._words)
        numbered = (pa.concat_arrays([self._arrow, words]) if known else words).dictionary_encode()
        self._arrow = numbered.dictionary
        self._words += python_strings(self._arrow[known:])
        return Strings(self._words, np.from_dlpack(numbered.indices)[known:])

    def ids(self, tokens: Strings, encoder: Encoder, where: Where) -> Ragged:
        """One id for each of ``tokens``. The ``encoder`` sees only those that are new."""
        where_first = tokens.where_first(where)
        if self._arrow is None:  # no list is shared, as in a single request
            return encoder.encode(tokens.distinct, where_first, None).take(tokens.codes)
        if tokens.distinct is not self._looked_up:
            self._looked_up, self._ids = tokens.distinct, _NO_IDS
        # In fit_encode the list already holds the words of later chunks, which must wait.
        known, size = len(self._ids), tokens.codes.max(initial=-1) + 1
        new = encoder.encode(tokens.distinct[known:size], lambda at: where_first(known + at), None)
        self._ids = np.concatenate([self._ids, new.values])
        return Ragged(self._ids.take(tokens.codes))
