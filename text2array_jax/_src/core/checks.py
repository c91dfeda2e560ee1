"""Checks of arguments, with messages that say what was expected."""

import difflib
import functools
import operator
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import attrs


class DefaultStr(str):
    """A default value that can be told from the same value passed on purpose."""

    __slots__ = ()


def whole(name: str, value: Any, least: int | None = 1) -> int:
    """``value`` as an int of at least ``least``."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer (got {value!r})")
    if least is not None and value < least:
        raise ValueError(f"{name} must be at least {least} (got {value!r})")
    return operator.index(value)


def optional_whole(name: str, value: Any, least: int | None = 1) -> int | None:
    """Like :func:`whole`, and None stays None."""
    return None if value is None else whole(name, value, least)


def whole_field(name: str, least: int | None = 1, *, optional: bool = False, **options: Any) -> Any:
    """An attrs field that :func:`whole` checks."""
    check = functools.partial(optional_whole if optional else whole, name, least=least)
    return attrs.field(converter=check, **options)


def choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    """Refuse a ``value`` that is not among ``choices``."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))} (got {value!r})")


def one_of(*choices: str) -> Callable[[Any, Any, Any], None]:
    """:func:`choice` as an attrs validator."""
    return lambda _, attribute, value: choice(attribute.name, value, choices)


def warn(message: str) -> None:
    """Warn at the line of the user's code that led here."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("text2array_jax."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def suggest(name: object, known: Iterable[object]) -> str:
    """Words that point from a wrong ``name`` to the nearest ``known`` one, or list them."""
    names = [str(other) for other in known]
    close = difflib.get_close_matches(str(name), names, n=1, cutoff=0.5)
    return f"did you mean {close[0]!r}?" if close else f"choose from {names[:20]}"
