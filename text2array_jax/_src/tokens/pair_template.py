"""How a model joins two texts: the special ids around them, and the type id of each part."""

import itertools
from typing import NamedTuple

import numpy as np

from text2array_jax._src.core.ragged import Ragged, interleaved
from text2array_jax._src.core.samples import Array
from text2array_jax._src.tokens.hugging_face_model import HuggingFaceModel
from text2array_jax._src.tokens.subword_model import ragged_ids


class PairTemplate(NamedTuple):
    """The layout of a pair. A *slot* is one special id, or one whole text.

    ::

        slots   [CLS]   first   [SEP]    second   [SEP]
                before          between           after
        types   0       0       0        1        1
    """

    before: list[int]
    between: list[int]
    after: list[int]
    #: The type id of each slot.
    types: list[int]

    @property
    def specials(self) -> list[int]:
        """The special ids of a pair, in order."""
        return [*self.before, *self.between, *self.after]

    def join(self, first: Ragged, second: Ragged) -> Ragged:
        """The ids of each pair, given those of its two texts."""
        return interleaved([self.before, first, self.between, second, self.after], len(first))

    def slot_lengths(self, first: Array, second: Array) -> Array:
        """``[pairs, slots]``: how many ids each slot has, given the lengths of the two texts."""
        lengths = np.ones((len(first), len(self.types)), np.int64)
        lengths[:, len(self.before)], lengths[:, -1 - len(self.after)] = first, second
        return lengths

    def type_ids(self, slot_lengths: Array) -> Array:
        """The type ids of all pairs, end to end."""
        types = np.tile(np.array(self.types, np.int32), len(slot_lengths))
        return types.repeat(slot_lengths.ravel())


def find_pair_template(model: HuggingFaceModel, special: bool) -> PairTemplate | None:
    """The template that explains what ``model`` makes of a few pairs; None if there is none.

    Asking the model works for every post-processor, however a file spells it.
    """
    short, long = model.probe, f"{model.probe} {model.probe}"
    firsts, seconds = [short, short, long], [short, long, short]
    encodings = model.encode_pairs(list(zip(firsts, seconds, strict=True)), special)
    first, second = (ragged_ids(model.encode(texts, sample=False)) for texts in (firsts, seconds))
    wanted_ids = [ids for ids, _ in encodings]
    wanted_types = [type_ for _, types in encodings for type_ in types]

    (ids, types), text = encodings[0], first.tolist()[0]
    starts = [at for at in range(len(ids)) if ids[at : at + len(text)] == text]
    for a, b in itertools.combinations(starts, 2):
        a_end, b_end = a + len(text), b + len(text)
        slot_types = [*types[: a + 1], *types[a_end : b + 1], *types[b_end:]]
        template = PairTemplate(ids[:a], ids[a_end:b], ids[b_end:], slot_types)
        if template.join(first, second).tolist() == wanted_ids:
            lengths = template.slot_lengths(first.lengths(), second.lengths())
            if template.type_ids(lengths).tolist() == wanted_types:
                return template
    return None
