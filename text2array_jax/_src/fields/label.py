"""A field of classes."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import bool_field, one_of, warn
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.nested import is_nested
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import row_of
from text2array_jax._src.fields.base import Codec, Context, Field
from text2array_jax._src.fields.class_codec import NO_TARGET, ClassCodec
from text2array_jax._src.fields.classes import (
    check_classes,
    class_name,
    loose_form,
    normal_form,
    spellings,
)
from text2array_jax._src.fields.missing import MissingValues, Targets, check_missing
from text2array_jax._src.fields.options import source_option, string_option
from text2array_jax._src.fields.sources import Source
from text2array_jax._src.fields.stages import UncutField
from text2array_jax._src.tokens.store import StringStore

#: Labels that are more likely to mean "no target" than to be a class.
_PLACEHOLDERS = ("-100", "n/a", "N/A", "#N/A", "NaN", "null", "NULL")


@stored("label", "source classes aligned_with", later="missing unknown normalize sep")
@final
@attrs.frozen(kw_only=True)
class Label(Field):
    """A field of classes, encoded as ids from 0, with no pad or unknown class. It pads with 0.

    ``1`` and ``"1"`` are one class, and spaces around a label do not count. A ``ClassLabel``
    column of a Hugging Face dataset keeps its ids and names, and its -1 is missing.

    Args:
        source: As for :class:`Text`.
        classes: The classes in the order of their ids, or a dict from each to its id. By default
            those seen in ``fit``, sorted, as numbers if all are integers.
        aligned_with: As for :class:`Text`.
        missing: The values that mean "no target". None also covers NaN and an absent key. They
            get no class, hold 0, and are False in :meth:`Arrays.mask`.
        unknown: For a label that is no class: ``"error"``, or ``"missing"``.
        normalize: Merge spellings that differ only in letter case, in Unicode form, by a last
            full stop, or as ``1`` and ``1.0``. The class takes the most common one.
        sep: What parts the labels of a string such as ``"O B-LOC"``, which then is a list.

    Notes:
        - A missing target is counted in :meth:`Dataset.stats`. If a sample lacks the whole list of
          an aligned field, each of its words is missing.
        - Only the mask tells a missing target from class 0. The mask follows the samples through
          packing, storage, Arrow and :func:`collate`, but :meth:`Dataset.column` and other
          libraries show just the 0.
        - ``fit`` warns of classes that look like placeholders (``-100``, ``n/a``), or like
          spellings of one class (``good``, ``GOOD`` and ``good.``), which ``normalize`` merges.

    Example:
        >>> samples = [{"stars": "10"}, {"stars": "9"}, {"stars": "?"}]
        >>> batch = t2a.Schema(stars=t2a.Label(missing=["?"])).fit(samples)(samples)
        >>> batch["stars"].tolist(), batch.mask("stars").tolist()
        ([1, 0, 0], [True, True, False])
    """

    source: Source | None = source_option()
    classes: tuple[Any, ...] | None = attrs.field(default=None, converter=check_classes)
    aligned_with: str | None = string_option()
    missing: tuple[Any, ...] = attrs.field(default=(), converter=check_missing)
    unknown: str = attrs.field(default="error", validator=one_of("error", "missing"))
    normalize: bool = bool_field(default=False)
    sep: str | None = string_option()

    def __attrs_post_init__(self) -> None:
        names = [str(class_name(label)) for label in self.classes or ()]
        groups = spellings(names, normal_form) if self.normalize else []
        if alike := [group for group in groups if len(group) > 1]:
            raise ValueError(f"normalize=True would merge the classes {alike[0]}: list one of them")
        missing = MissingValues(self.missing, normal_form if self.normalize else str)
        if both := list(itertools.compress(names, missing.among(names))):
            raise ValueError(f"{both[0]!r} is both in classes and in missing: leave it out of one")

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return _LabelCodec(self, name, schema)


@final
class _LabelCodec(ClassCodec[Label]):
    how_to_split = ', or set sep=" " if spaces part its labels'

    def link(self) -> None:
        field = self.field
        self.set_classes(field.classes, field.missing, normal_form if field.normalize else str)

    def read(self, chunk: Chunk) -> Targets:
        if not self.field.sep:
            return self.missing.read(self, chunk)
        values = self.missing.fetch(self, chunk)
        pairs = zip(values, self.missing.among(values), strict=True)
        values = [value if lacks else self._split(value) for value, lacks in pairs]
        return self.missing.targets(values, self, chunk)

    def _split(self, value: Any) -> Any:
        """``value``, with each string in it as a list of labels."""
        if not isinstance(value, str):
            return list(map(self._split, value)) if is_nested(value) else value
        sep = None if self.field.sep == " " else self.field.sep
        return value.split(sep) if value.strip() else []

    def refuse_mistakes(self, targets: Targets, chunk: Chunk) -> None:
        leaves, offsets = targets.leaves, targets.offsets
        if len(offsets) < 2 or set(np.diff(offsets[-1])) != {3}:
            return
        triples = zip(leaves[::3], leaves[1::3], leaves[2::3], strict=True)
        if all(list(map(type, each)) == [int, int, str] and each[0] < each[1] for each in triples):
            raise ValueError(
                f"field '{self.name}' of {chunk.where(row_of(offsets, 0))} holds spans, such as "
                f"{leaves[:3]!r:.40}, and not classes: declare it as Tags(of=...), or as "
                "Spans(of=...) with an aligned Label whose source gives only their labels"
            )

    def numbered(self, declared: Sequence[str]) -> dict[str, str | None]:
        return super().numbered(declared) | {"-1": None}

    def found_classes(self, counts: Counter[str]) -> Counter[str]:
        if self.field.normalize:  # each class takes its most common spelling
            groups = spellings(name for name, _ in counts.most_common())
            counts = Counter({_plainest(names): sum(counts[n] for n in names) for names in groups})
        elif alike := [names for names in spellings(sorted(counts)) if len(names) > 1]:
            warn(
                f"field '{self.name}' has classes that differ only in spelling, such as "
                f"{alike[0]!a}: merge them with normalize=True, or list them in classes="
            )
        if odd := [name for name in _PLACEHOLDERS if name in counts]:
            warn(
                f"field '{self.name}' takes {odd[0]!r} for a class: set missing=[{odd[0]!r}] if it "
                "means no target, or else list it in classes="
            )
        return counts

    def encode(self, chunk: Chunk, serving: bool) -> UncutField:
        declared = self.declared_names(chunk)
        ids, targets = self.class_ids(chunk, declared)
        may_lack = self.missing or declared or self.field.unknown == "missing"
        missing = targets.missing if may_lack else None
        ids = self.as_deep_as_fitted(ids, chunk)
        return UncutField(ids, missing=missing, absent=targets.absent)

    def other_spelling(self, name: str, store: StringStore, where: Callable[[], str]) -> int:
        forms = normal_form, loose_form
        alike = [i for form in forms for i, known in enumerate(store) if form(known) == form(name)]
        if alike and self.field.normalize:
            return alike[0]
        if self.field.unknown == "missing":
            return NO_TARGET
        fix = f'{self.UNKNOWN_FIX}; if it is no target, set missing=[{name!r}] or unknown="missing"'
        fix = "a class is spelled almost so; set normalize=True" if alike else fix
        raise self.unknown_error(name, where(), fix)


def _plainest(names: list[str]) -> str:
    """The first of some spellings; but an integer has no decimal point."""
    plain = normal_form(names[0])
    return plain if plain.lstrip("+-").isdecimal() else names[0]
