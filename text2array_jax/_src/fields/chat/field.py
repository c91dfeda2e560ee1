"""A field of conversations, in the form that a chat model was trained on."""

import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import int_field, one_of, warn
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.pad import RIGHT, TRUNCATE
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged, run_sum
from text2array_jax._src.core.samples import Array
from text2array_jax._src.core.truncation import truncate
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.answer_mask import AnswerMask, keep_answer_mask, warn_of_unanswered
from text2array_jax._src.fields.base import (
    Codec,
    Context,
    Field,
    Remarks,
    UncutField,
    string_option,
)
from text2array_jax._src.fields.chat.messages import plain_data, read_messages
from text2array_jax._src.fields.chat.template import (
    ChatError,
    ChatTemplate,
    Message,
    compile_template,
)
from text2array_jax._src.fields.chat.turns import TurnFinder
from text2array_jax._src.fields.decoding import Decoding, shown_ids
from text2array_jax._src.fields.sources import MissingSource, fetch
from text2array_jax._src.tokens.base import Encoder
from text2array_jax._src.tokens.control import ControlTokenizer
from text2array_jax._src.tokens.counting import VocabOptions
from text2array_jax._src.tokens.subword_model import refuse_surrogates
from text2array_jax._src.tokens.subwords import Subwords, as_subwords


def _template_source(template: Any, chat: Any) -> str:
    """The Jinja source that the option ``template`` stands for."""
    if template is None:
        known = chat.tokenizer._chat_templates
        template = known.get("tool_use" if chat.tools and "tool_use" in known else "default")
        if template is None:
            raise ValueError(
                f"{chat.tokenizer!r} comes with no chat template: name an instruction-tuned "
                "model, or pass template="
            )
    elif isinstance(template, os.PathLike):
        template = Path(template).expanduser().read_text("utf-8")
    if not isinstance(template, str) or "messages" not in template:
        raise ValueError(
            "template must be Jinja source that reads `messages`, or a pathlib.Path to a file of "
            f"it (got {template!r:.60})"
        )
    compile_template(template)  # refuses bad syntax now, and not at the first sample
    return template


@stored("chat", "source tokenizer tools template max_len overflow side")
@final
@attrs.frozen(kw_only=True)
class Chat(Field):
    """A field of conversations, encoded as the int32 ids of a model's chat template.

    A value is a list of messages with ``role`` and ``content``, or ``from`` and ``value``. A
    control token typed inside a message stays text. :class:`AnswerMask` marks the assistant's
    turns. When the Schema is called, a chat that does not end with one gets the generation prompt.
    Needs the extra ``chat``.

    Args:
        source: The key in each sample; by default the field's name.
        tokenizer: :class:`Subwords`, or anything that it takes, such as a model's name.
        tools: The key of each sample's list of tool definitions, for the template to show.
        template: Jinja source, or a ``pathlib.Path`` to it; by default the model's own. It is
            saved with the Schema, and only ever runs in Jinja's sandbox.
        max_len: The most ids of a chat.
        overflow: For a longer one: ``"truncate"``, ``"truncate_left"``, ``"skip"`` or ``"error"``.
        side: Where padding goes, ``"right"`` or ``"left"``.

    Example:
        >>> chat = t2a.Chat("messages", tokenizer="HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> schema = t2a.Schema(ids=chat, loss=t2a.AnswerMask("ids"))
        >>> turns = [{"role": "user", "content": "2 + 2?"}, {"role": "assistant", "content": "4"}]
        >>> batch = schema([{"messages": turns}])
        >>> schema.decode("ids", batch["ids"][batch["loss"]], skip_specials=False)
        ['4', '<|im_end|>']
    """

    source: str | None = string_option(kw_only=False)
    tokenizer: Subwords = attrs.field(converter=as_subwords)
    tools: str | None = string_option()
    template: str = attrs.field(
        default=None,
        converter=attrs.Converter(_template_source, takes_self=True),  # type: ignore[misc]
        repr=lambda source: f"<{len(source):,} characters>",
    )
    max_len: int | None = int_field("max_len", optional=True, default=None)
    overflow: str = attrs.field(
        default=TRUNCATE, validator=one_of("truncate", "truncate_left", "skip", "error")
    )
    side: str = attrs.field(default=RIGHT, validator=one_of("right", "left"))

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return _ChatCodec(self, name, schema)


