"""What a saved loader state says about the run that it belongs to."""

import hashlib
from collections.abc import Mapping
from typing import Any

from text2array_jax._src.batching.geometry import Geometry
from text2array_jax._src.batching.options import Options
from text2array_jax._src.core.files import digest
from text2array_jax._src.data.columns import probe_checksum
from text2array_jax._src.plans.epochs import VERSION

_SETTINGS = ("batch_size", "max_tokens", "shuffle", "seed", "max_shapes", "drop_last")


def identity(geometry: Geometry, options: Options) -> dict[str, Any]:
    """All that must be the same for a state to resume. Hosts, devices and prefetch may differ.

    The data stands for itself by every sample's size, and by the first values of evenly spaced
    samples, so that a corpus on disk is not read.
    """
    data, checksum = geometry.data, hashlib.sha256()
    for sizes in geometry.axes:
        checksum.update(sizes.astype("<i4", copy=False).data)
    fields = {name: data._columns[name] for name in data.fields}
    padding = {
        name: [rule.axes, rule.side, None if rule.fill is None else str(rule.fill)]
        for name, rule in sorted(geometry.rules.items())
    }
    given = options.shapes and [
        {name: [int(size) for size in shape[1:]] for name, shape in sorted(shapes.items())}
        for shapes in options.shapes
    ]
    return {
        "version": VERSION,
        "samples": len(data),
        "data": probe_checksum(fields, checksum),
        **{name: getattr(options, name) for name in _SETTINGS},
        "bucket_by": list(options.bucket_by),
        "pad": digest(padding)[:16],
        "shapes": digest(given)[:16] if given else None,
    }


def position(state: Any, expected: Mapping[str, Any], length: int) -> tuple[int, int]:
    """The epoch and step of ``state``, if it is of the run ``expected``."""
    if not isinstance(state, Mapping) or not {"version", "epoch", "step"} <= state.keys():
        raise ValueError(
            f"this is no loader state: pass what state_dict() gave (got {state!r:.80})"
        )
    if state["version"] != VERSION:
        raise ValueError(
            f"the state has plan version {state['version']}, but this release knows only version "
            f"{VERSION}: upgrade text2array_jax"
        )
    differences = [
        f"{name} was {state.get(name)!r} and is {value!r}"
        for name, value in expected.items()
        if state.get(name) != value
    ]
    if differences:
        raise ValueError(
            f"the state is of other data or settings ({'; '.join(differences)}): make the loader "
            "as it was made then, or start anew without the state"
        )
    epoch, step = state["epoch"], state["step"]
    if (
        not all(hasattr(n, "__index__") for n in (epoch, step))
        or epoch < 0
        or not 0 <= step < max(length, 1)
    ):
        raise ValueError(
            f"the state is damaged: epoch {epoch!r}, step {step!r} is no place in epochs of "
            f"{length} batches; load it as state_dict() gave it"
        )
    return int(epoch), int(step)
