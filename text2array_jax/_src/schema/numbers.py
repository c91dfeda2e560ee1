"""Reading numbers as files spell them, with either decimal mark."""

import decimal
import math
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

import numpy as np

from text2array_jax._src.core.dtypes import cast
from text2array_jax._src.core.nested import to_ragged
from text2array_jax._src.core.ragged import row_of
from text2array_jax._src.core.samples import Array
from text2array_jax._src.schema.fields import Number

#: What some values show of their decimal mark. The key ``"."`` or ``","`` says that one of them
#: can be read only with that mark. ``"?."`` or ``"?,"`` says that one, such as ``1.234``, was read
#: with it though the other would do, and holds the parts of the error to raise if that turns up.
Marks: TypeAlias = dict[str, tuple[object, ...]]

_SPACES = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_OTHER = {".": ",", ",": "."}
_TRUTH = {"true": 1, "false": 0}


def _reading(text: str, mark: str) -> int | float | None:
    """``text`` as a number with this decimal mark, if it can be one."""
    if "_" in text or (_OTHER[mark] in text and not _GROUPED[mark].fullmatch(text)):
        return None
    plain = text.replace(_OTHER[mark], "").replace(mark, ".")
    try:
        number = int(plain) if plain.lstrip("+-").isdigit() else float(plain)
    except ValueError:
        return _TRUTH.get(plain.lower())
    return None if number in (math.inf, -math.inf) and "inf" not in plain.lower() else number


def _readings(text: str, mark: str | None) -> dict[str, int | float]:
    """What ``text`` is with each decimal mark that suits it; under ``""`` if it has none."""
    plain = _SPACES.sub("", text.strip().replace("\u2212", "-"))
    marks = (mark or ".,") if "." in plain or "," in plain else [""]
    found = {own: _reading(plain, own or ".") for own in marks}
    return {own: number for own, number in found.items() if number is not None}


def _texts(leaves: Any) -> dict[str, int]:
    """The distinct strings among ``leaves``, each with its first position."""
    texts: dict[str, int] = {}
    for at, leaf in enumerate(
        leaves if isinstance(leaves, list) or leaves.dtype.kind in "UT" else ()
    ):
        if isinstance(leaf, str):
            texts.setdefault(leaf, at)
    return texts


def _proven(readings: Collection[dict[str, int | float]]) -> set[str]:
    return {mark for own in readings if len(own) == 1 for mark in own if mark}


def proven_marks(leaves: Any) -> set[str]:
    """The decimal marks that some of ``leaves`` need."""
    return _proven([_readings(text, None) for text in _texts(leaves)])


def check_marks(marks: Marks) -> None:
    """Refuse a guess at a decimal mark that another value speaks against."""
    for mark, other in _OTHER.items():
        if f"?{mark}" in marks and other in marks:
            raise ValueError(" ".join(map(str, marks[f"?{mark}"])))


def parse_numbers(
    leaves: Any,
    offsets: Sequence[Array],
    field: Number,
    fitted: str,
    name: str,
    where: Callable[[int], object],
) -> tuple[Array, Marks]:
    """``leaves`` as an array of the field's dtype. ``fitted`` has the marks that ``fit`` saw."""

    def place(position: int) -> Any:
        return where(row_of(offsets, position))

    texts, dtype = _texts(leaves), np.dtype(field.dtype)
    readings = {text: _readings(text, field.decimal) for text in texts}
    proven = _proven(readings.values()) | set(fitted)
    marks: Marks = dict.fromkeys(sorted(proven), ())
    known = {}
    for text, own in readings.items():
        if len(own) == 1:
            [known[text]] = own.values()
            continue
        fix = "is not a number: mend or drop that sample"
        if own:
            fix = f"may be {own['.']} or {own[',']}: set Number(decimal='.') or ','"
        doubt = f"field '{name}' of", place(texts[text]), f"holds {text!r:.40}, which {fix}"
        usual = "." in text and dtype.kind not in "biu"
        if not own or not (proven or usual):
            raise ValueError(" ".join(map(str, doubt)))
        mark = "." if usual else min(proven)
        known[text] = own[mark]
        marks.setdefault(f"?{mark}", doubt)
    check_marks(marks)
    if texts or isinstance(leaves, list):
        items = [known[leaf] if isinstance(leaf, str) else _plain(leaf) for leaf in leaves]
        leaves = to_ragged(items, name, place).values
    values, lost = cast(leaves, dtype)
    if lost is not None:
        raise ValueError(
            f"field '{name}' of {place(lost)} holds {leaves[lost]}, which {field.dtype} cannot "
            "hold: give the Number another dtype"
        )
    return values, marks


def _plain(number: Any) -> Any:
    if isinstance(number, decimal.Decimal):
        return int(number) if number.as_tuple().exponent == 0 else float(number)
    return number
