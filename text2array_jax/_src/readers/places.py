"""Where in a file a sample, or a fault, lies."""

from typing import Any, NamedTuple

from text2array_jax._src.core.pickling import stored

BLOCK_BYTES = 2**18


@stored("place")
class Place(NamedTuple):
    """A line or row of a file, counted from 1 at byte ``start``."""

    path: str
    number: int
    start: int = 0
    unit: str = "line"

    def __str__(self) -> str:
        return f"{self.path}, {self.unit} {self.number + self._lines_before()}"

    def _arguments(self) -> dict[str, Any]:
        return {"path": self.path, "number": self.number, "start": self.start, "unit": self.unit}

    def _lines_before(self) -> int:
        if not self.start:
            return 0
        with open(self.path, "rb") as file:
            return sum(
                file.read(min(BLOCK_BYTES, self.start - offset)).count(b"\n")
                for offset in range(0, self.start, BLOCK_BYTES)
            )


def too_large(place: object, limit: int, advice: str = "") -> ValueError:
    """The error for a record over the limit."""
    return ValueError(
        f"{place}: a record is larger than {limit:,} bytes: raise max_record_bytes={advice}"
    )
