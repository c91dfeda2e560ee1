"""The comments and documents of CoNLL files."""

import conllu
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests.readers.checks import refusal, samples

documents = st.lists(
    st.lists(
        st.lists(st.sampled_from(["a", "#b", "é"]), min_size=1, max_size=2), min_size=1, max_size=2
    ),
    max_size=3,
)


@given(
    documents,
    st.sampled_from(["-DOCSTART- O", "# newdoc", "# newdoc id = d"]),
    st.sampled_from(["\n", "\n\n"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_comments_and_documents_are_read_back(write, documents, mark, gap, end):
    content = ""
    for document in documents:
        content += mark + gap
        for sentence in document:
            content += f"# text = {' '.join(sentence)}{gap}"
            content += "".join(f"{token} O\n" for token in sentence) + "\n"
    path = write("a.conll", content.replace("\n", end))
    sentences = [sentence for document in documents for sentence in document]
    assert samples(path, comments=True, columns=["text", "tokens"]) == [
        {"text": " ".join(sentence), "tokens": sentence} for sentence in sentences
    ]
    assert [sample["tokens"] for sample in samples(path, documents=True)] == documents
    both = samples(path, comments=True, documents=True)
    assert [sample["text"] for sample in both] == [list(map(" ".join, d)) for d in documents]


def test_comments_that_clash_repeat_or_are_absent(write):
    content = (
        "# global.columns = ID FORM\n# id=7\n# note = a = b\n# note = c\n# plain\n1\tx\n\n1\ty"
    )
    first = {"id": [1], "form": ["x"], "# id": "7", "note": "a = b\nc"}
    path = write("a.conllu", content)
    assert samples(path, comments=True) == [first, {"id": [1], "form": ["y"]}]
    [document] = samples(path, comments=True, documents=True, file_field="file")
    assert (document["form"], document["# id"]) == ([["x"], ["y"]], ["7", None])
    assert document["file"] == "a.conllu"


def test_refusals(write):
    path = write("a.conll", "word O\n\n" * 50)
    assert "leave documents= out" in refusal(path, documents=True, max_record_bytes=100)
    assert "no use for comments=" in refusal(write("a.csv", "text\n"), comments=True)
    with pytest.raises(TypeError, match="comments must be True or False"):
        t2a.read(path, comments="#")


@pytest.mark.slow
def test_a_treebank_agrees_with_the_conllu_package(corpora):
    path = corpora / "ud_english_ewt" / "en_ewt-ud-dev.conllu"
    expected = [sentence.metadata for sentence in conllu.parse(path.read_text(encoding="utf-8"))]
    found = [dict(list(sample.items())[10:]) for sample in t2a.read(path, comments=True)]
    assert found == [{k: v for k, v in each.items() if v is not None} for each in expected]
    whole = t2a.read(path, documents=True)
    assert len(list(whole)) == sum("newdoc id" in each for each in expected)
    assert [sample for part in whole.parts(10**5) for sample in part] == list(whole)
    data = t2a.Schema(form=t2a.Text(), upos=t2a.Label(aligned_with="form")).fit_encode(whole)[1]
    assert data.stats()["upos"].tokens == 25_147
