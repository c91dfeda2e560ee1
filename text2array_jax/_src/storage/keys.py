"""A table of fields as folders, Arrow tables and pickles hold it: named columns and a description.

Each side column is one more column, marked ``hidden``, which its field names. An axis is not
stored by itself: each field repeats what it knows of its first, and names it as its ``group``.
Users' files hold the keys that are spelled out here, so those may never change.
"""

import copyreg
from collections.abc import Mapping
from typing import Any, TypeVar, final

from text2array_jax._src.core.pickling import _restore, restores
from text2array_jax._src.core.ragged import Column
from text2array_jax._src.data.axes import PACKING, Alignment, Axis
from text2array_jax._src.data.rows import Row
from text2array_jax._src.data.source_index import Numbering, is_row_number
from text2array_jax._src.data.table import WINDOW_FIELDS, ColumnInfo, FieldData, FieldTable

C = TypeVar("C", bound=Column)

# Each stored key, with its attribute of ColumnInfo. Readers of format 1 refuse a key that they do
# not know under "traits", so later ones are "details", left out where they are the default.
_TRAITS = {
    "value": "pad_id",
    "side": "side",
    "specials": "specials",
    "unk": "unk",
    "tokens": "tokens",
    "words": "one_per_word",
}
_DETAILS = (
    *("empty_shape", "fingerprint", "flags", "flat", "paired"),
    *("joined_length", "windowed_samples", "wrapping"),
)
#: The details that are attributes of a field's first axis.
_AXIS_DETAILS = ("packed_samples", "window_margins", "repeats")
#: Each key that names a hidden column, with its role in ``FieldData.side_columns``.
_LINKS = {"segments": "segments", "starts": "word_starts", "cut": "cut", "unanswered": "unanswered"}
_LATER_LINKS = {"packed_from": "packed_from", "missing": "missing"}


def to_stored(table: FieldTable[C]) -> tuple[dict[str, C], dict[str, Any]]:
    """The columns of ``table`` by name, and a JSON-able description of them."""
    fields: dict[str, FieldData[Any]] = dict(table)
    links: dict[str, dict[str, str]] = {name: {} for name in table}
    shared: dict[object, str] = {}
    for name, field in table.items():
        sides = field.side_columns()
        for key, role in (_LINKS | _LATER_LINKS).items():
            if role not in sides:
                continue
            hidden = f"{name}#{key}"
            while hidden in fields:  # a user's field may be called so
                hidden += "#"
            hidden = shared.setdefault((key, field.axis), hidden) if key in PACKING else hidden
            fields[hidden] = (key == "starts" and field.word_starts) or FieldData(sides[role])
            links[name][key] = hidden

    axes = dict.fromkeys(axis for field in fields.values() for axis in field.axes)
    axis_names = {axis: f"axis {number}" for number, axis in enumerate(axes)}
    traits, details = {}, {}
    for name, field in fields.items():
        linked = links.get(name, {})
        traits[name] = {key: getattr(field.info, attribute) for key, attribute in _TRAITS.items()}
        traits[name] |= {"length": field.axis.length, "group": axis_names.get(field.axis)}
        traits[name] |= {"hidden": name not in table} | {key: linked.get(key) for key in _LINKS}
        found = _details(name, field, axis_names) | {key: linked.get(key) for key in _LATER_LINKS}
        details[name] = {key: value for key, value in found.items() if value}
    description = {
        "traits": traits,
        "details": details,
        "marks_windows": True,
        "numbered": is_row_number(table.source_index),  # any other is left to the caller
        "skipped": sum(table.skipped.values()),
        "skipped_by": dict(table.skipped),
    }
    return {name: field.values for name, field in fields.items()}, description


def _details(name: str, field: FieldData[Any], axis_names: Mapping[Axis, str]) -> dict[str, Any]:
    aligned = [_alignment_key(field.info.alignment), *map(axis_names.get, field.axes[1:])]
    points_into = None if field.goes_with_target else field.points_into
    return {
        **{key: getattr(field.info, key) for key in _DETAILS},
        **{key: getattr(field.axis, key) for key in _AXIS_DETAILS},
        "aligned": any(aligned) and aligned,
        "fixed": [level for level, axis in enumerate(field.axes) if axis.fixed],
        "points": points_into == name,
        "points_into": points_into != name and points_into,
    }


def _alignment_key(alignment: Alignment | None) -> str:
    if alignment is None:
        return ""
    leader, of_words = alignment
    return leader + ("#words" if of_words else "#ids" if "#" in leader else "")


def _alignment(key: str) -> Alignment | None:
    if key.endswith("#words"):
        return Alignment(key.removesuffix("#words"), of_words=True)
    return Alignment(key.removesuffix("#ids"), of_words=False) if key else None


