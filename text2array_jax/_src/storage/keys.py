"""A table of fields as folders, Arrow tables and pickles hold it: named columns and a description.

Each side column is one more column, marked ``hidden``, which its field names. Users' files hold
the keys that are spelled out here, so those may never change.
"""

import copyreg
from collections.abc import Mapping
from typing import Any, TypeVar

from text2array_jax._src.core.pickling import _restore, restores
from text2array_jax._src.core.ragged import Column
from text2array_jax._src.data.rows import Row
from text2array_jax._src.data.source_index import Numbering, is_row_number
from text2array_jax._src.data.table import PLAIN, ColumnInfo, FieldData, FieldTable

C = TypeVar("C", bound=Column)

# Each stored key, with its attribute of ColumnInfo. Readers of format 1 refuse a key that they do
# not know under "traits", so later ones are "details", left out where they are the default.
_TRAITS = {
    "value": "pad_id",
    "side": "side",
    "length": "length",
    "group": "length_group",
    "specials": "specials",
    "unk": "unk",
    "tokens": "tokens",
    "words": "one_per_word",
}
_DETAILS = {
    "aligned": "aligned",
    "empty_shape": "empty_shape",
    "fingerprint": "fingerprint",
    "flags": "flags",
    "flat": "flat",
    "joined_length": "joined_length",
    "packed_samples": "packed_samples",
    "windowed_samples": "windowed_samples",
    "points": "points",
    "window_margins": "window_margins",
    "wrapping": "wrapping",
}
#: Each key that names a hidden column, with its attribute of FieldData.
_LINKS = {"segments": "segments", "starts": "word_starts", "cut": "cut", "unanswered": "unanswered"}
_LATER_LINKS = {"packed_from": "packed_from", "missing": "missing"}
#: The hidden columns that are written once, if fields that were packed in step share them.
_SHARED = ("segments", "packed_from")


def to_stored(table: FieldTable[C]) -> tuple[dict[str, C], dict[str, Any]]:
    """The columns of ``table`` by name, and a JSON-able description of them."""
    columns = {name: field.values for name, field in table.items()}
    infos = {name: field.info for name, field in table.items()}
    links: dict[str, dict[str, str]] = {name: {} for name in table}
    shared: dict[int, str] = {}
    for name, field in table.items():
        for key, role in (_LINKS | _LATER_LINKS).items():
            if (column := getattr(field, role)) is None:
                continue
            hidden = f"{name}#{key}"
            while hidden in columns:  # a user's field may be called so
                hidden += "#"
            hidden = shared.setdefault(id(column), hidden) if key in _SHARED else hidden
            columns[hidden], links[name][key] = column, hidden
            infos[hidden] = (key == "starts" and field.info.word_starts) or PLAIN
    traits, details = {}, {}
    for name, info in infos.items():
        traits[name] = {key: getattr(info, own) for key, own in _TRAITS.items()}
        own_links = links.get(name, {})
        traits[name] |= {"hidden": name not in table} | {key: own_links.get(key) for key in _LINKS}
        details[name] = {k: getattr(info, own) for k, own in _DETAILS.items() if getattr(info, own)}
        details[name] |= {key: own_links[key] for key in _LATER_LINKS if key in own_links}
    skipped = {"skipped": sum(table.skipped.values()), "skipped_by": dict(table.skipped)}
    numbered = is_row_number(table.source_index)  # any other source index is left to the caller
    return columns, {"traits": traits, "details": details, "numbered": numbered, **skipped}


def from_stored(columns: Mapping[str, C], description: Mapping[str, Any]) -> FieldTable[C]:
    """The inverse of :func:`to_stored`. Columns may have been added or removed since."""
    traits, details = description.get("traits", {}), description.get("details")

    def info(name: str) -> ColumnInfo:
        found = {own: traits[name][key] for key, own in _TRAITS.items()}
        if details is not None:
            found |= {_DETAILS[key]: own for key, own in details[name].items() if key in _DETAILS}
        elif group := found["length_group"]:
            found["aligned"] = [group]
        return ColumnInfo(**{k: tuple(v) if isinstance(v, list) else v for k, v in found.items()})  # type: ignore[arg-type]

    table: FieldTable[C] = FieldTable()
    for name, column in columns.items():
        if name not in traits:
            table[name] = FieldData(column)
        elif not traits[name]["hidden"]:
            keys = traits[name] | (details[name] if details else {})
            roles = (_LINKS | _LATER_LINKS).items()
            links = {role: keys[key] for key, role in roles if keys.get(key) in columns}
            starts = info(links["word_starts"]) if "word_starts" in links else None
            sides = {role: columns[hidden] for role, hidden in links.items()}
            table[name] = FieldData(column, info(name)._replace(word_starts=starts), **sides)
            if details is None and starts and isinstance(column, Column) and len(column):
                spare = column.lengths() - sides["word_starts"].lengths()
                table[name] = table[name].with_info(wrapping=int(spare.min()))
    if "skipped_by" in description:
        table.skipped = description["skipped_by"]
    else:
        table.count_skipped(description.get("skipped", 0))
    if description.get("numbered", not traits):  # a table of another program is its own source
        table.source_index = Numbering(table.size)
    return table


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
    return Row(fields, index, (table, {name: own.side_columns() for name, own in entries.items()}))


copyreg.pickle(FieldTable, _pickled)
restores("traits")(dict)  # pickles of format 1 hold each column's traits as an object


def check_names(table: FieldTable[Any]) -> None:
    """Refuse a field name that a file would give back as another."""
    for name in table:
        if not isinstance(name, str):
            raise TypeError(f"a stored field needs a string as its name (got {name!r}): rename it")
