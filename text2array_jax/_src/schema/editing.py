"""Another Schema with the same ids: fewer fields, or other options."""

import copy
from collections.abc import Collection, Mapping
from typing import Any

import attrs

from text2array_jax._src.core.checks import suggest
from text2array_jax._src.fields.base import Field
from text2array_jax._src.schema.state import SchemaState
from text2array_jax._src.tokens.vocab import Vocab


def without(state: SchemaState, names: Collection[str]) -> SchemaState:
    """``state`` less the fields ``names``. A vocabulary that one of them owns goes to a sharer."""
    state.require_fields(names)
    fields: dict[str, Any] = {
        name: field for name, field in state.fields.items() if name not in names
    }
    heirs: dict[str, str] = {}
    for name, field in fields.items():
        for option in ("aligned_with", "of"):
            if (other := getattr(field, option, None)) in names:
                raise ValueError(
                    f"field '{name}' has {option}={other!r}, so it needs that field: leave out "
                    f"'{name}' too, or first give it another {option}= with replace"
                )
        owner = state.codecs[name].vocab_owner
        if owner in names and heirs.setdefault(owner, name) == name:
            owned: Any = state.fields[owner]
            options = {key: getattr(owned, key) for key in ("pad", "unk", "min_count", "max_size")}
            fields[name] = attrs.evolve(field, share=None, **options)
        elif getattr(field, "share", None) in names:
            fields[name] = attrs.evolve(field, share=heirs.get(owner, owner))
    return _with_fields(state, fields)


def replace(state: SchemaState, options_by_field: Mapping[str, Any]) -> SchemaState:
    """``state`` with other options, none of which may change what an id stands for."""
    state.require_fields(options_by_field)
    fields: dict[str, Any] = dict(state.fields)
    fitted = [name for name in options_by_field if name not in state.unfitted()]
    for name, options in options_by_field.items():
        if not isinstance(options, Mapping):
            raise TypeError(
                f"replace takes a dict of options for each field, as in {name}={{'max_len': 64}} "
                f"(got {options!r:.60})"
            )
        known = attrs.fields_dict(type(fields[name]))
        if unknown := [option for option in options if option not in known]:
            raise TypeError(
                f"field '{name}' has no option {unknown[0]!r}: {suggest(unknown[0], known)}"
            )
        fields[name] = attrs.evolve(fields[name], **options)
        for option in fields[name]._id_options if name in fitted else ():
            if getattr(fields[name], option, None) != getattr(state.fields[name], option, None):
                raise _other_ids(name, option)
    if len(fitted) < len(options_by_field):
        return SchemaState(fields)
    edited = _with_fields(state, fields)
    for name in fitted:  # this also refuses a special token that the vocabulary lacks
        before, after = state.codecs[name].encoder, edited.codecs[name].encoder
        if before and after and before.fingerprint != after.fingerprint:
            raise _other_ids(name, "number of special tokens")
    return edited


def _other_ids(name: str, what: str) -> ValueError:
    return ValueError(
        f"field '{name}' would get other ids with another {what}: declare a new Schema, and fit it"
    )


def _with_fields(state: SchemaState, fields: Mapping[str, Field]) -> SchemaState:
    """``fields``, with a copy of what fitting found for them in ``state``."""

    def kept(by_field: Mapping[str, Any]) -> dict[str, Any]:
        return copy.deepcopy({name: it for name, it in by_field.items() if name in fields})

    learned = {key: kept(by_field) for key, by_field in state.learned.items()}
    return SchemaState(fields, Vocab(kept(state.vocab)), **learned)
