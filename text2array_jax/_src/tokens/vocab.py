"""A store of tokens for each field, and samples seen through it."""

import contextlib
import itertools
from collections import UserDict, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, Self

import attrs

from text2array_jax._src.core.checks import suggest, warn
from text2array_jax._src.core.display import progress
from text2array_jax._src.core.files import PathLike, document_bytes, load_document, save_bytes
from text2array_jax._src.core.nested import (
    all_strings,
    check_depth,
    entries,
    flatten,
    is_nested,
    joined,
    strings,
)
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.core.samples import (
    FieldName,
    Sample,
    as_samples,
    is_indexable,
    is_instance,
    iterate,
    named,
    sample_number,
)
from text2array_jax._src.tokens.counting import Counts, VocabOptions, token_tuple, total
from text2array_jax._src.tokens.store import StringStore, from_state
from text2array_jax._src.tokens.vocabulary import lookup

_FORMAT = 1


class Vocab(UserDict[FieldName, StringStore]):
    """A dictionary from field names to their :class:`StringStore`.

    ``Vocab(old)`` takes a text2array vocabulary and keeps its ids.

    Example:
        >>> samples = [{"ws": ["to", "be", "or", "not", "to", "be"], "year": 1603}]
        >>> vocab = t2a.Vocab.from_samples(samples, options={"ws": {"min_count": 2}})
        >>> list(vocab["ws"])
        ['<pad>', '<unk>', 'to', 'be']
        >>> list(vocab.stoi(samples))
        [{'ws': [2, 3, 1, 1, 2, 3], 'year': 1603}]
    """

    PAD_TOKEN = "<pad>"
    UNK_TOKEN = "<unk>"

    def __getitem__(self, name: FieldName) -> StringStore:
        try:
            return super().__getitem__(name)
        except KeyError:
            raise KeyError(f"no vocabulary found for field name '{name}'") from None

    def __setitem__(self, name: FieldName, store: StringStore) -> None:
        foreign = is_instance(store, "text2array.StringStore")
        self.data[name] = StringStore(store, store.default) if foreign else store

    @classmethod
    def from_samples(
        cls,
        samples: Iterable[Sample],
        options: Mapping[FieldName, Mapping[str, Any]] | None = None,
        pbar: Any = None,
    ) -> Self:
        """Count the tokens of every field that holds strings, in one pass.

        Special tokens get the first ids, in the order pad, unk, bos, eos, ``specials``. The
        others follow by count, ties in the order first seen.

        Args:
            samples: The samples to count.
            options: For each field, any of ``min_count`` (1), ``max_size`` (not counting special
                tokens), ``pad`` (``"<pad>"``; only for a field of sequences), ``unk``
                (``"<unk>"``), ``bos``, ``eos`` and ``specials``. None leaves a token out.
            pbar: A tqdm bar to update. By default one is shown on a terminal.
        """
        defaults = VocabOptions(pad=cls.PAD_TOKEN, unk=cls.UNK_TOKEN)
        chosen = {name: defaults.updated(name, given) for name, given in (options or {}).items()}
        with contextlib.closing(progress("Counting", samples) if pbar is None else pbar) as bar:
            counts = _count(samples, bar)
        for name in chosen.keys() - counts.keys():
            hint = suggest(name, counts)
            warn(f"options name '{name}', but no such field holds strings: {hint}")
        stores = {}
        for name, found in counts.items():
            wanted = chosen.get(name, defaults)
            if not found.depth:
                wanted = attrs.evolve(wanted, pad=None)
            stores[name] = wanted.store(total([found]))
        return cls(stores)

    def extend(self, samples: Iterable[Sample], fields: Iterable[FieldName] | None = None) -> None:
        """Add the unseen tokens of ``fields`` (by default, all), keeping every present id."""
        stores = {name: self[name] for name in token_tuple(self if fields is None else fields)}
        for number, sample in enumerate(iterate(samples)):
            for name, store in stores.items():
                store.update(_tokens(sample[name], name, number))

    def coverage(self, samples: Iterable[Sample]) -> dict[FieldName, float]:
        """For each field, the share of the tokens in ``samples`` that its store knows."""
        counts = {name: total([found]) for name, found in _count(samples).items()}
        return {
            name: sum(n for token, n in counter.items() if token in self[name]) / counter.total()
            for name, counter in counts.items()
            if name in self
        }

    def stoi(self, samples: Iterable[Sample]) -> Iterable[Sample]:
        """``samples`` with ids for their strings; fields with no store pass through.

        The result is lazy, and is re-iterable, sized and indexable when ``samples`` is.
        """
        return _view(self, samples, to_ids=True)

    def itos(self, samples: Iterable[Sample]) -> Iterable[Sample]:
        """The inverse of :meth:`stoi`. Arrays of ids become nested lists of strings."""
        return _view(self, samples, to_ids=False)

    def save(self, path: PathLike) -> None:
        """Write the vocabulary to a JSON file, atomically."""
        stores = {name: StringStore.__getstate__(store) for name, store in self.items()}
        save_bytes(path, document_bytes("vocab", _FORMAT, {"stores": stores}))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read what :meth:`save` wrote."""
        stores = load_document(path, "vocab", _FORMAT)["stores"]
        return cls({name: from_state(state) for name, state in stores.items()})


def _walk(value: Any) -> Iterator[Any]:
    if is_nested(value):
        for entry in entries(value):
            yield from _walk(entry)
    else:
        yield value


def _leaves(value: Any, name: str, number: int, most: int | None = None) -> list[Any]:
    """The leaves of a value of sample ``number``, however unevenly it nests."""
    try:
        return list(itertools.islice(_walk(value), most))
    except RecursionError:
        check_depth(value, name, sample_number(number))
        raise


def _tokens(value: Any, name: str, number: int) -> list[str]:
    """The leaves of one value, all of which must be strings."""
    return strings(_leaves(value, name, number), (), name, lambda _: sample_number(number))


def _holds_strings(value: Any, name: str, number: int) -> bool:
    if getattr(getattr(value, "dtype", None), "kind", "O") in "biuf":
        return False
    return any(isinstance(leaf, str) for leaf in _leaves(value, name, number, 1))


def _all_tokens(values: dict[int, Any], name: str) -> list[str]:
    """The strings in ``values``, which are keyed by the number of their sample."""
    try:
        return strings(*flatten(list(values.values()), name, sample_number), name, sample_number)
    except (TypeError, ValueError):  # uneven nesting, or values that are not strings
        texts = [(n, value) for n, value in values.items() if _holds_strings(value, name, n)]
        return joined([_tokens(value, name, n) for n, value in texts])


def _count(samples: Any, bar: Any = None) -> dict[str, Counts]:
    """The counts of each field that holds strings. Its depth is 1 if any value is a sequence."""
    counts: dict[str, Counts] = {}
    nested: set[str] = set()  # fields that had a sequence before they had a string
    waiting: dict[str, dict[int, Any]] = defaultdict(dict)  # field -> sample number -> value

    def flush() -> None:
        for name, values in waiting.items():
            depth = int(name in nested or any(map(is_nested, values.values())))
            counts[name].add(_all_tokens(values, name), depth)
        waiting.clear()

    for number, sample in enumerate(iterate(samples)):
        if not hasattr(sample, "items"):
            sample = named(sample, None, sample_number(number))
        for name, value in sample.items():
            if name not in counts and _holds_strings(value, name, number):
                counts[name] = Counts()
            if name in counts:
                waiting[name][number] = value
            elif is_nested(value):
                nested.add(name)
        if bar is not None:
            bar.update()
        if number % 256 == 255:
            flush()
    flush()
    return counts


@stored("view")
class View(Iterator[Sample]):
    """The samples of ``source``, through ``vocab`` to ids or back to strings.

    Each loop starts anew, except that the one after ``next(view)`` continues from there.
    """

    def __init__(self, vocab: Any, source: Any, to_ids: bool) -> None:
        self._vocab, self._source, self._to_ids = vocab, source, to_ids
        self._cursor: Iterator[Sample] | None = None

    def _arguments(self) -> dict[str, Any]:
        return {"vocab": self._vocab, "source": self._source, "to_ids": self._to_ids}

    @property
    def _reshuffles(self) -> bool:
        return getattr(self._source, "_reshuffles", False)

    @property
    def _nested(self) -> Any:
        return self._source._nested

    def _convert(self, sample: Sample, number: int) -> Sample:
        convert, stores = _ids if self._to_ids else _strings, self._vocab.data
        converted = dict(sample)
        for name, value in converted.items():
            if (store := stores.get(name)) is not None:
                try:
                    converted[name] = convert(store, value, name, number)
                except RecursionError:
                    check_depth(value, name, sample_number(number))
                    raise
        return converted

    def __iter__(self) -> Iterator[Sample]:
        cursor, self._cursor = self._cursor, None
        return cursor or map(self._convert, iterate(self._source), itertools.count())

    def __next__(self) -> Sample:
        self._cursor = iter(self)
        return next(self._cursor)


@stored("sized view")
class SizedView(View):
    """A :class:`View` of a source with a length."""

    def __len__(self) -> int:
        return len(self._source)


@stored("sequence view")
class SequenceView(SizedView, Sequence[Sample]):
    """A :class:`View` of a source with a length and positions."""

    def __getitem__(self, index: Any) -> Any:
        at = range(len(self))[index]
        if isinstance(at, range):
            return SequenceView(self._vocab, [self._source[i] for i in at], self._to_ids)
        return self._convert(self._source[at], at)


def _view(vocab: Any, source: Any, to_ids: bool) -> View:
    """The view that can do all that ``source`` can."""
    source = as_samples(source)
    if is_indexable(source):
        return SequenceView(vocab, source, to_ids)
    return (SizedView if isinstance(source, Sized) else View)(vocab, source, to_ids)


def _ids(store: StringStore, value: Any, name: str, number: int) -> Any:
    """``value`` with ids for its strings, however unevenly it nests."""

    def where(_: int) -> str:
        return sample_number(number)

    known: Any = getattr(store, "map", None)
    if type(value) is list and value:  # the common shapes, with no call per token
        if type(value[0]) is str and all_strings(value):
            return lookup(store, value, name, where)
        if set(map(type, value)) == {list} and type(store) is StringStore:
            with contextlib.suppress(KeyError, TypeError):  # then not all are known tokens
                return [[known[token] for token in inner] for inner in value]
    if isinstance(value, str):
        return lookup(store, [value], name, where)[0]
    return [_ids(store, v, name, number) for v in entries(value)] if is_nested(value) else value


def _strings(store: StringStore, value: Any, name: str, number: int) -> Any:
    """``value`` with strings for its ids."""
    if isinstance(value, str):
        return value
    if is_nested(value):
        return [_strings(store, entry, name, number) for entry in entries(value)]
    if hasattr(value, "__index__") and not 0 <= value < len(store):
        raise IndexError(
            f"id {value} in field '{name}' of sample {number} is out of range: its vocabulary has "
            f"ids 0 to {len(store) - 1}, so remove padding and ignored positions first"
        )
    return store[value]
