"""Ids that were tokenized elsewhere."""

import os
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests.integrations.support import assert_same_batch, assert_same_data

from_tokens = t2a.Dataset.from_tokens


def documents(rows, eos):
    found = []
    for row in rows:
        found.append([])
        for token in row:
            found[-1].append(token)
            if token == eos:
                found.append([])
    return [document for document in found if document]


@pytest.mark.filterwarnings("ignore:no id is eos")
@given(
    ids=st.lists(st.integers(0, 3), max_size=12),
    eos=st.sampled_from([None, 0, 3]),
    dtype=st.sampled_from(["u1", "<u2", ">u2", "<i4", "<u8"]),
    form=st.sampled_from(["array", "strided", "npy", "bin"]),
    two_rows=st.booleans(),
)
def test_documents_end_after_each_eos(tmp_path_factory, ids, eos, dtype, form, two_rows):
    rows = [ids, ids[::-1]] if two_rows and form != "bin" else [ids]
    source = array = np.array(rows if len(rows) > 1 else ids, dtype)
    if form == "strided":
        source = array.repeat(2, axis=-1)[..., ::2]
    elif form != "array":
        source = tmp_path_factory.mktemp("ids") / f"ids.{form}"
        np.save(source, array) if form == "npy" else array.tofile(source)
    data = from_tokens(source, dtype=dtype if form == "bin" else None, eos=eos)
    for each in (data, pickle.loads(pickle.dumps(data))):
        assert [sample["ids"] for sample in each] == documents(rows, eos)
        assert each.source_index.tolist() == list(range(len(data)))
    assert not ids or t2a.collate(data)["ids"].dtype == np.int32


@pytest.fixture(scope="module")
def encoded():
    samples = t2a.synthetic("phrases", 40)
    schema = t2a.Schema(text=t2a.Text(bos="<s>", eos="</s>", side="left")).fit(samples)
    return schema.encode(samples), schema.special_ids("text")["eos"]


def test_like_makes_the_ids_stand_in_for_encoded_text(encoded, tmp_path):
    text, eos = encoded
    np.concatenate(text.column("text")).astype("uint16").tofile(tmp_path / "a.bin")
    tokens = from_tokens(tmp_path / "a.bin", dtype="uint16", eos=eos, name="text", like=text)
    assert repr(tokens.stats()) == repr(text.stats())
    for change in (lambda data: data, lambda data: t2a.pack(data, 16, strategy="concat")):
        found = t2a.mix([change(tokens), change(text)], [1, 1])
        wanted = t2a.mix([change(text), change(text)], [1, 1])
        assert list(found) == list(wanted)
        batches = [t2a.DataLoader(mix, 8, device=False).peek() for mix in (found, wanted)]
        for batch in batches:
            batch.update(real=batch.mask("text", specials=False), at=batch.segment_ids("text"))
        assert_same_batch(*map(dict, batches))
    tokens.save(tmp_path / "saved")
    assert_same_data(t2a.Dataset.load(tmp_path / "saved"), tokens)
    assert_same_data(t2a.Dataset.from_arrow(tokens.to_arrow()), tokens)
    with pytest.raises(ValueError, match=r"'text' has another vocabulary.*like="):
        t2a.mix([text, from_tokens([1, 2], name="text")], [1, 1])


def test_memory_follows_the_number_of_documents(encoded, tmp_path):
    text, eos = encoded
    size, ends = 100_000_000, np.r_[2**22 - 1, 2**22, 5_000_000:100_000_000:500_000]
    ids = np.memmap(tmp_path / "a.bin", "uint16", "w+", shape=size)  # a sparse file
    ids[ends] = eos
    ids.flush()
    tracemalloc.start()
    try:
        data = from_tokens(tmp_path / "a.bin", dtype="uint16", eos=eos, name="text", like=text)
        rows = t2a.mix([t2a.pack(each, 8192, strategy="concat") for each in (data, text)], [9, 1])
        batch = t2a.DataLoader(rows, 4, device=False).peek()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < ids.nbytes / 8
    assert data.lengths("text").tolist() == np.diff([0, *(ends + 1), size]).tolist()
    assert batch["text"].shape == (4, 8192)
    assert len(pickle.dumps(data)) < 20_000


