import gzip
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import text2array_jax as t2a

ODD = ["a\xa0b", "\x85", "\u2028", "\u3000", ". . .", "at name@domain.com", " ", "1990", '"', "#"]


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    def write(content):
        path = tmp_path_factory.mktemp("vectors") / "a.vec"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def as_text(tokens, table, header=False, end="\n"):
    lines = [" ".join([token, *map(str, row)]) for token, row in zip(tokens, table, strict=True)]
    return end.join([f"{len(table)} {table.shape[1]}"] * header + lines) + end


any_token = st.sampled_from(ODD) | st.text("ab1.é\xa0\x85\u2028😀", min_size=1, max_size=4)
finite = st.floats(allow_nan=False, allow_infinity=False, width=32)


@given(
    st.data(),
    st.lists(any_token, min_size=1, unique=True),
    st.lists(any_token),
    st.booleans(),
    st.sampled_from(["\n", " \n", "\r\n", "\n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([bytes, gzip.compress]),
)
def test_vectors_are_read_back(write, data, tokens, wanted, header, end, encoding, compress):
    shape = len(tokens), data.draw(st.integers(1, 4))
    table = data.draw(arrays(np.float32, shape, elements=finite))
    path = write(compress(as_text(tokens, table, header, end).encode(encoding)))
    whole = t2a.read_vectors(path)
    assert (whole.tokens, whole.found.tolist()) == (tokens, [True] * len(tokens))
    np.testing.assert_array_equal(whole.table, table, strict=True)

    some = t2a.read_vectors(path, wanted)
    assert (some.tokens, some.found.tolist()) == (wanted, [token in tokens for token in wanted])
    assert (some.table.shape, some.table.dtype) == ((len(wanted), shape[1]), np.float32)
    by_token = dict(zip(tokens, table.tolist(), strict=True))
    assert some.table.tolist() == [by_token.get(token, [0] * shape[1]) for token in wanted]


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("token", ODD)
def test_an_odd_token_may_come_first(write, token, header):
    table = np.float32([[1, 2], [3, 4]])
    vectors = t2a.read_vectors(write(as_text([token, "é"], table, header)))
    assert (vectors.tokens, vectors.table.tolist()) == ([token, "é"], table.tolist())


def test_rows_follow_the_ids_of_a_vocabulary(write):
    schema = t2a.Schema(words=t2a.Text()).fit([{"words": "sun and moon"}])
    vectors = t2a.read_vectors(write("moon 1 2\nstar 3 4\nsun 5 6\n"), schema.vocab["words"])
    [ids] = np.asarray(schema([{"words": "sun and moon"}])["words"])
    assert vectors.table[ids].tolist() == [[5, 6], [0, 0], [1, 2]]
    assert vectors.found[ids].tolist() == [True, False, True]


@pytest.mark.parametrize("content", ["a\t1 2\n", "a\t1\t2\n", "1 2\na\t1 2"])
def test_tabs_may_part_the_cells(write, content):
    assert t2a.read_vectors(write(content), ["a"]).table.tolist() == [[1, 2]]


def test_another_encoding(write):
    path = write("żółw 1 2\n".encode("cp1250"))
    assert t2a.read_vectors(path, encoding="cp1250").tokens == ["żółw"]


@pytest.mark.parametrize("wanted", [None, ["a"]])
@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("a 1 2\nb 1\n", r"line 2: .* 2 numbers.*it has 1"),
        ("a 1 2\nb 1 2 3\n", r"line 2: .* 2 numbers.*it has 3"),
        ("a 1 2\n\nb 1 x\n", "line 3: 'x' is not a finite number"),
        ("b 1 x 3\na 1 2 3\n", "line 1: 'x' is not a finite number"),
        ("a 1 2\nb nan 1\n", "line 2: 'nan' is not a finite number"),
        ("b 1 2\na 1.2.3 1\n", "line 2: '1.2.3' is not a finite number"),
        ("b 1 2\na 1e39 1\n", "line 2: .* too large for float32"),
        ("a 1 2\nb  1\n", "line 2: "),
        ("a 1 2\nb  1 2\n", "line 2: .* single spaces"),
        ("a,1,2\n", "line 1: .* spaces between"),
        ("a 0,5 1,5\n", "line 1: "),
        ("3 2\na 1 2\nb 1 2\n", "line 3: .* after 2 vectors, but its header says 3"),
        ("1 2\na 1 2\nb 1 2\n", "line 3: .* after 2 vectors, but its header says 1"),
        ("2 3\na 1 2\né 1 2\n", "line 2: .* 3 numbers, as line 1"),
        ("a nan 2\nb 1 2\n", "line 2: .* line 1 calls for after the token 'a nan'"),
        ("\t1\t2\n\t3\t4\n", "line 2: neither this line nor line 1 starts with a token"),
        ("\n", "holds no vectors"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(write, content, said, wanted):
    with pytest.raises(ValueError, match=f"a.vec.*{said}"):
        t2a.read_vectors(write(content), wanted)


@pytest.mark.parametrize("wanted", [None, ["a", "b"]])
def test_a_repeated_token_keeps_its_first_vector_with_a_warning(write, wanted):
    with pytest.warns(UserWarning, match="line 4: 'a' .* first is kept.*2") as caught:
        vectors = t2a.read_vectors(write("4 1\na 1\nb 2\na 3\nb 4\n"), wanted)
    assert (len(caught), vectors.tokens, vectors.table.tolist()) == (1, ["a", "b"], [[1], [2]])


def test_one_token_may_be_empty(write):
    assert t2a.read_vectors(write("a 1 2\n 3 4\n")).tokens == ["a", ""]


def test_a_folder_is_named(tmp_path):
    with pytest.raises(IsADirectoryError, match=f"{tmp_path.name} is a folder"):
        t2a.read_vectors(tmp_path)


@pytest.mark.parametrize("width", [2, 300])
def test_binary_models_are_named(write, width):
    for row in np.random.default_rng(0).normal(size=(20, width)).astype("<f4"):
        with pytest.raises(ValueError, match="word2vec's binary format"):
            t2a.read_vectors(write(b"1 %d\n</s> %b\n" % (width, row.tobytes())))
    with pytest.raises(ValueError, match=r"binary fastText model.*\.vec"):
        t2a.read_vectors(write(np.array([793712314, 12, width], "<i4").tobytes()))


@pytest.mark.parametrize("tokens", ["sun", [1], {"sun": 1}, {"sun"}, 3])
def test_tokens_must_be_strings_in_order(write, tokens):
    with pytest.raises(TypeError, match="tokens must be"):
        t2a.read_vectors(write("sun 1 2\n"), tokens)


@pytest.mark.parametrize("wanted", [None, ["w7"]])
def test_the_file_is_not_held(write, wanted):
    path = write("".join(f"w{i}{' 0.1234567890123456' * 300}\n" for i in range(1500)))
    tracemalloc.start()
    try:
        table = t2a.read_vectors(path, wanted).table
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < table.nbytes + 3_000_000 < path.stat().st_size


def test_a_pickle_names_only_the_package(write):
    data = pickle.dumps(t2a.read_vectors(write("a 1 2\n"), ["b", "a"]))
    copy = pickle.loads(data)
    assert b"_src" not in data
    assert repr(copy) == "<Vectors of width 2 for 2 tokens, 1 found>"
    assert (copy.tokens, copy.table.tolist()) == (["b", "a"], [[0, 0], [1, 2]])
