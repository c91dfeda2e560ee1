"""Guessing about files with one token a line: whether a file is one, and what its columns hold."""

import re

from text2array_jax._src.readers.cells import NOT_TOKENS, split_tokens
from text2array_jax._src.readers.files import TextFile
from text2array_jax._src.readers.sniff.formats import extension_of, is_tabbed
from text2array_jax._src.readers.sniff.headers import is_name

_CONLLU_WORD = re.compile(r"\d+([-.]\d+)?(\t[^\t]+){5}\t(\d+|_)(\t[^\t]+){3}")
_GLOBAL_COLUMNS = re.compile(r"\s*(?:#.*\n\s*)*?# *global\.columns *=(.*)", re.IGNORECASE)
_SPAN_TAG = re.compile(r"O|[BIESLUM][-_]\S+|[BI]")


def is_conllu(text: TextFile) -> bool:
    """Whether the file declares its columns, or the first tokens have the ten of CoNLL-U."""
    lines = _token_lines(text.head)[:20]
    standard = bool(lines) and all(map(_CONLLU_WORD.fullmatch, lines))
    return not text.options.names and (standard or bool(declared_columns(text.head)))


def declared_columns(lines: str) -> tuple[str, ...]:
    """The columns that the comments at the start of ``lines`` name, as in CoNLL-U Plus."""
    found = _GLOBAL_COLUMNS.match(lines)
    return tuple(found[1].lower().split()) if found else ()


def is_conll(text: TextFile) -> bool:
    """Whether each line is a word and its tags, and blank lines part the sentences."""
    lines, options = _token_lines(text.head), text.options
    if text.head.lstrip().startswith("-DOCSTART-") or is_conll_2012(text):
        return True
    delimiter = options.delimiter or ("\t" if is_tabbed(lines) else " ")
    width = len(split_tokens(lines[0], delimiter)) if lines else 0
    rows = [split_tokens(line, delimiter, width) for line in lines]
    regular = [row for row in rows if len(row) == width and not any(" " in c.strip() for c in row)]
    if width < 2 or len(regular) < 0.9 * len(rows):
        return False
    breaks = len(re.findall(r"\n[^\S\n]*\n(?=[^\S\n]*\S)", text.head.strip()))
    tags = [row[-1] for row in regular]
    if all(map(_SPAN_TAG.fullmatch, tags)):
        named_tsv = extension_of(text.path) in ("tsv", "tab")
        return breaks > 0 or (not named_tsv and any(len(tag) > 1 for tag in tags))
    asked_as_table = options.names and (options.delimiter or delimiter == "\t")
    if breaks and span_tag_columns(regular) and not asked_as_table:
        return True
    if breaks < 2 or len(rows) < 1.5 * (breaks + 1):
        return False
    if all(is_name(cell, options) for cell in rows[0]) or any(map(str.isdigit, tags)):
        return False
    recurring = len(set(tags)) * 2 <= len(tags)
    return all(tag == tag.upper() and (recurring or tag.isascii()) for tag in tags)


def is_conll_2012(text: TextFile) -> bool:
    """Whether the file starts as those of CoNLL-2012 do."""
    return text.head.lstrip().startswith("#begin document")


def span_tag_columns(rows: list[list[str]]) -> list[int]:
    """The columns after the first that hold only tags of spans, and not only ``O``."""
    columns = list(enumerate(map(set, zip(*rows, strict=True))))[1:]
    tagged = [(at, tags) for at, tags in columns if all(map(_SPAN_TAG.fullmatch, tags))]
    return [at for at, tags in tagged if any(len(tag) > 1 for tag in tags)]


def _token_lines(head: str) -> list[str]:
    """The first lines of a column file that hold a token; those with "#" only if all have it."""
    lines = [line.rstrip() for line in head.split("\n", 1000)[:1000]]
    lines = [line for line in lines if line and not NOT_TOKENS.match(line)]
    return [line for line in lines if not line.startswith("#")] or lines


def guess_token_rows(text: TextFile) -> tuple[str, list[list[str]]]:
    """For a file with one token a line: its delimiter, and the cells of its first tokens."""
    lines = _token_lines(text.head)
    tabbed = sum("\t" in line.removeprefix("\t ") for line in lines) * 2 > len(lines)
    delimiter = text.options.delimiter or ("\t" if tabbed else " ")
    sure = [line for line in lines if not line[0].isspace()]  # the token of another may be a space
    return delimiter, [split_tokens(line, delimiter) for line in sure or lines]


def is_numbered(head: str, delimiter: str, width: int) -> bool:
    """Whether the first column counts rows, in each sentence from 1 or on from the last."""
    rows: list[list[str]] = []
    due = 0
    for sentence in re.split(r"\n\s*\n", head, maxsplit=100)[:100]:
        lines = [line for line in _token_lines(sentence) if not line.startswith("#")]
        for at, line in enumerate(lines):
            rows.append(split_tokens(line, delimiter))
            due = 1 if at == 0 and rows[-1][0] == "1" else due + 1
            if rows[-1][0] != str(due):
                return False
    if width == 2:  # numbers that never pass 1, or stand beside tags, are the tokens
        tagged = all(_SPAN_TAG.fullmatch(row[-1]) for row in rows)
        return not tagged and any(row[0] == "2" for row in rows)
    return width > 2 and bool(rows)
