"""Which source gives the next row. Nothing here is random."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, final

import attrs

from text2array_jax._src.core.checks import suggest


def check_weights(weights: Any, names: Sequence[str], label: str = "weights") -> list[float]:
    """The weight of each of ``names``."""
    if not isinstance(weights, Mapping):
        raise TypeError(
            f"{label} must be a dict from each source's name to its share, as in "
            f"{dict.fromkeys(names, 1)} (got {weights!r:.60})"
        )
    if unknown := [name for name in weights if name not in names]:
        raise ValueError(f"{label} names no source {unknown[0]!r}: {suggest(unknown[0], names)}")
    if absent := [name for name in names if name not in weights]:
        raise ValueError(
            f"{label} lacks the source {absent[0]!r}: give it a weight, which may be 0"
        )
    given = [weights[name] for name in names]
    values = [weight.item() if hasattr(weight, "item") else weight for weight in given]
    usable = all(isinstance(value, int | float) and 0 <= value < math.inf for value in values)
    if not usable or not any(values):
        raise ValueError(f"{label} must be numbers, none negative and not all 0 (got {weights!r})")
    return list(map(float, values))


@final
@attrs.define
class Mixer:
    """For each source, its share and how many rows it is short of that.

    The next row comes from the source that is owed most over the whole run, so a small share is
    served even if the weights change at every step. Two rules override that, and keep each source
    within two rows of its share since the last change. One that is a row ahead must wait. Those
    that are a row behind go first, in the order in which they would come to be two rows behind.
    """

    shares: list[float]
    #: Since the shares last changed, and since the start.
    behind: list[float]
    owed: list[float]

    def copy(self) -> "Mixer":
        return Mixer(list(self.shares), list(self.behind), list(self.owed))

    def set_weights(self, weights: Sequence[float]) -> None:
        """Draw by ``weights`` from now on. If all are 0, there is nothing to draw."""
        total = math.fsum(weights) or 1.0
        if (shares := [weight / total for weight in weights]) != self.shares:
            self.shares, self.behind = shares, [0.0] * len(shares)

    def choose(self) -> int | None:
        """The source of the next row, if any has a share."""
        chosen, best = None, (False, -math.inf)
        for source, share in enumerate(self.shares):
            behind = self.behind[source] + share
            if share and behind > -1:
                is_due = behind > 1
                rank = is_due, ((behind - 2) / share if is_due else self.owed[source] + share)
                if chosen is None or rank > best:
                    chosen, best = source, rank
        return chosen

    def count(self, chosen: int) -> None:
        """Note that the source ``chosen`` gave a row."""
        for source, share in enumerate(self.shares):
            self.behind[source] += share
            self.owed[source] += share
        self.behind[chosen] -= 1
        self.owed[chosen] -= 1
