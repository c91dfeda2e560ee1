import json
from pathlib import Path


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
