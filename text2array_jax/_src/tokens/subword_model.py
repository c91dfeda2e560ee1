"""A loaded tokenizer of the Hugging Face ``tokenizers`` library, in its 0.2x or 1.0 API."""

import functools
import json
import re
from collections.abc import Sequence
from typing import final

import numpy as np

from text2array_jax._src.core.checks import require
from text2array_jax._src.core.nested import joined, offsets_for
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Where

_SURROGATE = re.compile("[\ud800-\udfff]")


@final
class SubwordModel:
    """A loaded tokenizer, with its tokens and the way it treats spaces and wraps a sequence."""

    def __init__(self, text: str) -> None:
        tokenizer = require("tokenizers", "subwords").Tokenizer.from_str(text)
        self.tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        definition = json.loads(text)
        self.ids: dict[str, int] = self.tokenizer.get_vocab()
        added = definition.get("added_tokens") or ()
        self.added = {token["content"]: token["id"] for token in added if token["special"]}
        names = {i: token for token, i in self.ids.items()}
        self.tokens = tuple(names.get(i, "") for i in range(max(names, default=-1) + 1))
        model = definition["model"]
        self.unk = model.get("unk_id", self.ids.get(model.get("unk_token")))

        ordinary = (t for t in ("a", *self.tokens) if t not in self.added and self.encode([t])[0])
        #: A text that gives ordinary ids, to find out what the tokenizer puts around them.
        self.probe = probe = next(ordinary, "a")
        alone, spaced, twice = self.encode([probe, f" {probe}", f"{probe} {probe}"])
        #: Byte-level BPE keeps the space before a word in its first subword.
        self._space = " " if twice != alone + alone and twice == alone + spaced else ""
        [wrapped] = self.encode([probe], special=True)
        at = max(i for i in range(len(wrapped) + 1) if wrapped[i : i + len(alone)] == alone)
        self.wrapping = wrapped[:at], wrapped[at + len(alone) :]

    def encode(self, texts: Sequence[str], special: bool = False) -> list[list[int]]:
        """The ids of each text; with ``special``, wrapped as the model does."""
        encode = getattr(self.tokenizer, "encode_batch_fast", self.tokenizer.encode_batch)
        return [encoding.ids for encoding in encode(texts, add_special_tokens=special)]

    def encode_pairs(
        self, pairs: Sequence[tuple[str, str]], special: bool
    ) -> list[tuple[list[int], list[int]]]:
        """The ids and the type ids of each pair of texts."""
        encodings = self.tokenizer.encode_batch(pairs, add_special_tokens=special)
        return [(encoding.ids, encoding.type_ids) for encoding in encodings]

    def encode_words(self, words: list[str], firsts: Sequence[int]) -> list[list[int]]:
        """At least one id for each word. Those at ``firsts`` begin a sentence."""
        spaced = [self._space + word for word in words]
        for at in firsts:
            spaced[at] = words[at]
        distinct = list(dict.fromkeys(spaced))
        stand_in = [self.unk] if self.unk is not None else self.encode([" "])[0] or [0]
        ids = dict(zip(distinct, self.encode(distinct), strict=True))
        return [ids[word] or stand_in for word in spaced]


load_model = functools.lru_cache(8)(SubwordModel)


def ragged_ids(lists: Sequence[list[int]]) -> Ragged:
    """Lists of ids as int32 rows."""
    return Ragged(np.array(joined(lists), np.int32), (offsets_for(lists),))


def refuse_surrogates(texts: Sequence[str], name: str, where: Where) -> None:
    """Raise for the first of the ``texts`` of the field ``name`` that is not valid Unicode."""
    if _SURROGATE.search("".join(texts)):
        at = next(i for i, text in enumerate(texts) if _SURROGATE.search(text))
        raise ValueError(
            f"field '{name}' of {where(at)} holds half of a surrogate pair, which no "
            "subword model can read: mend or drop that sample"
        )
