"""One field of a chunk as ids or numbers, before it is cut and wrapped."""

from typing import final

import attrs
import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.nested import flatten
from text2array_jax._src.core.pad import per_axis
from text2array_jax._src.core.ragged import Caps, Ragged, run_sum
from text2array_jax._src.core.samples import Array
from text2array_jax._src.schema.fields import Number
from text2array_jax._src.schema.labels import class_names
from text2array_jax._src.schema.numbers import Marks, parse_numbers
from text2array_jax._src.schema.sources import MissingSource, fetch
from text2array_jax._src.schema.spec import Spec
from text2array_jax._src.schema.text import TextCodec, interleaved
from text2array_jax._src.tokens.counting import lookup


@final
@attrs.define(eq=False)
class Draft:
    """A column on its way. Unless it is of raw subwords, its first axis runs over words."""

    column: Ragged
    #: Whether ``column`` has one level more than the field: the pieces of each word.
    pieces: bool = False
    #: Whether the values came as words, so that ``word_starts`` is of use.
    listed: bool = False
    #: The room on each axis, less that of special ids, and what happens to a longer sample.
    caps: Caps = ()
    overflow: str = "truncate"
    before: list[int] = attrs.Factory(list)
    after: list[int] = attrs.Factory(list)
    #: With a prompt: the length of each answer, which ends the sequence.
    answers: Array | None = None
    marks: Marks = attrs.Factory(dict)

    def flat(self) -> Ragged:
        """The column with the field's own depth."""
        if not self.pieces:
            return self.column
        words, pieces = self.column.offsets
        return Ragged(self.column.values, (pieces[words],))

    def words_that_fit(self, cap: int) -> Array:
        """How many words of each sample have room in ``cap`` ids. A word too long is cut later."""
        counts = self.column.lengths()
        if not self.pieces:
            return np.minimum(counts, cap)
        words, pieces = self.column.offsets
        if self.overflow == "truncate_left":
            reach = pieces[words[1:]].repeat(counts) - pieces[:-1]
        else:
            reach = pieces[1:] - pieces[words[:-1]].repeat(counts)
        return np.maximum(run_sum(reach <= cap, words), np.minimum(counts, 1))


def draft(spec: Spec, name: str, chunk: Chunk, serving: bool) -> Draft:
    """The field ``name`` of ``chunk``. When ``serving``, a prompt may come without its answer."""
    field, where = spec.fields[name], chunk.where
    if name in spec.codecs:
        return _text(spec, spec.codecs[name], chunk, serving)
    leaves, offsets = flatten(fetch(chunk, spec.source(name), name), name, where)
    marks: Marks = {}
    if isinstance(field, Number):
        fitted = spec.marks.get(name, "")
        values, marks = parse_numbers(leaves, offsets, field, fitted, name, chunk.place)
    else:
        fix = "fit on samples that have this class, or list it in Label(classes=...)"
        labels = class_names(leaves, offsets, name, where)
        values = lookup(spec.vocab[name], labels, offsets, name, where, fix)
    return Draft(_as_fitted(spec, name, Ragged(values, offsets), chunk), marks=marks)


def _as_fitted(spec: Spec, name: str, column: Ragged, chunk: Chunk) -> Ragged:
    depth = spec.depths.get(name, column.depth)
    if not len(column.values) and (column.depth or not len(chunk)):
        column = column.deepened(depth)
    if column.depth != depth and len(chunk):
        raise ValueError(
            f"field '{name}' has inconsistent nesting depth: {chunk.where(0)} gives it "
            f"{column.depth} ragged axes, but it was fitted with {depth}; nest the values as then"
        )
    return column


def _text(spec: Spec, codec: TextCodec, chunk: Chunk, serving: bool) -> Draft:
    name, field = codec.name, codec.field
    if field.prompt:
        out = _prompted(spec, codec, chunk, serving)
    else:
        out = Draft(
            *codec.encode(fetch(chunk, spec.source(name), name), chunk.where), after=codec.after
        )
        if out.pieces and out.column.depth > 2:
            *outer, words, pieces = out.column.offsets
            out = Draft(Ragged(out.column.values, (*outer, pieces[words])), after=codec.after)
        if isinstance(field.max_len, tuple) and not out.pieces:
            out.column = out.column.deepened(len(field.max_len))
        out.column = _as_fitted(spec, name, out.column, chunk)
    *outer_caps, inner = per_axis(field.max_len, out.flat().depth, "max_len", name)
    specials = len(codec.before) + len(codec.after)
    least = specials + out.pieces  # a word that is kept needs room for a piece
    if inner is not None and inner < least:
        raise ValueError(
            f"field '{name}' needs a max_len of at least {least}, given its special tokens (got "
            f"{inner})"
        )
    out.caps = (*outer_caps, None if inner is None else inner - len(codec.before) - len(out.after))
    out.overflow, out.before = field.overflow, codec.before
    return out


def _prompted(spec: Spec, codec: TextCodec, chunk: Chunk, serving: bool) -> Draft:
    def part(source: str) -> Ragged:
        column, pieces, _ = codec.encode(fetch(chunk, source, codec.name), chunk.where)
        if column.depth - pieces != 1:
            raise ValueError(
                f"field '{codec.name}' joins a prompt and its answer, so '{source}' must give one "
                f"sequence per sample, not nested ones ({chunk.where(0)}): pick one record of a "
                "list with its index, as in 'instances.0.output'"
            )
        return Draft(column, pieces).flat()

    parts = [each for source in codec.field.prompt for each in (part(source), codec.between)]
    try:
        answer = part(spec.source(codec.name))
    except MissingSource:
        if not serving:
            raise
        return Draft(interleaved(parts, len(chunk)), answers=np.zeros(len(chunk), np.int64))
    return Draft(
        interleaved([*parts, answer], len(chunk)), after=codec.after, answers=answer.lengths()
    )
