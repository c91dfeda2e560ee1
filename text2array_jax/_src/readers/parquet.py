"""Parquet files. Their ranges count row groups."""

import contextlib
import functools
import json
from collections.abc import Iterator
from typing import Any

from text2array_jax._src.core.messages import too_large
from text2array_jax._src.core.rows import Numbered, Rows
from text2array_jax._src.core.samples import arrow_values
from text2array_jax._src.readers.files import BLOCK_BYTES, Place, is_compressed, open_bytes
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.records import Format, Reader, find_columns

_BATCH_BYTES = 2**22
_BATCH_ROWS = 1024
_SETTINGS = {"buffer_size": _BATCH_BYTES, "pre_buffer": False, "page_checksum_verification": True}


@contextlib.contextmanager
def _parquet_file(path: str) -> Iterator[Any]:
    from pyarrow import ArrowException, parquet

    with open_bytes(path) as file:
        try:
            yield parquet.ParquetFile(file, **_SETTINGS)
        except (ArrowException, OSError) as error:
            problem = f"{path} is cut off, damaged or not Parquet ({error}): restore it"
            raise ValueError(problem) from None


def _open(path: str, options: ReadOptions) -> Reader:
    with _parquet_file(path) as file:
        schema, metadata = file.schema_arrow, file.metadata
    row_groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    fields, limit = options.columns or tuple(schema.names), options.max_record_bytes
    names = find_columns(fields, schema.names, path)
    place = functools.partial(Place, path, unit="row")
    traits = json.loads((schema.metadata or {}).get(b"text2array_jax.traits.1", "{}"))
    if {own["segments"] for own in traits.values()}.intersection(names):
        raise ValueError(
            f"{path} holds a packed Dataset, whose segments samples cannot carry: open it "
            "with Dataset.from_arrow(pyarrow.parquet.read_table(path))"
        )

    def numbered(start: int, stop: int | None) -> Numbered:
        row = 1 + sum(row_group.num_rows for row_group in row_groups[:start])
        with _parquet_file(path) as file:
            for at in range(len(row_groups))[start:stop]:
                mean = _mean_row_bytes(row_groups[at], names)
                if mean > limit + BLOCK_BYTES:  # the margin allows for page headers
                    raise too_large(f"{path}, row group from row {row}", limit)
                size = max(1, min(_BATCH_ROWS, _BATCH_BYTES // (mean + 1)))
                for batch in file.iter_batches(size, [at], sorted(set(names)), use_threads=False):
                    suspects = range(len(batch) if batch.nbytes > limit else 0)
                    if large := [i for i in suspects if batch.slice(i, 1).nbytes > limit]:
                        raise too_large(place(row + large[0]), limit)
                    columns = [arrow_values(batch.column(name)) for name in names]
                    yield from zip(range(row, row + len(batch)), *columns, strict=True)
                    row += len(batch)

    cuts = None if is_compressed(path) else functools.partial(_cuts, row_groups)
    return Reader(options, lambda start, stop: Rows(numbered(start, stop), fields, place), cuts)


def _mean_row_bytes(row_group: Any, names: list[str]) -> int:
    """What the columns ``names``, and those nested in them, take in an average row."""
    prefixes = tuple(f"{name}." for name in names)
    columns = map(row_group.column, range(row_group.num_columns))
    wanted = (column for column in columns if f"{column.path_in_schema}.".startswith(prefixes))
    return int(sum(each.total_uncompressed_size for each in wanted) // max(row_group.num_rows, 1))


def _cuts(row_groups: list[Any], size: int) -> list[int]:
    cuts, held = [], 0
    for at, row_group in enumerate(row_groups):
        if held >= size:
            cuts.append(at)
            held = 0
        held += row_group.total_byte_size
    return cuts


FORMATS = (Format("parquet", _open, ("parquet", "pq"), signature=b"PAR1\x15", noun="row"),)
