"""What every kind of field has in common.

A :class:`Field` is what the user declares, and holds options only. Its :class:`Codec` does the
work for one Schema: ``count`` and ``fit``, then ``encode`` and ``finish``, and ``decode``.
"""

import abc
import enum
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from text2array_jax._src.core.checks import suggest
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.nested import entries, flatten, is_nested
from text2array_jax._src.core.pad import RIGHT
from text2array_jax._src.core.pickling import Savable
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.decoding import Decoding
from text2array_jax._src.fields.options import string_option  # noqa: F401  (for new fields)
from text2array_jax._src.fields.sources import Source, fetch
from text2array_jax._src.fields.stages import CutChunk, Remarks, UncutField
from text2array_jax._src.tokens.base import Encoder
from text2array_jax._src.tokens.counting import Counts
from text2array_jax._src.tokens.store import StringStore
from text2array_jax._src.tokens.vocabulary import VocabularyEncoder


class Field(Savable, abc.ABC):
    """The declaration of a field: a frozen attrs class with a ``@stored`` list of its options."""

    __slots__ = ()

    #: The options that decide which id a token or a class gets, so ``replace`` cannot change them.
    _id_options: ClassVar[tuple[str, ...]] = ("tokenizer", "classes")

    @abc.abstractmethod
    def _codec(self, name: str, schema: "Context") -> "Codec[Any]":
        """The Codec of this field, under ``name``."""


F = TypeVar("F", bound=Field)


class Context(NamedTuple):
    """The parts of a Schema that its codecs share."""

    codecs: Mapping[str, "Codec[Any]"]
    #: Users may replace a store, so look it up here each time.
    vocab: dict[str, StringStore]
    #: What else fitting found, as JSON: under a stored key, such as ``"depths"``, for each field.
    learned: dict[str, dict[str, Any]]


class Counting(enum.Enum):
    """Whether ``fit`` counts a field's samples."""

    NO = enum.auto()
    NEEDED = enum.auto()
    #: The ids do not depend on the counts, but users like to see them.
    IF_READABLE = enum.auto()


