import importlib
from pathlib import Path

import jax
import pytest


@pytest.fixture(autouse=True)
def quick_compilation():
    """Runs this brief spend most of their time in the compiler's optimisations."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


@pytest.fixture
def example(monkeypatch):
    """Import a script of docs/examples by name, with its folder on the path as when it is run."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "docs" / "examples")
    return importlib.import_module
