import re
import shlex
import subprocess
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
GUIDE, REFERENCE = ((DOCS / page).read_text("utf-8") for page in ("cli.md", "api/command.md"))


def test_every_command_runs(cli):
    pytest.importorskip("matplotlib")
    lines = "".join(re.findall(r"(?ms)^```console\n(.*?)^```", GUIDE)).splitlines()
    assert lines
    for line in lines:
        prompt, program, *words = shlex.split(line)
        assert prompt == "$"
        if program == "text2array-jax":
            assert cli.ok(*words)
        else:
            subprocess.run(line[2:], shell=True, check=True)


def test_the_reference_names_exactly_the_flags_there_are(cli, capsys):
    for command in ("inspect", "prepare"):
        with pytest.raises(SystemExit):
            cli(command, "--help")
    flag = re.compile(r"--[a-z][a-z-]*[a-z]")
    assert set(flag.findall(capsys.readouterr().out)) == {"--help", *flag.findall(REFERENCE)}
