"""Working ahead in a thread that ends with its iterator."""

import collections
import functools
import itertools
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.padding.device import Placement

T = TypeVar("T")


def on_device(
    batches: Iterator[tuple[Arrays, int]], placement: Placement, ahead: int
) -> Generator[Arrays, None, None]:
    """``batches``, each given with its rows, moved up to ``ahead`` early; or left on the host."""
    if placement.device is False:
        return prefetched((batch for batch, _ in batches), 0)
    return prefetched(itertools.starmap(placement.mover(), batches), ahead)


def prefetched(items: Iterator[T], ahead: int) -> Generator[T, None, None]:
    """``items``, none of which is None, made up to ``ahead`` early. An error keeps its place."""
    if not ahead:
        yield from items
        return
    workers: list[int] = []
    pool = ThreadPoolExecutor(1, "text2array_jax", lambda: workers.append(threading.get_ident()))
    step: Callable[[], T | None] = functools.partial(next, items, None)
    is_finalizing = sys.is_finalizing  # at exit, modules may be emptied before this ends
    try:
        waiting = collections.deque(pool.submit(step) for _ in range(ahead))
        while (item := waiting.popleft().result()) is not None:
            waiting.append(pool.submit(step))
            yield item
    finally:  # the garbage collector may run this in the worker, which cannot wait for itself
        if not is_finalizing():
            pool.shutdown(wait=threading.get_ident() not in workers, cancel_futures=True)
