"""The axes that fields lie on."""

from typing import NamedTuple, final

import attrs

from text2array_jax._src.core.ragged import Column


@final
@attrs.frozen(eq=False)
class Axis:
    """One ragged axis of a table, such as its words.

    It exists once. Fields that hold the same object are equally long there in every sample, and
    are cut and padded together.
    """

    #: The length that it is always padded to.
    length: int | None = None
    #: Whether it is a width and no sequence, as a set of classes or a vector is.
    fixed: bool = False
    #: Whether it lists things about the sample, so that each part of the sample has all of it.
    repeats: bool = False
    #: If it was cut into windows: how many special ids begin and end each.
    window_margins: tuple[int, ...] = ()

    #: If it is packed: how many samples the Dataset had before.
    packed_samples: int = 0
    #: For each entry of a packed row, the number of the segment that it is in.
    segments: Column | None = None
    #: Two numbers for each segment of a packed row: its sample's index, and its start in that.
    packed_from: Column | None = None


#: The columns of an :class:`Axis`.
PACKING = ("segments", "packed_from")
#: Stands for the axis of a field that holds none, which it then shares with no other.
UNSHARED = Axis()


class Alignment(NamedTuple):
    """The declaration that puts fields on one first axis: the words or the ids of ``leader``.

    Fields can also come to share an axis because their lengths are equal. Only declared ones share
    their lengths in a batch, so that its structure never depends on the samples.
    """

    leader: str
    of_words: bool
