from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests.readers.checks import refusal, samples

labels = st.lists(st.text("aB-_é1,", min_size=1, max_size=3), min_size=1, max_size=3)
texts = st.text('a \t"é#\xa0', max_size=6).map(lambda text: text.strip(" \t"))


@given(
    st.lists(st.fixed_dictionaries({"labels": labels, "text": texts}), max_size=6),
    st.sampled_from(["{0} {1}", "{0}\t{1}", "{0}\xa0{1}", "{1} {0}"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_lines_are_read_back(write, rows, layout, end, encoding):
    lines = [
        layout.format(" ".join(f"__label__{label}" for label in row["labels"]), row["text"])
        for row in rows
    ]
    assert samples(write("a.txt", end.join(lines).encode(encoding)), "fasttext") == rows


def test_it_is_read_only_on_request(write):
    path = write("a.txt", "__label__tea __label__heat how x__label__y\n")
    assert t2a.read(path).formats == ("lines",)
    assert samples(path, "fasttext") == [{"labels": ["tea", "heat"], "text": "how x__label__y"}]


def test_a_line_without_a_label_is_refused(write):
    path = write("a.txt", "Questions\n\n__label__tea how long\n")
    assert "line 1: no word of 'Questions' starts with" in refusal(path, "fasttext")
    assert samples(path, "fasttext", skip_rows=1) == [{"labels": ["tea"], "text": "how long"}]
