"""The axes of a plan. It knows only their numbers, and a shape as a *box*: a width for each."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, final

import numpy as np

from text2array_jax._src.core.samples import Array, sample_number
from text2array_jax._src.data.table import Hidden
from text2array_jax._src.padding.resolve import Pads, ResolvedPad
from text2array_jax._src.padding.shapes import Shape, widths_on, words_key


@final
class PlanAxes:
    """Numbers the axes of all arrays. Those with the same needs and given widths are one.

    Loader states hold a checksum of :attr:`needs`, so their order may never change.
    """

    def __init__(self, pads: Pads, lengths: Mapping[Any, Array], shapes: Sequence[Shape]) -> None:
        #: For each axis of the plan, the width that each sample needs.
        self.needs: list[Array] = []
        #: The axes of each field's array, and the axis of the words of each flat field.
        self.of_field: dict[Any, list[int]] = {}
        self.of_words: dict[str, int] = {}
        self._pads, self._numbers = pads, dict[tuple[bytes, Any], int]()

        needs_of_words = {}
        for name, pad in pads.items():
            if pad.field.is_nested_word_starts:  # they take their widths from other arrays
                continue
            needs = list(_needs(name, pad, lengths.get(name)))
            if pad.is_flat:
                needs_of_words[name] = needs.pop(-2)
            key = self._key_of_word_starts(name) if isinstance(name, Hidden) else name
            given = (widths_on(shapes, key, axis) for axis in range(len(needs)))
            self.of_field[name] = list(map(self._number, needs, given))
        for name, words in needs_of_words.items():
            widths = widths_on(shapes, words_key(name), len(self.of_field[name]) - 1)
            self.of_words[name] = self._number(words, widths if any(widths) else None)

        #: The axes under each key of a shape. Words have a key if no array shows their number.
        self.of_key = {n: axes for n, axes in self.of_field.items() if not isinstance(n, Hidden)}
        for name, axis in self.of_words.items():
            if not any(axis in self.of_field[mate] for mate in self._dense_mates(name)):
                self.of_key[words_key(name)] = [*self.of_field[name][:-1], axis]

    def _number(self, needs: Array, given: Any) -> int:
        """With None for ``given``, any axis with these needs will do."""
        checksum = hashlib.sha256(needs.data).digest()
        for (other_checksum, other_given), number in self._numbers.items():
            if other_checksum == checksum and given in (None, other_given):
                return number
        self._numbers[checksum, given] = len(self.needs)
        self.needs.append(needs)
        return len(self.needs) - 1

    def _dense_mates(self, name: Any) -> list[str]:
        """The fields whose arrays show the first axis of ``name``, as a flat one's does not."""
        mates = (n for n, pad in self._pads.items() if pad.leader == self._pads[name].leader)
        return [n for n in mates if not isinstance(n, Hidden) and not self._pads[n].is_flat]

    def _key_of_word_starts(self, name: Hidden) -> Any:
        """Where a shape says how many words there are."""
        leader = self._pads[name].leader
        otherwise = words_key(leader) if self._pads[leader].is_flat else leader
        return next(iter(self._dense_mates(name)), otherwise)

    def widths(self, boxes: Array) -> dict[Any, list[list[int]]]:
        """For each padded axis of each field, its width in each of ``boxes``."""
        by_axis = boxes.T.tolist()
        widths = {name: [by_axis[axis] for axis in axes] for name, axes in self.of_field.items()}
        for name, axis in self.of_words.items():
            widths[name].insert(-1, by_axis[axis])
        return widths


def _needs(name: Any, pad: ResolvedPad, lengths: Array | None) -> Iterator[Array]:
    """For each axis of a field, the width that each sample needs once it is cut and padded."""
    column = pad.field.values
    if not pad.limits:
        return
    if lengths is not None and len(pad.limits) == 1:
        extents = lengths[:, None]
    else:
        extents = column.measure(lambda part: pad.extents(pad.truncate(part)))
    if "error" in pad.overflows:
        pad.check_caps(name, column, sample_number)
    for number, (axis, longest) in enumerate(zip(pad.padded_axes, extents.T, strict=True), 1):
        if (widest := axis.width(np.int64(longest.max(initial=0)))) >= 2**31:
            raise ValueError(
                f"field '{name}' would be padded to {widest:,} on axis {number}, and an axis "
                "must be under 2**31: cap it with a smaller max_len or length, or take windows"
            )
        if axis.cap or axis.multiple:  # either may be too large for int32
            longest = axis.width(longest.astype(np.int64))
        yield np.ascontiguousarray(longest, np.int32)
