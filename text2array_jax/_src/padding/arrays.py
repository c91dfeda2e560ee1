"""Padded arrays that know their lengths."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self, final

import jax
import jax.export
import numpy as np

from text2array_jax._src.core.checks import check_bools, suggest
from text2array_jax._src.core.dtypes import is_text
from text2array_jax._src.core.pickling import _restore, restores
from text2array_jax._src.data.rows import TrackedList
from text2array_jax._src.kernels.masks import (
    attention_mask_in,
    length_mask_in,
    segment_positions_in,
)
from text2array_jax._src.kernels.modes import any_mode, enable_x64
from text2array_jax._src.kernels.segments import Pooling, segment_pool
from text2array_jax._src.padding.words import flat_starts, namespace, spread, subword_numbers


class Layout(NamedTuple):
    """How one field was padded. Arrays are named by their position among the extra leaves."""

    #: The lengths of each ragged axis.
    lengths: tuple[int, ...] = ()
    side: str = "right"
    specials: tuple[int, ...] = ()
    words: bool = False
    segments: int | None = None
    #: Each word's first id before padding, the number of words, and the side they are padded on.
    starts: tuple[int, int, str] | None = None
    #: For each cell of a flat field, 1 plus the position of its word.
    word_numbers: int | None = None
    #: True where a cell stands for no target.
    missing: int | None = None

    @property
    def flat(self) -> bool:
        """Whether the array has the last two ragged axes as one."""
        return self.word_numbers is not None

    def moved(self, by: int) -> "Layout":
        """The layout for extra leaves that stand ``by`` places later."""
        starts = self.starts and (self.starts[0] + by, self.starts[1] + by, self.starts[2])
        segments = None if self.segments is None else self.segments + by
        lengths = tuple(at + by for at in self.lengths)
        numbers = self.word_numbers and self.word_numbers + by
        missing = self.missing and self.missing + by
        return self._replace(
            lengths=lengths, segments=segments, starts=starts, word_numbers=numbers, missing=missing
        )


@any_mode("ids")
def _among(ids: Any, specials: tuple[int, ...]) -> Any:
    xp = namespace(ids)
    return xp.isin(ids, xp.asarray(specials))


@final
class Arrays(dict[str, Any]):
    """A batch: a dict from field name to padded array, and a JAX pytree.

    It carries the true lengths, so masks never depend on the pad value. Its methods give NumPy
    arrays on the host and JAX arrays on a device or under ``jit``. ``copy()``, ``|``, pickling
    and assigning an array of the same shape keep the lengths. String fields stay on the host,
    and any pytree operation drops them.

    Notes:
        - Lengths are leaves of the pytree, so ``jax.tree.map`` reaches them too. Its structure
          follows from the Schema and the options, never from the samples: only fields that were
          declared aligned share a leaf.
        - Reading a string field after a pytree operation, such as ``jit``, is a ``KeyError`` that
          says so.

    Example:
        >>> x = t2a.collate([{"ws": [5, 0, 6]}, {"ws": [7]}], rows=3)
        >>> x.mask("ws").astype(int)
        array([[1, 1, 1],
               [1, 0, 0],
               [0, 0, 0]])
        >>> x.lengths("ws").tolist(), x.valid.tolist()
        ([3, 1, 0], [True, True, False])
    """

    # Batches share these, so they are replaced and never changed. The first extra is the index.
    _layouts: Mapping[str, Layout] = {}
    _extras: tuple[Any, ...] = ()
    _dropped: tuple[str, ...] = ()

    @property
    def index(self) -> Any:
        """``[B]``: each row's index in its Dataset, or its row number; -1 on filler rows."""
        if not self._extras:
            raise AttributeError("these Arrays have no rows: make them with to_array or collate")
        return self._extras[0]

    @property
    def valid(self) -> Any:
        """``[B]``, bool: False on filler rows."""
        return self.index >= 0

    def lengths(self, name: str, axis: int = 1) -> Any:
        """int32, shape ``array.shape[:axis]``: the true length of each list on ``axis``."""
        layout = self._layout(name)
        depth = len(layout.lengths) - layout.flat
        if axis == 0 or abs(axis) > depth:
            raise ValueError(
                f"field '{name}' has {depth} ragged axes, counted from 1 (got axis {axis})"
            )
        if layout.flat and axis in (depth, -1):
            return self._extras[layout.lengths[-1]].sum(axis=-1, dtype=np.int32)
        return self._extras[layout.lengths[axis - 1 if axis > 0 else depth + axis]]

    def mask(self, name: str, axis: int | None = None, *, specials: bool = True) -> Any:
        """bool, True on real cells: the array's shape, or ``shape[:axis + 1]``.

        For a scalar field it is :attr:`valid`. A missing target is False. ``specials=False`` also
        hides the special tokens of the field's vocabulary, except the unknown token, which stands
        for a real word.
        """
        check_bools(specials=specials)
        layout, array, mask = self._layout(name), self[name], self._unpadded(name, axis)
        if layout.missing is not None and mask.ndim == array.ndim:
            mask = mask & ~self._extras[layout.missing]
        if not specials and layout.specials and mask.ndim == array.ndim:
            mask = mask & ~_among(array, layout.specials)
        return mask

    def _unpadded(self, name: str, axis: int | None = None) -> Any:
        """False on the padding of ``axis``, by default the last, and on nothing else."""
        layout = self._layout(name)
        axis = len(layout.lengths) - layout.flat if axis is None else axis
        if axis == 0:
            return self.valid
        lengths = self.lengths(name, axis)
        size = self[name].shape[lengths.ndim]
        return length_mask_in(namespace(lengths), lengths, size, layout.side)

    def segment_ids(self, name: str, *, inner: bool = False) -> Any:
        """int32 ``[B, T]``: 0 on padding, else 1, or 1, 2, ... for the samples of a packed row.

        With ``inner`` the segments are words, and the result has the array's shape: 1 plus the
        position of each cell's word in the aligned fields, and 0 for a cell in no word.

        That works for flat fields and for the subwords of split words. Special tokens around the
        words are in no word.
        """
        check_bools(inner=inner)
        if inner:
            return self._word_numbers(name)
        layout = self._layout(name)
        if layout.segments is None:
            return self._unpadded(name, 1).astype(np.int32)
        if layout.flat and len(layout.lengths) == 2:
            return spread(self._extras[layout.segments], self._word_numbers(name))
        return self._extras[layout.segments]

    def positions(self, name: str, *, inner: bool = False) -> Any:
        """int32, like :meth:`segment_ids`: counts from 0 in each segment, and is 0 on padding."""
        segments = self.segment_ids(name, inner=inner)
        return segment_positions_in(namespace(segments), segments)

    def attention_mask(
        self, name: str, keys: str | None = None, *, inner: bool = False, **options: Any
    ) -> Any:
        """bool ``[B, 1, T, S]``, by :func:`attention_mask`. ``keys`` names another field.

        With ``inner``, a cell sees only those of its own word.
        """
        queries = self.segment_ids(name, inner=inner)
        others = None if keys is None else self.segment_ids(keys, inner=inner)
        traced = [value for value in options.values() if isinstance(value, jax.Array)]
        return attention_mask_in(namespace(queries, *traced), queries, others, **options)

    @any_mode()
    def pool(self, name: str, values: Any, how: Pooling) -> Any:
        """One entry for each word, by :func:`segment_pool`, from one for each cell of ``name``.

        The result is shaped like the aligned fields, then has the other axes of ``values``. The
        field may be flat, padded word by word, or subwords of split words.

        Example:
            >>> x = t2a.collate([{"cs": [[1, 2], [3]]}], pad={"cs": t2a.Pad(flat=True)})
            >>> x["cs"].tolist(), x.pool("cs", x["cs"], "sum").tolist()
            ([[1, 2, 3]], [[3, 3]])
        """
        layout, numbers = self._layout(name), self._word_numbers(name)

        def pooled() -> jax.Array:
            if layout.flat:
                return segment_pool(
                    values, numbers, self._extras[layout.lengths[-1]].shape[-1], how
                )
            if layout.starts or len(layout.lengths) == 1:
                return segment_pool(values, numbers, self.word_starts(name).shape[-1], how)
            return segment_pool(values, numbers > 0, 1, how).squeeze(numbers.ndim - 1)

        if namespace(values, numbers) is not np:
            return pooled()
        with enable_x64(True):  # so that NumPy's values are not narrowed
            return np.array(pooled())

    @any_mode()
    def word_starts(self, name: str) -> Any:
        """int32, shaped like the fields aligned with ``name``: where each word's first id is.

        It counts ``bos`` and left padding, and is 0 where there is no word. With no aligned field,
        its width follows from that of ``name``.

        It is then as wide as the field less its special tokens, or as the field if a :class:`Pad`
        or a sharding fixes that, so that equal shapes compile once.
        """
        starts, is_word = self._words(name)
        return starts * is_word

    def _words(self, name: str) -> tuple[Any, Any]:
        """For each place of a word: where it starts in the array, and whether there is one."""
        layout = self._layout(name)
        if layout.flat:
            counts, sizes = (self._extras[at] for at in layout.lengths[-2:])
            is_word = length_mask_in(namespace(sizes), counts, sizes.shape[-1], layout.side)
            return flat_starts(sizes, self[name].shape[counts.ndim], layout.side), is_word
        if layout.starts is None and not layout.words:
            raise ValueError(
                f"field '{name}' does not know its words: this needs a flat field, or a Text over "
                "split words, that is a list of strings or tokenizer=('whitespace', "
                "Subwords(...)), which pack or windows did not cut"
            )
        lengths = self.lengths(name, -1 if layout.starts else 1)
        xp, size = namespace(lengths), self[name].shape[lengths.ndim]
        if layout.starts is None:
            return xp.arange(size, dtype=np.int32), self.mask(name, 1)
        starts, counts = (self._extras[at] for at in layout.starts[:2])
        if layout.side == "left":
            starts = starts + (size - lengths)[..., None]
        return starts, length_mask_in(xp, counts, starts.shape[-1], layout.starts[2])

    @any_mode()
    def _word_numbers(self, name: str) -> Any:
        layout = self._layout(name)
        if layout.word_numbers is not None:
            return self._extras[layout.word_numbers]
        xp = namespace(real := self._unpadded(name))
        if len(layout.lengths) > 1 and not layout.starts:
            return (1 + xp.arange(real.shape[-2], dtype=np.int32))[:, None] * real
        starts, is_word = self._words(name)
        if layout.starts is None:
            return (1 + starts) * real
        starts = starts * is_word + real.shape[-1] * ~is_word
        numbers = subword_numbers(self[name], starts, real, self.mask(name, specials=False))
        if layout.starts[2] == "right":
            return numbers
        return numbers + (~is_word).sum(axis=-1, keepdims=True, dtype=np.int32) * (numbers > 0)

    def _layout(self, name: str) -> Layout:
        if name not in self:
            self.__missing__(name)
        if name not in self._layouts:
            raise KeyError(
                f"field '{name}' has no lengths, as it was added or given another shape after "
                "padding: ask for those of a field that has them"
            )
        return self._layouts[name]

    def __missing__(self, name: str) -> Any:
        if name in self._dropped:
            raise KeyError(
                f"field '{name}' holds strings, which stay on the host, so jit or another pytree "
                "operation dropped it: read it before that, or encode it as ids"
            )
        raise KeyError(f"no field {name!r} in this batch: {suggest(name, self)}")

    def __setitem__(self, name: str, value: Any) -> None:
        if name in self._layouts:
            before = getattr(self.get(name), "shape", None)
            if before is None or getattr(value, "shape", None) != before:
                self._layouts = {n: layout for n, layout in self._layouts.items() if n != name}
        super().__setitem__(name, value)

    def setdefault(self, name: str, default: Any = None, /) -> Any:
        """As for a dict."""
        if name not in self:
            self[name] = default
        return self[name]

    def update(self, other: Any = (), /, **named: Any) -> None:
        """As for a dict. The fields of other :class:`Arrays` bring their lengths along."""
        padded = isinstance(other, Arrays) and other._extras
        if padded and self._extras and self.index.shape != other.index.shape:
            raise ValueError(
                f"only Arrays of the same rows can be joined (got {self.index.shape} and "
                f"{other.index.shape}): pad both with the same rows="
            )
        for name, value in dict(other, **named).items():
            self[name] = value
        if padded:
            by = 0 if other._extras is self._extras else len(self._extras)
            theirs = {
                n: it.moved(by) for n, it in other._layouts.items() if n in other and n not in named
            }
            self._layouts = {**self._layouts, **theirs}
            self._extras = self._extras[:by] + other._extras

    def copy(self) -> "Arrays":
        """A shallow copy that keeps the lengths."""
        out = Arrays(self)
        vars(out).update(vars(self))
        return out

    def __ior__(self, other: Any) -> Self:  # type: ignore[override]
        self.update(other)
        return self

    def __or__(self, other: Any) -> "Arrays":  # type: ignore[override]
        return self.copy().__ior__(other) if isinstance(other, Mapping) else NotImplemented

    def __ror__(self, other: Any) -> "Arrays":  # type: ignore[override]
        return Arrays(other) | self if isinstance(other, Mapping) else NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        layouts = {name: layout._asdict() for name, layout in self._layouts.items()}
        state = {"layouts": layouts, "extras": self._extras, "dropped": self._dropped}
        return _restore, ("arrays", {"fields": dict(self)}), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._layouts = {name: Layout(**layout) for name, layout in state["layouts"].items()}
        self._extras, self._dropped = state["extras"], state["dropped"]


