"""Seeded toy corpora, for examples, tests and benchmarks.

Only exactly rounded arithmetic turns random bits into choices, so every machine makes the same.
"""

import functools
import itertools
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from text2array_jax._src.core.checks import check_choice, check_int
from text2array_jax._src.core.seeds import uniform

_T = TypeVar("_T")
_Samples: TypeAlias = list[dict[str, Any]]

_OPENINGS = ("", "", "I think", "We all felt", "In the end,", "To be honest,", "My friend said")
_SUBJECTS = ("film", "book", "meal", "concert", "hotel", "lecture", "journey", "garden", "play")
_VERBS = ("was", "is", "seemed", "looked", "turned out")
_DEGREES = ("", "", "very", "rather", "quite", "truly")
_ENDINGS = ("", "", "", "last night", "on the whole", "from start to finish", "for the price")
_JUDGEMENTS = {
    **dict.fromkeys(("good", "lovely", "superb", "charming", "pleasant", "splendid"), "positive"),
    **dict.fromkeys(("bad", "dull", "awful", "dreary", "tiresome", "dreadful"), "negative"),
}
_COLOURS = ("red", "green", "blue", "white", "black", "grey", "brown", "golden")
_ANIMALS = ("fox", "owl", "cat", "horse", "crab", "wolf", "swan", "moth")
_ACTIONS = ("runs", "sleeps", "sings", "hides", "waits", "runs away", "comes home", "looks up")
_TAGS = ("NOUN", "VERB", "PRON", "ADP", "DET", "ADJ", "AUX", "ADV", "PROPN", "NUM")
_LEXICON_SIZE = 50_000


def synthetic(
    kind: Literal["sentences", "phrases", "numbers", "palindromes", "zipf"],
    size: int,
    *,
    seed: int = 0,
) -> list[dict[str, Any]]:
    """Make a toy corpus.

    The result depends on the arguments alone, in every process and release, and a smaller corpus
    is the start of a larger one. All seeds share one language, so a second seed gives a test set.

    Args:
        kind: What the samples hold.

            - ``"sentences"``: a short review as ``text``, and a ``label``, ``"positive"`` or
              ``"negative"``, that its adjective decides.
            - ``"phrases"``: ``text`` that says one phrase 2 to 6 times.
            - ``"numbers"``: ``text`` of 4 to 12 numbers below 100 that rise by a constant step.
            - ``"palindromes"``: ``text`` of 3 to 16 spaced letters that reads the same backwards.
            - ``"zipf"``: ``words``, their ``tags`` and their ``chars``, for benchmarks. The word of
              rank ``r`` has a frequency proportional to ``1 / (r + 1)``, and its last letter
              decides its tag. Sentences average 12.5 words, and both they and the words have a
              long tail of lengths.
        size: The number of samples.
        seed: Which corpus of that kind.

    Returns:
        ``size`` dicts.

    Examples:
        >>> t2a.synthetic("sentences", 1)
        [{'text': 'To be honest, the play was charming.', 'label': 'positive'}]
        >>> t2a.synthetic("palindromes", 2)
        [{'text': 'a u a'}, {'text': 'w c p p p p c w'}]
    """
    check_choice("kind", kind, tuple(_KINDS))
    return _KINDS[kind](check_int("size", size, 0), _Dice(kind, check_int("seed", seed, None)))


class _Dice:
    """Random choices. Each call draws from a stream of its own, so the order of calls matters."""

    def __init__(self, *key: int | str) -> None:
        self._key = key
        self._calls = itertools.count()

    def pick(self, count: int, options: Sequence[_T], weights: ArrayLike | None = None) -> list[_T]:
        edges = np.cumsum(np.ones(len(options)) if weights is None else weights)
        draws = uniform(count, "synthetic", *self._key, next(self._calls)) * edges[-1]
        return [options[i] for i in np.searchsorted(edges[:-1], draws, side="right").tolist()]

    def rows(self, count: int, *columns: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
        """``count`` tuples of one uniform choice from each column."""
        return zip(*(self.pick(count, options) for options in columns), strict=True)


def _split(items: list[_T], lengths: Iterable[int]) -> Iterator[list[_T]]:
    offsets = itertools.accumulate(lengths, initial=0)
    return (items[start:stop] for start, stop in itertools.pairwise(offsets))


def _decay(ratio: float, count: int) -> NDArray[np.float64]:
    return np.cumprod(np.full(count, ratio))


def _sentences(size: int, dice: _Dice) -> _Samples:
    columns = _OPENINGS, ("the", "this", "that"), _SUBJECTS, _VERBS, _DEGREES, list(_JUDGEMENTS)
    samples = []
    for *start, adjective, ending, stop in dice.rows(size, *columns, _ENDINGS, "..!"):
        text = " ".join(filter(None, [*start, adjective, ending])) + stop
        samples.append({"text": text[0].upper() + text[1:], "label": _JUDGEMENTS[adjective]})
    return samples


def _phrases(size: int, dice: _Dice) -> _Samples:
    rows = dice.rows(size, range(2, 7), _COLOURS, _ANIMALS, _ACTIONS)
    return [{"text": " ".join(phrase * times)} for times, *phrase in rows]


def _numbers(size: int, dice: _Dice) -> _Samples:
    rows = dice.rows(size, range(45), range(1, 6), range(4, 13))
    return [
        {"text": " ".join(str(first + step * i) for i in range(count))}
        for first, step, count in rows
    ]


def _palindromes(size: int, dice: _Dice) -> _Samples:
    lengths = dice.pick(size, range(2, 9))
    halves = _split(dice.pick(sum(lengths), string.ascii_lowercase), lengths)
    shared_middles = dice.pick(size, (0, 1))
    return [
        {"text": " ".join(half + half[::-1][shared:])}
        for half, shared in zip(halves, shared_middles, strict=True)
    ]


@functools.cache
def _lexicon() -> tuple[str, ...]:
    """Distinct words by rank. Rarer ones are longer, and a few are as long as web addresses."""
    dice = _Dice("lexicon")
    ranks = np.arange(1, _LEXICON_SIZE + 1)
    lengths = 1 + np.searchsorted([4, 50, 600, 5000], ranks)
    lengths += dice.pick(_LEXICON_SIZE, range(12), _decay(0.5, 12))
    very_long = slice(1000, None, 150)
    lengths[very_long] = dice.pick(len(ranks[very_long]), range(20, 200), _decay(0.97, 180))
    letters = dice.pick(int(lengths.sum()), string.ascii_lowercase)
    return tuple(dict.fromkeys(map("".join, _split(letters, lengths.tolist()))))


def _zipf(size: int, dice: _Dice) -> _Samples:
    lexicon = _lexicon()
    lengths = dice.pick(size, range(1, 161), np.arange(5, 165) * _decay(0.8726, 160))
    words = dice.pick(sum(lengths), lexicon, 1 / np.arange(2, len(lexicon) + 2))
    tag_of = dict(zip(string.ascii_lowercase, itertools.cycle(_TAGS)))
    return [
        {"words": row, "tags": [tag_of[word[-1]] for word in row], "chars": list(map(list, row))}
        for row in _split(words, lengths)
    ]


_KINDS: dict[str, Callable[[int, _Dice], _Samples]] = {
    "sentences": _sentences,
    "phrases": _phrases,
    "numbers": _numbers,
    "palindromes": _palindromes,
    "zipf": _zipf,
}
