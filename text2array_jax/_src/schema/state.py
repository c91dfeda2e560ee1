"""All that a Schema knows: its fields, how they are aligned, and what fitting found."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, final

from text2array_jax._src.core.checks import DefaultStr, suggest
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.data.table import WINDOW_FIELDS
from text2array_jax._src.fields.base import Codec, Context, Counting, Field
from text2array_jax._src.tokens.counting import Counts
from text2array_jax._src.tokens.vocab import Vocab


@stored("spec")
@final
class SchemaState:
    """The codec of each field. Without ``vocab``, only those that need no samples are fitted."""

    def __init__(
        self, fields: Mapping[str, Field], vocab: Vocab | None = None, **learned: dict[str, Any]
    ) -> None:
        if not fields:
            raise ValueError("a Schema needs a field, as in Schema(text=Text(), label=Label())")
        for name, field in fields.items():
            if not isinstance(name, str) or not isinstance(field, Field):
                raise TypeError(
                    f"field {name!r} must be a Text() or another field (got {field!r:.60})"
                )
        self.fields, self.vocab = dict(fields), Vocab() if vocab is None else vocab
        self.learned = {"depths": {}, "label_types": {}, "marks": {}, **learned}
        self.codecs: dict[str, Codec[Any]] = {}
        context = Context(self.codecs, self.vocab.data, self.learned)
        self.codecs.update({name: field._codec(name, context) for name, field in fields.items()})
        for codec in self.codecs.values():
            codec.link()
        #: For each field, its name and those that ``aligned_with`` leads to, in turn.
        self.leaders = {name: self._leaders(codec) for name, codec in self.codecs.items()}
        roots = {name: leaders[-1] for name, leaders in self.leaders.items()}
        #: For each field, the others that it is aligned with, by any way.
        self.mates = {n: [m for m in fields if m != n and roots[m] == roots[n]] for n in fields}
        self.sides = {name: self._side(name) for name in fields}
        sources = [source for codec in self.codecs.values() for source in codec.sources]
        keys = [source for source in sources if isinstance(source, str)]
        #: The keys that the fields read from each sample; none, if a function may read any.
        self.sources = tuple(dict.fromkeys(keys)) if len(keys) == len(sources) else ()
        #: A field that turns long samples into windows, if there is one.
        self.windowed = self._windowed()
        #: The axes that fields share, kept for each way in which a chunk's fields were nested.
        self.shared_axes: dict[object, list[Any]] = {}
        for codec in self.codecs.values() if vocab is None else ():
            if codec.counting is not Counting.NEEDED:
                codec.fit({})

    def _arguments(self) -> dict[str, Any]:
        return {"fields": self.fields, "vocab": self.vocab, **self.learned}

    def _leaders(self, codec: Codec[Any]) -> list[str]:
        chain = codec.chain("aligned_with")
        if len(chain) > 1 and not all(link.alignable for link in chain):
            raise ValueError(
                f"field '{codec.name}' cannot be aligned with '{codec.aligned_with}', as one of "
                "them has no words to follow: for a prompt and its answer, use AnswerMask"
            )
        return [link.name for link in chain]

    def _side(self, name: str) -> str:
        """The side that ``name`` and the fields aligned with it are padded on."""
        aligned = [other for other in self.fields if other == name or other in self.mates[name]]
        chosen = {side for n in aligned if not isinstance(side := self.codecs[n].side, DefaultStr)}
        if len(chosen) > 1:
            raise ValueError(f"the aligned fields {aligned} need one side: set it once")
        return chosen.pop() if chosen else "right"

    def _windowed(self) -> str | None:
        names = [name for name, codec in self.codecs.items() if codec.makes_windows]
        if len({self.leaders[name][-1] for name in names}) > 1:
            raise ValueError(
                f'the fields {names} have overflow="window", but are not aligned, so it is not '
                "known which of their windows go together: align them, or truncate all but one"
            )
        if names and (taken := self.fields.keys() & WINDOW_FIELDS):
            raise ValueError(f"overflow=\"window\" adds a field '{min(taken)}': rename yours")
        return next(iter(names), None)

    def fitted(self, counts: Mapping[str, Counts]) -> "SchemaState":
        """The same fields, fitted to the ``counts`` of those that count samples."""
        state = SchemaState(self.fields)
        for name in counts:
            state.codecs[name].fit(counts)
        for name in (name for name in self.fields if name in state.vocab):
            state.vocab[name] = state.vocab.pop(name)  # in the order of the fields
        return state

    def without_counts(self) -> "SchemaState":
        """Without the counts of tokens, which encoding does not need and which can be large."""
        vocab = Vocab({name: copy.copy(store) for name, store in self.vocab.items()})
        for store in vocab.values():
            store.counts.clear()
        return SchemaState(self.fields, vocab, **self.learned)

    def unfitted(self) -> list[str]:
        """The fields that still lack a vocabulary."""
        return [n for n, codec in self.codecs.items() if codec.needs_fit and n not in self.vocab]

    def require_fields(self, names: Iterable[str]) -> None:
        """Refuse to go on if one of ``names`` is unknown."""
        for name in names:
            if not isinstance(name, str) or name not in self.fields:
                raise KeyError(f"the Schema has no field '{name}': {suggest(name, self.fields)}")

    def require_fit(self, *names: str) -> None:
        """Refuse to go on if one of ``names`` (by default, any field) is unfitted or unknown."""
        self.require_fields(names)
        for name in self.unfitted():
            if not names or name in names:
                raise ValueError(
                    f"field '{name}' is not fitted: use the Schema that fit returns, as in "
                    "schema = schema.fit(samples)"
                )
