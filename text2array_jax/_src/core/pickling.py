"""Pickles and saved options that name no file or attribute of the package, so those can change."""

import copyreg
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

import attrs

from text2array_jax._src.core.checks import DefaultStr

T = TypeVar("T", bound=Callable[..., Any])
_PACKAGE = "text2array_jax"
_KINDS: dict[str, Callable[..., Any]] = {}


def registered_name(cls: type, name: str) -> str:
    """What files call a class. A user's cannot take the ``name`` of one of the package's."""
    return name if cls.__module__.partition(".")[0] == _PACKAGE else f"user:{name}"


def look_up(registry: Mapping[str, T], name: str) -> T | None:
    """What files call ``name``. Older ones hold a user's class under its bare name."""
    return registry.get(name) or registry.get(f"user:{name}")


def _restore(kind: str, arguments: dict[str, Any]) -> Any:
    if (make := look_up(_KINDS, kind)) is None:
        raise ValueError(f"the pickle needs {kind}: upgrade text2array_jax")
    return make(**arguments)


def restores(kind: str) -> Callable[[T], T]:
    """Make a function give the object that a pickle holds as ``kind`` and keyword arguments."""
    return lambda function: _KINDS.setdefault(kind, function)  # type: ignore[return-value]


def stored(kind: str, keys: str = "", *, later: str = "", **renamed: str) -> Callable[[T], T]:
    """Pickle a class as ``kind`` and the arguments of its constructor.

    ``keys`` lists them, each the name of an attribute, and ``key="attribute"`` gives one that is
    called otherwise. Or the class defines ``_arguments()``. Users' files hold the kind and
    the keys, so neither may change. Options that were added to a class ``later`` are
    written only where they are not the default, so that other files stay as they were.
    """
    names = {key: key for key in keys.split()} | renamed

    def arguments(self: Any) -> dict[str, Any]:
        values = {key: getattr(self, name) for key, name in names.items()}
        for key in later.split():
            if getattr(self, key) != attrs.fields_dict(type(self))[key].default:
                values[key] = getattr(self, key)
        return {key: value for key, value in values.items() if not isinstance(value, DefaultStr)}

    def register(cls: Any) -> Any:
        name = registered_name(cls, kind)
        _KINDS[name] = lambda **given: cls(**{names.get(k, k): v for k, v in given.items()})
        cls._arguments = arguments if names else cls._arguments
        cls.__reduce__ = lambda self: (_restore, (name, self._arguments()))
        return cls

    return register


#: Each :class:`Savable` class by name.
SAVABLE: dict[str, type["Savable"]] = {}


class Savable:
    """A public class that a saved Schema holds as its name and its options."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        SAVABLE[registered_name(cls, cls.__name__)] = cls

    def _arguments(self) -> dict[str, Any]:
        """The options under their stored keys. :func:`stored` writes this method."""
        raise NotImplementedError

    @classmethod
    def _from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        return cls(**arguments)


def _new(name: str, *arguments: Any) -> Any:
    cls = getattr(sys.modules[_PACKAGE], name)
    return cls.__new__(cls, *arguments)


def _by_public_name(instance: Any) -> Any:
    make, arguments, *rest = instance.__reduce_ex__(2)
    if make is not copyreg.__newobj__:  # type: ignore[attr-defined]
        return make, arguments, *rest
    return _new, (type(instance).__name__, *arguments[1:]), *rest


def _publish(*objects: Any) -> None:
    """Make functions, and the instances of classes, pickle under the name of the package.

    A class keeps its own ``__module__``, by which ``inspect`` finds its source.
    """
    for each in objects:
        if inspect.isfunction(each):
            each.__module__ = _PACKAGE
        elif inspect.isclass(each) and each.__module__.startswith(_PACKAGE):
            copyreg.pickle(each, _by_public_name)
