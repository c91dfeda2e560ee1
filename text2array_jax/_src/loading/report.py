"""What a DataLoader does with its data in one epoch."""

import functools
import math
from collections import Counter
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.display import Grid, Summary, percent
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged, run_sum
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.columns import scan
from text2array_jax._src.loading.feed import Feed
from text2array_jax._src.padding.resolve import ResolvedPad
from text2array_jax._src.plans.balancing import balanced_rows, room_for
from text2array_jax._src.plans.epochs import Steps

_SHOWN = 16
_TRIAL_SAMPLES, _ROW_WORDS = 1 << 13, 128


@stored("report", "samples batches shapes real truncated dropped skipped", later="flat")
@final
@attrs.frozen(kw_only=True, repr=False)
class Report(Summary):
    """What :meth:`DataLoader.report` returns. It covers one epoch, on all hosts together.

    Attributes:
        samples: How many samples the Dataset has.
        batches: How many batches an epoch has.
        shapes: Each shape, as a dict from field to array shape, with its number of batches.
        real: For each field, the share of cells that are not padding or filler.
        truncated: For each field, how many samples were cut, by a Schema, ``pack`` or a ``Pad``.
        dropped: How many samples ``drop_last`` leaves out of an epoch.
        skipped: How many samples were left out when the Dataset was made.
        flat: For each nested field that is mostly padding, the share of real cells that it would
            have as ``Text(flat=True)`` in rows from :func:`pack`.

    Example:
        >>> t2a.DataLoader([{"ws": [1, 2, 3]}, {"ws": [4]}], 2).report()
        2 samples in 1 batches of 1 shapes; 0 dropped, 0 skipped
        <BLANKLINE>
        batches  ws
        1        (2, 3)
        <BLANKLINE>
        field  real cells  truncated
        ws     66.7%       0
    """

    samples: int
    batches: int
    shapes: list[tuple[dict[str, tuple[int, ...]], int]]
    real: dict[str, float]
    truncated: dict[str, int]
    dropped: int
    skipped: int
    flat: dict[str, float] | None = attrs.field(default=None, eq=False)  # older pickles lack it

    def _sections(self) -> tuple[str, list[Grid]]:
        headline = (
            f"{self.samples:,} samples in {self.batches:,} batches of {len(self.shapes):,} shapes; "
            f"{self.dropped:,} dropped, {self.skipped:,} skipped"
        )
        shapes: list[list[object]] = [["batches", *self.real]]
        shapes += [[count, *map(shape.get, self.real)] for shape, count in self.shapes[:_SHOWN]]
        if rest := self.shapes[_SHOWN:]:
            shapes.append([sum(count for _, count in rest), *["others"] * len(self.real)])
        fields = [[name, percent(share), self.truncated[name]] for name, share in self.real.items()]
        flat = [[name, percent(share)] for name, share in (self.flat or {}).items()]
        return headline, [
            shapes,
            [["field", "real cells", "truncated"], *fields],
            [["field", "real cells if flat=True and packed"], *flat],
        ]


def report(feed: Feed, steps: Steps) -> Report:
    """The report for ``steps``, worked out from lengths."""
    table, samples = feed.table, steps.samples()
    sizes = np.column_stack(
        [feed.hosts.global_rows(steps.counts, steps.rows), feed.plan.widths(steps)]
    )
    counted: Counter[Any] = Counter()
    boxes = Counter(map(tuple, sizes.tolist()))
    for (rows, *box), count in sorted(boxes.items(), key=lambda item: item[0][::-1]):
        counted[tuple(feed.shape(rows, box).items())] += count
    shapes = [(dict(shape), count) for shape, count in counted.items()]
    real, truncated, flat = {}, {}, {}
    for name, field in table.items():
        kept = field.values.measure(functools.partial(_kept_sizes, feed.pads[name]))
        cut = kept < field.values.measure(Ragged.sizes)
        if field.cut is not None:
            earlier = [run_sum(part.values, part.bounds()) for part in scan(field.cut)]
            cut |= np.concatenate(earlier) > 0
        cells = sum(math.prod(shape[name]) * count for shape, count in shapes)
        real[name] = int(kept[samples].sum()) / cells if cells else 1.0
        truncated[name] = int(cut.sum())
        nested = field.values.depth == 2 and field.is_sequence and not feed.pads[name].is_flat
        if nested and real[name] < 0.5 and not any(axis.fixed for axis in field.axes):
            words = np.minimum(field.values.lengths(), feed.pads[name].limits[0].cap or 2**31 - 1)
            if (share := _real_if_packed(words, kept)) > 1.5 * real[name]:
                flat[name] = share
    return Report(
        samples=table.size,
        batches=len(steps.starts),
        shapes=shapes,
        real=real,
        truncated=truncated,
        dropped=table.size - len(samples),
        skipped=sum(table.skipped.values()),
        flat=flat or None,
    )


def _real_if_packed(words: Array, values: Array) -> float:
    """The share of real cells in flat, packed rows, from a trial with some of the samples."""
    step = len(words) // _TRIAL_SAMPLES + 1
    words, values = words[::step], values[::step]
    length = max(_ROW_WORDS, int(words.max()))
    lengths = [length, room_for(values, words, length)]
    rows = np.bincount(balanced_rows(np.column_stack([words, values]), lengths, None), values)
    return float(rows.mean() / max(rows.max(), 1))


def _kept_sizes(pad: ResolvedPad, column: Ragged) -> Array:
    """How many values of each row are within the caps. One ragged axis is not read to find out."""
    if column.depth == 1 and pad.limits[0].cap:
        return np.minimum(column.lengths(), pad.limits[0].cap, dtype=np.int64)
    return pad.truncate(column).sizes()
