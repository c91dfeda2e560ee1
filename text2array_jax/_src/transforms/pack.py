"""Several samples in each row."""

from collections.abc import Mapping

import attrs
import numpy as np

from text2array_jax._src.core import seeds
from text2array_jax._src.core.checks import check_choice, check_int, check_optional_int, warn
from text2array_jax._src.core.ragged import Column, Ragged, run_sum
from text2array_jax._src.core.samples import Array, numbered
from text2array_jax._src.core.truncation import TRUNCATING, kept_span, refuse_overflow
from text2array_jax._src.data.axes import Alignment, Axis
from text2array_jax._src.data.columns import Stitched
from text2array_jax._src.data.dataset import Dataset, table_of
from text2array_jax._src.data.table import COUNTS, FieldData, FieldTable
from text2array_jax._src.plans import packing
from text2array_jax._src.plans.packing import Pieces
from text2array_jax._src.transforms.flat_packing import FlatFields
from text2array_jax._src.transforms.row_lengths import RowLengths

STRATEGIES = "best_fit", "concat"
OVERFLOWS = "split", "truncate", "truncate_left", "skip", "error"
#: The alignment of the fields that have one value for each sample of a row.
_PER_SEGMENT = Alignment("#segment", of_words=False)


def pack(
    data: Dataset,
    length: int | Mapping[str, int | None],
    *,
    strategy: str = "best_fit",
    overflow: str = "split",
    max_segments: int | None = None,
    seed: int | None = None,
) -> Dataset:
    """Put several samples in each row, so that little of a batch is padding.

    ::

        samples       [5, 6]  [7, 8, 9]
        row of 6      5 6 7 8 9 0
        segment_ids   1 1 2 2 2 0
        positions     0 1 0 1 2 0

    Fields of equal length are packed in step, and a scalar field becomes one value per segment.
    The result shares the values of ``data``, and its batches are padded to ``length``.

    Args:
        data: The samples to pack.
        length: The length of a row, or one for each field, as for source and target. For a
            flat field, an int counts its words, and room for their characters is chosen from the
            data; an entry under its name gives that room. Rows respect both.
        strategy: ``"best_fit"`` never splits a sample that fits a row. ``"concat"`` joins all
            samples and cuts wherever a row ends.
        overflow: For a sample longer than a row: ``"split"``, ``"truncate"``,
            ``"truncate_left"``, ``"skip"`` or ``"error"``.
        max_segments: The most samples in a row.
        seed: Shuffle the samples first.

    Notes:
        - ``"best_fit"`` is best-fit decreasing. Truncation here may cut off ``eos``, and
          :meth:`Dataset.stats` counts what is lost, and the samples that were split over rows.
          There is a warning if a split may part an answer from its prompt.
        - Fields of different lengths cannot be split in step, so they need ``"best_fit"`` and, for
          samples that are too long, another ``overflow``.
        - The room that is chosen for a flat field is about its mean for such a row, and at least
          the longest sample's. ``overflow`` applies to a sample over either length, and cuts
          between words.
        - Only a ``Text(flat=True)`` of two ragged axes, or of subwords, gets that second length.
          Deeper fields are packed along their first axis alone. For plain samples, and in
          :func:`windows`, a length counts words.
        - Flat subwords cannot be cut here, so give their :class:`Text` a ``max_len`` that fits a
          row.

    Example:
        >>> rows = t2a.pack(t2a.Dataset.from_arrays(ids=[[5, 6], [7, 8, 9]]), 6)
        >>> t2a.collate(rows).segment_ids("ids")
        array([[1, 1, 2, 2, 2, 0]], dtype=int32)
    """
    check_choice("strategy", strategy, STRATEGIES)
    check_choice("overflow", overflow, OVERFLOWS)
    max_segments = check_optional_int("max_segments", max_segments)
    flat = FlatFields.of(source := table_of(data), length)
    groups = flat.groups
    if max(groups.limits) >= 2**31:
        raise ValueError(f"length must be under 2**31, to fit an array's axis (got {length!r})")
    pieces = groups.uncut()
    if seed is not None:
        pieces = pieces.take(seeds.permutation(source.size, check_int("seed", seed, None), "pack"))
    pieces = _apply_overflow(groups, pieces, overflow)
    if strategy == "best_fit":
        pieces = packing.split(pieces, groups.limits[0], groups.limits[0])
    pieces = flat.fitted(pieces, overflow)
    kept = np.zeros_like(groups.sizes)  # how much is left of each sample, if they were truncated
    kept[pieces.samples] = pieces.sizes
    skipped = source.size - np.count_nonzero(np.bincount(pieces.samples))
    if strategy == "concat":
        groups.require_one('strategy="concat" cuts samples', 'use strategy="best_fit"')
        pieces, bounds = packing.concatenate(pieces, groups.limits[0], max_segments)
    elif flat.fields:
        pieces, bounds = flat.best_fit(pieces, max_segments)
    else:
        pieces, bounds = packing.best_fit(pieces, groups.limits, max_segments)

    axes = [_packed_axis(groups, number, pieces, bounds) for number in range(len(groups.names))]
    most = max_segments or int(np.diff(bounds).max(initial=1))
    per_segment = attrs.evolve(axes[0], length=most, segments=None)
    table = groups.cut(pieces, bounds, axes)
    for name, field in table.items():
        if not source[name].is_sequence:
            field = field.replace(axes=(per_segment, *field.axes))
            field = field.with_info(
                alignment=_PER_SEGMENT, empty_shape=(0, *field.info.empty_shape)
            )
        elif overflow in TRUNCATING and groups.limit(groups.number(name)):
            field = _count_truncated(field, name, groups, pieces, kept)
        table[name] = field.map(lambda counts: Ragged(counts.values, (bounds,)), COUNTS)
    _warn_of_split_answers(source, pieces)
    flat.set_lengths(table, pieces, bounds)
    table.count_skipped(int(skipped))
    return Dataset(table)


