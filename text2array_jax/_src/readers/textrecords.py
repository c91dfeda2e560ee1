"""The samples of one text file, in any format."""

import abc
from collections.abc import Iterator
from typing import TypeAlias, final

import attrs

from text2array_jax._src.readers.cuts import Advance, find_cuts
from text2array_jax._src.readers.options import find_columns
from text2array_jax._src.readers.places import Place
from text2array_jax._src.readers.records import Record, Records
from text2array_jax._src.readers.textfile import TextFile

Numbered: TypeAlias = Iterator[tuple[int, Record]]


class Parser(abc.ABC):
    """A format, with every setting decided, so that it reads a part as it reads the whole."""

    @abc.abstractmethod
    def parse(self, text: TextFile) -> Numbered:
        """Each sample, after the number of its first line."""

    def advance(self) -> Advance | None:
        """What finds the start of a later record, if that can be done."""
        return None


@final
@attrs.frozen(repr=False)
class TextRecords(Records):
    text: TextFile
    format: str
    parser: Parser
    columns: tuple[str, ...] | None = None

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.text.path,)

    @property
    def formats(self) -> tuple[str, ...]:
        return (self.format,)

    def located(self) -> Iterator[tuple[Record, object]]:
        path, start, columns = self.text.path, self.text.start, self.columns
        for line, sample in self.parser.parse(self.text):
            place = Place(path, line, start)
            yield select(sample, columns, place) if columns else sample, place

    def _split(self, size: int) -> list[Records]:
        advance = self.parser.advance()
        cuts = find_cuts(self.text, size, advance) if advance else []
        return [attrs.evolve(self, text=text) for text in self.text.cut(cuts)]


def select(sample: Record, columns: tuple[str, ...], place: object) -> Record:
    """The named fields of a sample, under the names as they were asked for."""
    try:
        return {name: sample[name] for name in columns}
    except KeyError:
        values = list(sample.values())
        return {name: values[i] for name, i in find_columns(columns, list(sample), place).items()}
