"""The columns of a Parquet or Arrow file, with what Hugging Face's datasets noted about them."""

import contextlib
import functools
import json
from collections.abc import Iterable, Iterator
from typing import Any, final

from text2array_jax._src.core.messages import error_at, record_too_large
from text2array_jax._src.core.rows import Numbered, Rows
from text2array_jax._src.core.samples import arrow_values
from text2array_jax._src.readers.files import FilePlace
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.records import find_columns

#: The most rows to turn into Python values at a time.
BATCH_ROWS = 1024


@final
class ArrowColumns:
    """The columns that the options choose from a file with this Arrow ``schema``."""

    def __init__(self, path: str, schema: Any, options: ReadOptions) -> None:
        self._place = functools.partial(FilePlace, path, unit="row")
        self._limit = options.max_record_bytes
        self._fields = options.columns or tuple(schema.names)
        #: The name of each in the file.
        self.names = find_columns(self._fields, schema.names, path)
        metadata = schema.metadata or {}
        traits = json.loads(metadata.get(b"text2array_jax.traits.1", "{}"))
        if {column["segments"] for column in traits.values()}.intersection(self.names):
            raise ValueError(
                f"{path} holds a packed Dataset, whose segments samples cannot carry: open it "
                "with Dataset.from_arrow(pyarrow.parquet.read_table(path))"
            )
        features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features")
        self.class_names: dict[str, list[str]] = {}
        self._json_keys: list[list[str]] = []
        for field, name in zip(self._fields, self.names, strict=True):
            for keys, feature in _leaves((features or {}).get(name), [field]):
                if feature["_type"] == "ClassLabel" and feature.get("names"):
                    self.class_names[".".join(keys)] = feature["names"]
                elif feature["_type"] == "Json" and feature.get("decode", True):
                    self._json_keys.append(keys)

    def rows(self, batches: Iterable[Any], first_row: int) -> Rows:
        """The samples in some consecutive record batches."""
        return Rows(self._numbered(batches, first_row), self._fields, self._place, self.class_names)

    def _numbered(self, batches: Iterable[Any], row: int) -> Numbered:
        for batch in batches:
            for at in range(len(batch) if batch.nbytes > self._limit else 0):
                if batch.slice(at, 1).nbytes > self._limit:
                    raise record_too_large(self._place(row + at), self._limit)
            values = [arrow_values(batch.column(name)) for name in self.names]
            for field, *keys in self._json_keys:
                at = self._fields.index(field)
                values[at] = [self._parsed(v, keys, n) for n, v in enumerate(values[at], row)]
            yield from zip(range(row, row + len(batch)), *values, strict=True)
            row += len(batch)

    def _parsed(self, value: Any, keys: list[str], row: int) -> Any:
        """``value`` with the JSON parsed that ``keys`` lead to, through lists of any depth."""
        if isinstance(value, list):
            return [self._parsed(item, keys, row) for item in value]
        if isinstance(value, dict) and keys and keys[0] in value:
            return value | {keys[0]: self._parsed(value[keys[0]], keys[1:], row)}
        try:
            return json.loads(value) if isinstance(value, str) and not keys else value
        except (ValueError, RecursionError) as error:
            problem = f"a Json column holds text that is not valid JSON ({error})"
            raise error_at(self._place(row), problem, "leave it out with {columns}") from None


def _leaves(feature: Any, keys: list[str]) -> Iterator[tuple[list[str], dict[str, Any]]]:
    """The features within lists and records, each after the keys that lead to it."""
    if isinstance(feature, list):
        yield from _leaves(feature[0], keys)
    elif isinstance(feature, dict):
        if not isinstance(feature.get("_type"), str):
            for key, inner in feature.items():
                yield from _leaves(inner, [*keys, key])
        elif "feature" in feature:
            yield from _leaves(feature["feature"], keys)
        else:
            yield keys, feature


@contextlib.contextmanager
def refusing_damage(path: str, format: str) -> Iterator[None]:
    """Name the file in any error of pyarrow."""
    from pyarrow import ArrowException

    try:
        yield
    except (ArrowException, OSError) as error:
        problem = f"{path} is cut off, damaged or not {format} ({error}): restore it"
        raise ValueError(problem) from None


def cuts_by_size(sizes: Iterable[int], goal: int) -> list[int]:
    """Where to divide items of these sizes into runs that each reach ``goal``."""
    cuts, held = [], 0
    for at, size in enumerate(sizes):
        if held >= goal:
            cuts.append(at)
            held = 0
        held += size
    return cuts
