"""Pretrained word vectors, from the text files of GloVe, word2vec and fastText."""

import itertools
import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import NamedTuple, final

import numpy as np
from numpy.typing import NDArray

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.files import PathLike
from text2array_jax._src.core.messages import brief
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.urls import full_path
from text2array_jax._src.readers.files import BLOCK_BYTES, TextFile, read_blocks
from text2array_jax._src.readers.options import ReadOptions

_HEADER = re.compile(r"([0-9]+)[ \t]([0-9]+)")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NUMBER_BYTES = b"0123456789+-.eE "
_FASTTEXT_SIGNATURE = (793712314).to_bytes(4, "little")
_MEND = "mend or delete the line"


@final
@stored("vectors", "tokens table found")
class Vectors(NamedTuple):
    """What :func:`read_vectors` returns.

    Attributes:
        tokens: The token of each row.
        table: float32 of shape ``[len(tokens), width]``.
        found: For each row, whether the file has its token. The other rows are zeros.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("glove.txt").write_text("sun 1 0.5\\nmoon -2 0\\n")
        >>> tokens, table, found = t2a.read_vectors("glove.txt")
        >>> tokens, table.shape
        (['sun', 'moon'], (2, 2))
    """

    tokens: list[str]
    table: NDArray[np.float32]
    found: NDArray[np.bool_]

    def __repr__(self) -> str:
        rows, width = self.table.shape
        return f"<Vectors of width {width} for {rows:,} tokens, {self.found.sum():,} found>"


def read_vectors(
    path: PathLike, tokens: Iterable[str] | None = None, *, encoding: str | None = None
) -> Vectors:
    """Read a text file of GloVe, word2vec or fastText vectors.

    The file is streamed. The manual's rules for reading give the formats and the limits.

    Args:
        path: The file or its URL, plain or compressed with gzip, bz2, xz or zstd.
        tokens: The tokens to look up, exactly as they are spelled: a list, or a vocabulary such as
            ``schema.vocab["words"]``. By default, all in the file.
        encoding: The text encoding, as in :func:`read`.

    Returns:
        Row ``i`` is the vector of token ``i``, or zeros with ``found[i]`` False.

    Raises:
        ValueError: If the file is a binary model or has a bad line, whose number it gives.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("glove.txt").write_text("sun 1 0.5\\nmoon -2 0\\n")
        >>> vectors = t2a.read_vectors("glove.txt", ["<pad>", "moon"])
        >>> vectors.table.tolist(), vectors.found.tolist()
        ([[0.0, 0.0], [-2.0, 0.0]], [False, True])
    """
    wanted = None if tokens is None else _as_list(tokens)
    file = _VectorFile(full_path(path), encoding)
    return _read_all(file) if wanted is None else _look_up(file, wanted)


def _as_list(tokens: Iterable[str]) -> list[str]:
    if isinstance(tokens, str | bytes) or not isinstance(tokens, Iterable):
        raise TypeError(f"tokens must be a list of strings or a vocabulary (got {brief(tokens)})")
    if isinstance(tokens, Mapping | set | frozenset):
        raise TypeError(
            f"tokens must be in the order of their ids (got a {type(tokens).__name__}): pass a "
            "list, or one field's vocabulary, as in schema.vocab['words']"
        )
    listed = list(tokens)
    for token in listed:
        if not isinstance(token, str):
            raise TypeError(f"tokens must be strings (got {brief(token)} among them)")
    return listed


def _read_all(file: "_VectorFile") -> Vectors:
    tokens, values = [], bytearray()  # which grows in place, while joining arrays would copy them
    for token, vector in file.vectors(None):
        tokens.append(token)
        values += vector.tobytes()
    table = np.frombuffer(values, np.float32).reshape(len(tokens), file.width)
    return Vectors(tokens, table, np.ones(len(tokens), bool))


def _look_up(file: "_VectorFile", tokens: list[str]) -> Vectors:
    rows: dict[str, list[int]] = {}
    for row, token in enumerate(tokens):
        rows.setdefault(token, []).append(row)
    table, found = np.zeros((len(tokens), file.width), np.float32), np.zeros(len(tokens), bool)
    for token, vector in file.vectors(rows):
        table[rows[token]], found[rows[token]] = vector, True
    return Vectors(tokens, table, found)


