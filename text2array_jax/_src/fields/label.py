"""A field of classes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.nested import int_array, refuse
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged, where_value
from text2array_jax._src.core.samples import Array
from text2array_jax._src.fields.base import (
    Codec,
    Context,
    Field,
    UncutField,
    check_distinct,
    string_option,
)
from text2array_jax._src.tokens.counting import Counts, total
from text2array_jax._src.tokens.store import StringStore
from text2array_jax._src.tokens.vocabulary import lookup

#: For each type of label, what turns the token of a class back into it.
_TYPES: dict[str, Any] = {"str": str, "int": int, "float": float, "bool": "True".__eq__}


def class_name(label: Any) -> str | None:
    """The token that stands for ``label``; None if it is no label."""
    if isinstance(label, str):
        return str(label.strip())
    label = label.item() if getattr(label, "ndim", None) == 0 else label
    if isinstance(label, int):
        return str(label)
    if isinstance(label, float) and label == label:
        return str(int(label) if label.is_integer() else label)
    return None


def check_classes(classes: Iterable[Any] | None) -> tuple[Any, ...] | None:
    """The ``classes`` option."""
    return check_distinct("classes", class_name, classes)


@stored("label", "source classes aligned_with")
@final
@attrs.frozen(kw_only=True)
class Label(Field):
    """A field of classes, encoded as ids from 0, with no pad or unknown class. It pads with 0.

    ``1`` and ``"1"`` are one class, and spaces around a label do not count.

    Args:
        source: As for :class:`Text`.
        classes: The classes in the order of their ids. By default those seen in ``fit``, sorted,
            as numbers if all are integers.
        aligned_with: As for :class:`Text`.

    Example:
        >>> samples = [{"stars": "10"}, {"stars": "9"}]
        >>> t2a.Schema(stars=t2a.Label()).fit(samples)(samples)["stars"].tolist()
        [1, 0]
    """

    source: str | None = string_option(kw_only=False)
    classes: tuple[Any, ...] | None = attrs.field(default=None, converter=check_classes)
    aligned_with: str | None = string_option()

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return LabelCodec(self, name, schema)


class LabelCodec(Codec[Any]):
    """The classes of any field that has the option ``classes``."""

    optional = needs_fit = True

    def link(self) -> None:
        self.counts_samples = self.field.classes is None

    def count(self, chunk: Chunk, counts: Counts) -> None:
        labels, offsets = self.leaves(chunk)
        names = self._class_names(labels, offsets, chunk)
        if "" in names:
            raise ValueError(
                f"field '{self.name}' of {where_value(offsets, chunk.where)(names.index(''))} has "
                "an empty label: fill it in, drop that sample, or list '' in classes="
            )
        counts.add(names, len(offsets))
        counts.seen |= {_label_type(labels)} if names else set()

    def fit(self, counts: Mapping[str, Counts]) -> None:
        if (classes := self.field.classes) is not None:
            self.schema.vocab[self.name] = StringStore(str(class_name(own)) for own in classes)
            self.remember("label_types", _label_type(classes))
            return
        found, types = total([counts[self.name]]), counts[self.name].seen
        integers = all(re.fullmatch(r"[+-]?\d{1,99}", label) for label in found)
        store = StringStore(sorted(sorted(found), key=int if integers else str))
        self.schema.vocab[self.name], store.counts = store, found
        self.remember("depths", counts[self.name].depth)
        alike = len(types) == 1 or types == {"float", "int"}
        self.remember("label_types", min(types) if alike else "str")

    def encode(self, chunk: Chunk, serving: bool) -> UncutField:
        labels, offsets = self.leaves(chunk)
        fix = "fit on samples that have this class, or list it in classes="
        names, where = self._class_names(labels, offsets, chunk), where_value(offsets, chunk.where)
        ids = int_array(lookup(self.schema.vocab[self.name], names, self.name, where, fix), "i")
        return UncutField(self.as_deep_as_fitted(Ragged(ids, offsets), chunk))

    def decode(self, ids: Any, skip_specials: bool, join: bool) -> Any:
        restore, store = _TYPES[self.recall("label_types", "str")], self.schema.vocab[self.name]
        return self.walk_ids(ids, lambda i: restore(store[i]), lambda i: [*map(restore, store[i])])

    def _class_names(self, leaves: Any, offsets: Sequence[Array], chunk: Chunk) -> list[str]:
        labels = leaves if isinstance(leaves, list) else leaves.tolist()
        if set(map(type, labels)) <= {str} and all(t == t.strip() for t in set(labels)):
            return labels
        names: list[Any] = list(map(class_name, labels))
        if None in names:
            raise refuse(labels, names.index(None), offsets, self.name, chunk.where, "a label")
        return names


def _label_type(labels: Iterable[Any]) -> str:
    """``"bool"``, ``"int"`` or ``"float"`` if all ``labels`` are of that type, else ``"str"``."""
    one_each = {type(label): label for label in labels}
    kinds = {np.asarray(label).dtype.kind for label in one_each.values()}
    types = {"bool": {"b"}, "int": {"i", "u"}, "float": {"i", "u", "f"}}
    return next((name for name, allowed in types.items() if kinds <= allowed), "str")
