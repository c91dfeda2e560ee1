"""Telling a file's format from its extension and its first lines."""

import itertools
import json
import re

from text2array_jax._src.readers.cells import Dialect
from text2array_jax._src.readers.conll import split_tokens, token_lines
from text2array_jax._src.readers.headers import is_name
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.paths import extension, open_bytes
from text2array_jax._src.readers.textfile import TextFile

_BINARY_EXTENSIONS = {"parquet": "parquet", "pq": "parquet", "mid": "midi", "midi": "midi"}
_BINARY_STARTS = {b"PAR1\x15": "parquet", b"MThd\x00": "midi"}
_CONLLU_WORD = re.compile(r"\d+([-.]\d+)?(\t[^\t]+){5}\t(\d+|_)(\t[^\t]+){3}")
_SPAN_TAG = re.compile(r"O|[BIESLUM][-_]\S+|[BI]")


def binary_format(path: str) -> str | None:
    """The format of a file that is not text."""
    with open_bytes(path) as file:
        return _BINARY_STARTS.get(file.read(5)) or _BINARY_EXTENSIONS.get(extension(path))


def text_format(text: TextFile, head: str, options: ReadOptions) -> str:
    """The format of a text file that starts with ``head``."""
    suffix = extension(text.path)
    lines = [line for line in head.split("\n", 1000)[:1000] if line.strip()]
    if suffix in ("json", "jsonl", "ndjson"):
        return _json_format(lines, suffix)
    if suffix in ("csv", "conllu"):
        return suffix
    tokens = token_lines(head)
    if tokens and not options.names and all(map(_CONLLU_WORD.fullmatch, tokens[:20])):
        return "conllu"
    table = suffix in ("tsv", "tab")
    if suffix in ("conll", "iob", "iob2", "bio") or _is_conll(head, tokens, table, options):
        return "conll"
    if table or options.delimiter == "\t":
        return "tsv"
    if options.delimiter:
        return "csv"
    if _is_json(head, lines):
        return _json_format(lines, suffix)
    if _is_tabbed(lines):
        return "tsv"
    if len(options.names or ()) > 1 or options.quoting is not None or _is_delimited(text, lines):
        return "csv"
    return "lines"


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _is_json(head: str, lines: list[str]) -> bool:
    if not re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', head):
        return False
    return head.lstrip()[0] == "[" or lines[0].strip() == "{" or "\t" not in lines[0]


def _json_format(lines: list[str], suffix: str) -> str:
    first = lines[0].strip() if lines else ""
    if len(lines) > 1 and _is_object(first):
        return "jsonl"
    return "json" if suffix == "json" or first == "{" or first.startswith("[") else "jsonl"


def _is_conll(head: str, lines: list[str], table: bool, options: ReadOptions) -> bool:
    """Whether each line is a word and its tags, and blank lines part the sentences."""
    if head.lstrip().startswith("-DOCSTART-"):
        return True
    delimiter = options.delimiter or ("\t" if _is_tabbed(lines) else " ")
    rows = [split_tokens(line, delimiter) for line in lines]
    width = len(rows[0]) if rows else 0
    regular = [row for row in rows if len(row) == width and not any(" " in cell for cell in row)]
    if width < 2 or len(regular) < 0.9 * len(rows):
        return False
    breaks = len(re.findall(r"\n[^\S\n]*\n(?=[^\S\n]*\S)", head.strip()))
    tags = [row[-1] for row in regular]
    if all(map(_SPAN_TAG.fullmatch, tags)):
        return breaks > 0 or (not table and any(len(tag) > 1 for tag in tags))
    if breaks < 2 or len(rows) < 1.5 * (breaks + 1):
        return False
    if all(is_name(cell, options) for cell in rows[0]) or any(map(str.isdigit, tags)):
        return False
    return all(tag == tag.upper() for tag in tags) and (
        len(set(tags)) * 2 <= len(tags) or all(tag.isascii() for tag in tags)
    )


def _is_tabbed(lines: list[str]) -> bool:
    """Whether most lines, past a title, have a tab that is not mere indentation."""
    tabbed = ["\t" in line.strip() for line in lines]
    body = list(itertools.dropwhile(lambda has_tab: not has_tab, tabbed))
    return sum(tabbed) * 2 > len(lines) or (len(body) > 1 and all(body) and len(lines) < 10)


def _is_delimited(text: TextFile, lines: list[str]) -> bool:
    """Whether commas, semicolons or bars split every line alike, as prose never does."""
    if lines and re.fullmatch(r"sep=.", lines[0]):
        return True
    for mark in ",;|":
        try:
            rows = [row for _, row in Dialect(mark).rows(text, enumerate(lines[:100], 1))]
        except ValueError:
            continue
        body = list(itertools.dropwhile(lambda row: len(row) < 2, rows))
        if len(body) < 2 or any(len(row) != len(body[0]) for row in body):
            continue
        named = all(is_name(cell, ReadOptions()) for cell in body[0] if cell)
        tight = all(cell == cell.strip() for row in body for cell in row) and all(body[0][1:])
        thousands = mark == "," and re.search(r"\d,\d{3}\b", lines[0])
        if named or (tight and len(body) == len(rows) > 2 and not thousands):
            return True
    return False
