"""An encoding of the ``tiktoken`` library."""

import json
from collections.abc import Sequence
from typing import Any, final

from text2array_jax._src.core.checks import require
from text2array_jax._src.tokens.byte_tokens import from_byte_level, to_byte_level
from text2array_jax._src.tokens.model_files import ModelFiles
from text2array_jax._src.tokens.subword_model import SubwordModel


def is_tiktoken(model: Any) -> bool:
    """Whether ``model`` is a ``tiktoken.Encoding``."""
    return hasattr(model, "_mergeable_ranks")


def read_tiktoken(encoding: Any, split_special_tokens: bool | None) -> ModelFiles:
    """The whole definition of ``encoding``, so that loading it downloads nothing."""
    definition = {
        "name": encoding.name,
        "pattern": encoding._pat_str,
        "ranks": {to_byte_level(token): id_ for token, id_ in encoding._mergeable_ranks.items()},
        "special": encoding._special_tokens,
        "finds_special": split_special_tokens is not None and not split_special_tokens,
    }
    return ModelFiles(definition, {})


@final
class TiktokenModel(SubwordModel):
    """The encoding whose definition, as :func:`read_tiktoken` gives it, is the JSON ``text``."""

    def __init__(self, text: str) -> None:
        definition = json.loads(text)
        ranks, special = definition["ranks"], definition["special"]
        self._encoding = require("tiktoken", "tiktoken").Encoding(
            definition["name"],
            pat_str=definition["pattern"],
            mergeable_ranks={from_byte_level(token): id_ for token, id_ in ranks.items()},
            special_tokens=special,
        )
        self._finds_special = definition["finds_special"]
        super().__init__(ranks | special, special, None)

    def encode(self, texts: Sequence[str], sample: bool = True) -> list[list[int]]:
        encode = self.encode_separator if self._finds_special else self._encoding.encode_ordinary
        return list(map(encode, texts))

    def encode_separator(self, text: str) -> list[int]:
        return list(self._encoding.encode(text, allowed_special="all"))

    def decode(self, ids: list[int]) -> str:
        return str(self._encoding.decode([id_ for id_ in ids if self.tokens[id_]]))  # ids have gaps

    def token_bytes(self, id_: int) -> bytes:
        token = self.tokens[id_]
        return token.encode() if token in self.added else from_byte_level(token)
