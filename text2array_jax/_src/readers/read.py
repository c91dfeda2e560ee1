"""Files as samples."""

from collections.abc import Iterable

from text2array_jax._src.core.files import PathLike
from text2array_jax._src.readers.files import FileRecords
from text2array_jax._src.readers.options import MAX_RECORD_BYTES, ReadOptions
from text2array_jax._src.readers.parallel import ParallelRecords
from text2array_jax._src.readers.paths import find_files
from text2array_jax._src.readers.records import Records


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
) -> Records:
    """Read files as lazy, re-iterable samples.

    What is left out is detected, file by file. Where a file is ambiguous or malformed, iterating
    raises a ``ValueError`` that names the file, the line and the option to set.

    Args:
        path: A path, a glob or a list of either. Files may be compressed with gzip, bz2 or xz.
        format: One of ``csv``, ``tsv``, ``jsonl``, ``json``, ``parquet``, ``conllu``, ``conll``,
            ``lines``, ``paragraphs``, ``text`` and ``midi``.
        columns: The fields to keep. A name with no exact match may differ in letter case.
        names: The names of all columns of a table with no header, or of a ``conll`` file.
        delimiter: The character between cells.
        quoting: Whether double quotes around a table's cell are markup, or part of its text.
        skip_rows: How many lines at the top of each file to leave out.
        encoding: The text encoding. Without it, a file is UTF-8, UTF-16 or UTF-32; lines that
            are none of these are read as Windows-1252, with a warning.
        max_record_bytes: The size over which a record is refused.
        file_field: A field to add, with the name of the sample's file, as for one file per class.

    Returns:
        One dict per record. Cells of CSV and TSV files stay strings.

    Raises:
        FileNotFoundError: If a file is missing or a glob matches nothing.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("reviews.csv").write_text("Text;Stars\\nGood, and cheap;5\\nBroke;1\\n")
        >>> list(t2a.read("reviews.csv"))
        [{'Text': 'Good, and cheap', 'Stars': '5'}, {'Text': 'Broke', 'Stars': '1'}]
        >>> list(t2a.read("*.csv", columns=["stars"]))
        [{'stars': '5'}, {'stars': '1'}]
    """
    options = ReadOptions(
        format=format,
        columns=columns,
        names=names,
        delimiter=delimiter,
        quoting=quoting,
        skip_rows=skip_rows,
        encoding=encoding,
        max_record_bytes=max_record_bytes,
    )
    return FileRecords(find_files(path), options, file_field)


def read_parallel(
    *, encoding: str | None = None, max_record_bytes: int = MAX_RECORD_BYTES, **paths: PathLike
) -> Records:
    """Read line-aligned files side by side.

    Args:
        encoding: The text encoding of all the files, as in :func:`read`.
        max_record_bytes: The size over which a line is refused.
        **paths: For each field, the file that holds it.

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
        found = find_files(path)
        if len(found) > 1:
            raise ValueError(f"{field} must be one file (got {len(found)}: {found[0]}, ...)")
        files += found
    return ParallelRecords(tuple(paths), tuple(files), options)
