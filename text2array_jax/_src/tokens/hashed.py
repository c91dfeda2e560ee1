"""Ids from a hash of each token, with no vocabulary."""

import hashlib
from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from text2array_jax._src.core.checks import whole_field
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.samples import Array


@stored("hashed")
@final
@attrs.frozen
class Hashed:
    """A tokenizer that hashes each word to one of ``size`` ids, so it needs no fit.

    The field's special tokens take the first ids. The hash is 64-bit BLAKE2b of the word's
    UTF-8, so ids are the same in every process. A string is split by ``"words"`` first.

    Example:
        >>> schema = t2a.Schema(text=t2a.Text(tokenizer=t2a.Hashed(1000)))
        >>> ids = schema([{"text": "to be or not to be"}])["text"][0]
        >>> bool(ids[0] == ids[4]), schema.size("text")
        (True, 1000)
    """

    size: int = whole_field("size", validator=attrs.validators.lt(2**31))

    def _ids(self, tokens: Sequence[str], reserved: int) -> Array:
        ids = {token: reserved + _hash(token) % (self.size - reserved) for token in set(tokens)}
        return np.fromiter(map(ids.__getitem__, tokens), np.int32, len(tokens))


def _hash(token: str) -> int:
    digest = hashlib.blake2b(token.encode("utf-8", "surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little")
