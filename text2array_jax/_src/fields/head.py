"""A field of dependency heads."""

from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.nested import is_nested
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged, ranges, where_value
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.row_part import RowPart
from text2array_jax._src.fields.base import Codec, Context, Field
from text2array_jax._src.fields.classes import normal_form, whole_number
from text2array_jax._src.fields.decoding import Decoding
from text2array_jax._src.fields.missing import MissingValues, advice, check_missing
from text2array_jax._src.fields.options import field_name_option, source_option
from text2array_jax._src.fields.sources import Source
from text2array_jax._src.fields.stages import UncutField

#: What a treebank writes for a word with no head, what ``read`` gives for that, and a null.
_NO_HEAD = ("_", -1, None)


@stored("head", "source aligned_with missing")
@final
@attrs.frozen(kw_only=True)
class Head(Field):
    """A field of dependency heads, which are numbered from 1, with 0 for the root.

    In a batch each is the position of the head word on axis 1, also under left padding and
    packing, and the root points to itself::

        words     .  .  Rain  fell  hard
        file            2     0     2
        batch     0  0  3     3     3

    A head that was cut off is missing: it holds 0, and is False in :meth:`Arrays.mask`. So are
    ``"_"``, -1 and None, and all heads of samples that are served without them.

    ``decode`` gives the file's numbering back, and None for a position outside the sentence. Pass
    it what :meth:`DataLoader.collect` gave, or a batch's array with ``like=``: both know where each
    word stood. Other lists of positions must count from 0 at their first word.

    Truncation, a window or a split by :func:`pack` may cut a head off. After ``"truncate_left"``,
    decoded numbers count the words that were kept.

    Args:
        source: As for :class:`Text`.
        aligned_with: The field of the words.
        missing: More values that mean "no head", as for :class:`Label`.

    Example:
        >>> samples = [{"words": ["Rain", "fell", "hard"], "heads": [2, 0, 2]}]
        >>> schema = t2a.Schema(words=t2a.Text(), heads=t2a.Head(aligned_with="words")).fit(samples)
        >>> batch = schema(samples, pad={"words": t2a.Pad(length=5, side="left")})
        >>> batch["heads"].tolist(), schema.decode("heads", batch["heads"], like=batch)
        ([[0, 0, 3, 3, 3]], [[2, 0, 2]])
    """

    source: Source | None = source_option()
    aligned_with: str = field_name_option(kw_only=True)
    missing: tuple[Any, ...] = attrs.field(default=(), converter=check_missing)

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return _HeadCodec(self, name, schema)


@final
class _HeadCodec(Codec[Head]):
    def link(self) -> None:
        self.points_into = self.name

    def encode(self, chunk: Chunk, serving: bool) -> UncutField:
        values = MissingValues((*_NO_HEAD, *self.field.missing), normal_form)
        optional = serving or None in self.field.missing
        leaves, offsets, missing, absent = values.read(self, chunk, optional)
        if len(offsets) != 1 and len(chunk):
            raise ValueError(
                f"field '{self.name}' needs one list of heads for each sample, but "
                f"{chunk.where(0)} nests them {len(offsets)} deep: make each sentence a sample"
            )
        offsets = Ragged(np.empty(len(leaves)), offsets).deepened(1).offsets
        lengths, present = np.diff(offsets[0]), ~np.asarray(missing)
        heads = np.array(list(map(whole_number, leaves)), np.int64)
        words, last = ranges(1, lengths), lengths.repeat(lengths)
        if (bad := present & ((heads < 0) | (heads > last) | (heads == words))).any():
            at = int(bad.argmax())
            raise ValueError(
                f"field '{self.name}' of {where_value(offsets, chunk.where)(at)} gives word "
                f"{words[at]} the head {leaves[at]!r:.40}, which is neither another of its "
                f"{last[at]} words, counted from 1, nor 0 for the root: {advice(leaves[at])}"
            )
        positions = ((np.where(heads == 0, words, heads) - 1) * present).astype(np.int32)
        return UncutField(Ragged(positions, offsets), missing=missing, absent=absent)

    def decode(self, ids: Any, how: Decoding) -> Any:
        if not is_nested(ids):
            raise TypeError(f"field '{self.name}' decodes a sentence's positions (got {ids!r:.40})")
        if len(ids) and all(row is None or is_nested(row) for row in ids):
            return [None if row is None else self.decode(row, how) for row in ids]
        positions = np.asarray(ids)
        if len(positions) and positions.dtype.kind not in "iu":
            raise TypeError(
                f"field '{self.name}' decodes integer positions (got {positions.dtype}): take an "
                "argmax of scores first"
            )
        if isinstance(ids, RowPart) and ids.places is not None:
            return _numbers(positions, *ids.places.T)
        if (outside := (positions < 0) | (positions >= len(positions))).any():
            raise IndexError(
                f"position {positions[outside][0]} is outside a sentence of {len(positions)} "
                f"words: decode the very arrays that collect(like='{self.name}') gave, or pass "
                "like=batch"
            )
        return _numbers(positions, np.arange(len(positions)), np.arange(len(positions)))


def _numbers(positions: Array, in_row: Array, in_sample: Array) -> list[int | None]:
    """Heads as a file numbers them, given each word's position in its row and in its sample."""
    distance = positions.astype(np.int64) - in_row
    head = np.arange(len(distance)) + distance
    inside = head == head.clip(0, max(len(head) - 1, 0))
    inside[inside] = in_sample[head[inside]] == (in_sample + distance)[inside]
    numbers = np.where(distance == 0, 0, in_sample + distance + 1).tolist()
    return [number if known else None for number, known in zip(numbers, inside, strict=True)]
