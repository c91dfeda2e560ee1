"""A store of tokens for each field."""

import contextlib
import itertools
from collections import UserDict, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import attrs

from text2array_jax._src.core.checks import suggest, warn
from text2array_jax._src.core.files import PathLike, load_document, save_document
from text2array_jax._src.core.nested import (
    check_depth,
    entries,
    flatten,
    is_nested,
    joined,
    strings,
)
from text2array_jax._src.core.progress import progress
from text2array_jax._src.core.samples import (
    FieldName,
    Sample,
    is_instance,
    iterate,
    named,
    sample_number,
)
from text2array_jax._src.tokens.counting import Counts, VocabOptions, token_tuple, total
from text2array_jax._src.tokens.store import StringStore, from_state
from text2array_jax._src.tokens.views import view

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
        foreign = is_instance(store, "text2array", "StringStore")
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
        return view(self, samples, to_ids=True)

    def itos(self, samples: Iterable[Sample]) -> Iterable[Sample]:
        """The inverse of :meth:`stoi`. Arrays of ids become nested lists of strings."""
        return view(self, samples, to_ids=False)

    def save(self, path: PathLike) -> None:
        """Write the vocabulary to a JSON file, atomically."""
        stores = {name: StringStore.__getstate__(store) for name, store in self.items()}
        save_document(path, "vocab", _FORMAT, {"stores": stores})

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
