"""One Text field at work: from strings to tokens to ids, and back."""

import functools
import itertools
import re
from collections.abc import Sequence
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.nested import flatten, strings
from text2array_jax._src.core.ragged import Ragged, row_of
from text2array_jax._src.core.samples import Array, Where
from text2array_jax._src.data.traits import Traits, id_traits
from text2array_jax._src.schema.fields import Text
from text2array_jax._src.tokens.counting import StoreOptions, lookup
from text2array_jax._src.tokens.hashed import Hashed
from text2array_jax._src.tokens.splitters import Splitter, Words, join_tokens, split_all
from text2array_jax._src.tokens.store import StringStore
from text2array_jax._src.tokens.subwords import Subwords

_SURROGATE = re.compile("[\ud800-\udfff]")
_DEFAULT_ROLES = {("pad", "<pad>"), ("unk", "<unk>")}


def store_options(field: Text) -> StoreOptions:
    """The options of the vocabulary that ``field`` would have by itself."""
    names = ("min_count", "max_size", "pad", "unk", "bos", "eos")
    specials = field.specials + (() if field.sep is None else (field.sep,))
    return StoreOptions(specials=specials, **{name: getattr(field, name) for name in names})


def _reserved(field: Text) -> dict[str, int]:
    """The tokens that take the first ids of a hashed field."""
    tokens = attrs.evolve(store_options(field), unk=None).roles().values()
    return dict(zip(dict.fromkeys(tokens), itertools.count()))


def splitters(field: Text) -> list[Splitter]:
    """The tokenizers that give strings."""
    return [step for step in field._steps if not isinstance(step, Hashed | Subwords)]


def callables(field: Text) -> list[Splitter]:
    """The tokenizers that are the user's own code."""
    return [step for step in splitters(field) if not isinstance(step, str | Words)]


def tokenize(
    field: Text, values: Any, name: str, where: Where
) -> tuple[list[str], tuple[Array, ...], bool]:
    """The tokens of one value per sample, their offsets, and whether the values were lists."""
    leaves, offsets = flatten(values, name, where)
    tokens, listed, steps = strings(leaves, offsets, name, where), bool(offsets), splitters(field)
    if field.lower:
        tokens = list(map(str.lower, tokens))
    if not steps and not listed and not isinstance(field._encoder, Subwords):
        steps = [Words()]
    for step in steps:
        tokens, level = split_all(step, tokens, name, functools.partial(_place, offsets, where))
        offsets = (*offsets, level)
    return tokens, offsets, listed


def _place(offsets: Sequence[Array], where: Where, position: int) -> str:
    return where(row_of(offsets, position))


