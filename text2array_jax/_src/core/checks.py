"""Checks of arguments and optional packages, with messages that say what was expected."""

import difflib
import functools
import importlib
import operator
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import attrs


class DefaultStr(str):
    """A default value that can be told from the same value passed on purpose."""

    __slots__ = ()


def check_int(name: str, value: Any, least: int | None = 1) -> int:
    """``value`` as an int of at least ``least``."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer (got {value!r})")
    if least is not None and value < least:
        raise ValueError(f"{name} must be at least {least} (got {value!r})")
    return operator.index(value)


def check_optional_int(name: str, value: Any, least: int | None = 1) -> int | None:
    """Like :func:`check_int`, and None stays None."""
    return None if value is None else check_int(name, value, least)


def int_field(name: str, least: int | None = 1, *, optional: bool = False, **options: Any) -> Any:
    """An attrs field that :func:`check_int` checks."""
    check = functools.partial(check_optional_int if optional else check_int, name, least=least)
    return attrs.field(converter=check, **options)


def check_bools(**options: Any) -> None:
    """Refuse a function as one of these boolean ``options``, where it would count as True."""
    for name, value in options.items():
        if callable(value):
            raise TypeError(
                f"{name} must be True or False, and takes no function (got {value!r:.60}): pass "
                "True, or apply the function to the samples first"
            )


def bool_field(**options: Any) -> Any:
    """An attrs field that :func:`check_bools` checks. If None is its default, None stays None."""

    def converted(value: Any, field: Any) -> bool | None:
        check_bools(**{field.name: value})
        return None if value is None and field.default is None else bool(value)

    return attrs.field(converter=attrs.Converter(converted, takes_field=True), **options)


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    """Refuse a ``value`` that is not among ``choices``."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))} (got {value!r})")


def one_of(*choices: str) -> Callable[[Any, Any, Any], None]:
    """:func:`check_choice` as an attrs validator."""
    return lambda _, attribute, value: check_choice(attribute.name, value, choices)


def require(module: str, extra: str) -> Any:
    """Import ``module``, or raise an error that names the extra which installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs the package {module.partition('.')[0]!r}: install text2array_jax with "
            f"its '{extra}' extra, as in: pip install '.[{extra}]'"
        ) from error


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
