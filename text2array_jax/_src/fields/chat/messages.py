"""A sample's messages and tools, checked and turned into the plain data that a template reads."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from text2array_jax._src.core.nested import entries, is_nested
from text2array_jax._src.fields.chat.template import ChatError, Message, Tools
from text2array_jax._src.tokens.control import ControlTokenizer

#: The roles that templates know.
ROLES = ("system", "developer", "user", "assistant", "tool", "function", "ipython")
#: The keys that templates read an answer's reasoning from.
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
#: The role of an assistant message whose text is a tool call in JSON, until it is parsed.
WRITTEN_CALL = "function_call"
#: The roles of the speakers that a message names under ``from``.
_SPEAKERS = {"human": "user", "gpt": "assistant", "chatgpt": "assistant", "observation": "tool"}
_MESSAGE_KEYS = ({"role", "content"}, {"role", "tool_calls"}, {"from", "value"})
_EXAMPLE = "[{'role': 'user', 'content': 'Hi'}]"


class Sample(NamedTuple):
    """The values of a Chat's sources in one sample. None stands for one that it does not have."""

    chat: Any
    prompt: Any = None
    tools: Any = None


class Conversation(NamedTuple):
    """A sample as plain data. The first ``prompt_size`` messages are never scored."""

    messages: list[Message]
    tools: Tools
    prompt_size: int


def read_conversation(sample: Sample, roles: Mapping[str, str], has_prompt: bool) -> Conversation:
    """``sample``, checked. If the field ``has_prompt``, a string or one message serves as well."""
    prompt: list[Any] = []
    if not has_prompt:
        answer = _listed(sample.chat, None)
    else:
        prompt = _listed(sample.prompt, "user")
        answer = [] if sample.chat is None else _listed(sample.chat, "assistant")
    tools = _read_tools(sample.tools, _has_table_nulls(prompt) or _has_table_nulls(answer))
    prompt, answer = _read(prompt, roles, 0), _read(answer, roles, len(prompt))
    # Some preference files hold the prompt again at the start of each side.
    if prompt and answer and answer[0]["role"] not in ("assistant", WRITTEN_CALL):
        for end in range(len(prompt), len(answer)):
            if answer[end - len(prompt) : end] == prompt:
                return Conversation(answer, tools, end)
    return Conversation(prompt + answer, tools, len(prompt))


def _listed(given: Any, role: str | None) -> list[Any]:
    """A list of messages. With a ``role``, a string is one of that role, and one may be alone."""
    value = _plain(given)
    if role and isinstance(value, str | dict):
        return [{"role": role, "content": value} if isinstance(value, str) else value]
    if not isinstance(value, list) or not (value or role):
        raise ChatError(f"is no list of messages (got {given!r:.60}): give one such as {_EXAMPLE}")
    return value


def _read(given: list[Any], roles: Mapping[str, str], first: int) -> list[Message]:
    messages = _without_nulls(given) if _has_table_nulls(given) else given
    return [_checked(message, number, roles) for number, message in enumerate(messages, first)]


def _has_table_nulls(messages: list[Any]) -> bool:
    """Whether ``messages`` look as Arrow gives them: all with the same keys, needed or not.

    It does the same to the arguments of calls, so a null among those is taken for one of its own.
    """
    if not all(isinstance(each, dict) and each.keys() == messages[0].keys() for each in messages):
        return False
    return any("tool_calls" in message or None in message.values() for message in messages)


def _checked(given: Any, number: int, roles: Mapping[str, str]) -> Message:
    if not isinstance(given, dict):
        raise ChatError(f"has {given!r:.60} as message {number}: give dicts, as in {_EXAMPLE}")
    message = {key: value for key, value in given.items() if value is not None}
    if isinstance(role := message.get("role"), str):
        message["role"] = roles.get(role, role)
    elif role is None and isinstance(speaker := message.pop("from", None), str):
        message["role"] = roles.get(speaker, _SPEAKERS.get(speaker, speaker))
    else:
        raise ChatError(f"has no role in message {number}: name it under 'role' or 'from'")
    if "content" not in message and "value" in message:
        message["content"] = message.pop("value")
    if not message.get("tool_calls"):  # templates take a message that has the key for a call
        message.pop("tool_calls", None)
    content = message.get("content", "" if "tool_calls" in message else None)
    if not isinstance(content, str | list | dict):
        raise ChatError(
            f"has no text in message {number} (got {content!r}): give a string under 'content' "
            "or 'value'"
        )
    if is_parts(content):
        message["content"] = _without_nulls(content)
    if reasoning := [message[key] for key in REASONING_KEYS if key in message]:
        message |= dict.fromkeys(REASONING_KEYS, reasoning[0])
    return message


def roles_in(value: Any) -> list[Any]:
    """The role of each message that ``value`` is or holds; none if it is something else."""
    records = value if isinstance(value, list) else [value]
    for record in records:
        if not isinstance(record, dict) or not any(keys <= set(record) for keys in _MESSAGE_KEYS):
            return []
    return [message.get("role") or message.get("from") for message in records]


def is_parts(content: Any) -> TypeGuard[list[dict[str, Any]]]:
    """Whether ``content`` is a list of typed parts, such as texts and images."""
    return isinstance(content, list) and all(
        isinstance(part, dict) and isinstance(part.get("type"), str) for part in content
    )


def function_of(entry: Any) -> Any:
    """The record with the name of a tool or a call, which most files nest under ``function``."""
    return entry.get("function", entry) if isinstance(entry, dict) else entry


def parsed(value: Any) -> Any:
    """What ``value`` says in JSON; or ``value`` itself, if it is not a string of JSON."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _read_tools(given: Any, has_table_nulls: bool) -> Tools:
    if is_nested(given) and any(map(callable, given)):
        raise ChatError(
            "has Python functions as its tools: give their definitions in JSON Schema, such as "
            "transformers.utils.get_json_schema makes"
        )
    tools = _plain(given)
    if isinstance(tools, list) and (has_table_nulls or any(map(_has_null_parameter, tools))):
        tools = _without_nulls(tools)
    if not (tools := parsed(tools)):
        return None
    if not isinstance(tools, list):
        raise ChatError(
            f"has {given!r:.60} as its tools: give a list of definitions, or that list in JSON"
        )
    return list(map(parsed, tools))


def _has_null_parameter(tool: Any) -> bool:
    """Whether Arrow gave ``tool`` the parameters of others. JSON Schema allows no null there."""
    try:
        return None in function_of(tool)["parameters"]["properties"].values()
    except (AttributeError, KeyError, TypeError):
        return False


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _plain(value: Any) -> Any:
    """``value`` in the types of JSON."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, np.generic):
        return _plain(value.item())
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, Mapping):
        return {_plain(key): _plain(inner) for key, inner in value.items()}
    return list(map(_plain, entries(value))) if is_nested(value) else str(value)


def escaped(value: Any, tokenizer: ControlTokenizer) -> Any:
    """Plain data, such that the control tokens in its strings will be encoded as text."""
    if isinstance(value, str):
        return tokenizer.escape(value)
    if isinstance(value, list):
        return [escaped(entry, tokenizer) for entry in value]
    if not isinstance(value, dict):
        return value
    record = {escaped(key, tokenizer): escaped(inner, tokenizer) for key, inner in value.items()}
    if isinstance(record.get("text"), str):  # a part of a message, which the next part may touch
        record["text"] = tokenizer.escape_end(record["text"])
    return record
