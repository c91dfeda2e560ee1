"""The fields of a Schema, how they refer to each other, and what fitting found."""

import functools
from collections.abc import Mapping
from typing import Any, final

import attrs

from text2array_jax._src.core.checks import DefaultStr, suggest
from text2array_jax._src.core.pad import RIGHT
from text2array_jax._src.core.pickling import stored
from text2array_jax._src.schema.fields import AnswerMask, Field, Label, Number, Text
from text2array_jax._src.schema.labels import class_name, label_type
from text2array_jax._src.schema.text import TextCodec, store_options
from text2array_jax._src.tokens.counting import StoreOptions
from text2array_jax._src.tokens.splitters import BYTE_TOKENS
from text2array_jax._src.tokens.store import StringStore
from text2array_jax._src.tokens.vocab import Vocab


@stored("spec")
@final
@attrs.frozen(eq=False, slots=False)
class Spec:
    """All that a Schema knows. It is what workers are sent."""

    fields: dict[str, Field]
    vocab: Vocab
    #: Each fitted field's number of ragged axes, and the Python type of each Label's classes.
    depths: dict[str, int] = attrs.Factory(dict)
    label_types: dict[str, str] = attrs.Factory(dict)
    #: The decimal marks that each fitted Number's values needed.
    marks: dict[str, str] = attrs.Factory(dict)

    @classmethod
    def declare(cls, fields: Mapping[str, Any]) -> "Spec":
        """Check ``fields``, and give those that need no fit their vocabulary."""
        if not fields:
            raise ValueError("a Schema needs a field, as in Schema(text=Text(), label=Label())")
        for name, field in fields.items():
            if not isinstance(name, str) or not isinstance(field, Field):
                raise TypeError(
                    f"field {name!r} must be a Text(), Label(), Number() or AnswerMask() (got "
                    f"{field!r:.60})"
                )
        spec = cls(dict(fields), Vocab())
        for name, field in fields.items():
            spec._check(name, field)
        for name, field in fields.items():
            if isinstance(field, Label) and field.classes is not None:
                spec.vocab[name] = StringStore(str(class_name(c)) for c in field.classes)
                spec.label_types[name] = label_type(field.classes)
            elif (
                isinstance(field, Text)
                and (field.vocab is not None or "bytes" in field._steps)
                and not field.share
            ):
                roles = spec.store_options(name).roles()
                tokens = (
                    [*roles.values(), *BYTE_TOKENS]
                    if field.vocab is None
                    else [*field.vocab, *roles.values()]
                )
                store = StringStore(tokens, field.unk)
                store.specials = roles
                spec.vocab.update(dict.fromkeys(spec.sharers(name), store))
        return spec

    def _check(self, name: str, field: Field) -> None:
        if isinstance(field, AnswerMask):
            of = self._other(name, "of", field.of)
            if not isinstance(of, Text) or not of.prompt:
                raise ValueError(
                    f"field '{name}' marks the answer of '{field.of}', which must be a Text with "
                    "prompt="
                )
            return
        if field.aligned_with is not None:
            leader = self.fields[self.root(name, "aligned_with")]
            if isinstance(leader, AnswerMask) or any(
                getattr(f, "prompt", ()) for f in (field, leader)
            ):
                raise ValueError(
                    f"field '{name}' cannot be aligned with '{field.aligned_with}', as a prompt "
                    "and its answer have no words to follow: use AnswerMask"
                )
            self.side(name)
        if isinstance(field, Text) and field.share is not None:
            owner = self.fields[self.root(name, "share")]
            if (
                not isinstance(owner, Text)
                or owner._encoder
                or field._encoder
                or field.vocab is not None
            ):
                raise ValueError(
                    f"field '{name}' cannot share the vocabulary of '{field.share}': both must be "
                    "Text fields, and Hashed or Subwords are shared by passing them to each"
                )
            for role in ("pad", "unk"):
                if getattr(field, role) not in (f"<{role}>", getattr(owner, role)):
                    raise ValueError(
                        f"field '{name}' shares a vocabulary, whose {role} token is that of its "
                        f"owner: set {role}= on '{self.root(name, 'share')}'"
                    )

    def _other(self, name: str, option: str, other: str) -> Field:
        if other not in self.fields:
            raise ValueError(
                f"field '{name}' has {option}={other!r}, which is no field: "
                f"{suggest(other, self.fields)}"
            )
        return self.fields[other]

    def root(self, name: str, option: str) -> str:
        """The field at the end of a chain of ``share`` or ``aligned_with``."""
        for _ in self.fields:
            other = getattr(self.fields[name], option, None)
            if other is None:
                return name
            self._other(name, option, other)
            name = other
        raise ValueError(
            f"{option} leads from field '{name}' back to itself: leave it out of one field"
        )

    def sharers(self, owner: str) -> list[str]:
        """The fields that use the vocabulary of ``owner``, itself included."""
        return [name for name in self.fields if self.root(name, "share") == owner]

    def aligned(self, name: str) -> list[str]:
        """The fields that have one entry for each word of ``name``, itself included."""
        root = self.root(name, "aligned_with")
        return [other for other in self.fields if self.root(other, "aligned_with") == root]

    def side(self, name: str) -> str:
        """The side that ``name`` and the fields aligned with it are padded on."""
        sides = [getattr(self.fields[other], "side", RIGHT) for other in self.aligned(name)]
        chosen = {side for side in sides if not isinstance(side, DefaultStr)}
        if len(chosen) > 1:
            raise ValueError(f"the aligned fields {self.aligned(name)} need one side: set it once")
        return chosen.pop() if chosen else "right"

    def store_options(self, owner: str) -> StoreOptions:
        """The options of a Text's vocabulary, with the special tokens of all that share it."""
        texts = [self.fields[name] for name in (owner, *self.sharers(owner))]
        own, *others = [store_options(text) for text in texts if isinstance(text, Text)]
        for other in others:
            extra = tuple(t for t in (other.bos, other.eos, *other.specials) if t is not None)
            own = attrs.evolve(
                own,
                bos=own.bos or other.bos,
                eos=own.eos or other.eos,
                specials=own.specials + extra,
            )
        return own

    def source(self, name: str) -> str:
        """The key that the field ``name`` is read from."""
        source = getattr(self.fields[name], "source", None)
        return name if source is None else str(source)

    def unfitted(self) -> list[str]:
        """The fields that still lack a vocabulary."""
        return [
            name
            for name, field in self.fields.items()
            if not isinstance(field, Number | AnswerMask)
            and name not in self.vocab
            and not getattr(field, "_encoder", None)
        ]

    def unmarked(self) -> list[str]:
        """The Numbers whose decimal mark is left to their values."""
        return [n for n, own in self.fields.items() if isinstance(own, Number) and not own.decimal]

    def require_fit(self, *names: str) -> None:
        """Refuse to go on if one of ``names`` (by default, any field) is unfitted or unknown."""
        for name in names:
            if name not in self.fields:
                raise KeyError(f"the Schema has no field '{name}': {suggest(name, self.fields)}")
        for name in self.unfitted():
            if not names or name in names:
                raise ValueError(
                    f"field '{name}' is not fitted: use the Schema that fit returns, as in "
                    "schema = schema.fit(samples)"
                )

    @functools.cached_property
    def codecs(self) -> dict[str, TextCodec]:
        """The Text fields that are ready for work."""
        texts = {name: field for name, field in self.fields.items() if isinstance(field, Text)}
        codecs = {}
        for name in texts.keys() - self.unfitted():
            sharers = [texts[other] for other in self.sharers(self.root(name, "share"))]
            codecs[name] = TextCodec.of(name, texts[name], self.vocab.get(name), sharers)
        return codecs
