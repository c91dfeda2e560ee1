"""Errors and warnings that name a place in a file and advise an option of ``read``."""

import ast
import string
from typing import NamedTuple, final


class Option(NamedTuple):
    """An option of ``read`` in a message, with the value advised, if any; ``...`` is a list."""

    name: str
    value: object = None
    sign: str = "="  # left out where the option is the subject of the sentence

    def __str__(self) -> str:
        value = "" if self.value is None else "[...]" if self.value is ... else repr(self.value)
        return self.name + self.sign + value


@final
class Message(str):
    """The text of an error or a warning, whose ``parts`` the command can spell again with flags."""

    parts: list[object]


def message(template: str, *values: object) -> Message:
    """Fill each ``{}`` with the next value. ``{names}`` and ``{format:'csv'}`` become Options.

    Paths and whatever was read from a file must come as values, and never in the template.
    """
    parts: list[object] = []
    remaining = iter(values)
    for words, name, advised, _ in string.Formatter().parse(template):
        parts.append(words)
        if name is not None:
            value = ast.literal_eval(advised) if advised else None
            parts.append(Option(name, value) if name else next(remaining))
    text = Message("".join(map(str, parts)))
    text.parts = parts
    return text


def error_at(place: object, problem: str, advice: str, *values: object) -> ValueError:
    """The error "place: problem: advice", where ``advice`` is a template of :func:`message`."""
    return ValueError(message("{}: {}: " + advice, place, problem, *values))


def record_too_large(place: object, limit: int, advice: str = "") -> ValueError:
    """The error for a record over the limit, with any further ``advice``."""
    problem = f"a record is larger than {limit:,} bytes"
    return error_at(place, problem, "raise {max_record_bytes}" + advice)


def must(option: str, rule: str, value: object) -> Message:
    """The message for a ``value`` of an option that breaks a ``rule``."""
    return message("{} must {} (got {})", Option(option, sign=""), rule, repr(value))


def brief(value: object, width: int = 80) -> str:
    """The start of a repr, for a message."""
    shown = repr(value)
    return shown if len(shown) <= width else shown[: width - 3] + "..."
