"""Targets that some samples, or some of their words, do not have."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, final

import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.nested import flatten, is_nested
from text2array_jax._src.core.samples import Array, to_python
from text2array_jax._src.fields.base import Codec
from text2array_jax._src.fields.classes import class_name
from text2array_jax._src.fields.sources import fetch


def is_null(value: Any) -> bool:
    """Whether ``value`` is None, NaN or the ``NA`` of pandas."""
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or value is getattr(sys.modules.get("pandas"), "NA", None)


def check_missing(values: Any) -> tuple[Any, ...]:
    """The ``missing`` option. One value needs no list."""
    listed = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    items = [None if is_null(value) else to_python(value) for value in listed]
    if any(item is not None and class_name(item) is None for item in items):
        raise TypeError(f"missing must list strings, numbers or None (got {values!r:.60})")
    return tuple(sorted(items, key=repr) if isinstance(values, set | frozenset) else items)


def advice(value: Any) -> str:
    """The fix for a ``value`` that is no target."""
    listed = None if is_null(value) else to_python(value)
    return f"mend or drop that sample, or set missing=[{listed!r:.40}] if it means no target"


class Targets(NamedTuple):
    """The values of a field in a chunk, flat."""

    leaves: Any
    offsets: tuple[Array, ...]
    #: Which leaves are missing, and which samples lack a whole list; None if none can.
    missing: Array | None = None
    absent: Array | None = None


@final
class MissingValues:
    """The values that mean "no target". Two are the same if their names have the same ``key``."""

    def __init__(self, values: Iterable[Any], key: Callable[[str], str] = str) -> None:
        names = [class_name(value) for value in values]
        self._key, self._nulls = key, None in names
        self._keys = {key("NaN" if name is None else name) for name in names}

    def __bool__(self) -> bool:
        return bool(self._keys)

    def among(self, values: list[Any]) -> Array:
        """Which of ``values`` are missing."""
        names = list(map(class_name, values))
        listed = {name for name in set(names) if name is not None and self._key(name) in self._keys}
        pairs = zip(names, values, strict=True)
        found = (name in listed or (self._nulls and is_null(value)) for name, value in pairs)
        return np.fromiter(found, bool, len(values))

    def fetch(self, codec: Codec[Any], chunk: Chunk, optional: bool | None = None) -> list[Any]:
        """The values of ``codec``'s source, which by default is ``optional`` if None is listed."""
        optional = self._nulls if optional is None else optional
        return list(fetch(chunk, codec.sources[-1], codec.name, optional=optional))

    def read(self, codec: Codec[Any], chunk: Chunk, optional: bool | None = None) -> Targets:
        """The targets in what :meth:`fetch` gives."""
        if not self:
            return Targets(*codec.leaves(chunk))
        return self.targets(self.fetch(codec, chunk, optional), codec, chunk)

    def as_lists(self, values: list[Any]) -> tuple[list[Any], Array]:
        """Each sample's list, which is empty if it is missing as a whole; and where that is so."""
        absent = self.among(values)
        return [[] if lacks else value for value, lacks in zip(values, absent, strict=True)], absent

    def targets(self, values: list[Any], codec: Codec[Any], chunk: Chunk) -> Targets:
        """The targets in ``values``, one for each sample."""
        absent = None
        if codec.is_aligned or codec.recall("depths", 0) or any(map(is_nested, values)):
            values, absent = self.as_lists(values)
        leaves, offsets = flatten(values, codec.name, chunk.where)
        return Targets(to_python(leaves), offsets, self.among(to_python(leaves)), absent)
