"""The name of the class that a label stands for."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

from text2array_jax._src.core.samples import is_instance
from text2array_jax._src.fields.options import check_distinct


def class_name(label: Any) -> str | None:
    """The token that stands for ``label``; None if it is no label."""
    if isinstance(label, str):
        return str(label.strip())
    label = label.item() if getattr(label, "ndim", None) == 0 else label
    if isinstance(label, int):
        return str(label)
    if isinstance(label, float) and label == label:
        return str(int(label) if label.is_integer() else label)
    return None


def normal_form(name: str) -> str:
    """What names have in common that differ in letter case, in Unicode form, or as 1 and 1.0."""
    whole = re.fullmatch(r"([+-]?\d+)\.0*", name)
    return whole[1] if whole else unicodedata.normalize("NFD", name.casefold())


def loose_form(name: str) -> str:
    """The :func:`normal_form`, also without the width of letters and without a last full stop."""
    plain = unicodedata.normalize("NFKC", name)
    return normal_form(plain.removesuffix(".") if any(map(str.isalnum, plain)) else name)


def whole_number(value: Any) -> int:
    """``value`` as an integer from 0, or -1 if it is none that could be a position."""
    name = normal_form(class_name(value) or "")
    return int(name) if name.isdecimal() and len(name) < 10 else -1


def spellings(names: Iterable[str], form: Callable[[str], str] = loose_form) -> list[list[str]]:
    """``names``, in lists of those that have the same ``form``."""
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(form(name), []).append(name)
    return list(alike.values())


def check_classes(classes: Any) -> tuple[Any, ...] | None:
    """The ``classes`` option."""
    names = classes.names if is_instance(classes, "datasets.ClassLabel") else classes
    return check_distinct("classes", class_name, names)
