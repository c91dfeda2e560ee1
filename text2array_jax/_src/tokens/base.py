"""What every way to get ids has in common."""

import abc
from collections.abc import Sequence

from text2array_jax._src.core.pickling import Savable
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Array, Where
from text2array_jax._src.tokens.counting import VocabOptions


class Encoder(abc.ABC):
    """Turns the tokens of one field into ids, and back."""

    #: The number of ids, and the token of each unless ids cannot be undone.
    size: int
    tokens: Sequence[str] | None = None
    #: Tells one numbering from another where there are no ``tokens`` to compare.
    fingerprint: str | None = None
    #: The special ids by role or token, and any others that ``mask(specials=False)`` hides.
    special_ids: dict[str, int]
    control_ids: Sequence[int] = ()
    #: The ids before and after each sequence, unless the field names its own.
    wrapping: tuple[Sequence[int], Sequence[int]] = ((), ())
    #: The ids between a prompt and its answer.
    separator: Sequence[int] = ()

    @abc.abstractmethod
    def encode(self, tokens: list[str], where: Where, firsts: Sequence[int] | None) -> Ragged:
        """One id for each token, or a list of ids if the tokenizer ``_splits_words``.

        Tokens are words, and those at ``firsts`` begin a sentence; with None they are whole texts.
        """

    def continuing(self) -> "Encoder":
        """The Encoder for text that goes on from other text, as an answer does from its prompt."""
        return self

    def locate(self, tokens: list[str], ids: Ragged) -> Array:
        """``[2, ids]``: the starts and ends of ``ids`` in their ``tokens``, laid end to end.

        Only a tokenizer that ``_splits_words`` is asked.
        """
        raise NotImplementedError

    def decode(self, ids: list[int]) -> str | None:
        """The text of ``ids``; None if that is just their tokens, joined."""
        return None


class IdTokenizer(Savable, abc.ABC):
    """A tokenizer that brings its own ids, so its field counts no vocabulary."""

    __slots__ = ()

    #: Whether it reads whole texts, and may give a word several ids.
    _splits_words = False

    def _check(self, options: VocabOptions) -> None:
        """Refuse the options of a field that it cannot follow."""

    @abc.abstractmethod
    def _encoder(self, name: str, options: VocabOptions, sep: str | None) -> Encoder:
        """The Encoder of the field ``name``, which has these special tokens and this separator."""
