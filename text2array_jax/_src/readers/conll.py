"""One word a line, with blank lines between sentences: CoNLL-U (Plus) and plain column files."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.messages import brief, message
from text2array_jax._src.core.rows import Numbered
from text2array_jax._src.readers import sniff
from text2array_jax._src.readers.cells import NOT_TOKENS, split_tokens
from text2array_jax._src.readers.files import TextFile, to_paragraph
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.records import Format, Reader, text_reader

_FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_OPTIONS = ("names", "delimiter")
_NUMERIC = {"id", "head"}
_TAB_COMMENT = re.compile(r"# [^\t]*$")
_SEVERAL_TAGS = (
    "{}: {} columns follow each token, and 'tags' is the last of them: name all {} columns with "
    "{names:...} to choose another"
)


def _columns(rows: str, width: int, delimiter: str) -> list[list[Any]] | None:
    """Lines turned into columns, or None if one of them has not ``width`` cells."""
    # Each line end stays as a cell of its own, which shows whether the rows line up.
    marked = rows.replace("\n", f"{delimiter}\n{delimiter}")
    cells = marked.split(delimiter)
    count = (len(marked) - len(rows)) // 2  # each line end gained two characters
    if len(cells) != count * (width + 1) + width or cells[width :: width + 1].count("\n") != count:
        return None
    return [cells[i :: width + 1] for i in range(width)]


@functools.lru_cache(1024)  # several times as fast as ``int``
def _number(cell: str) -> int | None:
    try:
        return -1 if cell == "_" else int(cell)
    except ValueError:
        return None


def _parse_conllu(text: TextFile, fields: tuple[str, ...]) -> Numbered:
    # Comments, multiword tokens (1-2) and empty nodes (2.1), each with the line end before it.
    to_id = r"[^\t\n]*\t" * fields.index("id") if "id" in fields else "(?!)"
    not_words = re.compile(rf"\n(?:#|{to_id}\d+[-.]\d+(?![^\t\n]))[^\n]*")
    for first, paragraph in text.paragraphs():
        if sniff.declared_columns(paragraph) not in ((), fields):
            problem = "global.columns differs from the columns of the sentences above"
            raise text.error(first, problem, "split the file here")
        if words := not_words.sub("", "\n" + paragraph)[1:]:
            if not (columns := _tidy_sentence(words, fields)):
                lines = enumerate(paragraph.split("\n"), first)
                kept = [pair for pair in lines if not not_words.match("\n" + pair[1])]
                rows = [_word(text, *pair, fields, due) for due, pair in enumerate(kept, 1)]
                columns = map(list, zip(*rows, strict=True))
            yield first, *columns


def _tidy_sentence(words: str, fields: tuple[str, ...]) -> Iterable[list[Any]] | None:
    """The columns of some lines of words, or None if ``_word`` must look at each."""
    if " \n" in words + "\n" or not (columns := _columns(words, len(fields), "\t")):
        return None
    named = dict(zip(fields, columns, strict=True))
    named |= {name: list(map(_number, named[name])) for name in _NUMERIC if name in named}
    ids = named.get("id", [])
    sound = ids == list(range(1, len(ids) + 1)) and None not in named.get("head", [])
    return named.values() if sound else None


def _word(text: TextFile, number: int, line: str, fields: tuple[str, ...], due: int) -> list[Any]:
    """The values in a line whose id must be ``due``."""
    cells = line.rstrip(" \t").split("\t")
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


def _open_conllu(path: str, options: ReadOptions) -> Reader:
    text = TextFile.open(path, options)
    fields = sniff.declared_columns(text.head) or _FIELDS
    if len(set(fields)) < len(fields):
        raise text.error(text.skip + 1, "global.columns names a column twice", "rename one")
    return text_reader(text, lambda part: _parse_conllu(part, fields), to_paragraph, fields)


def token_reader(
    whole: TextFile, delimiter: str, width: int, fields: dict[str, int], numbered: bool = False
) -> Reader:
    """The reader of ``width`` columns, of which ``fields`` names some by their positions.

    In a ``numbered`` file a token's line starts with its number, so never with "#".
    """
    irregular = ["-DOCSTART-", "# ", " \n", delimiter + "\n", "\n" + delimiter]
    irregular += (["  ", "\t"] if delimiter == " " else []) + (["\n#"] if numbered else [])

    def parse(text: TextFile) -> Numbered:
        for first, paragraph in text.paragraphs():
            tidy = not any(map(f"\n{paragraph}\n".__contains__, irregular))
            columns = tidy and _columns(paragraph, width, delimiter)
            if found := columns or line_by_line(text, first, paragraph):
                yield first, *(list(found[at]) for at in fields.values())

    def line_by_line(text: TextFile, first: int, paragraph: str) -> Sequence[Sequence[str]]:
        rows: list[list[str]] = []
        for number, line in enumerate(paragraph.split("\n"), first):
            if NOT_TOKENS.match(line) or (numbered and line.startswith("#")):
                continue
            if len(cells := split_tokens(line, delimiter, width)) == width:
                rows.append(cells)
            elif rows or not _TAB_COMMENT.match(line):
                problem = f"{len(cells)} columns where {width} are expected in {brief(line)}"
                advice = "mend the line, or set {delimiter}, {names} or {skip_rows}"
                raise text.error(number, problem, advice)
        return list(zip(*rows, strict=True))

    return text_reader(whole, parse, to_paragraph, tuple(fields))


def _open_conll(path: str, options: ReadOptions) -> Reader:
    text = TextFile.open(path, options)
    delimiter, width, numbered = sniff.guess_token_columns(text)
    token = 1 if numbered else 0
    fields = {"tokens": token} | ({"tags": width - 1} if width > token + 1 else {})
    if options.names:
        fields = {name: at for at, name in enumerate(options.names)}
    elif numbered and width > 3:
        warn(message(_SEVERAL_TAGS, path, width - 2, width))
    return token_reader(text, delimiter, width, fields, numbered)


_COLUMNS, _TABBED = ("conll", "iob", "iob2", "bio"), ("tsv", "tab")  # extensions
FORMATS = (
    Format("conll", _open_conll, _COLUMNS, _OPTIONS, sniff.is_conll, _TABBED, noun="sentence"),
    Format(
        "conllu",
        _open_conllu,
        ("conllu", "conllup", "cupt"),
        sniff=sniff.is_conllu,
        also_under=_COLUMNS + _TABBED,
        noun="sentence",
        free_form=("deps", "misc"),
    ),
)