def _packed_axis(groups: RowLengths, number: int, pieces: Pieces, bounds: Array) -> Axis:
    """The axis of a group, whose rows are the ``pieces`` between each two ``bounds``."""
    starts, sizes = pieces.starts[:, number], pieces.sizes[:, number]
    fullest = int(run_sum(sizes, bounds).max(initial=1)) if groups.repeats(number) else None
    return Axis(
        length=groups.limit(number) or fullest,
        packed_samples=groups.table.size,
        segments=Stitched(None, bounds, pieces.samples, starts, sizes),
        packed_from=Ragged(np.column_stack([pieces.samples, starts]).ravel(), (2 * bounds,)),
    )


def _apply_overflow(groups: RowLengths, pieces: Pieces, overflow: str) -> Pieces:
    """Whole samples, with ``overflow`` applied to those over a limit."""
    for number, limit in enumerate(groups.limits):
        name, sizes = groups.names[number][0], pieces.sizes[:, number]
        if overflow == "error":
            fix = 'raise length, or set overflow="split" or "truncate"'
            refuse_overflow(name, sizes[:, None], [limit], numbered(pieces.samples), fix)
        elif overflow == "skip":
            pieces = pieces.take(np.flatnonzero(sizes <= limit))
        elif overflow in TRUNCATING:
            pieces.starts[:, number], pieces.sizes[:, number] = kept_span(sizes, limit, overflow)
        elif (over := sizes > limit).any():
            sample = f"field '{name}' of sample {pieces.samples[over][0]}"
            problem = f"{sample} has length {sizes[over][0]}, more than a row of {limit}"
            groups.require_one(problem, 'set overflow="truncate" or "skip"')
    return pieces


def _warn_of_split_answers(source: FieldTable[Column], pieces: Pieces) -> None:
    masks = [name for name, field in source.items() if field.unanswered is not None]
    if masks and len(split := np.flatnonzero(np.bincount(pieces.samples) > 1)):
        warn(
            f"pack splits {len(split):,} samples over rows, first sample {split[0]}, so an answer "
            f"that '{masks[0]}' marks may train without its prompt: use longer rows, or "
            'overflow="truncate" or "skip", with strategy="best_fit"'
        )


def _count_truncated(
    field: FieldData[Column], name: str, groups: RowLengths, pieces: Pieces, kept: Array
) -> FieldData[Column]:
    """``field``, whose counts are one for each piece, with what the row's length cut off added."""
    number, every = groups.number(name), np.arange(len(pieces.samples))
    lost = (groups.sizes[:, number] - kept[:, number])[pieces.samples]
    before = 0 if field.cut is None else field.cut.take(every).values
    field = field.replace(cut=Ragged((lost + before).astype(np.int32)))
    if field.unanswered is None:
        return field
    short, unanswered = pieces.take(np.flatnonzero(lost)), field.unanswered.take(every)
    span = short.starts[:, number], short.sizes[:, number]
    answers = groups.table[name].values.take(short.samples, span)
    unanswered.values[lost > 0] = run_sum(answers.values, answers.bounds()) == 0
    return field.replace(unanswered=unanswered)
