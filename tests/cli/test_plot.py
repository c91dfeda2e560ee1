import json
import re
import sys
from pathlib import Path

import pytest

from tests.cli.helpers import jsonl, write

pytest.importorskip("matplotlib")


def drawn(path):
    """The texts of a picture, which an SVG keeps as comments."""
    return re.findall(r"<!-- (.*?) -->", Path(path).read_text(encoding="utf-8"))


def test_picture_has_the_widths_and_the_tokens_as_they_are(cli):
    tokens = [r"$\no$", "猫", "\x1b", "é"]
    path = jsonl([{"tokens": tokens * n} for n in (1, 1, 37, 37)], r"$\bad{$ 語.jsonl")
    out = cli.ok("inspect", path, "--batch-size", 2, "--json", "--plot", "new/out.svg")
    assert json.loads(out)["samples"] == 4
    texts = drawn("new/out.svg")
    assert {r"$\no$", r"\u732b", r"\x1b", "é", "4", "148"} <= set(texts)
    assert "tokens: padded to 2 widths (dashed)" in texts
    assert any(text.startswith(r"$\bad{$ \u8a9e.jsonl") for text in texts)


def test_batch_of_empty_samples(cli):
    path = jsonl({"text": text} for text in [""] * 30 + ["a"])
    cli.ok("inspect", path, "--batch-size", 1, "--plot", "out.png")
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_mistakes(cli):
    assert "--plot must end in .png" in cli.error("inspect", "missing", "--plot", "out.csv")
    path = write("data.csv", "x,y\n0.5,1\n")
    assert "nothing to draw" in cli.error("inspect", path, "--plot", "out.png")
    assert not Path("out.png").exists()


def test_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.style", None)
    assert "'plot' extra" in cli.error("inspect", "--plot", "out.png")
