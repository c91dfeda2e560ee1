"""A field of any number of classes for each sample."""

from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.nested import entries, is_nested, joined, offsets_for
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.base import Codec, Context, Field, UncutField, string_option
from text2array_jax._src.fields.classes import check_classes
from text2array_jax._src.fields.decoding import Decoding
from text2array_jax._src.fields.label import LabelCodec
from text2array_jax._src.fields.sources import fetch


@stored("multi label", "source classes sep")
@final
@attrs.frozen(kw_only=True)
class MultiLabel(Field):
    """A field of any number of classes for each sample, encoded as bools of shape ``[B, K]``.

    A value is a list of labels, one label, or a string of labels parted by ``sep``. ``source`` and
    ``classes`` are as for :class:`Label`. ``decode`` takes bools, and gives lists of classes.

    Example:
        >>> samples = [{"topics": "tea, heat"}, {"topics": ""}]
        >>> schema = t2a.Schema(topics=t2a.MultiLabel(sep=",")).fit(samples)
        >>> schema.decode("topics", schema(samples)["topics"])
        [['heat', 'tea'], []]
    """

    source: str | None = string_option(kw_only=False)
    classes: tuple[Any, ...] | None = attrs.field(default=None, converter=check_classes)
    sep: str | None = string_option()

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return _MultiLabelCodec(self, name, schema)


@final
class _MultiLabelCodec(LabelCodec):
    alignable = False

    def leaves(self, chunk: Chunk, source: str | None = None) -> tuple[Any, tuple[Array, ...]]:
        lists = list(map(self._labels, fetch(chunk, self.sources[-1], self.name)))
        return joined(lists), (offsets_for(lists),)

    def _labels(self, value: Any) -> list[Any]:
        if isinstance(value, str) and self.field.sep:
            return [label for label in value.split(self.field.sep) if label.strip()]
        return list(value) if is_nested(value) or isinstance(value, set | frozenset) else [value]

    def encode(self, chunk: Chunk, serving: bool) -> UncutField:
        ids = super().encode(chunk, serving).values
        flags = np.zeros((len(chunk), len(self.schema.vocab[self.name])), bool)
        flags[np.arange(len(chunk)).repeat(ids.lengths()), ids.values] = True
        return UncutField(Ragged.from_dense(flags))

    def finish(self, uncut: UncutField, cut: FieldData[Ragged]) -> FieldData[Ragged]:
        return cut.with_info(flags=True, empty_shape=(len(self.schema.vocab[self.name]),))

    def decode(self, ids: Any, how: Decoding) -> Any:
        size, items = len(self.schema.vocab[self.name]), entries(ids) if is_nested(ids) else [ids]
        if all(map(is_nested, items)) and (items or size):
            return [self.decode(item, how) for item in items]
        if len(items) != size or (size and np.asarray(items).dtype != bool):
            raise TypeError(
                f"field '{self.name}' decodes a bool for each of its {size} classes (got "
                f"{items!r:.40}): compare scores with a threshold first, as in scores > 0"
            )
        return super().decode(np.flatnonzero(items), how)
