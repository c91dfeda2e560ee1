import csv
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests.readers.checks import refusal, samples, whole_and_in_parts

NAMES = ["text", "label"]
CLEAN = 'text,label\n"Good, café",pos\nBad,neg\n"Say ""no""",neg\n'
ROWS = [
    {"text": "Good, café", "label": "pos"},
    {"text": "Bad", "label": "neg"},
    {"text": 'Say "no"', "label": "neg"},
]


def separated(mark):
    return CLEAN.replace(",", mark).replace(f"Good{mark}", "Good,")


SAVED = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "utf-16 big-endian": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "utf-32 without a mark": CLEAN.encode("utf-32-be"),
    "excel unicode text": separated("\t").replace("\n", "\r\n").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN[:-1],
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "bars": separated("|"),
    "sep line": "sep=:\n" + separated(":"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,\n  \n"),
    "title": "My report\n" + CLEAN,
    "padded title": "My report,\n,\n" + CLEAN,
    "title with a comma": "Reviews, all of them\n\n" + separated(";"),
    "comments": "# Exported: today\n# Source: shop\n" + CLEAN,
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "empty columns in rows only": CLEAN.replace("neg", "neg,"),
    "spaced names": CLEAN.replace("text,label", " text ,label "),
    "spaced separators": CLEAN.replace(",", ", ").replace(",  ", ", "),
    "spaces after quotes": CLEAN.replace('",', '"  ,'),
    "joined files with marks": CLEAN.replace("Bad", "\ufefftext,label\nBad"),
    "joined files": CLEAN.replace("Bad", "text,label\nBad"),
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("name", ["a.csv", "a.TSV"])
def test_a_table_reads_the_same_however_it_was_saved(write, name, way):
    assert samples(write(name, SAVED[way])) == ROWS


def test_an_unclosed_quote_is_text_in_tsv_and_an_error_in_csv(write):
    content = 'text,label\nfine,1\n"never closed,0\nlast,1\n'
    rows = samples(write("a.tsv", content.replace(",", "\t")))
    assert [row["text"] for row in rows] == ["fine", '"never closed', "last"]
    path = write("a.csv", content)
    assert "line 3: a quote is opened" in refusal(path)
    assert samples(path, quoting=False) == rows


@pytest.mark.parametrize(
    "texts",
    [
        ['"opens', "middle", 'closes"'],
        ['"Hello"', "plain", "more"],
        ['"Hi, you"', 'a 5" disk'],
        ['"Hi" he said', '"', '"'],
    ],
)
def test_raw_tsv_keeps_its_quotes(write, texts):
    path = write("a.tsv", "label\ttext\n" + "".join(f"1\t{text}\n" for text in texts))
    assert [row["text"] for row in samples(path)] == texts


def test_quotes_are_judged_where_they_first_occur(write):
    path = write("a.tsv", "text\tlabel\n" + f"{'x' * 999}\t1\n" * 900 + '"a\n""b"""\t0\n')
    assert whole_and_in_parts(t2a.read(path), [10**5])[-1] == {"text": 'a\n"b"', "label": "0"}


def test_a_huge_cell_is_read_without_changing_the_limit_of_the_csv_module(write):
    limit = csv.field_size_limit()
    cell = "word,\n" * 33_333 + "ab"
    assert samples(write("a.csv", f'text,label\n"{cell}",1\n')) == [{"text": cell, "label": "1"}]
    assert len(cell) == 200_000
    assert csv.field_size_limit() == limit


def test_threads_and_errors_leave_the_limit_of_the_csv_module(write):
    limit = csv.field_size_limit()
    records = t2a.read(write("a.csv", "text,label\n" + f'"{"x" * 200_000}\n",1\n' * 10))
    with ThreadPoolExecutor(4) as pool:
        assert list(map(len, pool.map(list, [records] * 4))) == [10] * 4
    assert "never closed" in refusal(write("a.csv", 'text,label\n"a'))
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize("end", ["\n", "\r"])
def test_quotes_in_the_last_row_are_judged_with_the_rows_above(write, end):
    path = write("a.tsv", end.join(["text\tlabel", "a\t1", '"b"\t0', ""]).encode("utf-16"))
    assert [row["text"] for row in samples(path)] == ["a", '"b"']


def test_spaces_after_a_quote_and_bare_crs_change_no_cell(write):
    path = write("a.csv", 'id,text,label\n"a" ,"b,"" ,\n"" ,c" ,d\re\n1,"\r",""  \n')
    rows = [list(row.values()) for row in samples(path)]
    assert rows == [["a", 'b," ,\n" ,c', "d\re"], ["1", "\r", ""]]


def test_cells_stay_strings(write):
    rows = samples(write("a.csv", "text,label\nnull,007\nNA,\n x ,1.50\n"))
    assert [list(row.values()) for row in rows] == [["null", "007"], ["NA", ""], [" x ", "1.50"]]


@pytest.mark.parametrize(
    ("content", "options", "said"),
    [
        ("text,label\na,1\nb,c,2\n", {}, ["line 3", "3 cells", "delimiter="]),
        ('text,label\n"a\nb",1\nc\n', {}, ["line 4", "1 cells"]),
        ('text,label\n"a" b,1\n', {}, ["line 2", "quoting=False"]),
        ('text,label\n"a" "b",1\n', {}, ["line 2", "quoting=False"]),
        ('text,label\n"a" "b" ,1\n', {}, ["line 2", "quoting=False"]),
        ("nice,1\npoor,0\n", {}, ["line 1", "names="]),
        ("ham,hi you\nspam,win\nham,ok\n", {}, ["line 1", "names="]),
        ("Go.,Va !\nRun.,Cours !\n", {}, ["line 1", "names="]),
        ("Who?,Qui ?\nMe?,Moi ?\n", {}, ["line 1", "names="]),
        ("v1,v2,,\nham,a,b,\n", {}, ["line 2", "no name", "columns="]),
        ("text,text\na,b\n", {}, ["line 1", "more than one column", "columns="]),
        ("text,,label\na,b,1\n", {}, ["line 2", "no name", "columns="]),
        ("Made by,me\ntext,label\na,1\n", {}, ["line 1", "skip_rows="]),
        ("phrase\na;b\nc;d\n", {}, ["line 2", "skip_rows=", "delimiter="]),
        ("a,x;y\nb,u;v\n", {"names": NAMES}, ["line 1", "delimiter="]),
        ("body,stars\nnice,1\npoor,0\n", {"names": NAMES}, ["line 1", "skip_rows=1"]),
        ("Report,\n,\nnice,1\n", {"names": NAMES}, ["line 1", "skip_rows="]),
        ("nice,1,2\n", {"names": NAMES}, ["line 1", "names="]),
        (CLEAN, {"columns": ["txt"]}, ["line 1", "'txt'", "['text', 'label']"]),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(write, content, options, said):
    message = refusal(write("a.csv", content), **options)
    assert [part for part in said if part not in message] == []


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ("nice,1\n", {"names": NAMES}, [{"text": "nice", "label": "1"}]),
        ("Text,Label\nnice,1\n", {"names": NAMES}, [{"text": "nice", "label": "1"}]),
        ("b,s\nnice,1\n", {"names": NAMES, "skip_rows": 1}, [{"text": "nice", "label": "1"}]),
        ("a;1,5\n", {"names": NAMES, "columns": "label"}, [{"label": "1,5"}]),
        ("TEXT,Label\na,1\n", {"columns": ["label", "Text"]}, [{"label": "1", "Text": "a"}]),
        ("Text,text\na,b\n", {"columns": ["text"]}, [{"text": "b"}]),
        ("x,x,text\n1,2,a\n", {"columns": ["text"]}, [{"text": "a"}]),
        ("Made by,me\nen,fr\nin,en\n", {"columns": ["en"]}, [{"en": "in"}]),
        ("Made by,me\nen,fr\nin,en\n", {"skip_rows": 1}, [{"en": "in", "fr": "en"}]),
        ("a b\nc d\n", {"delimiter": " "}, [{"a": "c", "b": "d"}]),
        (",text\n0,a\n", {}, [{"": "0", "text": "a"}]),
        ("text\na;b\nc;d\n", {}, [{"text": "a;b"}, {"text": "c;d"}]),
        ("phrase\ncat\nname\n", {}, [{"phrase": "cat"}, {"phrase": "name"}]),
        ("My list\n\ntext\ncat\n", {}, [{"text": "cat"}]),
        ("v1,v2,,\nham,a,b,\n", {"columns": ["v2"]}, [{"v2": "a"}]),
        (
            "How did you like the new shop?\nWell\n",
            {},
            [{"How did you like the new shop?": "Well"}],
        ),
        ("text,label\n", {}, []),
        ("", {}, []),
    ],
)
def test_headers_and_columns(write, content, options, rows):
    found = samples(write("a.csv", content), **options)
    assert [list(row.items()) for row in found] == [list(row.items()) for row in rows]


def test_a_totals_row_is_kept_with_a_warning(write):
    with pytest.warns(UserWarning, match="line 4: the last row"):
        assert len(list(t2a.read(write("a.csv", "text,n\na,1\nb,2\nTotal,3\n")))) == 3


cells = st.text(st.sampled_from('ab1 ",;|\t\n\\\0é\x85\u2028😀#'), max_size=8)
tables = st.lists(st.tuples(cells, cells.map("x{}".format), cells), max_size=8)


@given(
    tables,
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_the_csv_module_writes_is_read_back(write, rows, mark, quoting, end, encoding):
    names = ["id", "text", "label"]
    out = io.StringIO()
    csv.writer(out, delimiter=mark, quoting=quoting, lineterminator=end).writerows([names, *rows])
    path = write("a.csv", out.getvalue().encode(encoding))
    # With equally many tabs in every line, the file is also a valid unquoted table.
    both_ways = {line.count("\t") for line in out.getvalue().split("\n") if line.strip()} == {2}
    found = samples(path, quoting=both_ways or None)
    assert found == [dict(zip(names, row, strict=True)) for row in rows]


@given(st.lists(st.text('a ",\n', max_size=6), max_size=8), st.sampled_from([",", ", "]))
def test_parts_follow_quotes_past_stray_ones(write, texts, mark):
    lines = [mark.join(['5" a', '"{}"'.format(text.replace('"', '""')), 'b"']) for text in texts]
    path = write("a.csv", "\n".join([mark.join(["id", "text", "label"]), *lines]))
    assert [row["text"] for row in samples(path)] == texts
    assert len(t2a.read(path).parts(1)) == max(1, len(texts))


def test_a_title_that_is_also_a_usual_column_name(tmp_path):
    (tmp_path / "a.csv").write_text("Title\n\ntext,n\na b,3\nc,4\n")
    assert [sample["n"] for sample in t2a.read(tmp_path / "a.csv")] == ["3", "4"]


def test_a_pickled_part_keeps_the_quoting_of_its_file(write):
    path = write("a.tsv", 'text\tlabel\n"a,b"\t1\nc\t0\n')
    data = pickle.dumps(t2a.read(path).parts(1)[0])
    path.write_bytes(path.read_bytes() + b'5" disk\t1\n')
    assert next(iter(t2a.read(path)))["text"] == '"a,b"'
    assert list(pickle.loads(data)) == [{"text": "a,b", "label": "1"}]


@pytest.mark.parametrize("name", ["a.tsv", "a.csv", "a.txt"])
@pytest.mark.parametrize("short_rows", [1, 300])
def test_rows_may_lack_the_last_names(write, name, short_rows):
    path = write(name, "5\ta, then\tb\n" * short_rows + '3\t"c\td\tsrc\n')
    names = ["score", "one", "two", "source"]
    with pytest.warns(UserWarning, match="line 1: .* fewer cells than the 4 of names=") as caught:
        found = [list(sample.values()) for sample in t2a.read(path, names=names)]
    assert found == [["5", "a, then", "b", None]] * short_rows + [["3", '"c', "d", "src"]]
    assert len(caught) == 1
    assert "list all of those in names=" in refusal(path, names=names[:3])


def test_a_lone_cell_is_no_short_row(write):
    assert "line 2: 1 cells" in refusal(write("a.csv", "a,1\nbroken\nb,2\n"), names=NAMES)
