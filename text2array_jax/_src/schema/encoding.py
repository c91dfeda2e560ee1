"""A chunk of samples to finished columns: aligned, cut and wrapped in special ids."""

from collections.abc import Mapping

import attrs
import numpy as np

from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.ragged import Ragged, ranges
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.traits import PLAIN, Traits
from text2array_jax._src.schema.drafts import Draft, draft
from text2array_jax._src.schema.fields import AnswerMask, Label
from text2array_jax._src.schema.notes import Encoded, Notes
from text2array_jax._src.schema.sources import MissingSource
from text2array_jax._src.schema.spec import Spec
from text2array_jax._src.schema.text import interleaved


def encode_chunk(spec: Spec, chunk: Chunk, serving: bool = False) -> tuple[Encoded, Array]:
    """The columns of ``chunk``, and which of its samples were not skipped.

    When ``serving``, a Label that the samples lack is left out.
    """
    drafts: dict[str, Draft] = {}
    groups: dict[str, dict[str, Draft]] = {}
    for name, field in spec.fields.items():
        try:
            if not isinstance(field, AnswerMask):
                drafts[name] = draft(spec, name, chunk, serving)
                groups.setdefault(spec.root(name, "aligned_with"), {})[name] = drafts[name]
        except MissingSource as error:
            if not serving or not isinstance(field, Label):
                raise KeyError(*error.args) from None
    for group in groups.values():
        _check_aligned(spec, group, chunk)
    kept = _kept(drafts, chunk)
    if len(kept) < len(chunk):
        for own in drafts.values():
            own.column = own.column.take(kept)
            own.answers = None if own.answers is None else own.answers[kept]

    notes = Notes({}, chunk.place(0), len(chunk), len(chunk) - len(kept))
    notes.marks = {name: own.marks for name, own in drafts.items() if own.marks}
    out = Encoded({}, notes)
    for root, group in groups.items():
        sizes = {name: own.column.sizes() for name, own in group.items()}
        cut_together = _cut_words(group)
        for name, own in group.items():
            lost = _finish(spec, name, root, own, sizes[name], out)
            if cut_together or (
                any(cap is not None for cap in own.caps) and own.overflow.startswith("truncate")
            ):
                _add_hidden(out, name, "cut", Ragged(lost.astype(np.int32)), PLAIN)
            if own.answers is not None and len(gone := _mark_answers(spec, name, own, lost, out)):
                notes.unanswered[name] = len(gone), [chunk.place(at) for at in kept[gone[:5]]]
    out.columns = {
        name: out.columns[name] for name in spec.fields if name in out.columns
    } | out.columns
    return out, kept


def _check_aligned(spec: Spec, group: Mapping[str, Draft], chunk: Chunk) -> None:
    for name, own in group.items() if len(group) > 1 else ():
        own.column = own.column.deepened(1)
        if not own.column.depth or (
            name in spec.codecs and spec.codecs[name].subwords and not own.listed
        ):
            raise ValueError(
                f"field '{name}' is aligned with another, so it needs one entry per word "
                f"({chunk.where(0) if len(chunk) else 'no samples'}): give it a list, or a "
                "tokenizer that splits words first, as in ('whitespace', Subwords(...))"
            )
        first = next(iter(group))
        counts, wanted = own.column.lengths(), group[first].column.lengths()
        for at in np.flatnonzero(counts != wanted)[:1]:
            raise ValueError(
                f"field '{name}' of {chunk.where(at)} has {counts[at]} entries, but '{first}' has "
                f"{wanted[at]}: aligned fields need one entry per word, so mend the sample or the "
                "tokenizer"
            )


def _kept(drafts: Mapping[str, Draft], chunk: Chunk) -> Array:
    """The samples that no field skips. Raises for a sample that a field refuses."""
    keep = np.ones(len(chunk), bool)
    for overflow in ("skip", "error"):
        for name, own in drafts.items():
            if own.overflow != overflow:
                continue
            extents = own.flat().extents()
            over = (extents > [np.inf if cap is None else cap for cap in own.caps]) & keep[:, None]
            keep &= ~over.any(axis=1)
            for at, axis in np.argwhere(over)[:1] if overflow == "error" else ():
                raise ValueError(
                    f"field '{name}' of {chunk.where(at)} has {extents[at, axis]} tokens on axis "
                    f"{axis + 1}, and max_len leaves room for {own.caps[axis]}: raise it, or set "
                    'overflow="truncate" or "skip"'
                )
    return np.flatnonzero(keep)


