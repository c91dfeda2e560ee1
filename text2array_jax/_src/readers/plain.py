"""Plain text, by line, by paragraph or whole."""

from text2array_jax._src.readers.files import TextFile, to_line, to_paragraph, utf8_size
from text2array_jax._src.readers.options import Option
from text2array_jax._src.readers.records import Format, Numbered, text_opener


def _parse_lines(text: TextFile) -> Numbered:
    """Line N is sample N, blank or not."""
    return ((number, {"text": line}) for number, line in text.lines())


def _parse_paragraphs(text: TextFile) -> Numbered:
    return ((number, {"text": paragraph}) for number, paragraph in text.paragraphs())


def _parse_whole(text: TextFile) -> Numbered:
    blocks, size, first = [], 0, text.skip + 1
    for _, block in text.blocks():
        blocks.append(block)
        size += utf8_size(block)
        if size > text.limit:
            raise text.too_large(first, ", or use {}", Option("format", "paragraphs"))
    yield first, {"text": "".join(blocks)}


LINES = Format("lines", text_opener(_parse_lines, to_line), noun="line")
PARAGRAPHS = Format("paragraphs", text_opener(_parse_paragraphs, to_paragraph), noun="paragraph")
TEXT = Format("text", text_opener(_parse_whole), noun="document")
