"""A token and its tags on each line, as in the CoNLL shared tasks."""

import re
import statistics
from typing import Any, final

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.messages import brief, message
from text2array_jax._src.readers.cells import NOT_TOKENS, split_tokens, token_columns
from text2array_jax._src.readers.files import TextFile
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.records import Format, Reader
from text2array_jax._src.readers.sentences import Layout, sentence_reader
from text2array_jax._src.readers.sniff.token_columns import (
    guess_token_rows,
    is_conll,
    is_conll_2012,
    is_numbered,
    span_tag_columns,
)

EXTENSIONS, TSV_EXTENSIONS = ("conll", "iob", "iob2", "bio"), ("tsv", "tab")
#: The columns of CoNLL-2012. One for each predicate of the sentence follows, and then coreference.
_CONLL_2012 = (
    *("document", "part", "number", "tokens", "pos", "parse"),
    *("lemma", "frameset", "sense", "speaker", "entities"),
)
_TAB_COMMENT = re.compile(r"# [^\t]*$")
_SEVERAL_TAGS = (
    "{}: {} columns follow each token, and 'tags' is column {} of the file: to choose another, "
    "name all {} with {names:...} and set {format:'conll'}"
)


@final
class ConllLayout(Layout):
    """``width`` columns, of which ``fields`` names some by their positions.

    In a ``numbered`` file a token's line starts with its number, so never with "#". In a
    ``varying`` one, a sentence may have further columns before the last.
    """

    def __init__(
        self,
        delimiter: str,
        width: int,
        fields: dict[str, int],
        numbered: bool = False,
        varying: bool = False,
    ) -> None:
        self.delimiter = delimiter
        self.fields = {name: -1 if at == width - 1 else at for name, at in fields.items()}
        self._width, self._numbered, self._varying = width, numbered, varying
        #: A sentence that holds none of these can be split in one go.
        self._irregular = ["-DOCSTART-", "# ", "#begin", "#end", " \n"]
        self._irregular += [delimiter + "\n", "\n" + delimiter]
        self._irregular += ["  ", "\t"] if delimiter == " " else []
        self._irregular += ["\n#"] if numbered else []

    def columns(self, text: TextFile, first: int, paragraph: str) -> list[list[Any]]:
        tidy = not any(map(f"\n{paragraph}\n".__contains__, self._irregular))
        columns = token_columns(paragraph, self._width, self.delimiter) if tidy else None
        columns = columns or self._line_by_line(text, first, paragraph)
        return [columns[at] for at in self.fields.values()] if columns else []

    def _line_by_line(self, text: TextFile, first: int, paragraph: str) -> list[list[str]]:
        rows: list[list[str]] = []
        width = self._width
        for number, line in self.word_lines(first, paragraph):
            cells = self.cells(line)
            if self._varying and not rows:
                width = max(width, len(cells))
            if len(cells) != width:
                problem = f"{len(cells)} columns where {width} are expected in {brief(line)}"
                advice = "mend the line, or set {delimiter}, {names} or {skip_rows}"
                raise text.error(number, problem, advice)
            rows.append(cells)
        return list(map(list, zip(*rows, strict=True)))

    def word_lines(self, first: int, paragraph: str) -> list[tuple[int, str]]:
        words: list[tuple[int, str]] = []
        for number, line in enumerate(paragraph.split("\n"), first):
            if NOT_TOKENS.match(line) or (self._numbered and line.startswith("#")):
                continue
            if words or not _TAB_COMMENT.match(line) or len(self.cells(line)) == self._width:
                words.append((number, line))
        return words

    def cells(self, line: str) -> list[str]:
        return split_tokens(line, self.delimiter, self._width)

    def widened(self, line: str, added: list[str]) -> str:
        """Scorers expect a ``-DOCSTART-`` line to be as wide as the others."""
        cells = self.cells(line)
        if line.startswith("-DOCSTART-") and len(cells) == self._width:
            return self.delimiter.join(cells + ["O"] * len(added))
        return line


def guess_layout(text: TextFile) -> ConllLayout:
    """The layout that the options and the first lines call for."""
    delimiter, rows = guess_token_rows(text)
    names, widths = text.options.names, [len(row) for row in rows] or [2]
    width, varying = statistics.mode(widths), False
    if is_conll_2012(text):
        common = _CONLL_2012[: min(widths) - 1]
        if not names and "tokens" in common and rows[0][common.index("number")] in ("0", "1"):
            names = (*common, "tags")
        # With too few names, the last would not stand for the column that the caller meant.
        width, varying = min(widths), not names or len(names) > len(common)
    width = len(names) if names else width
    numbered = is_numbered(text.head, delimiter, width)
    if names:
        fields = {name: at for at, name in enumerate(names)}
    else:
        fields = _tokens_and_tags(text, rows, width, numbered)
    return ConllLayout(delimiter, width, fields, numbered, varying)


def _tokens_and_tags(
    text: TextFile, rows: list[list[str]], width: int, numbered: bool
) -> dict[str, int]:
    """The tags are the last column, unless that has no letter and another holds tags of spans."""
    token, last = int(numbered), width - 1
    if last <= token:
        return {"tokens": token}
    rows = [row for row in rows if len(row) == width]
    last_cells = {row[last] for row in rows}
    spans = [last] if last_cells == {"O"} else span_tag_columns(rows) or [last]
    has_letters = any(map(str.isalpha, "".join(last_cells)))
    tags = last if has_letters else spans[-1]
    if tags != spans[-1] or (numbered and width > 3):
        warn(message(_SEVERAL_TAGS, text.path, last - token, tags + 1, width))
    return {"tokens": token, "tags": tags}


def _open(path: str, options: ReadOptions) -> Reader:
    text = TextFile.open(path, options)
    return sentence_reader(text, guess_layout(text))


_OPTIONS = ("names", "delimiter", "comments", "documents")
FORMATS = (Format("conll", _open, EXTENSIONS, _OPTIONS, is_conll, TSV_EXTENSIONS, noun="sentence"),)
