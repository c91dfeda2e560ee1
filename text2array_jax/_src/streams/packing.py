"""``pack`` for a buffer. The rows of all buffers must fit one batch, so the data fixes nothing."""

from collections.abc import Mapping
from typing import Any, final

import attrs

from text2array_jax._src.core.checks import check_int, check_optional_int, int_field, one_of
from text2array_jax._src.core.ragged import Column
from text2array_jax._src.data.axes import Axis
from text2array_jax._src.data.dataset import Dataset, table_of
from text2array_jax._src.data.table import FieldData, FieldTable
from text2array_jax._src.transforms.pack import OVERFLOWS, STRATEGIES, pack


def _length(value: Any) -> int | dict[str, int | None]:
    if not isinstance(value, Mapping):
        return check_int("pack", value)
    if not any(value.values()):
        raise ValueError(f"pack must give at least one field a length (got {value!r})")
    return {name: check_optional_int("pack", limit) for name, limit in value.items()}


@final
@attrs.frozen
class Packing:
    """The options of :func:`pack`."""

    length: int | dict[str, int | None] = attrs.field(converter=_length)
    strategy: str = attrs.field(validator=one_of(*STRATEGIES))
    overflow: str = attrs.field(validator=one_of(*OVERFLOWS))
    max_segments: int | None = int_field("max_segments", optional=True)

    def __call__(self, table: FieldTable[Column], seed: int | None) -> FieldTable[Column]:
        """The packed rows of ``table``."""
        most = self.max_segments
        if most is None and not all(field.is_sequence for field in table.values()):
            most = min(filter(None, self._named.values()), default=self._length_of_all)
        if self.strategy == "concat" or self.overflow not in ("skip", "error"):
            table = table.with_only({name: _cuttable(table[name], table) for name in table})
        options: dict[str, Any] = attrs.asdict(self) | {"max_segments": most, "seed": seed}
        return self._with_given_lengths(table_of(pack(Dataset(table), **options)))

    @property
    def _named(self) -> Mapping[str, int | None]:
        return self.length if isinstance(self.length, dict) else {}

    @property
    def _length_of_all(self) -> int | None:
        return self.length if isinstance(self.length, int) else None

    def _with_given_lengths(self, rows: FieldTable[Column]) -> FieldTable[Column]:
        """``rows``, without the lengths that ``pack`` took from the fullest of them."""
        lengths: dict[Axis, int | None] = {}
        for name, field in rows.items():
            given = self._named.get(name)
            if field.info.joined_length:
                rows[name], given = field.with_info(joined_length=given), None
            if field.info.flat and field.word_starts:  # an int counts its words, and not its ids
                lengths[field.axis] = given
            elif given or self._length_of_all:
                lengths.setdefault(field.axis, given or self._length_of_all)
            if field.axis.repeats and (field.axis.length or 0) > (self._length_of_all or 2**31):
                raise ValueError(
                    f"a row has {field.axis.length} entries of field '{name}', more than pack="
                    f"{self.length}: give pack a dict with a length for each of the other fields"
                )

        def with_length(axis: Axis) -> Axis:
            if axis.segments is None:  # it has an entry for each segment
                return axis
            return attrs.evolve(axis, length=lengths.get(axis))

        return rows.map_axes(with_length)


def _cuttable(field: FieldData[Column], table: FieldTable[Column]) -> FieldData[Column]:
    """``field`` without the word starts that ``pack`` would drop from the buffers that it cuts."""
    starts = field.word_starts
    if starts is None or field.info.flat or field.values.depth > 1:
        return field
    has_followers = any(other.shares(starts) for other in table.values())
    return field if has_followers else field.replace(word_starts=None)
