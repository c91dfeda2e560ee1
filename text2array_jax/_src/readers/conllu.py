"""CoNLL-U, and CoNLL-U Plus, whose first line names its columns."""

import functools
import re
from typing import Any, final

from text2array_jax._src.core.messages import brief
from text2array_jax._src.readers import conll
from text2array_jax._src.readers.cells import token_columns
from text2array_jax._src.readers.files import TextFile
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.records import Format, Reader
from text2array_jax._src.readers.sentences import Layout, sentence_reader
from text2array_jax._src.readers.sniff.token_columns import declared_columns, is_conllu

_FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_NUMERIC = {"id", "head"}


@final
class ConlluLayout(Layout):
    """The standard columns, or those that the file declares."""

    delimiter = "\t"

    def __init__(self, text: TextFile) -> None:
        self._declared = declared_columns(text.head)
        self._names = names = self._declared or _FIELDS
        self.fields = {name: at for at, name in enumerate(names)}
        if len(self.fields) < len(names):
            raise text.error(text.skip + 1, "global.columns names a column twice", "rename one")
        # Comments, multiword tokens (1-2) and empty nodes (2.1), each with the line end before it.
        to_id = r"[^\t\n]*\t" * names.index("id") if "id" in names else "(?!)"
        self._not_words = re.compile(rf"\n(?:#|{to_id}\d+[-.]\d+(?![^\t\n]))[^\n]*")

    def columns(self, text: TextFile, first: int, paragraph: str) -> list[list[Any]]:
        if declared_columns(paragraph) not in ((), self._names):
            problem = "global.columns differs from the columns of the sentences above"
            raise text.error(first, problem, "split the file here")
        words = self._not_words.sub("", "\n" + paragraph)[1:]
        if words and (columns := _tidy_sentence(words, self._names)):
            return columns
        lines = enumerate(self.word_lines(first, paragraph), 1)
        rows = [_word(text, number, line, self._names, due) for due, (number, line) in lines]
        return list(map(list, zip(*rows, strict=True)))

    def word_lines(self, first: int, paragraph: str) -> list[tuple[int, str]]:
        lines = enumerate(paragraph.split("\n"), first)
        return [(number, line) for number, line in lines if not self._not_words.match("\n" + line)]

    def cells(self, line: str) -> list[str]:
        return _cells(line)

    def cell(self, field: str, value: str) -> str:
        if field not in _NUMERIC:
            return value
        if _number(value) is None:
            raise ValueError("is not a whole number")
        return "_" if value == "-1" else value

    def widened(self, line: str, added: list[str]) -> str:
        if declared_columns(line):
            return self._declaration(added)
        if line.startswith("#") or not line.strip():
            return line
        return "\t".join(_cells(line) + ["_"] * len(added))

    def new_first_line(self, added: list[str]) -> str | None:
        return None if self._declared else self._declaration(added)

    def _declaration(self, added: list[str]) -> str:
        return "# global.columns = " + " ".join([*self._names, *added]).upper()


def _cells(line: str) -> list[str]:
    return line.rstrip(" \t").split("\t")


@functools.lru_cache(1024)  # several times as fast as ``int``
def _number(cell: str) -> int | None:
    try:
        return -1 if cell == "_" else int(cell)
    except ValueError:
        return None


def _tidy_sentence(words: str, fields: tuple[str, ...]) -> list[list[Any]] | None:
    """The columns of some lines of words, or None if ``_word`` must look at each."""
    if " \n" in words + "\n" or not (columns := token_columns(words, len(fields), "\t")):
        return None
    named = dict(zip(fields, columns, strict=True))
    named |= {name: list(map(_number, named[name])) for name in _NUMERIC if name in named}
    ids = named.get("id", [])
    sound = ids == list(range(1, len(ids) + 1)) and None not in named.get("head", [])
    return list(named.values()) if sound else None


def _word(text: TextFile, number: int, line: str, fields: tuple[str, ...], due: int) -> list[Any]:
    """The values in a line whose id must be ``due``."""
    cells = _cells(line)
    word = dict(zip(fields, cells, strict=False))
    if len(cells) != len(fields):
        problem = f"{len(cells)} tab-separated cells where {len(fields)} are due"
    elif "id" in word and _number(word["id"]) != due:
        problem = f"id {word['id']!r} where {due} is due (is a blank line missing?)"
    elif "head" in word and _number(word["head"]) is None:
        problem = f"head {word['head']!r} is not a number"
    else:
        return [_number(cell) if name in _NUMERIC else cell for name, cell in word.items()]
    advice = "mend the line, set {skip_rows} for a title, or use {format:'conll'} for other columns"
    raise text.error(number, f"{problem} in {brief(line)}", advice)


def _open(path: str, options: ReadOptions) -> Reader:
    text = TextFile.open(path, options)
    return sentence_reader(text, ConlluLayout(text))


FORMATS = (
    Format(
        "conllu",
        _open,
        ("conllu", "conllup", "cupt"),
        ("comments", "documents"),
        sniff=is_conllu,
        also_under=conll.EXTENSIONS + conll.TSV_EXTENSIONS,
        noun="sentence",
        free_form=("deps", "misc"),
    ),
)
