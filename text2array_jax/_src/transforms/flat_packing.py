"""The second length of a packed row: how many values each flat field has in it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import check_optional_int
from text2array_jax._src.core.ragged import Column, Ragged, offsets_of, run_sum
from text2array_jax._src.core.samples import Array
from text2array_jax._src.core.truncation import TRUNCATING
from text2array_jax._src.data.table import FieldData, FieldTable, Hidden
from text2array_jax._src.plans.balancing import balanced_rows, room_for
from text2array_jax._src.plans.packing import Pieces, in_rows
from text2array_jax._src.transforms.row_lengths import RowLengths, one_limit_for_all

Length = int | Mapping[str, int | None]


class _Flat(NamedTuple):
    """The groups of a flat field's words and, if it has them, subwords; and its named length."""

    words: int
    subwords: int | None
    length: int | None


def _has_two_lengths(field: FieldData[Column]) -> bool:
    """Whether the values of a field's words lie end to end on the axis that is packed."""
    return field.info.flat and (field.values.depth == 2 or field.word_starts is not None)


def _words_of(name: str, field: FieldData[Column]) -> Any:
    """The key under which :class:`RowLengths` knows the words of a flat field."""
    return name if field.values.depth == 2 else Hidden(name)


def _word_limits(table: FieldTable[Column], length: Length, flat: list[str]) -> dict[Any, Any]:
    """``length`` for :class:`RowLengths`: the limits of all but the values of ``flat`` fields."""
    if not isinstance(length, Mapping):
        return {
            _words_of(name, table[name]) if name in flat else name: limit
            for name, limit in one_limit_for_all(table, length).items()
        }
    limits: dict[Any, Any] = {name: limit for name, limit in length.items() if name not in flat}
    limited = [table.sequence(name).lengths() for name, limit in limits.items() if limit]
    for name in flat:
        field, room = table[name], check_optional_int("length", length.get(name))
        words = (field.word_starts or field).values.lengths()
        if room and not any(np.array_equal(words, other) for other in limited):
            sizes = field.values.measure(Ragged.sizes)  # only they are named, so the words follow
            usual = math.ceil(room * int(words.sum()) / max(int(sizes.sum()), 1))
            limits[_words_of(name, field)] = max(usual, int(words[sizes <= room].max(initial=1)))
    return limits


