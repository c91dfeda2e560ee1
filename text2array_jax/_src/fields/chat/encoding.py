"""Samples to ids and masks: rendered, tokenized and cut, with notes on what was amiss."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, final

import numpy as np

from text2array_jax._src.core.ragged import Ragged, offsets_of, run_sum
from text2array_jax._src.core.samples import Array, Where
from text2array_jax._src.core.truncation import TRUNCATING
from text2array_jax._src.fields.chat.messages import ROLES, Sample, escaped, read_conversation
from text2array_jax._src.fields.chat.rendering import Renderer
from text2array_jax._src.fields.chat.template import (
    ChatError,
    ChatTemplate,
    Message,
    Pieces,
    Refused,
    Tools,
    Unmaskable,
)
from text2array_jax._src.tokens.control import ControlTokenizer
from text2array_jax._src.tokens.subword_model import refuse_surrogates

if TYPE_CHECKING:
    from text2array_jax._src.fields.chat.field import Chat

#: The warning for each topic of a note.
WARNINGS = {
    "left out": "the chat template leaves out or alters part of {count:,} chats, first {cases}: "
    "pass a template= that shows it, or remove it",
    "not scored": "the chat template puts part of an answer outside its turn in {count:,} chats, "
    "first {cases}, so that is not scored: pass a template= with generation tags around each turn",
    "role": "{count:,} chats have a role that is never scored and that the model may not know, "
    "first {cases}: say which it stands for with roles=",
    "no answer": "max_len leaves no room for the answer in {count:,} samples, first {cases}: "
    'raise it, set max_prompt_len, or set overflow="skip"',
    "cut pair": "max_len cuts the prompt or the whole last answer of {count:,} chats, first "
    "{cases}, so the sides of a pair may be equal or have different prompts: set max_prompt_len "
    "well below max_len",
    "cut prompt": "max_len cuts the generation prompt off {count:,} chats, first {cases}: raise "
    'it, set max_prompt_len, or set overflow="truncate_left"',
}
#: For each topic, and each sample that it concerns, words for the parts that it concerns, if any.
Notes = dict[str, dict[int, list[str]]]


class EncodedChats(NamedTuple):
    """Some samples, cut to ``max_prompt_len``, and to ``max_len`` if the overflow truncates."""

    ids: Ragged
    mask: Ragged
    #: For each sample, how many ids were cut off, and whether all its scored ones were.
    cut: Array
    unanswered: Array
    notes: Notes


class _Chat(NamedTuple):
    """A sample as its template takes it."""

    renderer: Renderer
    messages: list[Message]
    tools: Tools
    #: The numbers of the assistant's messages after the prompt.
    answers: list[int]
    #: Whether it gets the generation prompt.
    awaits_answer: bool
    #: What was found amiss with it so far, by topic.
    notes: dict[str, list[str]]


@final
class ChatEncoder:
    """Encodes samples with the options of the ``field`` that has this ``name``.

    ``is_masked`` says whether another field marks its answers, and ``is_side`` whether it may be
    one side of a preference pair. ``bos`` is the id of the start token.
    """

    def __init__(
        self, name: str, field: "Chat", *, bos: int | None, is_masked: bool, is_side: bool
    ) -> None:
        self.name, self.field, self.bos, self.is_side = name, field, bos, is_side
        self.roles = field.roles or {}
        #: Finding the turns takes time and may fail, so it is done only if they are of use.
        self.finds_turns = is_masked or is_side or field.max_prompt_len is not None

    @functools.cached_property
    def _renderers(self) -> dict[bool, Renderer]:
        """The one for chats that have tools, and for those that have none."""
        field, control = self.field, self.field.tokenizer._control_tokenizer().pattern
        tokens = {f"{role}_token": token for role, token in field.tokenizer._named_tokens().items()}
        variables = {**tokens, **(field.variables or {})}
        sources = {True: field.template, False: field.template_without_tools or field.template}
        return {
            has_tools: Renderer(ChatTemplate(source, variables), control)
            for has_tools, source in sources.items()
        }

    @functools.cached_property
    def _tokenizer(self) -> ControlTokenizer:
        """It also takes the tokens that mark roles for control tokens, special or not."""
        tokenizer = self.field.tokenizer._control_tokenizer()
        dialects = (renderer.dialect for renderer in self._renderers.values())
        role_tokens = [dialect.role_tokens(tokenizer.other_added) for dialect in dialects]
        return tokenizer.with_controls(set().union(*role_tokens))

    def encode(self, samples: Sequence[Sample], serving: bool, where: Where) -> EncodedChats:
        """``samples``. If ``serving``, one that ends with no answer gets the generation prompt."""
        chats, texts = [], []
        for at, sample in enumerate(samples):
            with self._naming(at, where):
                chats.append(chat := self._prepare(sample, serving))
                texts.append(self._render(chat))
        refuse_surrogates(list(map("".join, texts)), self.name, where)
        ids, mask = self._tokenizer.encode(texts, self.name, where)
        keep, unanswered = np.ones(len(ids.values), bool), np.zeros(len(chats), bool)
        notes: Notes = {}
        for at, chat in enumerate(chats):
            row = slice(*ids.offsets[0][at : at + 2])
            with self._naming(at, where):
                keep[row] = self._kept(chat, ids.values[row], mask.values[row])
            unanswered[at] = "no answer" in chat.notes
            for topic, words in chat.notes.items():
                notes.setdefault(topic, {})[at] = words
        lengths = run_sum(keep, ids.offsets[0])
        cut, offsets = (ids.lengths() - lengths).astype(np.int32), (offsets_of(lengths),)
        ids, mask = Ragged(ids.values[keep], offsets), Ragged(mask.values[keep], offsets)
        return EncodedChats(ids, mask, cut, unanswered, notes)

    @contextlib.contextmanager
    def _naming(self, at: int, where: Where) -> Iterator[None]:
        """Makes a ChatError name the field and the sample."""
        try:
            yield
        except ChatError as error:
            raise ValueError(f"field '{self.name}' of {where(at)} {error}") from error.__cause__

    def _prepare(self, sample: Sample, serving: bool) -> _Chat:
        has_prompt = self.field.prompt is not None
        given, tools, prompt_size = read_conversation(sample, self.roles, has_prompt)
        renderer = self._renderers[bool(tools)]
        messages, left_out = renderer.dialect.messages(given)
        roles = [message["role"] for message in messages]
        awaits_answer = serving and roles[-1:] != ["assistant"]
        answers = [n for n in range(prompt_size, len(roles)) if roles[n] == "assistant"]
        if not answers and not serving:
            raise ChatError(
                f"has no assistant turn, only {list(dict.fromkeys(roles[prompt_size:]))}: name its "
                "role with roles=, drop that sample, or call the Schema to get a prompt for "
                "generation"
            )
        if self.field.score == "last":
            answers = [] if awaits_answer else answers[-1:]
        known = {*ROLES, *self.roles.values()}
        notes = {"left out": left_out} if left_out else {}
        if unknown := [role for role in roles if role not in known]:
            notes["role"] = [f"{unknown[0]!r:.40} in message {roles.index(unknown[0])}"]
        messages = escaped(messages, self._tokenizer)
        tools = escaped(renderer.dialect.tools(tools), self._tokenizer)
        return _Chat(renderer, messages, tools, answers, awaits_answer, notes)

    def _render(self, chat: _Chat) -> Pieces:
        answers = chat.answers if self.finds_turns else []
        scored = {number for number in answers if chat.messages[number].get("weight") != 0}
        rendering = chat.renderer.render(chat.messages, chat.tools, chat.awaits_answer, scored)
        amiss = {"left out": rendering.not_shown, "not scored": rendering.not_scored}
        for topic, words in amiss.items():
            if words:
                chat.notes[topic] = list(dict.fromkeys(words + chat.notes.get(topic, [])))
        return rendering.pieces

    def _kept(self, chat: _Chat, ids: Array, mask: Array) -> Array:
        """Which ``ids`` of a chat stay. What ``max_len`` does to it goes into its notes."""
        field, keep = self.field, np.ones(len(ids), bool)
        has_start = len(ids) > 0 and ids[0] == self.bos
        if field.max_prompt_len is not None and len(ids) > field.max_prompt_len:
            excess = max(self._prompt_length(chat, mask) - field.max_prompt_len, 0)
            keep[int(has_start) : has_start + excess] = False
            keep |= np.logical_or.accumulate(mask) & (not chat.awaits_answer)  # never the answer
        places = np.flatnonzero(keep)
        max_len = field.max_len if field.overflow in TRUNCATING else None
        if max_len is None or len(places) <= max_len:
            return keep
        if field.overflow == "truncate":
            keep[places[max_len] :] = False
            last_turn = np.flatnonzero(np.diff(mask, prepend=False) & mask)[-1:]
            spoils_pair = not keep[last_turn].all()
        else:
            # A token that only happens to be the model's bos, and opens every turn, is no start.
            has_start = has_start and ("bos_token" in field.template or self.bos not in ids[1:])
            keep[int(has_start) : has_start + len(ids) - max_len] = False
            spoils_pair = True
        if chat.awaits_answer:
            if field.overflow == "truncate":
                chat.notes["cut prompt"] = []
        elif mask.any() and not mask[keep].any():
            chat.notes["no answer"] = []
        elif self.is_side and spoils_pair:
            chat.notes["cut pair"] = []
        return keep

    def _prompt_length(self, chat: _Chat, mask: Array) -> int:
        """How many ids come before the answer.

        They are counted before a made-up answer, as templates open a turn by what it holds.
        """
        if chat.awaits_answer or not chat.answers:
            return len(mask)
        answer, _ = chat.renderer.dialect.messages([{"role": "assistant", "content": "Yes"}])
        messages = chat.messages[: chat.answers[0]] + answer
        try:
            pieces = chat.renderer.render(messages, chat.tools, False, chat.answers[:1]).pieces
        except (Refused, Unmaskable):
            return int(mask.argmax())
        _, made_up = self._tokenizer.encode([pieces], self.name, lambda _: "a prompt")
        return int(made_up.values.argmax())


def warning(name: str, topic: str, count: int, cases: Iterable[tuple[object, str]]) -> str:
    """The warning on ``count`` samples of a field. A case is a place, and words for a part."""
    places = "; ".join(f"{words} of {place}" if words else str(place) for place, words in cases)
    return f"field '{name}': " + WARNINGS[topic].format(count=count, cases=places)
