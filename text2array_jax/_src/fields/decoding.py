"""Which ids ``Schema.decode`` shows."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from text2array_jax._src.data.table import PLAIN
from text2array_jax._src.tokens.base import Encoder


class Decoding(NamedTuple):
    """The options of :meth:`Schema.decode`."""

    skip_specials: bool
    join: bool
    stop_at_eos: bool
    #: Whether the field pads on the left.
    pads_left: bool = False


def shown_ids(ids: list[int], encoder: Encoder, how: Decoding, first: Sequence[int]) -> list[int]:
    """The ids to decode of one sequence, of a field whose sequences begin with ``first``."""
    if not how.skip_specials:
        return ids
    roles = encoder.special_ids
    hidden = set(PLAIN.with_ids(roles, encoder.control_ids).specials)
    pad, bos, eos = map(roles.get, ("pad", "bos", "eos"))
    # Where eos is also the pad or bos, it ends a row unless the field's rows may begin with it.
    may_begin = eos in first or (how.pads_left and pad == eos)
    leading = {pad, bos} if may_begin or not how.stop_at_eos else {pad, bos} - {eos}
    ids = list(itertools.dropwhile(leading.__contains__, ids))
    if len(ids) > 1 and ids[0] == eos and ids[1] in hidden - {pad, eos}:
        ids = ids[1:]  # BART and its kin begin their output with eos, then bos or a language
    if how.stop_at_eos and eos is not None and eos in ids:
        ids = ids[: ids.index(eos)]
    return [id_ for id_ in ids if id_ not in hidden]
