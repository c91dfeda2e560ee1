import gzip

import conllu
import numpy as np
import pytest

import text2array_jax as t2a

TREEBANK = (
    "# sent_id = 1\n"
    "1-2\tdel\t_\t_\t_\t_\t_\t_\t_\t_\n"
    "1\tde\tde\tADP\t_\t_\t2\tcase\t_\t_\n"
    "2\tel\tél\tDET\t_\t_\t0\troot\t_\t_ \n"
    "2.1\tes\t_\t_\t_\t_\t_\t_\t_\t_\n"
    "\n\n# alone\n\n"
    "1\t10 000\t_\tNUM\t_\t_\t_\t_\t_\t_"
)
TAGGED = "-DOCSTART- O\n\nUlm   B-LOC\n\t O\n\n#tag O\n"


def columns_of(path):
    samples = list(t2a.read(path))
    return {name: [sample[name] for sample in samples] for name in samples[0]}


@pytest.mark.parametrize(("name", "content"), [("a.conllu", TREEBANK), ("a.conll", TAGGED)])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unchanged_columns_give_the_bytes_back(write, tmp_path, name, content, end, encoding):
    data = content.replace("\n", end).encode(encoding)
    for source in (write(name, data), write(f"{name}.gz", gzip.compress(data))):
        t2a.write_conll(tmp_path / name, source, **columns_of(source))
        assert (tmp_path / name).read_bytes() == data


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["ud_english_ewt/en_ewt-ud-dev.conllu", "wnut17/wnut17train.conll"]
)
def test_real_corpora_come_back_byte_for_byte(corpora, tmp_path, name):
    t2a.write_conll(tmp_path / "copy", corpora / name, **columns_of(corpora / name))
    assert (tmp_path / "copy").read_bytes() == (corpora / name).read_bytes()


def test_predictions_replace_their_columns_alone(write):
    path = write("a.conllu", TREEBANK)
    heads = (np.array(each) for each in ([0, 1], [-1]))
    t2a.write_conll(path, path, head=heads, UPOS=[["X", None], ["NUM"]])
    expected = TREEBANK.replace("ADP\t_\t_\t2", "X\t_\t_\t0")
    assert path.read_text() == expected.replace(
        "DET\t_\t_\t0\troot\t_\t_ ", "_\t_\t_\t1\troot\t_\t_"
    )
    assert [word["head"] for word in conllu.parse(path.read_text())[0]] == [None, 0, 1, None]


def test_added_columns_make_conllu_plus(write):
    path = write("a.conllu", TREEBANK)
    before = columns_of(path)
    t2a.write_conll(path, path, ner=[["B", "I"], ["O"]])
    t2a.write_conll(path, path, score=[[0.5, 1], [0]])
    added = {"ner": [["B", "I"], ["O"]], "score": [["0.5", "1"], ["0"]]}
    assert columns_of(path) == before | added
    assert path.read_text().count("global.columns") == 1
    assert [word["ner"] for word in conllu.parse(path.read_text())[0]] == ["_", "B", "I", "_"]


def test_a_plain_file_gains_a_column_for_the_scorer(write, tmp_path):
    t2a.write_conll(tmp_path / "b", write("a.conll", TAGGED), guess=[["B-ORG", "O"], ["O"]])
    assert (tmp_path / "b").read_text() == "-DOCSTART- O O\n\nUlm B-LOC B-ORG\n\t O O\n\n#tag O O\n"


def test_the_options_of_read_hold(write, tmp_path):
    path = write("a.txt", "A title\ncafé|N|O\n".encode("cp1252"))
    options = {"delimiter": "|", "skip_rows": 1, "encoding": "cp1252"}
    source = t2a.read(path, "conll", names=["word", "pos", "ner"], **options)
    t2a.write_conll(tmp_path / "b", source, pos=[["É"]])
    assert (tmp_path / "b").read_bytes() == "A title\ncafé|É|O\n".encode("cp1252")
    with pytest.raises(ValueError, match=r"line 2: .* cp1252 cannot hold"):
        t2a.write_conll(tmp_path / "b", source, pos=[["名"]])
    for other in (source.filter(bool), t2a.read([path, path]), write("b.csv", "text\n")):
        with pytest.raises(ValueError, match=r"one whole file|is read as csv"):
            t2a.write_conll(tmp_path / "b", other)


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ({"upos": [["X", "X"]]}, "upos= has 1 sentences, but .*a.conllu has 2"),
        ({"upos": [["X", "X"], ["X"], []]}, "upos= has 3 sentences"),
        ({"upos": [["X", "X"], ["X", "X"]]}, r"line 10: sentence 1 has 1 words.*\(got 2\)"),
        ({"upos": ["XX", "X"]}, r"line 3: sentence 0 .*\(got 'XX'\)"),
        ({"upos": [["X", "X"], ["a\tb"]]}, r"line 10: upos= .* word 0 of sentence 1, which holds"),
        ({"ner": [["X", "a\nb"], ["X"]]}, r"line 4: .* holds '\\n'"),
        ({"ner": [["X", "a\r"], ["X"]]}, r"line 4: .* holds '\\r'"),
        ({"upos": [["X", ""], ["X"]]}, "line 4: .* is blank"),
        ({"feats": [["X", ["a"]], ["X"]]}, "line 4: .* join it"),
        ({"head": [[0, 1.5], [0]]}, "line 4: .* not a whole number"),
        ({"upos": [], "UPOS": []}, "a name of its own"),
    ],
)
def test_a_refusal_names_the_place_and_leaves_the_old_file(write, columns, said):
    path = write("out.conllu", "old")
    with pytest.raises(ValueError, match=said):
        t2a.write_conll(path, write("a.conllu", TREEBANK), **columns)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_a_space_is_refused_where_it_parts_cells(write, tmp_path):
    with pytest.raises(ValueError, match=r"line 3: .* holds ' '"):
        t2a.write_conll(tmp_path / "b", write("a.conll", TAGGED), tags=[["B LOC", "O"], ["O"]])
