"""A Schema as JSON."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from text2array_jax._src.core.pad import given
from text2array_jax._src.schema.fields import AnswerMask, Label, Number, Text
from text2array_jax._src.schema.spec import Spec
from text2array_jax._src.schema.text import callables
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
    """``spec`` as JSON-able values. A user's callable is stored by the keys that tell it apart."""
    texts = {name: field for name, field in spec.fields.items() if isinstance(field, Text)}
    own = {name: callables(field) for name, field in texts.items()}

    def described(tokenizer: Any, name: str) -> Any:
        if tokenizer is None or isinstance(tokenizer, str):
            return tokenizer
        if isinstance(tokenizer, tuple):
            return [described(step, name) for step in tokenizer]
        if isinstance(tokenizer, Subwords):
            return {"kind": "Subwords", **tokenizer.__getstate__()}
        if isinstance(tokenizer, Words | Hashed):
            return {"kind": type(tokenizer).__name__, **attrs.asdict(tokenizer)}
        alike = [
            step for steps in own.values() for step in steps if _name(step) == _name(tokenizer)
        ]
        keys = [_name(tokenizer)] * all(step == tokenizer for step in alike)
        keys += [name if len(own[name]) == 1 else f"{name}.{own[name].index(tokenizer)}"]
        return {"kind": "callable", "keys": keys}

    fields = {name: {"kind": type(f).__name__, **given(f)} for name, f in spec.fields.items()}
    for name, field in texts.items():
        fields[name]["tokenizer"] = described(field.tokenizer, name)
    owners = [name for name in spec.vocab if spec.root(name, "share") == name]
    return {
        "fields": fields,
        "stores": {name: spec.vocab[name].__getstate__() for name in owners},
        "depths": spec.depths,
        "label_types": spec.label_types,
        "marks": spec.marks,
    }


def _name(tokenizer: Any) -> str:
    return str(getattr(tokenizer, "__name__", type(tokenizer).__name__))


def from_content(content: Mapping[str, Any], tokenizers: Tokenizers) -> Spec:
    """The inverse of :func:`to_content`."""
    fields = {}
    for name, options in content["fields"].items():
        if "tokenizer" in options:
            options["tokenizer"] = _made(options["tokenizer"], name, tokenizers)
        fields[name] = _KINDS[options.pop("kind")](**options)
    spec = Spec(fields, Vocab(), content["depths"], content["label_types"], content["marks"])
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
    for key in described["keys"]:
        if key in tokenizers:
            return tokenizers[key]
    raise ValueError(
        f"field '{field}' uses a tokenizer of yours, and a file holds no code: pass it back, as in "
        f"Schema.load(path, tokenizers={{{described['keys'][0]!r}: ...}})"
    )