def test_bad_input_names_the_fix(encoded, tmp_path):
    text, raw, npy = encoded[0], tmp_path / "a.bin", tmp_path / "a.npy"
    raw.write_bytes(b"\x01\x00\xff\xff\x01\x00")
    np.save(npy, np.ones((2, 3), "uint16", order="F"))
    for source, options, error, words in [
        (raw, {}, ValueError, "as in dtype='uint16'"),
        (raw, {"dtype": "uint32"}, ValueError, "whole number of uint32"),
        (raw, {"dtype": "float16"}, TypeError, "takes integer ids"),
        (raw, {"dtype": "<u2", "like": text}, KeyError, "like has no field 'ids', so set name="),
        (
            raw,
            {"dtype": "<u2", "like": text, "name": "text"},
            ValueError,
            "token 1 is the id 65535",
        ),
        (npy, {"dtype": "int32"}, ValueError, "holds uint16, not int32"),
        (npy, {}, ValueError, "Fortran order"),
        ([[[1]]], {}, TypeError, "one or two axes"),
        ([1], {"eos": "</s>"}, TypeError, "eos must be an integer"),
        ([1], {"like": t2a.Dataset.from_arrays(ids=[1])}, ValueError, "no flat sequence"),
    ]:
        with pytest.raises(error, match=words):
            from_tokens(source, **options)
    with pytest.warns(UserWarning, match="no id is eos=70000"):
        pickled = pickle.dumps(from_tokens(raw, dtype="uint16", eos=70_000))
    raw.write_bytes(b"\x01\x00")
    with pytest.raises(ValueError, match="open it again with from_tokens"):
        pickle.loads(pickled)
    with pytest.raises(OverflowError, match="document 1 holds the id 2147483648"):
        list(from_tokens([0, 2**31], eos=0))


@pytest.mark.parametrize(("size", "at"), [(6, 3), (2_000_000, 20_000)])
def test_a_pickle_takes_a_copy_of_its_file_but_no_other_ids(size, at, tmp_path):
    ids, file = np.ones(size, "uint16"), tmp_path / "a.bin"
    ids[at] = 0
    ids.tofile(file)
    pickled = pickle.dumps(from_tokens(file, dtype="uint16", eos=0))
    os.utime(file, (0, 0))
    assert pickle.loads(pickled).lengths("ids").tolist() == [at + 1, size - at - 1]
    np.roll(ids, 1).tofile(tmp_path / "new")
    (tmp_path / "new").replace(file)
    os.utime(file, (1, 1))
    with pytest.raises(ValueError, match="changed or replaced: open it again with from_tokens"):
        pickle.loads(pickled)


@pytest.mark.parametrize(
    ("magic", "version", "dtype"), [(20240520, 1, "<u2"), (20240801, 7, "<u4")]
)
def test_files_of_llm_c(magic, version, dtype, tmp_path):
    for name, ids in {"train_1.bin": [8, 9], "train_0.bin": [5, 0, 6, 7, 0]}.items():
        header = np.array([magic, version, len(ids), *[0] * 253], "<i4")
        (tmp_path / name).write_bytes(header.tobytes() + np.array(ids, dtype).tobytes())
    assert list(from_tokens(tmp_path / "train_1.bin", dtype=dtype)) == [{"ids": [8, 9]}]
    data = pickle.loads(pickle.dumps(from_tokens(tmp_path / "train_*.bin", eos=0)))
    assert [sample["ids"] for sample in data] == [[5, 0], [6, 7, 0], [8, 9]]
    with pytest.raises(FileNotFoundError, match="no file matches"):
        from_tokens(tmp_path / "test_*.bin")
    os.truncate(tmp_path / "train_1.bin", 1026)
    with pytest.raises(ValueError, match=r"train_1\.bin does not hold the 2 ids"):
        from_tokens(tmp_path / "train_*.bin")
