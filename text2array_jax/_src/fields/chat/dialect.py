"""The forms in which a template takes content, calls and tools, learned from made-up chats."""

import functools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, final

from text2array_jax._src.fields.chat.messages import WRITTEN_CALL, function_of, is_parts, parsed
from text2array_jax._src.fields.chat.template import ChatTemplate, Message, Tools
from text2array_jax._src.tokens.control import new_marker

_TEXT, _MORE_TEXT, _UNREAD, _NAME, _VALUE = (new_marker() for _ in range(5))
_ARGUMENTS = {"x": _VALUE}
_PARAMETERS = {"type": "object", "properties": {"x": {"type": "string", "description": "X."}}}
_FUNCTION = {"name": _NAME, "description": "A tool.", "parameters": _PARAMETERS | {"required": []}}


def _wrapped(function: Any) -> dict[str, Any]:
    return {"type": "function", "function": function}


def _as_parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}]


def _call_id(number: int) -> str:
    return f"call{number:05}"  # some templates demand nine letters and digits


def _made_up_chat(role: str, arguments: Any = _ARGUMENTS) -> list[Message]:
    """The shortest chat with a message of this ``role``."""
    user, answer = {"role": "user", "content": _TEXT}, {"role": "assistant", "content": _TEXT}
    if role == "tool":
        call = _wrapped({"name": _NAME, "arguments": arguments}) | {"id": _call_id(0)}
        result = {"role": "tool", "content": _TEXT, "name": _NAME, "tool_call_id": _call_id(0)}
        return [user, {"role": "assistant", "content": "", "tool_calls": [call]}, result]
    if role in ("system", "developer"):
        return [{"role": role, "content": _TEXT}, user]
    return [user, answer] if role == "assistant" else [{"role": role, "content": _TEXT}]


