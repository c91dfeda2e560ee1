"""Matching the output for one text with what its characters gave one by one.

They differ where an unknown token stands for several characters, where a normalizer composes
characters, and where a user's function rewrites the text.
"""

import bisect
import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias, final

import attrs

#: A part of an output: its start, the start and end of the expected symbols that it stands for,
#: and whether it equals those.
Block: TypeAlias = tuple[int, int, int, bool]
#: The symbol for the unknown token of a subword model, whose other symbols are bytes.
UNKNOWN = "\u0100"
#: How many symbols are compared at once.
_STEP = 64
#: The most characters that a normalizer is taken to compose into one.
_MOST_COMPOSED = 4
#: After a difference, this many equal symbols show that the two are in step again.
_ANCHOR = 4
#: How far into the output to look for those, before the whole rest counts as one block.
_REACH = 500
_WORD = re.compile(r"\w+|\W")


class Spelling(NamedTuple):
    """How text turns into the symbols of an output."""

    #: The symbols that a few characters give when they stand alone.
    alone: Callable[[str], str]
    #: The symbols of a character that nothing has changed.
    verbatim: Callable[[str], str]
    #: Given a text and where an unknown token starts in it, where that ends.
    unknown_end: Callable[[str, int], int] | None = None


@final
@attrs.frozen
class Matcher:
    """One text, its ``output``, the ``expected`` symbols, and the character that each is from."""

    text: str
    output: str
    expected: str
    origins: Sequence[int]
    spelling: Spelling

    def blocks(self) -> Iterator[Block]:
        """The output in consecutive blocks."""
        at = first = 0
        while at < len(self.output):
            if size := self._equal_size(at, first):
                end, last = at + size, first + size
                yield at, first, last, True
            elif explained := self._explained(at, first):
                end, last = explained
                yield at, first, last, False
            else:
                end, last = self._next_anchor(at, first)
                yield from self._rewritten(at, end, first, last)
            at, first = end, last
        yield at, first, first, True  # for empty parts at the end

    def _equal_size(self, at: int, first: int) -> int:
        """How many symbols are equal from here on, up to the next unknown token."""
        run = self.output[at : at + _STEP]
        if self.spelling.unknown_end:
            run = run.partition(UNKNOWN)[0]
        if self.expected.startswith(run, first):
            return len(run)
        size = 0
        while self.expected.startswith(run[size], first + size):
            size += 1
        return size

    def _explained(self, at: int, first: int) -> tuple[int, int] | None:
        """Where a difference ends in the output and in the expected, if it has a usual cause."""
        if first == len(self.expected):
            return len(self.output), first
        character, spelling = self.origins[first], self.spelling
        if spelling.unknown_end and self.output[at] == UNKNOWN:
            end = spelling.unknown_end(self.text, character)
            return at + 1, max(self._symbol_of(end), first + 1)
        start = max(at - (first - self._symbol_of(character)), 0)  # of the character's symbols
        for size, symbols in self._other_spellings(character):
            if start + len(symbols) > at and self.output.startswith(symbols, start):
                return start + len(symbols), self._symbol_of(character + size)
        return None

    def _other_spellings(self, character: int) -> Iterator[tuple[int, str]]:
        """What a character may give in context: how many characters take part, and the symbols."""
        yield 1, self.spelling.verbatim(self.text[character])
        yield 1, self.spelling.verbatim(self.text[character].lower())
        for size in range(2, _MOST_COMPOSED + 1):
            group = self.text[character : character + size]
            if len(group) < size or group[-1].isascii():  # which composes with nothing before it
                return
            yield size, self.spelling.alone(group)

    def _symbol_of(self, character: int) -> int:
        """The first expected symbol of this character or a later one."""
        return bisect.bisect_left(self.origins, character)

    def _next_anchor(self, at: int, first: int) -> tuple[int, int]:
        """The nearest places from which the output and the expected symbols are equal again."""
        best = len(self.output), len(self.expected)
        for end in range(at, min(at + _REACH, len(self.output))):
            limit = sum(best) - end  # an anchor that starts here or later is no nearer
            if limit <= first:
                break
            anchor = self.output[end : end + _ANCHOR]
            # A shorter anchor is the end of the output, and so must end the expected symbols too.
            lowest = first if len(anchor) == _ANCHOR else len(self.expected) - len(anchor)
            last = self.expected.find(anchor, max(first, lowest), limit - 1 + len(anchor))
            if last >= 0 and (end, last) != (at, first):
                best = end, last
        return best

    def _rewritten(self, at: int, end: int, first: int, last: int) -> Iterator[Block]:
        """The blocks of a rewritten part. If it is short, words that stayed are found in it."""
        if max(end - at, last - first) > _REACH:
            yield at, first, last, False
            return
        new, old = _WORD.findall(self.output, at, end), _WORD.findall(self.expected, first, last)
        for kind, i, j, k, m in difflib.SequenceMatcher(None, new, old).get_opcodes():
            new_size, old_size = len("".join(new[i:j])), len("".join(old[k:m]))
            if new_size:
                yield at, first, first + old_size, kind == "equal"
            at, first = at + new_size, first + old_size
