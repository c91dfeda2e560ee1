"""An immutable sequence of samples, held as columns."""

import operator
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, final, overload

import numpy as np

from text2array_jax._src.core.checks import check_bools, check_int
from text2array_jax._src.core.chunks import chunks, lacks_field
from text2array_jax._src.core.dtypes import is_text
from text2array_jax._src.core.files import PathLike
from text2array_jax._src.core.nested import int_array, to_ragged
from text2array_jax._src.core.pickling import restores, stored
from text2array_jax._src.core.ragged import Column, Ragged, where_value
from text2array_jax._src.core.samples import Array, Sample, Where, as_samples, sample_number
from text2array_jax._src.data import editing
from text2array_jax._src.data.columns import select
from text2array_jax._src.data.extracting import values_of
from text2array_jax._src.data.joining import copied, join_tables
from text2array_jax._src.data.rows import from_samples, plain_info, to_samples
from text2array_jax._src.data.source_index import Numbering
from text2array_jax._src.data.stats import Stats, describe
from text2array_jax._src.data.table import FieldData, FieldTable
from text2array_jax._src.storage import arrow, folders, token_files
from text2array_jax._src.storage.keys import from_stored
from text2array_jax._src.tokens.store import StringStore
from text2array_jax._src.tokens.vocab import Vocab
from text2array_jax._src.tokens.vocabulary import lookup
from text2array_jax._src.transforms.split import first_part


