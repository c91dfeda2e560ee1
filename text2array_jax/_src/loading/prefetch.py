"""Working ahead in a thread that ends with its iterator."""

import collections
import functools
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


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
