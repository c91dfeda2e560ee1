"""A field of conversations, in the form that a chat model was trained on."""

import json
from collections.abc import Mapping
from typing import Any, final

import attrs

from text2array_jax._src.core.checks import int_field, one_of
from text2array_jax._src.core.pad import RIGHT, TRUNCATE
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.fields.base import Codec, Context, Field
from text2array_jax._src.fields.chat.codec import ChatCodec
from text2array_jax._src.fields.chat.template import template_source
from text2array_jax._src.fields.options import source_option
from text2array_jax._src.fields.sources import Source
from text2array_jax._src.tokens.subwords import Subwords, as_subwords

#: The options that files hold only if they are not the default.
_LATER = ("prompt", "max_prompt_len", "score", "roles", "variables", "template_without_tools")
#: The variables of a template that come from each sample.
_FROM_SAMPLE = ("messages", "tools", "add_generation_prompt")


def _json_option() -> Any:
    """An attrs field for a mapping. Files hold it as a string of JSON, so that it stays whole."""

    def copied(value: Any, option: Any) -> Any:
        try:
            mapping = json.loads(value) if isinstance(value, str) else value
            return json.loads(json.dumps({**mapping})) if mapping else None
        except (TypeError, ValueError):
            raise TypeError(
                f"{option.name} must be a dict of values that JSON can hold (got {value!r:.60})"
            ) from None

    converter = attrs.Converter(copied, takes_field=True)
    return attrs.field(default=None, converter=converter, hash=False)


def _template_option() -> Any:
    return attrs.field(
        default=None,
        converter=attrs.converters.optional(template_source),
        repr=lambda source: f"<{len(source):,} characters>" if source else "None",
    )


@stored("chat")
@final
@attrs.frozen(kw_only=True)
class Chat(Field):
    """A field of conversations, encoded as the int32 ids of a model's chat template.

    A value is a list of messages with ``role`` and ``content``, or ``from`` and ``value``. A
    control token typed inside a message stays text. :class:`AnswerMask` marks the assistant's
    turns, but for those with ``weight: 0``. When the Schema is called, a chat that does not end
    with an assistant turn gets the generation prompt. Needs the extra ``chat``.

    Arrow gives each record the keys of all others in its column, with nulls. Where messages or
    tools show that pattern, their nulls are left out, even those among a call's arguments. To keep
    such a null, give the arguments as a string of JSON.

    Args:
        source: As for :class:`Text`.
        tokenizer: :class:`Subwords`, or anything that it takes, such as a model's name.
        prompt: The key of the messages before the answer, which are never scored. Prompt and
            answer may then each be a string, a message or a list of them. An answer that begins
            with the prompt does not get it twice.
        score: ``"all"`` assistant turns, or only the ``"last"``, with all before it as the prompt.
        tools: The key of each sample's tool definitions: a list, or a string of JSON.
        roles: The model's role for each of the file's, such as ``{"bot": "assistant"}``.
        variables: More variables for the template, such as ``{"enable_thinking": False}``.
        template: Jinja source, or a ``pathlib.Path`` to it; by default the model's own, which with
            ``tools`` is its ``tool_use`` template if it has one. It is saved with the Schema.
        template_without_tools: The template for samples that have no tools, if that is another.
            By default the model's usual one, if ``template`` is left to be its ``tool_use``.
        max_prompt_len: The most ids before the answer, or before the first assistant turn if there
            is no prompt. The prompt is cut from the left, after its start token, and by as many
            ids whatever the answer is.
        max_len: The most ids of a chat, once its prompt is cut.
        overflow: For a longer one: ``"truncate"``, ``"truncate_left"``, which keeps the start
            token, ``"skip"`` or ``"error"``.
        side: Where padding goes, ``"right"`` or ``"left"``.

    Notes:
        - A role that stays unknown is never scored, and gets a warning. ShareGPT's speakers are
          known, ``function_call`` and ``observation`` among them. Any weight other than 0 counts as
          1.
        - With a prompt and ``max_len`` but no ``max_prompt_len``, a long preference pair would lose
          its answers or get two different prompts, so you get a warning.
        - A malformed message is an error, and so is a chat that the template refuses. ``encode``
          also refuses a chat with no assistant turn. It warns if ``max_len`` cuts off all answers,
          and so does calling the Schema if it cuts off the generation prompt.

    Example:
        >>> chat = t2a.Chat("messages", tokenizer="HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> schema = t2a.Schema(ids=chat, loss=t2a.AnswerMask("ids"))
        >>> turns = [{"role": "user", "content": "2 + 2?"}, {"role": "assistant", "content": "4"}]
        >>> batch = schema([{"messages": turns}])
        >>> schema.decode("ids", batch["ids"][batch["loss"]], skip_specials=False)
        ['4', '<|im_end|>']
    """

    source: Source | None = source_option()
    tokenizer: Subwords = attrs.field(converter=as_subwords)
    prompt: Source | None = source_option(kw_only=True)
    score: str = attrs.field(default="all", validator=one_of("all", "last"))
    tools: Source | None = source_option(kw_only=True)
    roles: Mapping[str, str] | None = _json_option()
    variables: Mapping[str, Any] | None = _json_option()
    template: str = _template_option()
    template_without_tools: str | None = _template_option()
    max_prompt_len: int | None = int_field("max_prompt_len", optional=True, default=None)
    max_len: int | None = int_field("max_len", optional=True, default=None)
    overflow: str = attrs.field(
        default=TRUNCATE, validator=one_of("truncate", "truncate_left", "skip", "error")
    )
    side: str = attrs.field(default=RIGHT, validator=one_of("right", "left"))

    def __attrs_post_init__(self) -> None:
        if not all(isinstance(role, str) for role in (self.roles or {}).values()):
            raise TypeError(f"roles must map each role to one string (got {self.roles!r:.60})")
        if taken := [name for name in _FROM_SAMPLE if name in (self.variables or ())]:
            raise ValueError(f"variables cannot set {taken[0]!r}, which each sample does")
        if self.max_prompt_len is not None and self.overflow == "truncate_left":
            raise ValueError(
                'overflow="truncate_left" would cut the prompt by the length of its answer, which '
                "max_prompt_len is there to prevent: leave one of them out"
            )
        if not self.template:
            self._take_the_models_templates()

    def _take_the_models_templates(self) -> None:
        known = self.tokenizer._chat_templates
        name = "tool_use" if self.tools and "tool_use" in known else "default"
        if name not in known:
            raise ValueError(
                f"{self.tokenizer!r} comes with no chat template: name an instruction-tuned "
                "model, or pass template="
            )
        object.__setattr__(self, "template", template_source(known[name]))
        if name == "tool_use" and "default" in known and not self.template_without_tools:
            object.__setattr__(self, "template_without_tools", template_source(known["default"]))

    def _arguments(self) -> dict[str, Any]:
        def is_stored(option: Any, value: Any) -> bool:
            return option.name not in _LATER or value != option.default

        options = attrs.asdict(self, recurse=False, filter=is_stored)
        return {k: json.dumps(v) if isinstance(v, dict) else v for k, v in options.items()}

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return ChatCodec(self, name, schema)
