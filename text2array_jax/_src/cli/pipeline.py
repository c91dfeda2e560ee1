"""What ``inspect`` does with a corpus: fit, encode and batch it, and write that as a program."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, final

import jax
import numpy as np

from text2array_jax._src.cli.chats import ChatProposal
from text2array_jax._src.cli.corpus import Corpus
from text2array_jax._src.cli.flags import Files, InspectOptions, changed
from text2array_jax._src.cli.guessing import guess
from text2array_jax._src.core.midi_events import MIDI_EVENTS
from text2array_jax._src.core.samples import Array
from text2array_jax._src.kernels.positions import sinusoidal
from text2array_jax._src.loading.loader import DataLoader
from text2array_jax._src.padding.arrays import Arrays
from text2array_jax._src.schema.schema import Schema

_BATCH_SIZE, _LEAST_BATCHES, _BUCKETED_FIELDS = 32, 4, 3
_ENCODING_SIZE = 16
_WIDTH = 100


@final
class Pipeline:
    """A corpus, encoded with the fields that were guessed for it."""

    def __init__(self, options: InspectOptions, corpus: Corpus, chats: ChatProposal) -> None:
        self.options, self.corpus, self.chats = options, corpus, chats
        model = options.subwords
        self.guess = guess(corpus) if model is None else chats.guess(model, options.template)
        fields, spelling = self.guess.fields, self.guess.spelling
        self.schema = Schema(fields).fit(self.corpus)
        self.data = self.schema.encode(self.corpus)
        self.stats = self.data.stats()
        fitting_size = min(_BATCH_SIZE, -(-len(self.data) // _LEAST_BATCHES))
        self.batch_size = options.batch_size or fitting_size

        #: The fields of tokens. Of the others, those with a vocabulary hold classes.
        self.texts = [n for n in fields if n in self.schema.vocab and self.schema.special_ids(n)]
        others = {*self.guess.aligned_with, *self.guess.listings, spelling}
        leading = [name for name in fields if name not in others]
        #: The fields with lengths of their own: texts first, and the largest of them first.
        self.sequences = [name for name in leading if self.stats[name].lengths]
        self.sequences.sort(key=lambda name: (name not in self.texts, -self.stats[name].tokens))
        #: The fields whose padding is worth showing.
        self.padded = self.sequences[:_BUCKETED_FIELDS] + ([spelling] if spelling else [])
        #: The field to show: the first sequence, if there is one.
        self.main = next(iter(self.sequences or fields))

    def keywords(self) -> dict[str, Any]:
        """The arguments of the DataLoader, after the data."""
        keywords: dict[str, Any] = {"batch_size": self.batch_size, "shuffle": True}
        if by := self.padded:
            keywords["bucket_by"] = by[0] if len(by) == 1 else by
            keywords["max_shapes"] = self.options.max_shapes
        return keywords | {"pad_last": True}

    def loader(self, **changes: Any) -> DataLoader:
        """The DataLoader, or with ``changes`` one to compare it with."""
        return DataLoader(self.data, **self.keywords() | changes)

    @functools.cached_property
    def preview(self) -> "Preview":
        """Made only on demand, as nothing else uses the device."""
        return Preview(self)


@final
class Preview:
    """The first batch of an epoch, and what a model would compute from its main field."""

    def __init__(self, pipeline: Pipeline) -> None:
        """Compiles one function, for the shape of this batch."""
        batch = pipeline.loader().peek()
        derived = _derive(batch, pipeline.main) if pipeline.sequences else {}
        self._schema = pipeline.schema
        (self.device,) = batch.valid.devices()
        self.batch: Arrays = jax.device_get(batch)
        #: ``mask`` and ``positions``, both [B, T], and ``sinusoidal``, [B, T, D], of a sequence.
        self.derived: dict[str, Array] = jax.device_get(derived)

    def rows(self, most: int) -> list[int]:
        """Up to ``most`` real rows, spread from the longest to the shortest."""
        real = np.flatnonzero(self.batch.valid)
        order = real[np.argsort(-self.derived["mask"][real].sum(axis=1), kind="stable")]
        picks = np.linspace(0, len(order) - 1, min(most, len(order))).round().astype(int)
        return [int(row) for row in order[picks]]

    def cell(self, name: str, row: int, column: int) -> str:
        """What one position of a field holds, as text."""
        value = self.batch[name][row, column]
        if name not in self._schema.vocab and not self._schema.special_ids(name):
            return str(value)
        tokens = self._schema.decode(name, value.ravel() if value.ndim else value)
        return " ".join(map(str, tokens)) if value.ndim else str(tokens)


@functools.partial(jax.jit, static_argnames="field")
def _derive(batch: Arrays, field: str) -> dict[str, jax.Array]:
    mask, positions = batch.mask(field, axis=1), batch.positions(field)
    encoding = sinusoidal(positions, _ENCODING_SIZE)
    return {"mask": mask, "positions": positions, "sinusoidal": encoding}


def snippet(pipeline: Pipeline) -> str:
    """The program, which runs in the folder that the command ran in."""
    options, main = pipeline.options, pipeline.main
    if pipeline.chats.columns:
        start = chat_snippet(options, pipeline.chats)
    else:
        fields = pipeline.guess.fields.items()
        declared = [f"{name}={_declaration(type(f).__name__, changed(f))}" for name, f in fields]
        schema = _call("schema = t2a.Schema", declared, ".fit(samples)")
        start = "\n".join([*_reading(options.input), schema])
    lines = [
        start,
        "data = schema.encode(samples)",
        _call("loader = t2a.DataLoader", ["data", *_keywords(pipeline.keywords())]),
        "for batch in loader:",
        f"    values, mask = batch[{main!r}], batch.mask({main!r})",
    ]
    return "\n".join(lines)


def chat_snippet(options: InspectOptions, chats: ChatProposal) -> str:
    """The program for some ``chats``, as far as their Schema."""
    model = "MODEL" if options.subwords is None else repr(options.subwords)
    lines = [*_reading(options.input), f"tokenizer = t2a.Subwords({model})"]
    shared, declared = ["tokenizer=tokenizer"], []
    if options.template is not None:
        lines.insert(0, "from pathlib import Path\n")
        shared.append(f"template=Path({options.template!r})")
    for name, mask, given in chats.columns:
        declared.append(f"{name}={_declaration('Chat', given, *shared)}")
        declared.append(f"{mask}=t2a.AnswerMask({name!r})")
    return "\n".join([*lines, _call("schema = t2a.Schema", declared)])


def _reading(source: Files) -> list[str]:
    files = source.files[0] if len(source.files) == 1 else list(source.files)
    arguments = [repr(files), *_keywords(source.keywords())]
    return ["import text2array_jax as t2a", "", _call("samples = t2a.read", arguments)]


def _keywords(options: Mapping[str, Any]) -> list[str]:
    return [
        f"{name}={'t2a.MIDI_EVENTS' if value == tuple(MIDI_EVENTS) else repr(value)}"
        for name, value in options.items()
    ]


def _declaration(kind: str, options: Mapping[str, Any], *more: str) -> str:
    named = dict(options)
    source = [repr(named.pop("source"))] if "source" in named else []
    return f"t2a.{kind}({', '.join([*source, *more, *_keywords(named)])})"


def _call(start: str, arguments: Sequence[str], end: str = "") -> str:
    together = ", ".join(arguments)
    if len(line := f"{start}({together}){end}") <= _WIDTH:
        return line
    inside = [together] if len(together) < _WIDTH - 4 else arguments
    return "\n".join([f"{start}(", *(f"    {each}," for each in inside), f"){end}"])
