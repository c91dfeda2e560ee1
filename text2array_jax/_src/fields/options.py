"""Checks of the options that several kinds of field have."""

import collections
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from text2array_jax._src.core.checks import warn

#: The metadata of an option that holds sources.
READS_SAMPLES = {"reads_samples": True}


def _option(kinds: Any, wanted: str, **options: Any) -> Any:
    """An attrs field for a value of one of these ``kinds``, which errors call ``wanted``."""

    def check(_: Any, option: Any, value: Any) -> None:
        if not isinstance(value, kinds):
            raise TypeError(f"{option.name} must be {wanted} (got {value!r:.60})")

    return attrs.field(validator=check, **options)


def string_option(default: str | None = None, *, kw_only: bool = True) -> Any:
    """An attrs field for an option that is a string or None."""
    return _option(str | None, "one string", default=default, kw_only=kw_only)


def source_option(default: Any = None, *, kw_only: bool = False) -> Any:
    """An attrs field for a source: a key, or a function of the sample."""
    key = "one string" if default is None else "one key of the samples"
    kinds, wanted = (str, Callable, type(default)), f"{key}, or a function"
    return _option(kinds, wanted, default=default, kw_only=kw_only, metadata=READS_SAMPLES)


def field_name_option(*, kw_only: bool = False) -> Any:
    """An attrs field for the name of another field, which must be given."""
    return _option(str, "the name of a field", kw_only=kw_only)


def check_distinct(name: str, key: Callable[[Any], Any], values: Any) -> tuple[Any, ...] | None:
    """An option that lists what each id stands for. ``key`` gives the token of one value."""
    if values is None:
        return None
    if isinstance(values, str | set | frozenset):
        raise TypeError(f"{name} must be a list, in the order of the ids (got {values!r:.60})")
    if isinstance(values, Mapping) and not isinstance(values, collections.Counter):
        values = _in_order_of_ids(name, values)
    items = tuple(value.item() if isinstance(value, np.generic) else value for value in values)
    keys = list(map(key, items))
    odd = [item for item, token in zip(items, keys, strict=True) if not isinstance(token, str)]
    if odd:
        raise ValueError(f"{name} must be tokens that all differ (got {odd[0]!r:.60} among them)")
    if len(set(keys)) < len(keys):
        [(repeated, _)] = collections.Counter(keys).most_common(1)
        ids = [id_ for id_, token in enumerate(keys) if token == repeated]
        raise ValueError(
            f"{name} must be tokens that all differ, but {repeated!r:.60} has the ids {ids[0]} and "
            f"{ids[1]}: keep one of them"
        )
    return items


def _in_order_of_ids(name: str, ids: Mapping[Any, Any]) -> list[Any]:
    """The keys of a dict: by their values if those number them from 0, else as they stand."""
    if not all(isinstance(id_, numbers.Real) for id_ in ids.values()):
        return list(ids)
    if sorted(ids.values()) == list(range(len(ids))):
        return sorted(ids, key=ids.__getitem__)
    warn(
        f"the values of {name} are not the numbers 0 to {len(ids) - 1}, so they are no ids, and "
        f"the keys are numbered in their order: if that is meant, pass list({name})"
    )
    return list(ids)
