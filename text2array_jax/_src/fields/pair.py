"""A field of two texts in one sequence, or of one text with each of several choices."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import int_field, one_of, warn
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.nested import strings
from text2array_jax._src.core.pad import RIGHT, per_axis
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged, offsets_of, row_of, where_value
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.axes import Alignment, Axis
from text2array_jax._src.data.table import ColumnInfo, FieldData
from text2array_jax._src.fields.base import Codec, Context, Field
from text2array_jax._src.fields.decoding import Decoding
from text2array_jax._src.fields.options import source_option
from text2array_jax._src.fields.sources import Source, source_name
from text2array_jax._src.fields.stages import CutChunk, Remarks, UncutField
from text2array_jax._src.tokens.base import Encoder
from text2array_jax._src.tokens.counting import VocabOptions
from text2array_jax._src.tokens.pair_template import PairTemplate
from text2array_jax._src.tokens.subwords import Subwords, as_subwords

_TRUNCATING = ("longest_first", "only_first", "only_second")


@stored("pair", "first second tokenizer max_len overflow side")
@final
@attrs.frozen
class Pair(Field):
    """A field of two texts, encoded as the int32 ids of a model's pair template.

    For BERT that is ``[CLS] first [SEP] second [SEP]``. If ``second`` holds a list of texts, as
    for multiple choice, each is paired with ``first`` and a batch is ``[B, C, T]``.
    :class:`TypeIds` gives the token type ids. Needs the extra ``subwords``.

    Args:
        first: The key of the first text in each sample, or a function that gives it.
        second: The same for the second text, or for a list of them.
        tokenizer: :class:`Subwords`, or anything that it takes, such as a model's name.
        max_len: The most ids of one pair, special ones included.
        overflow: For a longer pair: ``"longest_first"`` cuts the end of whichever text is longer
            until the pair fits; ``"only_first"`` and ``"only_second"`` cut the end of that text.
            ``"skip"`` drops the sample, and ``"error"`` refuses it.
        side: Where padding goes, ``"right"`` or ``"left"``.

    Example:
        >>> pair = t2a.Pair("q", "a", tokenizer="google-bert/bert-base-cased", max_len=7)
        >>> schema = t2a.Schema(ids=pair)
        >>> ids = schema([{"q": "Why?", "a": "It was late at night."}])["ids"][0]
        >>> schema.decode("ids", ids, skip_specials=False)
        ['[CLS]', 'Why', '?', '[SEP]', 'It', 'was', '[SEP]']
    """

    first: Source = source_option(attrs.NOTHING)
    second: Source = source_option(attrs.NOTHING)
    tokenizer: Subwords = attrs.field(kw_only=True, converter=as_subwords)
    max_len: int | None = int_field("max_len", optional=True, default=None, kw_only=True)
    overflow: str = attrs.field(
        default="longest_first", kw_only=True, validator=one_of(*_TRUNCATING, "skip", "error")
    )
    side: str = attrs.field(default=RIGHT, kw_only=True, validator=one_of("right", "left"))

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return PairCodec(self, name, schema)


@final
@attrs.define(eq=False, kw_only=True)
class _UncutPair(UncutField):
    #: How many ids each sample's first text has.
    first_lengths: Array


@final
class PairCodec(Codec[Pair]):
    """Joins whole texts in ``encode``, and cuts them in ``finish``, once samples are skipped."""

    alignable = False

    def link(self) -> None:
        self.sources = (self.field.first, self.field.second)
        [self.max_len] = per_axis(self.field.max_len, 1, "max_len", self.name)

    @functools.cached_property
    def encoder(self) -> Encoder:
        return self.field.tokenizer._encoder(self.name, VocabOptions(), None)

    @functools.cached_property
    def template(self) -> PairTemplate:
        """The model's layout of a pair."""
        if (template := self.field.tokenizer._pair_template()) is None:
            raise ValueError(
                f"field '{self.name}' needs a pair template that has the first text and then the "
                f"second, once each, and {self.field.tokenizer!r} has another: mend its "
                "post_processor, or join the texts with Text(prompt=..., sep=...)"
            )
        return template

    def encode(self, chunk: Chunk, serving: bool) -> UncutField:
        field, least = self.field, len(self.template.specials) + 2
        if self.max_len is not None and self.max_len < least:
            raise ValueError(
                f"field '{self.name}' needs a max_len of at least {least}, for its special tokens "
                f"and one of each text (got {self.max_len})"
            )
        first, _ = self._ids(chunk, field.first, may_be_list=False)
        second, choices = self._ids(chunk, field.second, may_be_list=True)
        pairs = self.template.join(first.take(_sample_of_each_pair(choices, len(chunk))), second)
        ids = Ragged(pairs.values, (*choices, *pairs.offsets))
        uncut = _UncutPair(ids, word_axes=0, first_lengths=first.lengths())
        if field.overflow == "skip":
            uncut.caps, uncut.overflow = (*[None] * len(choices), self.max_len), "skip"
        if choices and self.side == "left":
            uncut.remarks = {f"{n} choices": (1, []) for n in np.unique(np.diff(choices[0]))}
        return uncut

    def review(self, remarks: Remarks) -> None:
        if len(remarks) > 1:
            warn(
                f"field '{self.name}' has samples with {' and with '.join(list(remarks)[:2])}, and "
                'side="left" puts padding before the choices too, so a label no longer gives the '
                'place of its choice: use side="right", or give all samples as many'
            )

    def _ids(
        self, chunk: Chunk, source: Source, may_be_list: bool
    ) -> tuple[Ragged, tuple[Array, ...]]:
        """The ids of each text of ``source``, and the offsets of its lists, if it holds lists."""
        leaves, offsets = self.leaves(chunk, source)
        if len(offsets) > may_be_list:
            wanted = "a string or a list of strings" if may_be_list else "one string"
            raise ValueError(
                f"field '{self.name}' needs {wanted} in '{source_name(source)}', but "
                f"{chunk.where(0)} is nested deeper: join split words into a string, and give "
                "choices as the second source"
            )
        texts = strings(leaves, offsets, self.name, chunk.where)
        return self.encoder.encode(texts, where_value(offsets, chunk.where), None), offsets

    def slot_lengths(self, cut: CutChunk) -> tuple[Array, Array]:
        """``[pairs, slots]``: the ids in each slot of the template, and how many of them stay."""
        uncut: _UncutPair = cut.uncut[self.name]
        *choices, bounds = cut.fields[self.name].values.offsets
        first = uncut.first_lengths[cut.samples[_sample_of_each_pair(choices, len(cut.samples))]]
        second = np.diff(bounds) - first - len(self.template.specials)
        kept = self._kept_lengths(first, second, cut)
        return self.template.slot_lengths(first, second), self.template.slot_lengths(*kept)

    def finish(self, cut: CutChunk) -> FieldData[Ragged]:
        whole, (sizes, kept) = cut.fields[self.name].values, self.slot_lengths(cut)
        runs = np.stack([kept, sizes - kept], axis=-1).ravel()  # each slot keeps its start
        is_kept = np.tile([True, False], kept.size).repeat(runs)
        ids = Ragged(whole.values[is_kept], (*whole.offsets[:-1], offsets_of(kept.sum(axis=1))))
        info = ColumnInfo(
            side=cut.fields[self.name].info.side, alignment=Alignment(self.name, of_words=False)
        )
        info = info.with_ids(self.encoder.special_ids, self.encoder.control_ids)
        field = FieldData(ids, info, tuple(Axis() for _ in ids.offsets))
        if self.max_len is not None and self.field.overflow in _TRUNCATING:
            field = field.replace(cut=Ragged((whole.sizes() - ids.sizes()).astype(np.int32)))
        return field

    def _kept_lengths(self, first: Array, second: Array, cut: CutChunk) -> tuple[Array, Array]:
        """How many ids of each text stay, given how many each has."""
        if self.max_len is None:
            return first, second
        room, overflow = self.max_len - len(self.template.specials), self.field.overflow
        if overflow == "longest_first":
            # The shorter text keeps up to half of the room. In a tie, that is the first.
            half = room // 2
            most = np.where(first <= second, half, room - np.minimum(second, half))
            kept = np.minimum(first, most)
            return kept, np.minimum(second, room - kept)
        fixed = {"only_first": second, "only_second": first}.get(overflow, first + second)
        if (refused := (first + second > room) & (fixed >= room)).any():
            at = int(refused.argmax())
            raise self._too_long(cut, at, int(first[at]), int(second[at]))
        if overflow == "only_first":
            return np.minimum(first, room - second), second
        return first, np.minimum(second, room - first)

    def _too_long(self, cut: CutChunk, pair: int, first: int, second: int) -> ValueError:
        """The error for a pair that may not be cut, or that would lose a whole text."""
        field, choices = self.field, cut.fields[self.name].values.offsets[:-1]
        row = row_of(choices, pair)
        place = cut.chunk.where(int(cut.samples[row]))
        choice = f", choice {pair - choices[0][row]}," if choices else ""
        names = source_name(field.first), source_name(field.second)
        source = {"only_first": names[0], "only_second": names[1]}.get(field.overflow)
        loss = f", so overflow={field.overflow!r} would leave nothing of '{source}'"
        return ValueError(
            f"field '{self.name}' of {place}{choice} has {first} tokens in '{names[0]}', "
            f"{second} in '{names[1]}' and {len(self.template.specials)} special ones, more "
            f"than max_len={self.max_len}{loss if source else ''}: raise max_len, or set "
            'overflow="longest_first" or "skip"'
        )

    def decode(self, ids: Any, how: Decoding) -> Any:
        encoder = self.encoder
        tokens = encoder.tokens or ()
        specials = ColumnInfo().with_ids(encoder.special_ids, encoder.control_ids).specials
        hidden = set(specials if how.skip_specials else ())
        separators = hidden.intersection(self.template.specials)

        def sequence(ids: list[int]) -> Any:
            if not how.join:
                return [tokens[id_] for id_ in ids if id_ not in hidden]
            runs = itertools.groupby(ids, separators.__contains__)
            texts = (encoder.decode([id_ for id_ in run if id_ not in hidden]) for _, run in runs)
            return " ".join(filter(None, texts))

        return self.walk_ids(ids, tokens.__getitem__, sequence)


def _sample_of_each_pair(choices: Sequence[Array], samples: int) -> Array:
    return np.arange(samples).repeat(np.diff(choices[0]) if choices else 1)
