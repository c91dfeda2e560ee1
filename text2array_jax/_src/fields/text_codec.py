"""A :class:`Text` at work: its vocabulary, and from strings to ids and back."""

import abc
import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, final

import attrs
import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.pad import per_axis
from text2array_jax._src.core.ragged import Ragged, interleaved, ranges, where_value
from text2array_jax._src.core.samples import Array, to_python
from text2array_jax._src.data.axes import Alignment, Axis
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.base import Codec, Context, Counting
from text2array_jax._src.fields.decoding import Decoding, shown_ids
from text2array_jax._src.fields.locating import LocatableCodec, RawTexts
from text2array_jax._src.fields.prompt_template import PromptTemplate
from text2array_jax._src.fields.stages import CutChunk, Remarks, UncutField
from text2array_jax._src.fields.text_mistakes import (
    doubled_specials,
    spaced_words,
    split_specials,
    warn_of_mistakes,
)
from text2array_jax._src.tokens.base import Encoder
from text2array_jax._src.tokens.counting import Counts, total
from text2array_jax._src.tokens.lexicon import Lexicon
from text2array_jax._src.tokens.normalizers import Normalizer
from text2array_jax._src.tokens.offsets import Locator
from text2array_jax._src.tokens.splitters import Tokenizers, join_tokens
from text2array_jax._src.tokens.store import StringStore
from text2array_jax._src.tokens.strings import Strings
from text2array_jax._src.tokens.vocabulary import VocabularyEncoder

if TYPE_CHECKING:
    from text2array_jax._src.fields.text import Text


class Tokens(NamedTuple):
    """What the splitters made of a source, whose ``texts`` were nested ``nesting`` deep."""

    strings: Strings
    offsets: tuple[Array, ...]
    nesting: int
    texts: list[str]
    lexicon: Lexicon


@attrs.define(eq=False, kw_only=True)
class UncutText(UncutField):
    encoder: Encoder
    #: The special ids that are yet to be put around the innermost sequences.
    before: Sequence[int] = ()
    after: Sequence[int] = ()
    #: Whether the samples came as lists of words.
    was_presplit: bool = False
    #: If the field is located: its texts and ids. The values are then the places of those ids.
    raw: RawTexts | None = None


