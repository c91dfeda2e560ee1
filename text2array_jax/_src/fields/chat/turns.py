"""Finding the scored turns in the rendering of a marked chat.

Marks show where the texts are, so a turn's edges lie in the gaps between them. It starts where
the messages before it end when they are rendered with the generation prompt, and it ends where it
does as the last of a chat. Only the nearest few messages are rendered for that, and only what
follows their last mark is compared. So the time is linear in the chat's length, and it does not
matter how the template rewrites or moves what came earlier.
"""

import bisect
import itertools
import re
from collections.abc import Container, Iterator
from typing import final

from text2array_jax._src.fields.chat.dialect import Dialect
from text2array_jax._src.fields.chat.marks import Mark, MarkedChat
from text2array_jax._src.fields.chat.template import Message, Pieces
from text2array_jax._src.tokens.control import new_marker


@final
class Frame:
    """What a template puts around a plain answer, as a made-up chat shows it.

    All its strings are empty if the template refuses that chat. ``control`` finds control tokens.
    """

    def __init__(self, dialect: Dialect, control: re.Pattern[str]) -> None:
        self.template = template = dialect.template
        self.control = control
        self._unit = re.compile(rf"{control.pattern}|<[^<>\s]+>|.", re.DOTALL)
        question, answer, follow_up = new_marker(), new_marker(), new_marker()
        turns = [("user", question), ("assistant", answer), ("user", follow_up)]
        chat, _ = dialect.messages([{"role": role, "content": text} for role, text in turns])
        whole = template.attempt(chat)
        before_answer = whole.partition(question)[2].partition(answer)[0]
        after_answer = whole.partition(answer)[2].partition(follow_up)[0]
        #: All that follows a question that awaits its answer.
        self.prompt = template.attempt(chat[:1], prompt=True).partition(question)[2]
        #: All that follows an answer that ends a chat, such as ``<|im_end|>\n``.
        self.tail = template.attempt(chat[:2]).partition(answer)[2]
        # Before the first control token, a template may add words to the last question alone.
        opening = self.common_start(*map(self._from_control, (before_answer, self.prompt)))
        #: What opens an assistant turn, such as ``<|im_start|>assistant\n``.
        self.header = opening[max((t.start() for t in control.finditer(opening)), default=0) :]
        # Some templates end a turn with several control tokens. They stop where a header begins.
        openers, closing = control.findall(before_answer)[1:], ""
        for token in control.finditer(shared := self.common_start(after_answer, self.tail)):
            if token[0] in openers:
                break
            closing = shared[: token.end()]
        #: What ends the last turn, and any other, such as ``<|im_end|>``.
        self.last_ending = closing or self.through_control(self.tail) or self.tail
        self.ending = closing or self.through_control(after_answer) or shared

    def _from_control(self, text: str) -> str:
        found = self.control.search(text)
        return text[found.start() :] if found else text

    def through_control(self, text: str) -> str:
        """``text`` up to the end of its first control token; nothing if it has none."""
        found = self.control.search(text)
        return text[: found.end()] if found else ""

    def common_start(self, first: str, second: str) -> str:
        """What two texts both start with. It never ends inside a token or a tag."""
        pairs = zip(self._unit.findall(first), self._unit.findall(second), strict=False)
        return "".join(pair[0] for pair in itertools.takewhile(lambda p: p[0] == p[1], pairs))


