"""The checks of a rendered chat. They look at what the template gave, never at its source."""

import bisect
import itertools
import json
import re
from collections.abc import Container, Iterator

from text2array_jax._src.fields.chat.marks import (
    NAME,
    REASONING,
    TEXT,
    TOOL,
    Mark,
    MarkedChat,
    Passage,
)
from text2array_jax._src.fields.chat.template import Pieces, Unmaskable

#: Markup such as ``</think>`` or ``[/THINK]``, at which templates take an answer apart.
_TAG = re.compile(r"<[^<>\s]+>|\[/?[A-Z_]+\]|◁/?\w+▷")


def not_shown(chat: MarkedChat, text: str, marks: list[Mark], real: str) -> Iterator[str]:
    """Words for each passage that the ``real`` rendering lacks. The ``marks`` are in ``text``.

    Only the last turn need show its reasoning.
    """
    starts, shown, is_real = {}, set(), text == real
    for before, mark in itertools.pairwise([Mark(0, -1, True), *marks]):
        if not mark.is_end:
            starts[mark.passage] = mark.position
            continue
        region = text[starts.get(mark.passage, before.position) : mark.position]
        if _shows(region if is_real else real, chat.passages[mark.passage], chat):
            shown.add(mark.passage)
    for number, passage in enumerate(chat.passages):
        if passage.text and number not in shown and not _may_be_dropped(passage, chat):
            yield _describe(passage, chat)


def _may_be_dropped(passage: Passage, chat: MarkedChat) -> bool:
    if passage.kind == NAME:  # some templates show a call's id, which then holds its name
        calls = chat.messages[passage.message]["tool_calls"]
        return any(passage.text in str(call.get("id", "")) for call in calls if type(call) is dict)
    return passage.kind == REASONING and passage.message < len(chat.messages) - 1


def _shows(region: str, passage: Passage, chat: MarkedChat) -> bool:
    """Whether ``region`` holds ``passage``, as it is or quoted."""
    if passage.text in region:
        return True
    stretches = [passage.text]
    if passage.kind == TEXT and chat.messages[passage.message]["role"] == "assistant":
        stretches = _TAG.split(passage.text)  # all but the last may be reasoning
        stretches = stretches if passage.message == len(chat.messages) - 1 else stretches[-1:]
    return all(any(form in region for form in _forms(each.strip())) for each in stretches)


def _forms(text: str) -> Iterator[str]:
    yield text
    yield json.dumps(text, ensure_ascii=False)[1:-1]
    yield json.dumps(text)[1:-1]
    yield repr(text)[1:-1]


def check_order(chat: MarkedChat, marks: list[Mark]) -> None:
    """Refuse a rendering in which an answer comes before an earlier question or answer."""
    shown = dict.fromkeys(chat.passages[mark.passage].message for mark in marks)
    latest_answer = -1
    for number in shown:
        role = chat.messages[number]["role"] if number >= 0 else None
        if role in ("user", "assistant") and number < latest_answer:
            raise Unmaskable(f"the template puts message {latest_answer} before {number}")
        latest_answer = number if role == "assistant" else latest_answer


def not_scored(
    chat: MarkedChat, marks: list[Mark], scored: Container[int], found: Pieces, real: Pieces
) -> Iterator[str]:
    """Words for each passage of a ``scored`` turn that is shown outside the scored pieces.

    Raises if another's passage is inside them. ``found`` are the pieces of the marked rendering,
    and ``real`` those that will be encoded.
    """
    ends = list(itertools.accumulate(map(len, found)))
    differs = [first != second for first, second in zip(found, real, strict=True)]
    for mark in marks:
        passage = chat.passages[mark.passage]
        if not mark.is_end or not passage.text:
            continue
        piece = bisect.bisect_left(ends, mark.position)
        if passage.message in scored and not piece % 2:  # the template may show none of its text
            piece = min(bisect.bisect_left(ends, mark.position + 1), piece + 1, len(ends) - 1)
        if differs[piece] and passage.text not in real[piece]:
            neighbours = (at for at in (piece - 1, piece + 1) if 0 <= at < len(real))
            moved = (at for at in neighbours if differs[at] and passage.text not in found[at])
            piece = next((at for at in moved if passage.text in real[at]), piece)
        if piece % 2 and passage.message not in scored:
            raise Unmaskable(f"{_describe(passage, chat)} would be scored")
        if not piece % 2 and passage.message in scored:
            yield _describe(passage, chat)


def _describe(passage: Passage, chat: MarkedChat) -> str:
    if passage.kind == TOOL:
        return "the tools"
    if passage.kind == TEXT:
        return f"the {chat.messages[passage.message]['role']} message {passage.message}"
    what = "reasoning" if passage.kind == REASONING else "tool calls"
    return f"the {what} of message {passage.message}"
