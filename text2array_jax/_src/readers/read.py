"""Files as samples, and the table of formats."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import final

import attrs

from text2array_jax._src.core.files import PathLike
from text2array_jax._src.core.messages import Option, brief, message, must
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.rows import Numbered, Rows
from text2array_jax._src.core.urls import Url, file_size, full_path, inside, locate, matching_files
from text2array_jax._src.readers import (
    arrow,
    conll,
    conllu,
    delimited,
    excel,
    fasttext,
    jsons,
    midi,
    parquet,
    plain,
)
from text2array_jax._src.readers.files import TextFile, count_lines, line_offsets, to_line
from text2array_jax._src.readers.options import COMMON_OPTIONS, MAX_RECORD_BYTES, ReadOptions
from text2array_jax._src.readers.records import Format, Reader, Records, find_columns
from text2array_jax._src.readers.sniff.formats import guess_format

# Of two formats that both recognise a file, the later wins, so the most lenient come first.
FORMATS: dict[str, Format] = {
    format.name: format
    for module in (delimited, excel, jsons, parquet, arrow, conll, conllu, fasttext, plain, midi)
    for format in module.FORMATS
}


def read(
    path: PathLike | Iterable[PathLike],
    format: str | None = None,
    *,
    columns: str | Iterable[str] | None = None,
    names: str | Iterable[str] | None = None,
    delimiter: str | None = None,
    quoting: bool | None = None,
    skip_rows: int | None = None,
    encoding: str | None = None,
    max_record_bytes: int = MAX_RECORD_BYTES,
    file_field: str | None = None,
    records: str | None = None,
    folder_field: str | None = None,
    lists: str | Iterable[str] | None = None,
    sheet: str | int | None = None,
    comments: bool = False,
    documents: bool = False,
) -> Records:
    """Read files as lazy, re-iterable samples.

    What is left out is detected, file by file. Where a file is ambiguous or malformed, iterating
    raises a ``ValueError`` that names the file, the line and the option to set.

    Args:
        path: A path or a URL, a glob, or a list of them. Files may be gzip, bz2, xz or zstd
            archives. A folder that Hugging Face's ``save_to_disk`` wrote stands for its files.
        format: One of ``csv``, ``tsv``, ``excel``, ``jsonl``, ``json``, ``parquet``, ``arrow``,
            ``conllu``, ``conll``, ``fasttext``, ``lines``, ``paragraphs``, ``text`` and ``midi``.
        columns: The fields to keep. A name with no exact match may differ in letter case.
        names: The names of all columns of a table with no header, or of a ``conll`` file. A
            CSV or TSV row that lacks the last of them has None there, with a warning.
        delimiter: The character between cells.
        quoting: Whether double quotes around a table's cell are markup, or part of its text.
        skip_rows: How many lines at the top of each file to leave out.
        encoding: The text encoding. Without it, it is detected, with a warning if it is not
            UTF-8, UTF-16 or UTF-32.
        max_record_bytes: The size over which a record, or an unpacked workbook, is refused.
        file_field: A field to add, with the name of the sample's file, as for one file per class.
        records: The keys that lead to the samples in a JSON document, as in ``"data.paragraphs"``.
            Each sample also gets the other keys of the records above it; inner keys win a clash.
        folder_field: A field to add, with the name of the file's folder.
        lists: The columns of a table whose cells are lists, as Python, NumPy or JSON print them.
            An empty cell is None. ``[]`` says that there are none, and so ends the warning.
        sheet: The name of a workbook's sheet, or its position from 0. By default the first visible
            one that holds anything, with a warning if there are several.
        comments: Add each ``# key = value`` line of a CoNLL sentence as a field. The values of a
            repeated key are joined by line ends. A key that is also a column becomes ``"# key"``.
        documents: Give one sample for each ``# newdoc``, ``-DOCSTART-`` or ``#begin document`` of
            a CoNLL file, and one for any sentences before the first. Each field is a list over
            the sentences, with None for one that lacks a comment.

    Returns:
        One dict per record. The cells of a table are strings. The result's ``filter(function)``
        and ``map(function)`` give samples of the same kind, and call the function on each pass.

    Raises:
        FileNotFoundError: If a file is missing or a glob matches nothing.

    Notes:
        - A glob's matches come in sorted order.
        - With an executor, the functions of ``filter`` and ``map`` run in the workers, and a
          process pool cannot pickle a lambda. Errors still name the line. ``map`` may not change a
          ``ClassLabel`` column, whose names would no longer fit: put new labels under a new key.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("reviews.csv").write_text("Text;Stars\\nGood, and cheap;5\\nBroke;1\\n")
        >>> list(t2a.read("reviews.csv"))
        [{'Text': 'Good, and cheap', 'Stars': '5'}, {'Text': 'Broke', 'Stars': '1'}]
        >>> list(t2a.read("*.csv", columns=["stars"]))
        [{'stars': '5'}, {'stars': '1'}]
    """
    given = locals()
    if format not in (None, *FORMATS):
        raise ValueError(must("format", f"be one of {', '.join(FORMATS)}", format))
    options = ReadOptions(**{name: given[name] for name in attrs.fields_dict(ReadOptions)})
    return FileRecords(_find_files(path), options, file_field)


def read_parallel(
    *, encoding: str | None = None, max_record_bytes: int = MAX_RECORD_BYTES, **paths: PathLike
) -> Records:
    """Read line-aligned files side by side.

    The files may differ by blank lines at their ends.

    Args:
        encoding: The text encoding of all the files, as in :func:`read`.
        max_record_bytes: The size over which a line is refused.
        **paths: For each field, under any name, the file that holds it.

    Returns:
        One dict per line. Iterating raises a ``ValueError`` if the files differ in length.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("train.en").write_text("Hello.\\nThanks.\\n")
        >>> _ = Path("train.fr").write_text("Bonjour.\\nMerci.\\n")
        >>> list(t2a.read_parallel(src="train.en", tgt="train.fr"))
        [{'src': 'Hello.', 'tgt': 'Bonjour.'}, {'src': 'Thanks.', 'tgt': 'Merci.'}]
    """
    if not paths:
        raise TypeError("read_parallel needs a file for each field, as in src='a.en', tgt='a.fr'")
    options = ReadOptions(encoding=encoding, max_record_bytes=max_record_bytes)
    files: list[str] = []
    for field, path in paths.items():
        found = _find_files(path)
        if len(found) > 1:
            raise ValueError(f"{field} must be one file (got {len(found)}: {found[0]}, ...)")
        files += found
    return ParallelRecords(tuple(paths), tuple(files), options)


def _find_files(path: PathLike | Iterable[PathLike]) -> tuple[str, ...]:
    """The absolute paths that a path, a glob or a list of either stands for."""
    if isinstance(path, str | os.PathLike):
        return _expand(path)
    if hasattr(path, "read") or isinstance(path, bytes) or not isinstance(path, Iterable):
        raise TypeError(f"path must be a path, a glob or a list of them (got {path!r})")
    items = sorted(path, key=os.fspath) if isinstance(path, set | frozenset) else path
    if found := tuple(file for item in items for file in _find_files(item)):
        return found
    raise ValueError("path must name at least one file (got an empty list)")


def _expand(path: PathLike) -> tuple[str, ...]:
    found = locate(path)
    if found.is_file():
        return (full_path(found),)
    name = found if isinstance(found, Url) else str(found)
    if found.is_dir():
        if saved := arrow.saved_files(name):
            return _find_files(saved)
        raise IsADirectoryError(f"{name} is a folder: pass a glob, such as {inside(name, '*')!r}")
    if os.path.exists(name):
        raise ValueError(f"{name} is a pipe or a device, which cannot be read twice: save it first")
    return tuple(matching_files(found))


@final
@stored("files", "paths options file_field start stop")
@attrs.frozen(repr=False)
class FileRecords(Records):
    """The samples of several files in a row, each in its own format, or of a part of one."""

    paths: tuple[str, ...]
    options: ReadOptions
    file_field: str | None = None
    #: The range of a part, which has one path. See ``Reader`` for its unit.
    start: int = 0
    stop: int | None = None
    #: The opened file of a part, so that it is not guessed at again. A pickle leaves it out.
    reader: Reader | None = attrs.field(default=None, eq=False)

    @property
    def formats(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(self._format, self.paths)))

    @property
    def is_part(self) -> bool:
        return (self.start, self.stop) != (0, None)

    def _rows(self) -> Iterator[Rows]:
        return map(self._rows_of, self.paths, self._readers(self.paths))

    def _rows_of(self, path: str, reader: Reader) -> Rows:
        rows, options = reader.rows(self.start, self.stop), self.options
        if options.columns and options.columns != rows.fields:
            rows = rows._replace(numbered=_selected(rows, options.columns), fields=options.columns)
        folder, name = os.path.split(path)
        rows = _with_field(rows, "file_field", self.file_field, name)
        return _with_field(rows, "folder_field", options.folder_field, os.path.basename(folder))

    def _split(self, size: int) -> list[Records]:
        if self.is_part:
            return [self]
        # Asking a store about each of many files is slow, and one that is not cut needs no look.
        unopened = {path for path in self.paths if _is_one_remote_part(path, size)}
        readers = self._readers([path for path in self.paths if path not in unopened])
        parts: list[Records] = []
        for path in self.paths:
            if path in unopened:
                parts.append(attrs.evolve(self, paths=(path,)))
                continue
            reader = next(readers)
            for start, stop in _ranges(reader.cuts(size) if reader.cuts else []):
                part = FileRecords((path,), reader.options, self.file_field, start, stop, reader)
                parts.append(part)
        return parts

    def _readers(self, paths: Iterable[str]) -> Iterator[Reader]:
        """The reader of each path. Refuses files in which one number means different classes."""
        first_seen: dict[str, tuple[str, Sequence[str]]] = {}
        for path in paths:
            reader = self.reader or self._open(path)
            for key, names in reader.class_names.items():
                first_path, first_names = first_seen.setdefault(key, (path, names))
                if names != first_names:
                    raise ValueError(
                        f"the classes of {key!r} are {brief(names)} in {path}, but "
                        f"{brief(first_names)} in {first_path}: encode these files apart, with "
                        "a Label that lists its classes="
                    )
            yield reader

    def _format(self, path: str) -> str:
        detected = [format for format in FORMATS.values() if not format.on_request]
        return self.options.format or guess_format(path, self.options, detected)

    def _open(self, path: str) -> Reader:
        format = FORMATS[self._format(path)]
        usable = format.options + (() if format.signatures else ("skip_rows", "encoding"))
        for option in self.options._arguments():
            if option not in COMMON_OPTIONS + usable:
                problem = "{} is read as {}, which has no use for {}: leave it out, or set {format}"
                raise ValueError(message(problem, path, format.name, Option(option)))
        return format.open(path, attrs.evolve(self.options, format=format.name))


def _is_one_remote_part(path: str, size: int) -> bool:
    """Whether a URL's name and size show that it is not cut, and has no classes to compare."""
    if not isinstance(path, Url) or path.endswith((".parquet", ".pq", ".arrow", ".feather")):
        return False
    return path.endswith((".gz", ".bz2", ".xz", ".zst")) or file_size(path) <= size


