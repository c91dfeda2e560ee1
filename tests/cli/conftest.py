import json
from typing import NamedTuple

import pytest

from text2array_jax._src.cli.main import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


class Command:
    """The command, run in this process."""

    def __init__(self, capture):
        self.capture = capture

    def __call__(self, *words):
        return Result(main(list(map(str, words))), *self.capture.readouterr())

    def ok(self, *words):
        """The output of a run that has nothing to complain of."""
        result = self(*words)
        assert (result.status, result.err) == (0, "")
        return result.out

    def json(self, *words):
        return json.loads(self.ok("inspect", *words, "--json"))

    def error(self, *words, status=1):
        """The one line of a run that fails."""
        result = self(*words)
        assert (result.status, result.out) == (status, "")
        (line,) = result.err.splitlines()
        assert line.startswith("text2array-jax: error: ")
        return line


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)
