"""One word a line, with blank lines between sentences: CoNLL-U and plain column files."""

import re
from collections.abc import Sequence
from typing import final

import attrs

from text2array_jax._src.readers.cells import NOT_TOKENS, split_tokens
from text2array_jax._src.readers.files import TextFile, to_paragraph
from text2array_jax._src.readers.options import TEXT_OPTIONS, Option, ReadOptions, brief
from text2array_jax._src.readers.records import Format, Numbered, Record, TextReader, text_opener
from text2array_jax._src.readers.sniff import guess_token_columns, is_conll, is_conllu

_FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")

# Comments, multiword tokens (1-2) and empty nodes (2.1), each with the line end before it.
_NOT_WORDS = re.compile(r"\n(?:#|\d+[-.]\d+\t)[^\n]*")
_TAB_COMMENT = re.compile(r"# [^\t]*$")


def _columns(rows: str, width: int, delimiter: str) -> list[list[str]] | None:
    """Lines turned into columns, or None if one of them has not ``width`` cells."""
    # Each line end stays as a cell of its own, which shows whether the rows line up.
    cells = rows.replace("\n", f"{delimiter}\n{delimiter}").split(delimiter)
    count = rows.count("\n")
    if len(cells) != count * (width + 1) + width or cells[width :: width + 1].count("\n") != count:
        return None
    return [cells[i :: width + 1] for i in range(width)]


def _parse_conllu(text: TextFile) -> Numbered:
    for number, paragraph in text.paragraphs():
        if rows := _NOT_WORDS.sub("", "\n" + paragraph)[1:]:
            sample = _sentence(rows) or _sentence(_trimmed(rows))
            if sample is None:
                raise _conllu_error(text, number, paragraph)
            yield number, sample


def _trimmed(rows: str) -> str:
    return "\n".join(row.rstrip(" \t") for row in rows.split("\n"))


def _sentence(rows: str) -> Record | None:
    """The sample of some lines of words, or None if they are not sound CoNLL-U."""
    columns = None if " \n" in rows or rows[-1] == " " else _columns(rows, len(_FIELDS), "\t")
    if columns is None:
        return None
    sample: Record = dict(zip(_FIELDS, columns, strict=True))
    heads = sample["head"]
    try:
        sample["id"] = list(map(int, sample["id"]))
        sample["head"] = [-1 if head == "_" else int(head) for head in heads]
    except ValueError:
        return None
    return sample if sample["id"] == list(range(1, len(heads) + 1)) else None


def _conllu_error(text: TextFile, first: int, paragraph: str) -> ValueError:
    words = 0
    for number, line in enumerate(paragraph.split("\n"), first):
        if _NOT_WORDS.match("\n" + line):
            continue
        words += 1
        cells = line.rstrip(" \t").split("\t")
        if len(cells) != len(_FIELDS):
            problem = f"{len(cells)} tab-separated cells where CoNLL-U has 10"
        elif cells[0] != str(words):
            problem = f"id {cells[0]!r} where {words} is due (is a blank line missing?)"
        elif not re.fullmatch(r"\d{1,9}|_", cells[6]):
            problem = f"head {cells[6]!r} is not a number"
        else:
            continue
        advice = "mend the line, or use {} for other column files"
        return text.error(number, f"{problem} in {brief(line)}", advice, Option("format", "conll"))
    return text.error(first, "this sentence is not CoNLL-U", "mend it, or set {format}")


@final
@attrs.frozen
class TokenParser:
    """Turns each sentence of a column file into a sample with a list for each of ``fields``."""

    delimiter: str  # a space stands for any run of spaces and tabs
    width: int
    fields: tuple[tuple[str, int], ...]

    def parse(self, text: TextFile) -> Numbered:
        irregular = ["-DOCSTART-", "# ", " \n", self.delimiter + "\n", "\n" + self.delimiter]
        irregular += ["  ", "\t"] if self.delimiter == " " else []
        for number, paragraph in text.paragraphs():
            columns: Sequence[Sequence[str]] | None = None
            if not any(map(f"\n{paragraph}\n".__contains__, irregular)):
                columns = _columns(paragraph, self.width, self.delimiter)
            if columns := columns or self._line_by_line(text, number, paragraph):
                yield number, {name: list(columns[i]) for name, i in self.fields}

    def _line_by_line(self, text: TextFile, first: int, paragraph: str) -> list[tuple[str, ...]]:
        rows: list[list[str]] = []
        for number, line in enumerate(paragraph.split("\n"), first):
            cells = split_tokens(line, self.delimiter)
            fits = len(cells) == self.width
            if NOT_TOKENS.match(line) or (not fits and not rows and _TAB_COMMENT.match(line)):
                continue
            if not fits:
                problem = f"{len(cells)} columns where {self.width} are expected in {brief(line)}"
                advice = "mend the line, or set {delimiter}, {names} or {skip_rows}"
                raise text.error(number, problem, advice)
            rows.append(cells)
        return list(zip(*rows, strict=True))


def _open_conll(path: str, options: ReadOptions) -> TextReader:
    text, head = TextFile.open(path, options)
    delimiter, width = guess_token_columns(head, options)
    named = tuple((name, i) for i, name in enumerate(options.names or ()))
    parser = TokenParser(delimiter, width, named or (("tokens", 0), ("tags", width - 1))[:width])
    return TextReader(path, options, text, parser.parse, to_paragraph, options.columns)


CONLL = Format(
    "conll",
    _open_conll,
    ("conll", "iob", "iob2", "bio"),
    (*TEXT_OPTIONS, "names", "delimiter"),
    sniff=is_conll,
    also_under=("tsv", "tab"),
    noun="sentence",
)
CONLLU = Format(
    "conllu",
    text_opener(_parse_conllu, to_paragraph),
    ("conllu",),
    sniff=is_conllu,
    also_under=CONLL.extensions + CONLL.also_under,
    noun="sentence",
    free_form=("deps", "misc"),
)
