"""A field that marks the answer in another."""

import abc
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.base import Codec, Context, F, Field
from text2array_jax._src.fields.options import field_name_option
from text2array_jax._src.fields.stages import CutChunk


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

    of: str = field_name_option()

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return _AnswerMaskCodec(self, name, schema)


class AnswerCodec(Codec[F]):
    """A field whose sequences hold a prompt and its answer."""

    alignable = False

    @abc.abstractmethod
    def answers(self, cut: CutChunk) -> tuple[Ragged, Array]:
        """True on the answer in each finished row; and which rows lost their whole answer."""


@final
class _AnswerMaskCodec(Codec[AnswerMask]):
    alignable = False

    def link(self) -> None:
        self.sources = ()
        if not isinstance(ids := self.other("of", self.field.of), AnswerCodec):
            raise ValueError(
                f"field '{self.name}' marks the answer of '{self.field.of}', which must be a Text "
                "with prompt= or template=, or a Chat"
            )
        self.ids = ids

    def encode(self, chunk: Chunk, serving: bool) -> None:
        return None

    def finish(self, cut: CutChunk) -> FieldData[Ragged]:
        mask, unanswered = self.ids.answers(cut)
        field = cut.finished(self.field.of).alongside(mask)
        return field.replace(unanswered=Ragged(unanswered.astype(np.int8)))
