"""Optional dependencies, imported on use."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import ``module``, or raise an error that names the extra which installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs the package {module.partition('.')[0]!r}: install text2array_jax with "
            f"its '{extra}' extra, as in: pip install '.[{extra}]'"
        ) from error
