import gc
import signal
import socket
import threading
from pathlib import Path

import pytest

import text2array_jax as t2a
from tests.cli.helpers import jsonl, write

REVIEWS = "text,label\nGood good fun,pos\nNot good at all,neg\n"
FIELDS = ["--text", "text", "--label", "label"]


def stored(folder):
    return list(t2a.Dataset.load(folder, verify=True)), Path(folder, "schema.json").read_bytes()


def large(name="large.csv", rows=14_000):
    """A file of several parts."""
    lines = (f"word{i % 911} and word{i % 53} make a line of text,{i % 3}\n" for i in range(rows))
    return write(name, "text,label\n" + "".join(lines))


def test_flags_declare_the_schema(cli):
    path = write("data.csv", REVIEWS)
    flags = ["--tokenizer", "whitespace", "--lower", "--min-count", 2, "--max-len", 3]
    assert "Stored 2 samples" in cli.ok("prepare", path, "--out", "out", *FIELDS, *flags)
    assert stored("out")[0] == [{"text": [2, 2, 1], "label": 1}, {"text": [1, 2, 1], "label": 0}]
    assert t2a.Schema.load("out/schema.json").fields == {
        "text": t2a.Text(tokenizer="whitespace", lower=True, min_count=2, max_len=3),
        "label": t2a.Label(),
    }
    assert {path.name for path in Path("out").iterdir()} == {
        "dataset.json",
        "schema.json",
        "shards",
    }


def test_tags_are_cut_with_their_words(cli):
    path = jsonl([{"s": {"words": ["a", "b", "c"]}, "tags": ["X", "Y", "Z"], "topics": ["t"]}])
    flags = ["--text", "s.words", "--label", "tags", "--label", "topics", "--max-len", 2]
    cli.ok("prepare", path, "--out", "out", *flags)
    assert stored("out")[0] == [{"s.words": [2, 3], "tags": [0, 1], "topics": [0]}]


def test_subwords(cli):
    tokenizers = pytest.importorskip("tokenizers")
    pieces = {"[UNK]": 0, "go": 1, "##od": 2, "fun": 3}
    model = tokenizers.Tokenizer(tokenizers.models.WordPiece(pieces, unk_token="[UNK]"))
    model.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    write("tokenizer.json", model.to_str())
    flags = ["--subwords", "tokenizer.json", "--lower"]
    cli.ok("prepare", write("data.csv", REVIEWS), "--out", "out", *FIELDS, *flags)
    assert stored("out")[0][0]["text"] == [1, 2, 1, 2, 3]


@pytest.mark.parametrize("fitted", [False, True])
def test_saved_schema_is_fitted_only_if_it_is_not(cli, fitted):
    path, schema = write("data.csv", REVIEWS), t2a.Schema(words=t2a.Text("text"))
    expected = schema.fit([{"text": "fun"}] if fitted else t2a.read(path))
    (expected if fitted else schema).save("saved.json")
    cli.ok("prepare", path, "--out", "out", "--schema", "saved.json")
    assert t2a.Schema.load("out/schema.json").vocab["words"] == expected.vocab["words"]
    assert stored("out")[0] == list(expected.encode(t2a.read(path)))


def test_rerun_replaces_both_and_a_failed_one_neither(cli):
    path = write("data.csv", REVIEWS)
    cli.ok("prepare", path, "--out", "out", *FIELDS)
    before = stored("out")
    t2a.Schema(text=t2a.Text(max_len=3, overflow="error")).save("strict.json")
    assert "line 3" in cli.error("prepare", path, "--out", "out", "--schema", "strict.json")
    empty = write("empty.csv", "text,label\n")
    assert "no samples" in cli.error(
        "prepare", empty, "--out", "out", "--schema", "out/schema.json"
    )
    assert stored("out") == before
    assert not list(Path("out").glob(".*"))
    cli.ok("prepare", path, "--out", "out", "--text", "label")
    assert stored("out")[0] == [{"label": [2]}, {"label": [3]}]
    assert list(t2a.Schema.load("out/schema.json").fields) == ["label"]


