"""Reading labels and numbers as files spell them."""

import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from text2array_jax._src.core.dtypes import cast
from text2array_jax._src.core.nested import refuse, to_ragged
from text2array_jax._src.core.ragged import row_of
from text2array_jax._src.core.samples import Array, Where

_SPACES = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_TRUTH = {"true": 1, "false": 0}


def class_name(label: Any) -> str | None:
    """The token that stands for ``label``; None if it is no label."""
    if isinstance(label, str):
        return str(label.strip() or label)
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


def label_type(labels: Sequence[Any]) -> str:
    """``"bool"`` or ``"int"`` if all ``labels`` are, else ``"str"``."""
    kinds = set(map(type, labels))
    if all(issubclass(kind, bool | np.bool_) for kind in kinds):
        return "bool"
    return (
        "int"
        if bool not in kinds and all(issubclass(k, numbers.Integral) for k in kinds)
        else "str"
    )


def _reading(text: str, decimal: str) -> int | float | None:
    """``text`` as a number with this decimal mark, if it can be one."""
    grouping = "," if decimal == "." else "."
    if "_" in text or (grouping in text and not _GROUPED[decimal].fullmatch(text)):
        return None
    plain = text.replace(grouping, "").replace(decimal, ".")
    try:
        return int(plain) if plain.lstrip("+-").isdigit() else float(plain)
    except ValueError:
        return _TRUTH.get(plain.lower())


def _parsed(texts: dict[str, int], decimal: str | None, fail: Any) -> dict[str, int | float]:
    """The number that each of ``texts`` spells. ``fail(text, fix)`` makes an error."""
    marks = (decimal,) if decimal else (".", ",")
    readings = {}
    for text in texts:
        plain = _SPACES.sub("", text.strip().replace("\u2212", "-"))
        found = {
            mark: _reading(plain, mark)
            for mark in (marks if "." in plain or "," in plain else marks[:1])
        }
        readings[text] = {mark: number for mark, number in found.items() if number is not None}
        if not readings[text]:
            raise fail(text, "which is not a number: mend or drop that sample")
    proven = {
        next(iter(own)) for text, own in readings.items() if len(own) == 1 and {*text} & {*".,"}
    }
    out = {}
    for text, own in readings.items():
        if len(own) == 1:
            out[text] = next(iter(own.values()))
        elif "." in text and "," not in proven:
            out[text] = own["."]
        elif "," in text and len(proven) == 1:
            out[text] = own[next(iter(proven))]
        else:
            raise fail(
                text, f"which may be {own['.']} or {own[',']}: set Number(decimal='.') or ','"
            )
    return out


def parse_numbers(
    leaves: Any, offsets: Sequence[Array], dtype: str, decimal: str | None, name: str, where: Where
) -> Array:
    """``leaves`` as an array of ``dtype``."""

    def leaf(position: int) -> str:
        return where(row_of(offsets, position))

    if isinstance(leaves, list) or leaves.dtype.kind in "UT":
        items = list(leaves)
        texts = {item: at for at, item in reversed(list(enumerate(items))) if isinstance(item, str)}
        known = _parsed(
            dict(reversed(texts.items())),
            decimal,
            lambda text, fix: ValueError(
                f"field '{name}' of {leaf(texts[text])} holds {text!r:.40}, {fix}"
            ),
        )
        items = [known[item] if isinstance(item, str) else item for item in items]
        leaves = to_ragged(items, name, leaf).values
    values, lost = cast(leaves, np.dtype(dtype))
    if lost is not None:
        raise ValueError(
            f"field '{name}' of {leaf(lost)} holds {leaves[lost]}, which {dtype} cannot hold: "
            "give the Number another dtype"
        )
    return values
