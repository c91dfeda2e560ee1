"""One word a line, with blank lines between sentences: CoNLL-U and plain column files."""

import collections
import re
from collections.abc import Sequence
from typing import final

import attrs

from text2array_jax._src.readers.cuts import Advance, to_group
from text2array_jax._src.readers.options import ReadOptions, brief
from text2array_jax._src.readers.records import Record
from text2array_jax._src.readers.textfile import TextFile
from text2array_jax._src.readers.textrecords import Numbered, Parser

FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")

# Comments, multiword tokens (1-2) and empty nodes (2.1), each with the line end before it.
_NOT_WORDS = re.compile(r"\n(?:#|\d+[-.]\d+\t)[^\n]*")
# In a column file "#" may start a token, so only these forms are taken for comments.
_NOT_TOKENS = re.compile(r"-DOCSTART-|# [^\t=]+ = [^\t]*$")
_TAB_COMMENT = re.compile(r"# [^\t]*$")


def _columns(rows: str, width: int, delimiter: str) -> list[list[str]] | None:
    """Lines turned into columns, or None if one of them has not ``width`` cells."""
    # Each line end stays as a cell of its own, which shows whether the rows line up.
    cells = rows.replace("\n", f"{delimiter}\n{delimiter}").split(delimiter)
    count = rows.count("\n")
    if len(cells) != count * (width + 1) + width or cells[width :: width + 1].count("\n") != count:
        return None
    return [cells[i :: width + 1] for i in range(width)]


@final
@attrs.frozen
class Conllu(Parser):
    def parse(self, text: TextFile) -> Numbered:
        for number, group in text.groups():
            if rows := _NOT_WORDS.sub("", "\n" + group)[1:]:
                sample = _sentence(rows) or _sentence(_trimmed(rows))
                if sample is None:
                    raise _conllu_error(text, number, group)
                yield number, sample

    def advance(self) -> Advance:
        return to_group


def _trimmed(rows: str) -> str:
    return "\n".join(row.rstrip(" \t") for row in rows.split("\n"))


def _sentence(rows: str) -> Record | None:
    columns = None if " \n" in rows or rows[-1] == " " else _columns(rows, len(FIELDS), "\t")
    if columns is None:
        return None
    sample: Record = dict(zip(FIELDS, columns, strict=True))
    heads = sample["head"]
    try:
        sample["id"] = list(map(int, sample["id"]))
        sample["head"] = [-1 if head == "_" else int(head) for head in heads]
    except ValueError:
        return None
    return sample if sample["id"] == list(range(1, len(heads) + 1)) else None


def _conllu_error(text: TextFile, first: int, group: str) -> ValueError:
    words = 0
    for number, line in enumerate(group.split("\n"), first):
        if _NOT_WORDS.match("\n" + line):
            continue
        words += 1
        cells = line.rstrip(" \t").split("\t")
        if len(cells) != len(FIELDS):
            problem = f"{len(cells)} tab-separated cells where CoNLL-U has 10"
        elif cells[0] != str(words):
            problem = f"id {cells[0]!r} where {words} is due (is a blank line missing?)"
        elif not re.fullmatch(r"\d{1,9}|_", cells[6]):
            problem = f"head {cells[6]!r} is not a number"
        else:
            continue
        advice = "mend the line, or use format='conll' for other column files"
        return text.error(number, f"{problem} in {brief(line)}: {advice}")
    return text.error(first, "this sentence is not CoNLL-U: mend it, or set format=")


@final
@attrs.frozen
class Conll(Parser):
    delimiter: str  # a space stands for any run of spaces and tabs
    width: int
    fields: tuple[tuple[str, int], ...]

    @classmethod
    def detect(cls, head: str, options: ReadOptions) -> "Conll":
        lines = token_lines(head)
        tabbed = sum("\t" in line for line in lines) * 2 > len(lines)
        delimiter = options.delimiter or ("\t" if tabbed else " ")
        if options.names:
            width = len(options.names)
            return cls(delimiter, width, tuple(zip(options.names, range(width), strict=True)))
        widths = collections.Counter(len(split_tokens(line, delimiter)) for line in lines)
        width = max(widths, key=widths.__getitem__, default=2)
        return cls(delimiter, width, (("tokens", 0), ("tags", width - 1))[:width])

    def parse(self, text: TextFile) -> Numbered:
        irregular = ["-DOCSTART-", "# ", " \n", self.delimiter + "\n", "\n" + self.delimiter]
        irregular += ["  ", "\t"] if self.delimiter == " " else []
        for number, group in text.groups():
            columns: Sequence[Sequence[str]] | None = None
            if not any(map(f"\n{group}\n".__contains__, irregular)):
                columns = _columns(group, self.width, self.delimiter)
            if columns := columns or self._line_by_line(text, number, group):
                yield number, {name: list(columns[i]) for name, i in self.fields}

    def _line_by_line(self, text: TextFile, first: int, group: str) -> list[tuple[str, ...]]:
        rows: list[list[str]] = []
        for number, line in enumerate(group.split("\n"), first):
            cells = split_tokens(line, self.delimiter)
            fits = len(cells) == self.width
            if _NOT_TOKENS.match(line) or (not fits and not rows and _TAB_COMMENT.match(line)):
                continue
            if not fits:
                raise text.error(
                    number,
                    f"{len(cells)} columns where {self.width} are expected in {brief(line)}: "
                    "mend the line, or set delimiter=, names= or skip_rows=",
                )
            rows.append(cells)
        return list(zip(*rows, strict=True))

    def advance(self) -> Advance:
        return to_group


def split_tokens(line: str, delimiter: str) -> list[str]:
    """The cells of one line of a column file."""
    if delimiter == " ":
        return re.findall(r"[^ \t]+", line)
    return line.rstrip(" \t").split(delimiter)


def token_lines(head: str) -> list[str]:
    """The first lines of a column file that hold a token; those with "#" only if all have it."""
    lines = [line.rstrip() for line in head.split("\n", 1000)[:1000]]
    lines = [line for line in lines if line and not _NOT_TOKENS.match(line)]
    return [line for line in lines if not line.startswith("#")] or lines
