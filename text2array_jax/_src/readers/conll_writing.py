"""Writing predictions into a copy of a CoNLL file."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from text2array_jax._src.core.files import PathLike, atomic_write
from text2array_jax._src.core.messages import brief
from text2array_jax._src.core.samples import to_python
from text2array_jax._src.readers.conll import guess_layout
from text2array_jax._src.readers.conllu import ConlluLayout
from text2array_jax._src.readers.files import TextFile, open_bytes
from text2array_jax._src.readers.read import FileRecords, read
from text2array_jax._src.readers.records import Records
from text2array_jax._src.readers.sentences import Layout

_LAYOUTS: dict[str, Callable[[TextFile], Layout]] = {"conll": guess_layout, "conllu": ConlluLayout}


def write_conll(path: PathLike, source: PathLike | Records, **columns: Iterable[Any]) -> None:
    """Copy a ``conllu`` or ``conll`` file, with some columns replaced or added.

    All else stays as it is: comments, multiword tokens, empty nodes, line ends and the encoding.
    The copy is not compressed, and appears only once it is whole.

    Args:
        path: The file to write. It may be ``source`` itself.
        source: The file to copy. If it needs options, such as ``names``, pass what :func:`read`
            gives for it.
        **columns: For each column, a list of values for each sentence, with one for each word.
            A name that :func:`read` gives replaces that column. Any other adds a last column,
            which makes a CoNLL-U file one of CoNLL-U Plus. None is written as ``_``, and so is a
            ``head`` of -1.

    Raises:
        ValueError: If a column has too many or too few sentences or words, or a value is empty
            or holds a tab, a line end or the file's delimiter.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("test.conll").write_text("Ulm B-LOC\\ngrows O\\n")
        >>> t2a.write_conll("scored.conll", "test.conll", predicted=[["B-ORG", "O"]])
        >>> print(Path("scored.conll").read_text(), end="")
        Ulm B-LOC B-ORG
        grows O O
    """
    text, layout = _open_source(source)
    named = _by_field(columns, layout)
    count = sum(1 for _ in _word_lines(text, layout))  # this pass also settles the encoding
    for name, sentences in named.items():
        if len(sentences) != count:
            raise ValueError(
                f"{name}= has {len(sentences)} sentences, but {text.path} has {count}: pass one "
                "list for each sentence, in the order of the file"
            )
    added = [name for name in named if name not in layout.fields]
    with atomic_write(path) as file:
        for line in _copied_lines(text, layout, _new_words(text, layout, named), added):
            file.write(line.encode(_encoding(text)))


def _open_source(source: PathLike | Records) -> tuple[TextFile, Layout]:
    records = source if isinstance(source, Records) else read(source)
    if not isinstance(records, FileRecords) or records.is_part or len(records.paths) > 1:
        raise ValueError(f"source must be one whole file, with no filter or map (got {records!r})")
    [path], [format] = records.paths, records.formats
    if format not in _LAYOUTS:
        raise ValueError(f"{path} is read as {format}: if it is CoNLL, pass read(path, 'conll')")
    text = TextFile.open(path, records.options)
    return text, _LAYOUTS[format](text)


def _by_field(columns: Mapping[str, Iterable[Any]], layout: Layout) -> dict[str, list[Any]]:
    """``columns`` under the names of the file, from which theirs may differ in letter case."""
    fields = {name.casefold(): name for name in layout.fields}
    named: dict[str, list[Any]] = {}
    for given, sentences in columns.items():
        name = given if given in layout.fields else fields.get(given.casefold(), given)
        if name in named or name.split() != [name]:
            raise ValueError(f"each column needs a name of its own, with no space (got {given!r})")
        named[name] = list(sentences)
    return named


def _word_lines(text: TextFile, layout: Layout) -> Iterator[list[tuple[int, str]]]:
    """For each sentence, the lines of its words. Raises as reading would."""
    for first, paragraph in text.paragraphs():
        if layout.columns(text, first, paragraph):
            yield layout.word_lines(first, paragraph)


def _new_words(
    text: TextFile, layout: Layout, columns: Mapping[str, list[Any]]
) -> Iterator[tuple[int, str]]:
    """The new line of each word, after its number."""
    for index, words in enumerate(_word_lines(text, layout)):
        sentence = {name: to_python(sentences[index]) for name, sentences in columns.items()}
        for name, values in sentence.items():
            if not isinstance(values, list | tuple) or len(values) != len(words):
                found = len(values) if isinstance(values, list | tuple) else brief(values)
                raise ValueError(
                    f"{text.place(words[0][0])}: sentence {index} has {len(words)} words, so "
                    f"{name}= must have a list of as many values for it (got {found}): leave out "
                    "padding and special tokens, and fill in any words that were cut"
                )
        for at, (number, line) in enumerate(words):
            cells = layout.cells(line)
            new_cells, added = list(cells), []
            for name, values in sentence.items():
                position = layout.fields.get(name)
                old = None if position is None else cells[position]
                try:
                    cell = _cell(values[at], old, name, layout, _encoding(text))
                except ValueError as error:
                    where = f"{name}= has {brief(values[at])} for word {at} of sentence {index}"
                    raise ValueError(f"{text.place(number)}: {where}, which {error}") from None
                if position is None:
                    added.append(cell)
                else:
                    new_cells[position] = cell
            new_cells += added
            yield number, line if new_cells == cells else layout.delimiter.join(new_cells)


def _cell(value: Any, old: str | None, field: str, layout: Layout, encoding: str) -> str:
    """The cell for a value. The text of an error completes a sentence about that value."""
    value = to_python(value)
    if not isinstance(value, str | int | float | None):
        raise ValueError("is not a string or a number: join it into one string")
    cell = layout.cell(field, "_" if value is None else str(value))
    if cell == old:
        return cell
    if not cell.strip():
        raise ValueError("is blank: write '_' for no value")
    if found := re.search(f"[\t\r\n{re.escape(layout.delimiter)}]", cell):
        raise ValueError(f"holds {found[0]!r}, and so would end its cell: replace that character")
    try:
        cell.encode(encoding)
    except UnicodeEncodeError:
        raise ValueError(f"{encoding} cannot hold: convert the source to UTF-8") from None
    return cell


def _copied_lines(
    text: TextFile, layout: Layout, words: Iterator[tuple[int, str]], added: list[str]
) -> Iterator[str]:
    """The text of the copy, in which ``words`` take the place of the lines with their numbers."""
    next_number, word = next(words, (0, ""))
    with open_bytes(text.path) as file:
        yield "\ufeff" if file.read(text.mark) else ""
        lines = io.TextIOWrapper(
            file, _encoding(text), newline="\n" if text.line_end == "\n" else ""
        )
        for number, line in enumerate(lines, 1):
            content = line.rstrip("\r\n")
            end = line[len(content) :]
            if added and number == text.skip + 1 and (first := layout.new_first_line(added)):
                yield first + (end or "\n")
            if number == next_number:
                content = word
                next_number, word = next(words, (0, ""))
            elif added and number > text.skip:
                content = layout.widened(content, added)
            yield content + end


def _encoding(text: TextFile) -> str:
    return text.encoding or "utf-8"
