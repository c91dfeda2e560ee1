"""Plain text, by line (blank or not), by paragraph or whole."""

from text2array_jax._src.core.rows import Numbered
from text2array_jax._src.readers.files import TextFile, to_line, to_paragraph, utf8_size
from text2array_jax._src.readers.records import Format, text_opener


def _parse_whole(text: TextFile) -> Numbered:
    blocks, size = [], 0
    for _, block in text.blocks():
        blocks.append(block)
        size += utf8_size(block)
        text.check_size(text.skip + 1, size, ", or use {format:'paragraphs'}")
    yield text.skip + 1, "".join(blocks)


_TEXT = ("text",)
FORMATS = (
    Format("lines", text_opener(TextFile.lines, to_line, _TEXT), noun="line"),
    Format("paragraphs", text_opener(TextFile.paragraphs, to_paragraph, _TEXT), noun="paragraph"),
    Format("text", text_opener(_parse_whole, None, _TEXT), noun="document"),
)
