"""Parquet files. Their ranges count row groups."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from text2array_jax._src.core.messages import record_too_large
from text2array_jax._src.core.rows import Rows
from text2array_jax._src.readers.arrow_columns import (
    BATCH_ROWS,
    ArrowColumns,
    cuts_by_size,
    refusing_damage,
)
from text2array_jax._src.readers.files import BLOCK_BYTES, is_compressed, open_bytes
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.records import Format, Reader

_BATCH_BYTES = 2**22
_SETTINGS = {"buffer_size": _BATCH_BYTES, "pre_buffer": False, "page_checksum_verification": True}


@contextlib.contextmanager
def _parquet_file(path: str) -> Iterator[Any]:
    from pyarrow import parquet

    with open_bytes(path) as file, refusing_damage(path, "Parquet"):
        yield parquet.ParquetFile(file, **_SETTINGS)


def _open(path: str, options: ReadOptions) -> Reader:
    with _parquet_file(path) as file:
        schema, metadata = file.schema_arrow, file.metadata
    row_groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    columns, limit = ArrowColumns(path, schema, options), options.max_record_bytes
    names = sorted(set(columns.names))

    def first_row(at: int) -> int:
        return 1 + sum(row_group.num_rows for row_group in row_groups[:at])

    def batches(start: int, stop: int | None) -> Iterator[Any]:
        with _parquet_file(path) as file:
            for at in range(len(row_groups))[start:stop]:
                mean = _mean_row_bytes(row_groups[at], names)
                if mean > limit + BLOCK_BYTES:  # the margin allows for page headers
                    raise record_too_large(f"{path}, row group from row {first_row(at)}", limit)
                size = max(1, min(BATCH_ROWS, _BATCH_BYTES // (mean + 1)))
                yield from file.iter_batches(size, [at], names, use_threads=False)

    def rows(start: int, stop: int | None) -> Rows:
        return columns.rows(batches(start, stop), first_row(start))

    cuts = functools.partial(cuts_by_size, [row_group.total_byte_size for row_group in row_groups])
    return Reader(options, rows, None if is_compressed(path) else cuts, columns.class_names)


def _mean_row_bytes(row_group: Any, names: list[str]) -> int:
    """What the columns ``names``, and those nested in them, take in an average row."""
    prefixes = tuple(f"{name}." for name in names)
    columns = map(row_group.column, range(row_group.num_columns))
    wanted = (column for column in columns if f"{column.path_in_schema}.".startswith(prefixes))
    return int(sum(each.total_uncompressed_size for each in wanted) // max(row_group.num_rows, 1))


FORMATS = (Format("parquet", _open, ("parquet", "pq"), signatures=(b"PAR1\x15",), noun="row"),)
