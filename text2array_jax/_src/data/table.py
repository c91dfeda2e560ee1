"""The table of fields: each field's values, what they mean, and the axes that they lie on."""

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, NoReturn, TypeAlias, TypeVar

import attrs
import numpy as np

from text2array_jax._src.core.checks import suggest
from text2array_jax._src.core.files import digest
from text2array_jax._src.core.ragged import Column
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.axes import UNSHARED, Alignment, Axis
from text2array_jax._src.data.columns import probe_checksum

C = TypeVar("C", bound=Column, covariant=True)
D = TypeVar("D", bound=Column)

#: The fields that say which sample a window is from, and where in it.
WINDOW_FIELDS = ("window_source", "window_start")
#: The field that says how many ids stand before the text of each window, where that differs.
#: The first of the axis's ``window_margins`` is then ``VARIES``.
WINDOW_MARGIN, VARIES = "window_margin", -1
#: The columns of a :class:`FieldData` that are nested alike, and those that count for each sample.
VALUES, COUNTS = ("values", "missing"), ("cut", "unanswered")


class ColumnInfo(NamedTuple):
    """How a field's values are padded, and what its ids mean."""

    pad_id: int | None = None
    side: str = "right"
    alignment: Alignment | None = None
    #: Whether batches join the last two axes, and the length that this axis is always padded to.
    flat: bool = False
    joined_length: int | None = None
    #: The width of an axis that has no entries, where empty arrays had one.
    empty_shape: tuple[int, ...] = ()
    #: In the ``WINDOW_FIELDS``: how many samples were cut into windows; -1 if that is not known.
    windowed_samples: int = 0

    #: The ids that ``mask(specials=False)`` hides, and the id of an unknown token.
    specials: tuple[int, ...] = ()
    unk: int | None = None
    #: The token of each id; or else a fingerprint, which only tells one numbering from another.
    tokens: tuple[str, ...] | None = None
    fingerprint: str | None = None
    #: Whether the last axis has a bool for each of the ``tokens``.
    flags: bool = False
    #: Whether each sequence is two texts, so that a stretch of it may lack one.
    paired: bool = False

    #: Whether each entry of the first axis is one word.
    one_per_word: bool = False
    #: If there are word starts: how many special ids wrap the words. With None, the starts are
    #: padded to their own longest, and not by the width of the ids.
    wrapping: int | None = 0

    def with_ids(self, special_ids: Mapping[str, int], others: Sequence[int] = ()) -> "ColumnInfo":
        """With these special ids. The unknown token stands for a real word, so it is not hidden."""
        hidden = tuple(sorted({*others, *(i for role, i in special_ids.items() if role != "unk")}))
        unk = None if special_ids.get("unk") in hidden else special_ids.get("unk")
        return self._replace(pad_id=special_ids.get("pad"), specials=hidden, unk=unk)

    def without_tokens(self) -> "ColumnInfo":
        """With a fingerprint in place of the tokens, which can be many."""
        if self.tokens is None:
            return self
        return self._replace(tokens=None, fingerprint=digest(self.tokens)[:16])


PLAIN = ColumnInfo()


class FieldData(NamedTuple, Generic[C]):
    """One field of many samples. All its columns have the same rows."""

    values: C
    info: ColumnInfo = PLAIN
    #: Its ragged axes, outermost first. Those that it leaves out are shared with no other field.
    axes: tuple[Axis, ...] = ()
    #: Nested like the values, and True where one is a 0 that stands for no target.
    missing: C | None = None
    #: If the values are positions: the field whose entries they index, which may be this one.
    points_into: str | None = None
    #: When the entry that a position points at is cut off, the position becomes missing. With
    #: this set, it goes instead, and so does all else at its place on its axis.
    goes_with_target: bool = False
    #: A hidden field on the axis of the words, which points at the first id of each.
    word_starts: "FieldData[C] | None" = None
    #: Counts, one for each sample: its tokens that were cut off, and 1 if its whole answer was.
    cut: C | None = None
    unanswered: C | None = None

    @property
    def axis(self) -> Axis:
        """The first axis."""
        return self.axes[0] if self.axes else UNSHARED

    @property
    def is_sequence(self) -> bool:
        """Whether the first axis has a length that can be padded, cut and packed."""
        return self.values.depth > 0 and not self.axis.fixed

    @property
    def is_plain(self) -> bool:
        """Whether nothing is known of the field but its values."""
        return self.info == PLAIN and not self.axes

    @property
    def is_nested_word_starts(self) -> bool:
        """Whether these are the word starts of sentences, each of which counts from its own ids."""
        return self.goes_with_target and self.values.depth > 1

    def shares(self, other: "FieldData[Any]", levels: int = 1) -> bool:
        """Whether both fields lie on the same first ``levels`` axes."""
        return len(self.axes) >= levels and self.axes[:levels] == other.axes[:levels]

    def side_columns(self) -> dict[str, Column]:
        """The columns besides the values, by their role."""
        columns = {
            "segments": self.axis.segments,
            "word_starts": self.word_starts.values if self.word_starts else None,
            "cut": self.cut,
            "unanswered": self.unanswered,
            "packed_from": self.axis.packed_from,
            "missing": self.missing,
        }
        return {role: column for role, column in columns.items() if column is not None}

    def replace(self, **changes: Any) -> "FieldData[Any]":
        """With some attributes changed."""
        return self._replace(**changes)

    def with_info(self, **changes: Any) -> "FieldData[C]":
        """With some attributes of its info changed."""
        return self._replace(info=self.info._replace(**changes))

    def on_axis(self, first: Axis) -> "FieldData[C]":
        """With another first axis."""
        return self._replace(axes=(first, *self.axes[1:]))

    def alongside(self, values: D) -> "FieldData[D]":
        """Another field of ``values``, one for each of this field's, that is padded like it."""
        info = ColumnInfo(side=self.info.side, alignment=self.info.alignment)
        return FieldData(values, info, self.axes)

    def renamed(self, old: str, new: str) -> "FieldData[C]":
        """The field under another name. If it pointed into itself, it still does."""
        return self._replace(points_into=new) if self.points_into == old else self

    def map(
        self, function: Callable[[Any], Column], roles: Sequence[str] = VALUES
    ) -> "FieldData[Any]":
        """With ``function`` applied to the values and to ``missing``, or to other ``roles``."""
        changes = {r: function(column) for r in roles if (column := getattr(self, r)) is not None}
        return self._replace(**changes)  # type: ignore[arg-type]


