"""The samples of a file as plain tuples, so that columns are made without a dict for each."""

import abc
import itertools
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias, final

#: For each sample, the number of its first line and then its values.
Numbered: TypeAlias = Iterator[tuple[Any, ...]]
#: Turns a row's number into something whose ``str`` names the file and the line.
PlaceOf: TypeAlias = Callable[[int], object]
#: For each key whose values number some classes, the names of those. Inner keys follow a dot.
ClassNames: TypeAlias = Mapping[str, Sequence[str]]
NO_CLASS_NAMES: ClassNames = MappingProxyType({})


class Rows(NamedTuple):
    """The samples of one file."""

    numbered: Numbered
    #: The name of each value. With None, a row has one value: the whole sample, as a dict.
    fields: tuple[str, ...] | None
    place: PlaceOf
    class_names: ClassNames = NO_CLASS_NAMES

    def samples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each row's number, and its values as a dict."""
        if self.fields is None:
            return self.numbered
        fields = tuple(enumerate(self.fields, 1))
        return ((row[0], {name: row[at] for at, name in fields}) for row in self.numbered)

    def only(self, keys: Collection[str]) -> "Rows":
        """Without the other fields, if all of ``keys`` are fields here."""
        if not keys or self.fields is None or not set(keys) < set(self.fields):
            return self
        pick = operator.itemgetter(0, *(1 + self.fields.index(key) for key in keys))
        return self._replace(numbered=map(pick, self.numbered), fields=tuple(keys))


class RowSource(abc.ABC):
    """Samples that can be read as :class:`Rows`."""

    @abc.abstractmethod
    def _rows(self) -> Iterator[Rows]:
        """The rows of each file in turn."""

    def _file_bytes(self) -> int:
        """The size of its files, even if it is only a part of them; 0 if that is not known."""
        return 0


@final
class Chained(RowSource):
    """Several sources in turn."""

    def __init__(self, sources: Collection[RowSource]) -> None:
        self._sources = sources

    def _rows(self) -> Iterator[Rows]:
        return (rows for source in self._sources for rows in source._rows())

    def _file_bytes(self) -> int:
        return sum(source._file_bytes() for source in self._sources)


@final
class RowCursor:
    """Takes the rows of a source some at a time, and from several files if those are short."""

    def __init__(self, source: RowSource, keys: Collection[str] = ()) -> None:
        self._files = (rows.only(keys) for rows in source._rows())
        self._rows = next(self._files, None)
        #: Those of all the files that rows were taken from.
        self.class_names: ClassNames = {}

    def take(self, count: int) -> tuple[list[Any] | dict[str, Any], PlaceOf] | None:
        """At most ``count`` rows with the same fields, and what gives the place of each.

        They come as columns, or as a list if they are dicts. At the end, the result is None.
        """
        cells: list[Any] = []
        places: list[PlaceOf] = []
        fields = None
        while (rows := self._rows) and len(places) < count:
            if places and rows.fields != fields:
                break
            fields, width = rows.fields, 2 if rows.fields is None else 1 + len(rows.fields)
            self.class_names = {**self.class_names, **rows.class_names}
            wanted = itertools.islice(rows.numbered, count - len(places))
            cells += itertools.chain.from_iterable(wanted)
            places += [rows.place] * (len(cells) // width - len(places))
            if len(places) < count:
                self._rows = next(self._files, None)
        if not places:
            return None
        numbers, *columns = (cells[at::width] for at in range(width))
        data = columns[0] if fields is None else dict(zip(fields, columns, strict=True))
        if fields == ():  # with no column, only a list can tell the number of rows
            data = [{} for _ in numbers]
        return data, lambda at: places[at](numbers[at])
