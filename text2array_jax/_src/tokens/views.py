"""Lazy views that convert each sample of a source as it is asked for."""

import itertools
from collections.abc import Iterator, Sequence, Sized
from typing import Any

from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.samples import Sample, as_samples, is_indexable, iterate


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
        return self._vocab._convert(sample, number, self._to_ids)  # type: ignore[no-any-return]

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
    kind = (
        SequenceView if is_indexable(source) else SizedView if isinstance(source, Sized) else View
    )
    return kind(vocab, source, to_ids)
