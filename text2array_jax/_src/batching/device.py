"""Moving batches to a device, or to the devices of a Sharding."""

import math
from collections.abc import Callable
from typing import Any, final

import attrs
import jax
import jax.experimental
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec, Sharding

from text2array_jax._src.batching.arrays import Arrays
from text2array_jax._src.core.dtypes import cast, is_text
from text2array_jax._src.core.samples import Array

# Both had another name in older releases of JAX.
_enable_x64 = vars(jax if hasattr(jax, "enable_x64") else jax.experimental)["enable_x64"]
_on_device: Callable[[Any], Sharding] = (
    getattr(jax.sharding, "make_single_device_sharding", None) or jax.sharding.SingleDeviceSharding
)


def _check(_: Any, __: Any, device: Any) -> None:
    single = isinstance(device, Sharding) and len(device.device_set) == 1
    if not single and not isinstance(device, bool | jax.Device | NamedSharding):
        raise TypeError(
            f"device must be True, False, a jax.Device or a NamedSharding (got {device!r})"
        )


@final
@attrs.frozen
class Placement:
    """Where batches go: the ``device`` argument of ``to_array`` and ``DataLoader``."""

    device: Any = attrs.field(validator=_check)

    @property
    def sharded(self) -> bool:
        """Whether batches are laid over a mesh."""
        return isinstance(self.device, NamedSharding)

    @property
    def spans_processes(self) -> bool:
        """Whether other processes hold a part of each batch."""
        return self.sharded and not self.device.is_fully_addressable

    def parts(self, axis: int = 0) -> int:
        """How many ways an axis is split."""
        names = (*self.device.spec, *[None] * (axis + 1))[axis] if self.sharded else None
        names = (names,) if isinstance(names, str) else names or ()
        return math.prod(self.device.mesh.shape[name] for name in names)

    def for_rank(self, rank: int) -> Sharding | None:
        """The sharding of a leaf with ``rank`` axes; None on the host and the default device."""
        if self.sharded:
            spec = PartitionSpec(*tuple(self.device.spec)[:rank])  # type: ignore[no-untyped-call]
            return NamedSharding(self.device.mesh, spec, memory_kind=self.device.memory_kind)
        if isinstance(self.device, bool):
            return None
        return self.device if isinstance(self.device, Sharding) else _on_device(self.device)

    def own_rows(self, rows: int) -> Array:
        """Which of a global batch's ``rows`` the devices of this process hold."""
        sharding = self.for_rank(1)
        assert sharding is not None
        held = np.zeros(rows, bool)
        for index in sharding.addressable_devices_indices_map((rows,)).values():
            held[index] = True
        return np.flatnonzero(held)

    def dtype(self, dtype: Any) -> Any:
        """What ``dtype`` becomes here."""
        return dtype if self.device is False else jax.dtypes.canonicalize_dtype(dtype)

    def mover(self) -> Callable[[Arrays, int | None], Arrays]:
        """A function, safe for any thread, that applies the calling thread's JAX settings.

        It takes a batch and, if that holds only this process's rows, the global row count.
        """
        default, x64 = jax.config.jax_default_device, jax.config.jax_enable_x64  # type: ignore[attr-defined]

        def move(batch: Arrays, rows: int | None = None) -> Arrays:
            with jax.default_device(default), _enable_x64(x64):
                return self.put(batch, rows)

        return move

    def put(self, batch: Arrays, rows: int | None = None) -> Arrays:
        """``batch`` on the device, in one transfer. Strings stay behind, under their names."""
        if self.device is False or not batch:
            return batch
        names = [name for name, array in batch.items() if not is_text(array)]
        leaves = [*(self._narrowed(batch, name) for name in names), *batch._extras]
        if not self.sharded:
            moved = jax.device_put(leaves, None if self.device is True else self.device)
        else:
            for name, array in batch.items():
                widths = array.shape[1:] if name in names else ()
                self._check_divisible(name, (rows or len(batch.index), *widths))
            shardings: list[Any] = [self.for_rank(leaf.ndim) for leaf in leaves]
            if self.spans_processes:
                shapes = [(rows or len(leaf), *leaf.shape[1:]) for leaf in leaves]
                moved = list(map(jax.make_array_from_process_local_data, shardings, leaves, shapes))
            else:
                moved = jax.device_put(leaves, shardings)
        out = batch.copy()
        dict.update(out, zip(names, moved, strict=False))
        out._extras = tuple(moved[len(names) :])
        return out

    def _narrowed(self, batch: Arrays, name: str) -> Array:
        array = batch[name]
        narrow, lost = cast(array, self.dtype(array.dtype))
        if lost is not None:
            sample = batch.index[np.unravel_index(lost, array.shape)[0]]
            raise OverflowError(
                f"field '{name}' of sample {sample} holds {array.flat[lost]}, which {narrow.dtype} "
                "on the device cannot hold: enable jax_enable_x64, or keep it on the host"
            )
        return narrow

    def _check_divisible(self, name: str, shape: tuple[int, ...]) -> None:
        for axis, size in enumerate(shape):
            if size % (parts := self.parts(axis)):
                fix = f"Pad(multiple_of={parts})" if axis else f"rows={size + -size % parts}"
                raise ValueError(
                    f"field '{name}' has shape {shape}, but the sharding splits axis {axis} "
                    f"{parts} ways: pass {fix}"
                )
