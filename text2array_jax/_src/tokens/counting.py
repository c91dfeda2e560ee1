"""From tokens to counts, from counts to a store, and from tokens to ids."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, final

import attrs

from text2array_jax._src.core.checks import suggest
from text2array_jax._src.core.nested import int_array
from text2array_jax._src.core.ragged import row_of
from text2array_jax._src.core.samples import Array, Where
from text2array_jax._src.tokens.store import StringStore


def token_tuple(tokens: Iterable[str]) -> tuple[str, ...]:
    """``tokens`` as a tuple; one string is one token."""
    return (tokens,) if isinstance(tokens, str) else tuple(tokens)


@final
@attrs.frozen(kw_only=True)
class StoreOptions:
    """Which tokens a store keeps, and which it reserves."""

    min_count: float = 1
    max_size: int | None = None
    pad: str | None = None
    unk: str | None = None
    bos: str | None = None
    eos: str | None = None
    specials: tuple[str, ...] = attrs.field(default=(), converter=token_tuple)

    def updated(self, name: str, options: Mapping[str, Any]) -> "StoreOptions":
        """These options, with those that a user gave for the field ``name``."""
        if not isinstance(options, Mapping):
            raise TypeError(
                "options must map each field to its own options, as in {'ws': {'min_count': 2}} "
                f"(got {name!r}: {options!r})"
            )
        known = attrs.fields_dict(StoreOptions)
        for option in options:
            if option not in known:
                raise ValueError(
                    f"field '{name}' has the unknown option {option!r}: {suggest(option, known)}"
                )
        return attrs.evolve(self, **options)

    def roles(self) -> dict[str, str]:
        """The special tokens by role, in the order of their ids."""
        roles = {"pad": self.pad, "unk": self.unk, "bos": self.bos, "eos": self.eos}
        given = {role: token for role, token in roles.items() if token is not None}
        others = {token: token for token in self.specials if token not in given.values()}
        for token in others.keys() & roles.keys():
            raise ValueError(
                f"the special token {token!r} has the name of a role: call it '<{token}>'"
            )
        return given | others

    def store(self, counts: Counter[str]) -> StringStore:
        """Special tokens, then the others by count, ties in the order of ``counts``."""
        reserved = dict.fromkeys(self.roles().values())
        common = [t for t, n in counts.most_common() if n >= self.min_count and t not in reserved]
        if self.max_size is not None and self.max_size < len(common):
            common = common[: max(0, int(self.max_size))]
        store = StringStore([*reserved, *common], self.unk)
        store.counts, store.specials = counts, self.roles()
        return store


def unknown_token(name: str, token: object, place: str, fix: str | None = None) -> ValueError:
    """The error for a token that a store with no default lacks."""
    fix = fix or "add it to the vocabulary, or give the field an unknown token with unk="
    return ValueError(f"cannot find '{token}' in the vocabulary of field '{name}' ({place}): {fix}")


def lookup(
    store: StringStore,
    tokens: Sequence[str],
    offsets: Sequence[Array],
    name: str,
    where: Where,
    fix: str | None = None,
) -> Array:
    """The int32 ids of ``tokens``, the leaves below ``offsets``."""
    unknown = -1 if store.default is None else store.map.get(store.default, -1)
    found = map(store.map.get, tokens, itertools.repeat(unknown))
    ids = int_array(found, len(tokens), "i")
    if unknown < 0 and ids.min(initial=0) < 0:
        at = int(ids.argmin())
        raise unknown_token(name, tokens[at], where(row_of(offsets, at)), fix)
    return ids
