"""Taking the padding off the ids that ``Schema.decode`` is given with ``like``."""

from typing import Any

import jax
import numpy as np

from text2array_jax._src.core.checks import suggest
from text2array_jax._src.data.row_part import with_places
from text2array_jax._src.fields.decoding import Decoding
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.unpadding import per_row, places, with_words_as
from text2array_jax._src.schema.state import SchemaState


def decode_like(state: SchemaState, name: str, ids: Any, batch: Any, how: Decoding) -> list[Any]:
    """The real rows of ``ids``, cut to the lengths that the field ``name`` has in ``batch``."""
    if not isinstance(batch, Arrays):
        raise TypeError(f"like must be a batch, as a loader gives (got {type(batch).__name__})")
    are_targets, ids = ids is batch.get(name), np.asarray(ids)
    host, codec = jax.device_get(batch), state.codecs[name]
    like: str | None = name
    if name not in host:  # as when serving: then there is one for each word, or for each sample
        mates = [mate for mate in host if mate in state.mates[name]]
        if not mates and ids.ndim > 1 and codec.alignable:
            raise KeyError(f"like has no field '{name}' to cut by: {suggest(name, host)}")
        host, like = (with_words_as(host, name, mates[0]), name) if mates else (host, None)
    wanted = host.index.shape if like is None else host[name].shape
    if ids.shape[: len(wanted)] != wanted:
        raise ValueError(
            f"like gives field '{name}' the shape {wanted}, but the ids have {ids.shape}: pass the "
            "batch that they were computed from, or leave like out"
        )

    def rows(array: Any) -> list[Any]:
        return [row for _, (_, [row]) in per_row(array, host, like)]

    parts = rows(ids)
    if len(wanted) == 2 and not host._layout(name).flat:
        parts = list(map(with_places, parts, rows(places(host, name))))
    decoded = [codec.decode(part, how) for part in parts]
    if are_targets and host._layout(name).missing is not None:
        return list(map(_none_unless, decoded, rows(host.mask(name))))
    return decoded


def _none_unless(decoded: Any, present: Any) -> Any:
    if isinstance(decoded, list):
        return list(map(_none_unless, decoded, present))
    return decoded if present else None