@final
class Dialect:
    """Puts a chat into the forms that ``template`` shows rightly, and changes nothing else."""

    def __init__(self, template: ChatTemplate) -> None:
        self.template = template
        self._takes_parts = functools.cache(self._try_parts)
        self._needs_parts = functools.cache(self._try_string)

    def messages(self, messages: list[Message]) -> tuple[list[Message], list[str]]:
        """``messages`` as the template takes them, and words for each part that it cannot take."""
        adapted, left_out = list(self._with_calls_parsed(messages)), []
        for number, message in enumerate(adapted):
            role, content = message["role"], message.get("content")
            if isinstance(calls := message.get("tool_calls"), list):
                message["tool_calls"] = list(map(self._call, calls))
                if content is None and self._needs_content:
                    content = ""
            if is_parts(content) and not self._takes_parts(role):
                texts = [part["text"] for part in content if isinstance(part.get("text"), str)]
                if texts or role != "tool":  # a tool's result may be any list of records
                    left_out += [f"a part of message {number}"] * (len(texts) < len(content))
                    content = "".join(texts)
            if isinstance(content, str) and self._needs_parts(role):
                content = _as_parts(content)
            if content is not None:
                message["content"] = content
        return adapted, left_out

    def tools(self, tools: Tools) -> Tools:
        """``tools``, nested under ``function`` if the template shows no others."""
        if not tools or not self._needs_wrapped_tools:
            return tools
        return [_wrapped(tool) if function_of(tool) is tool else tool for tool in tools]

    def role_tokens(self, added: Iterable[str]) -> set[str]:
        """Those of a tokenizer's ``added`` tokens that the template puts between messages.

        A pair such as ``<think>`` and ``</think>`` is markup within a message, which users type
        on purpose, unless it stands before a user's message.
        """
        tags = {token for token in added if re.fullmatch(r"[^\w\s].*\w.*[^\w\s]", token)}
        if not tags:
            return set()
        exchange, answer = _made_up_chat("assistant"), _made_up_chat("assistant")[1:]
        tool_round = _made_up_chat("tool", self._arguments(_ARGUMENTS))
        chats = [exchange * 2, _made_up_chat("system") + answer, tool_round + answer]
        texts = [self._render(chat) for chat in chats]
        before_user = "".join(texts[0].split(_TEXT)[2:3]).replace("/", "")

        def is_markup(tag: str) -> bool:
            opening = tag.replace("/", "")
            is_paired = sum(other.replace("/", "") == opening for other in tags) > 1
            return is_paired and opening not in before_user

        return {tag for tag in tags if any(tag in text for text in texts) and not is_markup(tag)}

    def _render(self, messages: list[Message]) -> str:
        """The text of a made-up chat, with a tool if the template refuses it without one."""
        attempt = self.template.attempt
        return attempt(messages) or attempt(messages, [_wrapped(_FUNCTION | {"name": "f"})])

    def _with_content(self, role: str, content: Any) -> str:
        """The text of a made-up chat in which the message of this ``role`` has ``content``."""
        chat = _made_up_chat(role, self._arguments(_ARGUMENTS) if role == "tool" else None)
        for others in (_TEXT, _as_parts(_TEXT)):
            filled = [m | {"content": content if m["role"] == role else others} for m in chat]
            if text := self._render(filled):
                return text
        return ""

    def _try_string(self, role: str) -> bool:
        """Whether a text is shown only if it is in a part."""
        if _MORE_TEXT in self._with_content(role, _MORE_TEXT):
            return False
        return _MORE_TEXT in self._with_content(role, _as_parts(_MORE_TEXT))

    def _try_parts(self, role: str) -> bool:
        """Whether all texts of a list of parts are shown, and not by printing the list."""
        parts = [{"type": "text", "text": _MORE_TEXT, "unread": _UNREAD}] * 2
        text = self._with_content(role, parts)
        return text.count(_MORE_TEXT) >= len(parts) and _UNREAD not in text

    @functools.cached_property
    def _argument_type(self) -> type | None:
        """The type that the arguments of a call must have; None if both types fare alike."""
        as_object = self._render(_made_up_chat("tool")[:2])
        as_string = self._render(_made_up_chat("tool", json.dumps(_ARGUMENTS))[:2])
        if as_object == as_string:
            return None
        if _VALUE in as_object and repr(_ARGUMENTS) not in as_object:
            return dict
        return str if _VALUE in as_string else None

    @functools.cached_property
    def _shows_calls(self) -> bool:
        return _NAME in self._render(_made_up_chat("tool", self._arguments(_ARGUMENTS))[:2])

    @functools.cached_property
    def _needs_content(self) -> bool:
        user, call, _ = _made_up_chat("tool", self._arguments(_ARGUMENTS))
        del call["content"]
        return not self._render([user, call])

    @functools.cached_property
    def _needs_wrapped_tools(self) -> bool:
        chat, attempt = _made_up_chat("user"), self.template.attempt
        shows_bare = _NAME in attempt(chat, [_FUNCTION])
        return not shows_bare and _NAME in attempt(chat, [_wrapped(_FUNCTION)])

    def _arguments(self, arguments: Any) -> Any:
        if self._argument_type is str and not isinstance(arguments, str):
            return json.dumps(arguments, ensure_ascii=False)
        if self._argument_type is dict and isinstance(arguments, str):
            return parsed(arguments or "{}")
        return arguments

    def _call(self, call: Any) -> Any:
        function = function_of(call)
        if not isinstance(function, dict) or "arguments" not in function:
            return call
        adapted = function | {"arguments": self._arguments(function["arguments"])}
        return adapted if function is call else call | {"function": adapted}

    def _with_calls_parsed(self, messages: list[Message]) -> Iterator[Message]:
        """Copies of ``messages``. Calls that are written as text become calls that have results."""
        unanswered: list[Any] = []
        count = 0
        for given in messages:
            message = dict(given)
            if message["role"] == WRITTEN_CALL:
                message["role"] = "assistant"
                functions = _written_calls(message.get("content"))
                if functions and self._shows_calls:
                    calls = enumerate(functions, count)
                    unanswered = [_wrapped(each) | {"id": _call_id(n)} for n, each in calls]
                    message |= {"content": "", "tool_calls": list(unanswered)}
                    count += len(functions)
            elif message["role"] == "tool" and unanswered:
                message.setdefault("tool_call_id", unanswered.pop(0)["id"])
            yield message


def _written_calls(text: Any) -> list[Any]:
    """The calls in ``text``, if it is the JSON of one or of a list of them."""
    value = parsed(text)
    calls = value if isinstance(value, list) else [value]
    return calls if all(isinstance(call, dict) and "name" in call for call in calls) else []
