"""A field that marks the answer in another."""

from collections.abc import Mapping
from typing import Any, final

import attrs

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.base import Codec, Context, Field, UncutField


@stored("answer mask", "of")
@final
@attrs.frozen
class AnswerMask(Field):
    """A bool field that is True on the answer of the Text field ``of``, which has a ``prompt``.

    It is the ``loss_mask`` of :func:`next_token_targets`. It covers ``eos`` unless the end of
    the answer was cut off. Encoding warns of samples whose whole answer was truncated away.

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
                "with prompt="
            )

    def encode(self, chunk: Chunk, serving: bool) -> None:
        return None

    def derive(self, others: Mapping[str, UncutField]) -> FieldData[Ragged]:
        mask: FieldData[Ragged] = others[self.field.of].memo["answer mask"]
        return mask