def _flatten(batch: Arrays) -> tuple[list[Any], Any]:
    strings = [name for name, array in batch.items() if is_text(array)]
    names, dropped = tuple(sorted(batch, key=str)), batch._dropped
    if strings or dropped:
        names = tuple([name for name in names if name not in strings])
        dropped = tuple(sorted({*dropped, *strings}.difference(names), key=str))
    leaves = [*map(batch.__getitem__, names), *batch._extras]
    return leaves, (names, tuple(map(batch._layouts.get, names)), dropped)


def _flatten_with_keys(batch: Arrays) -> tuple[list[Any], Any]:
    leaves, static = _flatten(batch)
    keys = [*static[0], *(f"#{at}" for at in range(len(batch._extras)))]
    return list(zip(map(jax.tree_util.DictKey, keys), leaves, strict=True)), static


def _unflatten(static: Any, children: Any) -> Arrays:
    names, layouts, dropped = static
    leaves = tuple(children)
    batch = Arrays(zip(names, leaves, strict=False))
    batch._layouts = {n: it for n, it in zip(names, layouts, strict=True) if it is not None}
    batch._extras, batch._dropped = leaves[len(names) :], dropped
    return batch


def _from_json(data: bytes) -> Any:
    """The static part of a batch, from an exported function. JSON made lists of its tuples."""

    def tuples(value: Any) -> Any:
        return tuple(map(tuples, value)) if isinstance(value, list) else value

    names, layouts, dropped = tuples(json.loads(data))
    return names, tuple(layout and Layout(*layout) for layout in layouts), dropped


restores("arrays")(lambda fields: Arrays(fields))
jax.tree_util.register_pytree_node(TrackedList, lambda xs: (xs, None), lambda _, xs: list(xs))  # type: ignore[arg-type,return-value]
jax.tree_util.register_pytree_with_keys(Arrays, _flatten_with_keys, _unflatten, _flatten)
# Users' exported functions hold this name, and the fields of Layout in their order.
jax.export.register_pytree_node_serialization(
    Arrays,
    serialized_name="text2array_jax.Arrays",
    serialize_auxdata=lambda static: json.dumps(static).encode(),
    deserialize_auxdata=_from_json,
)
