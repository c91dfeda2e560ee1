"""The samples that are measured: real corpora, or synthetic ones in their absence."""

import os
from pathlib import Path

import text2array_jax as t2a

DATA = Path(os.environ.get("T2A_DATA") or Path(__file__).parents[3] / "shared" / "data")
REAL = DATA.is_dir()
TAGGER = t2a.Schema(words=t2a.Text(), tags=t2a.Text(), chars=t2a.Text())


def nested(copies=5):
    """Words, tags and characters: EWT dev and test, `copies` times over."""
    if not REAL:
        return t2a.synthetic("zipf", 4078 * copies)
    sentences = list(t2a.read(DATA / "ud_english_ewt" / "*.conllu")) * copies
    return [
        {"words": s["form"], "tags": s["upos"], "chars": list(map(list, s["form"]))}
        for s in sentences
    ]


def _texts(path, format, count, sentences):
    if REAL:
        texts = [sample["text"] for sample in t2a.read(DATA / path, format)]
    else:
        pool = (" ".join(s["words"]) for s in t2a.synthetic("zipf", 2 * count * sentences))
        texts = [" ".join(next(pool) for _ in range(1 + i % (2 * sentences))) for i in range(count)]
    return [{"words": t2a.Words()(text.lower())} for text in texts]


def flat():
    """Long texts: IMDB reviews."""
    return _texts("imdb/imdb_small.csv", "csv", 3000, 20)


def paragraphs():
    """Documents to pack: the paragraphs of Anna Karenina."""
    return _texts("anna_karenina/anna.txt", "paragraphs", 7000, 4)


def raw_files(folder):
    """A table of long texts and a file of short lines. Synthetic ones are written to `folder`."""
    if REAL:
        return {"IMDB": DATA / "imdb/imdb_small.csv", "Anna": DATA / "anna_karenina/anna.txt"}
    table, lines = folder / "table.csv", folder / "lines.txt"
    table.write_text("text,n\n" + "".join(" ".join(s["words"]) + ",1\n" for s in flat()))
    lines.write_text("".join(" ".join(s["words"]) + "\n" for s in t2a.synthetic("zipf", 30_000)))
    return {"a table": table, "lines": lines}


def treebank():
    """The text of a CoNLL-U file: EWT dev and test."""
    if REAL:
        files = sorted((DATA / "ud_english_ewt").glob("*.conllu"))
        return "".join(file.read_text("utf-8") for file in files)
    lines = []
    for sample in nested(1):
        words = enumerate(zip(sample["words"], sample["tags"], strict=True), 1)
        lines += [f"{n}\t{word}\t_\t{tag}\t_\t_\t0\t_\t_\t_\n" for n, (word, tag) in words] + ["\n"]
    return "".join(lines)
