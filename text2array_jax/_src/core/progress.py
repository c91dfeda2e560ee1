"""A progress bar that shows on a terminal only, and only once work takes a while."""

import functools
from collections.abc import Sized
from typing import Any


def progress(description: str, samples: object) -> Any:
    """A bar that counts ``samples``, with their number as its end if that is known."""
    total = len(samples) if isinstance(samples, Sized) and hasattr(samples, "__getitem__") else None
    return _bar_class()(desc=description, total=total, unit=" samples", disable=None, delay=0.5)


@functools.cache
def _bar_class() -> Any:
    from tqdm import tqdm  # a tenth of the package's import time

    # Without the watcher thread, which would outlive the work.
    return type("Bar", (tqdm,), {"monitor_interval": 0})
