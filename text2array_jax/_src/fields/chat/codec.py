"""What joins a Chat to its Schema."""

import functools
from typing import TYPE_CHECKING, Any, final

import attrs

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.axes import Alignment
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.answer_mask import AnswerCodec, AnswerMask
from text2array_jax._src.fields.chat.encoding import WARNINGS, ChatEncoder, EncodedChats, warning
from text2array_jax._src.fields.chat.messages import Sample
from text2array_jax._src.fields.decoding import Decoding, shown_ids
from text2array_jax._src.fields.sources import MissingSource, Source, fetch
from text2array_jax._src.fields.stages import CutChunk, Remarks, UncutField
from text2array_jax._src.tokens.base import Encoder
from text2array_jax._src.tokens.counting import VocabOptions

if TYPE_CHECKING:
    from text2array_jax._src.fields.chat.field import Chat  # noqa: F401


@final
@attrs.define(eq=False, kw_only=True)
class _UncutChat(UncutField):
    chats: EncodedChats


@final
class ChatCodec(AnswerCodec["Chat"]):
    """Fetches a Chat's sources, and hands what :class:`ChatEncoder` makes of them to the Schema."""

    def link(self) -> None:
        others = (self.field.tools, self.field.prompt)
        self.sources = (*(source for source in others if source is not None), *self.sources)

    @functools.cached_property
    def encoder(self) -> Encoder:
        return self.field.tokenizer._encoder(self.name, VocabOptions(), None)

    @functools.cached_property
    def chat_encoder(self) -> ChatEncoder:
        """Made on first use, when all fields of the Schema are known."""
        field, codecs = self.field, self.schema.codecs.values()
        chats = sum(isinstance(codec, ChatCodec) for codec in codecs)
        return ChatEncoder(
            self.name,
            field,
            bos=self.encoder.special_ids.get("bos"),
            is_masked=any(codec.field == AnswerMask(self.name) for codec in codecs),
            is_side=chats > 1 or field.prompt is not None or field.score == "last",
        )

    def encode(self, chunk: Chunk, serving: bool) -> UncutField:
        field, remarks = self.field, Remarks()
        prompts = tools = [None] * len(chunk)
        if field.prompt is not None:
            prompts = fetch(chunk, field.prompt, self.name)
        answer_is_optional = serving and field.prompt is not None
        chats = fetch(chunk, self.sources[-1], self.name, optional=answer_is_optional)
        if field.tools is not None:
            tools = fetch(chunk, field.tools, self.name, optional=True)
            remarks = {} if serving else self._remark_on_tools(chunk, field.tools)
        samples = list(map(Sample, chats, prompts, tools))
        encoded = self.chat_encoder.encode(samples, serving, chunk.where)
        for topic, notes in encoded.notes.items():
            cases = [(at, words) for at, parts in notes.items() for words in parts or [""]]
            remarks[topic] = len(notes), [(chunk.place(at), words) for at, words in cases[:5]]
        return _UncutChat(
            encoded.ids,
            word_axes=0,
            caps=(field.max_len,),
            overflow=field.overflow,
            remarks=remarks,
            chats=encoded,
        )

    def _remark_on_tools(self, chunk: Chunk, source: Source) -> Remarks:
        """Whether any sample has the key. Some may lack it, but if all do it is misspelt."""
        try:
            fetch(chunk, source, self.name)
        except MissingSource as error:
            return {"lacks tools": (len(chunk), [(None, error.args[0])])}
        except KeyError:
            pass
        return {"has tools": (1, [])}

    def finish(self, cut: CutChunk) -> FieldData[Ragged]:
        field, uncut = cut.fields[self.name], cut.uncut[self.name]
        info = field.info.with_ids(self.encoder.special_ids, self.encoder.control_ids)
        field = field.replace(info=info).with_info(alignment=Alignment(self.name, of_words=False))
        if field.cut is not None or self.field.max_prompt_len is not None:
            field = field.replace(cut=Ragged(uncut.chats.cut[cut.samples]))
        return field

    def answers(self, cut: CutChunk) -> tuple[Ragged, Array]:
        uncut: _UncutChat = cut.uncut[self.name]
        return uncut.chats.mask.take(cut.samples), uncut.chats.unanswered[cut.samples]

    def review(self, remarks: Remarks) -> None:
        if "lacks tools" in remarks and "has tools" not in remarks:
            _, [(_, problem), *_] = remarks["lacks tools"]
            raise KeyError(problem)
        for topic in WARNINGS:
            if topic in remarks:
                warn(warning(self.name, topic, *remarks[topic]))

    def decode(self, ids: Any, how: Decoding) -> Any:
        encoder = self.encoder
        tokens = encoder.tokens or ()
        has_bos = "bos_token" in self.field.template and "bos" in encoder.special_ids
        first = [encoder.special_ids["bos"]] if has_bos else []

        def sequence(ids: list[int]) -> Any:
            ids = shown_ids(ids, encoder, how, first)
            return encoder.decode(ids) if how.join else [tokens[id_] for id_ in ids]

        return self.walk_ids(ids, tokens.__getitem__, sequence)
