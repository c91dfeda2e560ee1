"""The first samples of some files, and the options of ``read`` that it takes to get them."""

import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any, final

import attrs

from text2array_jax._src.cli.flags import Files
from text2array_jax._src.cli.spans import span_columns
from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.rows import Rows, RowSource
from text2array_jax._src.fields.chat.messages import roles_in
from text2array_jax._src.readers.read import FORMATS
from text2array_jax._src.readers.records import Record, Records
from text2array_jax._src.readers.sniff.formats import guess_format

_DEEPEST = 8
_SQUAD = "data.paragraphs.qas"


@final
class Corpus(RowSource):
    """Samples that a Schema takes as it takes files, so its errors name file and line."""

    def __init__(self, records: Records, limit: int) -> None:
        """At most ``limit`` samples, or with 0 all of them. Refuses files that have none."""
        self._class_names: dict[str, Sequence[str]] = {}
        stream = self._located(records)
        located = list(itertools.islice(stream, limit or None))
        if not located:
            raise ValueError(f"{records.paths[0]} holds no samples: check the file")
        self.paths, self.formats = records.paths, records.formats
        self.samples = [sample for sample, _ in located]
        self.chunk = Chunk(self.samples, places=[place for _, place in located].__getitem__)
        #: Whether the files hold no more than these.
        self.complete = next(stream, None) is None

    def _located(self, records: Records) -> Iterator[tuple[Record, object]]:
        """As ``records.located()``, and notes the names of classes on the way."""
        for rows in records._rows():
            self._class_names |= rows.class_names
            for line, sample in rows.samples():
                yield sample, rows.place(line)

    def __iter__(self) -> Iterator[Record]:
        return iter(self.samples)

    def _rows(self) -> Iterator[Rows]:
        yield Rows(enumerate(self.samples), None, self.chunk.place, self._class_names)

    def without_folder(self, text: str) -> str:
        """``text`` without the folder that all the files share."""
        # Not commonpath, which takes a slash from a URL.
        folder = os.path.dirname(os.path.commonprefix(self.paths))  # noqa: RUF071
        return text.replace(folder + os.sep, "")


def load(files: Files, limit: int) -> tuple[Files, Corpus]:
    """``files`` with any ``format`` or ``records`` that they call for, and their samples."""
    options = files.options
    if options.format is None:
        table = list(FORMATS.values())
        found = {guess_format(path, options, table) for path in files.read().paths[:100]}
        if len(found) == 1 and FORMATS[name := found.pop()].on_request:
            files = _with_options(files, format=name)
    corpus = Corpus(files.read(), limit)
    one_per_file = corpus.complete and len(corpus.samples) == len(corpus.paths)
    takes_records = all("records" in FORMATS[name].options for name in corpus.formats)
    has_chat = any(map(roles_in, corpus.samples[0].values()))  # whose messages are no samples
    if options.records or options.columns or has_chat or not (one_per_file and takes_records):
        return files, corpus
    if "text" in corpus.samples[0] and any(span_columns(corpus.samples)):  # nor are its spans
        return files, corpus

    in_each = [list(_record_paths([sample])) for sample in corpus.samples]
    choices = [path for path in in_each[0] if all(path in paths for paths in in_each)]
    if _SQUAD in choices:
        choices = [_SQUAD]
    if len(choices) > 1:
        warn(f"{corpus.paths[0]} holds lists of records: choose with --records from {choices[:20]}")
    if choices and all(path.startswith(f"{choices[0]}.") for path in choices[1:]):
        files = _with_options(files, records=choices[0])
        corpus = Corpus(files.read(), limit)
    return files, corpus


def _with_options(files: Files, **options: Any) -> Files:
    return attrs.evolve(files, options=attrs.evolve(files.options, **options))


def _record_paths(records: list[Any], prefix: str = "") -> Iterator[str]:
    """The dotted path of each list of records that all ``records`` have, the outer ones first."""
    for key in records[0] if prefix.count(".") < _DEEPEST else ():
        values = [record.get(key) for record in records]
        if "." in key or not key or not all(isinstance(value, list | dict) for value in values):
            continue
        inner = [
            item for value in values for item in (value if isinstance(value, list) else [value])
        ]
        if inner and all(isinstance(item, dict) for item in inner):
            if isinstance(values[0], list):
                yield prefix + key
            yield from _record_paths(inner, f"{prefix}{key}.")
