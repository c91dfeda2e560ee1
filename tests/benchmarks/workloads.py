"""The samples that are measured: real corpora, or synthetic ones in their absence."""

import json
import lzma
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


def documents(folder):
    """A JSON Lines file of English in which no document is repeated, written to `folder`."""
    path = Path(folder, "documents.jsonl")
    if REAL:
        path.write_bytes(lzma.decompress((DATA / "mixed_english/documents.jsonl.xz").read_bytes()))
    else:
        path.write_text("".join(json.dumps({"text": " ".join(s["words"])}) + "\n" for s in flat()))
    return path


def texts_of(path):
    """The texts of such a file, as a Python user would read them."""
    with open(path, encoding="utf-8") as file:
        return [json.loads(line)["text"] for line in file]
