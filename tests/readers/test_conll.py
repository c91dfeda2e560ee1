import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.readers.checks import refusal, samples

FIELDS = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
tokens = st.text('a#"_=é\xa0', max_size=3).map("{}.".format) | st.sampled_from(["#", '"'])
tags = st.sampled_from(["O", "B-x", "I-x"])
sentences = st.lists(st.lists(st.tuples(tokens, tags), min_size=1, max_size=4), max_size=5)


def word(id, form="w", head="0"):
    return f"{id}\t{form}\t_\tX\t_\t_\t{head}\tdep\t_\t_\n"


def test_conllu_gives_syntactic_words(write):
    content = (
        word("1-2", head="_") + word(1) + word(2, "10 000", 1) + word("2.1") + word(3, "#", "_")
    )
    [sample] = samples(write("a.conllu", "# newdoc\n\n# text = x\n" + content))
    assert list(sample) == FIELDS
    assert sample["id"] == [1, 2, 3]
    assert sample["form"] == ["w", "10 000", "#"]
    assert sample["head"] == [0, 1, -1]
    assert samples(write("a.txt", content.replace("\n", " \r\n"))) == [sample]


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        ("2\tshort\n", "2 tab-separated cells"),
        (word(1), "id '1' where 2 is due"),
        (word(2, head="x"), "head 'x'"),
    ],
)
def test_bad_conllu_names_its_line(write, bad, said):
    assert f"line 5: {said}" in refusal(write("a.conllu", f"{word(1)}\n# c\n{word(1)}{bad}"))


@given(sentences)
def test_conllu_is_read_back(write, sentences):
    blocks = ["".join(word(i, form) for i, (form, _) in enumerate(s, 1)) for s in sentences]
    found = samples(write("a.conllu", "\n".join(blocks)), columns=["FORM"])
    assert found == [{"FORM": [form for form, _ in sentence]} for sentence in sentences]


@given(sentences, st.sampled_from(["\t", " ", "  "]), st.sampled_from(["\n", "\t\n", "\n\n"]))
def test_column_files_are_read_back(write, sentences, mark, gap):
    blocks = ["".join(f"{token}{mark}NN{mark}{tag}\n" for token, tag in s) for s in sentences]
    path = write("a.conll", gap.join([f"-DOCSTART-{mark}-X-{mark}O\n", *blocks]))
    assert samples(path) == [
        {"tokens": [token for token, _ in s], "tags": [tag for _, tag in s]} for s in sentences
    ]


def test_comments_names_and_bad_lines(write):
    path = write("a.conll", "# id = 1\n# a note\n#\tSYM\tO\nNew York\tNNP\tB-loc\n")
    assert samples(path, names=["w", "pos", "ner"], columns=["w", "pos"]) == [
        {"w": ["#", "New York"], "pos": ["SYM", "NNP"]}
    ]
    assert samples(write("a.conll", "a\nb\n\nc\n")) == [{"tokens": ["a", "b"]}, {"tokens": ["c"]}]
    assert "line 5: 1 columns" in refusal(write("a.conll", "a O\nb O\n\nc O\nd\n"))


NUMBERED = "#\tsource\t[2010]\t\n1\tUlm\tB-LOC\tO\n2\twächst\tO\tO\n\n" * 2


@pytest.mark.parametrize("name", ["a.conll", "a.tsv", "a.txt"])
def test_a_column_that_counts_is_not_the_tokens(write, name):
    path = write(name, NUMBERED)
    with pytest.warns(UserWarning, match="2 columns follow each token.*names="):
        assert samples(path) == [{"tokens": ["Ulm", "wächst"], "tags": ["O", "O"]}] * 2
    named = samples(path, names=["n", "word", "outer", "inner"], columns=["word", "outer"])
    assert named == [{"word": ["Ulm", "wächst"], "outer": ["B-LOC", "O"]}] * 2


def test_a_blank_line_within_a_count_does_not_make_numbers_the_tokens(write):
    found = samples(write("a.conll", "1 Ulm B-LOC\n\n2 grows O\n3 . O\n\n1 Yes O\n2 . O\n"))
    assert [sample["tokens"] for sample in found] == [["Ulm"], ["grows", "."], ["Yes", "."]]


def test_numbers_that_do_not_count_in_every_sentence_are_tokens(write):
    found = samples(write("a.conll", "1 NUM O\n2 NUM O\n\n2 NUM O\n"))
    assert [sample["tokens"] for sample in found] == [["1", "2"], ["2"]]
    assert samples(write("a.conll", "1 O\n2 O\n")) == [{"tokens": ["1", "2"], "tags": ["O", "O"]}]
    assert samples(write("a.conll", "1 Ulm\n2 grows\n")) == [{"tokens": ["Ulm", "grows"]}]


spaced = st.lists(st.lists(st.tuples(tokens | st.just(" "), tags), max_size=3), max_size=4)