# The signal may come between opening a file and entering its "with".
@pytest.mark.filterwarnings("ignore:unclosed file:ResourceWarning")
def test_interrupted_run_leaves_the_earlier_result(cli):
    cli.ok("prepare", write("data.csv", REVIEWS), "--out", "out", *FIELDS)
    before = stored("out")
    t2a.Schema(text=t2a.Text(tokenizer="bytes")).save("bytes.json")
    over = threading.Event()

    def interrupt_at_the_first_shard():
        while not over.wait(0.005):
            if len(list(Path("out/shards").iterdir())) > 1:
                return signal.raise_signal(signal.SIGINT)

    watcher = threading.Thread(target=interrupt_at_the_first_shard)
    watcher.start()
    try:
        words = ["prepare", *[large()] * 20, "--out", "out", "--schema", "bytes.json"]
        assert cli.error(*words, status=130).endswith("interrupted")
    finally:
        over.set()
        watcher.join()
        gc.collect()
    assert stored("out") == before


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--out", "out", "--text", "txet"], "'text'"),
        (["--out", "data.csv", *FIELDS], "is a file"),
        (["--out", "", *FIELDS], "must name a folder"),
        (["--out", ".", *FIELDS], "not a saved Schema"),
        (["--out", "out", "--schema", "schema.json"], "not a saved schema"),
        (["--out", "out", "--schema", "missing.json"], "missing.json"),
        (["--out", "out", *FIELDS, "--subwords", "missing.json"], "no tokenizer at"),
    ],
)
def test_mistakes_write_nothing(cli, flags, expected):
    write("schema.json", "{}")
    assert expected in cli.error("prepare", write("data.csv", REVIEWS), *flags)
    assert {path.name for path in Path().iterdir()} == {"data.csv", "schema.json"}


def test_a_file_of_several_parts_warns_once(cli):
    Path("old.txt").write_bytes("un café au lait et deux croissants\n".encode("cp1252") * 9000)
    status, _, err = cli("prepare", "old.txt", "--out", "out", "--text", "text")
    assert (status, err.count("\n"), err.count("--encoding cp1252")) == (0, 1, 1)


@pytest.mark.slow
def test_workers_give_the_same(cli):
    cli.ok("prepare", large(), "--out", "serial", *FIELDS)
    cli.ok("prepare", "large.csv", "--out", "pool", *FIELDS, "--workers", 2)
    assert stored("pool") == stored("serial")


# A scheduler warns, and drops a socket, if another cluster on the machine has its HTTP port.
@pytest.mark.filterwarnings("ignore:Port 8787", "ignore:unclosed <socket:ResourceWarning")
@pytest.mark.slow
def test_dask_cluster_gives_the_same(cli):
    distributed = pytest.importorskip("distributed")
    cli.ok("prepare", large(), "--out", "serial", *FIELDS)
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        flags = [*FIELDS, "--scheduler", cluster.scheduler_address]
        assert cli("prepare", "large.csv", "--out", "dask", *flags).status == 0
        assert cluster.scheduler.n_tasks > 2
    gc.collect()
    assert stored("dask") == stored("serial")


def test_scheduler_that_does_not_answer(cli):
    pytest.importorskip("distributed")
    config = pytest.importorskip("dask.config")
    with socket.socket() as deaf, config.set({"distributed.comm.timeouts.connect": "200ms"}):
        deaf.bind(("127.0.0.1", 0))
        flags = [*FIELDS, "--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}"]
        line = cli.error("prepare", write("data.csv", REVIEWS), "--out", "out", *flags)
    assert "no Dask scheduler answers" in line


def test_wrapped_records_with_several_classes(cli):
    rows = [{"text": "a b", "topics": "tea;heat"}, {"text": "c", "topics": "tea"}]
    words = "prepare", jsonl([{"data": rows}], "a.json"), "--out", "out", "--text", "text"
    cli.ok(*words, "--records", "data", "--multi-label", "topics", "--sep", ";")
    assert [row["topics"] for row in t2a.Dataset.load("out")] == [[True, True], [False, True]]
    assert "--multi-label" in cli.error(*words, "--sep", ";", status=2)
