"""One conversation through one template: its text, what of it is scored, and what is amiss."""

import functools
import re
from collections.abc import Collection
from typing import NamedTuple, final

from text2array_jax._src.fields.chat import rules
from text2array_jax._src.fields.chat.dialect import Dialect
from text2array_jax._src.fields.chat.marks import MarkedChat, carry_over
from text2array_jax._src.fields.chat.template import (
    ChatError,
    ChatTemplate,
    Message,
    Pieces,
    Refused,
    Tools,
    Unmaskable,
)
from text2array_jax._src.fields.chat.turns import Frame, TurnFinder, scored_blocks


class Rendering(NamedTuple):
    """A chat's text, and words for each of its passages that is not shown, or not scored."""

    pieces: Pieces
    not_shown: list[str]
    not_scored: list[str]


@final
class Renderer:
    """Renders chats with ``template``. ``control`` finds the tokenizer's special tokens."""

    def __init__(self, template: ChatTemplate, control: re.Pattern[str]) -> None:
        self.template, self.control, self.dialect = template, control, Dialect(template)

    @functools.cached_property
    def _frame(self) -> Frame:
        return Frame(self.dialect, self.control)

    def render(
        self, messages: list[Message], tools: Tools, prompt: bool, scored: Collection[int]
    ) -> Rendering:
        """``messages``, of which those whose numbers are ``scored`` are to be found.

        ``prompt`` adds the generation prompt.
        """
        blocks = self.template.pieces(messages, tools, prompt)
        if self.template.has_generation_tags and scored and len(blocks) == 1 and not prompt:
            raise ChatError(
                "has no turn that the template puts in a {% generation %} block, so nothing would "
                "be scored: mend the template, or drop that sample"
            )
        try:
            return self._checked(blocks, MarkedChat(messages, tools, True), prompt, scored)
        except Unmaskable:  # the template may skip blank turns, which their marks prevent
            return self._checked(blocks, MarkedChat(messages, tools, False), prompt, scored)

    def _checked(
        self, blocks: Pieces, chat: MarkedChat, prompt: bool, scored: Collection[int]
    ) -> Rendering:
        """The real rendering, which generation tags cut into ``blocks``, in the light of marks."""
        text, is_tagged = "".join(blocks), self.template.has_generation_tags
        answers = sum(message["role"] == "assistant" for message in chat.messages)
        needs_search = bool(scored) and not (is_tagged and len(scored) == answers)
        pieces = blocks if scored else [text]
        try:
            found, marks = chat.read(self.template.pieces(chat.messages, chat.tools, prompt))
        except Refused as error:
            if not needs_search:
                return Rendering(pieces, [], [])
            raise Unmaskable(f"other texts make the template fail ({error.__cause__})") from None
        marked_text, not_scored = "".join(found), []
        if needs_search and is_tagged:
            found, lost = scored_blocks(found, chat, marks, scored)
            pieces = carry_over(found, text, self.control)
            not_scored = [f"the assistant message {number}" for number in lost]
        elif needs_search:
            rules.check_order(chat, marks)
            found = TurnFinder(self._frame, chat, marked_text, marks).pieces(scored)
            pieces = carry_over(found, text, self.control)
            not_scored = list(rules.not_scored(chat, marks, scored, found, pieces))
        return Rendering(pieces, list(rules.not_shown(chat, marked_text, marks, text)), not_scored)
