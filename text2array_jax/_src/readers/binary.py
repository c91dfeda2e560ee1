"""Parquet and MIDI files."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, final

import attrs

from text2array_jax._src.core.extras import require
from text2array_jax._src.readers.midi import read_events
from text2array_jax._src.readers.options import ReadOptions, find_columns
from text2array_jax._src.readers.paths import decompressor, open_bytes
from text2array_jax._src.readers.places import BLOCK_BYTES, Place, too_large
from text2array_jax._src.readers.records import Record, Records
from text2array_jax._src.readers.textrecords import select

_BATCH_BYTES = 2**22
_BATCH_ROWS = 1024


@final
@attrs.frozen(repr=False)
class ParquetRecords(Records):
    path: str
    options: ReadOptions
    groups: range | None = None

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path,)

    @property
    def formats(self) -> tuple[str, ...]:
        return ("parquet",)

    def located(self) -> Iterator[tuple[Record, object]]:
        with self._open() as file:
            present = file.schema_arrow.names
            positions = find_columns(self.options.columns or present, present, self.path)
            stored = {name: present[i] for name, i in positions.items()}
            groups = self._groups(file)
            row = sum(file.metadata.row_group(i).num_rows for i in range(groups.start))
            for group in groups:
                for batch in self._batches(file, group, sorted(set(stored.values())), row):
                    columns = [batch.column(name).to_pylist() for name in stored.values()]
                    for values in zip(*columns, strict=True):
                        row += 1
                        yield dict(zip(stored, values, strict=True)), self._place(row)

    def _batches(self, file: Any, group: int, names: list[str], before: int) -> Iterator[Any]:
        """A row group in small batches, of which no row is over the limit."""
        limit, metadata = self.options.max_record_bytes, file.metadata.row_group(group)
        chunks = map(metadata.column, range(metadata.num_columns))
        size = sum(
            chunk.total_uncompressed_size
            for chunk in chunks
            if any(f"{chunk.path_in_schema}.".startswith(f"{name}.") for name in names)
        )
        mean = size // max(metadata.num_rows, 1)
        if mean > limit + BLOCK_BYTES:  # the margin allows for page headers
            raise too_large(f"{self.path}, row group from row {before + 1}", limit)
        rows = max(1, min(_BATCH_ROWS, _BATCH_BYTES // (mean + 1)))
        for batch in file.iter_batches(rows, [group], names, use_threads=False):
            if batch.nbytes > limit:
                for i in range(len(batch)):
                    if batch.slice(i, 1).nbytes > limit:
                        raise too_large(self._place(before + i + 1), limit)
            before += len(batch)
            yield batch

    def _split(self, size: int) -> list[Records]:
        if decompressor(self.path):
            return [self]
        with self._open() as file:
            groups = self._groups(file)
            edges, held = [groups.start], 0
            for group in groups:
                if held >= size:
                    edges.append(group)
                    held = 0
                held += file.metadata.row_group(group).total_byte_size
        pairs = itertools.pairwise([*edges, groups.stop])
        return [attrs.evolve(self, groups=range(*pair)) for pair in pairs]

    def _groups(self, file: Any) -> range:
        return range(file.num_row_groups) if self.groups is None else self.groups

    def _place(self, row: int) -> Place:
        return Place(self.path, row, unit="row")

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        arrow, parquet = require("pyarrow", "arrow"), require("pyarrow.parquet", "arrow")
        with open_bytes(self.path) as source:
            try:
                yield parquet.ParquetFile(source, buffer_size=_BATCH_BYTES, pre_buffer=False)
            except (arrow.ArrowException, OSError) as error:
                raise ValueError(
                    f"{self.path} is cut off or is not Parquet ({error}): restore it"
                ) from None


@final
@attrs.frozen(repr=False)
class MidiRecords(Records):
    path: str
    options: ReadOptions

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path,)

    @property
    def formats(self) -> tuple[str, ...]:
        return ("midi",)

    def located(self) -> Iterator[tuple[Record, object]]:
        data, limit = bytearray(), self.options.max_record_bytes
        with open_bytes(self.path) as file:
            while chunk := file.read(BLOCK_BYTES):
                data += chunk
                if len(data) > limit:
                    raise too_large(self.path, limit)
        sample = {"events": read_events(bytes(data), self.path)}
        yield select(sample, self.options.columns or ("events",), self.path), self.path

    def _split(self, size: int) -> list[Records]:
        return [self]
