"""The DataLoader: few shapes, exact resume, equal shards."""

import json
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, final

import attrs
import jax

from text2array_jax._src.core.checks import check_int, check_optional_int
from text2array_jax._src.core.pad import Pad
from text2array_jax._src.core.samples import Array, Sample
from text2array_jax._src.loading.epochs import EpochRun
from text2array_jax._src.loading.options import MAX_SHAPES, Options
from text2array_jax._src.loading.report import Report, report
from text2array_jax._src.loading.results import Like, collect
from text2array_jax._src.loading.run import Runnable
from text2array_jax._src.loading.supply import supply_of
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.batch import MAX_BYTES
from text2array_jax._src.padding.device import Placement, device_from_state, device_to_state


@final
class DataLoader:
    """Batches of a Dataset on a device, in few shapes, that resume exactly.

    A batch is a function of the seed, the epoch and the step. Each loop over the loader runs
    epoch :attr:`epoch`, which advances when its last batch is handed out.

    Args:
        data: A :class:`Dataset`, or samples that are turned into one. Or a function from an
            epoch to its data, called once when that epoch is first needed. Later epochs reuse the
            shapes of epoch 0. Or a :class:`Stream`, which has no epochs.
        batch_size: Samples in a batch, over all hosts.
        max_tokens: Instead of ``batch_size``: the most that rows x padded length of the first
            ``bucket_by`` field may be. Each shape then has its own number of rows.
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

    Notes:
        - With no ``bucket_by``, the order is the data's or a uniform shuffle, and each batch takes
          the smallest shape that holds it. With one field, the boundaries on one axis are the best
          possible, and other axes take what their bucket needs. With several, samples are grouped
          by all axes of those fields, in boxes from a greedy search. Shapes respect each
          :class:`Pad`.
        - A bucket completes its last batch with samples from smaller buckets, so few batches are
          short. Each short batch may add a shape. With ``drop_last`` and ``shuffle``, other samples
          are dropped in each epoch.
        - If the given ``shapes`` do not hold the data, more are added, with a warning.
        - A loop that you leave early starts its epoch again. A look from inside a loop, such as
          ``next(iter(loader))``, leaves the loop's place as it is.
        - A function as ``data`` must give the same data for the same epoch. It is called in your
          thread, and only the latest epoch's data is held. If a later epoch needs another shape,
          that is added with a warning, or refused under ``stack``. A state carries the shapes, so
          resuming builds only its own epoch.
        - With such a function, ``len``, :attr:`shapes`, :meth:`peek`, :meth:`report`,
          :meth:`collect` and :meth:`state_dict` are of the data of :attr:`epoch`, and a batch's
          ``index`` counts in the data of its own epoch.
        - Every host has the same steps and shapes. Which samples share a batch never depends on
          hosts or devices: filler rows round a batch up to a multiple of their count, and short
          batches are filled unless dropped. Across processes, a string field holds only this
          process's rows.
        - The prefetch thread ends with the loop. A transfer takes batches until it has 64 of them
          or 16 MiB; with ``prefetch=0`` it takes one, in your thread. An error surfaces at the
          batch that caused it.
        - If batches go to one device and an epoch has at least 16 for each planned shape, their
          small arrays are moved by a jitted function, ``receive_batch``. It compiles at most once
          for each shape, in about 15 ms. With ``max_shapes=None``, a ``Sharding`` or ``stack``, the
          loader compiles nothing.
        - With ``device=False`` there is no thread, and batches are views of arrays that hold a few
          megabytes of batches and are never written again. A CPU device shares the large ones, so a
          batch that you keep also keeps its neighbours' memory.

    Example:
        >>> samples = [{"ws": [7] * n} for n in (1, 9, 2, 8)]
        >>> loader = t2a.DataLoader(samples, 2, bucket_by="ws", max_shapes=2)
        >>> [(batch["ws"].shape, batch.index.tolist()) for batch in loader]
        [((2, 2), [0, 2]), ((2, 9), [1, 3])]
    """

    def __init__(
        self,
        data: Iterable[Sample] | Callable[[int], Iterable[Sample]] | Runnable,
        batch_size: int | None = None,
        *,
        max_tokens: int | None = None,
        shuffle: bool = False,
        seed: int = 0,
        bucket_by: str | Sequence[str] | None = None,
        max_shapes: int | None = MAX_SHAPES,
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
        if isinstance(data, Runnable):
            self._run = data._run(options, placement)
        else:
            self._run = EpochRun(supply_of(data, options, placement))

    def __len__(self) -> int:
        return self._run.schedule("len").length

    def __repr__(self) -> str:
        return f"DataLoader({self._run.describe()})"

    @property
    def epoch(self) -> int:
        """The epoch that the next loop runs."""
        return self._run.epoch()

    def __iter__(self) -> Iterator[Arrays]:
        return self._run.loop(None)

    def iter_epoch(self, epoch: int) -> Iterator[Arrays]:
        """The batches of ``epoch``, from step 0 or from the step that was restored for it."""
        return self._run.loop(check_int("epoch", epoch, 0))

    def steps(self, count: int | None = None, *, stack: int | None = None) -> Iterator[Arrays]:
        """Go on from the place in :meth:`state_dict`, across epochs, for ``count`` items.

        With no ``count`` it never ends. The next call, or loop, continues where this one stops.

        With ``stack=k``, an item is ``k`` batches, moved in one transfer, and may span epochs. Each
        array and length has a new, unsharded first axis, so ``jax.lax.scan`` sees ordinary batches.
        That needs a loader of one shape: use packed rows or ``max_shapes=1``, and for a Dataset set
        ``pad_last`` or ``drop_last``.

        However a run is divided into calls and restores, its batches are the same.
        """
        count, stack = check_optional_int("count", count, 0), check_optional_int("stack", stack)
        return self._run.steps(count, stack)

    def peek(self) -> Arrays:
        """The first batch that the next loop will give, as for initialising a model."""
        return self._run.peek()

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

        Notes:
            - With ``unpack``, results for special tokens around windows are left out. For windows
              over the subwords of split words, results must be one for each word, ``like`` an
              aligned field.
            - With a flat field as ``like``, unpacked results are parted into words again. With no
              ``like``, return one entry per segment, as :func:`segment_pool` does, with a ``size``
              that cannot be taken for the row's length. The results of a sample's windows are then
              stacked.
            - A sample gets only the parts that the rows hold, so a slice of them or a :class:`Pad`
              that cuts can leave it short. Rows remember their samples on disk and in Arrow, but
              not as dicts, or once they are mixed or joined with others.
            - A loader that holds only one host's or one process's rows is refused.
        """
        return collect(self._run.schedule("collect").feed, fn, like, unpack)

    @property
    def shapes(self) -> list[dict[str, tuple[int, ...]]]:
        """The shapes of full batches, each a dict from field to array shape.

        With ``max_shapes=None``, those of the current epoch.

        If no array has one entry per word of a flat field, the key ``"name#words"`` gives their
        number.
        """
        return self._run.shapes()

    def abstract_batches(self) -> list[Arrays]:
        """A batch of ``jax.ShapeDtypeStruct`` for each shape, short ones included.

        ``jax.jit(step).lower(params, batch).compile()`` then compiles before training starts.
        If the loader compiles its transfer to the device, this call does that too.
        """
        placement = Placement(self._options.device)

        def abstract(leaf: Array) -> jax.ShapeDtypeStruct:
            dtype, sharding = placement.dtype(leaf.dtype), placement.for_rank(leaf.ndim)
            return jax.ShapeDtypeStruct(leaf.shape, dtype, sharding=sharding)  # type: ignore[no-untyped-call]

        return [jax.tree.map(abstract, blank) for blank in self._run.blanks()]

    def report(self) -> Report:
        """The shapes, the share of real cells and what is cut or dropped in the current epoch."""
        schedule = self._run.schedule("report")
        return report(schedule.feed, schedule.steps(self.epoch))

    def state_dict(self) -> dict[str, Any]:
        """A small JSON-able record of the batches handed out so far, the same on every host.

        Batches that were only prefetched do not count.
        """
        return self._run.state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop continue from ``state``. One of other data or settings is refused.

        Data is told by every sample's size and by the first 64 entries of 1,024 evenly spaced
        samples, so a change of other values alone goes unnoticed. ``shard``, ``device``,
        ``prefetch`` and ``pad_last`` may differ. None of the skipped batches is read. For a
        :class:`Stream`, more may differ.
        """
        self._run.restore(state)

    async def save(self, directory: Any) -> Awaitable[None]:
        """For Orbax, whose ``save_checkpointables`` calls it."""
        text = json.dumps(self.state_dict())

        async def write() -> None:
            folder = await directory.await_creation()
            if jax.process_index() == 0:
                (folder / "state.json").write_text(text)

        return write()

    async def load(self, directory: Any) -> Awaitable[None]:
        """For Orbax, whose ``load_checkpointables`` calls it.

        If the loader refuses a state, Orbax raises its own error, with the reason as its cause.
        """

        async def read() -> None:
            self.load_state_dict(json.loads((directory / "state.json").read_text()))

        return read()

    def __getstate__(self) -> dict[str, Any]:
        options = attrs.asdict(self._options, recurse=False)
        options["device"] = device_to_state(options["device"])
        return {"data": self._run.data, "options": options, "state": self.state_dict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        options = state["options"] | {"device": device_from_state(state["options"]["device"])}
        DataLoader.__init__(self, state["data"], **options)
        self.load_state_dict(state["state"])