def _selected(rows: Rows, columns: tuple[str, ...]) -> Numbered:
    """The values of just the fields that ``columns`` names."""
    for number, sample in rows.samples():
        exact = all(map(sample.__contains__, columns))
        found = columns if exact else find_columns(columns, list(sample), rows.place(number))
        yield number, *map(sample.__getitem__, found)


def _with_field(rows: Rows, option: str, field: str | None, name: str) -> Rows:
    """``rows`` with ``name`` as one more field, if ``option`` asks for one."""
    if field is None:
        return rows

    def numbered() -> Numbered:
        for row in rows.numbered:
            if field in (row[1] if rows.fields is None else rows.fields):
                template = "{} has a field {}: change {}"
                raise ValueError(message(template, rows.place(row[0]), repr(field), Option(option)))
            yield (row[0], row[1] | {field: name}) if rows.fields is None else (*row, name)

    fields = None if rows.fields is None else (*rows.fields, field)
    return rows._replace(numbered=numbered(), fields=fields)


@final
@stored("parallel files", "fields paths options ranges")
@attrs.frozen(repr=False)
class ParallelRecords(Records):
    """Files whose lines correspond, read side by side."""

    fields: tuple[str, ...]
    paths: tuple[str, ...]
    options: ReadOptions
    ranges: tuple[tuple[int, int | None], ...] = ()  # of a part: its bytes in each file

    formats = ("lines",)

    def _rows(self) -> Iterator[Rows]:
        texts = self._texts()
        yield Rows(self._side_by_side(texts), self.fields, texts[0].place)

    def _side_by_side(self, texts: tuple[TextFile, ...]) -> Numbered:
        streams = [(line for _, line in text.lines()) for text in texts]
        for number, lines in enumerate(itertools.zip_longest(*streams), 1):
            if None not in lines:
                yield number, *lines
                continue
            for text, line in zip(texts, lines, strict=True):
                if line and not line.isspace():
                    short = texts[lines.index(None)].path
                    problem = f"{short} has no such line, but parallel files must have equally many"
                    raise text.error(number, problem, "find where they drift apart and mend them")

    def _split(self, size: int) -> list[Records]:
        texts, first = self._texts(), self.paths[0]
        if self.ranges or not all(text.splittable for text in texts):
            return [self]
        share = max(1, size * file_size(first) // max(self._file_bytes(), 1))
        steps = [count_lines(first, *pair) for pair in _ranges(texts[0].cuts(to_line, share))[:-1]]
        ranges = [_ranges([*line_offsets(path, steps)]) for path in self.paths]
        return [attrs.evolve(self, ranges=part) for part in zip(*ranges, strict=True)]

    def _texts(self) -> tuple[TextFile, ...]:
        pairs = zip(self.paths, self.ranges or itertools.repeat((0, None)), strict=False)
        return tuple(TextFile.open(path, self.options).between(*pair) for path, pair in pairs)


def _ranges(cuts: list[int]) -> list[tuple[int, int | None]]:
    return list(itertools.zip_longest([0, *cuts], cuts))
