"""A picture of the lengths with the widths that batches take, and of a batch with its mask."""

from pathlib import Path
from typing import Any, final

import numpy as np

from text2array_jax._src.cli.console import clipped, counted
from text2array_jax._src.cli.pipeline import Pipeline, Preview
from text2array_jax._src.cli.report import headline
from text2array_jax._src.core.checks import require
from text2array_jax._src.core.files import atomic_write
from text2array_jax._src.core.samples import Array
from text2array_jax._src.core.urls import locate

_FORMATS = ("png", "pdf", "svg")
_REAL, _PALE, _PADDING, _WIDTH = "#3b78b5", "#cfe1f3", "#eeeeee", "#c8501e"
_STYLE = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_INCHES, _BINS, _ROWS, _COLUMNS, _MASK_COLUMNS = 12, 80, 8, 12, 2000
#: The most characters in a cell, and the most that their number x their font size may be.
_CELL, _CELL_POINTS = 13, 76


@final
class Plot:
    """A picture to be drawn. Making one checks what could fail, before any data is read."""

    def __init__(self, path: str) -> None:
        self._path = locate(path)
        self._format = Path(self._path).suffix[1:].lower()
        if self._format not in _FORMATS:
            raise ValueError(
                f"--plot must end in .{', .'.join(_FORMATS)} (got {str(self._path)!r})"
            )
        self._style, self._figure, self._colors, self._ticker, fonts = (
            require(f"matplotlib.{module}", "plot")
            for module in ("style", "figure", "colors", "ticker", "font_manager")
        )
        self._glyphs = fonts.get_font(fonts.findfont("DejaVu Sans")).get_charmap()

    def draw(self, pipeline: Pipeline) -> None:
        """Write the file. No display is used."""
        if not pipeline.sequences:
            raise ValueError(
                "no field is a sequence, so there is nothing to draw: leave --plot out"
            )
        names = [name for name in pipeline.padded if name in pipeline.sequences]
        shapes = pipeline.loader(device=False).shapes
        with self._style.context(["default", _STYLE]):
            figure = self._figure.Figure(figsize=(_INCHES, 6.5), layout="constrained")
            figure.suptitle(self._drawable(headline(pipeline)), fontsize=12)
            top, bottom = figure.subfigures(2)
            panels = top.subplots(1, len(names), squeeze=False)[0]
            for name, axes in zip(names, panels, strict=True):
                widths = sorted({shape[name][1] for shape in shapes})
                self._lengths(axes, name, pipeline.data.lengths(name), widths, _INCHES / len(names))
            left, right = bottom.subplots(1, 2, width_ratios=[3, 1])
            self._tokens(left, pipeline.preview, pipeline.main)
            self._mask(right, pipeline.preview.derived["mask"])
            with atomic_write(self._path) as file:
                figure.savefig(file, format=self._format, dpi=110)

    def _drawable(self, text: str) -> str:
        """``text`` with an escape for each character that the font lacks."""
        return "".join(c if ord(c) in self._glyphs else ascii(c)[1:-1] for c in text)

    def _whole_ticks(self, axes: Any) -> None:
        for axis in (axes.xaxis, axes.yaxis):
            whole = self._ticker.MaxNLocator("auto", steps=[1, 2, 5], integer=True, min_n_ticks=1)
            axis.set_major_locator(whole)

    def _lengths(
        self, axes: Any, name: str, lengths: Array, widths: list[int], inches: float
    ) -> None:
        end = max(widths[-1], 1)
        step = -(-end // _BINS)
        axes.hist(lengths, np.arange(0, end + step + 1, step) - 0.5, color=_REAL)
        labelled = [widths[-1]]
        for width in reversed(widths):
            axes.axvline(width + 0.5, color=_WIDTH, linestyle="--", linewidth=1)
            if (labelled[-1] - width) / end * inches > 0.1 * len(f"{width} "):
                labelled.append(width)
        above = axes.secondary_xaxis("top")
        above.set_xticks([width + 0.5 for width in labelled], map(str, labelled), color=_WIDTH)
        above.tick_params(length=0)
        above.spines["top"].set_visible(False)
        self._whole_ticks(axes)
        title = f"{name}: padded to {counted(len(widths), 'width')} (dashed)"
        axes.set(title=title, xlabel="length", ylabel="samples")

    def _tokens(self, axes: Any, preview: Preview, field: str) -> None:
        rows, mask = preview.rows(_ROWS), preview.derived["mask"]
        width = mask.shape[1]
        half = _COLUMNS // 2
        wide = width > _COLUMNS
        columns = [*range(half), *range(width - half, width)] if wide else list(range(width))
        shown = mask[rows][:, columns]
        colors = self._colors.ListedColormap([_PADDING, _PALE])
        edges = np.arange(len(columns) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5
        axes.pcolormesh(*edges, shown, cmap=colors, vmin=0, vmax=1, edgecolors="white")
        for (y, x), real in np.ndenumerate(shown):
            text = clipped(self._drawable(preview.cell(field, rows[y], columns[x])[:99]), _CELL)
            size, color = min(8, _CELL_POINTS / max(len(text), 1)), "black" if real else "gray"
            axes.text(x, y, text, ha="center", va="center", size=size, color=color, clip_on=True)
        if wide:
            axes.axvline(half - 0.5, color="black", linestyle=":", linewidth=1.5)
        axes.set_xticks(range(len(columns)), map(str, columns))
        axes.set_yticks(range(len(rows)), map(str, rows))
        axes.invert_yaxis()
        axes.spines[:].set_visible(False)
        title = f"First batch, {field} {list(preview.batch[field].shape)}"
        xlabel = "position (the middle is left out)" if wide else "position"
        axes.set(title=title, xlabel=xlabel, ylabel="row")

    def _mask(self, axes: Any, mask: Array) -> None:
        rows, width = mask.shape
        if width:
            axes.imshow(
                mask[:, :: -(-width // _MASK_COLUMNS)],
                cmap=self._colors.ListedColormap([_PADDING, _REAL]),
                vmin=0,
                vmax=1,
                aspect="auto",
                interpolation="nearest",
                extent=(-0.5, width - 0.5, rows - 0.5, -0.5),
            )
        self._whole_ticks(axes)
        share = mask.sum() / max(mask.size, 1)
        axes.set(title=f"Its mask: {share:.0%} real (blue)", xlabel="position", ylabel="row")