@final
class TurnFinder:
    """Finds the turns of ``chat`` in its ``text``, which had these ``marks``."""

    def __init__(self, frame: Frame, chat: MarkedChat, text: str, marks: list[Mark]) -> None:
        self.frame, self.chat, self.text, self.marks = frame, chat, text, marks
        roles = [message["role"] for message in chat.messages]
        self._questions = [number for number, role in enumerate(roles) if role == "user"]
        self._answers = [number for number, role in enumerate(roles) if role == "assistant"]

    def pieces(self, scored: Container[int]) -> Pieces:
        """The text, cut around the messages whose numbers are ``scored``."""
        cuts, begun = [0], set()
        for number, first, last in self._runs():
            if number not in scored:
                continue
            start = self._resumption(first) if number in begun else self._start(number, first, last)
            cuts += [max(start, cuts[-1]), self._end(number, last)]
            begun.add(number)
        return [self.text[start:end] for start, end in itertools.pairwise([*cuts, len(self.text)])]

    def _runs(self) -> Iterator[tuple[int, int, int]]:
        """Each unbroken run of one message's marks: its number, and its first and last mark.

        A turn has several if the template puts a tool's result between its call and its text.
        """
        owners = [self.chat.passages[mark.passage].message for mark in self.marks]
        for number, run in itertools.groupby(range(len(owners)), key=owners.__getitem__):
            places = list(run)
            yield number, places[0], places[-1]

    def _gap(self, after: int) -> tuple[int, str]:
        """The place of the mark ``after``, and the text up to the next. -1 is the text's start."""
        start = self.marks[after].position if after >= 0 else 0
        is_last = after == len(self.marks) - 1
        return start, self.text[start : None if is_last else self.marks[after + 1].position]

    def _start(self, number: int, first: int, last: int) -> int:
        frame, (position, gap) = self.frame, self._gap(first - 1)
        if gap == frame.prompt:
            return position + len(gap)
        prompt = self._following(first - 1, self._context(number), prompt=True)
        if prompt is not None and self.text.startswith(prompt, position, self.marks[last].position):
            return position + len(prompt)
        # The generation prompt differs from the way in which the template shows this turn.
        if frame.header and frame.header in gap:
            return position + gap.rindex(frame.header) + len(frame.header)
        return position + len(gap if prompt is None else frame.common_start(gap, prompt))

    def _resumption(self, first: int) -> int:
        """Where a turn goes on: after the last control token of what interrupted it."""
        position, gap = self._gap(first - 1)
        ends = [token.end() for token in self.frame.control.finditer(gap)]
        return position + max(ends, default=len(gap))

    def _end(self, number: int, last: int) -> int:
        frame, (position, gap) = self.frame, self._gap(last)
        ending = frame.last_ending if number == len(self.chat.messages) - 1 else frame.ending
        if frame.through_control(ending) and gap.startswith(ending):
            return position + len(ending)
        turn = [*self._context(number), self.chat.messages[number]]
        rest = self._following(last, turn, prompt=False) or ""
        if rest.endswith(frame.tail) and (frame.tail or ending):
            closed = rest.removesuffix(frame.tail) + ending
        else:  # a tool call may have an ending of its own
            closed = rest.removesuffix(frame.tail.removeprefix(frame.last_ending)).rstrip()
        if gap.startswith(closed) and closed:
            return position + len(closed)
        # The turn ends otherwise than it would as the last: at the same token, or at the next.
        for token in frame.control.findall(closed)[-1:]:
            if closed.endswith(token) and token in gap:
                return position + gap.index(token) + len(token)
        shared = frame.common_start(gap, rest)
        closing = frame.through_control(gap[len(shared) :])
        following = [message["role"] for message in self.chat.messages[number + 1 : number + 2]]
        if following == ["assistant"] and "".join(frame.control.findall(closing)) in frame.prompt:
            closing = ""  # that token opens the next answer
        return position + len(shared + closing)

    def _context(self, number: int) -> list[Message]:
        """A short chat that leads to a message: any system message, question and tool round."""
        messages = self.chat.messages
        asked = bisect.bisect_left(self._questions, number)
        answered = bisect.bisect_left(self._answers, number)
        if not answered:
            return messages[:number]
        question = self._questions[asked - 1 : asked]
        system = [] if messages[0]["role"] in ("user", "assistant") else [0]
        latest = range(max([*question, self._answers[answered - 1]]), number)
        return [messages[at] for at in dict.fromkeys([*system, *question, *latest])]

    def _following(self, after: int, messages: list[Message], prompt: bool) -> str | None:
        """What follows the mark ``after`` when only ``messages`` are rendered, if it is shown."""
        if not messages:  # few templates give a generation prompt then
            return None
        rendered = self.frame.template.attempt(messages, self.chat.tools, prompt)
        [text], marks = self.chat.read([rendered])
        if after < 0:
            return text or None
        same = [mark.position for mark in marks if mark[1:] == self.marks[after][1:]]
        return text[same[-1] :] if same else None


def scored_blocks(
    blocks: Pieces, chat: MarkedChat, marks: list[Mark], scored: Container[int]
) -> tuple[Pieces, list[int]]:
    """The ``blocks`` of generation tags, less those that hold an answer that is not ``scored``.

    Also gives the scored answers that are lost so, as they share a block with such a one.
    A block without marks, such as a closing token, belongs to the turn of the mark before it, or
    else to the next turn.
    """
    answers = [n for n, message in enumerate(chat.messages) if message["role"] == "assistant"]
    owners: list[list[int]] = [[] for _ in blocks]
    for mark in marks:
        owners[mark.block].append(chat.passages[mark.passage].message)
    pieces, latest, is_answer = [""], 0, set(answers).__contains__
    lost: list[int] = []
    for at, (block, inside) in enumerate(zip(blocks, owners, strict=True)):
        latest = inside[-1] if inside else latest
        nearest = answers[min(bisect.bisect_left(answers, latest), len(answers) - 1)]
        turns = list(filter(is_answer, inside)) or [nearest]
        if at % 2 and all(turn in scored for turn in turns):
            pieces += [block, ""]
        else:
            pieces[-1] += block
            lost += [turn for turn in dict.fromkeys(turns) if at % 2 and turn in scored]
    return pieces, lost
