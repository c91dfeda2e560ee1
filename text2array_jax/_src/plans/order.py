"""Orders for the iterators: from a user's ``random.Random``, or from a seed and an epoch."""

import itertools
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, final

import attrs

from text2array_jax._src.core import seeds


@final
@attrs.define
class SeededRandom:
    """The part of ``random.Random`` that the iterators use, drawn from a seed and an epoch."""

    seed: int
    epoch: int
    _draws: int = 0
    _waiting: list[float] = attrs.Factory(list)

    def _key(self) -> tuple[int, int, int]:
        self._draws += 1
        return self.seed, self.epoch, self._draws

    def shuffle(self, items: list[Any]) -> None:
        """Shuffle ``items`` in place."""
        items[:] = [items[i] for i in seeds.permutation(len(items), *self._key()).tolist()]

    def uniform(self, low: float, high: float) -> float:
        """A number from ``low`` to ``high``."""
        if not self._waiting:
            self._waiting = seeds.uniform(1024, *self._key()).tolist()
        return low + (high - low) * self._waiting.pop()


def noisy_order(keys: Sequence[Any], scale: float, rng: Any) -> list[int]:
    """Positions by key, after noise of up to ``scale`` standard deviations is added to each."""
    plain = [key.item() if hasattr(key, "item") else key for key in keys]
    if len(plain) < 2:
        return list(range(len(plain)))
    reach = scale * (statistics.stdev(plain) or 1.0)
    noisy = [key + rng.uniform(-reach, reach) for key in plain]
    return sorted(range(len(noisy)), key=noisy.__getitem__)


def through_buffer(items: Iterable[Any], size: int, rng: Any) -> Iterator[Any]:
    """Shuffle a stream, holding ``size`` items: each new one takes the place of a random one."""
    stream = iter(items)
    buffer = list(itertools.islice(stream, size))
    for item in stream:
        at = min(int(rng.uniform(0, size)), size - 1)
        buffer[at], leaving = item, buffer[at]
        yield leaving
    rng.shuffle(buffer)
    yield from buffer


def cut_batches(
    sized: Iterable[tuple[Any, int]], most: int | None, max_tokens: int, drop_last: bool
) -> Iterator[list[Any]]:
    """Consecutive items in batches of at most ``most``, with rows x longest within the budget."""

    def fits(rows: int, length: int) -> bool:
        return rows * max(length, 1) <= max_tokens and (most is None or rows <= most)

    batch: list[Any] = []
    longest = 0
    for item, length in sized:
        if not fits(len(batch) + 1, max(longest, length)):
            yield batch
            batch, longest = [], 0
        batch.append(item)
        longest = max(longest, length)
    if batch and not (drop_last and fits(len(batch) + 1, longest)):
        yield batch