@stored("dataset of fields", table="_table")
@final
class Dataset(Sequence[Sample]):
    """An immutable sequence of samples, held as flat columns that remember their padding.

    Make one with :meth:`Schema.encode`, :meth:`from_samples`, :meth:`from_arrays`,
    :meth:`from_tokens`, :meth:`from_arrow` or :meth:`load`. An int index gives a sample as a dict.
    A slice, an index array or a boolean mask gives a Dataset that shares the values. Like every
    other edit, it keeps padding, vocabularies and segments.

    Example:
        >>> data = t2a.Dataset.from_samples([{"ws": [4, 5]}, {"ws": [6]}, {"ws": [7, 8, 9]}])
        >>> data[1]
        {'ws': [6]}
        >>> list(data[data.lengths("ws") > 1])
        [{'ws': [4, 5]}, {'ws': [7, 8, 9]}]
    """

    def __init__(self, _table: FieldTable[Any]) -> None:
        if not isinstance(_table, FieldTable):
            raise TypeError("make a Dataset with Dataset.from_samples() or Dataset.from_arrays()")
        self._table: FieldTable[Column] = _table

    @classmethod
    def from_samples(
        cls,
        samples: Iterable[Any],
        vocab: Mapping[str, StringStore] | None = None,
        *,
        names: Sequence[str] | None = None,
    ) -> "Dataset":
        """Turn samples into columns, in one pass.

        Args:
            samples: Mappings, a pandas DataFrame or a Hugging Face dataset.
            vocab: Turns the strings of its fields into int32 ids.
            names: The field names of tuple samples.
        """
        stores = Vocab(vocab or {})
        parts: list[FieldTable[Ragged]] = []
        places: list[object] = []
        for chunk in chunks(as_items(samples), names):
            part = from_samples(chunk)
            if parts and (odd := sorted(part.keys() ^ parts[0].keys(), key=str)):
                raise lacks_field(odd[0], places[0] if odd[0] in part else chunk.place(0))
            for name in stores.keys() & part.keys():
                ids = _ids(part[name].values, stores[name], name, chunk.where)
                packed = part[name].axis.segments is not None
                part[name] = part[name].replace(values=ids) if packed else FieldData(ids)
            parts.append(part)
            places.append(chunk.place(0))
        parts = parts or [FieldTable()]
        for name in parts[0]:  # plain samples take the padding and the axes of a Dataset's
            known = next((part[name] for part in parts if not part[name].is_plain), None)
            for part in parts:
                if known and part[name].is_plain and known.axis.segments is None:
                    part[name] = part[name].replace(
                        info=known.info, axes=known.axes, points_into=known.points_into
                    )
        table = join_tables(parts, copied, lambda at: f"the samples from {places[at]}")
        for name in stores.keys() & table.keys():
            store = stores[name]
            roles = store.specials or {"pad": "<pad>", "unk": store.default or "<unk>"}
            specials = {role: store.map[token] for role, token in roles.items() if token in store}
            info = table[name].info.with_ids(specials)._replace(tokens=tuple(store))
            table[name] = table[name].replace(info=info)
        return cls(_as_source(editing.verified(table)))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any] | None = None, /, **named: Any) -> "Dataset":
        """Make a Dataset from one array, or one list of values, per field.

        An array is copied unless it is read-only or memory-mapped.
        """
        given = {**(arrays or {}), **named}
        table = FieldTable({name: _plain_field(values, name) for name, values in given.items()})
        sizes = {name: len(field.values) for name, field in table.items()}
        if len(set(sizes.values())) > 1:
            raise ValueError(f"every field must have the same number of samples (got {sizes})")
        return cls(_as_source(table))

    @classmethod
    def from_tokens(
        cls,
        source: Any,
        *,
        dtype: Any = None,
        eos: int | None = None,
        name: str = "ids",
        like: "Dataset | None" = None,
    ) -> "Dataset":
        """Make a Dataset of documents from ids that were tokenized elsewhere.

        The ids are shared or memory-mapped, never copied, so leave them unchanged. They are int32
        in samples and batches.

        Args:
            source: An array of integers, or the path, URL or glob of ``.npy`` files, files of
                llm.c, or files of nothing but ids. Each file ends a document, and so does each row
                of two axes.
            dtype: The type of the ids in a file with no header, as in ``"uint16"``.
            eos: The id after which a document ends. Ids after the last one are a document too.
            name: The name of the field.
            like: A Dataset whose field ``name`` lends its vocabulary and padding, so that the two
                can be joined or mixed.

        Notes:
            - A file is read once to find each ``eos``, and 8 bytes are held for each document. With
              no ``eos``, each file is one document, for :func:`pack` or :func:`windows` to cut.
            - If the field of ``like`` lists its tokens, an id beyond them is refused.
            - For a file with another header, pass
              ``np.memmap(path, dtype, "r", offset=header_bytes)``. Unlike a path, that is pickled
              with all its values. A pickle that holds a path is refused if the file was replaced
              since.
        """
        model = None if like is None else table_of(like)
        field = token_files.from_tokens(source, dtype, eos, name, model)
        return cls(_as_source(FieldTable({name: field})))

    @classmethod
    def from_arrow(cls, table: Any) -> "Dataset":
        """Make a Dataset that shares the memory of an Arrow table or a Hugging Face dataset.

        The fields of a struct get dotted names. A null is an error that names its row.

        It also takes a pandas DataFrame. Numbers and strings are not copied, in lists of any depth,
        chunks and slices. Booleans, dictionaries, views and Python objects are.
        """
        return cls(arrow.from_arrow(table))

    def to_arrow(self) -> Any:
        """An Arrow table from which :meth:`from_arrow` gives this Dataset back.

        Padding and segments are kept in the table's metadata and in extra columns. They survive a
        Parquet file, and the table itself serves as this Dataset. pandas and Hugging Face drop the
        metadata, and :func:`read` refuses a packed file.
        """
        return arrow.to_arrow(self._table)

    def save(self, path: PathLike) -> None:
        """Write the Dataset to a folder or URL. One already there stays whole until this one is."""
        folders.save(path, self._table)

    @classmethod
    def load(cls, path: PathLike, *, verify: bool = False) -> "Dataset":
        """Open a saved Dataset, memory-mapped. Only ``verify`` reads it, to compare checksums."""
        check_bools(verify=verify)
        return cls(folders.load(path, verify))

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the fields."""
        return tuple(self._table)

    def __len__(self) -> int:
        return self._table.size

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} samples, fields={list(self.fields)})"

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | Array) -> "Dataset": ...
    def __getitem__(self, index: Any) -> Any:
        size = len(self)
        if hasattr(index, "__index__") and np.ndim(index) == 0:
            return to_samples(self._table, _positions([operator.index(index)], size))[0]
        rows = _positions(index, size)
        return Dataset(self._table.map(lambda column: select(column, rows)))

    def __iter__(self) -> Iterator[Sample]:
        for start in range(0, size := len(self), 128):
            yield from to_samples(self._table, np.arange(start, min(start + 128, size)))

    def split(
        self, fraction: float, *, seed: int = 0, stratify: Any = None, group: Any = None
    ) -> tuple["Dataset", "Dataset"]:
        """A random ``fraction`` of the samples, and the rest, each in the present order.

        ``stratify`` names a scalar field, or gives one class per sample. Each class is then split
        by ``fraction``, to within one sample.

        ``group`` names a field, or gives one value per sample. Samples with the same value stay
        together, so the parts are only as near to ``fraction`` as whole groups allow. With
        ``stratify``, a group counts as its most common class.
        """
        chosen = first_part(self._table, fraction, check_int("seed", seed, None), stratify, group)
        return self[chosen], self[~chosen]

    def column(self, name: str) -> Any:
        """All values of one field: an array for scalars, else a list of one array per sample.

        A nested field has lists down to its last axis. The arrays are read-only.

        They are copies unless the field lies whole in memory.
        """
        return values_of(self._table[name].values)

    def select(self, *names: str) -> "Dataset":
        """A Dataset of these fields alone, which shares their values."""
        if not names or not all(isinstance(name, Hashable) for name in names):
            raise TypeError(
                f"select takes field names, as in select('ids', 'label') (got {names!r:.60}): "
                "to choose samples, index the Dataset"
            )
        fields = {name: self._table[name] for name in names}
        return Dataset(self._table.with_only(fields))

    def with_fields(self, /, **values: Any) -> "Dataset":
        """A Dataset with more fields, or with some replaced, which shares the other values.

        Each argument has one value per sample, as for :meth:`from_arrays`. New values of the
        same nesting and kind keep the padding and vocabulary of the field that they replace. A
        new field that is as long as another in every sample takes its side, row length and
        segments. A Dataset of one field, as from :meth:`select`, brings its own.

        So ``with_fields(ids=data.select("words"))`` gives a field a second name. You cannot
        overwrite a missing label: put guessed labels in a new field.
        """
        plain, described = {}, {}
        for name, given in values.items():
            if not isinstance(given, Dataset):
                plain[name] = _plain_field(given, name)
            elif len(given.fields) == 1:
                [(old_name, field)] = given._table.items()
                described[name] = field.renamed(old_name, name)
            else:
                raise ValueError(
                    f"field '{name}' is given a Dataset with the fields {list(given.fields)}: "
                    "select() one of them"
                )
        return Dataset(editing.with_fields(self._table, plain, described))

    @property
    def source_index(self) -> Array:
        """int64: each sample's place among the samples that were encoded or converted.

        It leads back to them after skipping, slicing, :func:`windows` and saving. In a joined or
        mixed Dataset, each sample keeps its place in its own source. Packed rows have none.

        It survives pickling, but not :meth:`to_arrow` unless it was just the row number.
        ``data.with_fields(source=data.source_index)`` carries it through packing and Arrow, and
        into batches.
        """
        if self._table.source_index is not None:
            return self._table.source_index.take(np.arange(len(self))).values
        if self._table.is_packed:
            raise ValueError(
                "a packed row holds several samples, so it has no source_index: keep that as a "
                "field before packing, with data.with_fields(source=data.source_index)"
            )
        raise ValueError(
            "source_index is not known, as these samples were stored without it, or passed "
            "through Arrow after some were skipped or moved: encode them again, or first "
            "keep it as a field, with data.with_fields(source=data.source_index)"
        )

    def lengths(self, name: str) -> Array:
        """Each sample's length on the first axis of the field ``name``: int32, if all fit."""
        lengths = self._table.sequence(name).lengths()
        return lengths.astype(np.int32, copy=False) if lengths.max(initial=0) < 2**31 else lengths

    def stats(self) -> Stats:
        """Lengths, token counts, unknown rates and what was truncated, for each field."""
        return describe(self._table)


