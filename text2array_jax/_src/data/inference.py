"""Finding the fields that share an axis though nobody said so."""

from typing import Any, NamedTuple

import numpy as np

from text2array_jax._src.core.ragged import Column
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.table import AllFields, Hidden


class InStep(NamedTuple):
    """Fields whose first axes have the same ``lengths``."""

    names: list[Any]
    lengths: Array


def infer_shared_axes(fields: AllFields[Column], rows: Array | None = None) -> list[InStep]:
    """The sequences, in groups that are equally long in every sample, or in each of ``rows``.

    A list of positions is never in step with what it points into, however long it happens to be.
    """
    groups: list[InStep] = []
    for name, field in fields.items():
        if field.is_sequence:
            lengths = field.values.lengths(rows)
            equal = (group for group in groups if np.array_equal(group.lengths, lengths))
            if (group := next(equal, None)) is None:
                groups.append(group := InStep([], lengths))
            group.names.append(name)

    lists = {name for name, field in fields.items() if field.axis.repeats}
    targets = {fields[name].points_into for name in lists}
    for names, lengths in list(groups):
        is_target = any((n.of if isinstance(n, Hidden) else n) in targets for n in names)
        if is_target and lists.intersection(names):
            groups.append(InStep([name for name in names if name in lists], lengths))
            names[:] = [name for name in names if name not in lists]
    return [group for group in groups if group.names]
