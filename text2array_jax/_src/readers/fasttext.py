"""fastText's format: a text on each line, with its classes as words that start ``__label__``."""

import re

from text2array_jax._src.core.messages import brief
from text2array_jax._src.core.rows import Numbered
from text2array_jax._src.readers.files import TextFile, to_line
from text2array_jax._src.readers.records import Format, text_opener
from text2array_jax._src.readers.sniff.formats import is_fasttext

_LABEL = re.compile(r"__label__(?<!\S__label__)(\S+)\s?")


def _parse(text: TextFile) -> Numbered:
    for number, line in text.lines():
        parts = _LABEL.split(line)
        if len(parts) > 1:
            yield number, parts[1::2], "".join(parts[::2]).strip(" \t")
        elif line.strip():
            problem = f"no word of {brief(line)} starts with '__label__'"
            advice = "label the line, or set {skip_rows} if it is a title, or use {format:'lines'}"
            raise text.error(number, problem, advice)


_open = text_opener(_parse, to_line, ("labels", "text"))
FORMATS = (Format("fasttext", _open, sniff=is_fasttext, on_request=True, noun="line"),)
