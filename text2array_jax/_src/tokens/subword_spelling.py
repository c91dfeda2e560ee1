"""Where the ids of a subword model stand in their text, with no help from its library.

tokenizers 1.0 and tiktoken give no offsets, so the ids are traced. Their symbols are the bytes of
their tokens, without white space and marks such as ``##``.
"""

import functools
import unicodedata
from collections.abc import Sequence
from typing import final

import numpy as np

from text2array_jax._src.core.nested import offsets_for
from text2array_jax._src.core.ragged import Ragged, offsets_of
from text2array_jax._src.core.samples import Array
from text2array_jax._src.tokens.arrow_strings import utf8
from text2array_jax._src.tokens.blocks import UNKNOWN, Spelling
from text2array_jax._src.tokens.byte_tokens import as_byte_tokens
from text2array_jax._src.tokens.subword_model import SubwordModel
from text2array_jax._src.tokens.tracing import symbols_of, trace

#: Characters of dead scripts, one of which a model with an unknown token is likely not to know.
_RARE = "\U00010000\U00012000\U00013000\U00010900"


@final
class SubwordSpelling:
    """The symbols of one model's ids, and those that it gives each character."""

    def __init__(self, model: SubwordModel) -> None:
        self._model = model
        spelled = list(map(model.token_bytes, range(len(model.tokens))))
        self._byte_counts = np.diff(offsets_for(spelled))
        self._symbols = [b"".join(token.split()).decode("latin-1") for token in spelled]
        if model.unk is not None:
            self._symbols[model.unk] = UNKNOWN
        self._symbol_rows = symbols_of(self._symbols)
        self._spell = functools.lru_cache(1 << 16)(self._spell_anew)
        self._rare = next((each for each in _RARE if self._spell(each) == UNKNOWN), _RARE[0])
        unknown = "" if model.unk is None else model.tokens[model.unk]
        #: The unknown token, if a text can hold it, as in "the <unk> sat".
        self._typed_unknown = unknown if self._spell(unknown) == UNKNOWN else ""
        probe = model.probe
        single, double = model.encode([f"{probe} {probe}", f"{probe}  {probe}"], sample=False)
        self._drops_spaces = single == double

    def locate(self, texts: Sequence[str], ids: Ragged) -> Array:
        """``[2, ids]``: starts and ends in the joined ``texts``, each of which has a row of ids."""
        if self._model.unk is None and (spans := self._byte_for_byte(texts, ids)) is not None:
            return spans
        symbols = self._symbol_rows.take(ids.values)
        [edges] = symbols.offsets
        output = Ragged(symbols.values, (edges[ids.offsets[0]],))
        spelling = Spelling(self._spell, as_byte_tokens, self._unknown_end, units=list)
        spans = trace(texts, output, spelling, np.stack([edges[:-1], edges[1:]]), ids.lengths())
        if self._drops_spaces:  # then a lone "▁" is no space, and gets its word's first character
            starts, ends = spans
            marks = np.flatnonzero(symbols.lengths() == 0)
            marks = marks[~np.isin(marks + 1, ids.offsets[0])]  # no word follows a text's last id
            ends[marks] = np.clip(starts[marks] + 1, ends[marks], ends[marks + 1])
        return spans

    def _byte_for_byte(self, texts: Sequence[str], ids: Ragged) -> Array | None:
        """What :meth:`locate` gives, if each text's ids have as many bytes as it has."""
        edges, encoded = offsets_of(self._byte_counts.take(ids.values)), utf8(list(texts))
        if not np.array_equal(edges[ids.offsets[0]], offsets_for(encoded)):
            return None
        # A character's further bytes are 10xxxxxx. An id that begins at one has that character.
        further = np.flatnonzero(np.frombuffer(b"".join(encoded), np.int8) < -64)
        starts = edges[:-1] - further.searchsorted(edges[:-1], "right")
        ends = edges[1:] - further.searchsorted(edges[1:])
        return np.stack([starts, ends])

    def _spell_anew(self, text: str) -> str:
        [ids] = self._model.encode([text], sample=False)
        return "".join(self._symbols[id_] for id_ in ids)

    def _unknown_end(self, text: str, start: int) -> int:
        """Where the unknown token that starts here ends; ``start`` if it is within a character.

        It reaches across a whole word with WordPiece, and across unknown characters with Unigram.
        So a character is part of it if, between two unknown ones, the three give one token.
        """
        typed, end = self._typed_unknown, start
        while end < len(text):
            if typed and text.startswith(typed, end):
                return end if end > start else end + len(typed)
            after = end + 1
            while after < len(text) and unicodedata.combining(text[after]):
                after += 1  # a known letter and its accents may compose into an unknown one
            if self._spell(self._rare + text[end:after] + self._rare) == UNKNOWN:
                end = after
            elif self._spell(self._rare + text[end] + self._rare) == UNKNOWN:
                end += 1
            else:
                break
        return end


spelling_of = functools.lru_cache(8)(SubwordSpelling)
