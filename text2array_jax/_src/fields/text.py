"""A field of tokens."""

from collections.abc import Sequence
from typing import Any, final

import attrs

from text2array_jax._src.core.checks import bool_field, int_field, one_of
from text2array_jax._src.core.pad import RIGHT, TRUNCATE, PerAxis, per_axis_field
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.fields.base import Codec, Context, Field
from text2array_jax._src.fields.options import (
    READS_SAMPLES,
    check_distinct,
    source_option,
    string_option,
)
from text2array_jax._src.fields.prompt import PromptCodec
from text2array_jax._src.fields.prompt_template import PromptTemplate
from text2array_jax._src.fields.sources import Source
from text2array_jax._src.fields.text_codec import PlainTextCodec
from text2array_jax._src.tokens.counting import VocabOptions, token_tuple
from text2array_jax._src.tokens.normalizers import Normalizer, check_normalize
from text2array_jax._src.tokens.splitters import Tokenizers
from text2array_jax._src.tokens.subwords import wrap_tokenizer_objects


def _check_prompt(prompt: Any) -> tuple[Source, ...]:
    return (prompt,) if callable(prompt) else token_tuple(prompt)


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
    later="flat template normalize presplit stride overlap",
)
@final
@attrs.frozen(kw_only=True)
class Text(Field):
    """A field of tokens, encoded as int32 ids.

    Args:
        source: The key in each sample; by default the field's name. Dots reach into nested
            records, as in ``"instances.output"`` or ``"instances.0.output"``. Or a function of
            the sample, where a ``KeyError`` means that the sample lacks the field.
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
        overlap: Instead of ``stride``, how many words, or else tokens, a window shares with the
            one before it. Each begins at least one later.
        side: Where padding goes, ``"right"`` or ``"left"``.
        aligned_with: A field whose words this one follows: it has one entry for each, and both
            are cut at the same word.
        vocab: Fixed tokens in the order of their ids, or a dict from each to its id. Special
            tokens that it lacks follow.
        prompt: One or more sources to put before this one in a single sequence. See
            :class:`AnswerMask`.
        template: Instead of ``prompt``, a text such as ``"Q: {question} A:"``, in which each
            name stands for a source. ``{{`` and ``}}`` are braces.
        sep: A token to put between those parts, or any text for ``Subwords``. It counts as
            special only if ``specials`` lists it.
        flat: Lay the characters, or other parts, of the words end to end in batches, instead of
            padding each word. ``max_len``, ``bos`` and ``eos`` stay per word. See
            :meth:`Arrays.pool`.

    Notes:
        - If no key matches a source exactly, letter case is ignored.
        - Special tokens get the first ids, and the rest follow by count, with ties in the order
          first seen. ``"bytes"`` has all 256 ids, after the special ones.
        - Built-in normalizers and tokenizers run once for each distinct word. A callable of yours
          is called for every string, so it may be random, but it is slower. It is saved by name:
          pass it back with ``Schema.load(path, tokenizers={"name": function})``.
        - Aligned fields are padded on one side. They are aligned on every axis that both have, down
          to the words: sentences and their words, but not a word's characters.
        - ``stride`` is not that of transformers, which is ``overlap`` here.
        - A gap in ``template`` holds a plain or dotted name. Its value is a string or a number, and
          is never read as a template.
        - A prompt and its answer are tokenized apart, with only ``sep`` between them, so a prompt
          has the same ids with and without its answer. With :class:`Subwords`, white space that
          ends the prompt or ``sep`` goes to the answer, as in the joined text.
        - With ``flat``, the *words* are the innermost lists, at any depth.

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

    source: Source | None = source_option()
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
    prompt: tuple[Source, ...] = attrs.field(
        default=(), converter=_check_prompt, metadata=READS_SAMPLES
    )
    template: str | None = string_option()
    sep: str | None = string_option()
    flat: bool = bool_field(default=False)
    normalize: Any = attrs.field(default=None, converter=check_normalize)
    presplit: bool | None = bool_field(default=None)
    stride: int | None = int_field("stride", optional=True, default=None)
    overlap: int | None = int_field("overlap", 0, optional=True, default=None)

    def __attrs_post_init__(self) -> None:
        _check_windows(self)
        if self.template is not None and self.prompt:
            raise ValueError("template and prompt both build the prompt: give only one")
        if not self._prompt_parts() and self.sep is not None:
            raise ValueError("sep stands between a prompt and its answer: give prompt too")
        tokenizers = Tokenizers.of(self.tokenizer)
        _check_kept(self, tokenizers.kept_tokens)
        id_tokenizer = tokenizers.id_tokenizer or tokenizers.fixed_tokens
        if id_tokenizer and self.vocab is not None:
            raise ValueError(f"tokenizer={self.tokenizer!r} brings its own ids: leave vocab out")
        if tokenizers.id_tokenizer:
            tokenizers.id_tokenizer._check(self._vocab_options())
        fixed = id_tokenizer or self.vocab is not None
        if (fixed or self.share) and (self.min_count > 1 or self.max_size is not None):
            raise ValueError(
                "min_count and max_size apply to a vocabulary that the field counts itself: "
                + (f"set them on '{self.share}'" if self.share else "leave them out")
            )

    def _codec(self, name: str, schema: Context) -> Codec[Any]:
        return (PromptCodec if self._prompt_parts() else PlainTextCodec)(self, name, schema)

    def _prompt_parts(self) -> tuple[Source | PromptTemplate, ...]:
        """What stands before the answer: the sources of ``prompt``, or the checked ``template``."""
        return self.prompt if self.template is None else (PromptTemplate(self.template),)

    def _vocab_options(self) -> VocabOptions:
        names = ("min_count", "max_size", "pad", "unk", "bos", "eos", "specials")
        return VocabOptions(**{name: getattr(self, name) for name in names})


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
        if text.overlap is not None:
            raise ValueError('overlap is what windows share: set overflow="window" too')
        return
    if text.stride is not None and text.overlap is not None:
        raise ValueError("stride and overlap both say where windows begin: give only one")
    length = next(iter(text.max_len), None) if isinstance(text.max_len, tuple) else text.max_len
    if length is None:
        raise ValueError('overflow="window" needs a max_len for the first axis, as in max_len=128')
    if (text.stride or 0) > length:
        raise ValueError(f"stride must be at most {length}, or tokens are lost (got {text.stride})")
    if text._prompt_parts():
        raise ValueError(
            'overflow="window" would part an answer from its prompt: use "truncate" or "skip"'
        )
