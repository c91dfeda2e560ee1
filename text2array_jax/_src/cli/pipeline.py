"""The library's main job on a corpus: fit, encode, shuffle, bucket and batch."""

from typing import Any, final

import attrs

from text2array_jax._src.batching.loader import DataLoader
from text2array_jax._src.cli.corpus import Corpus
from text2array_jax._src.cli.guessing import Guess, guess
from text2array_jax._src.cli.options import InspectOptions
from text2array_jax._src.data.dataset import Dataset
from text2array_jax._src.data.stats import Stats
from text2array_jax._src.schema.fields import Text
from text2array_jax._src.schema.schema import Schema

_BATCH_SIZE, _LEAST_BATCHES, _BUCKETED_FIELDS = 32, 4, 3


@final
@attrs.frozen(eq=False, kw_only=True)
class Pipeline:
    """A corpus, encoded with the fields that were guessed for it."""

    corpus: Corpus
    guess: Guess
    schema: Schema
    data: Dataset
    stats: Stats
    #: The fields with lengths of their own: texts first, and the largest of them first.
    sequences: list[str]
    batch_size: int
    max_shapes: int

    @classmethod
    def of(cls, options: InspectOptions) -> "Pipeline":
        """Read and encode what ``options`` name."""
        corpus = Corpus.of(options.source.read(), options.limit)
        guessed = guess(corpus)
        fields = guessed.fields
        schema = Schema(fields).fit(corpus)
        data = schema.encode(corpus)
        stats = data.stats()
        sequences = [
            name
            for name, field in fields.items()
            if stats[name].lengths and not field.aligned_with and name != guessed.spelling
        ]
        sequences.sort(key=lambda name: (not isinstance(fields[name], Text), -stats[name].tokens))
        return cls(
            corpus=corpus,
            guess=guessed,
            schema=schema,
            data=data,
            stats=stats,
            sequences=sequences,
            batch_size=options.batch_size or min(_BATCH_SIZE, -(-len(data) // _LEAST_BATCHES)),
            max_shapes=options.max_shapes,
        )

    @property
    def padded(self) -> list[str]:
        """The fields whose padding is worth showing."""
        spelling = [self.guess.spelling] if self.guess.spelling else []
        return self.sequences[:_BUCKETED_FIELDS] + spelling

    def keywords(self) -> dict[str, Any]:
        """The arguments of the DataLoader, after the data."""
        keywords: dict[str, Any] = {"batch_size": self.batch_size, "shuffle": True}
        if by := self.padded:
            keywords |= {"bucket_by": by[0] if len(by) == 1 else by, "max_shapes": self.max_shapes}
        return keywords | {"pad_last": True}

    def loader(self, **changes: Any) -> DataLoader:
        """The DataLoader, or with ``changes`` one to compare it with."""
        return DataLoader(self.data, **self.keywords() | changes)