def from_stored(columns: Mapping[str, C], description: Mapping[str, Any]) -> FieldTable[C]:
    """The inverse of :func:`to_stored`. Columns may have been added or removed since."""
    reader, traits = _Reader(columns, description), description.get("traits", {})
    names = [name for name in columns if name not in traits or not traits[name]["hidden"]]
    table: FieldTable[C] = FieldTable({name: reader.field(name) for name in names})
    for name in names:  # last, as only the other fields on an axis know its segments
        if (starts := reader.keys(name).get("starts", "")) in columns:
            table[name] = table[name].replace(word_starts=reader.field(starts))
    if traits and "details" not in description:
        _infer_details(table)
    if "skipped_by" in description:
        table.skipped = description["skipped_by"]
    else:
        table.count_skipped(description.get("skipped", 0))
    if description.get("numbered", not traits):  # a table of another program is its own source
        table.source_index = Numbering(table.size)
    return table


@final
class _Reader:
    """Makes the fields of one description, and each of their axes once."""

    def __init__(self, columns: Mapping[str, Any], description: Mapping[str, Any]) -> None:
        self._columns = columns
        self._traits, self._details = description.get("traits", {}), description.get("details")
        self._axes: dict[object, Axis] = {}
        found = {key for details in (self._details or {}).values() for key in details}
        #: Before windows were marked on their axis, only its fixed length showed them.
        self._length_shows_windows = (
            "marks_windows" not in description
            and "windowed_samples" in found
            and "window_margins" not in found
        )

    def keys(self, name: str) -> dict[str, Any]:
        """The traits and details of a column, with tuples where JSON made lists."""
        traits = self._traits.get(name, {})
        if self._details is None:  # in a file without details, every group is aligned
            keys = traits | {"aligned": [traits.get("group") or ""]}
        else:
            keys = traits | self._details.get(name, {})
        return {k: tuple(value) if isinstance(value, list) else value for k, value in keys.items()}

    def field(self, name: str) -> FieldData[Any]:
        """A column as a field, without its word starts."""
        if name not in self._traits:
            return FieldData(self._columns[name])
        keys = self.keys(name)
        info = {attribute: keys[key] for key, attribute in _TRAITS.items()}
        info |= {key: keys[key] for key in _DETAILS if key in keys}
        return FieldData(
            self._columns[name],
            ColumnInfo(**info, alignment=_alignment(keys.get("aligned", [""])[0])),
            self._axes_of(name, keys),
            points_into=name if keys.get("points") else keys.get("points_into"),
            missing=self._columns.get(keys.get("missing", "")),
            cut=self._columns.get(keys.get("cut", "")),
            unanswered=self._columns.get(keys.get("unanswered", "")),
        )

    def _axes_of(self, name: str, keys: Mapping[str, Any]) -> tuple[Axis, ...]:
        declared, *inner = keys.get("aligned", [""])
        fixed = keys.get("fixed", [self._columns[name].depth - 1] if keys.get("flags") else [])
        known = {key: keys[key] for key in _AXIS_DETAILS if key in keys}
        known |= {
            key: self._columns[keys[key]] for key in PACKING if keys.get(key) in self._columns
        }
        if keys["length"]:
            known["length"] = keys["length"]
            if self._length_shows_windows:
                known["window_margins"] = 0, 0
        group = keys["group"] or declared
        if not (group or known or inner or fixed):
            return ()
        axes, names = [], dict(enumerate([group, *inner]))
        for level in range(max([len(inner), *fixed]) + 1):
            axis = Axis(fixed=level in fixed, **({} if level else known))
            key = level, names.get(level), axis.length
            axes.append(self._axes.setdefault(key, axis) if names.get(level) else axis)
        return tuple(axes)


def _infer_details(table: FieldTable[Any]) -> None:
    """Fill in what descriptions without ``details`` did not record."""
    for name, field in table.items():
        if field.word_starts and isinstance(field.values, Column) and len(field.values):
            spare = field.values.lengths() - field.word_starts.values.lengths()
            table[name] = field.with_info(wrapping=int(spare.min()))
    for name in WINDOW_FIELDS if table.keys() >= set(WINDOW_FIELDS) else ():
        table[name] = table[name].with_info(windowed_samples=-1)


@restores("table")
def _unpickled(
    columns: Mapping[str, C], description: Mapping[str, Any], source_index: Column | None = None
) -> FieldTable[C]:
    table = from_stored(columns, description)
    table.source_index = source_index
    return table


def _pickled(table: FieldTable[Any]) -> Any:
    columns, description = to_stored(table)
    arguments = {"columns": columns, "description": description, "source_index": table.source_index}
    return _restore, ("table", arguments)


@restores("row")
def _row_of_format_1(fields: Any, index: int, origin: Any, hidden: Mapping[str, Any]) -> Row:
    description = {"traits": {name: traits for name, (traits, _) in origin.items()}}
    table = from_stored({name: blank for name, (_, blank) in origin.items()}, description)
    entries = from_stored(dict.fromkeys(table) | dict(hidden), description)  # type: ignore[type-var]
    return Row(fields, index, (table, {name: f.side_columns() for name, f in entries.items()}))


copyreg.pickle(FieldTable, _pickled)
restores("traits")(dict)  # pickles of format 1 hold each column's traits as an object


def check_names(table: FieldTable[Any]) -> None:
    """Refuse a field name that a file would give back as another."""
    for name in table:
        if not isinstance(name, str):
            raise TypeError(f"a stored field needs a string as its name (got {name!r}): rename it")
