"""From tokens to counts, and from counts to a store."""

import itertools
import operator
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import suggest
from text2array_jax._src.core.samples import Array
from text2array_jax._src.tokens.store import StringStore
from text2array_jax._src.tokens.strings import Strings


@final
@attrs.define
class _Tally:
    """How often each token of one source occurs.

    While Strings share their ``distinct`` list, their counts are summed in an array beside it.
    """

    _counter: Counter[str] = attrs.Factory(Counter)
    _distinct: Sequence[str] = ()
    _sums: Array = attrs.Factory(lambda: np.zeros(0, np.int64))

    def add(self, tokens: Strings) -> None:
        if tokens.distinct is not self._distinct:
            self.counter()
        sums = np.bincount(tokens.codes, minlength=len(self._sums))
        sums[: len(self._sums)] += self._sums
        self._distinct, self._sums = tokens.distinct, sums

    def counter(self) -> Counter[str]:
        """All counts so far, with the array's moved into them."""
        before = map(self._counter.get, self._distinct, itertools.repeat(0))
        sums = map(operator.add, before, self._sums.tolist())
        dict.update(self._counter, zip(self._distinct, sums, strict=False))  # the list may grow
        self._distinct, self._sums = (), self._sums[:0]
        return self._counter


@final
@attrs.define
class Counts:
    """What one field holds in some samples. Parts merged in order give the ties of one pass."""

    #: The tokens of each source. They are kept apart so that no order depends on the parts.
    by_source: dict[str, _Tally] = attrs.Factory(dict)
    #: The most ragged axes that the tokens had.
    depth: int = 0
    #: Whatever else the field notes of its values, such as their types.
    seen: set[str] = attrs.Factory(set)
    #: All tokens in the order of their ids, if the samples came with such a list.
    declared: tuple[str, ...] = ()

    def add(self, tokens: Iterable[str], depth: int, source: str = "") -> None:
        """Count ``tokens``, which may be a Counter."""
        self.by_source.setdefault(source, _Tally()).counter().update(tokens)
        self.depth = max(depth, self.depth)

    def add_strings(self, tokens: Strings, depth: int, source: str) -> None:
        """As :meth:`add`, with no loop in Python."""
        self.by_source.setdefault(source, _Tally()).add(tokens)
        self.depth = max(depth, self.depth)

    def merge(self, later: "Counts") -> None:
        """Add the counts of the samples that come next."""
        for source, tally in later.by_source.items():
            self.add(tally.counter(), later.depth, source)
        self.seen |= later.seen
        self.declared = self.declared or later.declared


def total(fields: Iterable[Counts]) -> Counter[str]:
    """How often each token occurs in all ``fields``."""
    counts: Counter[str] = Counter()
    for field in fields:
        for tally in field.by_source.values():
            counts.update(tally.counter())
    return counts


def token_tuple(tokens: Iterable[str]) -> tuple[str, ...]:
    """``tokens`` as a tuple; one string is one token."""
    return (tokens,) if isinstance(tokens, str) else tuple(tokens)


@final
@attrs.frozen(kw_only=True)
class VocabOptions:
    """Which tokens a store keeps, and which it reserves."""

    min_count: float = 1
    max_size: int | None = None
    pad: str | None = None
    unk: str | None = None
    bos: str | None = None
    eos: str | None = None
    specials: tuple[str, ...] = attrs.field(default=(), converter=token_tuple)

    def updated(self, name: str, options: Mapping[str, Any]) -> "VocabOptions":
        """These options, with those that a user gave for the field ``name``."""
        if not isinstance(options, Mapping):
            raise TypeError(
                "options must map each field to its own options, as in {'ws': {'min_count': 2}} "
                f"(got {name!r}: {options!r})"
            )
        known = attrs.fields_dict(VocabOptions)
        for option in options:
            if option not in known:
                raise ValueError(
                    f"field '{name}' has the unknown option {option!r}: {suggest(option, known)}"
                )
        return attrs.evolve(self, **options)

    def roles(self) -> dict[str, str]:
        """The special tokens by role, in the order of their ids."""
        roles = {"pad": self.pad, "unk": self.unk, "bos": self.bos, "eos": self.eos}
        given = {role: token for role, token in roles.items() if token is not None}
        others = {token: token for token in self.specials if token not in given.values()}
        if token := next((token for token in others if token in roles), None):
            raise ValueError(
                f"the special token {token!r} has the name of a role: call it '<{token}>'"
            )
        return given | others

    def store(self, counts: Counter[str]) -> StringStore:
        """Special tokens, then the others by count, ties in the order of ``counts``."""
        reserved = dict.fromkeys(self.roles().values())
        common = [t for t, n in counts.most_common() if n >= self.min_count and t not in reserved]
        if self.max_size is not None and self.max_size < len(common):
            common = common[: max(0, int(self.max_size))]
        store = StringStore([*reserved, *common], self.unk)
        store.counts, store.specials = counts, self.roles()
        return store
