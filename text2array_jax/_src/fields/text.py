"""A field of tokens."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import int_field, one_of
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.pad import RIGHT, TRUNCATE, PerAxis, per_axis, per_axis_field
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged, interleaved, where_value
from text2array_jax._src.core.samples import Array, to_python
from text2array_jax._src.data.table import FieldData
from text2array_jax._src.fields.answer_mask import warn_of_unanswered
from text2array_jax._src.fields.base import (
    Codec,
    Context,
    Field,
    Remarks,
    UncutField,
    check_distinct,
    string_option,
)
from text2array_jax._src.fields.decoding import Decoding, shown_ids
from text2array_jax._src.fields.prompt import after_spaces, mark_answers, take_end_spaces
from text2array_jax._src.fields.prompt_template import PromptTemplate
from text2array_jax._src.fields.sources import MissingSource
from text2array_jax._src.fields.text_mistakes import (
    doubled_specials,
    spaced_words,
    split_specials,
    warn_of_mistakes,
)
from text2array_jax._src.tokens.base import Encoder
from text2array_jax._src.tokens.counting import Counts, VocabOptions, token_tuple, total
from text2array_jax._src.tokens.normalizers import Normalizer, check_normalize
from text2array_jax._src.tokens.splitters import Tokenizers, join_tokens
from text2array_jax._src.tokens.store import StringStore
from text2array_jax._src.tokens.stretches import KnownStretches
from text2array_jax._src.tokens.strings import Strings
from text2array_jax._src.tokens.subwords import wrap_tokenizer_objects
from text2array_jax._src.tokens.vocabulary import VocabularyEncoder


def _check_lower(lower: Any) -> bool:
    if callable(lower) or isinstance(lower, str):
        raise TypeError(f"lower must be True or False (got {lower!r:.60})")
    return bool(lower)


def _check_vocab(tokens: Sequence[str] | None) -> tuple[str, ...] | None:
    return check_distinct("vocab", lambda token: token, tokens)


@stored(
    "text",
    "source tokenizer lower min_count max_size pad unk bos eos specials share max_len overflow "
    "side aligned_with vocab prompt sep",
    later="flat template normalize presplit stride",
)
@final
@attrs.frozen(kw_only=True)
class Text(Field):
    """A field of tokens, encoded as int32 ids.

    Args:
        source: The key in each sample; by default the field's name. Dots reach into nested
            records, as in ``"instances.output"`` or ``"instances.0.output"``.
        tokenizer: Turns each string into a list: ``"words"``, ``"whitespace"``, ``"chars"``,
            ``"bytes"``, :class:`Words`, :class:`Hashed`, :class:`Subwords`, a callable, or a
            tuple of these applied in turn. By default ``"words"`` for a string, and none for a
            list of strings.
        presplit: Whether a list of strings is the words of one text, as by default. With False it
            is several texts, each of which is tokenized, so the field has one more axis.
        normalize: Runs on each string first: ``"nfc"``, ``"nfkc"``, ``"digits"`` (each becomes
            0), ``"accents"`` (dropped), a callable, or a tuple of these applied in turn.
        lower: Lower-case the text next.
        min_count: Leave rarer tokens out of the vocabulary.
        max_size: The most tokens to keep, not counting special ones.
        pad: The padding token. None leaves it out.
        unk: The unknown token. With None, an unseen token is an error.
        bos: A token to put before the innermost sequence.
        eos: A token to put after it. Truncation keeps both.
        specials: More tokens to reserve ids for.
        share: A Text field whose vocabulary this one shares and adds to.
        max_len: The most entries, ``bos`` and ``eos`` included: an int, or one per axis.
        overflow: For a longer sample: ``"truncate"``, ``"truncate_left"``, ``"skip"``,
            ``"error"``, or ``"window"``, which makes several rows of it. Each has the special
            tokens, aligned fields follow, and others are repeated. As in :func:`windows`, the
            fields ``window_source`` and ``window_start`` say where a row is from.
        stride: How many words, or else tokens, apart windows begin; fewer where a window holds
            fewer. By default they do not overlap.
        side: Where padding goes, ``"right"`` or ``"left"``.
        aligned_with: A field whose words this one follows: it has one entry for each, and both
            are cut at the same word.
        vocab: Fixed tokens, in the order of their ids. Special tokens that it lacks follow.
        prompt: One or more sources to put before this one in a single sequence. See
            :class:`AnswerMask`.
        template: Instead of ``prompt``, a text such as ``"Q: {question} A:"``, in which each
            name stands for a source. ``{{`` and ``}}`` are braces.
        sep: A token to put between those parts, or any text for ``Subwords``. It counts as
            special only if ``specials`` lists it.
        flat: Lay the characters, or other parts, of the words end to end in batches, instead of
            padding each word. ``max_len``, ``bos`` and ``eos`` stay per word. See
            :meth:`Arrays.pool`.

    Example:
        >>> samples = [{"text": "To be, or not"}]
        >>> schema = t2a.Schema(text=t2a.Text(lower=True, eos="</s>", max_len=4)).fit(samples)
        >>> schema.decode("text", schema(samples)["text"], skip_specials=False)
        [['to', 'be', ',', '</s>']]
    """

    _id_options = (
        *("tokenizer", "normalize", "lower", "min_count", "max_size"),
        *("pad", "unk", "specials", "share", "vocab"),
    )

    source: str | None = string_option(kw_only=False)
    tokenizer: Any = attrs.field(default=None, converter=wrap_tokenizer_objects)
    lower: bool = attrs.field(default=False, converter=_check_lower)
    min_count: int = int_field("min_count", 0, default=1)
    max_size: int | None = int_field("max_size", 0, optional=True, default=None)
    pad: str | None = string_option("<pad>")
    unk: str | None = string_option("<unk>")
    bos: str | None = string_option()
    eos: str | None = string_option()
    specials: tuple[str, ...] = attrs.field(default=(), converter=token_tuple)
    share: str | None = string_option()
    max_len: PerAxis = per_axis_field("max_len")
    overflow: str = attrs.field(
        default=TRUNCATE, validator=one_of("truncate", "truncate_left", "skip", "error", "window")
    )
    side: str = attrs.field(default=RIGHT, validator=one_of("right", "left"))
    aligned_with: str | None = string_option()
    vocab: tuple[str, ...] | None = attrs.field(
        default=None,
        converter=_check_vocab,
        repr=lambda tokens: "None" if tokens is None else f"<{len(tokens):,} tokens>",
    )
    prompt: tuple[str, ...] = attrs.field(default=(), converter=token_tuple)
    template: str | None = string_option()
    sep: str | None = string_option()
    flat: bool = attrs.field(default=False, converter=bool)
    normalize: Any = attrs.field(default=None, converter=check_normalize)
    presplit: bool | None = attrs.field(default=None, converter=attrs.converters.optional(bool))
    stride: int | None = int_field("stride", optional=True, default=None)

    def __attrs_post_init__(self) -> None:
        _check_windows(self)
        if self.template is not None and self.prompt:
            raise ValueError("template and prompt both build the prompt: give only one")
        if not _prompt_parts(self) and self.sep is not None:
            raise ValueError("sep stands between a prompt and its answer: give prompt too")
        tokenizers = Tokenizers.of(self.tokenizer)
        _check_kept(self, tokenizers.kept_tokens)
        own_ids = tokenizers.own_ids or tokenizers.fixed_tokens
        if own_ids and self.vocab is not None:
            raise ValueError(f"tokenizer={self.tokenizer!r} brings its own ids: leave vocab out")
        if tokenizers.own_ids:
            tokenizers.own_ids._check(_vocab_options(self))
        fixed = own_ids or self.vocab is not None
        if (fixed or self.share) and (self.min_count > 1 or self.max_size is not None):
            raise ValueError(
                "min_count and max_size apply to a vocabulary that the field counts itself: "
                + (f"set them on '{self.share}'" if self.share else "leave them out")
            )

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return _TextCodec(self, name, schema)


def _check_kept(text: Text, kept: list[str]) -> None:
    """Refuse a token to keep whole that would be changed before the tokenizer sees it."""
    if text.lower and (upper := [token for token in kept if token != token.lower()]):
        raise ValueError(f"lower=True comes first, so keep {upper[0].lower()!r} in lower case")
    normalized = Normalizer.of(text.normalize, lower=False).apply_to_words(kept)
    for token, changed in zip(kept, normalized, strict=True):
        if token != changed:
            raise ValueError(f"normalize comes first, so keep {changed!r} in place of {token!r}")


def _check_windows(text: Text) -> None:
    if text.overflow != "window":
        if text.stride is not None:
            raise ValueError('stride is the step between windows: set overflow="window" too')
        return
    length = next(iter(text.max_len), None) if isinstance(text.max_len, tuple) else text.max_len
    if length is None:
        raise ValueError('overflow="window" needs a max_len for the first axis, as in max_len=128')
    if (text.stride or 0) > length:
        raise ValueError(f"stride must be at most {length}, or tokens are lost (got {text.stride})")
    if _prompt_parts(text):
        raise ValueError(
            'overflow="window" would part an answer from its prompt: use "truncate" or "skip"'
        )


def _prompt_parts(text: Text) -> tuple[str | PromptTemplate, ...]:
    """What stands before the answer: the sources of ``prompt``, or the checked ``template``."""
    return text.prompt if text.template is None else (PromptTemplate(text.template),)


def _vocab_options(text: Text) -> VocabOptions:
    names = ("min_count", "max_size", "pad", "unk", "bos", "eos", "specials")
    return VocabOptions(**{name: getattr(text, name) for name in names})


class _Tokens(NamedTuple):
    """What the splitters made of a source, whose strings were nested ``nesting`` deep."""

    strings: Strings
    offsets: tuple[Array, ...]
    nesting: int


@final
class _TextCodec(Codec[Text]):
    def __init__(self, field: Text, name: str, schema: Context) -> None:
        super().__init__(field, name, schema)
        self.tokenizers, self.options = Tokenizers.of(field.tokenizer), _vocab_options(field)
        self.normalizer = Normalizer.of(field.normalize, field.lower)
        if field.presplit is False:
            self.tokenizers = self.tokenizers.for_whole_texts()
        self.makes_windows = field.overflow == "window"
        self.prompt, own_source = _prompt_parts(field), self.sources[-1]
        in_prompt = (
            field.prompt if field.template is None else PromptTemplate(field.template).sources
        )
        if field.template is not None and own_source in in_prompt:
            raise ValueError(
                f"field '{name}' has its answer, {{{own_source}}}, in its template: leave it out, "
                "as it follows the template anyway"
            )
        self.sources = (*in_prompt, own_source)
        self.alignable, self.has_answer = not self.prompt, bool(self.prompt)
        self.needs_fit = self.tokenizers.own_ids is None
        self.fixed_tokens = self.tokenizers.fixed_tokens if field.vocab is None else field.vocab

    def link(self) -> None:
        field, owner = self.field, self.chain("share")[-1]
        can_share = owner.needs_fit and self.needs_fit and field.vocab is None
        if not isinstance(owner, _TextCodec) or (field.share and not can_share):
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
        self.vocab_owner = owner.name
        self.counts_samples = self.needs_fit and owner.fixed_tokens is None
        self.likes_counts = self.needs_fit and owner.field.vocab is not None

    @functools.cached_property
    def sharers(self) -> dict[str, Text]:
        """The fields that use the same vocabulary, this one included."""
        codecs = self.schema.codecs.items()
        return {name: own.field for name, own in codecs if own.vocab_owner == self.vocab_owner}

    def count(self, chunk: Chunk, counts: Counts) -> None:
        for source in (*self.prompt, self.sources[-1]):
            tokens = self._tokenize(chunk, source)
            chunk.from_counting[self.name, source] = tokens
            counts.add_strings(tokens.strings, len(tokens.offsets), str(source))

    def fit(self, counts: Mapping[str, Counts]) -> None:
        if self.counts_samples:
            self.remember("depths", counts[self.name].depth)
        if self.tokenizers.splits_words:  # Schemas of release 0.1 lack this, and keep their ids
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
        if self._own_encoder:
            return self._own_encoder
        store = self.schema.vocab[self.name]
        return VocabularyEncoder(self.name, store, self._roles, self.field.sep, self._separators)

    @functools.cached_property
    def _separators(self) -> set[str | None]:
        """The ``sep`` of each field of this vocabulary, unless it was declared special."""
        texts = self.sharers.values()
        return {own.sep for own in texts} - {token for own in texts for token in own.specials}

    @functools.cached_property
    def _roles(self) -> dict[str, str]:
        """The field's special tokens, less those that the vocabulary's owner decides."""
        return {r: t for r, t in self.options.roles().items() if r not in ("pad", "unk")}

    @functools.cached_property
    def _own_encoder(self) -> Encoder | None:
        tokenizer, sep = self.tokenizers.own_ids, self.field.sep
        sep = sep.rstrip() if sep and self.recall("moves_spaces", False) else sep
        return tokenizer._encoder(self.name, self.options, sep) if tokenizer else None

    def _wrapping(self, encoder: Encoder) -> tuple[Sequence[int], Sequence[int]]:
        """The ids before and after the innermost sequence."""
        before, after = encoder.wrapping
        before = before if self.field.bos is None else [encoder.special_ids["bos"]]
        return before, after if self.field.eos is None else [encoder.special_ids["eos"]]

    def _tokenize(self, chunk: Chunk, source: str | PromptTemplate) -> _Tokens:
        if counted := chunk.from_counting.pop((self.name, source), None):
            return counted  # type: ignore[no-any-return]
        if isinstance(source, str):
            leaves, offsets = self.leaves(chunk, source)
        else:
            leaves, offsets = source.fill(chunk, self.name), ()
        texts, where = to_python(leaves), chunk.where
        if self.field.presplit and texts and not offsets and source == self.sources[-1]:
            raise ValueError(
                f"field '{self.name}' has presplit=True, but {where(0)} has one string, not a list "
                "of words: split it, or leave presplit out"
            )
        known = chunk.across_chunks.setdefault(self.name, KnownStretches())
        tokens = self.tokenizers.split(texts, offsets, self.normalizer, known, self.name, where)
        return _Tokens(*tokens, len(offsets))

    def _ids(self, tokens: _Tokens, chunk: Chunk, encoder: Encoder) -> UncutField:
        texts, offsets, nesting = tokens
        was_split = len(offsets) > nesting
        are_words = was_split or (nesting > 0 and self.field.presplit is not False)
        subwords = self.tokenizers.splits_words and are_words
        where = where_value(offsets, chunk.where)
        if self.tokenizers.splits_words:  # repeats may differ: by their place, or by dropout
            firsts = offsets[-1][:-1][np.diff(offsets[-1]) > 0].tolist() if subwords else None
            ids = encoder.encode(texts.tolist(), where, firsts)
        else:
            ids = encoder.encode(texts.distinct, texts.where_first(where), None).take(texts.codes)
        word_axes = max(nesting + self.tokenizers.word_splitters, min(len(offsets), 1))
        values = Ragged(ids.values, (*offsets, *ids.offsets))
        uncut = UncutField(values, subwords, word_axes, memo={"split": subwords or nesting > 0})
        if subwords and not was_split and self.field.presplit is None:
            uncut.remarks = spaced_words(texts, offsets, chunk)
        return uncut

    def _split_specials(self, tokens: _Tokens, chunk: Chunk) -> Remarks:
        was_split = len(tokens.offsets) > tokens.nesting
        specials = self._broken_specials if was_split else {}
        return split_specials(specials, tokens.strings, tokens.offsets, chunk) if specials else {}

    @functools.cached_property
    def _broken_specials(self) -> dict[str, list[str]]:
        """The parts of each special token that would be split if a text held it."""
        encoder, specials = self.encoder, ["<unk>", *self.options.roles().values()]
        if encoder.tokens is not None:  # a shared vocabulary or a model has more
            specials += [encoder.tokens[id_] for id_ in encoder.special_ids.values()]
        return self.tokenizers.broken_up(self.normalizer.apply_to_words(specials))

    def encode(self, chunk: Chunk, serving: bool) -> UncutField:
        field, encoder = self.field, self.encoder
        before, after = self._wrapping(encoder)
        if self.prompt:
            uncut = self._prompted(chunk, encoder, serving)
        else:
            tokens = self._tokenize(chunk, self.sources[-1])
            uncut = self._ids(tokens, chunk, encoder)
            uncut.remarks |= self._split_specials(tokens, chunk)
            if isinstance(field.max_len, tuple) and not uncut.has_subwords:
                uncut.values = uncut.values.deepened(len(field.max_len))
            uncut.values = self.as_deep_as_fitted(uncut.values, chunk)
        depth = uncut.values.depth - uncut.has_subwords
        *outer, inner = per_axis(field.max_len, depth, "max_len", self.name)
        # A kept word needs room for an id, and so does a window.
        least = len(before) + len(after) + (uncut.has_subwords or self.makes_windows)
        if inner is not None and inner < least:
            raise ValueError(
                f"field '{self.name}' needs a max_len of at least {least}, given its special "
                f"tokens (got {inner})"
            )
        specials = len(before) + len(after) * ("no answer" not in uncut.memo)
        uncut.caps, uncut.overflow = (*outer, inner and inner - specials), field.overflow
        uncut.stride, uncut.memo["encoder"] = field.stride, encoder
        if self.tokenizers.splits_words:
            uncut.remarks |= doubled_specials(uncut.flat(), before, after, chunk)
        return uncut

    def _prompted(self, chunk: Chunk, encoder: Encoder, serving: bool) -> UncutField:
        """The prompt and its answer in one sequence. When ``serving``, the answer may be absent."""

        spaces = [""] * len(chunk)  # what ended the part before
        remarks: Remarks = {}

        def part(source: str | PromptTemplate, is_answer: bool = False) -> Ragged:
            nonlocal spaces, encoder
            texts, offsets, nesting = tokens = self._tokenize(chunk, source)
            remarks.update(self._split_specials(tokens, chunk))
            if self.recall("moves_spaces", False):
                moved, sep = after_spaces(spaces, texts.tolist(), offsets), self.field.sep or ""
                if not is_answer:
                    moved, spaces = take_end_spaces(moved, bool(offsets), sep, len(chunk))
                texts = Strings.of(moved)
            column = self._ids(_Tokens(texts, offsets, nesting), chunk, encoder).flat()
            encoder = encoder.continuing()
            if column.depth != 1:
                raise ValueError(
                    f"field '{self.name}' joins a prompt and its answer, so '{source}' must give "
                    f"one sequence per sample, not nested ones ({chunk.where(0)}): pick one record "
                    "of a list with its index, as in 'instances.0.output'"
                )
            return column

        parts = [each for source in self.prompt for each in (part(source), encoder.separator)]
        memo = {"answers": 0, "positions": np.arange(len(chunk)), "place": chunk.place}
        try:
            answer = part(self.sources[-1], is_answer=True)
        except MissingSource:
            if not serving:
                raise
            ids = interleaved(parts, len(chunk))
            return UncutField(ids, remarks=remarks, memo=memo | {"no answer": True})
        ids = interleaved([*parts, answer], len(chunk))
        return UncutField(ids, remarks=remarks, memo=memo | {"answers": answer.lengths()})

    def finish(self, uncut: UncutField, cut: FieldData[Ragged]) -> FieldData[Ragged]:
        encoder, values, words = uncut.memo["encoder"], cut.values, cut.info
        before, after = self._wrapping(encoder)
        after = () if "no answer" in uncut.memo else after  # the model is to go on from here
        info = words.with_ids(encoder.special_ids, encoder.control_ids)
        field = cut.replace(info=info._replace(one_per_word=True, fingerprint=encoder.fingerprint))
        if before or after:
            *outer, inner = values.offsets
            wrapped = interleaved([before, Ragged(values.values, (inner,)), after], len(inner) - 1)
            field = field.replace(values=Ragged(wrapped.values, (*outer, *wrapped.offsets)))
        unlike_words = before or after or self.tokenizers.splits_words  # on its last axis
        if unlike_words and values.depth > 1:
            field = field.with_info(aligned=words.aligned[: values.depth - 1])
        elif unlike_words:
            group = self.name + "#ids" * ("#" in self.name)  # never that of some field's words
            field = field.with_info(one_per_word=False, length_group=group, aligned=(group,))
            if words.window_margins:  # windows of subwords start at a word, not at an id
                margins = () if uncut.has_subwords else (len(before), len(after))
                field = field.with_info(window_margins=margins)
            if uncut.memo.get("split") or self.is_aligned:
                field = field.replace(word_starts=_word_starts(uncut, len(before)))
                field = field.with_info(word_starts=words, wrapping=len(before) + len(after))
        if self.field.flat:
            if len(values) and values.depth < 2 and field.word_starts is None:
                raise ValueError(
                    f"field '{self.name}' is one sequence per sample, so flat=True has nothing to "
                    "join: give it split words, or a tokenizer such as ('words', 'chars')"
                )
            field = field.with_info(flat=True)
        if self.has_answer:
            mark_answers(uncut, field, len(before), len(after))
        return field

    def review(self, remarks: Remarks) -> None:
        warn_of_unanswered(self.name, remarks)
        warn_of_mistakes(self.name, remarks)

    def decode(self, ids: Any, how: Decoding) -> Any:
        encoder, (*outer, inner) = self.encoder, (None, *self.tokenizers.splitters)
        if (tokens := encoder.tokens) is None:
            raise ValueError(f"field '{self.name}' is hashed, which cannot be undone")
        if self.field.flat and not self.tokenizers.splits_words:  # eos then ends a word, not a row
            how = how._replace(stop_at_eos=False)

        def sequence(ids: list[int]) -> Any:
            ids = shown_ids(ids, encoder, how)
            decoded = [tokens[i] for i in ids]
            text = encoder.decode(ids) if how.join else decoded
            return join_tokens(inner, decoded) if text is None else text

        undone = outer[:0:-1] if how.join and not self.tokenizers.splits_words else ()
        joins = [functools.partial(join_tokens, splitter) for splitter in undone]
        return self.walk_ids(ids, tokens.__getitem__, sequence, joins)


def _word_starts(uncut: UncutField, before: int) -> Ragged:
    """Where each word's first id is, in sequences that begin with ``before`` special ids."""
    words, *ids = uncut.values.offsets
    first = ids[0] if uncut.has_subwords else np.arange(words[-1] + 1)
    starts = first[:-1] - first[words[:-1]].repeat(np.diff(words))
    return Ragged((starts + before).astype(np.int32), (words,))
