"""What ``pack`` and ``windows`` share: which fields they cut in step, and to what length."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import check_int
from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.axes import Axis
from text2array_jax._src.data.cutting import Cut
from text2array_jax._src.data.inference import infer_shared_axes
from text2array_jax._src.data.table import COUNTS, FieldData, FieldTable, Hidden
from text2array_jax._src.plans.packing import Pieces


class _Group(NamedTuple):
    names: list[Any]
    lengths: Array
    limit: int | None


@final
@attrs.frozen(eq=False)
class RowLengths:
    """The sequences of a table, in groups that are cut in step. Those with a limit come first."""

    table: FieldTable[Column]
    names: list[list[Any]]
    #: ``[samples, groups]``
    sizes: Array
    limits: list[int]

    @classmethod
    def of(
        cls, table: FieldTable[Column], length: int | Mapping[Any, int | None], verb: str
    ) -> "RowLengths":
        """Group the fields by the ``length`` that a user gave to the function ``verb``."""
        _refuse_uncuttable(table, verb)
        named = length if isinstance(length, Mapping) else one_limit_for_all(table, length)
        for name in named:
            table.sequence(name.of if isinstance(name, Hidden) else name)
        fields = table.with_hidden()
        for key, field in fields.items():
            if field.is_nested_word_starts and key.of in named:  # both have the same first axis
                named = {**named, key: named[key.of]}
        groups = [
            _Group(members, lengths, limit)
            for names, lengths in infer_shared_axes(fields)
            for limit, members in _by_limit(names, named).items()
        ]
        groups.sort(key=lambda group: group.limit is None)
        if not (limits := [min(group.limit, 2**60) for group in groups if group.limit]):
            raise ValueError(f"{verb} needs a field of sequences (got the fields {tuple(table)})")
        sizes = np.stack([group.lengths for group in groups], axis=1, dtype=np.int64)
        return cls(table, [group.names for group in groups], sizes, limits)

    def number(self, name: object) -> int:
        """The group of a sequence."""
        return next(number for number, names in enumerate(self.names) if name in names)

    def limit(self, number: int) -> int | None:
        """The limit of a group, if it has one."""
        return self.limits[number] if number < len(self.limits) else None

    def repeats(self, number: int) -> bool:
        """Whether a group lists things about a sample, and so goes whole with each part of it."""
        fields = self.table.with_hidden()
        return not self.limit(number) and all(fields[n].axis.repeats for n in self.names[number])

    def uncut(self) -> Pieces:
        """Every sample as one piece."""
        return Pieces(np.arange(len(self.sizes)), np.zeros_like(self.sizes), self.sizes.copy())

    def require_one(self, action: str, fix: str, repeat: bool = False) -> None:
        """Refuse to cut several groups, as it is not known which of their parts go together.

        With ``repeat``, all groups with no limit go whole with every part.
        """
        firsts = (names[0] for at, names in enumerate(self.names) if not self.repeats(at))
        shown = [name for name in firsts if name in self.table]
        if len(self.limits if repeat else shown) > 1:
            raise ValueError(
                f"{action}, but fields '{shown[0]}' and '{shown[1]}' differ in "
                f"length, so they cannot be cut in step: {fix}"
            )

    def cut(self, pieces: Pieces, bounds: Array | None, axes: Sequence[Axis]) -> FieldTable[Column]:
        """The rows that :class:`Cut` makes of ``pieces``, with each group on one of ``axes``.

        Counts are given for each piece.
        """
        fields = self.table.with_hidden()
        for name, field in self.table.items():
            if field.word_starts and not self._keeps_its_words(name, pieces):
                del fields[Hidden(name)]
        groups = {name: self.number(name) for name, field in fields.items() if field.is_sequence}
        kept = {name: (pieces.starts[:, at], pieces.sizes[:, at]) for name, at in groups.items()}
        rows = Cut(pieces.samples, kept, lazy=True, bounds=bounds).apply(fields)

        @functools.cache
        def new_axis(number: int, margins: tuple[int, ...], repeats: bool) -> Axis:
            margins = axes[number].window_margins or margins
            return attrs.evolve(axes[number], window_margins=margins, repeats=repeats)

        for name, number in groups.items():
            old = fields[name].axis
            rows[name] = rows[name].on_axis(new_axis(number, old.window_margins, old.repeats))
        table: FieldTable[Column] = FieldTable()
        table.skipped = self.table.skipped
        for name in self.table:
            field = _counted_once(rows[name], pieces.samples)
            table[name] = field.replace(word_starts=rows.get(Hidden(name)))
        return table

    def _keeps_its_words(self, name: str, pieces: Pieces) -> bool:
        """Whether no piece cuts through the ids or the words of a field that has word starts."""
        if self.table[name].values.depth > 1:  # its words are below the axis that is cut
            return True
        ids, words = both = [self.number(name), self.number(Hidden(name))]
        if np.array_equal(pieces.sizes[:, both], self.sizes[:, both][pieces.samples]):
            return True
        if ids != words and (aligned := [n for n in self.names[words] if n in self.table]):
            raise ValueError(
                f"cutting field '{name}' would part it from '{min(aligned)}', which follows its "
                "words: give the Text a max_len that fits a row"
            )
        return False


def one_limit_for_all(table: FieldTable[Column], length: int) -> dict[Any, int | None]:
    """``length`` for each sequence, but for lists of positions, which have no limit."""
    sequences = ((name, field) for name, field in table.items() if field.is_sequence)
    return {name: None if field.axis.repeats else length for name, field in sequences}


def _refuse_uncuttable(table: FieldTable[Column], verb: str) -> None:
    for name, field in table.items():
        if field.axis.segments is not None:
            raise ValueError(f"{verb} cannot take packed rows: give it the Dataset before packing")
        if field.points_into is not None and field.points_into not in table:
            raise ValueError(
                f"field '{name}' holds positions in '{field.points_into}', so {verb} needs that "
                "field too: select() both"
            )


def _by_limit(names: list[Any], named: Mapping[Any, int | None]) -> dict[int | None, list[Any]]:
    """Equally long fields by their limit. One that is not ``named`` follows the first limit."""
    limits = {name: named[name] for name in names if name in named}
    usual = next((limit for limit in limits.values() if limit is not None), None)
    groups: dict[int | None, list[Any]] = {}
    for name in names:
        limit = limits.get(name, usual)
        groups.setdefault(None if limit is None else check_int("length", limit), []).append(name)
    return groups


def _counted_once(field: FieldData[Column], samples: Array) -> FieldData[Column]:
    """``field`` with a count for each piece of ``samples``: a sample's own in its first, else 0."""

    def for_each_piece(counts: Column) -> Ragged:
        is_first = np.zeros(len(samples), bool)
        is_first[np.unique(samples, return_index=True)[1]] = True
        return Ragged(counts.take(samples).values * is_first)

    return field.map(for_each_piece, COUNTS)