@restores("dataset")
def _dataset_of_format_1(_columns: dict[str, Column], _traits: Any, _skipped: int) -> Dataset:
    return Dataset(from_stored(_columns, {"traits": _traits, "skipped": _skipped}))


def as_items(source: Any) -> Any:
    """``source`` as something to iterate or index. A Dataset's Arrow table is that Dataset."""
    described = type(source) is not list and arrow.is_described(source)
    return Dataset.from_arrow(source) if described else as_samples(source)


def table_of(data: Any) -> FieldTable[Column]:
    """The fields of a Dataset, or of samples that are turned into one."""
    data = data if type(data) is Dataset else as_items(data)
    return (data if isinstance(data, Dataset) else Dataset.from_samples(data))._table


def _as_source(table: FieldTable[Any]) -> FieldTable[Any]:
    """``table``, with a source index that counts its rows, unless those are packed."""
    if not table.is_packed:
        table.source_index = Numbering(table.size)
    return table


def _plain_field(values: Any, name: str) -> FieldData[Ragged]:
    """A field of one array, or one list of values."""
    if hasattr(values, "__array__"):
        shared = isinstance(values, np.memmap) or not np.asarray(values).flags.writeable
        values = np.asarray(values) if shared else np.array(values, order="C")
    if isinstance(values, str | Mapping) or not np.iterable(values):
        raise TypeError(f"field '{name}' must have one value per sample (got {values!r:.40})")
    values = values if isinstance(values, np.ndarray) else list(values)
    column = to_ragged(values, name, sample_number).compact()
    return FieldData(column, plain_info(values, column))


def _positions(index: Any, size: int) -> Array:
    """A slice, an index array or a boolean mask as positions from 0."""
    if isinstance(index, slice):
        return np.arange(*index.indices(size))
    rows = np.asarray(index)
    if rows.dtype == bool and rows.shape == (size,):
        return np.flatnonzero(rows)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise TypeError(
            f"index a Dataset with an int, a slice, a list of ints or {size} bools "
            f"(got {index!r:.60})"
        )
    outside = (rows < -size) | (rows >= size)
    if outside.any():
        raise IndexError(f"index {rows[outside][0]} is out of range for {size:,} samples")
    rows = rows.astype(np.int64)
    return np.where(rows < 0, rows + size, rows)


def _ids(column: Ragged, store: StringStore, name: str, where: Where) -> Ragged:
    if is_text(column.values):
        found = lookup(store, column.values.tolist(), name, where_value(column.offsets, where))
        return Ragged(int_array(found, "i"), column.offsets)
    return column.cast_if_exact(np.int32)