@final
@attrs.frozen(eq=False)
class FlatFields:
    """The flat fields of a table that is being packed, and the groups that their words are in."""

    groups: RowLengths
    fields: dict[str, _Flat]

    @classmethod
    def of(cls, table: FieldTable[Column], length: Length) -> "FlatFields":
        """Read ``length`` as :func:`pack` does: an entry for a flat field is for its values."""
        named = length if isinstance(length, Mapping) else {}
        for name, field in table.items():
            if named.get(name) and field.info.flat and field.values.depth > 2:
                raise ValueError(
                    f"the flat field '{name}' is packed along its first axis, which is not the "
                    "joined one: give length as an int, and fix that axis with Pad(length=...)"
                )
        flat = [name for name, field in table.items() if _has_two_lengths(field)]
        groups = RowLengths.of(table, _word_limits(table, length, flat) if flat else length, "pack")
        fields = {}
        for name in flat:
            words, values = groups.number(_words_of(name, table[name])), groups.number(name)
            if words < len(groups.limits):
                fields[name] = _Flat(words, None if values == words else values, named.get(name))
        return cls(groups, fields)

    def sizes(self, name: str, pieces: Pieces) -> Array:
        """How many values of a flat field each of ``pieces`` holds."""
        column, (words, subwords, _) = self.groups.table[name].values, self.fields[name]
        if column.depth == 1:
            return pieces.sizes[:, words if subwords is None else subwords]
        sizes = column.measure(Ragged.sizes)[pieces.samples].astype(np.int64)
        cut = np.flatnonzero(pieces.sizes[:, words] < self.groups.sizes[pieces.samples, words])
        span = pieces.starts[cut, words], pieces.sizes[cut, words]
        sizes[cut] = column.take(pieces.samples[cut], span).sizes()
        return sizes

    def fitted(self, pieces: Pieces, overflow: str) -> Pieces:
        """``pieces``, with ``overflow`` applied to those with more values than a named length."""
        for name, (words, _, length) in self.fields.items():
            over = self.sizes(name, pieces) > (math.inf if length is None else length)
            if overflow == "skip":
                pieces = pieces.take(np.flatnonzero(~over))
            elif length is not None and over.any():
                problem = f"field '{name}' of sample {pieces.samples[over][0]} overfills a row"
                fix = f'raise its length from {length}, or set overflow="skip"'
                if overflow == "error" or self.groups.table[name].values.depth == 1:
                    raise ValueError(f"{problem}: {fix}")
                if overflow not in TRUNCATING:
                    self.groups.require_one(problem, fix)
                spans = [self._spans(name, pieces, at, overflow) for at in np.flatnonzero(over)]
                parts = np.ones(len(over), np.int64)  # how many each piece becomes
                parts[over] = list(map(len, spans))
                pieces, is_new = pieces.take(np.arange(len(over)).repeat(parts)), over.repeat(parts)
                starts, counts = np.concatenate(spans).T
                pieces.starts[is_new, words], pieces.sizes[is_new, words] = starts, counts
        return pieces

    def _spans(self, name: str, pieces: Pieces, at: Any, overflow: str) -> list[tuple[int, int]]:
        """The start and count of the words in each part that is kept of one long piece."""
        words, _, length = self.fields[name]
        sample, span = pieces.samples[[at]], (pieces.starts[[at], words], pieces.sizes[[at], words])
        sizes = np.diff(self.groups.table[name].values.take(sample, span).offsets[1])
        ends = offsets_of(sizes[::-1] if overflow == "truncate_left" else sizes)
        spans, begin, first = [], 0, int(span[0][0])
        while begin < len(sizes):
            end = int(np.searchsorted(ends, ends[begin] + length, "right")) - 1
            if end == begin:
                raise ValueError(
                    f"field '{name}' of sample {sample[0]} has a word of more than a row's "
                    f"{length} values: raise length, or cap words with max_len=(None, {length})"
                )
            if overflow in TRUNCATING:
                return [(first + (len(sizes) - end) * (overflow == "truncate_left"), end)]
            spans.append((first + begin, end - begin))
            begin = end
        return spans

    def best_fit(self, pieces: Pieces, max_segments: int | None) -> tuple[Pieces, Array]:
        """``pieces`` in rows that respect all lengths, and the bounds of those rows."""
        limits = self.groups.limits
        sizes, lengths = list(pieces.sizes.T[: len(limits)]), list(limits)
        for name, (words, _, length) in self.fields.items():
            sizes.append(self.sizes(name, pieces))
            lengths.append(length or room_for(sizes[-1], sizes[words], limits[words]))
        return in_rows(pieces, balanced_rows(np.column_stack(sizes), lengths, max_segments))

    def set_lengths(self, table: FieldTable[Column], pieces: Pieces, bounds: Array) -> None:
        """Give each flat field of the packed ``table`` its named length, or its fullest row's."""
        for name, (_, subwords, length) in self.fields.items():
            if subwords is not None and table[name].word_starts is None:
                raise ValueError(
                    f"cutting the words of field '{name}' would part them from its subwords: give "
                    'the Text a max_len that fits a row, or set overflow="skip", with best_fit'
                )
            most = int(run_sum(self.sizes(name, pieces), bounds).max(initial=1))
            if length and most > length:
                raise ValueError(
                    f"strategy=\"concat\" cuts rows by words, which gives field '{name}' up to "
                    f'{most} values, more than {length}: raise that, or use strategy="best_fit"'
                )
            if table[name].values.depth == 2:
                table[name] = table[name].with_info(joined_length=length or most)
            elif length or subwords is not None:
                axis = attrs.evolve(table[name].axis, length=length or most)
                on_ids = [name] if subwords is None else self.groups.names[subwords]
                table.update({n: table[n].on_axis(axis) for n in on_ids if n in table})
