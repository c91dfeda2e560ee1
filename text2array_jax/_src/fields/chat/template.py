"""Chat templates as Hugging Face models ship them, rendered in Jinja's sandbox."""

import datetime
import functools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, TypeAlias, final

from text2array_jax._src.core.checks import require
from text2array_jax._src.tokens.control import new_marker

#: Plain data only, as the sandbox lets a template call the methods of what it is given.
Message: TypeAlias = dict[str, Any]

_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")
#: Stands on both sides of what a ``{% generation %}`` block renders.
_BLOCK_EDGE = new_marker()


class ChatError(Exception):
    """What is wrong with one chat, in words that follow its field and place."""


@final
class ChatTemplate:
    """A compiled template, and the special tokens that it reads as ``eos_token`` and so on."""

    def __init__(self, source: str, tokens_by_role: Mapping[str, str]) -> None:
        self._template = compile_template(source)
        self._tokens = {f"{role}_token": token for role, token in tokens_by_role.items()}
        self.has_generation_tags = bool(_GENERATION_TAG.search(source))

    def pieces(self, messages: Sequence[Message], tools: Any, prompt: bool) -> list[str]:
        """The text of a chat, cut so that the pieces at odd indices are its generation blocks.

        ``prompt`` adds the generation prompt, which opens the assistant's next turn.
        """
        try:
            text: str = self._template.render(
                messages=messages,
                tools=tools,
                documents=None,
                add_generation_prompt=prompt,
                **self._tokens,
            )
        except Exception as error:
            raise ChatError(
                f"is refused by the chat template ({type(error).__name__}: {error}): mend or drop "
                "that sample, or pass another template="
            ) from error
        return text.split(_BLOCK_EDGE)

    def text(self, messages: Sequence[Message], tools: Any = None, prompt: bool = False) -> str:
        """The :meth:`pieces` of a chat, joined."""
        return "".join(self.pieces(messages, tools, prompt))


@functools.lru_cache(16)
def compile_template(source: str) -> Any:
    """``source`` as a Jinja template, with the settings and functions that models expect."""
    jinja = require("jinja2", "chat")
    environment = require("jinja2.sandbox", "chat").ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters.update(
        tojson=_to_json, generation=lambda block: _BLOCK_EDGE + block + _BLOCK_EDGE
    )
    environment.globals.update(
        raise_exception=_refuse,
        strftime_now=lambda pattern: datetime.datetime.now().strftime(pattern),
        dict=lambda *pairs, **named: dict(*pairs, **named),  # the class has methods that mutate
    )
    try:
        return environment.from_string(_GENERATION_TAG.sub(_as_filter_tag, source))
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
