"""The Stream: a mixture of sources that is planned a buffer at a time."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, final

import attrs

from text2array_jax._src.core.checks import DefaultStr, check_bools, check_int
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.data.dataset import Dataset
from text2array_jax._src.loading.options import Options
from text2array_jax._src.loading.run import Run, Runnable
from text2array_jax._src.padding.device import Placement
from text2array_jax._src.readers.records import Records
from text2array_jax._src.schema.schema import Schema
from text2array_jax._src.schema.work import encode_chunks
from text2array_jax._src.streams.buffers import Reader
from text2array_jax._src.streams.mixer import check_weights
from text2array_jax._src.streams.packing import Packing
from text2array_jax._src.streams.run import StreamRun
from text2array_jax._src.streams.sources import source_of

Weights: TypeAlias = Mapping[str, float]


@stored("stream")
@final
class Stream(Runnable):
    """Rows from sources of any size, mixed by weight, as data for a :class:`DataLoader`.

    A source is a list of blocks: shards, parts of files, or runs of a Dataset's rows. Each pass
    takes them in a new order, a buffer of them at a time, and shuffles and packs that buffer. Any
    other iterable is read in order, and resumed by reading past what was used.

    A source's rows follow from its data, its name, and the options from ``schema`` to ``seed``,
    ``buffer_size`` and those of packing. So a loader's state resumes with other weights, sources,
    batch size or hosts. It keeps the cursor of a source that is left out, for when that returns.
    A source is refused if its shards differ, or the names or sizes of its files, or a probe of
    the rows in the buffer that it stands in. The code of its functions may change, as long as those
    rows do not. Sources are compared by their vocabularies alone, so it is up to you to encode them
    with the same options, such as ``lower`` and ``eos``.

    Axes that neither ``pack`` nor a :class:`Pad` fixes take the loader's ``shapes``, or else powers
    of two. One that is equally long throughout a buffer, as a vector is, stays so. A batch's
    ``index`` numbers its rows over all hosts, and ``window_source`` counts within a buffer.

    Args:
        sources: One source, which is then named ``"data"``, or several by name. Each is a
            :class:`Dataset`, what :func:`read` gives, or another iterable of samples.
        weights: Each source's share of the rows, by name; equal by default. From the start or a
            change, each stays within two rows of its share. A function from the step to such
            shares is called ahead of time in a thread, so it must depend on the step alone.
        schema: A fitted :class:`Schema`, which encodes the sources that are no Datasets.
        pack: The ``length`` of :func:`pack`. An int is the width of a list of positions too.
            Fix the room for a flat field by naming it in a dict. If samples may be cut, ids
            lose their word starts, unless a field is aligned with the words.
        shuffle: Shuffle the blocks of each pass, and the rows of each buffer.
        seed: Decides those orders.
        repeat: Start a source over when it is used up. Otherwise it leaves, and the Stream ends
            when no source with a weight is left.
        source_field: The name of a new field that holds each row's place in ``sources``.
        buffer_size: About how many values a buffer holds, or characters if they are not encoded
            yet. It takes whole shards, and so may be larger. A source holds two buffers, or three.
        strategy: As for :func:`pack`.
        overflow: As for :func:`pack`.
        max_segments: As for :func:`pack`. It is the width of scalar fields, and with those it
            defaults to the length of a row.

    Example:
        >>> ones, twos = (t2a.Dataset.from_arrays(ids=[[n] * 2] * 10) for n in (1, 2))
        >>> stream = t2a.Stream({"a": ones, "b": twos}, {"a": 2, "b": 1}, pack=4)
        >>> t2a.DataLoader(stream, 3).peek()["ids"].tolist()
        [[1, 1, 1, 1], [2, 2, 2, 2], [1, 1, 1, 1]]
    """

    def __init__(
        self,
        sources: Iterable[Any] | Mapping[str, Iterable[Any]],
        weights: Weights | Callable[[int], Weights] | None = None,
        *,
        schema: Schema | None = None,
        pack: int | Mapping[str, int | None] | None = None,
        shuffle: bool = True,
        seed: int = 0,
        repeat: bool = True,
        source_field: str | None = None,
        buffer_size: int = 2**25,
        strategy: str = DefaultStr("best_fit"),
        overflow: str = DefaultStr("split"),
        max_segments: int | None = None,
    ) -> None:
        self._given = {name: value for name, value in locals().items() if name != "self"}
        check_bools(shuffle=shuffle, repeat=repeat)
        seed, buffer_size = check_int("seed", seed, None), check_int("buffer_size", buffer_size)
        if source_field is not None and not isinstance(source_field, str):
            raise TypeError(f"source_field must name a new field (got {source_field!r:.60})")
        packing = _packing(pack, strategy, overflow, max_segments)
        encode, self._seed = _encoder(schema), seed if shuffle else None
        self._readers = [
            Reader(name, source_of(data, encode, buffer_size), packing, self._seed, bool(repeat))
            for name, data in _by_name(sources).items()
        ]
        self._weights = _weights_by_step(weights, [reader.name for reader in self._readers])
        self._identity = {
            "shuffle": bool(shuffle),
            "seed": seed,
            "buffer_size": buffer_size,
            "pack": packing and attrs.asdict(packing),
        }

    def __repr__(self) -> str:
        return f"Stream({[reader.name for reader in self._readers]})"

    def _arguments(self) -> dict[str, Any]:
        return {k: value for k, value in self._given.items() if not isinstance(value, DefaultStr)}

    def _run(self, options: Options, placement: Placement) -> Run:
        if options.bucket_by:
            raise ValueError(
                "bucket_by and max_tokens need the lengths of all rows, but a Stream reads them a "
                "buffer at a time: give the loader a batch_size, and the Stream pack"
            )
        if (options.shuffle and self._seed is None) or options.seed not in (0, self._seed):
            raise ValueError("a Stream orders its rows itself: give shuffle and seed to the Stream")
        source_field = self._given["source_field"]
        return StreamRun(
            self, self._readers, self._weights, self._identity, source_field, options, placement
        )


def _by_name(sources: Any) -> Mapping[str, Any]:
    if isinstance(sources, list | tuple) and sources and isinstance(sources[0], Dataset | Records):
        raise TypeError("several sources need names: give a dict, as in {'web': web, 'code': code}")
    named = sources if isinstance(sources, Mapping) else {"data": sources}
    if not named:
        raise ValueError("a Stream needs at least one source")
    for name, source in named.items():
        if not isinstance(name, str):
            raise TypeError(f"the name of a source must be a string (got {name!r})")
        if not isinstance(source, Iterable) and not hasattr(source, "__getitem__"):
            raise TypeError(
                f"source '{name}' must be a Dataset, what read() gives, or other samples (got "
                f"{source!r:.60})"
            )
    return named


def _packing(length: Any, strategy: str, overflow: str, max_segments: Any) -> Packing | None:
    if length is not None:
        return Packing(length, str(strategy), str(overflow), max_segments)
    if max_segments is not None or not all(isinstance(o, DefaultStr) for o in (strategy, overflow)):
        raise ValueError(
            "strategy, overflow and max_segments are options of packing: give pack too"
        )
    return None


def _encoder(schema: Any) -> Callable[[Iterable[Chunk]], Dataset]:
    if schema is None:
        return lambda chunks: Dataset.from_samples(s for chunk in chunks for s in chunk.records())
    if not isinstance(schema, Schema):
        raise TypeError(f"schema must be a fitted Schema (got {schema!r:.60})")
    schema._state.require_fit()
    return functools.partial(encode_chunks, schema._state)


def _weights_by_step(weights: Any, names: list[str]) -> Callable[[int], list[float]]:
    if callable(weights):
        return lambda step: check_weights(weights(step), names, f"weights({step})")
    constant = [1.0] * len(names) if weights is None else check_weights(weights, names)
    return lambda _: constant
