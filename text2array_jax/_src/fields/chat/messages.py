"""A user's messages, checked and turned into the plain data that a chat template reads."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from text2array_jax._src.core.nested import entries, is_nested
from text2array_jax._src.fields.chat.template import ChatError, Message
from text2array_jax._src.tokens.control import ControlTokenizer

#: The roles of the speakers that a message names under ``from``.
_SPEAKERS = {"human": "user", "gpt": "assistant"}
_EXAMPLE = "[{'role': 'user', 'content': 'Hi'}]"


def read_messages(chat: Any, tokenizer: ControlTokenizer) -> list[Message]:
    """The messages of ``chat``, each with a ``role``, and with their control tokens escaped."""
    messages = plain_data(chat, tokenizer)
    if not isinstance(messages, list) or not messages:
        raise ChatError(f"is no list of messages (got {chat!r:.60}): give one such as {_EXAMPLE}")
    return [_checked(message, number) for number, message in enumerate(messages)]


def _checked(given: Any, number: int) -> Message:
    if not isinstance(given, dict):
        raise ChatError(f"has {given!r:.60} as message {number}: give dicts, as in {_EXAMPLE}")
    # A table gives every message every key, with None for those that it lacks.
    message = {key: value for key, value in given.items() if value is not None}
    if "role" not in message and isinstance(speaker := message.pop("from", None), str):
        message["role"] = _SPEAKERS.get(speaker, speaker)
    if "content" not in message and "value" in message:
        message["content"] = message.pop("value")
    if not isinstance(message.get("role"), str):
        raise ChatError(f"has no role in message {number}: name it under 'role' or 'from'")
    content = message.get("content", "" if message.get("tool_calls") else None)
    if not isinstance(content, str | list | dict):
        raise ChatError(
            f"has no text in message {number} (got {content!r}): give a string under 'content' "
            "or 'value'"
        )
    return message


def plain_data(value: Any, tokenizer: ControlTokenizer) -> Any:
    """``value`` in the types of JSON, with the control tokens in its strings escaped."""
    if isinstance(value, str):
        return tokenizer.escape(str.__str__(value))
    if isinstance(value, np.generic):
        return plain_data(value.item(), tokenizer)
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, Mapping):
        plain = {plain_data(k, tokenizer): plain_data(v, tokenizer) for k, v in value.items()}
        if isinstance(plain.get("text"), str):  # a part of a message, which the next part may touch
            plain["text"] = tokenizer.escape_end(plain["text"])
        return plain
    if is_nested(value):
        return [plain_data(entry, tokenizer) for entry in entries(value)]
    return tokenizer.escape(str(value))
