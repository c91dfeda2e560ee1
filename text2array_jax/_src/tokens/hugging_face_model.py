"""A tokenizer of the Hugging Face ``tokenizers`` library, in its 0.2x or 1.0 API."""

import functools
import json
from collections.abc import Sequence
from typing import Any, final

import numpy as np

from text2array_jax._src.core.checks import require
from text2array_jax._src.core.nested import offsets_for
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.tokens.byte_tokens import from_byte_level, from_piece
from text2array_jax._src.tokens.model_settings import steps_by_type
from text2array_jax._src.tokens.subword_model import SubwordModel, ragged_ids

#: Up to this many characters, a text's ids come quicker as a list than as an array.
_SHORT_TEXT = 60


@final
class HuggingFaceModel(SubwordModel):
    """The tokenizer whose ``tokenizer.json`` is ``text``."""

    def __init__(self, text: str) -> None:
        definition = json.loads(text)
        model, steps = definition["model"], steps_by_type(definition)
        self.is_random = bool(model.get("dropout"))
        self._sampling = self._steady = _compiled(text)
        if self.is_random:
            self._steady = _compiled(json.dumps(definition | {"model": model | {"dropout": None}}))

        added = definition.get("added_tokens") or ()
        ids = self._steady.get_vocab()
        special = [token["content"] for token in added if token["special"]]
        super().__init__(ids, special, model.get("unk_id", ids.get(model.get("unk_token"))))
        self._verbatim = {token["content"] for token in added}
        self._is_byte_level = "ByteLevel" in steps or bool(model.get("byte_level"))
        self._space_mark = steps.get("Metaspace", {}).get("replacement", "▁")
        self._prefix = model.get("continuing_subword_prefix") or ""
        self._suffix = model.get("end_of_word_suffix") or ""

        [alone] = self.encode([self.probe], sample=False)
        wrapped = self._steady.encode(self.probe).ids
        at = max(i for i in range(len(wrapped) + 1) if wrapped[i : i + len(alone)] == alone)
        self.wrapping = wrapped[:at], wrapped[at + len(alone) :]

    def encode(self, texts: Sequence[str], sample: bool = True) -> list[list[int]]:
        tokenizer = self._sampling if sample else self._steady
        return [encoding.ids for encoding in _encodings(tokenizer, texts)]

    def encode_rows(self, texts: Sequence[str]) -> Ragged:
        encodings = _encodings(self._sampling, texts)
        are_short = sum(map(len, texts)) <= _SHORT_TEXT * len(texts)
        if are_short or not hasattr(encodings[0], "ids_dlpack"):  # which came with 1.0
            return ragged_ids([encoding.ids for encoding in encodings])
        rows = [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]
        return Ragged(np.concatenate(rows, dtype=np.int32), (offsets_for(rows),))

    def encode_separator(self, text: str) -> list[int]:
        return self.encode([text], sample=False)[0]

    def encode_pairs(
        self, pairs: Sequence[tuple[str, str]], special: bool
    ) -> list[tuple[list[int], list[int]]]:
        """The likeliest ids and the type ids of each pair of texts."""
        encodings = self._steady.encode_batch(pairs, add_special_tokens=special)
        return [(encoding.ids, encoding.type_ids) for encoding in encodings]

    def decode(self, ids: list[int]) -> str:
        return str(self._steady.decode(ids, skip_special_tokens=False))

    def token_bytes(self, id_: int) -> bytes:
        token = self.tokens[id_]
        if token in self._verbatim:
            return token.encode()
        token = token.removeprefix(self._prefix).removesuffix(self._suffix) or token
        if self._is_byte_level:
            return from_byte_level(token)
        return from_piece(token, self._space_mark)


def _encodings(tokenizer: Any, texts: Sequence[str]) -> Any:
    encode = getattr(tokenizer, "encode_batch_fast", tokenizer.encode_batch)
    return encode(texts, add_special_tokens=False)


def _compiled(text: str) -> Any:
    tokenizer = require("tokenizers", "subwords").Tokenizer.from_str(text)
    try:
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except ValueError as error:  # as for BPE with dropout
        raise ValueError(
            f"tokenizers 1.0 cannot run this model ({error}): install 'tokenizers<1'"
        ) from error


load_model = functools.lru_cache(8)(HuggingFaceModel)
