"""A Schema as JSON. Users' files hold the keys that are written here and by ``@stored``."""

from collections.abc import Callable, Mapping
from typing import Any

from text2array_jax._src.core.files import PathLike, document_bytes, load_document
from text2array_jax._src.core.pickling import SAVABLE, Savable
from text2array_jax._src.core.urls import locate
from text2array_jax._src.schema.state import SchemaState
from text2array_jax._src.storage.folders import current_schema
from text2array_jax._src.tokens.store import from_state
from text2array_jax._src.tokens.vocab import Vocab

_FORMAT = 1


def callables(state: SchemaState) -> dict[str, list[Callable[..., Any]]]:
    """The user's own code among the options of each field."""
    return {
        name: [
            each
            for option in field._arguments().values()
            for each in (option if isinstance(option, tuple) else [option])
            if callable(each) and not isinstance(each, Savable)
        ]
        for name, field in state.fields.items()
    }


def to_content(state: SchemaState) -> dict[str, Any]:
    """``state`` as JSON-able values. A user's callable is stored as the keys that tell it apart."""
    functions = callables(state)

    def described(value: Any, name: str) -> Any:
        if isinstance(value, tuple):
            return [described(each, name) for each in value]
        if isinstance(value, Savable):
            options = {key: described(each, name) for key, each in value._arguments().items()}
            return {"kind": type(value).__name__, **options}
        if not callable(value):
            return value
        alike = [f for listed in functions.values() for f in listed if _name(f) == _name(value)]
        keys = [_name(value)] * all(each == value for each in alike)
        keys += [name if len(functions[name]) == 1 else f"{name}.{functions[name].index(value)}"]
        return {"kind": "callable", "keys": keys}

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


def load(path: PathLike, given: Mapping[str, Callable[..., Any]]) -> SchemaState:
    """The Schema in a file, with the user's callables ``given`` back."""
    path = locate(path)

    def made(value: Any, name: str) -> Any:
        if isinstance(value, list):
            return tuple(made(each, name) for each in value)
        if not isinstance(value, dict) or "kind" not in value:
            return value
        if (kind := value.pop("kind")) in SAVABLE:
            return SAVABLE[kind]._from_arguments({k: made(each, name) for k, each in value.items()})
        if kind != "callable":
            raise ValueError(f"field '{name}' of {path} needs {kind}: upgrade text2array_jax")
        if keys := [key for key in value["keys"] if key in given]:
            return given[keys[0]]
        raise ValueError(
            f"field '{name}' uses a function of yours, and a file holds no code: pass it back, as "
            f"in Schema.load(path, tokenizers={{{value['keys'][0]!r}: ...}})"
        )

    content = load_document(current_schema(path), "schema", _FORMAT)
    fields = {name: made(field, name) for name, field in content.pop("fields").items()}
    stores = {name: from_state(store) for name, store in content.pop("stores").items()}
    state = SchemaState(fields, Vocab(), **content)
    for name, codec in state.codecs.items():
        if (store := stores.get(name, stores.get(codec.vocab_owner))) is not None:
            state.vocab[name] = store
    return state
