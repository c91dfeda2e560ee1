"""Guessing a file's format, by its first bytes, its extension or its first lines."""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Sequence

from text2array_jax._src.readers.cells import CsvDialect
from text2array_jax._src.readers.files import TextFile, read_blocks
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.records import Format
from text2array_jax._src.readers.sniff.headers import all_names


def guess_format(path: str, options: ReadOptions, formats: Sequence[Format]) -> str:
    """The name of a file's format, by its first bytes, its extension or its first lines.

    Where several formats recognise the lines, the last of them wins.
    """
    start, extension = b"".join(read_blocks(path, stop=16)), extension_of(path)
    signed = [each for each in formats if start.startswith(each.signatures)]
    likely = signed or [each for each in formats if extension in each.extensions]
    rivals = [each for each in formats if not likely or extension in each.also_under]
    if rivals and not signed:
        text = TextFile.open(path, options)
        for format in reversed(rivals):
            if format.sniff and format.sniff(text):
                return format.name
    return likely[0].name if likely else "lines"


def extension_of(path: str) -> str:
    name = re.sub(r"\.(gz|gzip|bz2|xz|zst|zstd)$", "", os.path.basename(path).lower())
    return os.path.splitext(name)[1][1:]


def _head_lines(text: TextFile) -> list[str]:
    """The first lines that are not blank."""
    return [line for line in text.head.split("\n", 1000)[:1000] if line.strip()]


def is_fasttext(text: TextFile) -> bool:
    """Whether most lines start or end with a label."""
    labelled = [re.search(r"^\s*__label__|\s__label__\S+\s*$", line) for line in _head_lines(text)]
    return sum(map(bool, labelled)) * 2 > len(labelled)


def is_json(text: TextFile) -> bool:
    """Whether the file is JSON with an array of records, or a record over several lines."""
    if not _starts_as_json(text):
        return False
    first, *others = [line.strip() for line in _head_lines(text)] or [""]
    named_json = extension_of(text.path) == "json"
    # Under its own extension, a document may be several arrays of records in a row.
    with contextlib.suppress(ValueError, RecursionError):
        if others and isinstance(json.loads(first), dict if named_json else dict | list):
            return False
    return named_json or first == "{" or first.startswith("[")


def is_jsonl(text: TextFile) -> bool:
    """Whether the file is JSON with one record a line."""
    return _starts_as_json(text) and not is_json(text)


def is_tsv(text: TextFile) -> bool:
    """Whether the delimiter, as given or as the lines suggest, is a tab."""
    given = text.options.delimiter
    return given == "\t" if given else is_tabbed(_head_lines(text))


def is_csv(text: TextFile) -> bool:
    """Whether the options ask for a table, or one delimiter splits all lines alike."""
    lines, options = _head_lines(text), text.options
    if options.delimiter or len(options.names or ()) > 1 or options.quoting is not None:
        return True
    if lines and re.fullmatch(r"sep=.", lines[0]):
        return True
    for mark in ",;|":
        try:
            rows = [row for _, row in CsvDialect(mark).rows(text, enumerate(lines[:100], 1))]
        except ValueError:
            continue
        body = list(itertools.dropwhile(lambda row: len(row) < 2, rows))
        if len(body) < 2 or any(len(row) != len(body[0]) for row in body):
            continue
        named = all_names(body[0], ReadOptions())
        tight = all(cell == cell.strip() for row in body for cell in row) and all(body[0][1:])
        thousands = mark == "," and re.search(r"\d,\d{3}\b", lines[0])
        if named or (tight and len(body) == len(rows) > 2 and not thousands):
            return True
    return False


def _starts_as_json(text: TextFile) -> bool:
    if extension_of(text.path) in ("json", "jsonl", "ndjson") or text.options.records:
        return True
    if text.options.delimiter or not re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', text.head):
        return False
    first = _head_lines(text)[0]
    return text.head.lstrip()[0] == "[" or first.strip() == "{" or "\t" not in first


def is_tabbed(lines: list[str]) -> bool:
    """Whether most lines, past a title, have a tab that is not mere indentation."""
    tabbed = ["\t" in line.strip() for line in lines]
    body = list(itertools.dropwhile(lambda has_tab: not has_tab, tabbed))
    return sum(tabbed) * 2 > len(lines) or (len(body) > 1 and all(body) and len(lines) < 10)
