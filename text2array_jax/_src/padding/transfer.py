"""Moving many arrays to one device at little cost for each.

``device_put`` runs much Python for every array. Two other ways are about three times as fast: a
jitted function, which takes all arrays in one call but copies them, and compiles once for each
combination of shapes; and the call of jaxlib that ``device_put`` itself ends in.
"""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.core
import numpy as np

from text2array_jax._src.core.samples import Array

#: A larger array takes longer to copy than to put, which on a CPU shares its memory.
_SMALL_BYTES = 1 << 16

#: The sharding of one device. It had another name in older releases of JAX.
on_one_device: Callable[[Any], jax.sharding.Sharding] = functools.cache(
    getattr(jax.sharding, "make_single_device_sharding", None) or jax.sharding.SingleDeviceSharding
)
_abstract = functools.lru_cache(4096)(jax.core.ShapedArray)


def has_no_mesh() -> bool:
    """Whether new arrays go to the default device, as they do with no mesh set."""
    return bool(jax.sharding.get_abstract_mesh().empty)


def put(arrays: list[Array], device: Any) -> list[Any]:
    """``jax.device_put(arrays, device)``, for one device or None, with no mesh set."""
    if (jaxlib_put := _jaxlib_put()) is None:
        return list(jax.device_put(arrays, device))
    target = device or jax.config.jax_default_device  # type: ignore[attr-defined]
    target = target if isinstance(target, jax.Device) else jax.local_devices(backend=target)[0]
    sharding, commit = on_one_device(target), device is not None
    with jax.transfer_guard_host_to_device("allow"):  # the guard is against implicit transfers
        return [
            jaxlib_put(_abstract(x.shape, x.dtype), sharding, [x], [target], commit) for x in arrays
        ]


@functools.cache
def _jaxlib_put() -> Callable[..., Any] | None:
    """JAX does not promise to keep this function, so it is used only if a trial succeeds."""
    trial, device = np.arange(2, dtype=np.int32), jax.local_devices()[0]
    try:
        function = importlib.import_module("jaxlib.xla_client").batched_device_put
        with jax.transfer_guard("allow"):
            moved = function(
                _abstract((2,), trial.dtype), on_one_device(device), [trial], [device], False
            )
            return function if moved.tolist() == [0, 1] and not moved.committed else None
    except Exception:
        return None


def receive_batch(leaves: list[Any]) -> list[Any]:
    """The identity, under the name that JAX shows when it logs compilations."""
    return leaves


def jitted_put(batches: Sequence[list[Array]], device: Any) -> list[list[Any]]:
    """:func:`put` for each of ``batches``, with its small leaves moved by ``jit``."""
    identity = _identity(device and on_one_device(device))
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
    moved = iter(put(large, device))
    return [[next(moved) if x is None else x for x in leaves] for leaves in small]


@functools.cache
def _identity(sharding: Any) -> Any:
    return jax.jit(receive_batch, donate_argnums=0, out_shardings=sharding)
