"""JSON Lines, and JSON documents streamed one record at a time."""

import collections
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias, final

from text2array_jax._src.core.messages import brief
from text2array_jax._src.core.rows import Numbered
from text2array_jax._src.readers.files import Advance, TextFile, to_line, utf8_size
from text2array_jax._src.readers.records import Format, Open, Record, text_opener
from text2array_jax._src.readers.sniff.formats import is_json, is_jsonl

#: JSON values, each after the number of its first line.
_Values: TypeAlias = Iterator[tuple[int, Any]]
_CONTENT = re.compile(r"[^ \t\r\n]")


def _object(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        [(key, _)] = collections.Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} occurs twice in one object")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _samples(
    text: TextFile, line: int, value: Any, keys: list[str], depth: int
) -> Iterable[Record]:
    """The samples that ``keys[depth:]`` lead to, each with the other keys of the records above."""
    if isinstance(value, (str, list)):
        value = {"text" if isinstance(value, str) else "items": value}
    elif not isinstance(value, dict):
        problem = f"a record must be a JSON object, array or string (got {brief(value)})"
        raise text.error(line, problem, "give the value a name, or check {records} and {skip_rows}")
    if depth == len(keys):
        return [value]
    key, path = keys[depth], ".".join(keys[: depth + 1])
    if not isinstance(value.get(key), list | dict):
        found = f"holds {brief(value[key])}, not records" if key in value else "does not exist"
        problem = f"{path!r} {found}; the keys there are {brief(list(value), 300)}"
        raise text.error(line, problem, "check {records}")
    items = value[key] if isinstance(value[key], list) else [value[key]]
    above = {name: inner for name, inner in value.items() if name != key}
    below = (sample for item in items for sample in _samples(text, line, item, keys, depth + 1))
    return (above | sample for sample in below)


def _invalid(text: TextFile, line: int, error: Exception) -> ValueError:
    problem = "nested too deeply" if isinstance(error, RecursionError) else str(error)
    if isinstance(error, json.JSONDecodeError):
        near = error.doc[max(0, error.pos - 20) : error.pos + 20]
        problem = f"{error.msg.removesuffix(' at')}, near {near!r}"
    advice = "mend it, or set {format} or {skip_rows}"
    return text.error(line, f"not valid JSON ({problem})", advice)


def _opener(values: Callable[[TextFile], _Values], advance: Advance | None = None) -> Open:
    def parse(text: TextFile) -> Numbered:
        keys = text.options.records.split(".") if text.options.records else []
        for line, value in values(text):
            for sample in _samples(text, line, value, keys, 0):
                yield line, sample

    return text_opener(parse, advance)


def _line_values(text: TextFile) -> _Values:
    for number, line in text.lines():
        try:
            if line and not line.isspace():
                yield number, _DECODER.decode(line.removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            raise _invalid(text, number, error) from None


def _document_values(text: TextFile) -> _Values:
    """The items of an array, a single record, or several of either in a row."""
    scanner = _Scanner(text)
    if text.options.records and scanner.peek() == "{":
        # The object may be of any size, so it comes once for each item of its list of records.
        # A first pass finds its other keys, which may follow that list.
        streamed = text.options.records.split(".")[0]
        pairs = [(key, value) for key, value in _Scanner(text).members(streamed) if key is not None]
        try:
            outer = _object(pairs)
        except ValueError as error:
            raise _invalid(text, scanner.line, error) from None
        yield scanner.line, outer
        items = (item for key, item in scanner.members(streamed) if key is None)
        yield from ((line, outer | {streamed: [value]}) for line, value in items)
    while scanner.peek():
        yield from scanner.items() if scanner.peek() == "[" else [scanner.value()]


@final
class _Scanner:
    """A window on a JSON text. It ends after a comma, so never inside a number or an escape."""

    def __init__(self, text: TextFile) -> None:
        self._text = text
        self._blocks = text.blocks(",")
        self._window = ""
        self._at = 0
        self.line = text.skip + 1

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while not (match := _CONTENT.search(self._window, self._at)):
            self._move(len(self._window))
            if not self._extend():
                return ""
        self._move(match.start())
        return match.group()

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def expect(self, character: str, due: str) -> None:
        if not self.take(character):
            found = repr(self.peek()) if self.peek() else "the end of the file"
            raise _invalid(self._text, self.line, ValueError(f"found {found} where {due} is due"))

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        """Stop before each entry of an array or an object."""
        self.take(opening)
        more = not self.take(closing)
        while more:
            yield
            if more := not self.take(closing):
                self.expect(",", f"',' or {closing!r}")

    def items(self) -> _Values:
        """The values of an array."""
        return (self.value() for _ in self._entries("[", "]"))

    def members(self, streamed: str) -> Iterator[tuple[str | None, Any]]:
        """An object's pairs. An array under ``streamed`` comes empty, then each item under None."""
        for _ in self._entries("{", "}"):
            if self.peek() != '"':
                self.expect('"', "a key")
            _, key = self.value()
            self.expect(":", "':'")
            if key == streamed and self.peek() == "[":
                yield key, []
                yield from ((None, item) for item in self.items())
            else:
                yield key, self.value()[1]

    def value(self) -> tuple[int, Any]:
        """The next value, after its line."""
        self.peek()
        line = self.line
        while True:
            try:
                value, end = _DECODER.raw_decode(self._window, self._at)
            except json.JSONDecodeError as error:
                bad_line = line + self._window.count("\n", self._at, error.pos)
                cut_off = error.pos >= len(self._window) - 1 or error.msg.startswith("Unterminated")
                if not (cut_off and self._extend()):
                    raise _invalid(self._text, bad_line, error) from None
            except (ValueError, RecursionError) as error:
                raise _invalid(self._text, line, error) from None
            else:
                self._check_size(end)
                self._move(end)
                return line, value

    def _check_size(self, end: int) -> None:
        size = utf8_size(self._window[self._at : end])
        self._text.check_size(self.line, size, ", or set {records} if it holds many")

    def _move(self, to: int) -> None:
        self.line += self._window.count("\n", self._at, to)
        self._at = to

    def _extend(self) -> bool:
        """Double what is left of the window, so that a long record is parsed only a few times."""
        self._check_size(len(self._window))
        held = [self._window[self._at :]]
        size = len(held[0])
        goal = min(2 * size, self._text.options.max_record_bytes)
        for _, block in self._blocks:
            held.append(block)
            size += len(block)
            if size > goal:
                break
        self._window, self._at = "".join(held), 0
        return len(held) > 1


_LINES, _DOCUMENT = ("jsonl", "ndjson"), ("json",)
FORMATS = (
    Format("jsonl", _opener(_line_values, to_line), _LINES, ("records",), is_jsonl, _DOCUMENT),
    Format("json", _opener(_document_values), _DOCUMENT, ("records",), is_json, _LINES),
)
