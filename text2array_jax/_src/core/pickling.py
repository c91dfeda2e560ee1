"""Pickles that name no file of the package, so that its files can move."""

from collections.abc import Callable
from typing import Any, TypeVar

import attrs

C = TypeVar("C", bound=type)
_KINDS: dict[str, type] = {}


def _restore(kind: str, arguments: dict[str, Any]) -> Any:
    return _KINDS[kind](**arguments)


def _publish(*objects: Any) -> None:
    """Make classes and functions pickle under the name of the package."""
    for each in objects:
        if getattr(each, "__module__", "").startswith("text2array_jax."):
            each.__module__ = "text2array_jax"


def stored(kind: str) -> Callable[[C], C]:
    """Pickle a class as ``kind`` and the arguments of its constructor.

    The arguments are its attrs fields, or what its ``_arguments()`` returns. Users' files hold
    both the kind and the argument names, so neither may change.
    """

    def reduce(self: Any) -> tuple[Any, ...]:
        if hasattr(self, "_arguments"):
            return _restore, (kind, self._arguments())
        fields = [field for field in attrs.fields(type(self)) if field.init]
        return _restore, (kind, {field.alias: getattr(self, field.name) for field in fields})

    def register(cls: C) -> C:
        _KINDS[kind] = cls
        cls.__reduce__ = reduce  # type: ignore[method-assign,assignment]
        return cls

    return register