@final
@attrs.frozen(eq=False, kw_only=True)
class TextCodec:
    """A Text field with its ids settled."""

    name: str
    field: Text
    store: StringStore | None
    special_ids: dict[str, int]
    #: The ids before and after the innermost sequence, and between a prompt and its answer.
    before: list[int]
    after: list[int]
    between: list[int]

    @classmethod
    def of(
        cls, name: str, field: Text, store: StringStore | None, sharers: Sequence[Text]
    ) -> "TextCodec":
        """Settle the ids of ``field``: its own, or those of the ``store`` of ``sharers``."""
        encoder, roles = field._encoder, store_options(field).roles()
        wrapping: tuple[list[int], list[int]] = ([], [])
        between: list[int] = []
        # A separator is often an ordinary token too, so it is special only if listed.
        plain = {own.sep for own in sharers} - {token for own in sharers for token in own.specials}
        roles = {role: token for role, token in roles.items() if role not in plain}
        if isinstance(encoder, Subwords):
            known, wrapping, ids = encoder._model.ids, encoder._wrapping(), encoder._special_ids()
            roles = {role: t for role, t in roles.items() if (role, t) not in _DEFAULT_ROLES}
            for role in (role for role, token in roles.items() if token not in known):
                raise ValueError(
                    f"field '{name}' has {role}={roles[role]!r}, which {encoder!r} lacks: leave "
                    f"it out, or choose from the model's own, {list(encoder._model.added)[:8]}"
                )
            between = encoder._model.encode([field.sep or ""]).values.tolist()
        elif isinstance(encoder, Hashed):
            known, ids = _reserved(field), {}
            roles.pop("unk", None)
            if encoder.size <= len(known):
                raise ValueError(
                    f"field '{name}' needs a Hashed size above its {len(known)} special tokens"
                )
        else:
            assert store is not None
            known = store.map
            ids = {role: known[t] for role, t in store.specials.items() if role not in plain}
            roles = {role: token for role, token in roles.items() if role not in ("pad", "unk")}
        ids |= {role: known[token] for role, token in roles.items()}
        if field.sep is not None and not isinstance(encoder, Subwords):
            between = [known[field.sep]]
        return cls(
            name=name,
            field=field,
            store=store,
            special_ids=ids,
            before=wrapping[0] if field.bos is None else [ids["bos"]],
            after=wrapping[1] if field.eos is None else [ids["eos"]],
            between=between,
        )

    @property
    def subwords(self) -> bool:
        """Whether a word may have several ids."""
        return isinstance(self.field._encoder, Subwords)

    @property
    def tokens(self) -> Sequence[str] | None:
        """The token of each id, unless ids are hashes."""
        encoder = self.field._encoder
        return encoder._model.tokens if isinstance(encoder, Subwords) else self.store

    @property
    def size(self) -> int:
        """The number of ids."""
        encoder = self.field._encoder
        return encoder.size if isinstance(encoder, Hashed) else len(self.tokens or ())

    @functools.cached_property
    def traits(self) -> Traits:
        """The pad id, and the special ids: those with a role, and a model's that have none."""
        encoder = self.field._encoder
        added = encoder._model.added if isinstance(encoder, Subwords) else {}
        roleless = {token: i for token, i in added.items() if i not in self.special_ids.values()}
        return id_traits(roleless | self.special_ids, None)

    def encode(self, values: Any, where: Where) -> tuple[Ragged, bool, bool]:
        """The ids, not yet wrapped or cut; whether their last level is the pieces of words; and
        whether the values came as words.
        """
        tokens, offsets, listed = tokenize(self.field, values, self.name, where)
        encoder = self.field._encoder
        if isinstance(encoder, Subwords):
            if _SURROGATE.search("".join(tokens)):
                at = next(i for i, token in enumerate(tokens) if _SURROGATE.search(token))
                raise ValueError(
                    f"field '{self.name}' of {_place(offsets, where, at)} holds half of a "
                    "surrogate pair, which no subword model can read: mend or drop that sample"
                )
            if not offsets:
                return encoder._model.encode(tokens), False, False
            level = offsets[-1]
            pieces = encoder._model.encode_words(tokens, level[:-1][level[:-1] < level[1:]])
            return Ragged(pieces.values, (*offsets, *pieces.offsets)), True, True
        if encoder is not None:
            ids = encoder._ids(tokens, len(_reserved(self.field)))
        else:
            assert self.store is not None
            ids = lookup(self.store, tokens, offsets, self.name, where)
        return Ragged(ids, offsets), False, listed

    def trimmed(self, ids: list[int]) -> list[int]:
        """A sequence up to its ``eos``, without special ids other than the unknown one."""
        roles = self.special_ids
        leading = {roles.get("pad"), roles.get("bos")}
        ids = list(itertools.dropwhile(leading.__contains__, ids))
        if roles.get("eos") in ids:
            ids = ids[: ids.index(roles["eos"])]
        hidden = set(self.traits.specials)
        return [i for i in ids if i not in hidden]

    def joined(self, ids: list[int], tokens: list[str]) -> str:
        """The text of one innermost sequence."""
        encoder = self.field._encoder
        if isinstance(encoder, Subwords):
            return encoder._model.decode(ids)
        return join_tokens([None, *splitters(self.field)][-1], tokens)


def interleaved(parts: Sequence[Ragged | list[int]], rows: int) -> Ragged:
    """Row by row, the ``parts`` end to end. A list of ids is the same in every row."""
    columns = [
        part
        if isinstance(part, Ragged)
        else Ragged.from_dense(np.tile(np.array(part, np.int32), (rows, 1)))
        for part in parts
        if isinstance(part, Ragged) or part
    ]
    if len(columns) == 1:
        return columns[0]
    whole = Ragged.concat(columns).take(
        np.arange(len(columns) * rows).reshape(len(columns), rows).T.ravel()
    )
    return Ragged(whole.values, (whole.offsets[0][:: len(columns)],))
