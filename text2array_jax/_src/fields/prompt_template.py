"""A prompt with gaps, such as ``"Q: {question}"``, that each sample fills."""

import numbers
import re
import string
from typing import Any, final

import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.fields.sources import fetch

_NAME = re.compile(r"\w+([ .-]\w+)*")
_FIX = "write {name} or {dotted.name}, and double any other brace"


@final
class PromptTemplate:
    """A checked ``template``. Its ``str`` is the template as it was written."""

    def __init__(self, template: str) -> None:
        self._template = template
        try:
            parsed = list(string.Formatter().parse(template))
        except ValueError as error:
            raise ValueError(f"template={template!r:.60} is malformed ({error}): {_FIX}") from None
        for _, source, format_spec, conversion in parsed:
            if source is not None and (format_spec or conversion or not _NAME.fullmatch(source)):
                raise ValueError(
                    f"template has a gap that starts with {'{' + source!r}, and is no name: {_FIX}"
                )
        #: Each stretch of fixed text, with the source that follows it, if any.
        self._parts = [(text, source) for text, source, _, _ in parsed]
        self.sources = tuple(dict.fromkeys(source for _, source in self._parts if source))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PromptTemplate) and self._template == other._template

    def __hash__(self) -> int:
        return hash(self._template)

    def __str__(self) -> str:
        return self._template

    def fill(self, chunk: Chunk, name: str) -> list[str]:
        """The prompt of each sample, for the field ``name``."""
        values = {source: _as_texts(chunk, source, name) for source in self.sources}
        return [
            "".join(text + (values[source][at] if source else "") for text, source in self._parts)
            for at in range(len(chunk))
        ]


def _as_texts(chunk: Chunk, source: str, name: str) -> list[str]:
    values = fetch(chunk, source, name)
    for at, value in enumerate(values):
        if not _is_text_or_number(value):
            raise TypeError(
                f"field '{name}' of {chunk.where(at)} has {value!r:.60} for {{{source}}} in its "
                "template: give a string or a number, or pick one of a list, as in {choices.0}"
            )
    return list(map(str, values))


def _is_text_or_number(value: Any) -> bool:
    """NaN is neither: tables use it for an empty cell."""
    return isinstance(value, str | numbers.Number | np.bool_) and value == value
