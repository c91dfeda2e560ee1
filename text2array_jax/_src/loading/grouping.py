"""Taking batches a few at a time, so that they share the cost of a call."""

from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")


def in_groups(
    items: Iterator[T], weigh: Callable[[T], int], full_weight: int, first: int, most: int
) -> Iterator[list[T]]:
    """``items`` in groups: of ``first`` items, then of twice as many each time, up to ``most``.

    A group ends early once it has ``full_weight``. An error follows the items that came before it.
    """
    group, weight, size = [], 0, first
    try:
        for item in items:
            group.append(item)
            weight += weigh(item)
            if weight >= full_weight or len(group) == size:
                yield group
                group, weight, size = [], 0, min(2 * size, most)
    except Exception:
        yield from filter(None, [group])
        raise
    yield from filter(None, [group])
