import json
import os
import sys
from pathlib import Path

import text2array_jax as t2a

MODULE = [sys.executable, "-m", "text2array_jax"]


def environment(**more):
    """The variables under which a child process finds this checkout."""
    return os.environ | {"PYTHONPATH": str(Path(t2a.__file__).parents[1])} | more


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


def jsonl(samples, name="data.jsonl"):
    return write(name, "".join(json.dumps(sample) + "\n" for sample in samples))


def run_snippet(code):
    """Run pasted code, check that it went through its data, and give its variables."""
    names = {}
    exec(code, names)
    assert names["loader"].epoch == 1
    assert names["mask"].shape == names["values"].shape
    return names