@given(spaced, st.sampled_from("\t "), st.booleans())
def test_numbers_and_tokens_that_are_spaces_are_read_back(write, rest, mark, numbered):
    sentences = [[("a", "O")] * 13, *filter(None, rest)]
    lines = [
        [mark.join([str(i)] * numbered + list(pair)) for i, pair in enumerate(sentence, 1)]
        for sentence in sentences
    ]
    assert samples(write("a.conll", "\n\n".join(map("\n".join, lines)))) == [
        {"tokens": [token for token, _ in s], "tags": [tag for _, tag in s]} for s in sentences
    ]


@given(
    sentences,
    st.permutations(["ID", "FORM", "HEAD", "MY:TAG"]),
    st.sampled_from(["a.conllu", "a.conllup", "a.conll", "a.txt"]),
)
def test_conllu_plus_is_read_back(write, sentences, columns, name):
    lines, expected = [f"# global.columns = {' '.join(columns)}"], []
    for sentence in sentences:
        words = [
            {"ID": i, "FORM": f"w{form}", "HEAD": i - 1, "MY:TAG": tag}
            for i, (form, tag) in enumerate(sentence, 1)
        ]
        multiword = dict.fromkeys(columns, "_") | {"ID": "1-2"}
        lines += ["\t".join(str(word[c]) for c in columns) for word in [multiword, *words]] + [""]
        expected.append({c.lower(): [word[c] for word in words] for c in columns})
    assert samples(write(name, "\n".join(lines))) == expected


def test_conllu_plus_keeps_to_its_columns(write):
    start = "# global.columns = FORM UPOS\n1.5\tNUM\n\n"
    assert samples(write("a.conllu", start)) == [{"form": ["1.5"], "upos": ["NUM"]}]
    assert "line 4: 1 tab-separated cells where 2" in refusal(write("a.conllu", start + "a\n"))
    other = "# global.columns = UPOS FORM\nX\ta\n"
    assert "line 4: global.columns differs" in refusal(write("a.conllu", start + other))
    assert "twice" in refusal(write("a.conllu", "# global.columns = ID ID\n"))


@pytest.mark.parametrize("name", ["a.txt", "a.conll"])
@pytest.mark.parametrize("mark", [" ", "\t"])
@pytest.mark.parametrize("after", ["0", "0.98", "_", "0 4"])
def test_tags_may_come_before_numbers(write, name, mark, after):
    content = f"Mara B-PER {after}\nleft O {after}\n\n".replace(" ", mark) * 2
    expected = {"tokens": ["Mara", "left"], "tags": ["B-PER", "O"]}
    assert samples(write(name, content)) == [expected] * 2


def test_words_after_the_tags_stay_the_tags_with_a_warning(write):
    path = write("a.txt", "Mara B-PER noun\nleft O verb\n\n" * 2)
    with pytest.warns(UserWarning, match="'tags' is column 3 .*names="):
        assert samples(path)[0]["tags"] == ["noun", "verb"]
    assert samples(path, names=["word", "ner", "pos"])[0]["ner"] == ["B-PER", "O"]


@pytest.mark.parametrize("mark", [" ", "\t"])
@pytest.mark.parametrize("tokens", [["Mara", "\t"], ["\t", "Mara"], ["a", "\t", " ", "\xa0", "b"]])
def test_a_token_may_be_white_space(write, mark, tokens):
    path = write("a.conll", "".join(f"{token}{mark}B-PER\n" for token in tokens))
    assert samples(path) == [{"tokens": tokens, "tags": ["B-PER"] * len(tokens)}]


CONLL_2012 = """\
#begin document (a); part 000
a   0   0   Mara   NNP   (TOP*   -       -    -   Al   (PERSON)   (ARG0*)   (7)
a   0   1   left   VBD   *)      leave   01   1   Al   *          (V*)      -

a   0   0   Yes    UH    (TOP*)  -       -    -   Bo   *          -

#end document
"""


@pytest.mark.parametrize("name", ["a.conll", "a.v4_gold_conll"])
def test_conll_2012_gives_the_common_columns_and_the_last(write, name):
    path = write(name, CONLL_2012 * 2)
    first, second, *_ = found = samples(path)
    assert (len(found), len(first), len(second)) == (4, 12, 12)
    assert (first["tokens"], first["entities"]) == (["Mara", "left"], ["(PERSON)", "*"])
    assert (first["tags"], second["tags"], second["speaker"]) == (["(7)", "-"], ["-"], ["Bo"])
    assert "13 columns where 4" in refusal(path, names=["doc", "part", "n", "word"])
    named = samples(path, names=[*"abcdefghijk", "coref"], documents=True)
    assert [sample["coref"] for sample in named] == [[["(7)", "-"], ["-"]]] * 2
    assert "line 3: 12 columns where 13" in refusal(write(name, CONLL_2012.replace("(V*)", "")))


def test_other_files_that_begin_so_may_vary_too(write):
    content = "#begin document (a); part 000\nMara NNP * (7)\n\nYes UH -\n#end document\n"
    assert samples(write("a.txt", content)) == [
        {"tokens": ["Mara"], "tags": ["(7)"]},
        {"tokens": ["Yes"], "tags": ["-"]},
    ]
