"""Parquet files."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from typing import Any, final

from text2array_jax._src.core.rows import Numbered, Rows
from text2array_jax._src.core.samples import arrow_values
from text2array_jax._src.readers.files import is_compressed, open_bytes
from text2array_jax._src.readers.options import BLOCK_BYTES, Place, too_large
from text2array_jax._src.readers.records import Format, Reader, find_columns

_BATCH_BYTES = 2**22
_BATCH_ROWS = 1024


@final
class _ParquetReader(Reader):
    """Its ranges count row groups."""

    def rows(self, start: int, stop: int | None) -> Rows:
        with self._open() as file:
            schema = file.schema_arrow
        positions = find_columns(self.options.columns or schema.names, schema.names, self.path)
        names = [schema.names[at] for at in positions.values()]
        self._refuse_packed(schema.metadata or {}, names)
        return Rows(self._numbered(start, stop, names), tuple(positions), self._place)

    def _numbered(self, start: int, stop: int | None, names: list[str]) -> Numbered:
        with self._open() as file:
            row = sum(file.metadata.row_group(i).num_rows for i in range(start))
            for row_group in range(file.num_row_groups)[start:stop]:
                for batch in self._batches(file, row_group, sorted(set(names)), row):
                    columns = [arrow_values(batch.column(name)) for name in names]
                    yield from zip(range(row + 1, row + 1 + len(batch)), *columns, strict=True)
                    row += len(batch)

    def _refuse_packed(self, metadata: dict[bytes, bytes], columns: Iterable[str]) -> None:
        """Refuse a table from ``to_arrow`` whose segments would come as one more field."""
        traits = json.loads(metadata.get(b"text2array_jax.traits.1", "{}"))
        if {own["segments"] for own in traits.values()}.intersection(columns):
            raise ValueError(
                f"{self.path} holds a packed Dataset, whose segments samples cannot carry: open it "
                "with Dataset.from_arrow(pyarrow.parquet.read_table(path))"
            )

    def _batches(self, file: Any, row_group: int, names: list[str], before: int) -> Iterator[Any]:
        """A row group in small batches, of which no row is over the limit."""
        limit, metadata = self.options.max_record_bytes, file.metadata.row_group(row_group)
        columns = map(metadata.column, range(metadata.num_columns))
        size = sum(
            column.total_uncompressed_size
            for column in columns
            if any(f"{column.path_in_schema}.".startswith(f"{name}.") for name in names)
        )
        mean = size // max(metadata.num_rows, 1)
        if mean > limit + BLOCK_BYTES:  # the margin allows for page headers
            raise too_large(f"{self.path}, row group from row {before + 1}", limit)
        rows = max(1, min(_BATCH_ROWS, _BATCH_BYTES // (mean + 1)))
        for batch in file.iter_batches(rows, [row_group], names, use_threads=False):
            suspects = range(len(batch) if batch.nbytes > limit else 0)
            if large := [i for i in suspects if batch.slice(i, 1).nbytes > limit]:
                raise too_large(self._place(before + large[0] + 1), limit)
            before += len(batch)
            yield batch

    def cuts(self, start: int, stop: int | None, size: int) -> list[int]:
        if is_compressed(self.path):
            return []
        cuts, held = [], 0
        with self._open() as file:
            for row_group in range(file.num_row_groups)[start:stop]:
                if held >= size:
                    cuts.append(row_group)
                    held = 0
                held += file.metadata.row_group(row_group).total_byte_size
        return cuts

    def _place(self, row: int) -> Place:
        return Place(self.path, row, unit="row")

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        from pyarrow import ArrowException, parquet

        with open_bytes(self.path) as file:
            try:
                yield parquet.ParquetFile(
                    file,
                    buffer_size=_BATCH_BYTES,
                    pre_buffer=False,
                    page_checksum_verification=True,
                )
            except (ArrowException, OSError) as error:
                raise ValueError(
                    f"{self.path} is cut off, damaged or not Parquet ({error}): restore it"
                ) from None


PARQUET = Format(
    "parquet", _ParquetReader, ("parquet", "pq"), options=(), signature=b"PAR1\x15", noun="row"
)