def _cut_words(group: Mapping[str, Draft]) -> bool:
    """Cut all fields of a group at the same word. Returns whether any of them asks for cuts."""
    cutting = {
        name: (own, own.caps[0])
        for name, own in group.items()
        if own.caps and own.caps[0] is not None and own.overflow.startswith("truncate")
    }
    if not cutting:
        return False
    if len(ways := {own.overflow for own, _ in cutting.values()}) > 1:
        raise ValueError(
            f"the aligned fields {list(cutting)} are cut from opposite ends: give them one overflow"
        )
    counts = next(iter(group.values())).column.lengths()
    fit = np.min([own.words_that_fit(cap) for own, cap in cutting.values()], axis=0)
    if (fit < counts).any():
        span = (counts - fit) * ("truncate_left" in ways), fit
        for own in group.values():
            own.column = own.column.take(np.arange(len(fit)), span)
    return True


def _finish(spec: Spec, name: str, root: str, own: Draft, sizes: Array, out: Encoded) -> Array:
    """Put a field into ``out``, cut and wrapped. Returns how many tokens each sample lost."""
    column = own.flat().cut(own.caps, own.overflow == "truncate_left")
    lost = sizes - column.sizes()
    side, aligned = spec.side(name), len(spec.aligned(name)) > 1
    codec, words = spec.codecs.get(name), f"{root}#words"
    traits = codec.traits if codec else PLAIN
    one_per_word = not codec or column.depth > 1 or not (own.before or own.after or codec.subwords)
    if own.before or own.after:
        *outer, inner = column.offsets
        wrapped = interleaved(
            [own.before, Ragged(column.values, (inner,)), own.after], len(inner) - 1
        )
        column = Ragged(wrapped.values, (*outer, *wrapped.offsets))
    out.columns[name] = column
    group = (words if one_per_word else name) if column.depth else None
    out.notes.traits[name] = attrs.evolve(
        traits, side=side, group=group, words=bool(codec) and one_per_word
    )
    if not one_per_word and (own.listed or aligned):
        counts, level = own.column.lengths(), own.column.offsets[-1]
        starts = (
            level[:-1] - level[own.column.offsets[0][:-1]].repeat(counts)
            if own.pieces
            else ranges(0, counts)
        )
        hidden = Ragged((starts + len(own.before)).astype(np.int32), own.column.offsets[:1])
        _add_hidden(out, name, "starts", hidden, Traits(side=side, group=words))
    return np.asarray(lost)


def _add_hidden(out: Encoded, name: str, link: str, column: Ragged, traits: Traits) -> None:
    key, all_traits = f"{name}#{link}", out.notes.traits
    out.columns[key], all_traits[key] = column, attrs.evolve(traits, hidden=True)
    all_traits[name] = attrs.evolve(all_traits[name], **{link: key})  # type: ignore[arg-type]


def _mark_answers(spec: Spec, name: str, own: Draft, lost: Array, out: Encoded) -> Array:
    """Add the masks of the answers in field ``name``. Returns the samples with none left."""
    assert own.answers is not None
    column, traits = out.columns[name], out.notes.traits[name]
    lengths, tail = column.lengths(), lost * (own.overflow != "truncate_left")
    body = lengths - len(own.before) - len(own.after)
    left = np.clip(own.answers - tail, 0, body)
    first, count = len(own.before) + body - left, left + len(own.after) * (tail == 0)
    mask = np.zeros(len(column.values), bool)
    mask[ranges(column.offsets[0][:-1] + first, count)] = True
    gone = (left == 0) & ((own.answers > 0) | (tail > 0))
    for other, field in spec.fields.items():
        if isinstance(field, AnswerMask) and field.of == name:
            out.columns[other] = Ragged(mask, column.offsets)
            out.notes.traits[other] = Traits(side=traits.side, group=traits.group)
            _add_hidden(out, other, "unanswered", Ragged(gone.astype(np.int8)), PLAIN)
    return np.flatnonzero(gone)
