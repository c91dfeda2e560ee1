"""Loading the oldest pickles of readers, which name modules and classes that have since moved.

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
from text2array_jax._src.readers import vectors
from text2array_jax._src.readers.cells import CsvDialect
from text2array_jax._src.readers.conll import ConllLayout
from text2array_jax._src.readers.delimited import table_reader
from text2array_jax._src.readers.files import FilePlace, TextFile
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.read import FileRecords, ParallelRecords
from text2array_jax._src.readers.records import Records
from text2array_jax._src.readers.sentences import sentence_reader
from text2array_jax._src.readers.table_rows import Table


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
        self._current = _convert(self._state)
        self.paths = self._current.paths

    __setstate__ = __init__

    def _arguments(self) -> dict[str, Any]:
        return {"state": self._state}

    @property
    def formats(self) -> tuple[str, ...]:
        return self._current.formats

    def _rows(self) -> Iterator[Rows]:
        part, state = self._current, self._state.get("records", self._state)
        if not (state.get("parser") and isinstance(part, FileRecords)):
            return part._rows()
        # A part of a table or a column file holds what was guessed, and not the options. The
        # parsers of other formats had no attributes, so came out empty above.
        text = TextFile.open(part.paths[0], part.options)
        guessed = state["parser"] | {"fields": dict(state["parser"]["fields"])}
        if "dialect" in guessed:
            dialect = CsvDialect(**guessed.pop("dialect"))
            reader = table_reader(text, dialect, Table(**guessed))
        else:
            reader = sentence_reader(text, ConllLayout(**guessed))
        return iter([part._rows_of(text.path, reader)])

    def _split(self, size: int) -> list[Records]:
        return self._current.parts(size) if "files" in self._state else [self]


def _convert(state: dict[str, Any], file_field: str | None = None) -> Records:
    if "records" in state:  # Tagged
        return _convert(state["records"], state["field"])
    if text := state.get("text"):  # TextRecords
        given = {"format": state["format"], "columns": state["columns"], "skip_rows": text["skip"]}
        options = ReadOptions(**given, encoding=text["encoding"], max_record_bytes=text["limit"])
        return FileRecords((text["path"],), options, file_field, text["start"], text["stop"])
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


def _bind(stand_in: type, names: str) -> None:
    """Bind each ``module.Class`` of ``names`` to ``stand_in``, in a new module if need be."""
    for old in names.split():
        module, _, name = f"text2array_jax._src.readers.{old}".rpartition(".")
        setattr(sys.modules.setdefault(module, types.ModuleType(module)), name, stand_in)


_bind(_OldRecords, "files.FileRecords files.Tagged parallel.ParallelRecords")
_bind(_OldRecords, "textrecords.TextRecords binary.ParquetRecords binary.MidiRecords")
_bind(_Attributes, "textfile.TextFile tables.Table cells.Dialect conll.Conll conll.Conllu")
_bind(_Attributes, "jsons.Json jsons.JsonLines plain.Lines plain.Paragraphs plain.WholeText")
_bind(FilePlace, "places.Place")
# A pickle of the class Vectors itself holds the module that it had.
sys.modules["text2array_jax._src.data.vectors"] = vectors
# ``options.ReadOptions`` still exists. Its old attributes are the keywords of ``read``.
ReadOptions.__setstate__ = lambda self, state: self.__init__(**state)  # type: ignore[attr-defined]
