"""The columns of a file that hold conversations, and the fields that read them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, final

from text2array_jax._src.cli.guessing import Guess, free_name
from text2array_jax._src.fields.answer_mask import AnswerMask
from text2array_jax._src.fields.chat import Chat
from text2array_jax._src.fields.chat.messages import roles_in
from text2array_jax._src.tokens.subwords import Subwords

_SIDES, _PROMPTS = ["chosen", "rejected"], ["prompt", "question"]
_ANSWERERS = ("assistant", "gpt", "chatgpt", "function_call")


class ChatColumn(NamedTuple):
    """The names of a Chat and of its AnswerMask, and its options other than the model's."""

    name: str
    mask: str
    options: dict[str, str]


@final
class ChatProposal:
    """The chats in some samples. There is none if ``columns`` is empty."""

    def __init__(self, samples: Sequence[Any]) -> None:
        keys = list(dict.fromkeys(key for sample in samples for key in sample))
        sources, options = _sources_and_options(samples, keys)
        if any(sample.get("tools") for sample in samples):
            options["tools"] = "tools"
        self.columns: list[ChatColumn] = []
        names: list[str] = []
        for source in sources:
            names.append(name := free_name(source, names))
            names.append(mask := free_name(f"{name}_loss", names))
            renamed = {} if name == source else {"source": source}
            self.columns.append(ChatColumn(name, mask, renamed | options))
        used = {*sources, options.get("prompt"), options.get("tools")}
        self.left_out = {key: "not part of a chat" for key in keys if key not in used}

    def guess(self, model: str, template: str | None) -> Guess:
        """The fields, with the tokenizer of this ``model`` and any file of a ``template``."""
        shared = {"tokenizer": Subwords(model), "template": template and Path(template)}
        fields: dict[str, Any] = {}
        for name, mask, options in self.columns:
            arguments: dict[str, Any] = shared | options
            fields |= {name: Chat(**arguments), mask: AnswerMask(name)}
        masks = {column.mask: column.name for column in self.columns}
        return Guess(fields, self.left_out, spelling=None, aligned_with=masks, listings=[])


def _sources_and_options(
    samples: Sequence[Any], keys: list[str]
) -> tuple[list[str], dict[str, str]]:
    """The sides of a preference pair, or a completion, or else each column of whole chats."""
    first, roles = samples[0], {}
    for key in keys:
        chats = [chat for sample in samples if (chat := roles_in(sample.get(key)))]
        if 2 * len(chats) > len(samples):
            roles[key] = max(chats, key=len)
    is_pair = all(side in roles or isinstance(first.get(side), str) for side in _SIDES)
    if is_pair and any(role not in _ANSWERERS for role in roles.get(_SIDES[0], ())[:1]):
        return _SIDES, {"score": "last"}  # each side begins with the prompt
    answers = _SIDES if is_pair else ["completion"] if "completion" in first else []
    prompts = [key for key in roles if key not in answers and roles[key][-1] not in _ANSWERERS]
    if is_pair or "completion" in roles:
        prompts += [key for key in _PROMPTS if isinstance(first.get(key), str)]
    if answers and prompts:
        return answers, {"prompt": prompts[0]}
    return [key for key in roles if len(roles[key]) > 1], {}
