"""Arrow files, such as Feather's and Hugging Face's. Their ranges count rows."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from text2array_jax._src.core.rows import Rows
from text2array_jax._src.core.urls import Url, file_size, inside
from text2array_jax._src.readers.arrow_columns import BATCH_ROWS, ArrowColumns, refusing_damage
from text2array_jax._src.readers.files import is_compressed, open_bytes
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.records import Format, Reader

_FILE_START, _STREAM_START = b"ARROW1\0\0", b"\xff\xff\xff\xff"


@contextlib.contextmanager
def _arrow_file(path: str) -> Iterator[tuple[Any, Iterator[Any]]]:
    """A file's schema and its record batches. In a mapped file, passing a batch is cheap."""
    from pyarrow import ipc, memory_map

    opener = open_bytes if isinstance(path, Url) or is_compressed(path) else memory_map
    with opener(path) as file, refusing_damage(path, "Arrow"):
        is_stream = file.read(len(_FILE_START)) != _FILE_START
        file.seek(0)
        if is_stream:
            stream = ipc.open_stream(file)
            yield stream.schema, iter(stream)
        else:
            indexed = ipc.open_file(file)
            yield indexed.schema, map(indexed.get_batch, range(indexed.num_record_batches))


def _open(path: str, options: ReadOptions) -> Reader:
    with _arrow_file(path) as (schema, _):
        columns = ArrowColumns(path, schema, options)

    def slices(start: int, stop: int | None) -> Iterator[Any]:
        with _arrow_file(path) as (_, batches):
            passed = 0
            for batch in batches:
                end = len(batch) if stop is None else min(len(batch), stop - passed)
                for at in range(max(start - passed, 0), end, BATCH_ROWS):
                    rows = batch.select(columns.names).slice(at, min(BATCH_ROWS, end - at))
                    rows.validate(full=True)  # or damaged offsets would point outside the file
                    yield rows
                passed += len(batch)
                if stop is not None and passed >= stop:
                    return

    def cuts(size: int) -> list[int]:
        with _arrow_file(path) as (_, batches):
            count = sum(map(len, batches))
        step = max(1, count * size // file_size(path))
        return list(range(step, count, step))

    def rows(start: int, stop: int | None) -> Rows:
        return columns.rows(slices(start, stop), start + 1)

    return Reader(options, rows, None if is_compressed(path) else cuts, columns.class_names)


def saved_files(folder: str) -> list[str]:
    """The files of the Hugging Face dataset that ``save_to_disk`` wrote there, if it did."""
    if splits := _listed(inside(folder, "dataset_dict.json"), "splits"):
        example = inside(folder, splits[0])
        raise ValueError(f"{folder} holds the splits {splits}: choose one, such as {example!r}")
    files = _listed(inside(folder, "state.json"), "_data_files")
    return [inside(folder, file["filename"]) for file in files]


def _listed(path: str, key: str) -> list[Any]:
    """The list under ``key`` in a JSON file. Other programs use these file names too."""
    try:
        with open_bytes(path) as file:
            return list(json.load(file)[key])
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return []


FORMATS = (Format("arrow", _open, signatures=(_FILE_START, _STREAM_START), noun="row"),)
