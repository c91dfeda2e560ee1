"""A program that builds a Pipeline's DataLoader. Data enters it only as the repr of a string."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from text2array_jax._src.cli.guessing import Guessed
from text2array_jax._src.cli.options import Source
from text2array_jax._src.cli.pipeline import Pipeline
from text2array_jax._src.core.midi_events import MIDI_EVENTS

_WIDTH = 100


def snippet(pipeline: Pipeline, source: Source) -> str:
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
