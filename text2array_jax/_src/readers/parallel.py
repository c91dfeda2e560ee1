"""Files whose lines correspond, read side by side."""

import itertools
import os
from collections.abc import Iterator
from typing import Any, final

import attrs

from text2array_jax._src.core.pickling import stored
from text2array_jax._src.readers.cuts import find_cuts, line_numbers, line_offsets, to_line
from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.records import Record, Records
from text2array_jax._src.readers.textfile import TextFile


@final
@stored("parallel files")
@attrs.frozen(repr=False)
class ParallelRecords(Records):
    fields: tuple[str, ...]
    files: tuple[str, ...]
    options: ReadOptions
    ranges: tuple[tuple[int, int | None], ...] = ()  # of a part: its bytes in each file

    def _arguments(self) -> dict[str, Any]:
        return {
            "fields": self.fields,
            "files": self.files,
            "options": self.options,
            "ranges": self.ranges,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Load a pickle of release 0.1."""
        state["ranges"] = tuple((text.start, text.stop) for text in state["ranges"])
        for name, value in state.items():
            object.__setattr__(self, name, value)

    @property
    def paths(self) -> tuple[str, ...]:
        return self.files

    @property
    def formats(self) -> tuple[str, ...]:
        return ("lines",)

    def located(self) -> Iterator[tuple[Record, object]]:
        texts = self._texts()
        place = texts[0].place
        streams = [(line for _, line in text.lines()) for text in texts]
        for number, lines in enumerate(itertools.zip_longest(*streams), 1):
            if None not in lines:
                yield dict(zip(self.fields, lines, strict=True)), place(number)
                continue
            for text, line in zip(texts, lines, strict=True):
                if line and not line.isspace():
                    raise text.error(
                        number,
                        f"{texts[lines.index(None)].path} has no such line, but parallel files "
                        "must have equally many: find where they drift apart and mend them",
                    )

    def _split(self, size: int) -> list[Records]:
        texts = self._texts()
        if not all(text.splittable for text in texts):
            return [self]
        sizes = [os.path.getsize(path) for path in self.files]
        share = max(1, size * sizes[0] // max(sum(sizes), 1))
        counts = line_numbers(self.files[0], find_cuts(texts[0], share, to_line))
        offsets = [list(line_offsets(path, counts)) for path in self.files]
        common = min(map(len, offsets))
        ranges = [itertools.pairwise([0, *cuts[:common], None]) for cuts in offsets]
        return [
            attrs.evolve(self, ranges=tuple((a or 0, b) for a, b in part))
            for part in zip(*ranges, strict=True)
        ]

    def _texts(self) -> tuple[TextFile, ...]:
        texts = (TextFile.open(path, self.options)[0] for path in self.files)
        ranges = self.ranges or [(0, None)] * len(self.files)
        return tuple(text.between(*pair) for text, pair in zip(texts, ranges, strict=True))
