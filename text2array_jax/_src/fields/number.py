"""A field of numbers, which files may spell with either decimal mark."""

import decimal
import math
import re
from collections.abc import Collection, Mapping
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import one_of, warn
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.dtypes import cast
from text2array_jax._src.core.nested import refuse, to_ragged
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged, row_of, where_value
from text2array_jax._src.fields.base import Codec, Context, Counting, Field
from text2array_jax._src.fields.classes import normal_form
from text2array_jax._src.fields.missing import (
    MissingValues,
    Targets,
    advice,
    check_missing,
    is_null,
)
from text2array_jax._src.fields.options import source_option, string_option
from text2array_jax._src.fields.sources import Source
from text2array_jax._src.fields.stages import Remarks, UncutField
from text2array_jax._src.tokens.counting import Counts

_SPACES = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_OTHER = {".": ",", ",": "."}
_TRUTH = {"true": 1, "false": 0}


def _numeric(dtype: Any) -> str:
    found = np.dtype(dtype)
    if found.kind not in "biuf" and found.name != "bfloat16":
        raise ValueError(f"dtype must be a float, integer or bool type (got {dtype!r})")
    return str(found.name)


@stored("number", "source dtype aligned_with decimal", later="missing")
@final
@attrs.frozen(kw_only=True)
class Number(Field):
    """A field of numbers, or of strings that spell them. A value that does not fit is an error.

    Args:
        source: As for :class:`Text`.
        dtype: The dtype of the column.
        aligned_with: As for :class:`Text`.
        decimal: The decimal mark, ``"."`` or ``","``. By default it is told from the values,
            those seen in ``fit`` included; ``"1,234"`` with no telling value is an error.
        missing: As for :class:`Label`. NaN that it does not list gets a warning.

    Notes:
        - It reads ``3.5``, ``3,5``, ``1,234.5`` and ``1 234,5``. ``1.234`` is a fraction unless the
          dtype is an integer or another value has a decimal comma; then it asks for ``decimal``.
        - Aligned with sentences of words, inner lists that all have one length, which is not that
          of the words, are a vector for each sentence.

    Example:
        >>> t2a.Schema(score=t2a.Number())([{"score": "2,5"}, {"score": 4}])["score"]
        array([2.5, 4. ], dtype=float32)
    """

    source: Source | None = source_option()
    dtype: str = attrs.field(default="float32", converter=_numeric)
    aligned_with: str | None = string_option()
    decimal: str | None = attrs.field(
        default=None, validator=attrs.validators.optional(one_of(".", ","))
    )
    missing: tuple[Any, ...] = attrs.field(default=(), converter=check_missing)

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return _NumberCodec(self, name, schema)


@final
class _NumberCodec(Codec[Number]):
    """The remark ``"."`` or ``","`` says that some value can be read only with that decimal mark.

    ``"?."`` or ``"?,"`` says that one, such as ``1.234``, was read with it though either would do.
    """

    def link(self) -> None:
        self.missing = MissingValues(self.field.missing, normal_form)
        if self.field.decimal is None or self.missing:
            self.counting = Counting.NEEDED

    def _read(self, chunk: Chunk) -> Targets:
        """The values, with 0 for each that is missing."""
        targets = self.missing.read(self, chunk)
        if targets.missing is None:
            return targets
        pairs = zip(targets.leaves, targets.missing, strict=True)
        return targets._replace(leaves=[0 if missing else leaf for leaf, missing in pairs])

    def count(self, chunk: Chunk, counts: Counts) -> None:
        leaves, offsets, *_ = self._read(chunk)
        counts.seen |= _proven([_readings(text, None) for text in _texts(leaves)])
        counts.add((), len(offsets))

    def fit(self, counts: Mapping[str, Counts]) -> None:
        if self.field.decimal is None:
            self.remember("marks", "".join(sorted(counts[self.name].seen)))
        if self.missing:  # samples that lack the field do not show its nesting
            self.remember("depths", counts[self.name].depth)

    def encode(self, chunk: Chunk, serving: bool) -> UncutField:
        leaves, offsets, missing, absent = self._read(chunk)
        texts, dtype = _texts(leaves), np.dtype(self.field.dtype)
        readings = {text: _readings(text, self.field.decimal) for text in texts}
        proven = _proven(readings.values()) | set(self.recall("marks", ""))
        remarks: Remarks = {mark: (1, []) for mark in proven}
        numbers = {}
        for text, options in readings.items():
            if len(options) == 1:
                [numbers[text]] = options.values()
                continue
            fix = f"is not a number: {advice(text)}"
            if options:
                fix = f"may be {options['.']} or {options[',']}: set Number(decimal='.') or ','"
            doubt = chunk.place(row_of(offsets, texts[text])), f"holds {text!r:.40}, which {fix}"
            usual = "." in text and dtype.kind not in "biu"
            if not options or not (proven or usual):
                raise self._error(*doubt)
            mark = "." if usual else min(proven)
            numbers[text] = options[mark]
            remarks.setdefault(f"?{mark}", (1, [doubt]))
        self._check_marks(remarks)
        where = where_value(offsets, chunk.where)
        if texts or isinstance(leaves, list):
            items = [numbers[leaf] if isinstance(leaf, str) else _plain(leaf) for leaf in leaves]
            if (null := next((at for at, item in enumerate(items) if item is None), -1)) >= 0:
                raise refuse(items, null, offsets, self.name, chunk.where, "a number", advice(None))
            leaves = to_ragged(items, self.name, where).values
        values, lost = cast(leaves, dtype)
        if lost is not None:
            fix = advice(None) if is_null(leaves[lost]) else "choose another dtype"
            raise self._error(
                where(lost), f"holds {leaves[lost]}, which {dtype} cannot hold: {fix}"
            )
        if (nan := values != values).any():
            remarks["nan"] = int(nan.sum()), [(chunk.place(row_of(offsets, nan.argmax())), "")]
        column = Ragged(values, offsets)
        column = self.as_deep_as_fitted(column, chunk) if self.missing else column
        return UncutField(
            column, may_hold_vectors=True, missing=missing, absent=absent, remarks=remarks
        )

    def review(self, remarks: Remarks) -> None:
        self._check_marks(remarks)
        if "nan" in remarks:
            count, [(place, _), *_] = remarks["nan"]
            warn(
                f"field '{self.name}' holds NaN {count:,} times, first in {place}: set "
                "missing=[None] to mask it"
            )

    def _check_marks(self, remarks: Remarks) -> None:
        for mark, other in _OTHER.items():
            if f"?{mark}" in remarks and other in remarks:
                raise self._error(*remarks[f"?{mark}"][1][0])

    def _error(self, place: object, problem: str) -> ValueError:
        return ValueError(f"field '{self.name}' of {place} {problem}")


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
    found = {each: _reading(plain, each or ".") for each in marks}
    return {each: number for each, number in found.items() if number is not None}


def _texts(leaves: Any) -> dict[str, int]:
    """The distinct strings among ``leaves``, each with its first position."""
    texts: dict[str, int] = {}
    may_hold_text = isinstance(leaves, list) or leaves.dtype.kind in "UT"
    for at, leaf in enumerate(leaves if may_hold_text else ()):
        if isinstance(leaf, str):
            texts.setdefault(leaf, at)
    return texts


def _proven(readings: Collection[dict[str, int | float]]) -> set[str]:
    """The decimal marks that some of the values need."""
    return {mark for found in readings if len(found) == 1 for mark in found if mark}


def _plain(number: Any) -> Any:
    if isinstance(number, decimal.Decimal):
        return int(number) if number.as_tuple().exponent == 0 else float(number)
    return number
