"""A Schema as JSON."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from text2array_jax._src.core.pad import given
from text2array_jax._src.schema.fields import AnswerMask, Label, Number, Text
from text2array_jax._src.schema.spec import Spec
from text2array_jax._src.tokens.hashed import Hashed
from text2array_jax._src.tokens.splitters import Words
from text2array_jax._src.tokens.store import from_state
from text2array_jax._src.tokens.subwords import Subwords
from text2array_jax._src.tokens.vocab import Vocab

FORMAT = 1
_KINDS: dict[str, Any] = {
    kind.__name__: kind for kind in (Text, Label, Number, AnswerMask, Words, Hashed)
}

Tokenizers = Mapping[str, Callable[[str], Any]]


def to_content(spec: Spec) -> dict[str, Any]:
    """``spec`` as JSON-able values. A user's callable is stored by its name."""
    fields = {}
    for name, field in spec.fields.items():
        fields[name] = {"kind": type(field).__name__, **given(field)}
        if isinstance(field, Text):
            fields[name]["tokenizer"] = _described(field.tokenizer)
    owners = [name for name in spec.vocab if spec.root(name, "share") == name]
    return {
        "fields": fields,
        "stores": {name: spec.vocab[name].__getstate__() for name in owners},
        "depths": spec.depths,
        "label_types": spec.label_types,
    }


def _described(tokenizer: Any) -> Any:
    if tokenizer is None or isinstance(tokenizer, str):
        return tokenizer
    if isinstance(tokenizer, tuple):
        return [_described(step) for step in tokenizer]
    if isinstance(tokenizer, Subwords):
        return {"kind": "Subwords", **tokenizer.__getstate__()}
    if isinstance(tokenizer, Words | Hashed):
        return {"kind": type(tokenizer).__name__, **attrs.asdict(tokenizer)}
    return {"kind": "callable", "name": getattr(tokenizer, "__name__", type(tokenizer).__name__)}


def from_content(content: Mapping[str, Any], tokenizers: Tokenizers) -> Spec:
    """The inverse of :func:`to_content`."""
    fields = {}
    for name, options in content["fields"].items():
        if "tokenizer" in options:
            options["tokenizer"] = _made(options["tokenizer"], name, tokenizers)
        fields[name] = _KINDS[options.pop("kind")](**options)
    spec = Spec(fields, Vocab(), content["depths"], content["label_types"])
    stores = {name: from_state(state) for name, state in content["stores"].items()}
    spec.vocab.update(
        {n: stores[spec.root(n, "share")] for n in fields if spec.root(n, "share") in stores}
    )
    return spec


def _made(described: Any, field: str, tokenizers: Tokenizers) -> Any:
    if isinstance(described, list):
        return tuple(_made(step, field, tokenizers) for step in described)
    if not isinstance(described, dict):
        return described
    kind = described.pop("kind")
    if kind == "Subwords":
        subwords = Subwords.__new__(Subwords)
        subwords.__setstate__(described)
        return subwords
    if kind != "callable":
        return _KINDS[kind](**described)
    key = field if described["name"] == "<lambda>" else described["name"]
    for name in (key, described["name"], field):
        if name in tokenizers:
            return tokenizers[name]
    raise ValueError(
        f"field '{field}' uses your tokenizer {described['name']}, and a file holds no code: pass "
        f"it back, as in Schema.load(path, tokenizers={{{key!r}: ...}})"
    )
