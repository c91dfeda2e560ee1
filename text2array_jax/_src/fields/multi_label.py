"""A field of any number of classes for each sample."""

from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.nested import entries, is_nested, joined, offsets_for
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged, row_of, run_sum
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.axes import Axis
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.base import Codec, Context, Field
from text2array_jax._src.fields.class_codec import ClassCodec
from text2array_jax._src.fields.classes import check_classes
from text2array_jax._src.fields.decoding import Decoding
from text2array_jax._src.fields.missing import Targets, check_missing
from text2array_jax._src.fields.options import source_option, string_option
from text2array_jax._src.fields.sources import Source
from text2array_jax._src.fields.stages import CutChunk, Remarks, UncutField


@stored("multi label", "source classes sep", later="aligned_with missing")
@final
@attrs.frozen(kw_only=True)
class MultiLabel(Field):
    """A field of any number of classes for each sample, encoded as bools of shape ``[B, K]``.

    A set of labels is a list of them, one label, or a string of labels parted by ``sep``.
    ``decode`` takes bools, and gives lists of classes.

    Args:
        source: As for :class:`Text`.
        classes: As for :class:`Label`.
        sep: What parts the labels in a string.
        aligned_with: A field of words. A sample then has a list with one set for each of them,
            and a batch is ``[B, T, K]``.
        missing: As for :class:`Label`. A set that is or holds such a value is missing as a whole.

    Example:
        >>> samples = [{"topics": "tea, heat"}, {"topics": ""}]
        >>> schema = t2a.Schema(topics=t2a.MultiLabel(sep=",")).fit(samples)
        >>> schema.decode("topics", schema(samples)["topics"])
        [['heat', 'tea'], []]
    """

    source: Source | None = source_option()
    classes: tuple[Any, ...] | None = attrs.field(default=None, converter=check_classes)
    sep: str | None = string_option()
    aligned_with: str | None = string_option()
    missing: tuple[Any, ...] = attrs.field(default=(), converter=check_missing)

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return _MultiLabelCodec(self, name, schema)


@final
@attrs.define(eq=False, kw_only=True)
class _UncutSets(UncutField):
    """The Schema cuts sets as wholes, so the values are their rows in ``flags``."""

    flags: Array


@final
class _MultiLabelCodec(ClassCodec[MultiLabel]):
    def link(self) -> None:
        self.set_classes(self.field.classes, self.field.missing)
        self.alignable = self.aligned_with is not None

    def read(self, chunk: Chunk) -> Targets:
        sets, words, absent = self.missing.fetch(self, chunk), list[Array](), None
        if self.aligned_with is not None:
            lists, absent = self.missing.as_lists(sets)
            if odd := [at for at, value in enumerate(lists) if not is_nested(value)]:
                raise ValueError(
                    f"field '{self.name}' is aligned with '{self.aligned_with}', so it needs a "
                    f"list with a set for each word (got {lists[odd[0]]!r:.40} in "
                    f"{chunk.where(odd[0])})"
                )
            sets, words = joined(list(map(entries, lists))), [offsets_for(lists)]
        lists = list(map(self._labels, sets))
        missing = self.missing.among(joined(lists)) if self.missing else None
        return Targets(joined(lists), (*words, offsets_for(lists)), missing, absent)

    def _labels(self, value: Any) -> list[Any]:
        if isinstance(value, str) and self.field.sep:
            labels = [label for label in value.split(self.field.sep) if label.strip()]
            return [value] if self.missing and self.missing.among([value])[0] else labels
        return list(value) if is_nested(value) or isinstance(value, set | frozenset) else [value]

    def encode(self, chunk: Chunk, serving: bool) -> UncutField:
        ids, targets = self.class_ids(chunk, self.declared_names(chunk))
        *words, bounds = ids.offsets
        rows = np.arange(len(bounds) - 1)
        flags = np.zeros((len(rows) + 1, len(self.schema.vocab[self.name])), bool)
        missing = run_sum(np.asarray(targets.missing), bounds) > 0
        if flags.size:
            flags[1 + rows.repeat(np.diff(bounds)), ids.values] = True
        return _UncutSets(
            Ragged((1 + rows) * ~missing, tuple(words)),  # row 0 has no flag set
            missing=missing if self.missing else None,
            absent=targets.absent,
            remarks=self._remark_on_sep(targets, chunk),
            flags=flags,
        )

    def _remark_on_sep(self, targets: Targets, chunk: Chunk) -> Remarks:
        sep, labels = self.field.sep, targets.leaves
        found = [at for at, label in enumerate(labels) if sep in str(label)] if sep else []
        cases = [(chunk.place(row_of(targets.offsets, at)), labels[at]) for at in found[:1]]
        return {"sep": (len(found), cases)} if found and self.classes is None else {}

    def review(self, remarks: Remarks) -> None:
        if "sep" in remarks:
            _, [(place, label), *_] = remarks["sep"]
            warn(
                f"field '{self.name}' takes {label!r:.40} in {place} for one class, as sep parts "
                "only a string that is a whole set: if the list has a set for each word, name "
                "their field as aligned_with; or else leave sep out"
            )

    def finish(self, cut: CutChunk) -> FieldData[Ragged]:
        field, flags = cut.fields[self.name], cut.uncut[self.name].flags
        dense, size = Ragged.from_dense(flags[field.values.values]), flags.shape[1]
        offsets = (*field.values.offsets, *dense.offsets)
        field = field.map(lambda column: Ragged(column.values.repeat(size), offsets), ["missing"])
        axes = (*field.axes, Axis(fixed=True))
        field = field.replace(values=Ragged(dense.values, offsets), axes=axes)
        return field.with_info(flags=True, empty_shape=(*[0] * (len(axes) - 1), size))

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
