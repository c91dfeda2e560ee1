"""JSON Lines, and JSON documents streamed one record at a time."""

import collections
import json
import re
from typing import Any, final

from text2array_jax._src.readers.files import TextFile, to_line
from text2array_jax._src.readers.options import Option, brief
from text2array_jax._src.readers.records import Format, Numbered, Record, text_opener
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
    problem = f"a record must be a JSON object or string (got {brief(value)})"
    advice = "give its values names, or use {} for one array of records"
    raise text.error(line, problem, advice, Option("format", "json"))


def _invalid(text: TextFile, line: int, error: Exception) -> ValueError:
    problem = "nested too deeply" if isinstance(error, RecursionError) else str(error)
    if isinstance(error, json.JSONDecodeError):
        near = error.doc[max(0, error.pos - 20) : error.pos + 20]
        problem = f"{error.msg.removesuffix(' at')}, near {near!r}"
    advice = "mend it, or set {format} or {skip_rows}"
    return text.error(line, f"not valid JSON ({problem})", advice)


def _parse_lines(text: TextFile) -> Numbered:
    for number, line in text.lines():
        if not line or line.isspace():
            continue
        try:
            value = _DECODER.decode(line.removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            raise _invalid(text, number, error) from None
        yield number, _sample(text, number, value)


def _parse_document(text: TextFile) -> Numbered:
    """An array of records, a single record, or several of either in a row."""
    scanner = _Scanner(text)
    while scanner.peek():
        if not scanner.take("["):
            yield scanner.record()
            continue
        closed = scanner.take("]")
        while not closed:
            yield scanner.record()
            closed = scanner.take("]")
            if not closed and not scanner.take(","):
                found = repr(scanner.peek()) if scanner.peek() else "the end of the file"
                problem = ValueError(f"found {found} where ',' or ']' is due")
                raise _invalid(text, scanner.line, problem)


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

    def record(self) -> tuple[int, Record]:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._window, self._at)
                break
            except json.JSONDecodeError as error:
                line = self.line + self._window.count("\n", self._at, error.pos)
                if error.pos >= len(self._window) - 1 or error.msg.startswith("Unterminated"):
                    self._text.check_size(self.line, self._window[self._at :])
                    if self._extend():
                        continue
                raise _invalid(self._text, line, error) from None
            except (ValueError, RecursionError) as error:
                raise _invalid(self._text, self.line, error) from None
        line = self.line
        self._text.check_size(line, self._window[self._at : end])
        self._move(end)
        return line, _sample(self._text, line, value)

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


_LINES, _DOCUMENT = ("jsonl", "ndjson"), ("json",)
JSONL = Format(
    "jsonl", text_opener(_parse_lines, to_line), _LINES, sniff=is_jsonl, also_under=_DOCUMENT
)
JSON = Format("json", text_opener(_parse_document), _DOCUMENT, sniff=is_json, also_under=_LINES)