class Hidden(NamedTuple):
    """The key of the hidden field that belongs to the field ``of``."""

    of: str


#: Fields by name, and hidden ones by :class:`Hidden`.
AllFields: TypeAlias = Mapping[Any, FieldData[C]]


class FieldTable(dict[str, FieldData[C]]):
    """The fields of some samples, by name."""

    #: How many samples each earlier step left out, under a key that stands for that step. Parts of
    #: one Dataset have the same keys, so joining them again counts nothing twice.
    skipped: Mapping[str, int] = {}
    #: Each sample's place among those that were encoded or converted; None if that is not known.
    source_index: Column | None = None

    @property
    def size(self) -> int:
        """The number of samples."""
        return next((len(field.values) for field in self.values()), 0)

    @property
    def is_packed(self) -> bool:
        """Whether a row holds several samples."""
        axes = (field.axis for field in self.values())
        return any(axis.segments is not None or axis.packed_samples for axis in axes)

    @functools.cached_property
    def longest(self) -> Array:
        """Each sample's greatest first-axis length, over all fields."""
        lengths = (field.values.lengths() for field in self.values() if field.is_sequence)
        return functools.reduce(np.maximum, lengths, np.ones(self.size, int))

    @functools.cached_property
    def blank(self) -> "FieldTable[Any]":
        """No samples and no tokens: all that is needed to pad samples of these fields."""
        table = self.map(lambda column: column.blank())
        return FieldTable({n: f.replace(info=f.info.without_tokens()) for n, f in table.items()})

    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(f"the data has no field '{name}': {suggest(name, self)}")

    def with_hidden(self) -> dict[Any, FieldData[C]]:
        """The fields, then the hidden ones, which are cut and padded like any other."""
        fields: dict[Any, FieldData[C]] = dict(self)
        for name, field in self.items():
            if starts := field.word_starts:
                fields[Hidden(name)] = starts.replace(points_into=name, goes_with_target=True)
        return fields

    def sequence(self, name: str) -> C:
        """The values of a field that a user named, and that must have a length."""
        if not self[name].values.depth:
            raise ValueError(f"field '{name}' holds scalars, which have no length: name a sequence")
        return self[name].values

    def map(self, function: Callable[[C], D]) -> "FieldTable[D]":
        """The table with ``function`` applied to each column, and once to those of an axis."""

        def mapped(column: Any) -> Any:
            return None if column is None else function(column)

        def map_axis(axis: Axis) -> Axis:
            segments, packed_from = mapped(axis.segments), mapped(axis.packed_from)
            return attrs.evolve(axis, segments=segments, packed_from=packed_from)

        table = self.map_fields(lambda field: field.map(function, VALUES + COUNTS))
        table.source_index = mapped(self.source_index)
        return table.map_axes(map_axis) if self.is_packed else table

    def map_axes(self, function: Callable[[Axis], Axis]) -> "FieldTable[C]":
        """The table with ``function`` applied once to each first axis, which so stays shared."""
        once = functools.cache(function)
        return self.map_fields(lambda f: f.on_axis(once(f.axis)) if f.axes else f)

    def map_fields(self, function: Callable[[FieldData[C]], FieldData[D]]) -> "FieldTable[D]":
        """The table with ``function`` applied to each field, hidden ones included."""
        table = self.with_only({name: function(field) for name, field in self.items()})
        for name, field in self.items():
            if field.word_starts:
                table[name] = table[name].replace(word_starts=function(field.word_starts))
        return table

    def with_only(self, fields: Mapping[str, FieldData[D]]) -> "FieldTable[D]":
        """The same samples with other ``fields``."""
        table = FieldTable(fields)
        table.skipped, table.source_index = self.skipped, self.source_index
        return table

    def count_skipped(self, count: int) -> None:
        """Note that the step which made this table left ``count`` samples out."""
        if count:
            self.skipped = {**self.skipped, f"{count} of {self.checksum(hashlib.sha256())}": count}

    def checksum(self, so_far: Any) -> str:
        """The :func:`probe_checksum` of the fields' values, added to the hash ``so_far``."""
        return probe_checksum({name: field.values for name, field in self.items()}, so_far)
