"""Plain text, by line (blank or not), by paragraph or whole."""

from text2array_jax._src.core.rows import Numbered
from text2array_jax._src.readers.files import TextFile, to_line, to_paragraph, utf8_size
from text2array_jax._src.readers.options import Option
from text2array_jax._src.readers.records import Format, text_opener


def _parse_whole(text: TextFile) -> Numbered:
    blocks, size, first = [], 0, text.skip + 1
    for _, block in text.blocks():
        blocks.append(block)
        size += utf8_size(block)
        if size > text.limit:
            raise text.too_large(first, ", or use {}", Option("format", "paragraphs"))
    yield first, "".join(blocks)


LINES = Format("lines", text_opener(TextFile.lines, to_line, "text"), noun="line")
PARAGRAPHS = Format(
    "paragraphs", text_opener(TextFile.paragraphs, to_paragraph, "text"), noun="paragraph"
)
TEXT = Format("text", text_opener(_parse_whole, None, "text"), noun="document")
