"""The samples of a file as plain tuples, so that columns are made without a dict for each."""

import abc
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

#: For each sample, the number of its first line and then its values.
Numbered: TypeAlias = Iterator[tuple[Any, ...]]


class Rows(NamedTuple):
    """The samples of one file."""

    numbered: Numbered
    #: The name of each value. With None, a row has one value: the whole sample, as a dict.
    fields: tuple[str, ...] | None
    #: Turns a row's number into something whose ``str`` names the file and the line.
    place: Callable[[int], object]

    def sample(self, row: tuple[Any, ...]) -> dict[str, Any]:
        """One row as a dict."""
        return row[1] if self.fields is None else dict(zip(self.fields, row[1:], strict=True))


class RowSource(abc.ABC):
    """Samples that can be read as :class:`Rows`."""

    @abc.abstractmethod
    def _rows(self) -> Iterator[Rows]:
        """The rows of each file in turn."""


def each_row(source: RowSource) -> Iterator[tuple[Rows, tuple[Any, ...]]]:
    """All rows of ``source``, each after the :class:`Rows` that it is one of."""
    pairs = (zip(itertools.repeat(rows), rows.numbered) for rows in source._rows())
    return itertools.chain.from_iterable(pairs)


def gather_rows(
    pairs: Sequence[tuple[Rows, tuple[Any, ...]]],
) -> tuple[list[Any] | dict[str, Any], Callable[[int], object]]:
    """Some items of :func:`each_row` as columns, and what gives the place of each.

    Rows that differ in their fields come as a list of dicts.
    """
    files, rows = _column(pairs, 0), _column(pairs, 1)
    numbers, fields = _column(rows, 0), files[0].fields
    if not fields or len(set(_column(files, 1))) > 1:
        data: Any = list(itertools.starmap(Rows.sample, pairs))
    else:
        data = {name: _column(rows, at) for at, name in enumerate(fields, 1)}
    return data, lambda at: files[at].place(numbers[at])


def _column(rows: Sequence[tuple[Any, ...]], at: int) -> list[Any]:
    return list(map(operator.itemgetter(at), rows))
