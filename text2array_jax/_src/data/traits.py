"""What a column remembers besides its values."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, final

import attrs
import numpy as np

from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Column
from text2array_jax._src.data.columns import probe_checksum
from text2array_jax._src.tokens.store import StringStore


def _ids(ids: Any) -> tuple[int, ...]:
    return tuple(ids)


def _optional_tuple(items: Any) -> tuple[str, ...] | None:
    return None if items is None else tuple(items)


@stored("traits")
@final
@attrs.frozen(kw_only=True)
class Traits:
    """How a column is padded, what its ids mean, and which hidden columns describe it."""

    value: int | None = None
    side: str = "right"
    #: The length that the first axis is always padded to.
    length: int | None = None
    #: Columns of one group have the same first-axis length in every sample.
    group: str | None = None

    #: The width of each axis that has no entries, if the samples' empty arrays have one.
    empty_shape: tuple[int, ...] = attrs.field(default=(), converter=_ids)

    #: The ids that ``mask(specials=False)`` hides, the unknown id, and the token of each id.
    specials: tuple[int, ...] = attrs.field(default=(), converter=_ids)
    unk: int | None = None
    tokens: tuple[str, ...] | None = attrs.field(
        default=None, converter=_optional_tuple, repr=False
    )
    #: Whether each entry of the first axis is one word.
    words: bool = False

    #: A hidden column is no field of the samples.
    hidden: bool = False
    #: Hidden columns: each entry's segment, each word's first id, each sample's tokens cut off,
    #: and whether that took its whole answer.
    segments: str | None = None
    starts: str | None = None
    cut: str | None = None
    unanswered: str | None = None


#: How many samples each step left out, under a key that stands for the step's result. Parts of one
#: Dataset have the same keys, so joining them again counts nothing twice.
Skipped: TypeAlias = dict[str, int]


def skipped_by(columns: Mapping[str, Column], count: int) -> Skipped:
    """The record of a step that gave ``columns`` and left ``count`` samples out."""
    return {f"{count}:{probe_checksum(columns, hashlib.sha256())}": count} if count else {}


def check_names(names: Iterable[object]) -> None:
    """Refuse a field name that a file would give back as another."""
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"a stored field needs a string as its name (got {name!r}): rename it")


PLAIN = Traits()
#: The hidden columns that hold a count for each sample.
COUNTS = ("cut", "unanswered")


def id_traits(special_ids: Mapping[str, int], tokens: Any) -> Traits:
    """The traits of ids. The unknown token stands for a real word, so it is never hidden."""
    hidden = sorted({i for role, i in special_ids.items() if role != "unk"})
    unk = special_ids.get("unk")
    return Traits(
        value=special_ids.get("pad"),
        specials=hidden,
        unk=None if unk in hidden else unk,
        tokens=tokens,
    )


def special_ids(store: StringStore) -> dict[str, int]:
    """The id of each special token of ``store``, by role."""
    roles = store.specials or {"pad": "<pad>", "unk": store.default or "<unk>"}
    return {role: store.map[token] for role, token in roles.items() if token in store.map}


def verified(columns: Mapping[str, Column], traits: Mapping[str, Traits]) -> dict[str, Traits]:
    """``traits`` for columns that a user may have edited, without the claims that ended."""
    out = {}
    first: dict[str, Any] = {}
    for name, column in columns.items():
        own = traits.get(name, PLAIN)
        gone = [
            link for link in ("segments", "starts", *COUNTS) if getattr(own, link) not in columns
        ]
        unlinked: dict[str, Any] = dict.fromkeys(gone)
        own = attrs.evolve(own, **unlinked)
        lengths = column.lengths() if column.blank().depth else None
        if own.segments and not np.array_equal(lengths, columns[own.segments].lengths()):  # type: ignore[arg-type]
            raise ValueError(
                f"field '{name}' is packed, and an edit changed its length, so its segments are "
                "no longer known: edit the samples before packing them"
            )
        if lengths is None:
            own = attrs.evolve(own, group=None, length=None, words=False, starts=None)
        elif own.group and not np.array_equal(first.setdefault(own.group, lengths), lengths):
            own = attrs.evolve(own, group=None)
        if own.length is not None and lengths is not None and lengths.max(initial=0) > own.length:
            own = attrs.evolve(own, length=None)
        out[name] = own
    return out
