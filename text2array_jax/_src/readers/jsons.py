"""JSON Lines, and JSON documents streamed one record at a time."""

import collections
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, final

import attrs

from text2array_jax._src.core.rows import Numbered
from text2array_jax._src.readers.files import TextFile, to_line, utf8_size
from text2array_jax._src.readers.options import TEXT_OPTIONS, brief
from text2array_jax._src.readers.records import Format, Record, text_opener
from text2array_jax._src.readers.sniff import is_json, is_jsonl

_CONTENT = re.compile(r"[^ \t\r\n]")


def _object(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        [(key, _)] = collections.Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} occurs twice in one object")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _sample(text: TextFile, line: int, value: Any) -> Record:
    if isinstance(value, dict):
        return value
    if isinstance(value, str):
        return {"text": value}
    if isinstance(value, list):
        return {"items": value}
    problem = f"a record must be a JSON object, array or string (got {brief(value)})"
    raise text.error(line, problem, "give the value a name, or check {records} and {skip_rows}")


def _descend(
    text: TextFile, line: int, value: Any, keys: Sequence[str], depth: int, above: Record
) -> Numbered:
    """The samples that ``keys[depth:]`` lead to, each with the other keys of the records above."""
    record = _sample(text, line, value)
    if depth == len(keys):
        yield line, above | record
        return
    key, path = keys[depth], ".".join(keys[: depth + 1])
    if not isinstance(record.get(key), list | dict):
        found = f"holds {brief(record[key])}, not records" if key in record else "does not exist"
        problem = f"{path!r} {found}; the keys there are {brief(list(record), 300)}"
        raise text.error(line, problem, "check {records}")
    above = above | {name: inner for name, inner in record.items() if name != key}
    for item in record[key] if isinstance(record[key], list) else [record[key]]:
        yield from _descend(text, line, item, keys, depth + 1, above)


def _invalid(text: TextFile, line: int, error: Exception) -> ValueError:
    problem = "nested too deeply" if isinstance(error, RecursionError) else str(error)
    if isinstance(error, json.JSONDecodeError):
        near = error.doc[max(0, error.pos - 20) : error.pos + 20]
        problem = f"{error.msg.removesuffix(' at')}, near {near!r}"
    advice = "mend it, or set {format} or {skip_rows}"
    return text.error(line, f"not valid JSON ({problem})", advice)


def _keys(text: TextFile) -> list[str]:
    """The keys that lead from a value of the file to its samples."""
    return text.options.records.split(".") if text.options.records else []


def _parse_lines(text: TextFile) -> Numbered:
    keys = _keys(text)
    for number, line in text.lines():
        if not line or line.isspace():
            continue
        try:
            value = _DECODER.decode(line.removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            raise _invalid(text, number, error) from None
        if keys:
            yield from _descend(text, number, value, keys, 0, {})
        else:
            yield number, _sample(text, number, value)


def _parse_document(text: TextFile) -> Numbered:
    """An array of records, a single record, or several of either in a row."""
    keys, scanner = _keys(text), _Scanner(text)
    if keys and scanner.peek() == "{":
        yield from _unwrap(keys, text, scanner)
    while scanner.peek():
        for line, value in scanner.items() if scanner.peek() == "[" else [scanner.value()]:
            yield from _descend(text, line, value, keys, 0, {})


def _unwrap(keys: Sequence[str], text: TextFile, scanner: "_Scanner") -> Numbered:
    """The samples in an object of any size. A first pass finds its keys, which may come last."""
    line, pairs = scanner.line, list(_Scanner(attrs.evolve(text, quiet=True)).members(keys[0]))
    try:
        outer = _object(pairs)
    except ValueError as error:
        raise _invalid(text, line, error) from None
    if not isinstance(outer.get(keys[0]), Iterator):
        yield from _descend(text, line, outer, keys, 0, {})
    above = {key: value for key, value in outer.items() if key != keys[0]}
    for _, items in scanner.members(keys[0]):
        for line, item in items if isinstance(items, Iterator) else ():
            yield from _descend(text, line, item, keys, 1, above)


@final
class _Scanner:
    """A window on a JSON text. It ends after a comma, so never inside a number or an escape."""

    def __init__(self, text: TextFile) -> None:
        self._text = text
        self._blocks = text.blocks(b",")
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
        if self.take(closing):
            return
        yield
        while not self.take(closing):
            self.expect(",", f"',' or {closing!r}")
            yield

    def items(self) -> Iterator[tuple[int, Any]]:
        """The values of an array, each after its line."""
        return (self.value() for _ in self._entries("[", "]"))

    def members(self, streamed: str) -> Iterator[tuple[str, Any]]:
        """The keys and values of an object. An array under ``streamed`` comes as its ``items``."""
        for _ in self._entries("{", "}"):
            if self.peek() != '"':
                self.expect('"', "a key")
            _, key = self.value()
            self.expect(":", "':'")
            if key == streamed and self.peek() == "[":
                items = self.items()
                yield key, items
                collections.deque(items, maxlen=0)  # passes those that the caller left
            else:
                yield key, self.value()[1]

    def value(self) -> tuple[int, Any]:
        """The next value, after its line."""
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._window, self._at)
                break
            except json.JSONDecodeError as error:
                line = self.line + self._window.count("\n", self._at, error.pos)
                if error.pos >= len(self._window) - 1 or error.msg.startswith("Unterminated"):
                    self._check_size(len(self._window))
                    if self._extend():
                        continue
                raise _invalid(self._text, line, error) from None
            except (ValueError, RecursionError) as error:
                raise _invalid(self._text, self.line, error) from None
        line = self.line
        self._check_size(end)
        self._move(end)
        return line, value

    def _check_size(self, end: int) -> None:
        limit = self._text.limit
        if end - self._at > limit // 4 and utf8_size(self._window[self._at : end]) > limit:
            raise self._text.too_large(self.line, ", or set {records} if it holds many")

    def _move(self, to: int) -> None:
        self.line += self._window.count("\n", self._at, to)
        self._at = to

    def _extend(self) -> bool:
        """Double what is left of the window, so that a long record is parsed only a few times."""
        held = [self._window[self._at :]]
        size = len(held[0])
        goal = min(2 * size, self._text.limit)
        for _, block in self._blocks:
            held.append(block)
            size += len(block)
            if size > goal:
                break
        self._window, self._at = "".join(held), 0
        return len(held) > 1


_LINES, _DOCUMENT, _OPTIONS = ("jsonl", "ndjson"), ("json",), (*TEXT_OPTIONS, "records")
JSONL = Format("jsonl", text_opener(_parse_lines, to_line), _LINES, _OPTIONS, is_jsonl, _DOCUMENT)
JSON = Format("json", text_opener(_parse_document), _DOCUMENT, _OPTIONS, is_json, _LINES)
