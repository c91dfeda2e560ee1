"""The samples of several files in a row, each in its own format."""

import itertools
import os
from collections.abc import Iterator
from typing import Any, final

import attrs

from text2array_jax._src.core.pickling import stored
from text2array_jax._src.readers.binary import MidiRecords, ParquetRecords
from text2array_jax._src.readers.conll import Conll, Conllu
from text2array_jax._src.readers.formats import binary_format, text_format
from text2array_jax._src.readers.jsons import Json, JsonLines
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.plain import Lines, Paragraphs, WholeText
from text2array_jax._src.readers.records import Record, Records
from text2array_jax._src.readers.tables import Table, open_table
from text2array_jax._src.readers.textfile import TextFile
from text2array_jax._src.readers.textrecords import Parser, TextRecords

_PARSERS: dict[str, Parser] = {
    "jsonl": JsonLines(),
    "json": Json(),
    "conllu": Conllu(),
    "lines": Lines(),
    "paragraphs": Paragraphs(),
    "text": WholeText(),
}


@final
@attrs.frozen(repr=False)
class Tagged(Records):
    """The samples of one file, each with the file's name in ``field``."""

    records: Records
    field: str

    @property
    def paths(self) -> tuple[str, ...]:
        return self.records.paths

    @property
    def formats(self) -> tuple[str, ...]:
        return self.records.formats

    def located(self) -> Iterator[tuple[Record, object]]:
        name = os.path.basename(self.paths[0])
        for sample, place in self.records.located():
            if self.field in sample:
                raise ValueError(f"{place} has a field {self.field!r}: choose another file_field")
            yield sample | {self.field: name}, place

    def _split(self, size: int) -> list[Records]:
        return [Tagged(part, self.field) for part in self.records.parts(size)]


@final
@stored("file part")
@attrs.frozen(repr=False)
class FilePart(Records):
    """The records of one file from ``start`` to ``stop``: bytes, or Parquet's row groups."""

    path: str
    options: ReadOptions
    file_field: str | None = None
    start: int = 0
    stop: int | None = None
    opened: Records | None = attrs.field(default=None, eq=False)

    def _arguments(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "options": self.options,
            "file_field": self.file_field,
            "start": self.start,
            "stop": self.stop,
        }

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path,)

    @property
    def formats(self) -> tuple[str, ...]:
        return (str(self.options.format),)

    def located(self) -> Iterator[tuple[Record, object]]:
        records = self._contents()
        return (records if self.file_field is None else Tagged(records, self.file_field)).located()

    def _split(self, size: int) -> list[Records]:
        parts: list[Records] = []
        for part in self._contents().parts(size):
            options, start, stop = self.options, 0, None
            if isinstance(part, ParquetRecords) and part.groups is not None:
                start, stop = part.groups.start, part.groups.stop
            if isinstance(part, TextRecords):
                start, stop = part.text.start, part.text.stop
                if isinstance(part.parser, Table):
                    dialect = part.parser.dialect
                    options = attrs.evolve(
                        options, delimiter=dialect.delimiter, quoting=dialect.quoting
                    )
            parts.append(FilePart(self.path, options, self.file_field, start, stop, part))
        return parts

    def _contents(self) -> Records:
        if self.opened:
            return self.opened
        records = FileRecords((self.path,), self.options)._contents(self.path)
        if isinstance(records, TextRecords):
            return attrs.evolve(records, text=records.text.between(self.start, self.stop))
        if isinstance(records, ParquetRecords) and self.stop is not None:
            return attrs.evolve(records, groups=range(self.start, self.stop))
        return records


@final
@stored("files")
@attrs.frozen(repr=False)
class FileRecords(Records):
    """Nothing detected is kept, so a pass after a file has changed reads it as it now is."""

    files: tuple[str, ...]
    options: ReadOptions
    file_field: str | None = None

    def _arguments(self) -> dict[str, Any]:
        return {"files": self.files, "options": self.options, "file_field": self.file_field}

    @property
    def paths(self) -> tuple[str, ...]:
        return self.files

    @property
    def formats(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(self._format, self.files)))

    def located(self) -> Iterator[tuple[Record, object]]:
        return itertools.chain.from_iterable(self._open(path).located() for path in self.files)

    def _split(self, size: int) -> list[Records]:
        return [part for path in self.files for part in self._open(path).parts(size)]

    def _format(self, path: str) -> str:
        known = self.options.format or binary_format(path)
        return known or text_format(*TextFile.open(path, self.options), self.options)

    def _open(self, path: str) -> Records:
        return FilePart(
            path, attrs.evolve(self.options, format=self._format(path)), self.file_field
        )

    def _contents(self, path: str) -> Records:
        format, options = self._format(path), self.options
        options.check_use(path, format)
        if format == "parquet":
            return ParquetRecords(path, options)
        if format == "midi":
            return MidiRecords(path, options)
        text, head = TextFile.open(path, options)
        if format in ("csv", "tsv"):
            text, table = open_table(text, format, options)
            return TextRecords(text, format, table)
        parser = Conll.detect(head, options) if format == "conll" else _PARSERS[format]
        return TextRecords(text, format, parser, options.columns)
