"""The three iterators that shuffle, bucket and batch samples."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any

from text2array_jax._src.core.checks import check_bools, check_int, check_optional_int, warn
from text2array_jax._src.core.samples import Sample, batched
from text2array_jax._src.data.dataset import Dataset
from text2array_jax._src.iterators.items import Items
from text2array_jax._src.iterators.resuming import Resumable, rest
from text2array_jax._src.padding.batch import Batch
from text2array_jax._src.plans.order import SeededRandom, cut_batches, noisy_order, through_buffer


class _DefaultInt(int):
    """A default value that can be told from the same value passed on purpose."""


_ONE = _DefaultInt(1)


class _Shuffling(Resumable):
    """Draws from ``rng``, or from a ``seed`` and the number of the epoch."""

    def _init_rng(self, rng: Any, seed: int | None) -> None:
        if rng is not None and seed is not None:
            raise ValueError("pass rng or seed, not both")
        self._seed = check_optional_int("seed", seed, None)
        self._rng = random.Random() if rng is None and seed is None else rng
        self.epoch = 0

    def _next_rng(self) -> Any:
        self.epoch += 1
        return self._rng if self._seed is None else SeededRandom(self._seed, self.epoch - 1)

    def _epochs(self) -> list[int]:
        return [self.epoch, *super()._epochs()]

    def _set_epochs(self, epochs: Sequence[int]) -> None:
        self.epoch = epochs[0]
        super()._set_epochs(epochs[1:])


class _Batching:
    """Cuts a source into batches, by count or by token budget."""

    def _init_cuts(self, samples: Any, size: Any, max_tokens: int | None, drop_last: bool) -> None:
        check_bools(drop_last=drop_last)
        if size is not None and size <= 0:
            raise ValueError("batch size must be greater than 0")
        self._source = Items(samples)
        self._max_tokens, self._drop_last = check_optional_int("max_tokens", max_tokens), drop_last
        self._size: int | None = None
        if max_tokens is None or not (size is None or size is _ONE):
            integral = isinstance(size, float) and size.is_integer()
            self._size = int(check_int("batch_size", int(size) if integral else size))

    @property
    def batch_size(self) -> int | None:
        """The most samples in a batch; None if only ``max_tokens`` limits them."""
        return self._size

    def _cut(self, handles: Iterable[Any]) -> Iterator[list[Any]]:
        """``handles`` in consecutive batches."""
        if self._max_tokens is not None:
            sized = self._source.with_lengths(handles, self._max_tokens)
            return cut_batches(sized, self._size, self._max_tokens, self._drop_last)
        assert self._size is not None
        batches = batched(handles, self._size)
        return (batch for batch in batches if len(batch) == self._size or not self._drop_last)

    def _cut_settings(self) -> dict[str, Any]:
        return {"size": self._size, "tokens": self._max_tokens, "drop_last": bool(self._drop_last)}

    def _batch_count(self, samples: int) -> int:
        assert self._size is not None
        return samples // self._size if self._drop_last else -(-samples // self._size)


_NO_LENGTH = "with max_tokens, the number of batches depends on an order that is not yet known"


class BatchIterator(_Batching, Resumable, Iterable[Batch], Sized):
    """Consecutive samples in batches.

    Args:
        samples: Any iterable, or an object with ``__len__`` and ``__getitem__``.
        batch_size: The most samples in a batch. With ``max_tokens``, it limits only if passed.
        drop_last: Drop a last batch that is not full. After a keyed shuffle, that batch tends to
            hold the largest keys.
        max_tokens: The most that rows x the longest sequence may be.

    Example:
        >>> [list(batch) for batch in t2a.BatchIterator([{"n": 1}, {"n": 2}, {"n": 3}], 2)]
        [[{'n': 1}, {'n': 2}], [{'n': 3}]]
    """

    def __init__(
        self,
        samples: Iterable[Sample],
        batch_size: int = _ONE,
        *,
        drop_last: bool = False,
        max_tokens: int | None = None,
    ) -> None:
        self._init_cuts(samples, batch_size, max_tokens, drop_last)

    @property
    def _reshuffles(self) -> bool:
        return self._source.reshuffles

    def __len__(self) -> int:
        samples = len(self._source.items)
        if self._max_tokens is None:
            return self._batch_count(samples)
        if self._reshuffles:
            raise TypeError(_NO_LENGTH)
        return sum(1 for _ in self._cut(self._source.handles()))

    def __iter__(self) -> Iterator[Batch]:
        current = self._begin_pass()
        batches = rest(current, self._cut(self._source.handles()))
        yield from self._counted(current, map(self._source.batch, batches))

    def _settings(self) -> dict[str, Any]:
        return {"kind": "batch", **self._cut_settings()}


class ShuffleIterator(_Shuffling, Iterable[Any], Sized):
    """Items in a new order on every pass.

    Args:
        items: Any iterable. It is copied on first use, unless it shuffles too.
        key: Sort by this number plus noise, so that items of like length stay together.
        scale: The noise reaches this many standard deviations of the keys. 0 only sorts.
        rng: A ``random.Random`` to draw from.
        seed: Makes the order depend only on this and the attribute ``epoch``, which counts the
            passes and may be set. Not together with ``rng``.
        buffer_size: Shuffle a stream, holding only this many items. With a ``key``, each run
            of this many is sorted by itself.

    Example:
        >>> list(t2a.ShuffleIterator(["ccc", "a", "bb"], key=len, scale=0, seed=0))
        ['a', 'bb', 'ccc']
    """

    _reshuffles = True

    def __init__(
        self,
        items: Iterable[Any],
        key: Callable[[Any], Any] | None = None,
        scale: float = 1.0,
        rng: random.Random | None = None,
        *,
        seed: int | None = None,
        buffer_size: int | None = None,
    ) -> None:
        if scale < 0:
            raise ValueError("scale cannot be less than 0")
        self._init_rng(rng, seed)
        self._source, self._key, self._scale = Items(items), key, scale
        self._buffer_size = check_optional_int("buffer_size", buffer_size)
        self._copy: list[Any] | None = None

    @property
    def _dataset(self) -> Dataset | None:
        return self._source.dataset

    def __len__(self) -> int:
        items = self._source.items
        uncopied = self._buffer_size or self._source.reshuffles
        if uncopied or (self._copy is None and isinstance(items, Sized)):
            return len(items)
        return len(self._copied_handles())

    def __iter__(self) -> Iterator[Any]:
        if self._seed is None:
            return self._source.samples(self._handles())
        current = self._begin_pass()
        handles = rest(current, self._handles())
        return self._counted(current, self._source.samples(handles))

    def _settings(self) -> dict[str, Any]:
        scale = None if self._key is None else float(self._scale)
        return {"kind": "shuffle", "seed": self._seed, "scale": scale, "buffer": self._buffer_size}

    def _copied_handles(self) -> list[Any]:
        if self._copy is None or self._source.reshuffles:
            self._copy = list(self._source.handles())
            if self._dataset is None and not self._source.reshuffles:
                self._source = Items(self._copy)
        return self._copy

    def _handles(self) -> Iterable[Any]:
        rng = self._next_rng()
        if self._buffer_size is None:
            order = self._ordered(self._copied_handles(), rng)
            if self._seed is None:  # with an rng, each epoch shuffles the order of the last
                self._copy = order
            return order
        if self._key is None:
            return through_buffer(self._source.handles(), self._buffer_size, rng)
        runs = batched(self._source.handles(), self._buffer_size)
        return itertools.chain.from_iterable(self._ordered(run, rng) for run in runs)

    def _ordered(self, handles: list[Any], rng: Any) -> list[Any]:
        if self._key is None:
            shuffled = handles[:]
            rng.shuffle(shuffled)
            return shuffled
        keys = self._source.keys(self._key, handles)
        return [handles[i] for i in noisy_order(keys, self._scale, rng)]


class BucketIterator(_Batching, _Shuffling, Iterable[Batch], Sized):
    """Batches whose samples have the same key.

    Args:
        samples: Any iterable. It is copied, and read anew each epoch only if it shuffles.
        key: Gives a sample's bucket.
        batch_size: The most samples in a batch. With ``max_tokens``, it limits only if passed.
        shuffle_bucket: Shuffle each bucket on every pass.
        rng: A ``random.Random`` to draw from.
        sort_bucket: Sort each bucket by ``sort_bucket_by``.
        sort_bucket_by: The key of that sort.
        seed: As for :class:`ShuffleIterator`.
        shuffle_batches: Shuffle the order of the batches on every pass.
        drop_last: Drop each bucket's short batch. With ``shuffle_bucket`` or a shuffled source,
            other samples go in each epoch, and a bucket smaller than a batch joins its neighbour.
        max_tokens: The most that rows x the longest sequence may be.

    Example:
        >>> samples = [{"ws": [1]}, {"ws": [2, 3]}, {"ws": [4]}]
        >>> [list(batch) for batch in t2a.BucketIterator(samples, lambda s: len(s["ws"]), 2)]
        [[{'ws': [1]}, {'ws': [4]}], [{'ws': [2, 3]}]]
    """

    #: The epochs of the iterators inside, when the buckets were last read.
    _read_at: Sequence[int] = ()

    def __init__(
        self,
        samples: Iterable[Sample],
        key: Callable[[Any], Any],
        batch_size: int = _ONE,
        shuffle_bucket: bool = False,
        rng: random.Random | None = None,
        sort_bucket: bool = False,
        sort_bucket_by: Callable[[Any], Any] | None = None,
        *,
        seed: int | None = None,
        shuffle_batches: bool = False,
        drop_last: bool = False,
        max_tokens: int | None = None,
    ) -> None:
        check_bools(
            shuffle_bucket=shuffle_bucket, sort_bucket=sort_bucket, shuffle_batches=shuffle_batches
        )
        self._init_cuts(samples, batch_size, max_tokens, drop_last)
        self._init_rng(rng, seed)
        if shuffle_bucket and sort_bucket:
            warn("Both shuffle_bucket and sort_bucket is True; sort_bucket will have no effect")
        elif sort_bucket and sort_bucket_by is None:
            raise ValueError(
                "sort_bucket needs a key, as samples have no order: pass sort_bucket_by"
            )
        self._key, self._sort_key = key, sort_bucket_by if sort_bucket else None
        self._shuffle_bucket, self._shuffle_batches = shuffle_bucket, shuffle_batches
        self._buckets = self._read_buckets()

    @property
    def _batches_change(self) -> bool:
        return self._shuffle_bucket or self._source.reshuffles

    @property
    def _reshuffles(self) -> bool:
        return self._batches_change or self._shuffle_batches

    def _settings(self) -> dict[str, Any]:
        shuffles = [bool(self._shuffle_bucket), bool(self._shuffle_batches)]
        order = {"shuffles": shuffles, "sorts": self._sort_key is not None}
        seed = {"seed": self._seed} if any(shuffles) else {}
        return {"kind": "bucket", **self._cut_settings(), **order, **seed}

    def _epochs(self) -> list[int]:
        """Epoch 0 takes the buckets as they were read before it, and each other reads them anew."""
        return [0, *self._read_at] if self._read_at and not self.epoch else super()._epochs()

    def _set_epochs(self, epochs: Sequence[int]) -> None:
        super()._set_epochs(epochs)
        if not self.epoch and self._source.reshuffles:
            self._buckets = self._read_buckets()

    def _read_buckets(self) -> list[list[Any]]:
        self._read_at = super()._epochs()[1:]
        handles = list(self._source.handles())
        by_key: dict[Any, list[int]] = {}
        for at, key in enumerate(self._source.keys(self._key, handles)):
            by_key.setdefault(key, []).append(at)
        rotating = self._drop_last and self._batches_change
        places = self._join_small(by_key, handles) if rotating else by_key.values()
        buckets = [[handles[at] for at in bucket] for bucket in places]
        if self._sort_key is None:
            return buckets
        if rotating and not self._shuffle_bucket:  # drop first, or the sort decides who goes
            buckets = [list(itertools.chain(*self._cut(bucket))) for bucket in buckets]
        keyed = [(bucket, self._source.keys(self._sort_key, bucket)) for bucket in buckets]
        return [[b[i] for i in sorted(range(len(b)), key=keys.__getitem__)] for b, keys in keyed]

    def _join_small(self, by_key: dict[Any, list[int]], handles: list[Any]) -> list[list[int]]:
        """The buckets by key, joined until each has a full batch, and in the source's order."""
        try:
            keys = sorted(by_key)
        except TypeError:
            keys = list(by_key)
        joined: list[list[int]] = [[]]
        for key in keys:
            joined[-1] += by_key[key]
            if any(self._cut(handles[at] for at in joined[-1])):
                joined.append([])
        leftover = joined.pop() if len(joined) > 1 else []  # too few for a batch
        joined[-1] += leftover
        return [sorted(bucket) for bucket in joined]

    def __len__(self) -> int:
        if self._max_tokens is None:
            return sum(self._batch_count(len(bucket)) for bucket in self._buckets)
        if self._batches_change:
            raise TypeError(_NO_LENGTH)
        return sum(1 for bucket in self._buckets for _ in self._cut(bucket))

    def __iter__(self) -> Iterator[Batch]:
        current = self._begin_pass()
        if self.epoch and self._source.reshuffles:
            self._buckets = self._read_buckets()
        rng = self._next_rng()
        batches: Iterable[list[Any]] = self._batches(rng)
        if self._shuffle_batches:
            batches = list(batches)
            rng.shuffle(batches)
        yield from self._counted(current, map(self._source.batch, rest(current, batches)))

    def _batches(self, rng: Any) -> Iterator[list[Any]]:
        for bucket in self._buckets:
            if self._shuffle_bucket:
                bucket = bucket if self._seed is None else bucket[:]
                rng.shuffle(bucket)
            yield from self._cut(bucket)
