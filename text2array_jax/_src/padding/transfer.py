"""Moving many arrays to one device at little cost for each.

``device_put`` runs Python for every array. A jitted function takes NumPy arrays in C++, several
times as fast, but it copies them, and compiles once for each combination of shapes.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax

from text2array_jax._src.core.samples import Array

#: A larger array takes longer to copy than to ``device_put``, which on a CPU shares its memory.
_SMALL_BYTES = 1 << 16


def receive_batch(leaves: list[Any]) -> list[Any]:
    """The identity, under the name that JAX shows when it logs compilations."""
    return leaves


def can_jit() -> bool:
    """Whether ``jit`` puts its results on the default device, as it does with no mesh set."""
    return bool(jax.sharding.get_abstract_mesh().empty)


def jitted_put(batches: Sequence[list[Array]], sharding: Any) -> list[list[Any]]:
    """``jax.device_put(batches, sharding)``, with each batch's small leaves moved by ``jit``."""
    identity = _identity(sharding)
    # The user's debugging settings are meant for their own functions, not for a transfer.
    with (
        jax.disable_jit(False),
        jax.no_tracing(False),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.transfer_guard_host_to_device("allow"),
    ):
        small = [
            identity([x if x.nbytes <= _SMALL_BYTES else None for x in leaves])
            for leaves in batches
        ]
    large = [x for leaves in batches for x in leaves if x.nbytes > _SMALL_BYTES]
    moved = iter(jax.device_put(large, sharding))
    return [[next(moved) if x is None else x for x in leaves] for leaves in small]


@functools.cache
def _identity(sharding: Any) -> Any:
    return jax.jit(receive_batch, donate_argnums=0, out_shardings=sharding)
