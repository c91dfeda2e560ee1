"""A field that marks the answer in another."""

from collections.abc import Mapping
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.table import ColumnInfo, FieldData
from text2array_jax._src.fields.base import Codec, Context, Field, Remarks, UncutField


@stored("answer mask", "of")
@final
@attrs.frozen
class AnswerMask(Field):
    """A bool field that is True on the answer in the field ``of``.

    It is the ``loss_mask`` of :func:`next_token_targets`. Of a :class:`Text` with a prompt, it
    covers the answer, and ``eos`` unless the end of the answer was cut off. Of a :class:`Chat`, it
    covers every assistant turn with its end-of-turn token. Encoding warns of samples whose whole
    answer was truncated away.

    Example:
        >>> samples = [{"q": "two plus two", "a": "four"}]
        >>> schema = t2a.Schema(
        ...     ids=t2a.Text("a", prompt="q", sep="<sep>", eos="</s>"), loss=t2a.AnswerMask("ids")
        ... ).fit(samples)
        >>> schema(samples)["loss"].astype(int).tolist()
        [[0, 0, 0, 0, 1, 1]]
    """

    of: str

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.of, str):
            raise TypeError(f"of must be the name of a field (got {self.of!r:.60})")

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return _AnswerMaskCodec(self, name, schema)


@final
class _AnswerMaskCodec(Codec[AnswerMask]):
    alignable = False

    def link(self) -> None:
        self.sources = ()
        if not self.other("of", self.field.of).has_answer:
            raise ValueError(
                f"field '{self.name}' marks the answer of '{self.field.of}', which must be a Text "
                "with prompt= or template=, or a Chat"
            )

    def encode(self, chunk: Chunk, serving: bool) -> None:
        return None

    def derive(self, others: Mapping[str, UncutField]) -> FieldData[Ragged]:
        mask: FieldData[Ragged] = others[self.field.of].memo["answer mask"]
        return mask


def keep_answer_mask(uncut: UncutField, info: ColumnInfo, mask: Ragged, gone: Array) -> None:
    """Leave ``mask`` for an AnswerMask of the field that has this ``info``.

    ``gone`` is True for the samples whose whole answer was cut off, and they get a remark. For
    that, the memo must hold the chunk's ``place`` and the samples' ``positions`` in the chunk.
    """
    memo = uncut.memo
    like_ids = ColumnInfo(side=info.side, length_group=info.length_group, aligned=info.aligned)
    memo["answer mask"] = FieldData(mask, like_ids, unanswered=Ragged(gone.astype(np.int8)))
    if gone.any():
        cases = [(memo["place"](at), "") for at in memo["positions"][gone][:5]]
        uncut.remarks["unanswered"] = int(gone.sum()), cases


def warn_of_unanswered(name: str, remarks: Remarks) -> None:
    """Warn of the samples that :func:`keep_answer_mask` remarked on."""
    if "unanswered" in remarks:
        count, cases = remarks["unanswered"]
        places = "; ".join(str(place) for place, _ in cases)
        warn(
            f"field '{name}': max_len leaves no room for the answer in {count:,} samples, "
            f'first {places}: raise it, or set overflow="skip"'
        )
