"""Moving batches to a device, or to the devices of a Sharding."""

import math
import threading
import warnings
import zlib
from collections.abc import Callable
from typing import Any, final

import attrs
import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, Sharding

from text2array_jax._src.core.dtypes import cast, is_text
from text2array_jax._src.core.samples import Array
from text2array_jax._src.kernels.modes import enable_x64
from text2array_jax._src.padding.arrays import Arrays

# These had other names in older releases of JAX.
_set_mesh = getattr(jax, "set_mesh", None) or vars(jax.sharding)["use_mesh"]
_on_device: Callable[[Any], Sharding] = (
    getattr(jax.sharding, "make_single_device_sharding", None) or jax.sharding.SingleDeviceSharding
)


def _named_sharding(mesh: Any, spec: Any, memory_kind: str | None = None) -> NamedSharding:
    return NamedSharding(mesh, jax.sharding.PartitionSpec(*spec), memory_kind=memory_kind)  # type: ignore[no-untyped-call]


def _check_device(_: Any, __: Any, device: Any) -> None:
    single = isinstance(device, Sharding) and len(device.device_set) == 1
    if not single and not isinstance(device, bool | jax.Device | NamedSharding):
        raise TypeError(
            f"device must be True, False, a jax.Device or a NamedSharding (got {device!r})"
        )


def device_to_state(device: Any) -> Any:
    """A ``device`` argument as plain values, which can be pickled."""
    if isinstance(device, bool):
        return device
    if not isinstance(device, Sharding):
        return {"platform": device.platform, "ids": device.id}
    state = device_to_state(next(iter(device.device_set))) | {"memory_kind": device.memory_kind}
    if isinstance(device, NamedSharding):
        mesh: Any = device.mesh
        axes = dict(zip(mesh.axis_names, (kind.name for kind in mesh.axis_types), strict=True))
        state |= {"ids": mesh.device_ids.tolist(), "axes": axes, "spec": tuple(device.spec)}
    return state


def device_from_state(state: Any) -> Any:
    """The device or sharding of :func:`device_to_state`, among those that this process sees."""
    if isinstance(state, bool):
        return state
    listed = jax.devices if "axes" in state else jax.local_devices
    try:
        by_id = {device.id: device for device in listed(backend=state["platform"])}
        devices = np.vectorize(by_id.__getitem__, [object])(state["ids"])
    except (KeyError, RuntimeError) as error:
        raise ValueError(
            f"device needs the {state['platform']} device ids {state['ids']}, but this process has "
            f"{listed()}: load it where they exist, or make it again with another device"
        ) from error
    if "axes" in state:
        kinds = tuple(AxisType[kind] for kind in state["axes"].values())
        mesh = Mesh(devices, tuple(state["axes"]), axis_types=kinds)
        return _named_sharding(mesh, state["spec"], state["memory_kind"])
    if "memory_kind" in state:
        return _on_device(devices.item()).with_memory_kind(state["memory_kind"])
    return devices.item()


def _check_same_everywhere(batch: Arrays, mesh: Mesh) -> None:
    """Compare a checksum of ``batch`` among the processes of ``mesh``, which must all call this."""
    rule = (
        "device spans processes, and each keeps only the rows of its own devices: give all of "
        "them the same samples, or use a DataLoader"
    )
    # Collectives from two threads could run in a different order on each process, and hang.
    if threading.current_thread() is not threading.main_thread():
        return warnings.warn(f"{rule} (only the main thread can check this)", stacklevel=1)
    checksum = sum(zlib.crc32(b"%a%b" % (x.shape, x.tobytes())) for x in jax.tree.leaves(batch))
    shard, each = np.array([checksum % 2**31], np.int32), _named_sharding(mesh, [mesh.axis_names])
    with _set_mesh(mesh):
        sums = jax.make_array_from_callback((mesh.size,), each, lambda _: shard)
        sums = jax.device_get(jax.device_put(sums, _named_sharding(mesh, [])))
    if np.ptp(sums):
        raise ValueError(f"the samples differ between processes, but {rule}")


@final
@attrs.frozen
class Placement:
    """Where batches go: the ``device`` argument of ``to_array`` and ``DataLoader``."""

    device: Any = attrs.field(validator=_check_device)
    #: Whether each leaf holds several batches, on a first axis that is not sharded.
    stacked: bool = False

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
            spec = (None, *self.device.spec) if self.stacked else tuple(self.device.spec)
            return _named_sharding(self.device.mesh, spec[:rank], self.device.memory_kind)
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
            with jax.default_device(default), enable_x64(x64):
                return self.put(batch, rows)

        return move

    def put(self, batch: Arrays, rows: int | None = None) -> Arrays:
        """``batch`` on the device, in one transfer. Strings stay behind, under their names.

        Without ``rows``, the global row count, it is the whole batch on every process.
        """
        if self.device is False or not batch:
            return batch
        if rows is None and self.spans_processes:
            _check_same_everywhere(batch, self.device.mesh)
        names = [name for name, array in batch.items() if not is_text(array)]
        leaves = [*(self._narrowed(batch, name) for name in names), *batch._extras]
        if not self.sharded:
            moved = jax.device_put(leaves, None if self.device is True else self.device)
        else:
            row_axis = int(self.stacked)
            rows = rows or batch.index.shape[row_axis]
            for name, array in batch.items():
                widths = array.shape[row_axis + 1 :] if name in names else ()
                self._check_divisible(name, (rows, *widths))
            shardings: list[Any] = [self.for_rank(leaf.ndim) for leaf in leaves]
            if self.spans_processes:
                shapes = [(*x.shape[:row_axis], rows, *x.shape[row_axis + 1 :]) for x in leaves]
                moved = list(map(jax.make_array_from_process_local_data, shardings, leaves, shapes))
            else:
                moved = jax.device_put(leaves, shardings)
        placed = batch.copy()
        dict.update(placed, zip(names, moved, strict=False))
        placed._extras = tuple(moved[len(names) :])
        return placed

    def _narrowed(self, batch: Arrays, name: str) -> Array:
        array = batch[name]
        narrow, lost = cast(array, self.dtype(array.dtype))
        if lost is not None:
            sample = batch.index[np.unravel_index(lost, array.shape)[: batch.index.ndim]]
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
