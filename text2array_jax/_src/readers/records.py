"""What ``read`` returns, and what a file format provides for it."""

import abc
import copy
import functools
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, final

import attrs

from text2array_jax._src.core.checks import check_int
from text2array_jax._src.core.files import digest
from text2array_jax._src.core.messages import Option, brief, error_at
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.rows import NO_CLASS_NAMES, ClassNames, Numbered, Rows, RowSource
from text2array_jax._src.core.urls import file_size, file_version
from text2array_jax._src.readers.files import Advance, TextFile
from text2array_jax._src.readers.options import ReadOptions

Record: TypeAlias = dict[str, Any]
FieldNames: TypeAlias = tuple[str, ...] | None  # as in Rows
Parse: TypeAlias = Callable[[TextFile], Numbered]
Open: TypeAlias = Callable[[str, ReadOptions], "Reader"]


class Records(RowSource):
    """The samples in some files: lazy, re-iterable and picklable.

    Each pass reads the files again, so there is no length.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("notes.txt").write_text("one\\ntwo\\n")
        >>> records = t2a.read("notes.txt")
        >>> [(sample, str(place)) for sample, place in records.located()]
        [({'text': 'one'}, '...notes.txt, line 1'), ({'text': 'two'}, '...notes.txt, line 2')]
        >>> [list(part) for part in records.parts(1)]
        [[{'text': 'one'}], [{'text': 'two'}]]
    """

    #: The absolute paths of the files, or their URLs.
    paths: tuple[str, ...]

    @property
    @abc.abstractmethod
    def formats(self) -> tuple[str, ...]:
        """The distinct formats of the files."""

    def located(self) -> Iterator[tuple[Record, object]]:
        """Each sample, with a place whose ``str`` names its file and its line or row."""
        for rows in self._rows():
            for line, sample in rows.samples():
                yield sample, rows.place(line)

    @abc.abstractmethod
    def _split(self, size: int) -> list["Records"]: ...

    #: What a pickle holds. ``@stored`` writes this method.
    _arguments: Callable[[], dict[str, Any]]

    def __iter__(self) -> Iterator[Record]:
        return (sample for rows in self._rows() for _, sample in rows.samples())

    def _file_bytes(self) -> int:
        return sum(map(file_size, self.paths))

    def parts(self, size: int) -> list["Records"]:
        """Consecutive parts of about ``size`` bytes, which together hold exactly these samples.

        A file that cannot be entered midway, such as a compressed one, is a single part.
        """
        return self._split(check_int("size", size, 1))

    def filter(self, function: Callable[[Record], object]) -> "Records":
        """The samples for which ``function`` is true. All that :meth:`map` says holds here too."""
        return _Filtered(self, function)

    def map(self, function: Callable[[Record], Mapping[str, Any]]) -> "Records":
        """What ``function`` returns for each sample, in its place.

        The function runs anew on each pass and each part, so its result should depend on the
        sample alone. With an executor it runs in the workers, and must pickle. Errors still name
        the sample's file and line. ``encode`` keeps no shard that another function wrote.

        Example:
            >>> from pathlib import Path
            >>> _ = Path("notes.txt").write_text("One\\n\\nTwo\\n")
            >>> notes = t2a.read("notes.txt").filter(lambda sample: sample["text"])
            >>> list(notes.map(lambda sample: {"text": sample["text"].lower()}))
            [{'text': 'one'}, {'text': 'two'}]
        """
        return _Mapped(self, function)

    def _functions(self) -> list[Callable[[Record], Any]]:
        """Those given to :meth:`filter` and :meth:`map`, in order."""
        return []

    def fingerprint(self) -> str:
        """A checksum of the options, the byte ranges, and each file's path, size and time.

        It covers the order of filters and maps, but not the code of their functions. If a store
        tells neither the time nor a tag of a file, the checksum is new at each call.
        """
        versions = map(file_version, self.paths)
        stats = [(size, uuid.uuid4().hex if tag is None else tag) for size, tag in versions]
        return digest([repr(self._arguments()), stats])

    def __repr__(self) -> str:
        first, *others = self.paths
        return f"<Records of {first}{f' and {len(others)} more' if others else ''}>"


