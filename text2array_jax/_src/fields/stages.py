"""A chunk's fields on their way through a Schema: before they are cut, and after."""

from collections.abc import Mapping
from typing import Any, TypeAlias, final

import attrs

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.ragged import Caps, Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.table import FieldData

#: What a field noticed in some samples: for each topic, how often, and the first few cases as
#: ``(place, words about it)``. The remarks of chunks and workers add up.
Remarks: TypeAlias = dict[str, tuple[int, list[tuple[object, str]]]]


@attrs.define(eq=False)
class UncutField:
    """A field of one chunk as ids or numbers, before truncation and special tokens.

    A codec that needs more in order to finish its field keeps that in a subclass.
    """

    values: Ragged
    #: Whether ``values`` has one level more than the field: the ids of each word.
    has_subwords: bool = False
    #: How many axes lead down to the words; None if all do, and 0 if there are no words.
    word_axes: int | None = None
    #: Whether lists of one length may be vectors, where they are not one entry for each word.
    may_hold_vectors: bool = False
    #: The room on each axis, less that of special ids, and what happens to a longer sample.
    caps: Caps = ()
    overflow: str = "truncate"
    #: How much of the last cap each sample needs for ids that are to stand before its values.
    margins: Array | None = None
    #: With the overflow ``"window"``: how far apart windows begin, or else how much they share.
    stride: int | None = None
    overlap: int = 0
    #: True for each value that is a 0 in place of a target.
    missing: Array | None = None
    #: The samples that lack their whole list. The Schema gives them a missing value for each word.
    absent: Array | None = None
    remarks: Remarks = attrs.Factory(dict)

    def flat(self) -> Ragged:
        """The values with the field's own depth."""
        return self.values.joined() if self.has_subwords else self.values

    def extents(self) -> Array:
        """``[samples, axes]``: how much of each cap the samples need."""
        extents = self.flat().extents()
        if self.margins is not None:
            extents[:, -1] += self.margins * extents[:, :-1].all(axis=1)  # if it has a sequence
        return extents


@final
@attrs.frozen(eq=False)
class CutChunk:
    """The rows that a Schema made of a chunk, whose fields are yet to be finished."""

    chunk: Chunk
    #: Each field as its codec encoded it, with one row for each sample of the chunk.
    uncut: Mapping[str, Any]
    #: The sample that each row is from.
    samples: Array
    #: Each field's rows, on their axes and within their caps.
    fields: Mapping[str, FieldData[Ragged]]
    #: The Codec of each field.
    _codecs: Mapping[str, Any]
    _finished: dict[str, FieldData[Ragged]] = attrs.Factory(dict)

    def finished(self, name: str) -> FieldData[Ragged]:
        """A field as the Dataset will hold it. Its codec finishes it when it is first asked for."""
        if name not in self._finished:
            self._finished[name] = self._codecs[name].finish(self)
        return self._finished[name]
