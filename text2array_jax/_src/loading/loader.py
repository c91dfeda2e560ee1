"""The DataLoader: few shapes, exact resume, equal shards."""

import contextlib
import functools
import itertools
import json
import weakref
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, final

import attrs
import jax
import numpy as np

from text2array_jax._src.core.checks import check_int
from text2array_jax._src.core.pad import Pad
from text2array_jax._src.core.samples import Array, Sample
from text2array_jax._src.data.dataset import Dataset, table_of
from text2array_jax._src.loading.feed import Feed, Options
from text2array_jax._src.loading.prefetch import prefetched
from text2array_jax._src.loading.report import Report, report
from text2array_jax._src.loading.results import collect
from text2array_jax._src.loading.state import Loop, Position, Shapes, identity, saved_place
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.assemble import Frame
from text2array_jax._src.padding.batch import MAX_BYTES
from text2array_jax._src.padding.device import Placement, device_from_state, device_to_state
from text2array_jax._src.plans.epochs import Steps


@final
class DataLoader:
    """Batches of a Dataset on a device, in few shapes, that resume exactly.

    A batch is a function of the seed, the epoch and the step. Each loop over the loader runs
    epoch :attr:`epoch`, which advances when its last batch is handed out.

    Args:
        data: A :class:`Dataset`, or samples that are turned into one.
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
        prefetch: How many batches a thread moves to the device ahead of time.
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
        data: Iterable[Sample],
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
        table = table_of(data)
        if table.size >= 2**31:
            raise ValueError("a DataLoader takes under 2**31 samples: give it a slice of the data")
        self._feed = Feed(table, options, placement)
        self._position = Position()
        if self._feed.plan.boxes is not None:
            for rows, box in self._sizes(short=False):
                self._feed.check_size(rows, box)

    def __len__(self) -> int:
        return self._feed.plan.length(self._options.drop_last)

    def __repr__(self) -> str:
        data = Dataset(self._feed.table)
        return f"DataLoader({data!r}, {len(self):,} batches, epoch {self.epoch})"

    @property
    def epoch(self) -> int:
        """The epoch that the next loop runs."""
        return self._position.place.epoch

    def __iter__(self) -> Iterator[Arrays]:
        return self.iter_epoch(self.epoch)

    def iter_epoch(self, epoch: int) -> Iterator[Arrays]:
        """The batches of ``epoch``, from step 0 or from the step that was restored for it."""
        loop = self._position.start(check_int("epoch", epoch, 0))
        steps = self._steps(loop.epoch).at(slice(loop.place.step, None))
        batches = self._feed.batches(steps)
        if self._options.device is False:
            ready = prefetched((batch for batch, _ in batches), 0)
        else:
            moved = itertools.starmap(self._feed.placement.mover(), batches)
            ready = prefetched(moved, self._options.prefetch)
        iterator = self._hand_out(ready, loop)
        weakref.finalize(iterator, self._position.abandon, loop)
        return iterator

    def _hand_out(self, batches: Generator[Arrays, None, None], loop: Loop) -> Iterator[Arrays]:
        length = len(self)
        with contextlib.closing(batches):
            for batch in batches:
                self._position.advance(loop, length)
                if loop.place.epoch > loop.epoch:
                    batches.close()
                yield batch
        self._position.finish(loop)

    def _steps(self, epoch: int) -> Steps:
        seed = self._options.seed if self._options.shuffle else None
        return self._feed.plan.epoch(seed, epoch, self._options.drop_last)

    def peek(self) -> Arrays:
        """The first batch that the next loop will give, as for initialising a model."""
        if not len(self):
            raise ValueError("the loader has no batches: give it more samples, or no drop_last")
        step = self._position.first_step(self.epoch)
        steps = self._steps(self.epoch).at(slice(step, step + 1))
        return self._feed.placement.put(*next(self._feed.batches(steps)))

    def collect(
        self, fn: Callable[[Arrays], Any], *, like: str | None = None, unpack: bool = False
    ) -> list[Any]:
        """Run ``fn`` on every batch, and give one result per sample in the data's order.

        ``fn`` returns an array or a list with one entry per row, or a tuple or dict of these.
        Each row comes back as NumPy, cut to the lengths of the field ``like`` on all axes that
        both have. Nothing is shuffled or dropped, and the loader's state does not change.

        With ``unpack``, result ``i`` is for sample ``i`` of the Dataset that :func:`pack` or
        :func:`windows` was given, or None if no row holds it. Its parts are joined, and where
        windows overlap, an entry comes from the window in which it is most central.
        """
        return collect(self._feed, fn, like, unpack)

    def _sizes(self, short: bool) -> list[tuple[int, Array]]:
        """The rows and widths of full batches and, with ``short``, of the short ones too."""
        feed, plan = self._feed, self._feed.plan
        if plan.boxes is None:
            steps = self._steps(self.epoch)
            boxes, counts, full = plan.widths(steps), steps.counts, steps.rows
        else:
            boxes = plan.boxes
            members, full = (np.resize(own, len(boxes)) for own in plan.bucket_sizes())
            counts = full
            if short:
                left = members % full * (not self._options.drop_last)
                counts = np.concatenate([np.where(members >= full, full, 0), left])
                boxes, full = np.vstack([boxes, boxes]), np.tile(full, 2)
        rows = feed.global_rows(counts if short else full, full) // feed.hosts
        distinct = dict.fromkeys(map(tuple, np.column_stack([rows, boxes])[counts > 0].tolist()))
        return [(size, np.array(box, np.int64)) for size, *box in distinct]

    @property
    def shapes(self) -> list[dict[str, tuple[int, ...]]]:
        """The shapes of full batches, each a dict from field to array shape.

        With ``max_shapes=None``, those of the current epoch.
        """
        planned = [self._feed.shape(rows, box) for rows, box in self._sizes(short=False)]
        shapes = Shapes({tuple(shape.values()): shape for shape in planned}.values())
        shapes.with_repeats = planned  # boxes may differ in their word starts alone
        return shapes

    def abstract_batches(self) -> list[Arrays]:
        """A batch of ``jax.ShapeDtypeStruct`` for each shape, short ones included.

        ``jax.jit(step).lower(params, batch).compile()`` then compiles before training starts.
        """
        placement = self._feed.placement

        def abstract(leaf: Array) -> jax.ShapeDtypeStruct:
            dtype, sharding = placement.dtype(leaf.dtype), placement.for_rank(leaf.ndim)
            return jax.ShapeDtypeStruct(leaf.shape, dtype, sharding=sharding)  # type: ignore[no-untyped-call]

        sizes = {tuple(self._feed.shape(*own).values()): own for own in self._sizes(short=True)}
        return [
            jax.tree.map(abstract, *self._feed.padded(Frame(np.arange(0), [0], [rows]), box[None]))
            for rows, box in sizes.values()
        ]

    def report(self) -> Report:
        """The shapes, the share of real cells and what is cut or dropped in the current epoch."""
        return report(self._feed, self._steps(self.epoch))

    @functools.cached_property
    def _identity(self) -> dict[str, Any]:
        return identity(self._feed)

    def state_dict(self) -> dict[str, Any]:
        """A small JSON-able record of the batches handed out so far, the same on every host."""
        epoch, step = self._position.place
        return {"epoch": epoch, "step": step, **json.loads(json.dumps(self._identity))}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop continue from ``state``. One of other data or settings is refused."""
        self._position.restore(saved_place(state, self._identity, self._options.shapes, len(self)))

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
        return {"data": Dataset(self._feed.table), "options": options, "state": self.state_dict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        options = state["options"] | {"device": device_from_state(state["options"]["device"])}
        DataLoader.__init__(self, state["data"], **options)
        self.load_state_dict(state["state"])
