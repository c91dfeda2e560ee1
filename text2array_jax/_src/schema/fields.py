"""The declarations of fields. They hold options only; a Schema does the work."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import choice, one_of, whole_field
from text2array_jax._src.core.pad import RIGHT, TRUNCATE, PerAxis, given, per_axis_field
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.schema.labels import class_name
from text2array_jax._src.tokens.counting import token_tuple
from text2array_jax._src.tokens.hashed import Hashed
from text2array_jax._src.tokens.splitters import Words
from text2array_jax._src.tokens.subwords import Subwords

_STRING = attrs.validators.optional(attrs.validators.instance_of(str))


def _string(default: str | None = None) -> Any:
    return attrs.field(default=default, validator=_STRING)


def _tokenizer(value: Any) -> Any:
    steps = tuple(value) if isinstance(value, tuple | list) else (value,)
    for at, step in enumerate(() if value is None else steps, 1):
        if isinstance(step, str):
            choice("tokenizer", step, ("words", "whitespace", "chars", "bytes"))
        elif not isinstance(step, Hashed | Subwords) and not callable(step):
            raise TypeError(
                f"tokenizer must be a name, a callable, Hashed or Subwords (got {step!r:.60}): "
                "wrap a Hugging Face tokenizer in Subwords()"
            )
        if at < len(steps) and (isinstance(step, Hashed | Subwords) or step == "bytes"):
            raise ValueError(f"{step!r} must be the last tokenizer (got {value!r})")
    return steps if isinstance(value, list) else value


def _distinct(name: str, values: Iterable[Any], key: Callable[[Any], Any]) -> tuple[Any, ...]:
    if isinstance(values, str | set | frozenset):
        raise TypeError(f"{name} must be a list, in the order of the ids (got {values!r:.60})")
    items = tuple(value.item() if isinstance(value, np.generic) else value for value in values)
    keys = list(map(key, items))
    if not all(isinstance(key, str) for key in keys) or len(set(keys)) < len(keys):
        raise ValueError(f"{name} must be tokens that all differ (got {items!r:.80})")
    return items


def _vocab(tokens: Iterable[str] | None) -> tuple[str, ...] | None:
    return None if tokens is None else _distinct("vocab", tokens, lambda token: token)


def _classes(labels: Iterable[Any] | None) -> tuple[Any, ...] | None:
    return None if labels is None else _distinct("classes", labels, class_name)


@stored("text")
@final
@attrs.frozen(kw_only=True)
class Text:
    """A field of tokens, encoded as int32 ids.

    Args:
        source: The key in each sample; by default the field's name. Dots reach into nested
            records, as in ``"instances.output"`` or ``"instances.0.output"``.
        tokenizer: Turns each string into a list: ``"words"``, ``"whitespace"``, ``"chars"``,
            ``"bytes"``, :class:`Words`, :class:`Hashed`, :class:`Subwords`, a callable, or a
            tuple of these applied in turn. By default ``"words"`` for a string, and none for a
            list of strings.
        lower: Lower-case the text first.
        min_count: Leave rarer tokens out of the vocabulary.
        max_size: The most tokens to keep, not counting special ones.
        pad: The padding token. None leaves it out.
        unk: The unknown token. With None, an unseen token is an error.
        bos: A token to put before the innermost sequence.
        eos: A token to put after it. Truncation keeps both.
        specials: More tokens to reserve ids for.
        share: A Text field whose vocabulary this one shares and adds to.
        max_len: The most entries, ``bos`` and ``eos`` included: an int, or one per axis.
        overflow: For a longer sample: ``"truncate"``, ``"truncate_left"``, ``"skip"`` or
            ``"error"``.
        side: Where padding goes, ``"right"`` or ``"left"``.
        aligned_with: A field whose words this one follows: it has one entry for each, and both
            are cut at the same word.
        vocab: Fixed tokens, in the order of their ids. Special tokens that it lacks follow.
        prompt: One or more sources to put before this one in a single sequence. See
            :class:`AnswerMask`.
        sep: A token to put between those parts, or any text for ``Subwords``. It counts as
            special only if ``specials`` lists it.

    Example:
        >>> samples = [{"text": "To be, or not"}]
        >>> schema = t2a.Schema(text=t2a.Text(lower=True, eos="</s>", max_len=4)).fit(samples)
        >>> schema.decode("text", schema(samples)["text"], skip_specials=False)
        [['to', 'be', ',', '</s>']]
    """

    source: str | None = attrs.field(default=None, validator=_STRING, kw_only=False)
    tokenizer: Any = attrs.field(default=None, converter=_tokenizer)
    lower: bool = attrs.field(default=False, converter=bool)
    min_count: int = whole_field("min_count", 0, default=1)
    max_size: int | None = whole_field("max_size", 0, optional=True, default=None)
    pad: str | None = _string("<pad>")
    unk: str | None = _string("<unk>")
    bos: str | None = _string()
    eos: str | None = _string()
    specials: tuple[str, ...] = attrs.field(default=(), converter=token_tuple)
    share: str | None = _string()
    max_len: PerAxis = per_axis_field("max_len")
    overflow: str = attrs.field(
        default=TRUNCATE, validator=one_of("truncate", "truncate_left", "skip", "error")
    )
    side: str = attrs.field(default=RIGHT, validator=one_of("right", "left"))
    aligned_with: str | None = _string()
    vocab: tuple[str, ...] | None = attrs.field(
        default=None,
        converter=_vocab,
        repr=lambda tokens: "None" if tokens is None else f"<{len(tokens):,} tokens>",
    )
    prompt: tuple[str, ...] = attrs.field(default=(), converter=token_tuple)
    sep: str | None = _string()

    def __attrs_post_init__(self) -> None:
        if self.sep is not None and not self.prompt:
            raise ValueError("sep stands between a prompt and its answer: give prompt too")
        own_ids = self._encoder is not None or "bytes" in self._steps
        if own_ids and self.vocab is not None:
            raise ValueError(f"tokenizer={self.tokenizer!r} brings its own ids: leave vocab out")
        if isinstance(self._encoder, Subwords) and self.unk != "<unk>":
            raise ValueError("Subwords use the model's own unknown token: leave unk out")
        fixed = own_ids or self.vocab is not None
        if (fixed or self.share) and (self.min_count > 1 or self.max_size is not None):
            raise ValueError(
                "min_count and max_size apply to a vocabulary that the field counts itself: "
                + (f"set them on '{self.share}'" if self.share else "leave them out")
            )

    def _arguments(self) -> dict[str, Any]:
        return given(self)

    @property
    def _steps(self) -> tuple[Any, ...]:
        steps = self.tokenizer if isinstance(self.tokenizer, tuple) else (self.tokenizer,)
        return tuple(Words() if step == "words" else step for step in steps if step is not None)

    @property
    def _encoder(self) -> Hashed | Subwords | None:
        return next((step for step in self._steps if isinstance(step, Hashed | Subwords)), None)


@stored("label")
@final
@attrs.frozen(kw_only=True)
class Label:
    """A field of classes, encoded as ids from 0, with no pad or unknown class. It pads with 0.

    ``1`` and ``"1"`` are one class, and spaces around a label do not count.

    Args:
        source: As for :class:`Text`.
        classes: The classes in the order of their ids. By default those seen in ``fit``, sorted,
            as numbers if all are integers.
        aligned_with: As for :class:`Text`.

    Example:
        >>> samples = [{"stars": "10"}, {"stars": "9"}]
        >>> t2a.Schema(stars=t2a.Label()).fit(samples)(samples)["stars"].tolist()
        [1, 0]
    """

    source: str | None = attrs.field(default=None, validator=_STRING, kw_only=False)
    classes: tuple[Any, ...] | None = attrs.field(default=None, converter=_classes)
    aligned_with: str | None = _string()


def _numeric(dtype: Any) -> str:
    found = np.dtype(dtype)
    if found.kind not in "biuf" and found.name != "bfloat16":
        raise ValueError(f"dtype must be a float, integer or bool type (got {dtype!r})")
    return str(found.name)


@stored("number")
@final
@attrs.frozen(kw_only=True)
class Number:
    """A field of numbers, or of strings that spell them. A value that does not fit is an error.

    Args:
        source: As for :class:`Text`.
        dtype: The dtype of the column.
        aligned_with: As for :class:`Text`.
        decimal: The decimal mark, ``"."`` or ``","``. By default it is told from the values,
            those seen in ``fit`` included; ``"1,234"`` with no telling value is an error.

    Example:
        >>> t2a.Schema(score=t2a.Number())([{"score": "2,5"}, {"score": 4}])["score"]
        array([2.5, 4. ], dtype=float32)
    """

    source: str | None = attrs.field(default=None, validator=_STRING, kw_only=False)
    dtype: str = attrs.field(default="float32", converter=_numeric)
    aligned_with: str | None = _string()
    decimal: str | None = attrs.field(
        default=None, validator=attrs.validators.optional(one_of(".", ","))
    )


@stored("answer mask")
@final
@attrs.frozen
class AnswerMask:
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

    of: str = attrs.field(validator=attrs.validators.instance_of(str))


Field: TypeAlias = Text | Label | Number | AnswerMask
