import importlib
from pathlib import Path

import pytest


@pytest.fixture
def example(monkeypatch):
    """Import a script of docs/examples by name, with its folder on the path as when it is run."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "docs" / "examples")
    return importlib.import_module
