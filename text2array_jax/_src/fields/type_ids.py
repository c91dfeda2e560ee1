"""A field that says which text of a Pair each id belongs to."""

import functools
from typing import Any, final

import attrs

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.base import Codec, Context, Field
from text2array_jax._src.fields.decoding import Decoding
from text2array_jax._src.fields.options import field_name_option
from text2array_jax._src.fields.pair import PairCodec
from text2array_jax._src.fields.stages import CutChunk
from text2array_jax._src.tokens.base import Encoder
from text2array_jax._src.tokens.store import StringStore
from text2array_jax._src.tokens.vocabulary import VocabularyEncoder


@stored("type ids", "of")
@final
@attrs.frozen
class TypeIds(Field):
    """An int32 field with the model's token type ids for the :class:`Pair` named ``of``.

    BERT has 0 up to its first ``[SEP]`` and 1 after it; RoBERTa and T5 have only 0. The field is
    cut, padded and packed like its Pair, with 0 for padding. :meth:`Schema.size` is the number
    of types.

    Example:
        >>> pair = t2a.Pair("q", "a", tokenizer="google-bert/bert-base-cased")
        >>> schema = t2a.Schema(ids=pair, types=t2a.TypeIds("ids"))
        >>> schema([{"q": "Why?", "a": "Rain"}])["types"].tolist()
        [[0, 0, 0, 0, 1, 1]]
    """

    of: str = field_name_option()

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return _TypeIdsCodec(self, name, schema)


@final
class _TypeIdsCodec(Codec[TypeIds]):
    alignable = False

    def link(self) -> None:
        self.sources = ()
        if not isinstance(pair := self.other("of", self.field.of), PairCodec):
            raise ValueError(
                f"field '{self.name}' holds the type ids of '{self.field.of}', which must be a "
                "Pair: for a single text they are all 0, so leave them out"
            )
        self.pair = pair

    @functools.cached_property
    def encoder(self) -> Encoder:
        types = StringStore(map(str, range(max(self.pair.template.types) + 1)))
        return VocabularyEncoder(self.name, types)

    def encode(self, chunk: Chunk, serving: bool) -> None:
        return None

    def finish(self, cut: CutChunk) -> FieldData[Ragged]:
        ids = cut.finished(self.field.of)
        types = self.pair.template.type_ids(self.pair.slot_lengths(cut))
        return ids.alongside(Ragged(types, ids.values.offsets))

    def decode(self, ids: Any, how: Decoding) -> Any:
        return self.walk_ids(ids, int, list)