class TextCodec(Codec["Text"]):
    """All but how the parts of a sample make its sequence."""

    how_to_split = ", or a tokenizer that splits words first, as in ('whitespace', Subwords(...))"

    def __init__(self, field: "Text", name: str, schema: Context) -> None:
        super().__init__(field, name, schema)
        self.tokenizers, self.options = Tokenizers.of(field.tokenizer), field._vocab_options()
        self.normalizer = Normalizer.of(field.normalize, field.lower)
        if field.presplit is False:
            self.tokenizers = self.tokenizers.for_whole_texts()
        self.makes_windows = field.overflow == "window"
        #: What it tokenizes, in turn. The last is its source.
        self.parts = (*field._prompt_parts(), self.sources[-1])
        self.needs_fit = self.tokenizers.id_tokenizer is None
        self.fixed_tokens = self.tokenizers.fixed_tokens if field.vocab is None else field.vocab

    def link(self) -> None:
        field, owner = self.field, self.chain("share")[-1]
        can_share = owner.needs_fit and self.needs_fit and field.vocab is None
        if not isinstance(owner, TextCodec) or (field.share and not can_share):
            raise ValueError(
                f"field '{self.name}' cannot share the vocabulary of '{field.share}': both must be "
                "Text fields, and Hashed or Subwords are shared by passing them to each"
            )
        for role in ("pad", "unk"):
            if getattr(field, role) not in (f"<{role}>", getattr(owner.field, role)):
                raise ValueError(
                    f"field '{self.name}' shares a vocabulary, whose {role} token is that of its "
                    f"owner: set {role}= on '{owner.name}'"
                )
        if self.needs_fit and owner.fixed_tokens is None:
            self.counting = Counting.NEEDED
        elif self.needs_fit and owner.field.vocab is not None:
            self.counting = Counting.IF_READABLE

    @functools.cached_property
    def sharers(self) -> dict[str, "Text"]:
        """The fields that use the same vocabulary, this one included."""
        codecs = self.schema.codecs.items()
        return {name: it.field for name, it in codecs if it.vocab_owner == self.vocab_owner}

    def count(self, chunk: Chunk, counts: Counts) -> None:
        for part in range(len(self.parts)):
            tokens = chunk.from_counting[self.name, part] = self.tokenize(chunk, part)
            counts.add_strings(tokens.strings, len(tokens.offsets), str(part))

    def fit(self, counts: Mapping[str, Counts]) -> None:
        if self.counting is Counting.NEEDED:
            self.remember("depths", counts[self.name].depth)
        if self.tokenizers.splits_words:  # older saved Schemas lack this, and keep their ids
            self.remember("moves_spaces", True)
        if not self.needs_fit or self.vocab_owner != self.name:
            return
        options = self.options
        for text in (self.field, *self.sharers.values()):  # reserve the special tokens of all
            more = (text.bos, text.eos, *text.specials, text.sep)
            options = attrs.evolve(
                options,
                bos=options.bos or text.bos,
                eos=options.eos or text.eos,
                specials=(*options.specials, *(token for token in more if token is not None)),
            )
        found = total(counts[name] for name in self.sharers if name in counts)
        if self.fixed_tokens is None:
            store = options.store(found)
        else:
            roles = options.roles()
            first = roles.values() if self.field.vocab is None else ()
            store = StringStore([*first, *self.fixed_tokens, *roles.values()], self.field.unk)
            store.specials, store.counts = roles, found
        self.schema.vocab.update(dict.fromkeys(self.sharers, store))

    @property
    def encoder(self) -> Encoder:
        """What gives the ids: the tokenizer, or the vocabulary as it is now."""
        if self._tokenizers_encoder:
            return self._tokenizers_encoder
        store = self.schema.vocab[self.name]
        return VocabularyEncoder(self.name, store, self._roles, self.field.sep, self._separators)

    @functools.cached_property
    def _separators(self) -> set[str | None]:
        """The ``sep`` of each field of this vocabulary, unless it was declared special."""
        texts = self.sharers.values()
        return {text.sep for text in texts} - {token for text in texts for token in text.specials}

    @functools.cached_property
    def _roles(self) -> dict[str, str]:
        """The field's special tokens, less those that the vocabulary's owner decides."""
        return {r: t for r, t in self.options.roles().items() if r not in ("pad", "unk")}

    @functools.cached_property
    def _tokenizers_encoder(self) -> Encoder | None:
        tokenizer, sep = self.tokenizers.id_tokenizer, self.field.sep
        sep = sep.rstrip() if sep and self.recall("moves_spaces", False) else sep
        return tokenizer._encoder(self.name, self.options, sep) if tokenizer else None

    def wrapping(self, encoder: Encoder) -> tuple[Sequence[int], Sequence[int]]:
        """The ids before and after the innermost sequence."""
        before, after = encoder.wrapping
        before = before if self.field.bos is None else [encoder.special_ids["bos"]]
        return before, after if self.field.eos is None else [encoder.special_ids["eos"]]

    def tokenize(self, chunk: Chunk, part: int) -> Tokens:
        """The tokens of one of the :attr:`parts`."""
        if counted := chunk.from_counting.pop((self.name, part), None):
            return counted  # type: ignore[no-any-return]
        if not isinstance(source := self.parts[part], PromptTemplate):
            leaves, offsets = self.leaves(chunk, source)
        else:
            leaves, offsets = source.fill(chunk, self.name), ()
        texts, where = to_python(leaves), chunk.where
        if self.field.presplit and texts and not offsets and part == len(self.parts) - 1:
            raise ValueError(
                f"field '{self.name}' has presplit=True, but {where(0)} has one string, not a list "
                "of words: split it, or leave presplit out"
            )
        lexicon = chunk.across_chunks.setdefault((self.name, part), Lexicon())
        tokens = self.tokenizers.split(texts, offsets, self.normalizer, lexicon, self.name, where)
        return Tokens(*tokens, len(offsets), texts, lexicon)

    def ids(self, tokens: Tokens, chunk: Chunk, encoder: Encoder) -> UncutText:
        """The ids of ``tokens``, with remarks on those."""
        texts, offsets, nesting, *_ = tokens
        was_split = len(offsets) > nesting
        are_words = was_split or (nesting > 0 and self.field.presplit is not False)
        subwords = self.tokenizers.splits_words and are_words
        where = where_value(offsets, chunk.where)
        if self.tokenizers.splits_words:  # repeats may differ: by their place, or by dropout
            firsts = offsets[-1][:-1][np.diff(offsets[-1]) > 0].tolist() if subwords else None
            ids = encoder.encode(texts.tolist(), where, firsts)
        else:
            ids = tokens.lexicon.ids(texts, encoder, where)
        word_axes = max(nesting + self.tokenizers.word_splitters, min(len(offsets), 1))
        values = Ragged(ids.values, (*offsets, *ids.offsets))
        uncut = UncutText(values, subwords, word_axes, encoder=encoder, was_presplit=nesting > 0)
        if subwords and not was_split and self.field.presplit is None:
            uncut.remarks = spaced_words(texts, offsets, chunk)
        if was_split and self._broken_specials:
            uncut.remarks = split_specials(self._broken_specials, texts, offsets, chunk)
        return uncut

    @functools.cached_property
    def _broken_specials(self) -> dict[str, list[str]]:
        """The parts of each special token that would be split if a text held it."""
        encoder, specials = self.encoder, ["<unk>", *self.options.roles().values()]
        if encoder.tokens is not None:  # a shared vocabulary or a model has more
            specials += [encoder.tokens[id_] for id_ in encoder.special_ids.values()]
        return self.tokenizers.broken_up(self.normalizer.apply_to_words(specials))

    @abc.abstractmethod
    def sequences(self, chunk: Chunk, encoder: Encoder, serving: bool) -> UncutText:
        """The ids of each sample, and the special ids that are to be put around them."""

    def encode(self, chunk: Chunk, serving: bool) -> UncutField:
        field, encoder = self.field, self.encoder
        uncut, (before, after) = self.sequences(chunk, encoder, serving), self.wrapping(encoder)
        depth = uncut.values.depth - uncut.has_subwords
        *outer, inner = per_axis(field.max_len, depth, "max_len", self.name)
        # A kept word needs room for an id, and so does a window.
        least = len(before) + len(after) + (uncut.has_subwords or self.makes_windows)
        if inner is not None and inner < least:
            raise ValueError(
                f"field '{self.name}' needs a max_len of at least {least}, given its special "
                f"tokens (got {inner})"
            )
        uncut.caps = (*outer, inner and inner - len(uncut.before) - len(uncut.after))
        uncut.overflow, uncut.stride = field.overflow, field.stride
        uncut.overlap = field.overlap or 0
        if uncut.overlap and uncut.overlap >= (room := uncut.caps[0] or 0) and len(chunk):
            raise ValueError(
                f"field '{self.name}' needs an overlap below {room}, the room in a window (got "
                f"{uncut.overlap})"
            )
        if self.tokenizers.splits_words:
            uncut.remarks |= doubled_specials(uncut.flat(), before, after, chunk)
        if uncut.raw:
            uncut.values = uncut.raw.places()
        return uncut

    def finish(self, cut: CutChunk) -> FieldData[Ragged]:
        uncut: UncutText = cut.uncut[self.name]
        words, encoder = cut.fields[self.name], uncut.encoder
        if uncut.raw:
            ids = uncut.raw.ids.values[words.values.values]
            words = words.replace(values=Ragged(ids, words.values.offsets))
        is_words = not (uncut.before or uncut.after or self.tokenizers.splits_words)
        field, flat = words if is_words else self._off_the_words(words, uncut), self.field.flat
        if flat and len(field.values) and field.values.depth < 2 and not field.word_starts:
            raise ValueError(
                f"field '{self.name}' is one sequence per sample, so flat=True has nothing to "
                "join: give it split words, or a tokenizer such as ('words', 'chars')"
            )
        info = field.info.with_ids(encoder.special_ids, encoder.control_ids)._replace(
            one_per_word=is_words or field.values.depth > 1,
            fingerprint=encoder.fingerprint,
            flat=flat,
        )
        return field.replace(info=info)

    def _off_the_words(self, words: FieldData[Ragged], uncut: UncutText) -> FieldData[Ragged]:
        """``words`` with special ids, on a last axis of ids, to which word starts lead::

        words            Zanzibar      sleeps
        ids       [CLS]  Z  ##anzibar  sleeps  [SEP]
        starts           1             3
        """
        before, after, depth = len(uncut.before), len(uncut.after), words.values.depth
        ids, starts = _wrapped(words.values, uncut.before, uncut.after), words.word_starts
        field = words.replace(values=ids)
        if depth > 1:
            field = field.replace(axes=words.axes[: depth - 1])
        else:
            # Windows of subwords start at a word, not at an id.
            is_windowed = words.axis.window_margins and not uncut.has_subwords
            field = field.on_axis(Axis(window_margins=(before, after) if is_windowed else ()))
            field = field.with_info(alignment=Alignment(self.name, of_words=False))
            if not starts and (uncut.was_presplit or self.is_aligned):
                positions = ranges(0, words.values.lengths()).astype(np.int32)
                starts = words.alongside(Ragged(positions, words.values.offsets))
        if not starts:
            return field
        starts = starts.replace(values=Ragged(starts.values.values + before, starts.values.offsets))
        return field.replace(word_starts=starts).with_info(wrapping=before + after)

    def review(self, remarks: Remarks) -> None:
        warn_of_mistakes(self.name, remarks)

    def decode(self, ids: Any, how: Decoding) -> Any:
        encoder, (*outer, inner) = self.encoder, (None, *self.tokenizers.splitters)
        if (tokens := encoder.tokens) is None:
            raise ValueError(f"field '{self.name}' is hashed, which cannot be undone")
        if self.field.flat and not self.tokenizers.splits_words:  # eos then ends a word, not a row
            how = how._replace(stop_at_eos=False)

        def sequence(ids: list[int]) -> Any:
            ids = shown_ids(ids, encoder, how, self.wrapping(encoder)[0])
            decoded = [tokens[i] for i in ids]
            text = encoder.decode(ids) if how.join else decoded
            return join_tokens(inner, decoded) if text is None else text

        undone = outer[:0:-1] if how.join and not self.tokenizers.splits_words else ()
        joins = [functools.partial(join_tokens, splitter) for splitter in undone]
        return self.walk_ids(ids, tokens.__getitem__, sequence, joins)


