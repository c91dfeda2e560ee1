"""Ids from a hash of each token, with no vocabulary."""

import hashlib
from collections.abc import Sequence
from typing import final

import attrs

from text2array_jax._src.core.checks import int_field
from text2array_jax._src.core.nested import int_array
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Where
from text2array_jax._src.tokens.base import Encoder, IdTokenizer
from text2array_jax._src.tokens.counting import VocabOptions


@stored("hashed", "size")
@final
@attrs.frozen
class Hashed(IdTokenizer):
    """A tokenizer that hashes each word to one of ``size`` ids, so it needs no fit.

    The field's special tokens take the first ids. The hash is 64-bit BLAKE2b of the word's
    UTF-8, so ids are the same in every process. A string is split by ``"words"`` first.

    Its ids cannot be decoded.

    Example:
        >>> schema = t2a.Schema(text=t2a.Text(tokenizer=t2a.Hashed(1000)))
        >>> ids = schema([{"text": "to be or not to be"}])["text"][0]
        >>> bool(ids[0] == ids[4]), schema.size("text")
        (True, 1000)
    """

    size: int = int_field("size", validator=attrs.validators.lt(2**31))

    def _encoder(self, name: str, options: VocabOptions, sep: str | None) -> Encoder:
        return _HashEncoder(name, self.size, attrs.evolve(options, unk=None).roles(), sep)


@final
class _HashEncoder(Encoder):
    def __init__(self, name: str, size: int, roles: dict[str, str], sep: str | None) -> None:
        reserved = list(dict.fromkeys([*roles.values(), *([] if sep is None else [sep])]))
        if size <= len(reserved):
            raise ValueError(
                f"field '{name}' needs a Hashed size above its {len(reserved)} special tokens"
            )
        self.size, self.reserved = size, len(reserved)
        self.fingerprint = f"Hashed({size}) after {len(reserved)}"
        self.special_ids = {role: reserved.index(token) for role, token in roles.items()}
        self.separator = [] if sep is None else [reserved.index(sep)]

    def encode(self, tokens: list[str], where: Where, firsts: Sequence[int] | None) -> Ragged:
        return Ragged(int_array(list(map(self._id, tokens)), "i"))

    def _id(self, token: str) -> int:
        digest = hashlib.blake2b(token.encode("utf-8", "surrogatepass"), digest_size=8).digest()
        return self.reserved + int.from_bytes(digest, "little") % (self.size - self.reserved)
