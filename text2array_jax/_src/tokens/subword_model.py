"""A loaded subword tokenizer, of whichever library."""

import abc
import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence

from text2array_jax._src.core.nested import int_array, joined, offsets_for
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Where

_SURROGATE = re.compile("[\ud800-\udfff]")


class SubwordModel(abc.ABC):
    """A loaded tokenizer, with its tokens and the way it treats spaces and wraps a sequence."""

    #: The ids before and after a sequence.
    wrapping: tuple[Sequence[int], Sequence[int]] = ((), ())
    #: Whether it samples among the ways to split a text, as BPE with dropout does.
    is_random = False

    def __init__(self, ids: Mapping[str, int], special: Iterable[str], unk: int | None) -> None:
        self.ids, self.unk = ids, unk
        #: The ids of the special tokens.
        self.added = {token: ids[token] for token in special}
        names = {id_: token for token, id_ in ids.items()}
        self.tokens = tuple(names.get(id_, "") for id_ in range(max(names, default=-1) + 1))

    @abc.abstractmethod
    def encode(self, texts: Sequence[str], sample: bool = True) -> list[list[int]]:
        """The ids of each text. Without ``sample``, a random model gives its likeliest ones."""

    def encode_rows(self, texts: Sequence[str]) -> Ragged:
        """What :meth:`encode` gives, as int32 rows."""
        return ragged_ids(self.encode(texts))

    @abc.abstractmethod
    def encode_separator(self, text: str) -> list[int]:
        """The likeliest ids of a text in which special tokens are meant as such."""

    @abc.abstractmethod
    def decode(self, ids: list[int]) -> str:
        """The text of ``ids``, special tokens included."""

    @abc.abstractmethod
    def token_bytes(self, id_: int) -> bytes:
        """The text that an id stands for as UTF-8, without marks such as ``##``."""

    @functools.cached_property
    def continuing(self) -> "SubwordModel":
        """The model for text that goes on from other text."""
        return self

    @functools.cached_property
    def probe(self) -> str:
        """A text that gives ordinary ids, to find out what the tokenizer puts around them."""
        ordinary = (token for token in ("a", *self.tokens) if token not in self.added)
        return next((token for token in ordinary if self.encode([token], sample=False)[0]), "a")

    @functools.cached_property
    def _space(self) -> str:
        """What a word needs before it. Byte-level BPE keeps the space in its first subword."""
        texts = [self.probe, f" {self.probe}", f"{self.probe} {self.probe}"]
        alone, spaced, twice = self.encode(texts, sample=False)
        return " " if twice != alone + alone and twice == alone + spaced else ""

    def encode_words(self, words: list[str], firsts: Sequence[int]) -> list[list[int]]:
        """At least one id for each word. Those at ``firsts`` begin a sentence."""
        spaced = [self._space + word for word in words]
        for at in firsts:
            spaced[at] = words[at]
        if self.is_random:
            found: Iterable[list[int]] = self.encode(spaced)
        else:
            distinct = list(dict.fromkeys(spaced))
            found = map(dict(zip(distinct, self.encode(distinct), strict=True)).__getitem__, spaced)
        stand_in = [self.unk] if self.unk is not None else self.encode([" "])[0] or [0]
        return [ids or stand_in for ids in found]


def ragged_ids(lists: Sequence[list[int]]) -> Ragged:
    """Lists of ids as int32 rows."""
    return Ragged(int_array(joined(lists), "i").copy(), (offsets_for(lists),))


def refuse_surrogates(texts: Sequence[str], name: str, where: Where) -> None:
    """Raise for the first of the ``texts`` of the field ``name`` that is not valid Unicode."""
    try:
        "".join(itertools.filterfalse(str.isascii, texts)).encode()
    except UnicodeEncodeError:
        at = next(i for i, text in enumerate(texts) if _SURROGATE.search(text))
        raise ValueError(
            f"field '{name}' of {where(at)} holds half of a surrogate pair, which no "
            "subword model can read: mend or drop that sample"
        ) from None
