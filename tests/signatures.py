"""The public signatures as plain values, to compare with those of a release."""

import contextlib
import inspect
import io
import re

import attrs

import text2array_jax as t2a
from text2array_jax._src.cli.main import main

#: Methods that programs call through syntax, and that are not on every object.
PROTOCOLS = {"__call__", "__contains__", "__getitem__", "__iter__", "__len__", "__or__"}


def shown(default):
    """A default value in words that are the same in every process."""
    return "a marker" if type(default) is object else repr(default)


def parameters(function):
    """The name, kind and default of each public parameter; None if Python cannot tell."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [
        [own.name, own.kind.name, None if own.default is own.empty else shown(own.default)]
        for own in found
        if own.name != "self" and not own.name.startswith("_")
    ]


def members(kind):
    """The public attributes and methods of a class."""
    names = {name for name in dir(kind) if not name.startswith("_") or name in PROTOCOLS}
    names |= {field.name for field in attrs.fields(kind)} if attrs.has(kind) else set()
    for name in sorted(names):
        member = getattr(kind, name, None)
        by_name = inspect.isfunction(member) or inspect.ismethod(member)
        by_name = by_name and (name not in PROTOCOLS or name == "__call__")
        yield name, parameters(member) if by_name else None


def flags(command):
    """The flags in the help of a command."""
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main([command, "--help"])
    return sorted(set(re.findall(r"--[a-z][a-z-]*[a-z]", text.getvalue().split("\n\n")[0])))


def signatures():
    """Each public name with its parameters, or None if it takes none by name."""
    found = {}
    for name in t2a.__all__:
        value = getattr(t2a, name)
        is_class = inspect.isclass(value) and value.__module__.startswith("text2array_jax")
        found[name] = parameters(value) if is_class or inspect.isfunction(value) else None
        found |= {f"{name}.{member}": own for member, own in members(value)} if is_class else {}
    records = t2a.read(__file__)
    for name in ("__iter__", "fingerprint", "formats", "located", "parts", "paths"):
        if hasattr(records, name):
            found[f"read().{name}"] = parameters(getattr(records, name))
    return found | {f"{c} {flag}": None for c in ("inspect", "prepare") for flag in flags(c)}
