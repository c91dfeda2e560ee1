"""What the fields that hold classes share: finding those classes, and numbering labels."""

import abc
import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.nested import all_strings, int_array, refuse
from text2array_jax._src.core.ragged import Ragged, where_value
from text2array_jax._src.core.samples import to_python
from text2array_jax._src.fields.base import Codec, Counting, F
from text2array_jax._src.fields.classes import class_name
from text2array_jax._src.fields.decoding import Decoding
from text2array_jax._src.fields.missing import MissingValues, Targets, advice
from text2array_jax._src.fields.sources import source_name
from text2array_jax._src.tokens.counting import Counts, total
from text2array_jax._src.tokens.store import StringStore

#: Stands for the id of a label that is missing, until that becomes a 0 with a mark.
NO_TARGET = -1
#: For each type of label, what turns the token of a class back into it.
_TYPES: dict[str, Any] = {"str": str, "int": int, "float": float, "bool": "True".__eq__}


class ClassCodec(Codec[F]):
    """A field of classes, which are given, or declared by the samples, or found in them."""

    optional = needs_fit = True
    UNKNOWN_FIX = "fit on samples that have this class, or list it in classes="

    def set_classes(
        self, classes: Sequence[Any] | None, missing: Sequence[Any], key: Callable[[str], str] = str
    ) -> None:
        """Take the field's options. Two missing values are the same if their ``key`` is."""
        self.classes, self.missing = classes, MissingValues(missing, key)
        self.counting = Counting.NEEDED if classes is None else Counting.NO

    @abc.abstractmethod
    def read(self, chunk: Chunk) -> Targets:
        """The labels in ``chunk``."""

    def refuse_mistakes(self, targets: Targets, chunk: Chunk) -> None:
        """Raise if the labels that ``fit`` is to find classes in are clearly something else."""

    def found_classes(self, counts: Counter[str]) -> Counter[str]:
        """The classes with their counts, given those of the labels."""
        return counts

    def numbered(self, declared: Sequence[str]) -> dict[str, str | None]:
        """The class that each integer label stands for, or None for no target."""
        return {str(number): name for number, name in enumerate(declared)}

    def other_spelling(self, name: str, store: StringStore, where: Callable[[], str]) -> int:
        """The id of a label that is no class as it stands, or ``NO_TARGET``."""
        raise self.unknown_error(name, where(), self.UNKNOWN_FIX)

    def unknown_error(self, name: str, place: str, fix: str) -> ValueError:
        """The error for a label that is no class."""
        return ValueError(
            f"cannot find '{name}' in the vocabulary of field '{self.name}' ({place}): {fix}"
        )

    def count(self, chunk: Chunk, counts: Counts) -> None:
        declared = self._names_in_source(chunk)
        names, targets = chunk.from_counting[self.name, declared] = self._names(chunk, declared)
        self.refuse_mistakes(targets, chunk)
        found = Counter(names)
        if "" in found:
            place = where_value(targets.offsets, chunk.where)(names.index(""))
            raise ValueError(
                f"field '{self.name}' of {place} has an empty label: {advice('')}; if it is a "
                "class, list it in classes="
            )
        del found[None]
        counts.add(found, len(targets.offsets))
        # Plain strings come back as the same list, and then the distinct ones tell the type.
        labels = found if names is targets.leaves else itertools.compress(targets.leaves, names)
        counts.seen |= {_label_type(list(labels))} if found else set()
        counts.declared = declared or counts.declared

    def fit(self, counts: Mapping[str, Counts]) -> None:
        if self.classes is not None:
            self.schema.vocab[self.name] = StringStore(str(class_name(c)) for c in self.classes)
            self.remember("label_types", _label_type(self.classes))
            return
        counted = counts[self.name]
        found, types = total([counted]), counted.seen
        if counted.declared:
            missing = self.missing.among(list(counted.declared))
            store, types = StringStore(itertools.compress(counted.declared, ~missing)), {"str"}
            self.remember("declared_names", list(counted.declared))
        elif found or not self.missing:
            found = self.found_classes(found)
            integers = all(re.fullmatch(r"[+-]?\d{1,99}", label) for label in found)
            store = StringStore(sorted(sorted(found), key=int if integers else str))
        else:
            raise ValueError(
                f"field '{self.name}' is missing in every sample, so it has no classes: check its "
                f"source '{source_name(self.sources[-1])}', fit on labelled samples, or give "
                "classes="
            )
        self.schema.vocab[self.name], store.counts = store, found
        self.remember("depths", counted.depth)
        alike = len(types) == 1 or types == {"float", "int"}
        self.remember("label_types", min(types) if alike else "str")

    def declared_names(self, chunk: Chunk) -> tuple[str, ...]:
        """The classes that integer labels number: those that ``fit`` saw, or else the source's."""
        in_source = self._names_in_source(chunk)
        if self.classes is not None and set(in_source) <= self.schema.vocab[self.name].map.keys():
            return in_source
        return tuple(self.recall("declared_names", ()))

    def class_ids(self, chunk: Chunk, declared: tuple[str, ...]) -> tuple[Ragged, Targets]:
        """The id of each label, and the labels, of which the missing ones have the id 0."""
        counted = chunk.from_counting.pop((self.name, declared), None)
        names, targets = counted or self._names(chunk, declared)

        def where(name: str) -> str:
            return where_value(targets.offsets, chunk.where)(names.index(name))

        store, ids = self.schema.vocab[self.name], dict.fromkeys(names, NO_TARGET)
        for name in ids:
            if name in store.map:
                ids[name] = store.index(name)
            elif name is not None:
                ids[name] = self.other_spelling(name, store, functools.partial(where, name))
        values = int_array(list(map(ids.__getitem__, names)), "i")
        marked = Targets(targets.leaves, targets.offsets, values == NO_TARGET, targets.absent)
        return Ragged(np.maximum(values, 0), targets.offsets), marked

    def decode(self, ids: Any, how: Decoding) -> Any:
        restore, store = _TYPES[self.recall("label_types", "str")], self.schema.vocab[self.name]
        return self.walk_ids(ids, lambda i: restore(store[i]), lambda i: [*map(restore, store[i])])

    def _names_in_source(self, chunk: Chunk) -> tuple[str, ...]:
        """The classes that the source's integers number, if the samples come with their names."""
        if callable(source := self.sources[-1]):
            return ()
        for key, names in chunk.class_names.items():
            if key.casefold() == source.casefold():
                return tuple(name.strip() for name in names)
        return ()

    def _names(self, chunk: Chunk, declared: Sequence[str]) -> tuple[list[Any], Targets]:
        """The class of each label, or None if it is missing. Integers number those ``declared``."""
        targets = self.read(chunk)
        labels = to_python(targets.leaves)
        plain = all_strings(labels) and all(type(t) is str and t == t.strip() for t in set(labels))
        if plain and not self.missing:
            return labels, targets
        names: list[str | None] = list(map(class_name, labels))
        missing = np.zeros(len(labels), bool) if targets.missing is None else targets.missing
        if declared:
            numbered = self.numbered(declared)
            for at, (name, label) in enumerate(zip(names, labels, strict=True)):
                if name is not None and not isinstance(label, str):
                    names[at] = numbered.get(name, name)
                    missing[at] |= names[at] is None
            missing |= self.missing.among(names)
        for at in (places := missing.nonzero()[0].tolist()):
            names[at] = None
        if names.count(None) > len(places):
            at = next(at for at, name in enumerate(names) if name is None and not missing[at])
            fix = advice(labels[at])
            raise refuse(labels, at, targets.offsets, self.name, chunk.where, "a label", fix)
        return names, targets


def _label_type(labels: Sequence[Any]) -> str:
    """``"bool"``, ``"int"`` or ``"float"`` if all ``labels`` are of that type, else ``"str"``."""
    one_each = dict(zip(map(type, labels), labels, strict=True))
    kinds = {np.asarray(label).dtype.kind for label in one_each.values()}
    types = {"bool": {"b"}, "int": {"i", "u"}, "float": {"i", "u", "f"}}
    return next((name for name, allowed in types.items() if kinds <= allowed), "str")
