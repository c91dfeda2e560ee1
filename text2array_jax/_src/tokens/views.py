"""The lazy results of ``Vocab.stoi`` and ``itos``, which convert a sample when it is asked for."""

import itertools
from collections.abc import Iterator, Sequence, Sized
from typing import Any

from text2array_jax._src.core.nested import all_strings, check_depth, entries, is_nested, joined
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.samples import (
    Sample,
    as_samples,
    is_indexable,
    iterate,
    sample_number,
)
from text2array_jax._src.tokens.store import StringStore
from text2array_jax._src.tokens.vocabulary import lookup


@stored("view")
class View(Iterator[Sample]):
    """The samples of ``source``, through ``vocab`` to ids or back to strings.

    Each loop starts anew, except that the one after ``next(view)`` continues from there.
    """

    def __init__(self, vocab: Any, source: Any, to_ids: bool) -> None:
        self._vocab, self._source, self._to_ids = vocab, source, to_ids
        self._cursor: Iterator[Sample] | None = None

    def _arguments(self) -> dict[str, Any]:
        return {"vocab": self._vocab, "source": self._source, "to_ids": self._to_ids}

    @property
    def _reshuffles(self) -> bool:
        return getattr(self._source, "_reshuffles", False)

    def _convert(self, sample: Sample, number: int) -> Sample:
        convert, stores = _ids if self._to_ids else _strings, self._vocab.data
        converted = dict(sample)
        for name, value in converted.items():
            if (store := stores.get(name)) is not None:
                try:
                    converted[name] = convert(store, value, name, number)
                except RecursionError:
                    check_depth(value, name, sample_number(number))
                    raise
        return converted

    def __iter__(self) -> Iterator[Sample]:
        cursor, self._cursor = self._cursor, None
        return cursor or map(self._convert, iterate(self._source), itertools.count())

    def __next__(self) -> Sample:
        self._cursor = iter(self)
        return next(self._cursor)


@stored("sized view")
class SizedView(View):
    """A :class:`View` of a source with a length."""

    def __len__(self) -> int:
        return len(self._source)


@stored("sequence view")
class SequenceView(SizedView, Sequence[Sample]):
    """A :class:`View` of a source with a length and positions."""

    def __getitem__(self, index: Any) -> Any:
        at = range(len(self))[index]
        if isinstance(at, range):
            return SequenceView(self._vocab, [self._source[i] for i in at], self._to_ids)
        return self._convert(self._source[at], at)


def view(vocab: Any, source: Any, to_ids: bool) -> View:
    """The view that can do all that ``source`` can."""
    source = as_samples(source)
    if is_indexable(source):
        return SequenceView(vocab, source, to_ids)
    return (SizedView if isinstance(source, Sized) else View)(vocab, source, to_ids)


def _ids(store: StringStore, value: Any, name: str, number: int) -> Any:
    """``value`` with ids for its strings, however unevenly it nests."""

    def where(_: int) -> str:
        return sample_number(number)

    if type(value) is list and value:  # the common shapes, with no call per token
        if type(value[0]) is str and all_strings(value):
            return lookup(store, value, name, where)
        if set(map(type, value)) == {list} and all_strings(tokens := joined(value)):
            ids = lookup(store, tokens, name, where)
            bounds = itertools.accumulate(map(len, value), initial=0)
            return [ids[start:end] for start, end in itertools.pairwise(bounds)]
    if isinstance(value, str):
        return lookup(store, [value], name, where)[0]
    return [_ids(store, v, name, number) for v in entries(value)] if is_nested(value) else value


def _strings(store: StringStore, value: Any, name: str, number: int) -> Any:
    """``value`` with strings for its ids."""
    if isinstance(value, str):
        return value
    if is_nested(value):
        return [_strings(store, entry, name, number) for entry in entries(value)]
    if hasattr(value, "__index__") and not 0 <= value < len(store):
        raise IndexError(
            f"id {value} in field '{name}' of sample {number} is out of range: its vocabulary has "
            f"ids 0 to {len(store) - 1}, so remove padding and ignored positions first"
        )
    return store[value]
