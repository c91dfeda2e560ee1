"""A planned Dataset as the loader uses it: its batches in any epoch, and their shapes."""

import functools
from typing import Any, final

import numpy as np

from text2array_jax._src.core.ragged import Column
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.table import FieldTable
from text2array_jax._src.loading.feed import Feed
from text2array_jax._src.loading.options import Options
from text2array_jax._src.loading.state import identity
from text2array_jax._src.padding.device import Placement
from text2array_jax._src.plans.epochs import Steps


@final
class Schedule:
    """The order and the shapes of one Dataset's batches."""

    def __init__(self, table: FieldTable[Column], options: Options, placement: Placement) -> None:
        if table.size >= 2**31:
            raise ValueError("a DataLoader takes under 2**31 samples: give it a slice of the data")
        self.feed = Feed(table, options, placement)
        #: The number of batches in an epoch.
        self.length = self.feed.plan.length(options.drop_last)
        self._kept: tuple[int, Steps] | None = None
        if self.feed.plan.boxes is not None:
            for rows, box in self.sizes(0, short=False):
                self.feed.check_size(rows, box)

    @functools.cached_property
    def identity(self) -> dict[str, Any]:
        """What a state must agree with."""
        return identity(self.feed)

    def steps(self, epoch: int, keep: bool = False) -> Steps:
        """The batches of ``epoch``. ``keep`` saves a later call from shuffling them again."""
        if self._kept and self._kept[0] == epoch:
            return self._kept[1]
        options, self._kept = self.feed.options, None
        seed = options.seed if options.shuffle else None
        steps = self.feed.plan.epoch(seed, epoch, options.drop_last)
        self._kept = (epoch, steps) if keep else None
        return steps

    def sizes(self, epoch: int, short: bool) -> list[tuple[int, Array]]:
        """The rows and widths of full batches and, with ``short``, of the short ones too."""
        feed, plan = self.feed, self.feed.plan
        if plan.boxes is None:
            steps = self.steps(epoch)
            boxes, counts, full = plan.widths(steps), steps.counts, steps.rows
        else:
            boxes = plan.boxes
            members, full = (np.resize(sizes, len(boxes)) for sizes in plan.bucket_sizes())
            counts = full
            if short:
                left = members % full * (not feed.options.drop_last)
                counts = np.concatenate([np.where(members >= full, full, 0), left])
                boxes, full = np.vstack([boxes, boxes]), np.tile(full, 2)
        rows = feed.hosts.global_rows(counts if short else full, full) // feed.hosts.shards
        distinct = dict.fromkeys(map(tuple, np.column_stack([rows, boxes])[counts > 0].tolist()))
        return [(size, np.array(box, np.int64)) for size, *box in distinct]
