"""The DataLoader: few shapes, exact resume, equal shards."""

import contextlib
import json
import weakref
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, final

import attrs
import jax

from text2array_jax._src.core.checks import check_int, check_optional_int
from text2array_jax._src.core.pad import Pad
from text2array_jax._src.core.samples import Array, Sample
from text2array_jax._src.loading.feed import Feed, Options
from text2array_jax._src.loading.moving import compiles_transfer, on_device
from text2array_jax._src.loading.report import Report, report
from text2array_jax._src.loading.results import Like, collect
from text2array_jax._src.loading.schedule import Schedule
from text2array_jax._src.loading.state import Loop, Position
from text2array_jax._src.loading.steps import checked_schedule, take_steps
from text2array_jax._src.loading.supply import supply_of
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.batch import MAX_BYTES
from text2array_jax._src.padding.device import Placement, device_from_state, device_to_state
from text2array_jax._src.padding.shapes import Shapes


@final
class DataLoader:
    """Batches of a Dataset on a device, in few shapes, that resume exactly.

    A batch is a function of the seed, the epoch and the step. Each loop over the loader runs
    epoch :attr:`epoch`, which advances when its last batch is handed out.

    Args:
        data: A :class:`Dataset`, or samples that are turned into one. Or a function from an
            epoch to its data, called once when that epoch is first needed. Later epochs reuse the
            shapes of epoch 0.
        batch_size: Samples in a batch, over all hosts.
        max_tokens: Instead of ``batch_size``: the most that rows x padded length of the first
            ``bucket_by`` field may be.
        shuffle: Change the members and the order of batches in each epoch.
        seed: Decides those orders.
        bucket_by: The field or fields whose sizes group the samples.
        max_shapes: The most shapes that full batches take. None pads each to its own maximum.
        drop_last: Drop short batches.
        pad_last: Give short batches filler rows, on which ``valid`` is False.
        pad: A :class:`Pad` for each field by name. Fields of equal length in every sample take
            each other's first axis and side, unless they set their own.
        shard: ``(index, count)`` gives one host its rows of each batch.
        device: As for :meth:`Batch.to_array`. A ``NamedSharding`` may span processes.
        prefetch: How many transfers to the device a thread makes ahead of time. Each moves a
            batch, or several small ones.
        shapes: Another loader's :attr:`shapes`, to use instead of ``max_shapes``.
        max_bytes: The largest array to allow.

    Example:
        >>> samples = [{"ws": [7] * n} for n in (1, 9, 2, 8)]
        >>> loader = t2a.DataLoader(samples, 2, bucket_by="ws", max_shapes=2)
        >>> [(batch["ws"].shape, batch.index.tolist()) for batch in loader]
        [((2, 2), [0, 2]), ((2, 9), [1, 3])]
    """

    def __init__(
        self,
        data: Iterable[Sample] | Callable[[int], Iterable[Sample]],
        batch_size: int | None = None,
        *,
        max_tokens: int | None = None,
        shuffle: bool = False,
        seed: int = 0,
        bucket_by: str | Sequence[str] | None = None,
        max_shapes: int | None = 8,
        drop_last: bool = False,
        pad_last: bool = False,
        pad: Mapping[str, Pad] | None = None,
        shard: tuple[int, int] | None = None,
        device: Any = True,
        prefetch: int = 2,
        shapes: Sequence[Mapping[str, Sequence[int]]] | None = None,
        max_bytes: int = MAX_BYTES,
    ) -> None:
        given = locals()
        self._options = options = Options(**{n: given[n] for n in attrs.fields_dict(Options)})
        placement = Placement(device)
        if shard is not None and placement.spans_processes:
            raise ValueError("a Sharding that spans processes shards by itself: leave shard out")
        self._supply = supply_of(data, options, placement)
        self._position = Position()

    @property
    def _schedule(self) -> Schedule:
        return self._supply.schedule(self.epoch)

    @property
    def _feed(self) -> Feed:
        return self._schedule.feed

    def __len__(self) -> int:
        return self._schedule.length

    def __repr__(self) -> str:
        return f"DataLoader({self._supply.describe()}, epoch {self.epoch})"

    @property
    def epoch(self) -> int:
        """The epoch that the next loop runs."""
        return self._position.place.epoch

    def __iter__(self) -> Iterator[Arrays]:
        return self.iter_epoch(self.epoch)

    def iter_epoch(self, epoch: int) -> Iterator[Arrays]:
        """The batches of ``epoch``, from step 0 or from the step that was restored for it."""
        epoch = check_int("epoch", epoch, 0)
        schedule = self._supply.schedule(epoch)
        loop = self._position.start(epoch)
        steps = schedule.steps(epoch).at(slice(loop.place.step, None))
        ready = on_device(schedule.feed.batches(steps), schedule.feed)
        iterator = self._hand_out(ready, loop, schedule.length)
        weakref.finalize(iterator, self._position.abandon, loop)
        return iterator

    def _hand_out(
        self, batches: Generator[Arrays, None, None], loop: Loop, length: int
    ) -> Iterator[Arrays]:
        with contextlib.closing(batches):
            for batch in batches:
                self._position.advance(loop, length)
                if loop.place.epoch > loop.epoch:
                    batches.close()
                yield batch
        self._position.finish(loop)

    def steps(self, count: int | None = None, *, stack: int | None = None) -> Iterator[Arrays]:
        """Go on from the place in :meth:`state_dict`, across epochs, for ``count`` items.

        With no ``count`` it never ends. The next call, or loop, continues where this one stops.

        With ``stack=k``, an item is ``k`` batches, moved in one transfer: each array has a new,
        unsharded first axis, for ``jax.lax.scan``. That needs a loader of one shape.
        """
        count, stack = check_optional_int("count", count, 0), check_optional_int("stack", stack)
        if count != 0:
            checked_schedule(self._supply, self.epoch, stack)  # to fail here, not in the loop
        return take_steps(self._supply, self._position, count, stack)

    def peek(self) -> Arrays:
        """The first batch that the next loop will give, as for initialising a model."""
        if not len(self):
            raise ValueError("the loader has no batches: give it more samples, or no drop_last")
        step = self._position.first_step(self.epoch)
        steps = self._schedule.steps(self.epoch).at(slice(step, step + 1))
        return self._feed.placement.put(*next(self._feed.batches(steps)))

    def collect(
        self, fn: Callable[[Arrays], Any], *, like: Like = None, unpack: bool = False
    ) -> list[Any]:
        """Run ``fn`` on every batch, and give one result per sample in the data's order.

        ``fn`` returns an array or a list with one entry per row, or a tuple or dict of these.
        Each row comes back as NumPy, cut to the lengths of the field ``like`` on all axes that
        both have. With ``like={"slots": "words"}``, each output that it names follows its field,
        and the others stay whole. Nothing is shuffled or dropped, and the state does not change.

        With ``unpack``, result ``i`` is for sample ``i`` of the Dataset that :func:`pack` or
        :func:`windows` was given, or None if no row holds it. Its parts are joined, and where
        windows overlap, an entry comes from the window in which it is most central.
        """
        return collect(self._feed, fn, like, unpack)

    @property
    def shapes(self) -> list[dict[str, tuple[int, ...]]]:
        """The shapes of full batches, each a dict from field to array shape.

        With ``max_shapes=None``, those of the current epoch.
        """
        sizes = self._schedule.sizes(self.epoch, short=False)
        planned = [self._feed.shape(rows, box) for rows, box in sizes]
        leaders = self._feed.leaders
        shapes = Shapes({tuple(shape.values()): shape for shape in planned}.values(), leaders)
        shapes.with_repeats = planned  # boxes may differ in their word starts alone
        return shapes

    def abstract_batches(self) -> list[Arrays]:
        """A batch of ``jax.ShapeDtypeStruct`` for each shape, short ones included.

        ``jax.jit(step).lower(params, batch).compile()`` then compiles before training starts.
        If the loader compiles its transfer to the device, this call does that too.
        """
        feed, placement = self._feed, self._feed.placement

        def abstract(leaf: Array) -> jax.ShapeDtypeStruct:
            dtype, sharding = placement.dtype(leaf.dtype), placement.for_rank(leaf.ndim)
            return jax.ShapeDtypeStruct(leaf.shape, dtype, sharding=sharding)  # type: ignore[no-untyped-call]

        planned = self._schedule.sizes(self.epoch, short=True)
        sizes = {tuple(feed.shape(*size).values()): size for size in planned}
        if compiles_transfer(feed):
            for _ in on_device(((feed.blank(rows, box), rows) for rows, box in planned), feed):
                pass
        return [jax.tree.map(abstract, feed.blank(rows, box)) for rows, box in sizes.values()]

    def report(self) -> Report:
        """The shapes, the share of real cells and what is cut or dropped in the current epoch."""
        return report(self._feed, self._schedule.steps(self.epoch))

    def state_dict(self) -> dict[str, Any]:
        """A small JSON-able record of the batches handed out so far, the same on every host."""
        epoch, step = self._position.place
        identity = json.loads(json.dumps(self._supply.identity(epoch)))
        return {"epoch": epoch, "step": step, **identity}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop continue from ``state``. One of other data or settings is refused."""
        self._position.restore(self._supply.resume(state))

    async def save(self, directory: Any) -> Awaitable[None]:
        """For Orbax, whose ``save_checkpointables`` calls it."""
        text = json.dumps(self.state_dict())

        async def write() -> None:
            folder = await directory.await_creation()
            if jax.process_index() == 0:
                (folder / "state.json").write_text(text)

        return write()

    async def load(self, directory: Any) -> Awaitable[None]:
        """For Orbax, whose ``load_checkpointables`` calls it."""

        async def read() -> None:
            self.load_state_dict(json.loads((directory / "state.json").read_text()))

        return read()

    def __getstate__(self) -> dict[str, Any]:
        options = attrs.asdict(self._options, recurse=False)
        options["device"] = device_to_state(options["device"])
        return {"data": self._supply.data, "options": options, "state": self.state_dict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        options = state["options"] | {"device": device_from_state(state["options"]["device"])}
        DataLoader.__init__(self, state["data"], **options)
        self.load_state_dict(state["state"])
