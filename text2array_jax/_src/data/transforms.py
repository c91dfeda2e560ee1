"""``pack``, ``windows`` and ``mix``: new Datasets over the values of others."""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from text2array_jax._src.core import seeds
from text2array_jax._src.core.checks import choice, optional_whole, warn, whole
from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.building import common_blank
from text2array_jax._src.data.columns import Concat, Select, Spans
from text2array_jax._src.data.dataset import Dataset
from text2array_jax._src.data.groups import Groups, as_dataset
from text2array_jax._src.data.traits import Traits, skipped_by
from text2array_jax._src.plans import packing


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
        length: The length of a row, or one for each field, as for source and target.
        strategy: ``"best_fit"`` never splits a sample that fits a row. ``"concat"`` joins all
            samples and cuts wherever a row ends.
        overflow: For a sample longer than a row: ``"split"``, ``"truncate"``,
            ``"truncate_left"``, ``"skip"`` or ``"error"``.
        max_segments: The most samples in a row.
        seed: Shuffle the samples first.

    Example:
        >>> rows = t2a.pack(t2a.Dataset.from_arrays(ids=[[5, 6], [7, 8, 9]]), 6)
        >>> t2a.collate(rows).segment_ids("ids")
        array([[1, 1, 2, 2, 2, 0]], dtype=int32)
    """
    choice("strategy", strategy, ("best_fit", "concat"))
    choice("overflow", overflow, ("split", "truncate", "truncate_left", "skip", "error"))
    max_segments = optional_whole("max_segments", max_segments)
    data = as_dataset(data)
    groups = Groups.of(data, length, "pack")
    if max(groups.limits) >= 2**31:
        raise ValueError(f"length must be under 2**31, to fit an array's axis (got {length!r})")
    pieces = groups.whole()
    if seed is not None:
        pieces = pieces.take(seeds.permutation(len(data), whole("seed", seed, None), "pack"))
    pieces = groups.fitted(pieces, overflow)
    skipped = len(data) - len(pieces.samples)
    if strategy == "concat":
        groups.require_one('strategy="concat" cuts samples', 'use strategy="best_fit"')
        pieces, bounds = packing.concatenate(pieces, groups.limits[0], max_segments)
    else:
        pieces = packing.split(pieces, groups.limits[0], groups.limits[0])
        pieces, bounds = packing.best_fit(pieces, groups.limits, max_segments)

    columns, traits = groups.columns(pieces, bounds)
    for number, names in enumerate(groups.names):
        segments = f"{names[0]}#segments"
        columns[segments] = groups.spans(None, number, pieces, bounds)
        traits[segments] = Traits(hidden=True)
        for name in names:
            traits[name] = attrs.evolve(traits[name], segments=segments)
    ones = np.ones(len(pieces.samples), np.int32)
    most = max_segments or int(np.diff(bounds).max(initial=1))
    for name in groups.scalars:
        columns[name] = Spans(data._columns[name], bounds, pieces.samples, ones, ones)
        traits[name] = attrs.evolve(traits[name], length=most, group="#segment")
    for name, counts in groups.counts(pieces, traits, overflow.startswith("truncate")).items():
        columns[name] = Ragged(counts, (bounds,))
    return _in_order(data, columns, traits, skipped)


def windows(
    data: Dataset, length: int | Mapping[str, int | None], stride: int | None = None
) -> Dataset:
    """Cut long samples into windows of ``length``, one every ``stride`` entries.

    A sample's last window may be short; batches are padded to ``length``. The new fields
    ``window_source`` and ``window_start`` say which sample a window is from, and where in it.
    Fields of equal length are cut in step and scalars are repeated. If sequences differ in
    length, ``length={"context": 384}`` names the one to cut, and the others are repeated whole.
    ``None`` as a length repeats a field even where its lengths happen to be the same.

    Example:
        >>> list(t2a.windows(t2a.Dataset.from_arrays(ids=[[1, 2, 3, 4, 5]]), 3, stride=2))[1]
        {'ids': [3, 4, 5], 'window_source': 0, 'window_start': 2}
    """
    data = as_dataset(data)
    groups = Groups.of(data, length, "windows")
    fix = "name the field to cut, as in length={name: 128}"
    groups.require_one("windows cuts samples", fix, repeat=True)
    size = groups.limits[0]
    stride = optional_whole("stride", stride) or size
    if stride > size:
        raise ValueError(f"stride must be at most {size}, or tokens are lost (got {stride})")
    pieces = packing.split(groups.whole(), size, stride)
    columns, traits = groups.columns(pieces, np.arange(len(pieces.samples) + 1))
    columns |= {name: Select(data._columns[name], pieces.samples) for name in groups.scalars}
    columns |= {name: Ragged(n) for name, n in groups.counts(pieces, traits, False).items()}
    starts = _fit_for_device(pieces.starts[:, 0])
    for name, values in (("window_source", pieces.samples), ("window_start", starts)):
        if name in columns:
            raise ValueError(f"the data already has a field '{name}': take windows only once")
        columns[name] = Ragged(values.copy())
    return _in_order(data, columns, traits, 0)


def _fit_for_device(starts: Array) -> Array:
    """``starts`` in a dtype that JAX keeps, since it narrows int64 to int32 by default."""
    last = starts.max(initial=0)
    if last >= 2**32:
        warn(
            f"window_start reaches {last:,}, which needs 64 bits: enable jax_enable_x64 before "
            "putting these windows on a device, or cut the sample into shorter ones first"
        )
    return starts.astype(np.uint32) if 2**31 <= last < 2**32 else starts


def _in_order(
    source: Dataset, columns: dict[str, Column], traits: dict[str, Traits], skipped: int
) -> Dataset:
    ordered = {name: columns[name] for name in source.fields} | columns
    return Dataset(ordered, traits, source._skipped | skipped_by(ordered, skipped))


def mix(
    datasets: Sequence[Dataset],
    weights: Sequence[float] | Array,
    *,
    size: int | None = None,
    seed: int = 0,
) -> Dataset:
    """Draw from several Datasets in the shares ``weights``, in a seeded random order.

    No sample is repeated until all of its Dataset's samples are used. ``size`` defaults to the
    Datasets' total length. Samples that are never drawn count as ``stats().skipped``.

    Example:
        >>> small, large = t2a.Dataset.from_arrays(x=[1]), t2a.Dataset.from_arrays(x=[2] * 7)
        >>> sorted(sample["x"] for sample in t2a.mix([small, large], [1, 1], size=4))
        [1, 1, 2, 2]
    """
    parts = _with_all_cuts([as_dataset(data) for data in datasets])
    shares = np.asarray(weights, np.float64)
    sizes = [len(part) for part in parts]
    usable = np.isfinite(shares).all() and (shares >= 0).all() and shares.sum() > 0
    if shares.shape != (len(parts),) or not usable:
        raise ValueError(
            f"weights must be {len(parts)} numbers, one per dataset, none negative and not all 0 "
            f"(got {weights!r})"
        )
    for number, part in enumerate(parts):
        if shares[number] and not sizes[number]:
            raise ValueError(f"dataset {number} is empty: leave it out, or give it the weight 0")
        if part._columns.keys() != parts[0]._columns.keys():
            raise ValueError(
                f"dataset {number} has the columns {list(part._columns)}, but dataset 0 has "
                f"{list(parts[0]._columns)}: encode, and pack, all of them alike"
            )
    size = sum(sizes) if size is None else whole("size", size, 0)
    rows = packing.mixture(sizes, shares, size, whole("seed", seed, None))
    columns: dict[str, Column] = {}
    for name in parts[0]._columns:
        own = tuple(part._columns[name] for part in parts)
        columns[name] = Select(Concat(own, common_blank(own, name, "dataset {}".format)), rows)
    skipped = {key: count for part in parts for key, count in part._skipped.items()}
    skipped |= skipped_by(columns, sum(sizes) - len(np.unique(rows)))
    return Dataset(columns, {name: _mixed_traits(parts, name) for name in columns}, skipped)


def _with_all_cuts(parts: list[Dataset]) -> list[Dataset]:
    """``parts``, where one that never truncates a field counts 0 if another does count."""
    cuts = {n: (own.cut, part) for part in parts for n, own in part._traits.items() if own.cut}
    out = []
    for part in parts:
        columns, traits = dict(part._columns), dict(part._traits)
        for name, (cut, other) in cuts.items():
            if name in traits and cut not in columns:
                shape = (len(part), *[1] * other._columns[cut].blank().depth)
                columns[cut] = Ragged.from_dense(np.zeros(shape, np.int32))
                traits[name], traits[cut] = attrs.evolve(traits[name], cut=cut), other._traits[cut]
        out.append(Dataset(columns, traits, part._skipped))
    return out


def _mixed_traits(parts: Sequence[Dataset], name: str) -> Traits:
    all_traits = [part._traits[name] for part in parts]
    first = all_traits[0]
    for number, own in enumerate(all_traits):
        if (
            attrs.evolve(own, length=first.length, group=first.group, empty_shape=first.empty_shape)
            != first
        ):
            raise ValueError(
                f"field '{name}' has another vocabulary or padding in dataset {number} than in "
                "dataset 0: encode all of them with one fitted Schema"
            )
    lengths = [own.length for own in all_traits if own.length]
    return attrs.evolve(
        first,
        length=max(lengths) if len(lengths) == len(parts) else None,
        group=first.group if len({own.group for own in all_traits}) == 1 else None,
    )
