"""What ``inspect`` does with a corpus: fit, encode and batch it, and write that as a program."""

from collections.abc import Mapping, Sequence
from typing import Any, final

import attrs
import jax
import numpy as np

from text2array_jax._src.cli.flags import Files, InspectOptions
from text2array_jax._src.cli.guessing import Corpus, Guess, Guessed, guess
from text2array_jax._src.core.midi_events import MIDI_EVENTS
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.dataset import Dataset
from text2array_jax._src.data.stats import Stats
from text2array_jax._src.kernels.positions import sinusoidal
from text2array_jax._src.loading.loader import DataLoader
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.schema.schema import Schema

_BATCH_SIZE, _LEAST_BATCHES, _BUCKETED_FIELDS = 32, 4, 3
_ENCODING_SIZE = 16
_WIDTH = 100


@final
@attrs.frozen(eq=False, kw_only=True)
class Pipeline:
    """A corpus, encoded with the fields that were guessed for it."""

    corpus: Corpus
    guess: Guess
    schema: Schema
    data: Dataset
    stats: Stats
    #: The fields of tokens. Of the others, those with a vocabulary hold classes.
    texts: list[str]
    #: The fields with lengths of their own: texts first, and the largest of them first.
    sequences: list[str]
    batch_size: int
    max_shapes: int

    @classmethod
    def of(cls, options: InspectOptions) -> "Pipeline":
        """Read and encode what ``options`` name."""
        corpus = Corpus.of(options.input.read(), options.limit)
        guessed = guess(corpus)
        fields = guessed.fields
        schema = Schema(fields).fit(corpus)
        data = schema.encode(corpus)
        stats, texts = data.stats(), [name for name in fields if schema.special_ids(name)]
        sequences = [
            name
            for name, field in fields.items()
            if stats[name].lengths and not field.aligned_with and name != guessed.spelling
        ]
        sequences.sort(key=lambda name: (name not in texts, -stats[name].tokens))
        return cls(
            corpus=corpus,
            guess=guessed,
            schema=schema,
            data=data,
            stats=stats,
            texts=texts,
            sequences=sequences,
            batch_size=options.batch_size or min(_BATCH_SIZE, -(-len(data) // _LEAST_BATCHES)),
            max_shapes=options.max_shapes,
        )

    @property
    def padded(self) -> list[str]:
        """The fields whose padding is worth showing."""
        spelling = [self.guess.spelling] if self.guess.spelling else []
        return self.sequences[:_BUCKETED_FIELDS] + spelling

    def keywords(self) -> dict[str, Any]:
        """The arguments of the DataLoader, after the data."""
        keywords: dict[str, Any] = {"batch_size": self.batch_size, "shuffle": True}
        if by := self.padded:
            keywords |= {"bucket_by": by[0] if len(by) == 1 else by, "max_shapes": self.max_shapes}
        return keywords | {"pad_last": True}

    def loader(self, **changes: Any) -> DataLoader:
        """The DataLoader, or with ``changes`` one to compare it with."""
        return DataLoader(self.data, **self.keywords() | changes)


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
        if name not in self.schema.vocab:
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


def snippet(pipeline: Pipeline, source: Files) -> str:
    """The program, which runs in the folder that the command ran in."""
    files = source.files[0] if len(source.files) == 1 else list(source.files)
    fields = [f"{name}={_declaration(field)}" for name, field in pipeline.guess.fields.items()]
    main = next(iter(pipeline.sequences or pipeline.guess.fields))
    lines = [
        "import text2array_jax as t2a",
        "",
        _call("samples = t2a.read", [repr(files), *_keywords(source.keywords())]),
        _call("schema = t2a.Schema", fields, ".fit(samples)"),
        "data = schema.encode(samples)",
        _call("loader = t2a.DataLoader", ["data", *_keywords(pipeline.keywords())]),
        "for batch in loader:",
        f"    values, mask = batch[{main!r}], batch.mask({main!r})",
    ]
    return "\n".join(lines)


def _keywords(options: Mapping[str, Any]) -> list[str]:
    return [
        f"{name}={'t2a.MIDI_EVENTS' if value == tuple(MIDI_EVENTS) else repr(value)}"
        for name, value in options.items()
    ]


def _declaration(field: Guessed) -> str:
    options = attrs.asdict(field, recurse=False, filter=lambda own, value: value != own.default)
    source = [repr(options.pop("source"))] if "source" in options else []
    return f"t2a.{type(field).__name__}({', '.join(source + _keywords(options))})"


def _call(start: str, arguments: Sequence[str], end: str = "") -> str:
    together = ", ".join(arguments)
    if len(line := f"{start}({together}){end}") <= _WIDTH:
        return line
    inside = [together] if len(together) < _WIDTH - 4 else arguments
    return "\n".join([f"{start}(", *(f"    {each}," for each in inside), f"){end}"])
