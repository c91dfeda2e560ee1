"""A loader's arguments, checked."""

from collections.abc import Mapping, Sequence
from typing import Any, final

import attrs

from text2array_jax._src.core.checks import bool_field, check_int, int_field
from text2array_jax._src.core.pad import Pad, check_pad
from text2array_jax._src.padding.shapes import check_shapes

#: The default of ``max_shapes``.
MAX_SHAPES = 8


def _names(value: str | Sequence[str] | None) -> tuple[str, ...]:
    if callable(value):
        raise TypeError(f"bucket_by must name a field or several, as in 'words' (got {value!r})")
    return (value,) if isinstance(value, str) else tuple(value or ())


def _shard(value: Any) -> tuple[int, int] | None:
    if value is None:
        return None
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise TypeError(f"shard must be (index, count) (got {value!r})")
    index, count = check_int("shard index", value[0], 0), check_int("shard count", value[1])
    if index >= count:
        raise ValueError(f"shard index must be less than the count (got {value!r})")
    return index, count


@final
@attrs.frozen(kw_only=True)
class Options:
    """The arguments of :class:`DataLoader`, after the data."""

    batch_size: int | None = int_field("batch_size", optional=True)
    max_tokens: int | None = int_field("max_tokens", optional=True)
    shuffle: bool = bool_field()
    seed: int = int_field("seed", None)
    bucket_by: tuple[str, ...] = attrs.field(converter=_names)
    max_shapes: int | None = int_field("max_shapes", optional=True)
    drop_last: bool = bool_field()
    pad_last: bool = bool_field()
    pad: Mapping[str, Pad] = attrs.field(converter=check_pad)
    shard: tuple[int, int] | None = attrs.field(converter=_shard)
    device: Any
    prefetch: int = int_field("prefetch", 0)
    shapes: Sequence[Mapping[str, Sequence[int]]] | None
    max_bytes: int = int_field("max_bytes")

    def __attrs_post_init__(self) -> None:
        if (self.batch_size is None) == (self.max_tokens is None):
            raise ValueError("give exactly one of batch_size and max_tokens")
        if self.max_tokens is not None and not self.bucket_by:
            raise ValueError("max_tokens needs bucket_by, the field whose tokens it counts")
        check_shapes(self.shapes or ())
        if self.drop_last and self.pad_last:
            raise ValueError(
                "a short batch is dropped or filled: give drop_last or pad_last, not both"
            )
