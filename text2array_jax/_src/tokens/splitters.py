"""Tokenizers that turn a string into a list of strings."""

import contextlib
import functools
import re
import string
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, final

import attrs

from text2array_jax._src.core.checks import check_choice
from text2array_jax._src.core.nested import all_strings, strings
from text2array_jax._src.core.pickling import Savable, stored
from text2array_jax._src.core.ragged import where_value
from text2array_jax._src.core.samples import Array, Where
from text2array_jax._src.tokens.base import IdTokenizer
from text2array_jax._src.tokens.byte_tokens import as_byte_tokens
from text2array_jax._src.tokens.counting import token_tuple
from text2array_jax._src.tokens.lexicon import Lexicon
from text2array_jax._src.tokens.normalizers import Normalizer, steps_of
from text2array_jax._src.tokens.pieces import split_words
from text2array_jax._src.tokens.strings import Split, Strings, split_characters

#: ``"whitespace"``, ``"chars"``, ``"bytes"`` or a callable.
Splitter: TypeAlias = str | Callable[[str], Any]
#: The token of a byte is the character with its number.
_BYTE_TOKENS = tuple(map(chr, range(256)))
_JOINER = "\u200d"


def _characters(value: Any) -> str:
    return "".join(sorted(set("".join(value))))


def _check_keep(tokens: Any) -> tuple[str, ...]:
    kept = token_tuple(tokens)
    if not all(isinstance(token, str) and token.split() == [token] for token in kept):
        raise ValueError(f"keep must list strings without white space (got {tokens!r:.60})")
    return tuple(sorted(kept, key=lambda token: (-len(token), token)))  # the longest match wins


@stored("words", "punctuation separators", later="keep")
@final
@attrs.frozen
class Words(Savable):
    """The ``"words"`` tokenizer: splits at white space, and makes each punctuation mark a token.

    Combining marks stay with the character before them, and a joined emoji is one token.

    A special token that stands in the text, such as WikiText's ``<unk>``, is split too, with a
    warning. ``keep=["<unk>"]`` keeps it whole.

    Args:
        punctuation: The characters to split off. By default, all punctuation and symbols of
            Unicode.
        separators: Characters that part words and are dropped, as white space is.
        keep: Tokens that stay whole though they hold punctuation, such as ``"<user>"``.

    Example:
        >>> t2a.Words()("Don't—stop!")
        ['Don', "'", 't', '—', 'stop', '!']
        >>> t2a.Words("!", separators="-")("Don't half-stop!")
        ["Don't", 'half', 'stop', '!']
    """

    punctuation: str | None = attrs.field(
        default=None, converter=attrs.converters.optional(_characters)
    )
    separators: str = attrs.field(default="", kw_only=True, converter=_characters)
    keep: tuple[str, ...] = attrs.field(default=(), kw_only=True, converter=_check_keep)

    def __call__(self, text: str) -> list[str]:
        return self._splitter_for([text])(text)

    def _splitter_for(self, texts: Sequence[str]) -> Callable[[str], list[str]]:
        """A tokenizer for the characters of ``texts``, as one for all of Unicode is slow."""
        if self.punctuation == "" and not self.separators and not self.keep:
            return str.split
        present = sorted(set("".join([text for text in texts if not text.isascii()])))
        rare = [(c, unicodedata.category(c)[0]) for c in present if not c.isascii()]
        marks = "".join(c for c, kind in rare if kind == "M" or _modifies_emoji(c))
        punctuation = self.punctuation
        if punctuation is None:
            punctuation = string.punctuation + "".join(c for c, kind in rare if kind in "PS")
        return _pattern(punctuation, self.separators, marks, self.keep).findall

    def _is_letter(self, character: str) -> bool:
        if character.isspace() or character in self.separators:
            return False
        if self.punctuation is None:
            return unicodedata.category(character)[0] not in "PS"
        return character not in self.punctuation


_DEFAULT, _WHITESPACE = (Words(),), Words("")


def _modifies_emoji(character: str) -> bool:
    return "\U0001f3fb" <= character <= "\U0001f3ff" or "\U000e0020" <= character <= "\U000e007f"


@functools.lru_cache(256)
def _pattern(punctuation: str, separators: str, marks: str, keep: Sequence[str]) -> re.Pattern[str]:
    letter = rf"[^\s{re.escape(punctuation + separators)}]"
    # A token to keep does not end in the middle of a word.
    kept = [
        re.escape(token) + (f"(?!{letter})" if re.match(letter, token[-1]) else "")
        for token in keep
    ]
    word = "|".join([*kept, f"{letter}+"])
    split_off = "".join(c for c in punctuation if c not in separators and not c.isspace())
    if not split_off:
        return re.compile(word)
    mark = f"[{re.escape(split_off)}]" + (f"[{re.escape(marks)}]*" if marks else "")
    flag = "[\U0001f1e6-\U0001f1ff]{2}"
    return re.compile(f"{word}|{flag}|{mark}(?:{_JOINER}{mark})*")