@final
class _ChatCodec(Codec[Chat]):
    alignable, has_answer = False, True

    def link(self) -> None:
        fields = [codec.field for codec in self.schema.codecs.values()]
        #: Whether the assistant's turns must be found, which takes time and may fail.
        self.is_masked = AnswerMask(self.name) in fields
        if self.field.tools is not None:
            self.sources = (self.field.tools, *self.sources)

    @functools.cached_property
    def encoder(self) -> Encoder:
        return self.field.tokenizer._encoder(self.name, VocabOptions(), None)

    @functools.cached_property
    def tokenizer(self) -> ControlTokenizer:
        return self.field.tokenizer._control_tokenizer()

    @functools.cached_property
    def template(self) -> ChatTemplate:
        return ChatTemplate(self.field.template, self.field.tokenizer._named_tokens())

    @functools.cached_property
    def turn_finder(self) -> TurnFinder:
        return TurnFinder(self.template, self.tokenizer.pattern)

    def encode(self, chunk: Chunk, serving: bool) -> UncutField:
        chats, tools = fetch(chunk, self.sources[-1], self.name), self._tools(chunk, serving)
        rendered, prompted, left_out = [], [], []
        for at, chat in enumerate(chats):
            try:
                messages = read_messages(chat, self.tokenizer)
                prompted.append(serving and messages[-1]["role"] != "assistant")
                rendered.append(self._pieces(messages, tools[at], prompted[-1]))
            except ChatError as error:
                problem = f"field '{self.name}' of {chunk.where(at)} {error}"
                raise ValueError(problem) from error.__cause__
            if words := self._left_out(messages, tools[at], "".join(rendered[-1])):
                left_out.append((chunk.place(at), words))
        refuse_surrogates(list(map("".join, rendered)), self.name, chunk.where)
        ids, mask = self.tokenizer.encode(rendered, self.name, chunk.where)
        return UncutField(
            ids,
            word_axes=0,
            caps=(self.field.max_len,),
            overflow=self.field.overflow,
            remarks={"left out": (len(left_out), left_out[:5])} if left_out else {},
            memo={
                "uncut mask": mask,
                "prompted": np.array(prompted, bool),
                "positions": np.arange(len(chunk)),
                "place": chunk.place,
            },
        )

    def _tools(self, chunk: Chunk, serving: bool) -> list[Any]:
        """Each sample's tool definitions, or None."""
        if self.field.tools is None:
            return [None] * len(chunk)
        try:
            given = fetch(chunk, self.field.tools, self.name)
        except MissingSource:
            if not serving:
                raise
            return [None] * len(chunk)
        tools = [plain_data(own, self.tokenizer) or None for own in given]
        for at, own in enumerate(tools):
            if not isinstance(own, list | None):
                raise ValueError(
                    f"field '{self.name}' of {chunk.where(at)} has {given[at]!r:.60} as its tools: "
                    "give a list of definitions, parsed if they are JSON, or None"
                )
        return tools

    def _pieces(self, messages: list[Message], tools: Any, prompt: bool) -> list[str]:
        """The text of a chat, cut so that the pieces at odd indices are to be scored."""
        roles = [message["role"] for message in messages]
        if "assistant" not in roles and not prompt:
            raise ChatError(
                f"has no assistant turn, only {list(dict.fromkeys(roles))}: mend or drop that "
                "sample, or call the Schema to get a prompt for generation"
            )
        pieces = self.template.pieces(messages, tools, prompt)
        if not self.is_masked or "assistant" not in roles:
            return ["".join(pieces)]
        if not self.template.has_generation_tags:
            return self.turn_finder.pieces("".join(pieces), messages, tools)
        if len(pieces) == 1 and not prompt:
            raise ChatError(
                "has no turn that the template puts in a {% generation %} block, so nothing would "
                "be scored: mend the template, or drop that sample"
            )
        return pieces

    def _left_out(self, messages: Sequence[Message], tools: Any, text: str) -> str | None:
        """Words for the first part of a chat that its ``text`` lacks, if there is one."""
        if tools and "tools" not in self.field.template:
            return "the tools"
        for number, message in enumerate(messages):
            role, content = message["role"], message.get("content")
            if message.get("tool_calls") and "tool_calls" not in self.field.template:
                return f"the tool calls of message {number}"
            if isinstance(content, str):
                # Reasoning is dropped on purpose, so look only for what follows an answer's tags.
                body = (content.rpartition(">")[2] if role == "assistant" else content).strip()
                if body not in text and json.dumps(body, ensure_ascii=False)[1:-1] not in text:
                    return f"the {role} message {number}"
        return None

    def finish(self, uncut: UncutField, cut: FieldData[Ragged]) -> FieldData[Ragged]:
        encoder, memo = self.encoder, uncut.memo
        info = cut.info.with_ids(encoder.special_ids, encoder.control_ids)
        field = cut.replace(info=info._replace(length_group=self.name, aligned=(self.name,)))
        whole = memo["uncut mask"].take(memo["positions"])
        mask = truncate(whole, 0, self.field.max_len, self.field.overflow)
        gone = _any_in_row(whole) & ~_any_in_row(mask) & ~memo["prompted"]
        keep_answer_mask(uncut, field.info, mask, gone)
        cut_prompts = memo["positions"][memo["prompted"] & (mask.lengths() < whole.lengths())]
        if len(cut_prompts) and self.field.overflow == "truncate":
            uncut.remarks["cut prompt"] = len(cut_prompts), [(memo["place"](cut_prompts[0]), "")]
        return field

    def review(self, remarks: Remarks) -> None:
        warn_of_unanswered(self.name, remarks)
        if "left out" in remarks:
            count, [(place, words), *_] = remarks["left out"]
            warn(
                f"field '{self.name}': the chat template leaves out or alters part of {count:,} "
                f"chats, first {words} of {place}: pass a template= that shows it, or remove it"
            )
        if "cut prompt" in remarks:
            count, [(place, _), *_] = remarks["cut prompt"]
            warn(
                f"field '{self.name}': max_len cuts the generation prompt off {count:,} chats, "
                f'first {place}: raise it, or set overflow="truncate_left"'
            )

    def decode(self, ids: Any, how: Decoding) -> Any:
        encoder = self.encoder
        tokens = encoder.tokens or ()

        def sequence(ids: list[int]) -> Any:
            ids = shown_ids(ids, encoder, how)
            return encoder.decode(ids) if how.join else [tokens[id_] for id_ in ids]

        return self.walk_ids(ids, tokens.__getitem__, sequence)


def _any_in_row(mask: Ragged) -> Array:
    return run_sum(mask.values, mask.offsets[0]) > 0
