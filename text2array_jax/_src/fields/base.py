"""What every kind of field has in common.

A :class:`Field` is what the user declares, and holds options only. Its :class:`Codec` does the
work for one Schema: ``count`` and ``fit``, then ``encode`` and ``finish``, and ``decode``.
"""

import abc
import collections
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeAlias, TypeVar, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import suggest
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.nested import entries, flatten, is_nested
from text2array_jax._src.core.pad import RIGHT
from text2array_jax._src.core.pickling import Savable
from text2array_jax._src.core.ragged import Caps, Ragged, Span
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.decoding import Decoding
from text2array_jax._src.fields.sources import fetch
from text2array_jax._src.tokens.base import Encoder
from text2array_jax._src.tokens.counting import Counts
from text2array_jax._src.tokens.store import StringStore
from text2array_jax._src.tokens.vocabulary import VocabularyEncoder

#: What a field noticed in some samples: for each topic, how often, and the first few cases as
#: ``(place, words about it)``. The remarks of chunks and workers add up.
Remarks: TypeAlias = dict[str, tuple[int, list[tuple[object, str]]]]
#: What an :class:`UncutField` holds in place of a missing target.
MISSING = -1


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


@final
@attrs.define(eq=False)
class UncutField:
    """A field of one chunk as ids or numbers, before truncation and special tokens."""

    values: Ragged
    #: Whether ``values`` has one level more than the field: the ids of each word.
    has_subwords: bool = False
    #: How many axes lead down to the words; None if all do, and 0 if there are no words.
    word_axes: int | None = None
    #: The room on each axis, less that of special ids, and what happens to a longer sample.
    caps: Caps = ()
    overflow: str = "truncate"
    #: With the overflow ``"window"``: how far apart windows begin. By default, end to end.
    stride: int | None = None
    #: The samples that lack their whole list. The Schema gives them :data:`MISSING` for each word.
    absent: Array | None = None
    remarks: Remarks = attrs.Factory(dict)
    #: What the codec keeps for ``finish`` and for derived fields. An array has one row per sample.
    memo: dict[str, Any] = attrs.Factory(dict)

    def take(self, rows: Array, span: Span | None = None) -> None:
        """Keep just ``rows``, which may repeat, or one span of each."""
        self.values = self.values.take(rows, span)
        self.memo = {k: v[rows] if isinstance(v, np.ndarray) else v for k, v in self.memo.items()}

    def flat(self) -> Ragged:
        """The values with the field's own depth."""
        return self.values.joined() if self.has_subwords else self.values


class Codec(abc.ABC, Generic[F]):
    """One field of one Schema at work."""

    #: Whether ``fit`` needs to see samples, and whether the field is of no use until it has.
    counts_samples = needs_fit = False
    #: Whether it counts samples all the same, for the user to see, if ``fit`` can read them.
    likes_counts = False
    #: Whether it is left out when the samples to serve lack it, as a target is.
    optional = False
    #: Whether it has words for other fields to follow, and an answer for a mask to mark.
    alignable, has_answer = True, False
    #: Whether it turns a long sample into several rows.
    makes_windows = False

    def __init__(self, field: F, name: str, schema: Context) -> None:
        self.field, self.name, self.schema = field, name, schema
        source = getattr(field, "source", None)
        #: The keys that it reads from each sample. The last is its own.
        self.sources: tuple[str, ...] = (name if source is None else source,)
        self.aligned_with: str | None = getattr(field, "aligned_with", None)
        self.side: str = getattr(field, "side", RIGHT)
        #: The field whose vocabulary it uses.
        self.vocab_owner = name

    def link(self) -> None:
        """Check and follow references to other fields, once all codecs exist."""

    def count(self, chunk: Chunk, counts: Counts) -> None:
        """Add what ``fit`` needs to know of ``chunk`` to ``counts``."""

    def fit(self, counts: Mapping[str, Counts]) -> None:
        """Put what ``counts`` show into ``schema``. They are empty before samples are seen."""

    @abc.abstractmethod
    def encode(self, chunk: Chunk, serving: bool) -> UncutField | None:
        """The field's values in ``chunk``; None if :meth:`derive` gives them."""

    def finish(self, uncut: UncutField, cut: FieldData[Ragged]) -> FieldData[Ragged]:
        """The field as a Dataset holds it, given that the Schema has aligned and ``cut`` it."""
        return cut

    def derive(self, others: Mapping[str, UncutField]) -> FieldData[Ragged]:
        """The field, made from the ``memo`` of finished ``others``."""
        raise NotImplementedError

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

    @functools.cached_property
    def is_aligned(self) -> bool:
        """Whether it follows another field's words, or another follows its own."""
        followed = [codec.aligned_with for codec in self.schema.codecs.values()]
        return self.aligned_with is not None or self.name in followed

    def leaves(self, chunk: Chunk, source: str | None = None) -> tuple[Any, tuple[Array, ...]]:
        """The values of a source, by default the field's own, flat; and their offsets."""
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
                f"{column.depth} ragged axes, but it was fitted with {depth}; nest them as then"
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


def string_option(default: str | None = None, *, kw_only: bool = True) -> Any:
    """An attrs field for an option that is a string or None."""

    def check(_: Any, option: Any, value: Any) -> None:
        if value is not None and not isinstance(value, str):
            raise TypeError(f"{option.name} must be one string (got {value!r:.60})")

    return attrs.field(default=default, kw_only=kw_only, validator=check)


def check_distinct(name: str, key: Callable[[Any], Any], values: Any) -> tuple[Any, ...] | None:
    """An option that lists what each id stands for. ``key`` gives the token of one value."""
    if values is None:
        return None
    if isinstance(values, str | set | frozenset):
        raise TypeError(f"{name} must be a list, in the order of the ids (got {values!r:.60})")
    items = tuple(value.item() if isinstance(value, np.generic) else value for value in values)
    keys = list(map(key, items))
    odd = [item for item, own in zip(items, keys, strict=True) if not isinstance(own, str)]
    if odd:
        raise ValueError(f"{name} must be tokens that all differ (got {odd[0]!r:.60} among them)")
    if len(set(keys)) < len(keys):
        [(repeated, _)] = collections.Counter(keys).most_common(1)
        ids = [id_ for id_, own in enumerate(keys) if own == repeated]
        raise ValueError(
            f"{name} must be tokens that all differ, but {repeated!r:.60} has the ids {ids[0]} and "
            f"{ids[1]}: keep one of them"
        )
    return items
