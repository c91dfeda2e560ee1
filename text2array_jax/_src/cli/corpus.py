"""The first samples of some files, held in memory with their places."""

import itertools
from collections.abc import Iterator
from typing import final

import attrs

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.readers.records import Record, Records


@final
@attrs.frozen(eq=False)
class Corpus:
    """Samples that a Schema takes as it takes files, so its errors name file and line."""

    paths: tuple[str, ...]
    formats: tuple[str, ...]
    samples: list[Record]
    places: list[object]
    #: Whether the files hold no more than these.
    complete: bool

    @classmethod
    def of(cls, records: Records, limit: int) -> "Corpus":
        """At most ``limit`` samples, or with 0 all of them. Refuses files that have none."""
        stream = records.located()
        pairs = list(itertools.islice(stream, limit or None))
        if not pairs:
            raise ValueError(f"{records.paths[0]} holds no samples: check the file")
        samples, places = map(list, zip(*pairs, strict=True))
        return cls(records.paths, records.formats, samples, places, next(stream, None) is None)

    def __iter__(self) -> Iterator[Record]:
        return iter(self.samples)

    def located(self) -> Iterator[tuple[Record, object]]:
        """Each sample with its place."""
        return zip(self.samples, self.places, strict=True)

    def chunk(self) -> Chunk:
        """All the samples, to take columns from."""
        return Chunk(self.samples, places=self.places)
