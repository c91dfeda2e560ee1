"""Finding the assistant's turns in a chat whose template has no ``{% generation %}`` tags.

A turn starts where the chat before it ends, rendered with the generation prompt. It ends where
the chat up to and including it does. If the template rewrites earlier turns, as by dropping their
reasoning, those shorter chats are no prefixes of the whole. Then the turn is found by counting
headers, and ends at the next end-of-turn token.
"""

import itertools
import re
from collections.abc import Sequence
from typing import Any, final

from text2array_jax._src.fields.chat.template import ChatError, ChatTemplate, Message
from text2array_jax._src.tokens.control import new_marker

_TAG_OR_CHARACTER = re.compile(r"<[^<>\s]+>|.", re.DOTALL)
_ADD_TAGS = "pass a template= that has {% generation %} and {% endgeneration %} around each turn"


@final
class TurnFinder:
    """Learns from a made-up chat how ``template`` frames a turn. ``control`` finds its tokens."""

    def __init__(self, template: ChatTemplate, control: re.Pattern[str]) -> None:
        self.template, self.control = template, control
        question, answer, follow_up = new_marker(), new_marker(), new_marker()
        chat = [
            {"role": "user", "content": question},
            {"role": "assistant", "content": answer},
            {"role": "user", "content": follow_up},
        ]
        try:
            asked = template.text(chat[:1], prompt=True)
            answered, whole = template.text(chat[:2]), template.text(chat)
        except ChatError as error:
            raise ChatError(
                f"cannot be masked, as the template refuses a plain chat ({error.__cause__}): "
                + _ADD_TAGS
            ) from error
        before_answer = whole.partition(question)[2].partition(answer)[0]
        after_answer = whole.partition(answer)[2].partition(follow_up)[0]
        opening = _common_start(before_answer, asked.partition(question)[2])
        #: What opens an assistant turn, such as ``<|im_start|>assistant\n``.
        self.header = opening[max((own.start() for own in control.finditer(opening)), default=0) :]
        #: All that follows an answer that ends a chat, such as ``<|im_end|>\n``.
        self.tail = answered.partition(answer)[2]
        # Some templates end a turn with several control tokens. They stop where a header begins.
        openers, closing = control.findall(before_answer)[1:], ""
        for token in control.finditer(shared := _common_start(after_answer, self.tail)):
            if token[0] in openers:
                break
            closing = shared[: token.end()]
        #: What ends the last turn, and any other, such as ``<|im_end|>``.
        self.last_ending = closing or self._through_control(self.tail) or self.tail
        self.ending = closing or self._through_control(after_answer) or shared

    def _through_control(self, text: str) -> str:
        """``text`` up to the end of its first control token; nothing if it has none."""
        found = self.control.search(text)
        return text[: found.end()] if found else ""

    def pieces(self, text: str, messages: Sequence[Message], tools: Any) -> list[str]:
        """The ``text`` of a chat, cut so that the pieces at odd indices are the assistant's."""
        cuts = [0]
        for at, message in enumerate(messages):
            if message["role"] != "assistant":
                continue
            start = self._start(text, messages[:at], tools)
            is_last = at == len(messages) - 1
            end = (
                None
                if start is None
                else self._end(text, start, messages[: at + 1], tools, is_last)
            )
            if start is None or end is None or not cuts[-1] <= start < end:
                raise ChatError(
                    f"cannot be masked, as message {at} is not found in what the template gives: "
                    + _ADD_TAGS
                )
            cuts += [start, end]
        return [text[start:end] for start, end in itertools.pairwise([*cuts, len(text)])]

    def _start(self, text: str, earlier: Sequence[Message], tools: Any) -> int | None:
        """Where in ``text`` the turn after the ``earlier`` messages starts."""
        number = 1  # templates refuse a chat of no messages
        if earlier:
            prompt = self.template.text(earlier, tools, prompt=True)
            if text.startswith(prompt):
                return len(prompt)
            number = prompt.count(self.header)
        ends = [header.end() for header in re.finditer(re.escape(self.header), text)]
        return ends[number - 1] if self.header and 0 < number <= len(ends) else None

    def _end(
        self, text: str, start: int, so_far: Sequence[Message], tools: Any, is_last: bool
    ) -> int | None:
        """Where in ``text`` the last of the messages ``so_far``, which is at ``start``, ends."""
        rendered = self.template.text(so_far, tools)
        if rendered.endswith(self.tail):
            closed = rendered.removesuffix(self.tail) + (
                self.last_ending if is_last else self.ending
            )
        else:  # a tool call may have an ending of its own
            closed = rendered.rstrip()
        for prefix in (closed, rendered):
            if text.startswith(prefix):
                return len(prefix)
        controls = self.control.findall(closed)
        if not controls or not closed.endswith(controls[-1]):
            return None  # ordinary text could stand inside the turn as well
        found = text.find(controls[-1], start)
        return None if found < 0 else found + len(controls[-1])


def _common_start(first: str, second: str) -> str:
    """What two texts both start with. It never ends inside a tag, such as ``</think>``."""
    pairs = zip(_TAG_OR_CHARACTER.findall(first), _TAG_OR_CHARACTER.findall(second), strict=False)
    return "".join(own for own, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
