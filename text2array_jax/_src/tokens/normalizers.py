"""What is done to a string before it is split."""

import contextlib
import functools
import re
import unicodedata
from collections.abc import Callable
from typing import Any, final

import attrs

from text2array_jax._src.core.checks import check_choice
from text2array_jax._src.core.samples import Where

#: Unicode's blocks of diacritics. The vowel signs of Indic scripts, and the like, are not in them.
_ACCENTS = re.compile("[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\ufe20-\ufe2f]")


def _without_accents(text: str) -> str:
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text)))


_NAMED: dict[str, Callable[[str], str]] = {
    "nfc": functools.partial(unicodedata.normalize, "NFC"),
    "nfkc": functools.partial(unicodedata.normalize, "NFKC"),
    "digits": functools.partial(re.compile(r"\d").sub, "0"),
    "accents": _without_accents,
}


def check_normalize(option: Any) -> Any:
    """The ``normalize`` option of a Text: None, one step, or a tuple of steps."""
    option = tuple(option) if isinstance(option, list) else option
    for step in steps_of(option):
        if not callable(step):
            check_choice("normalize, unless a callable,", step, tuple(_NAMED))
    return option


def steps_of(option: Any) -> tuple[Any, ...]:
    """An option that is None, one step or a tuple of them, as a tuple."""
    return () if option is None else option if isinstance(option, tuple) else (option,)


@final
@attrs.frozen
class Normalizer:
    """The options ``normalize`` and ``lower``, in two stages.

    A user's callable must see each whole text. The named steps after the last callable give the
    same when they see each distinct word alone, which is far less work.
    """

    for_texts: tuple[Any, ...]
    for_words: tuple[Callable[[str], str], ...]

    @classmethod
    def of(cls, option: Any, lower: bool) -> "Normalizer":
        """The steps of ``option``, and then perhaps lower-casing."""
        steps = steps_of(option)
        cut = max((number for number, step in enumerate(steps, 1) if callable(step)), default=0)
        return cls(steps[:cut], (*map(_NAMED.__getitem__, steps[cut:]), *[str.lower] * lower))

    def apply_to_texts(self, texts: list[str], name: str, where: Where) -> list[str]:
        """The ``texts`` of the field ``name``, after the steps up to the last callable."""
        for step in self.for_texts:
            if isinstance(step, str):
                texts = list(map(_NAMED[step], texts))
            else:
                texts = [_call(step, text, name, where, at) for at, text in enumerate(texts)]
        return texts

    def apply_to_words(self, strings: list[str]) -> list[str]:
        """Texts, or the words of texts, after the other steps."""
        for step in self.for_words:
            strings = list(map(step, strings))
        return strings

    def apply_to_fragment(self, fragment: str) -> str:
        """What all steps are likely to make of a few characters within a text."""
        # A user's step was written for whole texts. It may fail on these, or drop a space or an
        # "a" that it would keep beside other characters.
        with contextlib.suppress(Exception):
            [changed] = self.apply_to_texts([fragment], "", str)
            if changed or not (fragment.isspace() or fragment.isalnum()):
                fragment = changed
        return self.apply_to_words([fragment])[0]


def _call(step: Callable[[str], Any], text: str, name: str, where: Where, at: int) -> str:
    try:
        result = step(text)
    except Exception as error:
        error.add_note(f"raised by normalize of field '{name}' on {where(at)}")
        raise
    if not isinstance(result, str):
        raise TypeError(
            f"normalize of field '{name}' must give a string (got {result!r:.60} for {where(at)})"
        )
    return result