@final
class _VectorFile:
    """One pass over a file of vectors."""

    def __init__(self, path: str, encoding: str | None) -> None:
        if os.path.isdir(path):
            raise IsADirectoryError(f"{path} is a folder: name the file of vectors in it")
        _refuse_binary(path)
        self._text = TextFile.open(path, ReadOptions(encoding=encoding))
        trimmed = ((number, line.rstrip(" \t")) for number, line in self._text.lines())
        lines = (pair for pair in trimmed if pair[1])
        start = list(itertools.islice(lines, 2))
        if not start:
            raise ValueError(f"{path} holds no vectors: check the file")
        self._first_number, first = start[0]
        self._count: int | None = None
        self._width_origin = f"line {self._first_number} calls for"
        if header := _HEADER.fullmatch(first):
            self._count, self.width = int(header[1]), int(header[2])
            del start[0]
        else:
            cells = first.replace("\t", " ").split(" ")
            self.width = len(list(itertools.dropwhile(_is_word, cells[1:])))
            if len(cells) > self.width + 1:  # the token may have taken in a bad number
                self._width_origin += f" after the token {brief(' '.join(cells[: -self.width]))}"
        if not self.width:
            problem = f"{brief(first)} is not a token and numbers with spaces between them"
            raise self._text.error(self._first_number, problem, _MEND)
        self._lines: Iterator[tuple[int, str]] = itertools.chain(start, lines)
        if start and "\t" in start[0][1]:
            self._lines = ((number, line.replace("\t", " ")) for number, line in self._lines)

    def vectors(self, wanted: Container[str] | None) -> Iterator[tuple[str, NDArray[np.float32]]]:
        """Each wanted token, once, with its vector."""
        seen: set[str] = set()
        repeats: list[tuple[int, str]] = []
        count, number, nameless = 0, self._first_number, 0
        for number, line in self._lines:
            count += 1
            token, numbers = self._split(number, line)
            if not token:
                if nameless:  # one may be the empty token
                    problem = f"neither this line nor line {nameless} starts with a token"
                    raise self._text.error(number, problem, "put each token before its numbers")
                nameless = number
            if token in seen:
                repeats.append((number, token))
            elif wanted is None or token in wanted:
                seen.add(token)
                yield token, self._parse(number, numbers)
        if self._count not in (None, count):
            problem = f"the file ends after {count:,} vectors, but its header says {self._count:,}"
            advice = "download it again if it is cut off, or else mend or delete the header"
            raise self._text.error(number, problem, advice)
        if repeats:
            number, token = repeats[0]
            warn(
                f"{self._text.place(number)}: {token!r} has a vector already, and the first is "
                f"kept (repeats in all: {len(repeats):,}): delete the lines that you do not want"
            )

    def _split(self, number: int, line: str) -> tuple[str, str]:
        """A line's token and the text of its numbers, with the checks that need no parsing."""
        spaces_in_token = line.count(" ") - self.width
        *words, numbers = line.split(" ", spaces_in_token + 1)
        token = " ".join(words)
        if spaces_in_token < 0 or not all(map(_is_word, words[1:])):
            raise self._wrong_width(number, line)
        if "  " in f" {numbers}" or token.strip(" ") not in (token, ""):
            problem = f"{brief(line)} has spaces at its start, or several in a row"
            raise self._text.error(number, problem, "part the token and numbers by single spaces")
        if numbers.encode().translate(None, _NUMBER_BYTES):
            raise self._bad_number(number, numbers)
        return token, numbers

    def _parse(self, number: int, numbers: str) -> NDArray[np.float32]:
        try:
            with np.errstate(over="ignore"):
                vector = np.fromiter(map(float, numbers.split(" ")), np.float32, self.width)
        except ValueError:
            raise self._bad_number(number, numbers) from None
        if not np.isfinite(vector).all():
            raise self._text.error(number, "a number is too large for float32", _MEND)
        return vector

    def _wrong_width(self, number: int, line: str) -> ValueError:
        count = sum(not _is_word(cell) for cell in line.split(" ")[1:])
        due = f"a token and {self.width} numbers, as {self._width_origin}"
        problem = f"{brief(line)} is not {due} (it has {count})"
        return self._text.error(number, problem, "mend or delete the line that is wrong")

    def _bad_number(self, number: int, numbers: str) -> ValueError:
        cell = next(filter(_is_word, numbers.split(" ")))
        return self._text.error(number, f"{brief(cell)} is not a finite number", _MEND)


def _is_word(cell: str) -> bool:
    return not _NUMBER.fullmatch(cell)


def _refuse_binary(path: str) -> None:
    head = b"".join(read_blocks(path, stop=BLOCK_BYTES))
    if head.startswith(_FASTTEXT_SIGNATURE):
        raise ValueError(f"{path} is a binary fastText model: read the .vec file that goes with it")
    # word2vec's binary files have the same header, and four raw bytes for each number.
    if start := re.match(rb"\d+ (\d+)\n[^ \n]+ ", head):
        after_token = head[start.end() :]
        unprintable = re.search(rb"[^ -~\s]", after_token[: 4 * int(start[1])])
        ends_in_number = re.match(rb"(.* )?[-+.eE\d]*\d[ \t\r]*\n", after_token + b"\n")
        if unprintable and not ends_in_number:
            raise ValueError(
                f"{path} is in word2vec's binary format: save it as text, as gensim's "
                "save_word2vec_format(binary=False) does"
            )
