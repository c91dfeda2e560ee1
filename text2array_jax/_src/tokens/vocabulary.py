"""Ids from a vocabulary: a token's position in a StringStore."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import final

from text2array_jax._src.core.nested import int_array
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Where
from text2array_jax._src.tokens.base import Encoder
from text2array_jax._src.tokens.store import StringStore


def lookup(store: StringStore, tokens: Sequence[str], name: str, where: Where) -> list[int]:
    """The one lookup: the id of each token of the field ``name``. ``where`` names a token."""
    if type(store) is StringStore:
        unknown = -1 if store.default is None else store.map.get(store.default, -1)
        ids = list(map(store.map.get, tokens, itertools.repeat(unknown)))
        if unknown >= 0 or -1 not in ids:
            return ids
    ids = []  # one by one: to find the unknown token, or through a user's own ``index``
    for at, token in enumerate(tokens):
        try:
            ids.append(store.index(token))
        except (KeyError, ValueError):
            raise ValueError(
                f"cannot find '{token}' in the vocabulary of field '{name}' ({where(at)}): add it "
                "to the vocabulary, or give the field an unknown token with unk="
            ) from None
    return ids


@final
class VocabularyEncoder(Encoder):
    """The ids of a store. Its ``ordinary`` tokens are not special, and ``more_roles`` are."""

    def __init__(
        self,
        name: str,
        store: StringStore,
        more_roles: Mapping[str, str] = {},
        sep: str | None = None,
        ordinary: Collection[object] = (),
    ) -> None:
        self.name, self.store, self.tokens, self.size = name, store, store, len(store)
        roles = {role: token for role, token in store.specials.items() if role not in ordinary}
        roles |= more_roles
        separator = [] if sep is None else [sep]
        if missing := [token for token in (*roles.values(), *separator) if token not in store]:
            raise ValueError(f"the vocabulary of field '{name}' lacks {missing[0]!r}: add it")
        self.special_ids = {role: store.map[token] for role, token in roles.items()}
        self.separator = [store.map[token] for token in separator]

    def encode(self, tokens: list[str], where: Where, firsts: Sequence[int] | None) -> Ragged:
        return Ragged(int_array(lookup(self.store, tokens, self.name, where), "i"))
