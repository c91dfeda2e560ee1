"""An ordered set of strings, in which a string's position is its id."""

import itertools
import operator
from collections import Counter
from collections.abc import Iterable
from typing import Any, Self

from ordered_set import OrderedSet


class StringStore(OrderedSet):  # type: ignore[misc]
    """A set of strings that is also a sequence: a string's position is its id.

    Args:
        initial: The first strings, in order.
        default: The string whose id every unknown string gets. Without it they are errors.

    Attributes:
        counts: How often each token was seen when the vocabulary was made, those too rare to
            be kept included.
        specials: The token for each role (``"pad"``, ``"unk"``, ``"bos"``, ``"eos"``), and each
            further special token under its own name.

    Example:
        >>> store = t2a.StringStore(["<unk>", "sun"], default="<unk>")
        >>> store.add("moon"), store.index("comet"), store[1]
        (2, 0, 'sun')
    """

    def __init__(self, initial: Iterable[str] | None = None, default: str | None = None) -> None:
        self.default = default
        self.counts: Counter[str] = Counter()
        self.specials: dict[str, str] = {}
        self.items: list[str] = list(dict.fromkeys(() if initial is None else initial))
        self.map: dict[str, int] = dict(zip(self.items, itertools.count()))

    def _from_iterable(self, tokens: Iterable[str]) -> Self:
        """A store like this one that holds ``tokens``. The set operators call it too."""
        store = type(self)(tokens)
        store.default, store.counts = self.default, self.counts.copy()
        store.specials = {role: t for role, t in self.specials.items() if t in store}
        return store

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._from_iterable(self.items[index])
        if _is_many(index):
            return [self.items[i] for i in index]
        if not hasattr(index, "__index__"):
            raise TypeError(f"a StringStore is indexed by id (got {index!r}): use .index(token)")
        return self.items[operator.index(index)]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, StringStore):
            return False
        return (self.default, self.items) == (other.default, other.items)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.items!r}, default={self.default!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {
            "tokens": self.items,
            "default": self.default,
            "specials": self.specials,
            "counts": dict(self.counts),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        StringStore.__init__(self, state["tokens"], state["default"])
        self.specials.update(state["specials"])
        self.counts.update(state["counts"])

    def index(self, s: Any) -> Any:
        """The id of the string ``s``, or the ids of a list of strings."""
        try:
            return self.get_loc(s)
        except KeyError:
            if self.default is None:
                raise ValueError(f"cannot find '{s}'") from None
            return self.map[self.default]

    # Releases of OrderedSet differ in these, and its copies would lose the default.

    def update(self, sequence: Iterable[str]) -> int | None:
        """Add each string, and return the id of the last."""
        tokens: Any = list(sequence) if isinstance(sequence, Iterable) else sequence
        return super().update(tokens) if tokens != [] else None

    def pop(self) -> Any:
        """Remove and return the last string."""
        return super().pop()

    def copy(self) -> Self:
        """An independent store with the same strings and ``default``."""
        return self._from_iterable(self)

    def union(self, *sets: Iterable[str]) -> Self:
        """These strings, then the new ones of ``sets``."""
        return self._from_iterable(super().union(*sets))

    def intersection(self, *sets: Iterable[str]) -> Self:
        """The strings that all ``sets`` have too, in this store's order."""
        return self._from_iterable(super().intersection(*sets))

    def difference(self, *sets: Iterable[str]) -> Self:
        """The strings that none of ``sets`` has."""
        return self._from_iterable(super().difference(*sets))

    def symmetric_difference(self, other: Iterable[str]) -> Self:
        """The strings that only this store has, then those that only ``other`` has."""
        return self._from_iterable(super().symmetric_difference(list(other)))

    def symmetric_difference_update(self, other: Iterable[str]) -> None:
        """:meth:`symmetric_difference`, in place."""
        super().symmetric_difference_update(OrderedSet(other))

    def issubset(self, other: Iterable[str]) -> bool:
        """Whether ``other`` has all of these strings."""
        return set(self).issubset(other)

    def issuperset(self, other: Iterable[str]) -> bool:
        """Whether this store has all strings of ``other``."""
        return self.map.keys() >= set(other)


def _is_many(value: Any) -> bool:
    scalar = isinstance(value, str | tuple) or getattr(value, "ndim", None) == 0
    return not scalar and hasattr(value, "__iter__")


def from_state(state: dict[str, Any]) -> StringStore:
    """The store whose ``__getstate__()`` this is."""
    store = StringStore()
    store.__setstate__(state)
    return store
