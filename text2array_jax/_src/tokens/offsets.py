"""Where each id stands in its raw text.

The steps of a field are undone from the last to the first: an id is found in its token, the token
in the normalized text, and that place in the raw text. On the way, *spans* are ``[2, ids]``: the
starts and the ends, in all the strings of that step laid end to end.
"""

import re
from typing import final

import attrs
import numpy as np

from text2array_jax._src.core.nested import int_array, offsets_for
from text2array_jax._src.core.ragged import Ragged, offsets_of
from text2array_jax._src.core.samples import Array, Where
from text2array_jax._src.tokens.base import Encoder
from text2array_jax._src.tokens.blocks import Spelling
from text2array_jax._src.tokens.byte_tokens import as_byte_tokens
from text2array_jax._src.tokens.normalizers import Normalizer
from text2array_jax._src.tokens.splitters import Tokenizers
from text2array_jax._src.tokens.strings import Strings, code_points
from text2array_jax._src.tokens.tracing import is_same, symbols_of, trace

_WITHIN_WORD = re.compile(r"(?<=\w)\w")
#: By code point. The last white space of Unicode is U+3000.
_IS_SPACE = np.array([chr(point).isspace() for point in range(0x3002)])


@final
@attrs.frozen
class Locator:
    """Finds the character offsets of the field ``name``, which has these steps."""

    name: str
    encoder: Encoder
    tokenizers: Tokenizers
    normalizer: Normalizer = attrs.Factory(lambda: Normalizer.of(None, lower=False))

    def offsets(self, texts: list[str], tokens: Strings, ids: Ragged, where: Where) -> Array:
        """int32 ``[len(ids.values), 2]``: each id's start and end in the raw text that it is from.

        ``tokens`` are what :meth:`Tokenizers.split` made of ``texts``. ``ids`` has a row for each
        text, with a level for each splitter and one for subwords. ``where`` names a text.

        Neither starts nor ends go backwards. White space at the edges is left out, unless it is
        a whole token of a splitter, so a subword of nothing else is empty. The ids of one
        character each get all of it, as do those of a part that ``normalize`` rewrote.
        """
        has_subwords, counts = self.tokenizers.splits_words, ids.sizes()
        if splitters := ids.depth - has_subwords:
            normalized = self.normalizer.apply_to_texts(texts, self.name, where)
            normalized = list(map(self._as_tokens, self.normalizer.apply_to_words(normalized)))
            spans = self._token_spans(normalized, tokens, ids.bounds(splitters), where)
        else:
            normalized = tokens.tolist()
            edges = offsets_for(normalized)
            spans = np.stack([edges[:-1], edges[1:]])
        if has_subwords:
            strings, rows = tokens.tolist(), Ragged(ids.values, ids.offsets[-1:])
            shifts = spans[0] - offsets_for(strings)[:-1]
            spans = self.encoder.locate(strings, rows) + shifts.repeat(rows.lengths())
        if normalized != texts:
            spelling = Spelling(self._normalize_fragment, self._as_tokens)
            spans = trace(texts, symbols_of(normalized), spelling, spans, counts)
        _trim(texts, spans, counts, may_be_empty=has_subwords)
        spans -= offsets_for(texts)[:-1].repeat(counts)
        return spans.T.astype(np.int32, order="C")

    def _as_tokens(self, text: str) -> str:
        return as_byte_tokens(text) if "bytes" in self.tokenizers.splitters else text

    def _normalize_fragment(self, fragment: str) -> str:
        return self._as_tokens(self.normalizer.apply_to_fragment(fragment))

    def _token_spans(self, texts: list[str], tokens: Strings, bounds: Array, where: Where) -> Array:
        """The spans of ``tokens`` in the normalized ``texts``, whose first ones are ``bounds``."""
        if self.tokenizers.splitters in (("chars",), ("bytes",)):  # which drop nothing
            return np.add.outer([0, 1], np.arange(len(tokens.codes)))
        if (spans := _covering_spans(texts, tokens, bounds)) is not None:
            return spans
        strings, edges, starts = tokens.tolist(), bounds.tolist(), []
        for at, text in enumerate(texts):
            wanted = strings[edges[at] : edges[at + 1]]
            # If a tokenizer drops words, "he" must not be found within a dropped "the".
            found = _find_in_turn(text, wanted, whole_words=True)
            if len(found) < len(wanted):
                found = _find_in_turn(text, wanted, whole_words=False)
            if len(found) < len(wanted):
                raise ValueError(
                    f"field '{self.name}' has no character offsets, as its tokenizer gave "
                    f"{wanted[len(found)]!r:.60}, which does not stand there in {where(at)}: use a "
                    "tokenizer that only splits, and change the text with lower= or with a "
                    "normalize= that is not random"
                )
            starts += found
        first = int_array(starts) + offsets_for(texts)[:-1].repeat(np.diff(bounds))
        return np.stack([first, first + np.diff(offsets_for(strings))])


def _covering_spans(texts: list[str], tokens: Strings, bounds: Array) -> Array | None:
    """The spans, with no search, if ``texts`` are their tokens and characters that no token has."""
    distinct, whole = symbols_of(tokens.distinct), symbols_of(texts)
    if not distinct.lengths().all():
        return None
    kept = np.flatnonzero(np.isin(whole.values, distinct.values, kind="table"))
    symbols = distinct.take(tokens.codes)
    [edges] = symbols.offsets
    rest = Ragged(whole.values[kept], (kept.searchsorted(whole.offsets[0]),))
    if not is_same(rest, Ragged(symbols.values, (edges[bounds],))):
        return None
    starts, ends = kept[edges[:-1]], kept[edges[1:] - 1] + 1
    return np.stack([starts, ends]) if np.array_equal(ends - starts, symbols.lengths()) else None


def _find_in_turn(text: str, tokens: list[str], whole_words: bool) -> list[int]:
    """Where each token starts in ``text``, as far as they can be found one after another."""
    starts: list[int] = []
    end, within_word = 0, _WITHIN_WORD.match
    for token in tokens:
        start = text.find(token, end)
        while whole_words and start >= 0:
            if not within_word(text, start) and not within_word(text, start + len(token)):
                break
            start = text.find(token, start + 1)
        if start < 0:
            break
        starts.append(start)
        end = start + len(token)
    return starts


def _trim(texts: list[str], spans: Array, counts: Array, may_be_empty: bool) -> None:
    """Move the starts and ends that touch white space inwards."""
    # One more character, which is no space, stands for what is before and after the texts.
    is_space = _IS_SPACE.take(code_points("".join([*texts, "."])), mode="clip")
    starts, ends = spans
    moved = np.flatnonzero(is_space[starts] | is_space[ends - 1])
    solid = np.flatnonzero(~is_space)
    first, last = offsets_of(~is_space).take(spans.take(moved, axis=1))  # as places in ``solid``
    filled = first < last
    spans[:, moved[filled]] = solid[first[filled]], solid[last[filled] - 1] + 1
    if may_be_empty:
        text_ends = offsets_for(texts)[1:].repeat(counts)
        spans[:, moved[~filled]] = np.minimum(solid[first[~filled]], text_ends[moved[~filled]])
    np.maximum.accumulate(spans, axis=1, out=spans)
