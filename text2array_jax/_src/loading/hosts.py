"""How the rows of a batch are divided among hosts."""

from typing import final

import attrs
import numpy as np

from text2array_jax._src.core.samples import Array
from text2array_jax._src.loading.options import Options
from text2array_jax._src.padding.device import Placement


@final
@attrs.frozen
class Hosts:
    """The hosts of a loader: those of its ``shard``, or the processes of its Sharding."""

    _options: Options
    _placement: Placement

    @property
    def shards(self) -> int:
        """The count of ``shard``."""
        return self._options.shard[1] if self._options.shard else 1

    @property
    def are_several(self) -> bool:
        """Whether other hosts hold a part of each batch."""
        return self._placement.spans_processes or self.shards > 1

    @property
    def fill_batches(self) -> bool:
        """Whether every batch has as many rows as a full one."""
        options = self._options
        return bool(
            options.pad_last or options.drop_last or options.shard or self._placement.sharded
        )

    def global_rows(self, counts: Array | int, full: Array | int) -> Array:
        """The rows, on all hosts together, of batches with ``counts`` of ``full`` samples."""
        rows = full if self.fill_batches else counts
        return np.asarray(rows + -rows % (self.shards * self._placement.parts()))

    def local_rows(self, rows: int) -> Array:
        """Which of a global batch's ``rows`` this host pads."""
        if self._placement.spans_processes:
            return self._placement.local_rows(rows)
        index, count = self._options.shard or (0, 1)
        return np.arange(index * rows // count, (index + 1) * rows // count)
