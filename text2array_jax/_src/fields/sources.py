"""Finding a field's source in the samples."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from text2array_jax._src.core.checks import suggest
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.nested import is_nested

#: A key or dotted path in each sample, or a function of the sample.
Source: TypeAlias = str | Callable[[Any], Any]


class MissingSource(KeyError):
    """No sample of a chunk has the source."""


def _matching(keys: Iterable[Any], wanted: str) -> Any:
    """The one key that is ``wanted``, but for letter case."""
    found = [key for key in keys if str(key).casefold() == wanted.casefold()]
    if len(found) != 1:
        raise KeyError(wanted)
    return found[0]


def _reach(value: Any, path: str) -> Any:
    """The part of ``value`` at a dotted ``path``. Of a list, an index takes one record, and a
    key takes from each.
    """
    head, _, rest = path.partition(".")
    if isinstance(value, Mapping) or hasattr(value, "keys"):
        if path in value:
            return value[path]
        try:
            return value[_matching(value.keys(), path)]
        except KeyError:
            inner = value[head if head in value else _matching(value.keys(), head)]
    elif not is_nested(value):
        raise KeyError(path)
    elif not head.isdecimal():
        return [_reach(record, path) for record in value]
    else:
        inner = value[int(head)]
    return _reach(inner, rest) if rest else inner


def fetch(chunk: Chunk, source: Source, name: str, *, optional: bool = False) -> Any:
    """The values of ``source`` for the field ``name``. Letter case counts only to break a tie.

    If the source is ``optional``, a sample that lacks it has None.
    """
    if callable(source):
        return _computed(chunk, source, name, optional)
    try:
        return chunk.column(source)
    except KeyError:
        pass
    values, lacking = [], []
    records = chunk.records()
    for position, record in enumerate(records):
        try:
            values.append(_reach(record, source))
        except LookupError:
            lacking.append(position)
            values.append(None)
    if lacking and not optional:
        kind = KeyError if len(lacking) < len(records) else MissingSource
        use = "" if source == name else f", the source of '{name}'"
        raise kind(
            f"some samples have no field '{source}'{use}: {chunk.where(lacking[0])} lacks it; "
            + suggest(source, records[lacking[0]].keys())
        )
    return values


def _computed(chunk: Chunk, function: Callable[[Any], Any], name: str, optional: bool) -> list[Any]:
    """What ``function`` gives for each sample. A KeyError means that one lacks the field."""
    values, lacking = [], []
    for position, record in enumerate(chunk.records()):
        try:
            values.append(function(record))
        except KeyError as error:
            lacking.append((position, error))
            values.append(None)
        except Exception as error:
            error.add_note(f"raised by the source of field '{name}' on {chunk.where(position)}")
            raise
    if lacking and not optional:
        kind = KeyError if len(lacking) < len(values) else MissingSource
        position, cause = lacking[0]
        raise kind(
            f"the source of field '{name}' raised {cause!r} on {chunk.where(position)}: give that "
            "sample the key, or mend the function"
        ) from cause
    return values


def source_name(source: object) -> str:
    """What messages call a source."""
    return str(getattr(source, "__name__", source))