@final
@attrs.frozen
class Tokenizers:
    """What a ``tokenizer`` option stands for: splitters in turn, then perhaps a source of ids."""

    splitters: tuple[Splitter, ...]
    id_tokenizer: IdTokenizer | None

    @classmethod
    def of(cls, option: Any) -> "Tokenizers":
        """Check and take apart one tokenizer, a tuple of them, or None."""
        steps = steps_of(option)
        for number, step in enumerate(steps, 1):
            if isinstance(step, str) and "/" in step:
                raise ValueError(f"tokenizer={step!r} names a model: pass Subwords({step!r})")
            if isinstance(step, str):
                check_choice("tokenizer", step, ("words", "whitespace", "chars", "bytes"))
            elif not isinstance(step, IdTokenizer) and not callable(step):
                raise TypeError(
                    f"tokenizer must be a name, a callable, Hashed or Subwords (got {step!r:.60}): "
                    "wrap a Hugging Face tokenizer in Subwords()"
                )
            if number < len(steps) and (isinstance(step, IdTokenizer) or step == "bytes"):
                raise ValueError(f"{step!r} must be the last tokenizer (got {option!r})")
        id_tokenizer = steps[-1] if steps and isinstance(steps[-1], IdTokenizer) else None
        splitters = [
            Words() if step == "words" else step for step in steps if step is not id_tokenizer
        ]
        return cls(tuple(splitters), id_tokenizer)

    @property
    def fixed_tokens(self) -> tuple[str, ...] | None:
        """All tokens that there can be, if those are known beforehand."""
        return _BYTE_TOKENS if "bytes" in self.splitters else None

    @functools.cached_property
    def splits_words(self) -> bool:
        """Whether one word may get several ids."""
        return self.id_tokenizer is not None and self.id_tokenizer._splits_words

    @functools.cached_property
    def word_splitters(self) -> int:
        """How many splitters are sure to give words, and not parts of words."""
        return sum(map(_gives_words, self.splitters))

    @property
    def kept_tokens(self) -> list[str]:
        """The tokens that the splitters were told to keep whole."""
        return [token for step in self.splitters if isinstance(step, Words) for token in step.keep]

    def broken_up(self, tokens: Iterable[str]) -> dict[str, list[str]]:
        """The parts of those ``tokens`` that a last :class:`Words` splits, but could keep whole."""
        words = (self.splitters or _DEFAULT)[-1]
        if not isinstance(words, Words):
            return {}
        parts = {token: words(token) for token in tokens if token.split() == [token]}
        return {token: parts[token] for token in parts if len(parts[token]) > 1}

    def for_whole_texts(self) -> "Tokenizers":
        """These tokenizers, for lists whose strings are no words yet."""
        splits = self.splitters or self.splits_words
        return self if splits else Tokenizers(_DEFAULT, self.id_tokenizer)

    def split(
        self,
        texts: list[Any],
        offsets: tuple[Array, ...],
        normalizer: Normalizer,
        lexicon: Lexicon,
        name: str,
        where: Where,
    ) -> tuple[Strings, tuple[Array, ...]]:
        """The tokens of ``texts``, and their offsets. A bare string gives words by default."""
        splitters = list(self.splitters or (() if offsets or self.splits_words else _DEFAULT))
        into_words = bool(splitters) and _gives_words(splitters[0])
        if into_words or normalizer.for_texts:
            texts = strings(texts, offsets, name, where)
            texts = normalizer.apply_to_texts(texts, name, where_value(offsets, where))
        if into_words:
            first, *splitters = splitters
            lexicon = Lexicon() if splitters else lexicon  # they need no words of other chunks
            tokens, level = split_words(normalizer.apply_to_words(texts), _as_words(first), lexicon)
            offsets = (*offsets, level)
        else:
            tokens = _checked(texts, offsets, name, where)
            if normalizer.for_words:
                tokens = tokens.replaced(normalizer.apply_to_words(tokens.distinct))
        for splitter in splitters:
            tokens, level = _split(splitter, tokens, name, where_value(offsets, where))
            offsets = (*offsets, level)
        return tokens, offsets


def _checked(values: list[Any], offsets: Sequence[Array], name: str, where: Where) -> Strings:
    """``values``, which must be strings. It is quicker to check just the distinct ones."""
    with contextlib.suppress(TypeError):  # raised for a value that has no hash
        if all_strings((found := Strings.of(values)).distinct):
            return found
    return Strings.of(list(map(str.__str__, strings(values, offsets, name, where))))


def _gives_words(splitter: Splitter) -> bool:
    return isinstance(splitter, Words) or splitter == "whitespace"


def _as_words(splitter: Splitter) -> Words:
    return splitter if isinstance(splitter, Words) else _WHITESPACE


def _split(splitter: Splitter, tokens: Strings, name: str, where: Where) -> Split:
    """The parts of each of ``tokens``. ``where`` names one of them."""
    texts = tokens.distinct
    if splitter == "bytes":
        texts = list(map(as_byte_tokens, texts))
    if splitter in ("chars", "bytes"):
        return tokens.expanded(split_characters(texts))
    if _gives_words(splitter):
        return tokens.expanded(split_words(texts, _as_words(splitter), Lexicon()))
    # A user's callable sees the repeats too, as it may be random.
    numbered = enumerate(tokens.tolist())
    return Split.of(_call_splitter(splitter, text, name, where, at) for at, text in numbered)


def _call_splitter(splitter: Any, text: str, name: str, where: Where, at: int) -> list[str]:
    """The tokens that a user's ``splitter`` gives for ``text``, which is at ``where(at)``."""
    try:
        result = splitter(text)
        text_or_mapping = isinstance(result, str) or hasattr(result, "keys")
        usable = hasattr(result, "__iter__") and not text_or_mapping
        tokens = list(result) if usable else []
    except Exception as error:
        error.add_note(f"raised by the tokenizer of field '{name}' on {where(at)}")
        raise
    if not usable or not all_strings(tokens):
        raise TypeError(
            f"the tokenizer of field '{name}' must give a list of strings (got {result!r:.60} for "
            f"{where(at)}): for a Hugging Face tokenizer, use Subwords(tokenizer)"
        )
    return tokens


def join_tokens(splitter: Splitter | None, tokens: list[str]) -> str:
    """The text that ``tokens`` stand for, as far as ``splitter`` kept it."""
    if splitter == "bytes":
        return "".join(tokens).encode("latin-1", "replace").decode("utf-8", "replace")
    return "".join(tokens) if splitter == "chars" else " ".join(filter(None, tokens))
