"""What a DataLoader does with its data in one epoch."""

import math
from collections import Counter
from typing import final

import attrs
import numpy as np

from text2array_jax._src.batching.feed import Feed
from text2array_jax._src.core.display import Grid, Summary, percent
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.ragged import Ragged, run_sum
from text2array_jax._src.data.columns import scan
from text2array_jax._src.plans.epochs import Steps

_SHOWN = 16


@stored("report")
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

    def _sections(self) -> tuple[str, list[Grid]]:
        headline = (
            f"{self.samples:,} samples in {self.batches:,} batches of {len(self.shapes):,} shapes; "
            f"{self.dropped:,} dropped, {self.skipped:,} skipped"
        )
        shapes: list[list[object]] = [["batches", *self.real]]
        shapes += [[count, *shape.values()] for shape, count in self.shapes[:_SHOWN]]
        if rest := self.shapes[_SHOWN:]:
            shapes.append([sum(count for _, count in rest), *["others"] * len(self.real)])
        fields = [[name, percent(share), self.truncated[name]] for name, share in self.real.items()]
        return headline, [shapes, [["field", "real cells", "truncated"], *fields]]


def report(feed: Feed, steps: Steps) -> Report:
    """The report for ``steps``, worked out from lengths."""
    geometry, data, samples = feed.geometry, feed.geometry.data, steps.samples()
    sizes = np.column_stack([feed.global_rows(steps.counts, steps.rows), feed.plan.widths(steps)])
    counted = sorted(Counter(map(tuple, sizes.tolist())).items(), key=lambda item: item[0][::-1])
    shapes = [
        ({name: (rows, *own) for name, own in geometry.widths(np.array(box, int)).items()}, count)
        for (rows, *box), count in counted
    ]
    real, truncated = {}, {}
    for name in data.fields:
        column, rule = data._columns[name], geometry.rules[name]
        kept = column.measure(rule.kept_sizes)
        cut = kept < column.measure(Ragged.sizes)
        if rule.traits.cut:
            earlier = scan(data._columns[rule.traits.cut])
            cut |= np.concatenate([run_sum(part.values, part.bounds()) > 0 for part in earlier])
        cells = sum(math.prod(shape[name]) * count for shape, count in shapes)
        real[name] = int(kept[samples].sum()) / cells if cells else 1.0
        truncated[name] = int(cut.sum())
    return Report(
        samples=len(data),
        batches=len(steps.starts),
        shapes=shapes,
        real=real,
        truncated=truncated,
        dropped=len(data) - len(samples),
        skipped=sum(data._skipped.values()),
    )
