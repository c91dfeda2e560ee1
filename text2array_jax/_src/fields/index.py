"""A field of positions in another."""

from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged, row_of
from text2array_jax._src.data.cutting import at_first_ids
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.base import Codec, Context, Field
from text2array_jax._src.fields.classes import normal_form, whole_number
from text2array_jax._src.fields.missing import MissingValues, advice, check_missing
from text2array_jax._src.fields.options import field_name_option, source_option, string_option
from text2array_jax._src.fields.sources import Source
from text2array_jax._src.fields.stages import CutChunk, UncutField


@stored("index", "source of missing aligned_with")
@final
@attrs.frozen(kw_only=True)
class Index(Field):
    """A field of integers, alone or nested to any depth, that number the words of ``of`` from 0.

    In a batch each is a position on axis 1 of ``batch[of]``: that of its word's first id, whatever
    special tokens, truncation, padding, windows or packing did. One whose word is not in its row
    holds 0, and is False in :meth:`Arrays.mask`. Each row of a sample has all its positions.

    Args:
        source: As for :class:`Text`.
        of: The field of the words, which has one ragged axis.
        missing: As for :class:`Label`.
        aligned_with: As for :class:`Text`, if there is a position for each word.

    Example:
        >>> samples = [{"words": ["Rain", "fell"], "verb": 1}]
        >>> schema = t2a.Schema(words=t2a.Text(bos="<s>"), verb=t2a.Index(of="words")).fit(samples)
        >>> schema(samples)["verb"].tolist()
        [2]
    """

    source: Source | None = source_option()
    of: str = field_name_option(kw_only=True)
    missing: tuple[Any, ...] = attrs.field(default=(), converter=check_missing)
    aligned_with: str | None = string_option()

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return _IndexCodec(self, name, schema)


@final
class _IndexCodec(Codec[Index]):
    optional = repeats = True

    def link(self) -> None:
        self.points_into = self.field.of
        self.missing = MissingValues(self.field.missing, normal_form)
        if not self.other("of", self.field.of).alignable:
            raise self._no_words()

    def encode(self, chunk: Chunk, serving: bool) -> UncutField:
        leaves, offsets, missing, absent = self.missing.read(self, chunk)
        missing = np.zeros(len(leaves), bool) if missing is None else missing
        numbers = np.fromiter(map(whole_number, leaves), np.int32, len(leaves)) * ~missing
        if (numbers < 0).any():
            at = int(numbers.argmin())
            place, fix = chunk.where(row_of(offsets, at)), advice(leaves[at])
            raise ValueError(
                f"field '{self.name}' of {place} holds {leaves[at]!r:.40}, which numbers "
                f"no word: {fix}"
            )
        return UncutField(Ragged(numbers, offsets), missing=missing, absent=absent)

    def finish(self, cut: CutChunk) -> FieldData[Ragged]:
        uncut, words = cut.uncut[self.name], cut.uncut[self.field.of]
        if len(cut.chunk) and (words.flat().depth != 1 or words.word_axes == 0):
            raise self._no_words()
        numbers, counts = uncut.values, words.values.deepened(1).lengths()
        if (outside := (numbers.values >= counts.repeat(numbers.sizes())) & ~uncut.missing).any():
            number, row = numbers.values[outside][0], row_of(numbers.offsets, outside.argmax())
            raise ValueError(
                f"field '{self.name}' of {cut.chunk.where(row)} holds {number}, but "
                f"'{self.field.of}' has {counts[row]} words, numbered from 0: {advice(number)}"
            )
        return at_first_ids(cut.fields[self.name], cut.finished(self.field.of))

    def _no_words(self) -> ValueError:
        return ValueError(
            f"field '{self.name}' numbers the words of '{self.field.of}', which must be one list "
            "of them for each sample: give it split words, or a tokenizer that splits words first"
        )
