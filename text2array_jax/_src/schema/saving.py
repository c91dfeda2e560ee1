"""A Schema as JSON. Users' files hold the keys that are written here and by ``@stored``."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs

from text2array_jax._src.core.files import PathLike, document_bytes, load_document
from text2array_jax._src.core.pickling import SAVABLE, Savable, look_up, registered_name
from text2array_jax._src.core.urls import locate
from text2array_jax._src.fields.options import READS_SAMPLES
from text2array_jax._src.schema.state import SchemaState
from text2array_jax._src.storage.folders import current_schema
from text2array_jax._src.tokens.store import from_state
from text2array_jax._src.tokens.vocab import Vocab

_FORMAT = 1
#: What a file calls each sort of function, with the argument of ``load`` that passes it back.
_ARGUMENTS = {"callable": "tokenizers", "source": "sources"}

_Functions = list[Callable[..., Any]]


def callables(state: SchemaState) -> dict[str, _Functions]:
    """The user's code among the options of each field."""
    return {name: _functions(field._arguments().values()) for name, field in state.fields.items()}


def _functions(options: Iterable[Any]) -> _Functions:
    values = (each for it in options for each in (it if isinstance(it, tuple) else [it]))
    return [value for value in values if callable(value) and not isinstance(value, Savable)]


def _sort_of(owner: Any, option: str) -> str:
    """What a file calls a function in an ``option`` of a field or a tokenizer."""
    declared = attrs.fields_dict(type(owner)).get(option) if attrs.has(type(owner)) else None
    return "source" if declared and declared.metadata == READS_SAMPLES else "callable"


def _keys(state: SchemaState, function: Any, name: str, sort: str) -> list[str]:
    """The keys that tell a function of the field ``name`` from the others of its ``sort``."""
    found = {
        other: _functions(
            v for key, v in field._arguments().items() if _sort_of(field, key) == sort
        )
        for other, field in state.fields.items()
    }
    namesakes = [f for listed in found.values() for f in listed if _name(f) == _name(function)]
    by_name = [_name(function)] if all(f == function for f in namesakes) else []
    return [*by_name, name if len(found[name]) == 1 else f"{name}.{found[name].index(function)}"]


def to_content(state: SchemaState) -> dict[str, Any]:
    """``state`` as JSON-able values. A user's function is stored as the keys that tell it apart."""

    def described(value: Any, name: str, sort: str = "callable") -> Any:
        if isinstance(value, tuple):
            return [described(each, name, sort) for each in value]
        if isinstance(value, Savable):
            arguments = value._arguments().items()
            options = {key: described(each, name, _sort_of(value, key)) for key, each in arguments}
            return {"kind": registered_name(type(value), type(value).__name__), **options}
        return {"kind": sort, "keys": _keys(state, value, name, sort)} if callable(value) else value

    owners = {n: codec.vocab_owner for n, codec in state.codecs.items() if n in state.vocab}
    shared = [n for n, by in owners.items() if by != n and state.vocab.get(by) is state.vocab[n]]
    stores = {name: state.vocab[name].__getstate__() for name in owners if name not in shared}
    fields = {name: described(field, name) for name, field in state.fields.items()}
    return {"fields": fields, "stores": stores, **state.learned}


def _name(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def to_bytes(state: SchemaState) -> bytes:
    """The file of a Schema."""
    return document_bytes("schema", _FORMAT, to_content(state))


def load(path: PathLike, tokenizers: Mapping[str, Any], sources: Mapping[str, Any]) -> SchemaState:
    """The Schema in a file, with the user's functions given back."""
    path = locate(path)

    def made(value: Any, name: str) -> Any:
        if isinstance(value, list):
            return tuple(made(each, name) for each in value)
        if not isinstance(value, dict) or "kind" not in value:
            return value
        if cls := look_up(SAVABLE, kind := value.pop("kind")):
            return cls._from_arguments({k: made(each, name) for k, each in value.items()})
        if kind not in _ARGUMENTS:
            raise ValueError(f"field '{name}' of {path} needs {kind}: upgrade text2array_jax")
        given = sources if kind == "source" else tokenizers
        if keys := [key for key in value["keys"] if key in given]:
            return given[keys[0]]
        raise ValueError(
            f"field '{name}' uses a function of yours, and a file holds no code: pass it back, as "
            f"in Schema.load(path, {_ARGUMENTS[kind]}={{{value['keys'][0]!r}: ...}})"
        )

    content = load_document(current_schema(path), "schema", _FORMAT)
    fields = {name: made(field, name) for name, field in content.pop("fields").items()}
    stores = {name: from_state(store) for name, store in content.pop("stores").items()}
    state = SchemaState(fields, Vocab(), **content)
    for name, codec in state.codecs.items():
        if (store := stores.get(name, stores.get(codec.vocab_owner))) is not None:
            state.vocab[name] = store
    return state
