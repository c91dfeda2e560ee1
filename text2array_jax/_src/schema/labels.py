"""Labels as the tokens that stand for them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from text2array_jax._src.core.nested import refuse
from text2array_jax._src.core.samples import Array, Where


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


def class_names(leaves: Any, offsets: Sequence[Array], name: str, where: Where) -> list[str]:
    """The token of each label."""
    labels = leaves if isinstance(leaves, list) else leaves.tolist()
    if set(map(type, labels)) <= {str} and all(t == t.strip() for t in set(labels)):
        return labels
    names: list[Any] = list(map(class_name, labels))
    if None in names:
        raise refuse(labels, names.index(None), offsets, name, where, "a label")
    return names


def label_type(labels: Iterable[Any]) -> str:
    """``"bool"``, ``"int"`` or ``"float"`` if all ``labels`` are of that type, else ``"str"``."""
    one_each = {type(label): label for label in labels}
    kinds = {np.asarray(label).dtype.kind for label in one_each.values()}
    types = {"bool": {"b"}, "int": {"i", "u"}, "float": {"i", "u", "f"}}
    return next((name for name, allowed in types.items() if kinds <= allowed), "str")