@final
class PlainTextCodec(TextCodec, LocatableCodec["Text"]):
    """A Text with no prompt."""

    def sequences(self, chunk: Chunk, encoder: Encoder, serving: bool) -> UncutText:
        uncut = self.ids(tokens := self.tokenize(chunk, 0), chunk, encoder)
        if isinstance(self.field.max_len, tuple) and not uncut.has_subwords:
            uncut.values = uncut.values.deepened(len(self.field.max_len))
        uncut.values = self.as_deep_as_fitted(uncut.values, chunk)
        uncut.before, uncut.after = self.wrapping(encoder)
        if self.is_located:
            self.refuse_nested(uncut.flat(), chunk.where)
            locator = Locator(self.name, encoder, self.tokenizers, self.normalizer)
            uncut.raw = RawTexts(
                locator, tokens.texts, tokens.strings, uncut.values, uncut.was_presplit, chunk.where
            )
        return uncut

    def places(self, cut: CutChunk) -> Ragged:
        uncut: UncutText = cut.uncut[self.name]
        before, after = [-1] * len(uncut.before), [-1] * len(uncut.after)
        return _wrapped(cut.fields[self.name].values, before, after)


def _wrapped(ids: Ragged, before: Sequence[int], after: Sequence[int]) -> Ragged:
    """``ids`` with the special ones around each innermost sequence."""
    *outer, inner = ids.offsets
    rows = interleaved([before, Ragged(ids.values, (inner,)), after], len(inner) - 1)
    return Ragged(rows.values, (*outer, *rows.offsets))
