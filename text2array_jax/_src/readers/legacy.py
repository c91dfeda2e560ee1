"""Loading the pickles of release 0.1, which name that release's modules and classes.

Each old name is bound to a stand-in that keeps the old attributes, and reads through today's
classes. Nothing else in the package knows these names.
"""

import sys
import types
from collections.abc import Iterator
from typing import Any, final

import attrs

from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.rows import Rows
from text2array_jax._src.readers.cells import CsvDialect
from text2array_jax._src.readers.conll import TokenParser
from text2array_jax._src.readers.delimited import RowParser
from text2array_jax._src.readers.files import TextFile
from text2array_jax._src.readers.options import Place, ReadOptions
from text2array_jax._src.readers.read import FileRecords, ParallelRecords
from text2array_jax._src.readers.records import Records, TextReader


@final
class _Attributes:
    """Stands in for an object within old Records."""


def _plain(value: Any) -> Any:
    """``value`` with each stand-in replaced by a dict of its attributes."""
    if isinstance(value, _OldRecords):
        return value._state
    if isinstance(value, _Attributes):
        return {name: _plain(inner) for name, inner in vars(value).items()}
    return tuple(map(_plain, value)) if isinstance(value, tuple) else value


@final
@stored("records of 0.1")
class _OldRecords(Records):
    """Stands in for each class of Records. Their attributes tell them apart."""

    def __init__(self, state: dict[str, Any]) -> None:
        self._state = {name: _plain(value) for name, value in state.items()}
        inner = self._state.get("records", self._state)
        self.paths = inner.get("files") or (inner.get("text", inner)["path"],)

    __setstate__ = __init__

    def _arguments(self) -> dict[str, Any]:
        return {"state": self._state}

    @property
    def formats(self) -> tuple[str, ...]:
        return _convert(self._state).formats

    def _rows(self) -> Iterator[Rows]:
        return _convert(self._state)._rows()

    def _split(self, size: int) -> list[Records]:
        return _convert(self._state).parts(size) if "files" in self._state else [self]


def _convert(state: dict[str, Any], file_field: str | None = None) -> Records:
    if "records" in state:  # Tagged
        return _convert(state["records"], state["field"])
    if "text" in state:  # TextRecords
        return _text_part(file_field, **state)
    options = state["options"]
    if "ranges" in state:  # ParallelRecords
        ranges = tuple((text["start"], text["stop"]) for text in state["ranges"])
        return ParallelRecords(state["fields"], state["files"], options, ranges)
    if "files" in state:  # FileRecords
        return FileRecords(state["files"], options, state["file_field"])
    options = attrs.evolve(options, format="parquet" if "groups" in state else "midi")
    row_groups = state.get("groups")  # ParquetRecords, or else MidiRecords
    start, stop = (0, None) if row_groups is None else (row_groups.start, row_groups.stop)
    return FileRecords((state["path"],), options, file_field, start, stop)


def _text_part(
    file_field: str | None, text: Any, format: str, parser: Any, columns: Any
) -> Records:
    """An old part holds what was guessed and not the options, so its parser must be rebuilt."""
    path, reader = text["path"], None
    options = ReadOptions(
        format=format,
        columns=columns,
        skip_rows=text["skip"],
        encoding=text["encoding"],
        max_record_bytes=text["limit"],
    )
    if format in ("csv", "tsv", "conll"):
        if format == "conll":
            parse = TokenParser(**parser).parse
        else:
            parse = RowParser(**parser | {"dialect": CsvDialect(**parser["dialect"])}).parse
        file, fields = TextFile.open(path, options)[0], tuple(dict(parser["fields"]))
        reader = TextReader(path, options, file, parse, fields, None, columns)
    return FileRecords((path,), options, file_field, text["start"], text["stop"], reader)


def _bind(stand_in: type, names: str) -> None:
    """Bind each ``module.Class`` of ``names`` to ``stand_in``, in a new module if need be."""
    for old in names.split():
        module, _, name = f"text2array_jax._src.readers.{old}".rpartition(".")
        setattr(sys.modules.setdefault(module, types.ModuleType(module)), name, stand_in)


_bind(_OldRecords, "files.FileRecords files.Tagged parallel.ParallelRecords")
_bind(_OldRecords, "textrecords.TextRecords binary.ParquetRecords binary.MidiRecords")
_bind(_Attributes, "textfile.TextFile tables.Table cells.Dialect conll.Conll conll.Conllu")
_bind(_Attributes, "jsons.Json jsons.JsonLines plain.Lines plain.Paragraphs plain.WholeText")
_bind(Place, "places.Place")
# ``options.ReadOptions`` still exists. Its old attributes are the keywords of ``read``.
ReadOptions.__setstate__ = lambda self, state: self.__init__(**state)  # type: ignore[attr-defined]
