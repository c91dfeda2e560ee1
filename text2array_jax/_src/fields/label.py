"""A field of classes."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import one_of, warn
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.nested import all_strings, int_array, refuse
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged, where_value
from text2array_jax._src.core.samples import to_python
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.base import (
    MISSING,
    Codec,
    Context,
    Field,
    UncutField,
    string_option,
)
from text2array_jax._src.fields.classes import check_classes, class_name, normal_form, spellings
from text2array_jax._src.fields.decoding import Decoding
from text2array_jax._src.fields.missing import (
    MissingValues,
    Targets,
    advice,
    check_missing,
    with_missing,
)
from text2array_jax._src.tokens.counting import Counts, total
from text2array_jax._src.tokens.store import StringStore

#: For each type of label, what turns the token of a class back into it.
_TYPES: dict[str, Any] = {"str": str, "int": int, "float": float, "bool": "True".__eq__}
#: Labels that are more likely to mean "no target" than to be a class.
_PLACEHOLDERS = ("-100", "n/a", "N/A", "#N/A", "NaN", "null", "NULL")


@stored("label", "source classes aligned_with", later="missing unknown normalize")
@final
@attrs.frozen(kw_only=True)
class Label(Field):
    """A field of classes, encoded as ids from 0, with no pad or unknown class. It pads with 0.

    ``1`` and ``"1"`` are one class, and spaces around a label do not count. A ``ClassLabel``
    column of a Hugging Face dataset keeps its ids and names, and its -1 is missing.

    Args:
        source: As for :class:`Text`.
        classes: The classes in the order of their ids. By default those seen in ``fit``, sorted,
            as numbers if all are integers.
        aligned_with: As for :class:`Text`.
        missing: The values that mean "no target". None also covers NaN and an absent key. They
            get no class, hold 0, and are False in :meth:`Arrays.mask`.
        unknown: For a label that is no class: ``"error"``, or ``"missing"``.
        normalize: Merge spellings that differ only in letter case, in Unicode form, or as ``1``
            and ``1.0``. The class takes the most common one.

    Example:
        >>> samples = [{"stars": "10"}, {"stars": "9"}, {"stars": "?"}]
        >>> batch = t2a.Schema(stars=t2a.Label(missing=["?"])).fit(samples)(samples)
        >>> batch["stars"].tolist(), batch.mask("stars").tolist()
        ([1, 0, 0], [True, True, False])
    """

    source: str | None = string_option(kw_only=False)
    classes: tuple[Any, ...] | None = attrs.field(default=None, converter=check_classes)
    aligned_with: str | None = string_option()
    missing: tuple[Any, ...] = attrs.field(default=(), converter=check_missing)
    unknown: str = attrs.field(default="error", validator=one_of("error", "missing"))
    normalize: bool = attrs.field(default=False, converter=bool)

    def __attrs_post_init__(self) -> None:
        names = [str(class_name(own)) for own in self.classes or ()]
        if alike := [own for own in spellings(names) if len(own) > 1 and self.normalize]:
            raise ValueError(f"normalize=True would merge the classes {alike[0]}: list one of them")
        missing = MissingValues(self.missing, normal_form if self.normalize else str)
        if both := list(itertools.compress(names, missing.among(names))):
            raise ValueError(f"{both[0]!r} is both in classes and in missing: leave it out of one")

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return LabelCodec(self, name, schema)


class LabelCodec(Codec[Any]):
    """The classes of any field that has the option ``classes``, and perhaps a Label's others."""

    optional = needs_fit = True

    def link(self) -> None:
        self.counts_samples = self.field.classes is None
        self.has_label_options = isinstance(self.field, Label)
        self.options: Label = self.field if self.has_label_options else Label()
        self.key = normal_form if self.options.normalize else str
        self.missing = MissingValues(self.options.missing, self.key)

    def count(self, chunk: Chunk, counts: Counts) -> None:
        declared = self._declared_names(chunk)
        names, targets = chunk.from_counting[self.name, declared] = self._names(chunk, declared)
        found = Counter(names)
        if "" in found:
            place = where_value(targets.offsets, chunk.where)(names.index(""))
            fix = advice("") if self.has_label_options else "fill it in, or drop that sample"
            raise ValueError(
                f"field '{self.name}' of {place} has an empty label: {fix}; if it is a class, "
                "list it in classes="
            )
        del found[None]
        counts.add(found, len(targets.offsets))
        # Plain strings come back as the same list, and then the distinct ones tell the type.
        labels = list(
            found if names is targets.leaves else itertools.compress(targets.leaves, names)
        )
        counts.seen |= {_label_type(labels)} if labels else set()
        counts.declared = declared or counts.declared

    def fit(self, counts: Mapping[str, Counts]) -> None:
        if (classes := self.field.classes) is not None:
            self.schema.vocab[self.name] = StringStore(str(class_name(own)) for own in classes)
            self.remember("label_types", _label_type(classes))
            return
        own = counts[self.name]
        found, types = total([own]), own.seen
        if own.declared:
            missing = self.missing.among(list(own.declared))
            store, types = StringStore(itertools.compress(own.declared, ~missing)), {"str"}
            self.remember("declared_names", list(own.declared))
        else:
            found = self._merged(found)
            integers = all(re.fullmatch(r"[+-]?\d{1,99}", label) for label in found)
            store = StringStore(sorted(sorted(found), key=int if integers else str))
            self._review_classes(store)
        self.schema.vocab[self.name], store.counts = store, found
        self.remember("depths", own.depth)
        alike = len(types) == 1 or types == {"float", "int"}
        self.remember("label_types", min(types) if alike else "str")

    def _merged(self, counts: Counter[str]) -> Counter[str]:
        """With ``normalize``, each class under its most common spelling."""
        if not self.options.normalize:
            return counts
        classes = spellings(name for name, _ in counts.most_common())
        return Counter({_plainest(names): sum(map(counts.__getitem__, names)) for names in classes})

    def _review_classes(self, classes: StringStore) -> None:
        """Refuse no classes at all, and warn of those that look like mistakes."""
        if not classes and self.missing:
            raise ValueError(
                f"field '{self.name}' is missing in every sample, so it has no classes: check its "
                f"source '{self.sources[-1]}', fit on labelled samples, or give classes="
            )
        if not self.has_label_options:
            return
        if alike := [names for names in spellings(classes) if len(names) > 1]:
            warn(
                f"field '{self.name}' has classes that differ only in spelling, such as "
                f"{alike[0]!a}: merge them with normalize=True, or list them in classes="
            )
        if odd := [name for name in _PLACEHOLDERS if name in classes]:
            warn(
                f"field '{self.name}' takes {odd[0]!r} for a class: set missing=[{odd[0]!r}] if it "
                "means no target, or else list it in classes="
            )

    def encode(self, chunk: Chunk, serving: bool) -> UncutField:
        store = self.schema.vocab[self.name]
        declared = self.recall("declared_names", ())
        if self.field.classes is not None and set(self._declared_names(chunk)) <= store.map.keys():
            declared = self._declared_names(chunk)
        counted = chunk.from_counting.pop((self.name, tuple(declared)), None)
        names, targets = counted or self._names(chunk, declared)
        known = dict(zip(map(self.key, store), itertools.count())) if self.key is not str else {}
        ids: dict[str | None, int] = {None: MISSING}
        for name in filter(lambda name: name is not None, dict.fromkeys(names)):
            try:
                ids[name] = known[self.key(name)] if known else store.index(name)
            except (KeyError, ValueError):
                if self.options.unknown == "error":
                    place = where_value(targets.offsets, chunk.where)(names.index(name))
                    raise self._unknown(str(name), place) from None
                ids[name] = MISSING
        values = Ragged(int_array(list(map(ids.__getitem__, names)), "i"), targets.offsets)
        may_lack = bool(self.missing or declared or self.options.unknown == "missing")
        values = self.as_deep_as_fitted(values, chunk)
        return UncutField(values, absent=targets.absent, memo={"may lack": may_lack})

    def _unknown(self, name: str, place: str) -> ValueError:
        fix = "fit on samples that have this class, or list it in classes="
        if self.has_label_options:
            fix += f'; if it is no target, set missing=[{name!r}] or unknown="missing"'
        if normal_form(name) in map(normal_form, self.schema.vocab[self.name]):
            fix = "set normalize=True" if self.has_label_options else "mend it"
            fix = f"a class is spelled almost so; {fix}"
        return ValueError(
            f"cannot find '{name}' in the vocabulary of field '{self.name}' ({place}): {fix}"
        )

    def finish(self, uncut: UncutField, cut: FieldData[Ragged]) -> FieldData[Ragged]:
        return with_missing(cut) if uncut.memo["may lack"] else cut

    def decode(self, ids: Any, how: Decoding) -> Any:
        restore, store = _TYPES[self.recall("label_types", "str")], self.schema.vocab[self.name]
        return self.walk_ids(ids, lambda i: restore(store[i]), lambda i: [*map(restore, store[i])])

    def _declared_names(self, chunk: Chunk) -> tuple[str, ...]:
        """The classes that the source's integers number, if the samples come with their names."""
        source = self.sources[-1].casefold()
        found = (names for key, names in chunk.class_names.items() if key.casefold() == source)
        return tuple(name.strip() for name in next(found, ()))

    def _names(self, chunk: Chunk, declared: Sequence[str]) -> tuple[list[Any], Targets]:
        """The class of each label, or None if it is missing. Integers number those ``declared``."""
        targets = self.missing.read(self, chunk)
        labels = to_python(targets.leaves)
        plain = all_strings(labels) and all(type(t) is str and t == t.strip() for t in set(labels))
        if plain and not self.missing:
            return labels, targets
        names: list[str | None] = list(map(class_name, labels))
        missing = np.zeros(len(labels), bool) if targets.missing is None else targets.missing
        if declared:
            numbers = dict(zip(map(str, itertools.count()), declared, strict=False))
            for at, (name, label) in enumerate(zip(names, labels, strict=True)):
                if name is not None and not isinstance(label, str):
                    names[at] = numbers.get(name, name)
                    missing[at] |= name == "-1" and self.has_label_options
            missing |= self.missing.among(names)
        for at in np.flatnonzero(missing).tolist():
            names[at] = None
        if names.count(None) > missing.sum():
            at = next(at for at, name in enumerate(names) if name is None and not missing[at])
            fix = advice(labels[at]) if self.has_label_options else "mend or drop that sample"
            raise refuse(labels, at, targets.offsets, self.name, chunk.where, "a label", fix)
        return names, targets


def _plainest(names: list[str]) -> str:
    """The first of some spellings; but an integer has no decimal point."""
    plain = normal_form(names[0])
    return plain if plain.lstrip("+-").isdecimal() else names[0]


def _label_type(labels: Sequence[Any]) -> str:
    """``"bool"``, ``"int"`` or ``"float"`` if all ``labels`` are of that type, else ``"str"``."""
    one_each = dict(zip(map(type, labels), labels, strict=True))
    kinds = {np.asarray(label).dtype.kind for label in one_each.values()}
    types = {"bool": {"b"}, "int": {"i", "u"}, "float": {"i", "u", "f"}}
    return next((name for name, allowed in types.items() if kinds <= allowed), "str")
