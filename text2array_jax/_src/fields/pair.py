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
from text2array_jax._src.core.ragged import Ragged, row_of, run_sum, where_value
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.axes import Alignment, Axis
from text2array_jax._src.data.table import VARIES, WINDOW_MARGIN, ColumnInfo, FieldData
from text2array_jax._src.fields.base import Codec, Context, Field
from text2array_jax._src.fields.decoding import Decoding
from text2array_jax._src.fields.locating import LocatableCodec, RawTexts
from text2array_jax._src.fields.options import source_option
from text2array_jax._src.fields.sources import Source, source_name
from text2array_jax._src.fields.stages import CutChunk, Remarks, UncutField
from text2array_jax._src.tokens.base import Encoder
from text2array_jax._src.tokens.counting import VocabOptions
from text2array_jax._src.tokens.offsets import Locator
from text2array_jax._src.tokens.pair_template import PairTemplate
from text2array_jax._src.tokens.splitters import Tokenizers
from text2array_jax._src.tokens.strings import Strings
from text2array_jax._src.tokens.subwords import Subwords, as_subwords

_TRUNCATING = ("longest_first", "only_first", "only_second")
_OVERFLOWS = (*_TRUNCATING, "skip", "error", "window")


@stored("pair", "first second tokenizer max_len overflow side", later="overlap")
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
            ``"skip"`` drops the sample, and ``"error"`` refuses it. ``"window"`` makes several
            rows, each with the first text, the special tokens and a stretch of the second. The
            field ``window_source`` says which sample a row is from, ``window_start`` where its
            stretch begins in the second text, and ``window_margin`` where it begins in the row.
        overlap: How many ids of the second text a window shares with the one before it.
            transformers calls this ``stride``.
        side: Where padding goes, ``"right"`` or ``"left"``.

    Notes:
        - ``"only_first"`` and ``"only_second"`` are an error if none of that text would be left.
        - A :class:`Pad`, :func:`windows` or :func:`pack` cuts the finished sequence, special tokens
          included, so set the limit here.
        - An empty text keeps its place in the template, as in a batch of transformers. With
          ``Subwords(add_special_tokens=False)``, and in a model with no pair template such as
          GPT-2, nothing stands between the texts. To put something there, use the ``prompt`` of a
          :class:`Text`.
        - ``decode`` gives the tokens of both texts, or with ``join=True`` the texts with a space
          between them.
        - With a list of choices, ``max_len`` applies to each pair, and ``"skip"`` drops a sample if
          any is too long. Samples may have different numbers of choices. To lay the choices end to
          end, give ``Pad(flat=True)`` to both the pair and its type ids.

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
        default="longest_first", kw_only=True, validator=one_of(*_OVERFLOWS)
    )
    side: str = attrs.field(default=RIGHT, kw_only=True, validator=one_of("right", "left"))
    overlap: int = int_field("overlap", 0, default=0, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.overflow == "window" and self.max_len is None:
            raise ValueError('overflow="window" needs a max_len, as in max_len=384')
        if self.overflow != "window" and self.overlap:
            raise ValueError('overlap is what windows share: set overflow="window" too')

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return PairCodec(self, name, schema)


@final
@attrs.define(eq=False, kw_only=True)
class _UncutPair(UncutField):
    """The values are the places of the second text's ids, which ``raw`` holds."""

    first: Ragged
    raw: RawTexts


@final
class PairCodec(LocatableCodec[Pair]):
    """Truncates and joins the texts in ``finish``, once samples are skipped or windows made."""

    alignable = False

    def link(self) -> None:
        self.sources = (self.field.first, self.field.second)
        [self.max_len] = per_axis(self.field.max_len, 1, "max_len", self.name)
        self.makes_windows = self.field.overflow == "window"
        if self.makes_windows and WINDOW_MARGIN in self.schema.codecs:
            raise ValueError(f"overflow=\"window\" adds a field '{WINDOW_MARGIN}': rename yours")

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
        first = self._ids(chunk, field.first, may_be_list=False).ids
        raw = self._ids(chunk, field.second, may_be_list=True)
        if self.is_located:
            self.refuse_nested(raw.ids, chunk.where)
        margins = first.lengths() + len(self.template.before) + len(self.template.between)
        uncut = _UncutPair(raw.places(), word_axes=0, margins=margins, first=first, raw=raw)
        choices = raw.ids.offsets[:-1]
        if self.max_len is not None and field.overflow in ("skip", "window"):
            uncut.caps = (*[None] * len(choices), self.max_len - len(self.template.after))
            uncut.overflow, uncut.overlap = field.overflow, field.overlap
        if self.makes_windows:
            self._refuse_windows_without_room(uncut, chunk)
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

    def _ids(self, chunk: Chunk, source: Source, may_be_list: bool) -> RawTexts:
        """The texts of ``source`` with their ids, which have one more level if it holds lists."""
        leaves, offsets = self.leaves(chunk, source)
        if len(offsets) > may_be_list:
            wanted = "a string or a list of strings" if may_be_list else "one string"
            raise ValueError(
                f"field '{self.name}' needs {wanted} in '{source_name(source)}', but "
                f"{chunk.where(0)} is nested deeper: join split words into a string, and give "
                "choices as the second source"
            )
        texts = strings(leaves, offsets, self.name, chunk.where)
        ids = self.encoder.encode(texts, where_value(offsets, chunk.where), None)
        ids = Ragged(ids.values, (*offsets, *ids.offsets))
        locator = Locator(self.name, self.encoder, Tokenizers.of(self.field.tokenizer))
        return RawTexts(locator, texts, Strings.of(texts), ids, False, chunk.where)

    def _refuse_windows_without_room(self, uncut: _UncutPair, chunk: Chunk) -> None:
        field, first = self.field, uncut.first.lengths()
        if uncut.values.depth > 1:
            raise ValueError(
                f"field '{self.name}' has a list in '{source_name(field.second)}' of "
                f'{chunk.where(0)}, but overflow="window" needs one text: make each a sample'
            )
        room = (self.max_len or 0) - len(self.template.specials) - first
        if (stuck := (uncut.values.lengths() > room) & (room <= field.overlap)).any():
            at = int(stuck.argmax())
            raise ValueError(
                f"field '{self.name}' of {chunk.where(at)} has {first[at]} tokens in "
                f"'{source_name(field.first)}', which leave a window room for {max(room[at], 0)} "
                f"of '{source_name(field.second)}', no more than overlap={field.overlap}: raise "
                "max_len, lower overlap, or shorten that text"
            )

    def _texts(self, cut: CutChunk) -> tuple[Ragged, Ragged, Array]:
        """For each pair: the ids of its first text, the places of its second, and how many went."""
        uncut, rows = cut.uncut[self.name], cut.fields[self.name].values
        *choices, bounds = rows.offsets
        samples = cut.samples[_sample_of_each_pair(choices, len(cut.samples))]
        whole = uncut.first.lengths(samples), np.diff(bounds)
        first, second = self._kept_lengths(*whole, cut)
        pairs, starts = np.arange(len(samples)), np.zeros_like(samples)
        return (
            uncut.first.take(samples, (starts, first)),
            Ragged(rows.values, (bounds,)).take(pairs, (starts, second)),
            sum(whole) - first - second,
        )

    def slot_lengths(self, cut: CutChunk) -> Array:
        """``[pairs, slots]``: how many ids each slot of the template has."""
        first, second, _ = self._texts(cut)
        return self.template.slot_lengths(first.lengths(), second.lengths())

    def places(self, cut: CutChunk) -> Ragged:
        first, second, _ = self._texts(cut)
        blank = PairTemplate(*([-1] * len(part) for part in self.template))
        return blank.join(Ragged(np.full_like(first.values, -1), first.offsets), second)

    def finish(self, cut: CutChunk) -> FieldData[Ragged]:
        (first, places, lost), rows = self._texts(cut), cut.fields[self.name]
        second = Ragged(cut.uncut[self.name].raw.ids.values[places.values], places.offsets)
        pairs, choices = self.template.join(first, second), rows.values.offsets[:-1]
        alignment = Alignment(self.name, of_words=False)
        info = ColumnInfo(side=rows.info.side, alignment=alignment, paired=True)
        margins = (VARIES, len(self.template.after)) if self.makes_windows else ()
        field = FieldData(
            Ragged(pairs.values, (*choices, *pairs.offsets)),
            info.with_ids(self.encoder.special_ids, self.encoder.control_ids),
            (*(Axis() for _ in choices), Axis(window_margins=margins)),
        )
        if self.max_len is not None and self.field.overflow in _TRUNCATING:
            lost = run_sum(lost, choices[0]) if choices else lost
            field = field.replace(cut=Ragged(lost.astype(np.int32)))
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
