"""The table of fields: each field's values, what they mean, and the columns that describe them."""

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from text2array_jax._src.core.checks import suggest
from text2array_jax._src.core.files import digest
from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.columns import probe_checksum

C = TypeVar("C", bound=Column, covariant=True)
D = TypeVar("D", bound=Column)


class ColumnInfo(NamedTuple):
    """How a field's values are padded, and what its ids mean."""

    pad_id: int | None = None
    side: str = "right"
    #: The length that the first axis is always padded to.
    length: int | None = None
    #: Whether batches join the last two axes, and the length that this axis is always padded to.
    flat: bool = False
    joined_length: int | None = None
    #: How many samples the Dataset had that was packed, or that was cut into windows.
    packed_samples: int = 0
    windowed_samples: int = 0
    #: In a field that a Schema cut into windows: how many special ids begin and end each.
    window_margins: tuple[int, ...] = ()
    #: The width of an axis that has no entries, where empty arrays had one.
    empty_shape: tuple[int, ...] = ()
    #: Fields of one length group are equally long in every sample, and are padded alike.
    length_group: str | None = None
    #: For each axis, a name shared by the fields that were declared to be equally long there.
    aligned: tuple[str, ...] = ()

    #: The ids that ``mask(specials=False)`` hides, and the id of an unknown token.
    specials: tuple[int, ...] = ()
    unk: int | None = None
    #: The token of each id; or else a fingerprint, which only tells one numbering from another.
    tokens: tuple[str, ...] | None = None
    fingerprint: str | None = None
    #: Whether the last axis is no sequence, but a bool for each of the ``tokens``.
    flags: bool = False
    #: Whether each value is the position of another entry of its row, as a dependency head is.
    points: bool = False

    #: Whether each entry of the first axis is one word. If not, there may be word starts: how they
    #: are padded, and how many special ids wrap the words (None: pad them to their own longest).
    one_per_word: bool = False
    word_starts: "ColumnInfo | None" = None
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
    #: In a packed row, the number of the sample that each entry is from.
    segments: C | None = None
    #: Where each word's first id is.
    word_starts: C | None = None
    #: Counts, one for each sample: its tokens that were cut off, and 1 if its whole answer was.
    cut: C | None = None
    unanswered: C | None = None
    #: Two numbers for each segment of a packed row: its sample's index, and its start in that.
    packed_from: C | None = None
    #: Nested like the values, and True where one is a 0 that stands for no target.
    missing: C | None = None

    @property
    def is_sequence(self) -> bool:
        """Whether the first axis has a length that can be padded, cut and packed."""
        return self.values.depth > self.info.flags

    def side_columns(self) -> dict[str, C]:
        """The columns besides the values, by the name of their attribute."""
        return {role: own for role in SIDE_COLUMNS if (own := getattr(self, role)) is not None}

    def replace(self, **changes: Any) -> "FieldData[Any]":
        """With some attributes changed."""
        return self._replace(**changes)

    def with_info(self, **changes: Any) -> "FieldData[C]":
        """With some attributes of its info changed."""
        return self._replace(info=self.info._replace(**changes))

    def map_values(self, function: Callable[[Any], Column]) -> "FieldData[Any]":
        """With ``function`` applied to the values, and alike to ``missing``."""
        missing = None if self.missing is None else function(self.missing)
        return self.replace(values=function(self.values), missing=missing)

    def map_counts(self, function: Callable[[Any], Column]) -> "FieldData[Any]":
        """With ``function`` applied to each column of counts."""
        counts = {role: own for role, own in self.side_columns().items() if role in COUNTS}
        return self.replace(**{role: function(own) for role, own in counts.items()})


#: The fields that say which sample a window is from, and where in it.
WINDOW_FIELDS = ("window_source", "window_start")
COUNTS = ("cut", "unanswered")
SIDE_COLUMNS = ("segments", "word_starts", *COUNTS, "packed_from", "missing")


class WordStarts(NamedTuple):
    """The name under which the word starts of a field are cut and padded like a field."""

    of: str


