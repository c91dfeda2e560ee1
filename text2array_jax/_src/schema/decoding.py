"""Ids of any nesting back to tokens, text or classes."""

import operator
from typing import Any

from text2array_jax._src.core.nested import entries, is_nested
from text2array_jax._src.schema.spec import Spec
from text2array_jax._src.schema.text import splitters
from text2array_jax._src.tokens.splitters import join_tokens

_LABELS: dict[str, Any] = {"str": str, "int": int, "float": float, "bool": "True".__eq__}


def decode(spec: Spec, name: str, ids: Any, skip_specials: bool, join: bool) -> Any:
    """See :meth:`Schema.decode`."""
    codec = spec.codecs.get(name)
    tokens = codec.tokens if codec else spec.vocab.get(name)
    if tokens is None:
        why = "is hashed, which cannot be undone" if codec else "holds no ids"
        raise ValueError(f"field '{name}' {why}, so there is nothing to decode")
    restore = _LABELS[spec.label_types.get(name, "str")]
    outer = splitters(codec.field)[:-1] if codec and join and not codec.subwords else []

    def checked(value: Any) -> int:
        try:
            number = operator.index(value)
        except TypeError:
            raise TypeError(
                f"field '{name}' decodes integer ids (got {value!r}): take an argmax of scores "
                "first"
            ) from None
        if not 0 <= number < len(tokens):
            raise IndexError(
                f"id {number} is out of range: field '{name}' has ids 0 to {len(tokens) - 1}, so "
                "remove ignored positions first"
            )
        return number

    def walk(value: Any) -> tuple[Any, int]:
        """The decoded value, and its number of levels."""
        if not is_nested(value):
            return restore(tokens[checked(value)]), 0
        items = entries(value)
        if not len(items) and getattr(value, "ndim", 1) > 1:
            return [], value.ndim
        if any(map(is_nested, items)):
            parts, levels = zip(*map(walk, items), strict=True)
            if 1 <= max(levels) <= len(outer):
                return join_tokens(outer[-max(levels)], list(parts)), max(levels) + 1
            return list(parts), max(levels) + 1
        numbers = list(map(checked, items))
        numbers = codec.trimmed(numbers) if codec and skip_specials else numbers
        decoded = [restore(tokens[number]) for number in numbers]
        return codec.joined(numbers, decoded) if codec and join else decoded, 1

    return walk(ids)[0]
