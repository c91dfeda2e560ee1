"""Finding where a template puts each text of a chat.

The chat is rendered a second time, with a mark on both sides of each text. Without its marks that
rendering is nearly always the real one. If the marks made the template act otherwise,
:func:`carry_over` finds the same places in the real one.
"""

import re
from typing import Any, NamedTuple, final

from text2array_jax._src.fields.chat.messages import REASONING_KEYS, function_of, is_parts
from text2array_jax._src.fields.chat.template import Message, Pieces, Tools, Unmaskable
from text2array_jax._src.tokens.control import new_marker

#: What a passage is. ``NAME`` and ``ARGUMENT`` are those of a call, and ``TOOL`` is a definition.
TEXT, REASONING, NAME, ARGUMENT, TOOL = "text", "reasoning", "name", "argument", "tool"

_MARKER = new_marker()
_MARK = re.compile(rf"{_MARKER}(\d{{8}})([01])")


class Passage(NamedTuple):
    """One string of a chat, without the white space around it."""

    #: The number of its message; a tool's is -1.
    message: int
    kind: str
    text: str


class Mark(NamedTuple):
    """The place in a rendering where the passage with this number starts or ends."""

    position: int
    passage: int
    is_end: bool
    #: Which piece of the rendering it is in, if generation tags cut that into several.
    block: int = 0


@final
class MarkedChat:
    """Copies of ``messages`` and ``tools`` that have marks around their passages.

    With ``marks_blanks``, a blank turn is marked too, as nothing else would show where it is.
    """

    def __init__(self, messages: list[Message], tools: Tools, marks_blanks: bool) -> None:
        self._marks_blanks = marks_blanks
        self.passages: list[Passage] = []
        self.messages = [self._message(message, number) for number, message in enumerate(messages)]
        self.tools = tools and [self._function(tool, -1) for tool in tools]

    def _mark(self, text: str, message: int, kind: str) -> str:
        body, mark = text.strip(), f"{_MARKER}{len(self.passages):08}"
        self.passages.append(Passage(message, kind, body))
        start = len(text) - len(text.lstrip())
        return f"{text[:start]}{mark}0{body}{mark}1{text[start + len(body) :]}"

    def _strings(self, value: Any, message: int, kind: str) -> Any:
        """``value`` with all its strings marked, but for keys and blank ones."""
        if isinstance(value, dict):
            return {key: self._strings(inner, message, kind) for key, inner in value.items()}
        if isinstance(value, list):
            return [self._strings(entry, message, kind) for entry in value]
        is_text = isinstance(value, str) and value.strip()
        return self._mark(value, message, kind) if is_text else value

    def _message(self, message: Message, number: int) -> Message:
        marked, content = dict(message), message.get("content")
        if REASONING_KEYS[0] in message:
            reasoning = self._strings(message[REASONING_KEYS[0]], number, REASONING)
            marked |= dict.fromkeys(REASONING_KEYS, reasoning)
        if isinstance(calls := message.get("tool_calls"), list):
            marked["tool_calls"] = [self._function(call, number) for call in calls]
        needs_mark = self._marks_blanks and not calls and message["role"] != "system"
        mark = self._mark if needs_mark else self._strings
        if isinstance(content, str):
            marked["content"] = mark(content, number, TEXT)
        elif is_parts(content):
            marked["content"] = [dict(part) for part in content]
            for part in marked["content"]:
                if isinstance(part.get("text"), str):
                    part["text"] = mark(part["text"], number, TEXT)
        elif content is not None:
            marked["content"] = self._strings(content, number, TEXT)
        return marked

    def _function(self, entry: Any, message: int) -> Any:
        """A call in a ``message``, or else a tool, with its name and its arguments marked."""
        function = function_of(entry)
        kinds = {"name": TOOL} if message < 0 else {"name": NAME, "arguments": ARGUMENT}
        if not isinstance(function, dict):
            return self._strings(entry, message, kinds["name"])
        marked = dict(function)
        for key, kind in kinds.items():
            if key in function:
                marked[key] = self._strings(function[key], message, kind)
        return marked if function is entry else entry | {"function": marked}

    def read(self, blocks: Pieces) -> tuple[Pieces, list[Mark]]:
        """A rendering of the marked messages, or of some of them, without its marks; and those.

        The name of a call counts only once, as templates repeat it in the call's result.
        """
        unmarked, marks, position, seen = [], [], 0, set()
        for block, rendered in enumerate(blocks):
            first, *rest = _MARK.split(rendered)
            position += len(first)
            for number, edge, following in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
                if self.passages[int(number)].kind != NAME or (number, edge) not in seen:
                    marks.append(Mark(position, int(number), edge == "1", block))
                seen.add((number, edge))
                position += len(following)
            unmarked.append(first + "".join(rest[2::3]))
        return unmarked, marks


def carry_over(pieces: Pieces, text: str, control: re.Pattern[str]) -> Pieces:
    """``text``, cut as ``pieces`` are, which make up a text that may differ here and there.

    A piece that differs ends where its last word or ``control`` token has stood as often.
    """
    carried, start = [], 0
    for number, piece in enumerate(pieces[:-1], 1):
        if text.startswith(piece, start):
            end = start + len(piece)
        elif number == len(pieces) - 1 and not pieces[-1]:
            end = len(text)
        else:
            end = _end_of(piece, text, start, control)
        carried.append(text[start:end])
        start = end
    return [*carried, text[start:]]


def _end_of(piece: str, text: str, start: int, control: re.Pattern[str]) -> int:
    word = "".join(piece.rsplit(maxsplit=1)[-1:])
    landmark = word[max((token.start() for token in control.finditer(word)), default=0) :]
    end = start
    for _ in range(piece.count(landmark)):
        if (found := text.find(landmark, end)) < 0:
            raise Unmaskable("the template frames its turns by what they say")
        end = found + len(landmark)
    for space in piece[len(piece.rstrip()) :]:
        end += text.startswith(space, end)
    return end