#: Fields by name, and perhaps their word starts by :class:`WordStarts`.
Fields: TypeAlias = Mapping[Any, FieldData[C]]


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

    def sequence(self, name: str) -> C:
        """The values of a field that a user named, and that must have a length."""
        if name not in self:
            raise KeyError(f"the data has no field '{name}': {suggest(name, self)}")
        if not self[name].values.depth:
            raise ValueError(f"field '{name}' holds scalars, which have no length: name a sequence")
        return self[name].values

    def map(self, function: Callable[[C], D]) -> "FieldTable[D]":
        """The table with ``function`` applied to each column; once, if fields share that."""
        done: dict[int, D] = {}
        table: FieldTable[D] = FieldTable()
        for name, field in self.items():
            columns = {"values": field.values, **field.side_columns()}
            done |= {id(own): function(own) for own in columns.values() if id(own) not in done}
            table[name] = field.replace(**{role: done[id(own)] for role, own in columns.items()})
        table.skipped = self.skipped
        if self.source_index is not None:
            table.source_index = function(self.source_index)  # type: ignore[arg-type]
        return table

    def with_only(self, fields: Mapping[str, FieldData[D]]) -> "FieldTable[D]":
        """The same samples with other ``fields``."""
        table = FieldTable(fields)
        table.skipped, table.source_index = self.skipped, self.source_index
        return table

    def count_skipped(self, count: int) -> None:
        """Note that the step which made this table left ``count`` samples out."""
        if count:
            values = {name: field.values for name, field in self.items()}
            key = f"{count} of {probe_checksum(values, hashlib.sha256())}"
            self.skipped = {**self.skipped, key: count}


def with_word_starts(table: Fields[C]) -> dict[Any, FieldData[C]]:
    """The fields, then the word starts of each as if they were one more."""
    return dict(table) | {
        WordStarts(name): FieldData(field.word_starts, field.info.word_starts)
        for name, field in table.items()
        if field.word_starts is not None and field.info.word_starts is not None
    }


def equal_lengths(fields: Fields[Column]) -> list[tuple[list[Any], Array]]:
    """The sequences that are equally long in every sample, in groups, and each group's lengths."""
    groups: list[tuple[list[Any], Array]] = []
    for name, field in fields.items():
        if field.is_sequence:
            lengths = field.values.lengths()
            match = next((names for names, own in groups if np.array_equal(own, lengths)), None)
            if match is None:
                groups.append(([name], lengths))
            else:
                match.append(name)
    return groups


def recheck(table: FieldTable[C]) -> FieldTable[C]:
    """``table``, without the alignment and fixed lengths that a user's edit made untrue."""
    group_lengths: dict[str, Array] = {}

    def still_true(info: ColumnInfo, lengths: Array) -> ColumnInfo:
        group = info.length_group
        if group and not np.array_equal(group_lengths.setdefault(group, lengths), lengths):
            info = info._replace(length_group=None, aligned=())
        return info if lengths.max(initial=0) <= (info.length or 0) else info._replace(length=None)

    for name, field in table.items():
        lengths: Any = field.values.lengths() if field.values.depth else None
        if field.segments is not None and not np.array_equal(lengths, field.segments.lengths()):
            raise ValueError(
                f"field '{name}' is packed, and an edit changed its length, so its segments are "
                "no longer known: edit the samples before packing them"
            )
        if field.info.flat and field.values.depth < 2 and field.word_starts is None:
            field = field.with_info(flat=False, joined_length=None)
        elif (most := field.info.joined_length) and field.values.depth > 1:
            fits = field.values.measure(Ragged.sizes).max(initial=0) <= most
            field = field.with_info(joined_length=most if fits else None)
        if lengths is None:
            field = field.replace(word_starts=None).with_info(word_starts=None, one_per_word=False)
            field = field.with_info(flags=False, points=False)
            table[name] = field.with_info(length=None, length_group=None, aligned=())
        else:
            table[name] = field.replace(info=still_true(field.info, lengths))
    for name, field in table.items():
        if field.word_starts is not None and (info := field.info.word_starts):
            words = field.word_starts.lengths()
            spare = int((field.values.lengths() - words).min(initial=field.info.wrapping or 0))
            starts = still_true(info, words) if spare >= 0 else None
            table[name] = field.with_info(word_starts=starts, wrapping=spare)
    return table
