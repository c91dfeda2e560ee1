"""A progress bar that shows on a terminal only, and only once work takes a while."""

from collections.abc import Sized
from typing import Any

from tqdm import tqdm


def progress(description: str, samples: object) -> Any:
    """A bar that counts ``samples``, with their number as its end if that is known."""
    total = len(samples) if isinstance(samples, Sized) and hasattr(samples, "__getitem__") else None
    return _Bar(desc=description, total=total, unit=" samples", disable=None, delay=0.5)


class _Bar(tqdm):  # type: ignore[type-arg]
    monitor_interval = 0  # tqdm's watcher thread would outlive the work
