"""Chat templates as Hugging Face models ship them, rendered in Jinja's sandbox."""

import datetime
import functools
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeAlias, final

from text2array_jax._src.core.checks import require
from text2array_jax._src.tokens.control import new_marker

#: Plain data only, as the sandbox lets a template call the methods of what it is given.
Message: TypeAlias = dict[str, Any]
Tools: TypeAlias = list[Any] | None
#: The text of a chat, cut so that the pieces at odd indices are scored.
Pieces: TypeAlias = list[str]

_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")
#: Stands on both sides of what a ``{% generation %}`` block renders.
_BLOCK_EDGE = new_marker()
#: The processor time for one rendering. Many templates look at all messages for each of them.
_SECONDS, _SECONDS_PER_MESSAGE = 2.0, 0.01


class ChatError(Exception):
    """What is wrong with one chat, in words that follow its field and place."""


class Refused(ChatError):
    """The template raised an error for these messages."""


class Unmaskable(ChatError):
    """The scored text of a chat cannot be told from the rest."""

    def __str__(self) -> str:
        return (
            f"cannot be masked, as {self.args[0]}: pass a template= that has {{% generation %}} "
            "and {% endgeneration %} around each turn"
        )


@final
class ChatTemplate:
    """A compiled template, and the ``variables`` that it reads, such as ``eos_token``."""

    def __init__(self, source: str, variables: Mapping[str, Any]) -> None:
        self._template = _compile(source)
        self._variables = {"documents": None, **variables}
        self.has_generation_tags = bool(_GENERATION_TAG.search(source))

    def pieces(self, messages: Sequence[Message], tools: Tools, prompt: bool) -> Pieces:
        """The text of a chat, cut so that the pieces at odd indices are its generation blocks.

        ``prompt`` adds the generation prompt, which opens the assistant's next turn.
        """
        from text2array_jax._src.fields.chat.sandbox import OverLimit, Sandbox

        chat = {"messages": messages, "tools": tools, "add_generation_prompt": prompt}
        seconds = _SECONDS + _SECONDS_PER_MESSAGE * len(messages)
        try:
            text = Sandbox.render(self._template, seconds, self._variables | chat)
        except OverLimit as limit:
            raise ChatError(
                f"takes the chat template over its limit of {limit}: pass another template=, or "
                "shorten that sample"
            ) from None
        except Exception as error:
            raise Refused(
                f"is refused by the chat template ({type(error).__name__}: {error}): mend or drop "
                "that sample, or pass another template="
            ) from error
        return text.split(_BLOCK_EDGE)

    def attempt(
        self, messages: Sequence[Message], tools: Tools = None, prompt: bool = False
    ) -> str:
        """The text of a made-up or shortened chat; nothing if the template refuses it."""
        try:
            return "".join(self.pieces(messages, tools, prompt))
        except Refused:
            return ""


def template_source(template: Any) -> str:
    """The Jinja source that an option stands for. Bad syntax is refused here, before any sample."""
    if isinstance(template, os.PathLike):
        template = Path(template).expanduser().read_text("utf-8")
    if not isinstance(template, str) or "messages" not in template:
        raise ValueError(
            "template must be Jinja source that reads `messages`, or a pathlib.Path to a file of "
            f"it (got {template!r:.60})"
        )
    _compile(template)
    return template


@functools.lru_cache(16)
def _compile(source: str) -> Any:
    """``source`` as a Jinja template, with the filters and functions that models expect."""
    jinja = require("jinja2", "chat")
    from text2array_jax._src.fields.chat.sandbox import Sandbox

    filters = {"tojson": _to_json, "generation": lambda block: _BLOCK_EDGE + block + _BLOCK_EDGE}
    functions = {
        "raise_exception": _refuse,
        "strftime_now": lambda pattern: datetime.datetime.now().strftime(pattern),
        "dict": lambda *pairs, **named: dict(*pairs, **named),  # the class has methods that mutate
    }
    try:
        return Sandbox(filters, functions).load(_GENERATION_TAG.sub(_as_filter_tag, source))
    except jinja.TemplateSyntaxError as error:
        raise ValueError(
            f"line {error.lineno} of the chat template is not valid Jinja: {error.message}"
        ) from None


def _as_filter_tag(tag: re.Match[str]) -> str:
    """``{% generation %}``, which Jinja lacks, as a block that goes through a filter."""
    opening, is_end, closing = tag.groups()
    return f"{opening}{'endfilter' if is_end else 'filter generation'}{closing}"


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Unlike Jinja's own filter, this keeps the order of keys and escapes no HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(reason: str) -> NoReturn:
    raise ValueError(reason)
