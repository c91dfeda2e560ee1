"""From the steps of a plan to padded batches: this host's rows, many batches at a time."""

import itertools
from collections.abc import Iterator
from typing import final

import attrs
import numpy as np

from text2array_jax._src.batching.arrays import Arrays
from text2array_jax._src.batching.assemble import Frame, assemble
from text2array_jax._src.batching.device import Placement
from text2array_jax._src.batching.geometry import Geometry
from text2array_jax._src.batching.options import Options
from text2array_jax._src.core.ragged import offsets_of, run_sum
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.columns import blocks
from text2array_jax._src.plans.epochs import Plan, Steps

#: Batches are gathered together up to this many cells, which stay in the processor's cache.
_CELLS, _BATCHES = 1 << 20, 256


@final
@attrs.frozen(eq=False)
class Feed:
    """Gathers and pads the batches of a plan."""

    geometry: Geometry
    plan: Plan
    options: Options
    placement: Placement

    @property
    def partial(self) -> bool:
        """Whether other hosts hold a part of each batch."""
        return self.placement.spans_processes or self.hosts > 1

    @property
    def hosts(self) -> int:
        """The count of ``shard``."""
        return self.options.shard[1] if self.options.shard else 1

    @property
    def fills(self) -> bool:
        """Whether a short batch that is handed out gets filler rows."""
        options = self.options
        return (
            options.pad_last or options.drop_last or bool(options.shard) or self.placement.sharded
        )

    def global_rows(self, counts: Array, full: Array) -> Array:
        """The rows, on all hosts together, of batches with ``counts`` of ``full`` samples."""
        rows = full if self.fills else counts
        return np.asarray(rows + -rows % (self.hosts * self.placement.parts()))

    def batches(self, steps: Steps) -> Iterator[tuple[Arrays, int]]:
        """Each batch on the host, with the rows that it has on the device."""
        for first in range(0, len(steps.starts), _BATCHES):
            window = steps.at(slice(first, first + _BATCHES))
            widths, rows = self.plan.widths(window), self.global_rows(window.counts, window.rows)
            cells = rows * self.plan.cost.cells(widths)
            if (unseen := self.geometry.unseen_weights) is not None:
                cells += run_sum(unseen[window.samples()], offsets_of(window.counts))
            for part in blocks(cells, _CELLS):
                try:
                    made = self._gather(window.at(part), widths[part], rows[part])
                except Exception:  # go through them singly, to raise at the batch at fault
                    singles = (
                        self._gather(window.at(i), widths[i], rows[i]) for i in part[:, None]
                    )
                    made = itertools.chain.from_iterable(singles)  # type: ignore[assignment]
                yield from zip(made, (rows[part] // self.hosts).tolist(), strict=True)

    def _gather(self, steps: Steps, widths: Array, rows: Array) -> list[Arrays]:
        if not self.partial:
            return self.padded(Frame(steps.samples(), steps.counts.tolist(), rows.tolist()), widths)
        own = {size: self._own_rows(size) for size in set(rows.tolist())}
        held = [own[size] for size in rows.tolist()]
        parts = [
            steps.order[start + places[places < count]]
            for start, count, places in zip(steps.starts, steps.counts, held, strict=True)
        ]
        frame = Frame(np.concatenate(parts), list(map(len, parts)), list(map(len, held)))
        return self.padded(frame, widths)

    def _own_rows(self, rows: int) -> Array:
        if self.options.shard is None:
            return self.placement.own_rows(rows)
        index, count = self.options.shard
        return np.arange(index * rows // count, (index + 1) * rows // count)

    def padded(self, frame: Frame, widths: Array) -> list[Arrays]:
        """The batches of ``frame``, with one row of ``widths`` each."""
        geometry, by_axis = self.geometry, widths.T.tolist()
        sizes = {name: [by_axis[axis] for axis in axes] for name, axes in geometry.axes_of.items()}
        columns = geometry.take(frame.samples)
        return assemble(
            columns, geometry.rules, frame._replace(widths=sizes), self.options.max_bytes
        )