@attrs.frozen(repr=False, slots=False)
class _Transformed(Records):
    """The samples of ``source``, each passed through a function of the user's."""

    source: Records
    function: Callable[[Record], Any] = attrs.field(validator=attrs.validators.is_callable())
    paths: tuple[str, ...] = attrs.field(init=False)

    @paths.default
    def _source_paths(self) -> tuple[str, ...]:
        return self.source.paths

    @property
    def formats(self) -> tuple[str, ...]:
        return self.source.formats

    def _rows(self) -> Iterator[Rows]:
        for rows in self.source._rows():
            yield rows._replace(numbered=self._transform(rows), fields=None)

    @abc.abstractmethod
    def _transform(self, rows: Rows) -> Numbered: ...

    def _call(self, sample: Record, rows: Rows, line: int) -> Any:
        try:
            return self.function(sample)
        except Exception as error:
            error.add_note(f"raised by {self.function!r} for the sample at {rows.place(line)}")
            raise

    def _split(self, size: int) -> list[Records]:
        return [type(self)(part, self.function) for part in self.source._split(size)]

    def _functions(self) -> list[Callable[[Record], Any]]:
        return [*self.source._functions(), self.function]

    def fingerprint(self) -> str:
        return digest([self.source.fingerprint(), type(self).__name__])


@final
@stored("filtered records", "source function")
class _Filtered(_Transformed):
    def _transform(self, rows: Rows) -> Numbered:
        return ((line, sample) for line, sample in rows.samples() if self._call(sample, rows, line))


@final
@stored("mapped records", "source function")
class _Mapped(_Transformed):
    def _transform(self, rows: Rows) -> Numbered:
        class_columns = {key.partition(".")[0] for key in rows.class_names}
        for line, sample in rows.samples():
            before = {key: copy.deepcopy(sample[key]) for key in class_columns if key in sample}
            result = self._call(sample, rows, line)
            if not isinstance(result, Mapping):
                raise TypeError(
                    f"{rows.place(line)}: the function given to map must return a dict (got "
                    f"{brief(result)}): return the sample, and leave samples out with filter"
                )
            for key, value in before.items():
                if result.get(key, value) != value:
                    raise ValueError(
                        f"{rows.place(line)}: the function given to map changed {key!r}, whose "
                        "numbers stand for the file's class names: put new values under a new key"
                    )
            yield line, dict(result)


class Reader(NamedTuple):
    """One file, with all about it decided, so that any range is read as it is within the whole."""

    #: What opens the file again in a worker. A guess that is slow to repeat is filled in.
    options: ReadOptions
    #: The samples of a range, in bytes or another unit of the format. ``(0, None)`` is all.
    rows: Callable[[int, int | None], Rows]
    #: Where to divide the file into ranges of about so many bytes, if it can be divided.
    cuts: Callable[[int], list[int]] | None = None
    class_names: ClassNames = NO_CLASS_NAMES


@final
@attrs.frozen
class Format:
    """A file format: how it is recognised, and how a file of it is opened."""

    name: str
    open: Open
    extensions: tuple[str, ...] = ()  # in lower case, without the dot
    #: What it takes besides ``COMMON_OPTIONS``, and the ``skip_rows`` and ``encoding`` of any text.
    options: tuple[str, ...] = ()
    #: Whether a text file is in this format. Asked if no format has the file's extension.
    sniff: Callable[[TextFile], bool] | None = None
    also_under: tuple[str, ...] = ()  # extensions of other formats under which it is asked too
    on_request: bool = False  # whether ``read`` uses it only when named; ``inspect`` still sniffs
    signatures: tuple[bytes, ...] = ()  # each file of a binary format starts with one of them
    #: For ``inspect``: what a sample is called, all tokens if they are fixed, and the columns that
    #: suit no field.
    noun: str = "record"
    vocab: tuple[str, ...] | None = None
    free_form: tuple[str, ...] = ()


def text_reader(
    text: TextFile, parse: Parse, advance: Advance | None, fields: FieldNames
) -> Reader:
    """The reader whose rows ``parse`` gives. Without ``advance`` the file is never divided."""
    text = attrs.evolve(text, head="")  # the parts of thousands of files may be held at once

    def rows(start: int, stop: int | None) -> Rows:
        part = text.between(start, stop)
        return Rows(parse(part), fields, part.place)

    return Reader(text.options, rows, advance and functools.partial(text.cuts, advance))


def text_opener(parse: Parse, advance: Advance | None = None, fields: FieldNames = None) -> Open:
    """The ``open`` of a text format with nothing to guess."""
    return lambda path, options: text_reader(TextFile.open(path, options), parse, advance, fields)


def find_columns(
    wanted: Iterable[str], present: Sequence[str], place: object, option: str = "columns"
) -> list[str]:
    """For each wanted name, the one present that matches it exactly, or else in any case."""
    found = []
    for name in wanted:
        matches = [other for other in present if other.casefold() == name.casefold()]
        matches = [other for other in matches if other == name] or matches
        if len(matches) != 1:
            count = "more than one column" if matches else "no column"
            problem = f"{count} is named {name!r} among {brief(list(present), 300)}"
            advice = "rename it in the file, or choose others with {}"
            raise error_at(place, problem, advice, Option(option))
        found += matches
    return found
