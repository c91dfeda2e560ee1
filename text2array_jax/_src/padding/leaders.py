"""Which fields are padded alike. Those that are have one *leader*: the first of them."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeAlias

from text2array_jax._src.core.ragged import Column
from text2array_jax._src.data.inference import InStep
from text2array_jax._src.data.table import AllFields

#: A field that is left out leads itself.
Leaders: TypeAlias = Mapping[Any, Hashable]


def declared_leaders(fields: AllFields[Column]) -> Leaders:
    """The leaders, if only fields on one axis are padded alike."""
    first: dict[object, Any] = {}
    return {name: first.setdefault(f.axes[0], name) for name, f in fields.items() if f.axes}


def inferred_leaders(
    fields: AllFields[Column], groups: list[InStep], tag: Callable[[Any], Hashable | None]
) -> Leaders:
    """The leaders, if the fields of each of ``groups`` are padded alike too.

    Fields with different tags are parted, unless they lie on one axis. One whose tag is None
    goes with the first that has one.
    """
    declared, leaders = declared_leaders(fields), {}
    for names, _ in groups:
        tagged = [name for name in names if tag(name) is not None]
        first: dict[object, Any] = {}
        for name in names:
            on_its_axis = [n for n in tagged if declared.get(n, n) == declared.get(name, name)]
            leaders[name] = first.setdefault(tag((on_its_axis or tagged or names)[0]), name)
    return leaders
