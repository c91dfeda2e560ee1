"""What ``pack`` and ``windows`` share: cutting the fields that are equally long in step."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import check_int
from text2array_jax._src.core.ragged import Column, Ragged, offsets_of
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.columns import Spans
from text2array_jax._src.data.pointers import repointed
from text2array_jax._src.data.table import FieldTable, WordStarts, equal_lengths, with_word_starts
from text2array_jax._src.plans.packing import Pieces


@final
@attrs.frozen(eq=False)
class LengthGroups:
    """The sequences of a table, grouped by equal lengths. Groups that have a limit come first."""

    table: FieldTable[Column]
    names: list[list[Any]]
    #: ``[samples, groups]``
    sizes: Array
    limits: list[int]

    @classmethod
    def of(
        cls, table: FieldTable[Column], length: int | Mapping[Any, int | None], verb: str
    ) -> "LengthGroups":
        """Give every group the limit ``length``, or the limit of the field that it names."""
        if any(field.segments is not None for field in table.values()):
            raise ValueError(f"{verb} cannot take packed rows: give it the Dataset before packing")
        if not isinstance(length, Mapping):
            length = {name: length for name, field in table.items() if field.is_sequence}
        for name in length:
            table.sequence(name.of if isinstance(name, WordStarts) else name)
        limited: list[tuple[list[Any], Array]] = []
        limits, free = [], []
        for names, sizes in equal_lengths(with_word_starts(table)) if any(length.values()) else ():
            if apart := [name for name in names if length.get(name, 0) is None]:
                free.append((apart, sizes))
                names = [name for name in names if name not in apart]
            own = {name: check_int("length", length[name]) for name in names if name in length}
            for limit in dict.fromkeys(own.values()):
                default = next(iter(own.values()))
                limited.append(([n for n in names if own.get(n, default) == limit], sizes))
                limits.append(min(limit, 2**60))
            if names and not own:
                free.append((names, sizes))
        if not limits:
            raise ValueError(f"{verb} needs a field of sequences (got the fields {tuple(table)})")
        groups = limited + free
        stacked = np.stack([sizes for _, sizes in groups], axis=1, dtype=np.int64)
        return cls(table, [names for names, _ in groups], stacked, limits)

    def number(self, name: object) -> int:
        """The group of a sequence."""
        return next(number for number, names in enumerate(self.names) if name in names)

    def uncut(self) -> Pieces:
        """Every sample as one piece."""
        return Pieces(np.arange(len(self.sizes)), np.zeros_like(self.sizes), self.sizes.copy())

    def require_one(self, action: str, fix: str, repeat: bool = False) -> None:
        """Refuse to cut several groups, as it is not known which of their parts go together.

        With ``repeat``, groups with no limit go whole with every part.
        """
        shown = [names[0] for names in self.names if names[0] in self.table]
        if len(self.limits if repeat else shown) > 1:
            raise ValueError(
                f"{action}, but fields '{shown[0]}' and '{shown[1]}' differ in "
                f"length, so they cannot be cut in step: {fix}"
            )

    def spans(self, base: Column | None, number: int, pieces: Pieces, bounds: Array) -> Spans:
        """The rows of a column of group ``number``, each made of the pieces between two bounds."""
        starts, sizes = pieces.starts[:, number], pieces.sizes[:, number]
        return Spans(base, bounds, pieces.samples, starts, sizes)

    def cut(self, pieces: Pieces, bounds: Array) -> FieldTable[Column]:
        """The table with its sequences in such rows, and with each count given for each piece.

        Fields that are no sequences are left to the caller.
        """
        fields = with_word_starts(self.table)
        for number, (names, length) in enumerate(itertools.zip_longest(self.names, self.limits)):
            for name in names:
                field = fields[name].with_info(length=length, length_group=str(names[0]))
                # Aligned fields stay so only if they are cut to the same length.
                field = field.with_info(aligned=tuple(f"{k}/{length}" for k in field.info.aligned))
                spans = functools.partial(self.spans, number=number, pieces=pieces, bounds=bounds)
                fields[name] = field = field.map_values(spans)
                if field.info.points:
                    copy = field.map_values(lambda own: own.take(np.arange(len(own))))
                    starts, sizes = pieces.starts[:, number], pieces.sizes[:, number]
                    fields[name] = repointed(copy, starts, sizes, _starts_in_rows(sizes, bounds))
        samples, is_first = pieces.samples, np.zeros(len(pieces.samples), bool)
        is_first[np.unique(samples, return_index=True)[1]] = True  # only there a sample counts
        table: FieldTable[Column] = FieldTable()
        for name in self.table:
            field = fields[name].map_counts(lambda own: Ragged(own.take(samples).values * is_first))
            table[name] = field.replace(word_starts=None).with_info(word_starts=None)
            words: Any = fields.get(WordStarts(name))
            if words and (shift := self._word_shift(name, pieces, bounds)) is not None:
                field = field.replace(word_starts=attrs.evolve(words.values, shift=shift))
                table[name] = field.with_info(word_starts=words.info)
        table.skipped = self.table.skipped
        return table

    def _word_shift(self, name: str, pieces: Pieces, bounds: Array) -> Array | None:
        """Where each piece of a field with word starts begins in its row; None if any is cut."""
        ids, words = both = [self.number(name), self.number(WordStarts(name))]
        if np.array_equal(pieces.sizes[:, both], self.sizes[:, both][pieces.samples]):
            return _starts_in_rows(pieces.sizes[:, ids], bounds)
        if ids != words and (aligned := [n for n in self.names[words] if n in self.table]):
            raise ValueError(
                f"cutting field '{name}' would part it from '{min(aligned)}', which follows its "
                "words: give the Text a max_len that fits a row"
            )
        return None


def _starts_in_rows(sizes: Array, bounds: Array) -> Array:
    """Where each piece of these ``sizes`` begins, in rows of the pieces between two ``bounds``."""
    before = offsets_of(sizes)
    return np.asarray(before[:-1] - before[bounds[:-1]].repeat(np.diff(bounds)))
