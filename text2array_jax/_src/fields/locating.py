"""Where the ids of a field stand in its raw texts, and which of them each row shows.

An id's *place* is its number among all the uncut ids of a chunk. A field that is located has the
Schema cut those places instead of its ids, so every row knows what it kept::

    text       Zanzibar sleeps now
    uncut      Z  ##anzibar  sleeps  now
    row        [CLS]  sleeps  now  [SEP]
    places     -1     2       3    -1
"""

import abc
import functools
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.nested import offsets_for
from text2array_jax._src.core.ragged import Ragged, ranges, where_value
from text2array_jax._src.core.samples import Array, Where
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.base import Codec, F
from text2array_jax._src.fields.stages import CutChunk
from text2array_jax._src.tokens.offsets import Locator
from text2array_jax._src.tokens.strings import Strings


@final
@attrs.frozen(eq=False)
class RawTexts:
    """The strings that a field read from a chunk, and the one sequence of ids of each sample."""

    locator: Locator
    strings: list[str]
    tokens: Strings
    #: A row for each sample, with no special ids; and a level for its words, if it has any.
    ids: Ragged
    #: Whether the strings are words, of which each sample has a list.
    are_words: bool
    where: Where

    @functools.cached_property
    def offsets(self) -> Array:
        """``[ids, 2]``: the characters of each id. The text of words is those joined by spaces."""
        if not self.are_words:
            return self.locator.offsets(self.strings, self.tokens, self.ids, self.where)
        lists, ids = self.ids.offsets[0], Ragged(self.ids.values, self.ids.offsets[1:])
        where, counts = where_value((lists,), self.where), np.diff(lists)
        before = offsets_for(self.strings)
        starts = before[:-1] - before[lists[:-1]].repeat(counts) + ranges(0, counts)
        in_words = self.locator.offsets(self.strings, self.tokens, ids, where)
        in_words += starts.repeat(ids.sizes())[:, None]
        return in_words

    def places(self) -> Ragged:
        """The place of each id, nested like it."""
        return Ragged(np.arange(len(self.ids.values)), self.ids.offsets)


class LocatableCodec(Codec[F]):
    """A field whose ids can be found in a raw text. Its uncut field keeps that as ``raw``."""

    #: Whether another field asks for that.
    is_located = False

    @abc.abstractmethod
    def places(self, cut: CutChunk) -> Ragged:
        """The place of each id of the finished rows; -1 for one that is not from the text."""

    def refuse_nested(self, ids: Ragged, where: Where) -> None:
        """Raise unless ``ids`` are one sequence for each sample."""
        if ids.depth > 1 and len(ids):
            raise ValueError(
                f"field '{self.name}' has spans, tags or offsets, so it must be one sequence for "
                f"each sample, but {where(0)} gives it {ids.depth} ragged axes: make each text a "
                "sample, and put the characters of words in a field that is aligned with it"
            )


def located(codec: Codec[Any], name: str) -> LocatableCodec[Any]:
    """The field ``name``, which ``codec`` is about. It will keep its raw texts."""
    if not isinstance(target := codec.other("of", name), LocatableCodec):
        raise ValueError(
            f"field '{codec.name}' is about the text of '{name}', which must be a Pair, or a Text "
            "with no prompt"
        )
    target.is_located = True
    return target


def for_each_id(values: Array, target: LocatableCodec[Any], cut: CutChunk) -> FieldData[Ragged]:
    """A field beside ``target``, given ``values`` for each place. Other ids lack theirs."""
    places = target.places(cut)
    is_special = places.values < 0
    shown = np.zeros((len(is_special), *values.shape[1:]), values.dtype)
    shown[~is_special] = values[places.values[~is_special]]
    dense = Ragged.from_dense(shown)
    offsets = (*places.offsets, *dense.offsets)
    missing = Ragged(is_special.repeat(np.prod(values.shape[1:], dtype=int)), offsets)
    field = cut.finished(target.name).alongside(Ragged(dense.values, offsets))
    return field.replace(missing=missing)
