"""Every example in the docstrings, the manual and the README runs."""

import doctest
import inspect
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import text2array_jax as t2a

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
DOCUMENTED = [
    name
    for name in t2a.__all__
    if getattr(getattr(t2a, name), "__module__", "").startswith(t2a.__name__)
]


def run(text, name, names):
    """Run the examples of a text, and return how many there were."""
    test = doctest.DocTestParser().get_doctest(text, names, name, name, 0)
    output = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    result = runner.run(test, out=output.append)
    assert not result.failed, "".join(output)
    return result.attempted


@pytest.mark.parametrize("name", DOCUMENTED)
def test_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"t2a": t2a, "np": np, "jax": jax, "jnp": jnp}
    assert run(inspect.getdoc(getattr(t2a, name)), name, names) > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("T2A_CACHE", str(tmp_path / "cache"))
    text = page.read_text(encoding="utf-8")
    assert "```python" not in text, "write examples as pycon blocks, which are run"
    attempted = run(re.sub(r"(?m)^```.*$", "", text), page.name, {"__name__": "__main__"})
    assert attempted >= text.count("```pycon")


def test_the_reference_has_every_public_name():
    groups = "".join(page.read_text("utf-8") for page in (ROOT / "docs" / "api").glob("*.md"))
    types = (ROOT / "docs" / "api.md").read_text("utf-8")
    names = re.findall(r"(?m)^\.\. auto\w+:: (\w+)", groups) + re.findall(r"(?m)^\| `(\w+)", types)
    assert sorted(names) == sorted(t2a.__all__)


def test_the_table_of_tasks_leads_to_every_recipe():
    table = (ROOT / "docs" / "tasks.md").read_text("utf-8")
    recipes = [page.name for page in PAGES if page.parent.name == "recipes"]
    assert sorted(re.findall(r"\]\(recipes/(.+?)\)", table)) == sorted(recipes) != []
