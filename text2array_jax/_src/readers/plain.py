"""Plain text, by line, by paragraph or whole."""

from typing import final

import attrs

from text2array_jax._src.readers.cuts import Advance, to_group, to_line
from text2array_jax._src.readers.places import too_large
from text2array_jax._src.readers.textfile import TextFile, size_of
from text2array_jax._src.readers.textrecords import Numbered, Parser


@final
@attrs.frozen
class Lines(Parser):
    """Line N is sample N, blank or not."""

    def parse(self, text: TextFile) -> Numbered:
        return ((number, {"text": line}) for number, line in text.lines())

    def advance(self) -> Advance:
        return to_line


@final
@attrs.frozen
class Paragraphs(Parser):
    def parse(self, text: TextFile) -> Numbered:
        return ((number, {"text": group}) for number, group in text.groups())

    def advance(self) -> Advance:
        return to_group


@final
@attrs.frozen
class WholeText(Parser):
    def parse(self, text: TextFile) -> Numbered:
        blocks, size, first = [], 0, text.skip + 1
        for _, block in text.blocks():
            blocks.append(block)
            size += size_of(block)
            if size > text.limit:
                raise too_large(text.place(first), text.limit, ", or use format='paragraphs'")
        yield first, {"text": "".join(blocks)}
