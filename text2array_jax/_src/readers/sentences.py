"""Files with one word a line and blank lines between sentences: their comments and documents."""

import abc
import functools
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from text2array_jax._src.core.rows import Numbered
from text2array_jax._src.readers.files import TextFile, to_line, to_paragraph, utf8_size
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.records import Reader, Record, text_reader

_NEW_DOCUMENT = re.compile(r"# *newdoc(?: [^\t]*)?$|-DOCSTART-|#begin document\b")
_KEY_AND_VALUE = re.compile(r"# *([^\s=][^=]*?) *=(.*)")


class Layout(abc.ABC):
    """How one file writes its words."""

    delimiter: str
    #: The position of each field among a word's cells.
    fields: dict[str, int]

    @abc.abstractmethod
    def columns(self, text: TextFile, first: int, paragraph: str) -> list[list[Any]]:
        """Each field's values in a paragraph at line ``first``, or ``[]`` if it has no word."""

    @abc.abstractmethod
    def word_lines(self, first: int, paragraph: str) -> list[tuple[int, str]]:
        """The lines that hold words, each after its number."""

    @abc.abstractmethod
    def cells(self, line: str) -> list[str]:
        """The cells in a word's line."""

    def cell(self, field: str, value: str) -> str:
        """The cell that is read as ``value``. Raises a ``ValueError`` if there is none."""
        return value

    @abc.abstractmethod
    def widened(self, line: str, added: list[str]) -> str:
        """What a line that holds no word becomes when the words gain the columns ``added``."""

    def new_first_line(self, added: list[str]) -> str | None:
        """The line, if any, that the file must start with once it has the columns ``added``."""
        return None


class _Sentence(NamedTuple):
    line: int
    fields: Record
    starts_document: bool
    size: int  # in bytes


def sentence_reader(whole: TextFile, layout: Layout) -> Reader:
    """The reader of a file's sentences, or of its documents."""
    options = whole.options

    def columns(text: TextFile) -> Numbered:
        for first, paragraph in text.paragraphs():
            if found := layout.columns(text, first, paragraph):
                yield first, *found

    def records(text: TextFile) -> Numbered:
        sentences = _sentences(text, layout)
        if options.documents:
            return _documents(text, sentences)
        return ((sentence.line, sentence.fields) for sentence in sentences)

    if options.comments or options.documents:
        return text_reader(whole, records, functools.partial(_to_sample, layout, options), None)
    return text_reader(whole, columns, to_paragraph, tuple(layout.fields))


def _sentences(text: TextFile, layout: Layout) -> Iterator[_Sentence]:
    """Each sentence, with what the lines since the last word of the one before say about it."""
    notes: list[str] = []
    for first, paragraph in text.paragraphs():
        lines = paragraph.split("\n")
        if columns := layout.columns(text, first, paragraph):
            words = {number - first for number, _ in layout.word_lines(first, paragraph)}
            notes += [lines[at] for at in range(max(words)) if at not in words]
            fields: Record = dict(zip(layout.fields, columns, strict=True))
            if text.options.comments:
                fields |= _comments(notes, layout)
            starts_document = any(map(_NEW_DOCUMENT.match, notes))
            yield _Sentence(first, fields, starts_document, utf8_size(paragraph))
            notes = lines[max(words) + 1 :]
        else:
            notes += lines


def _comments(lines: list[str], layout: Layout) -> dict[str, str]:
    """The values of the ``# key = value`` lines. Those of a repeated key are joined."""
    values: dict[str, list[str]] = {}
    for match in filter(None, map(_KEY_AND_VALUE.match, lines)):
        key = f"# {match[1]}" if match[1] in layout.fields else match[1]
        values.setdefault(key, []).append(match[2].strip(" \t"))
    return {key: "\n".join(lines) for key, lines in values.items() if key != "global.columns"}


def _documents(text: TextFile, sentences: Iterator[_Sentence]) -> Numbered:
    held: list[_Sentence] = []
    size = 0
    for sentence in sentences:
        if held and sentence.starts_document:
            yield _document(held)
            held, size = [], 0
        held.append(sentence)
        size += sentence.size
        text.check_size(held[0].line, size, ", or leave {documents} out")
    if held:
        yield _document(held)


def _document(sentences: list[_Sentence]) -> tuple[int, Record]:
    """Its line, and its fields. A sentence that lacks a comment of the others has None."""
    keys = dict.fromkeys(key for sentence in sentences for key in sentence.fields)
    return sentences[0].line, {key: [each.fields.get(key) for each in sentences] for key in keys}


def _to_sample(layout: Layout, options: ReadOptions, file: IO[bytes], size: int) -> None:
    """Advance past the blank line that ends a sentence or a document, so before any comments."""
    to_line(file, size)
    cut, after_word = None, False
    while data := file.readline(options.max_record_bytes + len("\r\n")):
        line = data.decode("utf-8", "replace").rstrip("\r\n")
        is_word = not data.isspace() and bool(layout.word_lines(1, line))
        if is_word:
            cut = None
        elif after_word and data.isspace():
            cut = file.tell()
        if cut and (not options.documents or _NEW_DOCUMENT.match(line)):
            file.seek(cut)
            return
        after_word = is_word
