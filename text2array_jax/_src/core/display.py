"""Tables and progress bars. Every cell is escaped, as it may hold a user's data."""

import abc
import html
from collections.abc import Sequence, Sized
from typing import Any, TypeAlias

#: A header, then the rows.
Grid: TypeAlias = Sequence[Sequence[object]]


def printable(text: object) -> str:
    """``text`` with control and invisible characters written as Python escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def _cell(value: object) -> str:
    return "-" if value is None else f"{value:,}" if type(value) is int else printable(value)


def percent(share: float | None) -> str | None:
    """``0.125`` -> ``'12.5%'``."""
    return None if share is None else f"{share:.1%}"


def text_table(grid: Grid) -> str:
    """Aligned columns of plain text."""
    rows = [[_cell(value) for value in row] for row in grid]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _html_table(grid: Grid) -> str:
    def row(values: Sequence[object], tag: str) -> str:
        return "".join(f"<{tag}>{html.escape(_cell(value))}</{tag}>" for value in values)

    rows = [row(grid[0], "th"), *(row(values, "td") for values in grid[1:])]
    return "<table>" + "".join(f"<tr>{cells}</tr>" for cells in rows) + "</table>"


class Summary(abc.ABC):
    """Figures that show themselves as a headline and tables."""

    __slots__ = ()

    @abc.abstractmethod
    def _sections(self) -> tuple[str, list[Grid]]: ...

    def __repr__(self) -> str:
        headline, grids = self._sections()
        return "\n\n".join([headline, *(text_table(grid) for grid in grids if len(grid) > 1)])

    def _repr_html_(self) -> str:
        headline, grids = self._sections()
        tables = [_html_table(grid) for grid in grids if len(grid) > 1]
        return "".join([f"<p>{html.escape(headline)}</p>", *tables])


def progress(description: str, samples: object) -> Any:
    """A bar that counts ``samples``. It shows on a terminal only, once work takes a while."""
    from tqdm import tqdm  # a tenth of the package's import time

    total = len(samples) if isinstance(samples, Sized) and hasattr(samples, "__getitem__") else None
    bar = type("Bar", (tqdm,), {"monitor_interval": 0})  # no watcher thread to outlive the work
    return bar(desc=description, total=total, unit=" samples", disable=None, delay=0.5)