class Codec(abc.ABC, Generic[F]):
    """One field of one Schema at work."""

    counting = Counting.NO
    #: Whether the field is of no use until it has a vocabulary.
    needs_fit = False
    #: Whether it is left out when the samples to serve lack it, as a target is.
    optional = False
    #: Whether it has words for other fields to follow, and how a user gets those from a string.
    alignable, how_to_split = True, ""
    #: Whether it turns a long sample into several rows.
    makes_windows = False
    #: If it encodes to positions: the field whose words they number from 0, which may be itself.
    points_into: str | None = None
    #: Whether its first axis lists things about a sample, so that each window has all of them.
    repeats = False

    def __init__(self, field: F, name: str, schema: Context) -> None:
        self.field, self.name, self.schema = field, name, schema
        source = getattr(field, "source", None)
        #: What it reads from each sample. The last is its ``source``.
        self.sources: tuple[Source, ...] = (name if source is None else source,)
        self.aligned_with: str | None = getattr(field, "aligned_with", None)
        self.side: str = getattr(field, "side", RIGHT)

    def link(self) -> None:
        """Check and follow references to other fields, once all codecs exist."""

    def count(self, chunk: Chunk, counts: Counts) -> None:
        """Add what ``fit`` needs to know of ``chunk`` to ``counts``."""

    def fit(self, counts: Mapping[str, Counts]) -> None:
        """Put what ``counts`` show into ``schema``. They are empty before samples are seen."""

    @abc.abstractmethod
    def encode(self, chunk: Chunk, serving: bool) -> UncutField | None:
        """The field's values in ``chunk``; None if :meth:`finish` makes them from other fields."""

    def finish(self, cut: CutChunk) -> FieldData[Ragged]:
        """The field as a Dataset holds it, given that the Schema has aligned and ``cut`` it."""
        return cut.fields[self.name]

    def review(self, remarks: Remarks) -> None:
        """Warn of, or refuse, what the remarks on all samples together show."""

    def decode(self, ids: Any, how: Decoding) -> Any:
        """See :meth:`Schema.decode`."""
        raise ValueError(f"field '{self.name}' holds no ids, so there is nothing to decode")

    @property
    def encoder(self) -> Encoder | None:
        """What numbers the tokens, as it is now; None if the field holds no ids."""
        store = self.schema.vocab.get(self.name)
        return None if store is None else VocabularyEncoder(self.name, store)

    # The rest are tools for subclasses.

    def other(self, option: str, name: str) -> "Codec[Any]":
        """The field that this one names in ``option``."""
        if name not in self.schema.codecs:
            raise ValueError(
                f"field '{self.name}' has {option}={name!r}, which is no field: "
                f"{suggest(name, self.schema.codecs)}"
            )
        return self.schema.codecs[name]

    def chain(self, option: str) -> list["Codec[Any]"]:
        """This field, the one that its ``option`` names, the one that that one names, and so on."""
        found: list[Codec[Any]] = [self]
        while (name := getattr(found[-1].field, option, None)) is not None:
            if len(found) > len(self.schema.codecs):
                raise ValueError(f"{option} leads from field '{name}' back to itself: leave it out")
            found.append(found[-1].other(option, name))
        return found

    @property
    def vocab_owner(self) -> str:
        """The field whose vocabulary it uses."""
        return self.chain("share")[-1].name

    @functools.cached_property
    def is_aligned(self) -> bool:
        """Whether it follows another field's words, or another follows or points at its words."""
        codecs = self.schema.codecs.values()
        named = any(self.name in (codec.aligned_with, codec.points_into) for codec in codecs)
        return named or self.aligned_with is not None

    def leaves(self, chunk: Chunk, source: Source | None = None) -> tuple[Any, tuple[Array, ...]]:
        """The values of a source, by default the field's last, flat; and their offsets."""
        source = self.sources[-1] if source is None else source
        return flatten(fetch(chunk, source, self.name), self.name, chunk.where)

    def recall(self, key: str, default: Any) -> Any:
        """What ``fit`` found under ``key``."""
        return self.schema.learned.get(key, {}).get(self.name, default)

    def remember(self, key: str, value: Any) -> None:
        """Keep ``value``, which must suit JSON, with the Schema."""
        self.schema.learned.setdefault(key, {})[self.name] = value

    def as_deep_as_fitted(self, column: Ragged, chunk: Chunk) -> Ragged:
        """``column``, which must have the ragged axes that ``fit`` saw."""
        depth = self.recall("depths", column.depth)
        column = column.deepened(depth) if column.depth or not len(chunk) else column
        if column.depth != depth and len(chunk):
            raise ValueError(
                f"field '{self.name}' has inconsistent nesting depth: {chunk.where(0)} gives it "
                f"{column.depth} ragged axes, but it was fitted with {depth}; nest the samples "
                "like those that it was fitted on, as by splitting a string into a list of words"
            )
        return column

    def walk_ids(
        self,
        ids: Any,
        token: Callable[[int], Any],
        sequence: Callable[[list[int]], Any],
        joins: Sequence[Callable[[list[Any]], Any]] = (),
    ) -> Any:
        """``ids`` of any nesting, through ``token`` if one id and ``sequence`` if innermost.

        The lists above those go through ``joins``, from the inside out.
        """
        size = self.encoder.size if self.encoder else 0

        def checked(value: Any) -> int:
            if isinstance(value, bool | np.bool_):
                raise TypeError(
                    f"field '{self.name}' decodes integer ids, not bools: for a bool for each "
                    "class, declare it as a MultiLabel; or else convert them with astype(int)"
                )
            try:
                number = operator.index(value)
            except TypeError:
                raise TypeError(
                    f"field '{self.name}' decodes integer ids (got {value!r}): take an argmax of "
                    "scores first"
                ) from None
            if not 0 <= number < size:
                raise IndexError(
                    f"id {number} is out of range: field '{self.name}' has ids 0 to {size - 1}, so "
                    "remove ignored positions first"
                )
            return number

        def walk(value: Any) -> tuple[Any, int]:
            """The decoded value, and its number of levels."""
            if not is_nested(value):
                return token(checked(value)), 0
            items = entries(value)
            if not len(items) and getattr(value, "ndim", 1) > 1:
                return [], value.ndim
            if not any(map(is_nested, items)):
                return sequence(list(map(checked, items))), 1
            parts, levels = zip(*map(walk, items), strict=True)
            join = joins[max(levels) - 1] if max(levels) <= len(joins) else list
            return join(list(parts)), max(levels) + 1

        return walk(ids)[0]
