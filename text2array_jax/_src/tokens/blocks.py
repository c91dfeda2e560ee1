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
#: The most characters that a normalizer is taken to compose into one.
_MOST_COMPOSED = 4
#: After a difference, this many equal symbols are an *anchor*: the two are in step again.
_ANCHOR = 12
#: How far into the output to look for those, before the whole rest counts as rewritten.
_REACH = 500
#: A rewritten part with more pairs of symbols to compare than this stays one block.
_MOST_PAIRS = 10**7
#: A word, or one character. Thai, Chinese and the scripts near them in Unicode mark no words.
_WORD = re.compile(r"[^\W\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff]+|.", re.DOTALL)


class Spelling(NamedTuple):
    """How text turns into the symbols of an output."""

    #: The symbols that a few characters give when they stand alone.
    alone: Callable[[str], str]
    #: The symbols of a character that nothing has changed.
    verbatim: Callable[[str], str]
    #: Given a text and where an unknown token starts in it, where that ends.
    unknown_end: Callable[[str, int], int] | None = None
    #: Splits symbols into the units that are compared where the text was rewritten.
    units: Callable[[str], list[str]] = _WORD.findall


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
            size = self._equal_size(at, first)
            explained = self._explained(at + size, first + size)
            if not explained:  # the last symbols may be equal by chance, as in "to" and "take"
                size = max(size - _ANCHOR + 1, 0)
            if size:
                yield at, first, first + size, True
                at, first = at + size, first + size
            end, last = explained or self._next_anchor(at, first)
            if explained:
                yield at, first, last, False
            else:
                yield from self._rewritten(at, end, first, last)
            at, first = end, last
        yield at, first, first, True  # for empty parts at the end

    def _equal_size(self, at: int, first: int) -> int:
        """How many symbols are equal from here on, up to the next unknown token."""
        size = 0
        for step in (64, 8, 1):
            while run := self.output[at + size : at + size + step]:
                is_unknown = self.spelling.unknown_end and UNKNOWN in run
                if is_unknown or not self.expected.startswith(run, first + size):
                    break
                size += len(run)
        return size

    def _explained(self, at: int, first: int) -> tuple[int, int] | None:
        """Where a difference ends in the output and in the expected, if it has a usual cause."""
        if at == len(self.output) or first == len(self.expected):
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
        """Where the nearest anchor ends, in the output and in the expected symbols."""
        ends = len(self.output), len(self.expected)
        # Nearest is the lowest sum of both starts. All of a long text is searched only if need be.
        for limit in (at + first + _REACH, sum(ends)):
            best = None
            for end in range(at, min(at + _REACH, len(self.output) - _ANCHOR + 1)):
                if limit - end <= first:
                    break
                anchor = self.output[end : end + _ANCHOR]
                last = self.expected.find(anchor, first, limit - end - 1 + _ANCHOR)
                if last >= 0:
                    best, limit = (end + _ANCHOR, last + _ANCHOR), end + last
            if best:
                return best
        return ends

    def _rewritten(self, at: int, end: int, first: int, last: int) -> Iterator[Block]:
        """The blocks of a rewritten part. Unless it is huge, what stayed is found in it."""
        if (end - at) * (last - first) > _MOST_PAIRS:
            yield at, first, last, False
            return
        new, old = map(self.spelling.units, (self.output[at:end], self.expected[first:last]))
        for kind, i, j, k, m in difflib.SequenceMatcher(None, new, old).get_opcodes():
            new_size, old_size = len("".join(new[i:j])), len("".join(old[k:m]))
            if new_size:
                yield at, first, first + old_size, kind == "equal"
            at, first = at + new_size, first + old_size
