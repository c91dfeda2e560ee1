"""What a saved loader state says about the run that it belongs to."""

import hashlib
from collections.abc import Mapping
from typing import Any

from text2array_jax._src.core.files import digest
from text2array_jax._src.data.columns import probe_checksum
from text2array_jax._src.data.table import WordStarts
from text2array_jax._src.loading.feed import Feed
from text2array_jax._src.loading.position import Place
from text2array_jax._src.plans.epochs import VERSION


def identity(feed: Feed) -> dict[str, Any]:
    """All that must be the same for a state to resume. Hosts, devices and prefetch may differ.

    The data stands for itself by every sample's size, and by the first values of evenly spaced
    samples, so that a corpus on disk is not read. Saved states hold exactly these keys and sums.
    """
    options, checksum = feed.options, hashlib.sha256()
    for sizes in feed.needs:
        checksum.update(sizes.astype("<i4", copy=False).data)
    pads = {f"{n.of}#starts" if isinstance(n, WordStarts) else n: p for n, p in feed.pads.items()}
    padding = {
        name: [pad.axes, pad.side, None if pad.fill is None else str(pad.fill)]
        for name, pad in sorted(pads.items())
    }
    given = options.shapes and [
        {name: [int(size) for size in shape[1:]] for name, shape in sorted(shapes.items())}
        for shapes in options.shapes
    ]
    return {
        "version": VERSION,
        "samples": feed.table.size,
        "data": probe_checksum({name: own.values for name, own in feed.table.items()}, checksum),
        "batch_size": options.batch_size,
        "max_tokens": options.max_tokens,
        "shuffle": options.shuffle,
        "seed": options.seed,
        "max_shapes": options.max_shapes,
        "drop_last": options.drop_last,
        "bucket_by": list(options.bucket_by),
        "pad": digest(padding)[:16],
        "shapes": digest(given)[:16] if given else None,
    }


def saved_place(state: Any, expected: Mapping[str, Any], length: int) -> Place:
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
    return Place(int(epoch), int(step))
