"""A field that says where each token stands in its raw text."""

from typing import Any, final

import attrs

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.data.axes import Axis
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.base import Codec, Context, Field
from text2array_jax._src.fields.locating import for_each_id, located
from text2array_jax._src.fields.options import field_name_option
from text2array_jax._src.fields.stages import CutChunk


@stored("offsets", "of")
@final
@attrs.frozen
class Offsets(Field):
    """An int32 field ``[B, T, 2]``: ``text[start:end]`` is each token of the field ``of``.

    It counts Python characters of the raw text, before ``normalize`` and ``lower``, and leaves out
    the white space around a token. So a subword of only white space is empty, and the ids of one
    character each get all of it. A token that ends in "é" spelled as "e" and a combining accent
    gets both, where tokenizers 0.23 leaves the accent out. Special tokens hold 0, and are False in
    :meth:`Arrays.mask`.

    Of a :class:`Pair`, the text is the second, and the first is masked. Of a list of words, it is
    ``" ".join(words)``. A tokenizer of your own must give tokens that stand in the text.

    Example:
        >>> samples = [{"text": "Rain,  again"}]
        >>> schema = t2a.Schema(text=t2a.Text(eos="</s>"), offsets=t2a.Offsets("text")).fit(samples)
        >>> schema(samples)["offsets"].tolist()
        [[[0, 4], [4, 5], [7, 12], [0, 0]]]
    """

    of: str = field_name_option()

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return _OffsetsCodec(self, name, schema)


@final
class _OffsetsCodec(Codec[Offsets]):
    alignable = False

    def link(self) -> None:
        self.sources, self.target = (), located(self, self.field.of)

    def encode(self, chunk: Chunk, serving: bool) -> None:
        return None

    def finish(self, cut: CutChunk) -> FieldData[Ragged]:
        field = for_each_id(cut.uncut[self.field.of].raw.offsets, self.target, cut)
        return field.replace(axes=(field.axis, Axis(fixed=True))).with_info(empty_shape=(0, 2))
