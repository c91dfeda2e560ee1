import contextlib
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

import text2array_jax as t2a
from tests.cli.helpers import run_snippet, write


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("", [], "holds no samples"),
        ("Fine.,1\nPoor.,0\n", [], "--names A,B,... (with --skip-rows to"),
        ("Fine.,1\nPoor.,0\n", [], "use --format lines if"),
        ('a,b\n"open,1\n', [], "pass --no-quoting if"),
        ("a,b\n1,2\n", ["--columns", "c"], "choose others with --columns"),
        ("a,b\n1,2\n", ["--columns", "x names= y"], "named 'x names= y'"),
        ("a,b\n1,2\n", ["--delimiter", "ab"], "--delimiter must be one character"),
        ("a,b\n1,2\n", ["--encoding", "nope"], "--encoding must name"),
        ("a,b\n1,2\n", ["--format", "lines", "--names", "x"], "no use for --names:"),
        ("a,b\n1,2345678\n", ["--max-record-bytes", "5"], "raise --max-record-bytes"),
        ("1\t" + "w" * 99 + "\n", ["--format", "conllu"], "use --format conll for"),
        (
            "x,y\n1,2\n",
            ["--names", "a,b"],
            "--names is for a file with none: pass --skip-rows 1 to",
        ),
        ("1,2\n", ["--names", "a,b", "--columns", "c"], "--names: no column is named 'c'"),
        ("a,b\n1,2\n", ["--columns", "a,a"], "--columns must be one or more distinct"),
        ("a,b\n1,2,3\n", [], "--delimiter (now ','), --quoting (now True), --skip-rows, --names"),
        ("id,b\n1,\n", [], "no column of"),
        ("a,b\n1,2\n", ["missing\n.csv"], "missing\\n.csv"),
        ("a,b\n1,2\n", ["."], "is a folder"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_flag(cli, text, flags, expected):
    assert expected in cli.error("inspect", write("data.csv", text), *flags)


@pytest.mark.parametrize("odd", ["my skip_rows=2 (names=) it's", "{format} {} {0!r} {"])
def test_paths_and_cells_in_a_message_stay_as_they_are(cli, odd):
    said = cli.error("inspect", write(f"{odd}.csv", f"a,b\n1,2\n{odd}\n"))
    assert f"{odd}.csv, line 3: 1 cells where the table has 2 in {[odd]}: " in said
    assert said.rstrip().endswith("--names and --format")
    assert f"{odd}.csv is read as" in cli.error(
        "inspect", f"{odd}.csv", "--format", "midi", "--quoting"
    )


@pytest.mark.slow
def test_an_error_in_a_worker_names_the_flag(cli):
    path = write("data.csv", "text,label\n" + "a,1\n" * 200 + '"open,1\n')
    said = cli.error("prepare", path, "--out", "out", "--text", "text", "--workers", 2)
    assert "line 202: a quote is opened and never closed: mend the quotes, or pass --no-q" in said


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("", "inspect,prepare"),
        ("inspect --js", "no flag --js"),
        ("inspect --batch-size 0", "--batch-size"),
        ("inspect --format xls", "--format"),
        ('inspect --names "a', "--names"),
        ("prepare a --text t", "--out"),
        ("prepare a --out o", "--text"),
        ("prepare a --out o --schema s --lower", "leave --lower out"),
        ("prepare a --out o --text t --label t", "another column"),
        ("prepare a --out o --text t --tokenizer bytes --min-count 2", "leave --min-count out"),
        ("prepare a --out o --text t --workers 2 --scheduler s", "not allowed with"),
    ],
)
def test_bad_usage(cli, words, expected):
    assert expected in cli.error(*words.split(), status=2)


@pytest.mark.parametrize("command", ["inspect", "prepare"])
def test_help(cli, capsys, command):
    with pytest.raises(SystemExit, match="0"):
        cli(command, "--help")
    assert "--skip-rows" in capsys.readouterr().out


def test_reading_flags_reach_the_snippet(cli):
    Path("data.txt").write_bytes('Title\n"é b\t7\n"c\t8\n'.encode("latin-1"))
    flags = ["--skip-rows", 1, "--delimiter", "tab", "--no-quoting", "--encoding", "latin-1"]
    found = cli.json("data.txt", *flags, "--names", '"a,b", n', "--columns", '"a,b"')
    assert list(run_snippet(found["snippet"])["samples"]) == [{"a,b": '"é b'}, {"a,b": '"c'}]


def test_ascii_stdout_gets_a_snippet_that_runs(cli):
    path = write("données.jsonl", '{"語": "猫 é 🙂"}\n')
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "ascii")) as stream:
        cli.ok("inspect", path)
    out = stream.buffer.getvalue().decode("ascii")
    assert "\\u732b" in out
    assert run_snippet(out[out.index("# To load") :])["data"].lengths("field").tolist() == [3]


def test_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "text2array_jax", "inspect", "--json", "--limit", "2"]
    with open(writer, "wb") as pipe:
        root = Path(t2a.__file__).parents[1]
        done = subprocess.run(words, cwd=root, stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")
