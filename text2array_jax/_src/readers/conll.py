"""One word a line, with blank lines between sentences: CoNLL-U (Plus) and plain column files."""

import functools
import re
from collections.abc import Sequence
from typing import Any, final

import attrs

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.rows import Numbered
from text2array_jax._src.readers import sniff
from text2array_jax._src.readers.cells import NOT_TOKENS, split_tokens
from text2array_jax._src.readers.files import TextFile, to_paragraph
from text2array_jax._src.readers.options import TEXT_OPTIONS, Option, ReadOptions, brief, message
from text2array_jax._src.readers.records import Format, TextReader

_FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_TAB_COMMENT = re.compile(r"# [^\t]*$")
_SEVERAL_TAGS = (
    "{}: {} columns follow each token, and 'tags' is the last of them: name all {} columns with {} "
    "to choose another"
)


def _columns(rows: str, width: int, delimiter: str) -> list[list[str]] | None:
    """Lines turned into columns, or None if one of them has not ``width`` cells."""
    # Each line end stays as a cell of its own, which shows whether the rows line up.
    marked = rows.replace("\n", f"{delimiter}\n{delimiter}")
    cells = marked.split(delimiter)
    count = (len(marked) - len(rows)) // 2  # each line end gained two characters
    if len(cells) != count * (width + 1) + width or cells[width :: width + 1].count("\n") != count:
        return None
    return [cells[i :: width + 1] for i in range(width)]


class _Numbers(dict[str, int]):
    """The number in a cell. Looking up the usual ones is several times as fast as ``int``."""

    __missing__ = staticmethod(int)


_number = _Numbers({"_": -1, **{str(number): number for number in range(200)}}).__getitem__


def _trimmed(rows: str) -> str:
    return "\n".join(row.rstrip(" \t") for row in rows.split("\n"))


@final
@attrs.frozen
class _ConlluParser:
    """Turns each sentence into a sample with a list for each of ``fields``."""

    fields: tuple[str, ...]

    @functools.cached_property
    def _numeric(self) -> list[tuple[str, int]]:
        return [(name, at) for at, name in enumerate(self.fields) if name in ("id", "head")]

    def parse(self, text: TextFile) -> Numbered:
        # Comments, multiword tokens (1-2) and empty nodes (2.1), each with the line end before it.
        to_id = r"[^\t\n]*\t" * self.fields.index("id") if "id" in self.fields else "(?!)"
        not_words = re.compile(rf"\n(?:#|{to_id}\d+[-.]\d+(?![^\t\n]))[^\n]*")
        for number, paragraph in text.paragraphs():
            if sniff.declared_columns(paragraph) not in ((), self.fields):
                problem = "global.columns differs from the columns of the sentences above"
                raise text.error(number, problem, "split the file here")
            if rows := not_words.sub("", "\n" + paragraph)[1:]:
                columns = self._sentence(rows) or self._sentence(_trimmed(rows))
                if columns is None:
                    lines = enumerate(paragraph.split("\n"), number)
                    words = [(n, line) for n, line in lines if not not_words.match("\n" + line)]
                    raise self._error(text, words)
                yield number, *columns

    def _sentence(self, rows: str) -> list[list[Any]] | None:
        """The columns of some lines of words, or None if they are not sound CoNLL-U."""
        untidy = " \n" in rows or rows[-1] == " "
        columns: list[list[Any]] | None = None if untidy else _columns(rows, len(self.fields), "\t")
        if columns is None:
            return None
        for name, at in self._numeric:
            try:
                columns[at] = list(map(_number, columns[at]))
            except ValueError:
                return None
            if name == "id" and columns[at] != list(range(1, len(columns[at]) + 1)):
                return None
        return columns

    def _error(self, text: TextFile, words: list[tuple[int, str]]) -> ValueError:
        for due, (number, line) in enumerate(words, 1):
            cells = line.rstrip(" \t").split("\t")
            word = dict(zip(self.fields, cells, strict=False))
            if len(cells) != len(self.fields):
                problem = f"{len(cells)} tab-separated cells where {len(self.fields)} are due"
            elif word.get("id", str(due)) != str(due):
                problem = f"id {word['id']!r} where {due} is due (is a blank line missing?)"
            elif not re.fullmatch(r"\d{1,9}|_", word.get("head", "_")):
                problem = f"head {word['head']!r} is not a number"
            else:
                continue
            advice = (
                "mend the line, set {skip_rows} if it is a title, or use {} for other column files"
            )
            problem += f" in {brief(line)}"
            return text.error(number, problem, advice, Option("format", "conll"))
        return text.error(words[0][0], "this sentence is not CoNLL-U", "mend it, or set {format}")


def _open_conllu(path: str, options: ReadOptions) -> TextReader:
    text, head = TextFile.open(path, options)
    fields = sniff.declared_columns(head) or _FIELDS
    if len(set(fields)) < len(fields):
        raise text.error(text.skip + 1, "global.columns names a column twice", "rename one")
    parse = _ConlluParser(fields).parse
    return TextReader(path, options, text, parse, fields, to_paragraph, options.columns)


@final
@attrs.frozen
class TokenParser:
    """Turns each sentence of a column file into a sample with a list for each of ``fields``."""

    delimiter: str  # a space stands for any run of spaces and tabs
    width: int
    fields: tuple[tuple[str, int], ...]
    numbered: bool = False  # whether a token's line starts with its number, so never with "#"

    def parse(self, text: TextFile) -> Numbered:
        irregular = ["-DOCSTART-", "# ", " \n", self.delimiter + "\n", "\n" + self.delimiter]
        irregular += ["  ", "\t"] if self.delimiter == " " else []
        irregular += ["\n#"] if self.numbered else []
        for number, paragraph in text.paragraphs():
            columns: Sequence[Sequence[str]] | None = None
            if not any(map(f"\n{paragraph}\n".__contains__, irregular)):
                columns = _columns(paragraph, self.width, self.delimiter)
            if columns := columns or self._line_by_line(text, number, paragraph):
                yield number, *(list(columns[at]) for _, at in self.fields)

    def _line_by_line(self, text: TextFile, first: int, paragraph: str) -> list[tuple[str, ...]]:
        rows: list[list[str]] = []
        for number, line in enumerate(paragraph.split("\n"), first):
            if self.numbered and line.startswith("#"):
                continue
            cells = split_tokens(line, self.delimiter, self.width)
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
    delimiter, width = sniff.guess_token_columns(head, options)
    numbered = sniff.is_numbered(head, delimiter, width)
    token = 1 if numbered else 0
    fields = (("tokens", token), ("tags", width - 1))[: width - token]
    if options.names:
        fields = tuple((name, i) for i, name in enumerate(options.names))
    elif numbered and width > 3:
        warn(message(_SEVERAL_TAGS, path, width - 2, width, Option("names", ...)))
    parse = TokenParser(delimiter, width, fields, numbered).parse
    return TextReader(
        path, options, text, parse, tuple(dict(fields)), to_paragraph, options.columns
    )


CONLL = Format(
    "conll",
    _open_conll,
    ("conll", "iob", "iob2", "bio"),
    (*TEXT_OPTIONS, "names", "delimiter"),
    sniff=sniff.is_conll,
    also_under=("tsv", "tab"),
    noun="sentence",
)
CONLLU = Format(
    "conllu",
    _open_conllu,
    ("conllu", "conllup", "cupt"),
    sniff=sniff.is_conllu,
    also_under=CONLL.extensions + CONLL.also_under,
    noun="sentence",
    free_form=("deps", "misc"),
)
