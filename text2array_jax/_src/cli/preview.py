"""One batch on the device, with its mask and positional encodings."""

from typing import Any, final

import attrs
import jax
import numpy as np

from text2array_jax._src.batching.arrays import Arrays
from text2array_jax._src.cli.pipeline import Pipeline
from text2array_jax._src.core.samples import Array
from text2array_jax._src.kernels.positions import sinusoidal
from text2array_jax._src.schema.fields import Number
from text2array_jax._src.schema.schema import Schema

_ENCODING_SIZE = 16


@final
@attrs.frozen(eq=False)
class Preview:
    """The first batch of an epoch, and what a model would compute from its main field."""

    schema: Schema
    batch: Arrays
    device: str
    #: None if no field is a sequence, and then ``derived`` is empty.
    field: str | None
    #: ``mask`` and ``positions``, both [B, T], and ``sinusoidal``, [B, T, D].
    derived: dict[str, Array]

    @classmethod
    def of(cls, pipeline: Pipeline) -> "Preview":
        """Compiles one function, for the shape of this batch."""
        batch = pipeline.loader().peek()
        field = next(iter(pipeline.sequences), None)
        derived = {} if field is None else _derive(batch, field)
        (device,) = batch.valid.devices()
        return cls(
            pipeline.schema, jax.device_get(batch), str(device), field, jax.device_get(derived)
        )

    def rows(self, most: int) -> list[int]:
        """Up to ``most`` real rows, spread from the longest to the shortest."""
        real = np.flatnonzero(self.batch.valid)
        order = real[np.argsort(-self.derived["mask"][real].sum(axis=1), kind="stable")]
        picks = np.linspace(0, len(order) - 1, min(most, len(order))).round().astype(int)
        return [int(row) for row in order[picks]]

    def cell(self, name: str, row: int, column: int) -> str:
        """What one position of a field holds, as text."""
        value = self.batch[name][row, column]
        if isinstance(self.schema.fields[name], Number):
            return str(value)
        tokens = self.schema.decode(name, value.ravel() if value.ndim else value)
        return " ".join(map(str, tokens)) if value.ndim else str(tokens)


def _derive(batch: Arrays, field: str) -> Any:
    @jax.jit
    def derive(batch: Arrays) -> dict[str, Any]:
        positions = batch.positions(field)
        return {
            "mask": batch.mask(field, axis=1),
            "positions": positions,
            "sinusoidal": sinusoidal(positions, _ENCODING_SIZE),
        }

    return derive(batch)
