"""Moving batches to a device, or to the devices of a Sharding."""

import math
import threading
import warnings
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple, final

import attrs
import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, Sharding

from text2array_jax._src.core.dtypes import cast, is_text
from text2array_jax._src.core.samples import Array
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.transfer import has_no_mesh, jitted_put, on_one_device, put

# It had another name in older releases of JAX.
_set_mesh = getattr(jax, "set_mesh", None) or vars(jax.sharding)["use_mesh"]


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
        return on_one_device(devices.item()).with_memory_kind(state["memory_kind"])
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


class Parcel(NamedTuple):
    """A batch on the host that is ready to be moved."""

    batch: Arrays
    #: The fields that are not strings; and their arrays, followed by the batch's other leaves.
    names: list[str]
    leaves: list[Array]
    #: The rows on all processes together.
    rows: int

    def opened(self, moved: Sequence[jax.Array]) -> Arrays:
        """The batch, with the ``moved`` leaves in place of those on the host."""
        placed = self.batch.copy()
        dict.update(placed, zip(self.names, moved, strict=False))
        placed._extras = tuple(moved[len(self.names) :])
        return placed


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
    def is_one_device(self) -> bool:
        """Whether batches go to the default device, or to one that was named."""
        return self.device is True or isinstance(self.device, jax.Device)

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
        return self.device if isinstance(self.device, Sharding) else on_one_device(self.device)

    def local_rows(self, rows: int) -> Array:
        """Which of a global batch's ``rows`` the devices of this process hold."""
        sharding = self.for_rank(1)
        assert sharding is not None
        held = np.zeros(rows, bool)
        for index in sharding.addressable_devices_indices_map((rows,)).values():
            held[index] = True
        return np.flatnonzero(held)

    def dtype(self, dtype: Any) -> Any:
        """What ``dtype`` becomes here."""
        if self.device is False:
            return dtype
        # A compiled function would take the bytes of another order for its own.
        return jax.dtypes.canonicalize_dtype(dtype if dtype.isnative else dtype.newbyteorder())

    def put(self, batch: Arrays, rows: int | None = None) -> Arrays:
        """``batch`` on the device, in one transfer. Strings stay behind, under their names.

        Without ``rows``, the global row count, it is the whole batch on every process.
        """
        if self.device is False or not batch:
            return batch
        if rows is None and self.spans_processes:
            _check_same_everywhere(batch, self.device.mesh)
        return self.send([self.parcel(batch, rows)])[0]

    def parcel(self, batch: Arrays, rows: int | None) -> Parcel:
        """``batch``, narrowed and checked for :meth:`send`."""
        names = [name for name, array in batch.items() if not is_text(array)]
        leaves = [*(self._narrowed(batch, name) for name in names), *batch._extras]
        rows = rows or batch.index.shape[self.stacked]
        for name, array in batch.items() if self.sharded else ():
            widths = array.shape[self.stacked + 1 :] if name in names else ()
            self._check_divisible(name, (rows, *widths))
        return Parcel(batch, names, leaves, rows)

    def send(self, parcels: Sequence[Parcel], few_shapes: bool = False) -> list[Arrays]:
        """The batches on the device. With ``few_shapes``, it may compile once for each shape."""
        leaves = [parcel.leaves for parcel in parcels]
        device = None if self.device is True else self.device
        if self.spans_processes:
            moved = [[self._from_local_rows(x, p.rows) for x in p.leaves] for p in parcels]
        elif self.sharded:
            moved = jax.device_put(leaves, [[self.for_rank(x.ndim) for x in xs] for xs in leaves])
        elif isinstance(self.device, Sharding) or not has_no_mesh():
            moved = jax.device_put(leaves, device)
        else:
            moved = jitted_put(leaves, device) if few_shapes else [put(xs, device) for xs in leaves]
        return list(map(Parcel.opened, parcels, moved))

    def _from_local_rows(self, leaf: Array, rows: int) -> Any:
        sharding, axis = self.for_rank(leaf.ndim), int(self.stacked)
        shape = (*leaf.shape[:axis], rows, *leaf.shape[axis + 1 :])
        return jax.make_array_from_process_local_data(sharding, leaf, shape)  # type: ignore[no-untyped-call]

    def _narrowed(self, batch: Arrays, name: str) -> Array:
        array: Array = batch[name]
        if array.itemsize < 8 and array.dtype.isnative:  # JAX narrows only 64-bit values
            return array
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
