"""Targets that are not there, and labels that only look different."""

import pickle
import unicodedata

import datasets
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a

tags = st.sampled_from(["a", "b", "_", None, float("nan")])
sentences = st.lists(
    st.lists(tags, max_size=6).flatmap(
        lambda own: st.fixed_dictionaries(
            {"words": st.just(["w"] * len(own))},
            optional={"tags": st.sampled_from([own, own, None]), "y": tags},
        )
    ),
    min_size=1,
)


def tagger(**words):
    label = {"classes": ["a", "b"], "missing": ["_", None]}
    return t2a.Schema(
        words=t2a.Text(vocab=["w"], **words),
        tags=t2a.Label(aligned_with="words", **label),
        y=t2a.Label(**label),
    )


def known(tag):
    return tag if tag in ("a", "b") else None


def expected_tags(sample):
    return list(map(known, sample.get("tags") or [None] * len(sample["words"])))


def shown(batch, name):
    """-1 wherever the mask is False, after a check that the array holds 0 there."""
    array, mask = np.asarray(batch[name]), np.asarray(batch.mask(name))
    assert not array[~mask].any()
    return np.where(mask, array, -1)


def as_tags(ids):
    return [None if own < 0 else "ab"[own] for own in ids]


@given(sentences, st.sampled_from(["right", "left"]), st.sampled_from([None, 2]))
def test_a_missing_target_holds_0_and_is_masked(samples, side, max_len):
    schema = tagger(side=side, max_len=max_len)
    batch = schema(samples, rows=len(samples) + 1)
    wanted = [expected_tags(sample)[:max_len] for sample in samples]
    assert schema.decode("tags", batch["tags"], like=batch) == wanted
    assert as_tags(shown(batch, "y")) == [*(known(own.get("y")) for own in samples), None]
    assert np.array_equal(batch.segment_ids("tags"), batch.segment_ids("words"))
    stats = schema.encode(samples).stats()["tags"]
    assert stats.missing == sum(own.count(None) for own in wanted)
    assert stats.missing + stats.tokens == sum(map(len, wanted))


ROUTES = {
    "packed": lambda data: t2a.pack(data, 4),
    "windows": lambda data: t2a.windows(data, 3, 2),
    "packed windows": lambda data: t2a.pack(t2a.windows(data, 3, 2), 7),
    "arrow": lambda data: t2a.Dataset.from_arrow(t2a.pack(data, 4).to_arrow()),
    "pickled": lambda data: pickle.loads(pickle.dumps(t2a.pack(data[::-1][::-1], 5))),
}


@given(sentences, st.sampled_from(list(ROUTES)), st.sampled_from(["right", "left"]))
def test_missing_targets_survive_cutting(samples, route, side):
    loader = t2a.DataLoader(ROUTES[route](tagger(side=side).encode(samples)), 2, device=False)
    found = loader.collect(lambda batch: shown(batch, "tags"), like="tags", unpack=True)
    assert list(map(as_tags, found)) == list(map(expected_tags, samples))


@given(sentences, st.sampled_from([lambda row: row, dict, lambda row: {**row, "w": 1}]))
def test_missing_targets_survive_in_any_dict(samples, edit):
    data = tagger().encode(samples)
    rows = pickle.loads(pickle.dumps([edit(row) for row in data]))
    for name in ("tags", "y"):
        wanted = shown(t2a.collate(data), name)
        assert np.array_equal(shown(t2a.collate(rows), name), wanted)
        assert np.array_equal(shown(t2a.collate(t2a.Dataset.from_samples(rows)), name), wanted)


def test_a_pad_cuts_the_marks_with_the_values():
    samples = [{"v": [[1, None, 3], [None, 5]]}, {"v": [[None]]}]
    schema = t2a.Schema(v=t2a.Number(missing=None, dtype="int8")).fit(samples)
    cut = schema(samples, pad={"v": t2a.Pad(max_len=(1, 2), overflow="truncate_left")})
    assert shown(cut, "v").tolist() == [[[-1, 5]], [[-1, -1]]]
    flat = schema(samples, pad={"v": t2a.Pad(flat=True)})
    assert shown(flat, "v").tolist() == [[1, -1, 3, -1, 5], [-1] * 5]
    assert flat.segment_ids("v", inner=True)[0].tolist() == [1, 1, 1, 2, 2]


@pytest.mark.parametrize("dtype", ["float32", "int32", "bool"])
def test_numbers_of_any_dtype_may_be_missing(dtype):
    samples = [{"x": x} for x in ("1", "N/A", "", None, "NaN", -1.0, "0", np.nan)] + [{}]
    data = t2a.Schema(x=t2a.Number(dtype=dtype, missing=["n/a", "", -1, None])).encode(samples)
    for batch in (t2a.collate(data), t2a.collate(list(data)[1:2] * 9)):
        assert batch["x"].dtype == dtype
    assert shown(t2a.collate(data), "x").tolist() == [1, -1, -1, -1, -1, -1, 0, -1, -1]
    assert "7 missing in 'x'" in str(data.stats())


def test_a_chunk_without_the_field_is_nested_as_in_fit():
    samples = [{"ws": [["a"], ["b", "c"]], "ts": [["X"], ["Y", "X"]], "v": [0.5]}]
    samples += [{"ws": [["a", "a"]]}] * 40
    schema = t2a.Schema(
        ws=t2a.Text(), ts=t2a.Label(aligned_with="ws", missing=None), v=t2a.Number(missing=None)
    ).fit(samples)
    assert schema.encode(samples)[40] == {"ws": [[2, 2]], "ts": [[0, 0]], "v": []}
    assert schema.encode(samples).stats()["ts"].missing == 80


def test_tables_with_gaps():
    frame = pd.DataFrame({"y": pd.array([1, None, 2], "Int64"), "z": [0.5, np.nan, 1.5]})
    schema = t2a.Schema(y=t2a.Label(missing=[None]), z=t2a.Number(missing=[np.nan])).fit(frame)
    for samples in (frame, [{"y": 1, "z": 0.5}, {"y": pd.NA}, {"y": 2, "z": 1.5}]):
        batch = t2a.collate(schema.encode(samples))
        assert schema.decode("y", batch["y"], like=batch) == [1, None, 2]
        assert shown(batch, "z").tolist() == [0.5, -1, 1.5]


def test_an_unknown_class_may_count_as_missing():
    schema = t2a.Schema(y=t2a.Label(unknown="missing")).fit([{"y": "a"}, {"y": "b"}])
    assert shown(schema([{"y": "b"}, {"y": "c"}]), "y").tolist() == [1, -1]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *[(t2a.Label(), value) for value in ("", None, np.nan)],
        *[(t2a.Label(classes=[1]), value) for value in ("", "n/a", None, -100)],
        *[(t2a.Number(), value) for value in ("", "n/a", None)],
        (t2a.Number(dtype="int32"), np.nan),
    ],
)
def test_the_error_for_a_gap_names_missing(field, value):
    samples = [{"y": 1}, {"y": value}]
    with pytest.raises((ValueError, TypeError), match=r"'y'.*sample 1.*missing=\["):
        t2a.Schema(y=field).fit(samples).encode(samples)


@pytest.mark.parametrize("value", ["NaN", np.nan])
def test_nan_in_a_number_is_counted_with_a_warning(value):
    with pytest.warns(UserWarning, match=r"NaN 2 times, first in sample 1.*missing=\[None\]"):
        data = t2a.Schema(x=t2a.Number()).encode([{"x": 1}, {"x": value}, {"x": value}])
    assert data.stats()["x"].missing == 2


@pytest.mark.parametrize("value", [-100, "n/a", "NaN"])
def test_a_placeholder_among_labels_warns(value):
    samples = [{"y": [0, value, 1]}]
    with pytest.warns(UserWarning, match="missing="):
        t2a.Schema(y=t2a.Label()).fit(samples)
    assert t2a.Schema(y=t2a.Label(missing=[value])).fit(samples).size("y") == 2


def test_bad_options():
    with pytest.raises(ValueError, match="both in classes and in missing"):
        t2a.Label(classes=["a", "_"], missing="_")
    with pytest.raises(TypeError, match="missing must list"):
        t2a.Number(missing=[[1]])
    with pytest.raises(ValueError, match=r"missing in every sample.*'lable'"):
        t2a.Schema(y=t2a.Label("lable", missing=None)).fit([{"label": "a"}])


def test_an_edit_cannot_fill_in_a_missing_value_unnoticed():
    data = tagger().encode([{"words": ["w"], "y": "b"}, {"words": ["w"], "tags": ["b"]}])
    with pytest.raises(ValueError, match=r"'y' has missing values.*another name"):
        data.with_fields(y=[1, 1])
    row = data[0]
    row["tags"] = [1]
    with pytest.raises(ValueError, match="'tags' has missing values"):
        t2a.collate([row])
    assert shown(t2a.collate(data.with_fields(y=[0, 0])), "y").tolist() == [0, -1]


def test_labelled_and_partly_labelled_data_join_and_split():
    full = t2a.Schema(y=t2a.Label()).fit([{"y": "a"}, {"y": "b"}])
    parts = full.encode([{"y": "a"}] * 4), full.replace(y={"missing": None}).encode([{}] * 4)
    data = t2a.concatenate(parts)
    assert shown(t2a.collate(data), "y").tolist() == [0] * 4 + [-1] * 4
    for seed in range(5):
        assert data.split(0.5, seed=seed, stratify="y")[0].stats()["y"].missing == 2


NAMES = ["pos", "neg", "mid"]


def class_labels():
    kind = datasets.ClassLabel(names=NAMES)
    columns = {"y": [0, 2, 2, -1], "ts": [[2], [], [0, -1], [2]]}
    return datasets.Dataset.from_dict(columns, datasets.Features(y=kind, ts=datasets.List(kind)))


@pytest.mark.parametrize("classes", [None, NAMES, datasets.ClassLabel(names=NAMES)])
def test_a_class_label_keeps_its_ids_and_names(classes):
    table = class_labels()
    schema = t2a.Schema(y=t2a.Label(classes=classes), ts=t2a.Label(classes=classes)).fit(table)
    assert list(schema.vocab["y"]) == NAMES
    for batch in (schema(table), t2a.collate(schema.encode(table.to_iterable_dataset()))):
        assert shown(batch, "y").tolist() == [0, 2, 2, -1]
        decoded = schema.decode("ts", batch["ts"], like=batch)
        assert decoded == [["mid"], [], ["pos", None], ["mid"]]


def test_rows_of_a_class_label_may_hold_ids_or_names(tmp_path):
    t2a.Schema(y=t2a.Label()).fit(class_labels()).save(tmp_path / "schema.json")
    batch = t2a.Schema.load(tmp_path / "schema.json")([{"y": 1}, {"y": "mid"}, {"y": -1}])
    assert shown(batch, "y").tolist() == [1, 2, -1]


def test_classes_that_are_numbers_stay_numbers_for_a_class_label():
    schema = t2a.Schema(y=t2a.Label(classes=[2, 0, -1]))
    assert schema(class_labels())["y"].tolist() == [1, 0, 0, 2]


@pytest.mark.parametrize(
    ("spellings", "kept"),
    [
        (["1.0", "1", "1.0"], "1"),
        (["GOOD", "good", " good"], "good"),
        ([unicodedata.normalize(form, "café") for form in ("NFD", "NFC", "NFC")], "café"),
    ],
)
def test_spellings_of_one_class_warn_or_merge(spellings, kept):
    samples = [{"y": own} for own in spellings]
    with pytest.warns(UserWarning, match="normalize=True"):
        assert t2a.Schema(y=t2a.Label()).fit(samples).size("y") == 2
    schema = t2a.Schema(y=t2a.Label(normalize=True)).fit(samples)
    assert schema.decode("y", schema(samples)["y"]) == [kept] * 3
    assert schema.vocab["y"].counts == {kept: 3}
    with pytest.raises(ValueError, match="normalize=True"):
        t2a.Schema(y=t2a.Label(classes=[kept]))(samples)
    with pytest.raises(ValueError, match="would merge"):
        t2a.Label(classes=spellings[:2], normalize=True)


def test_a_label_decodes_no_bools():
    with pytest.raises(TypeError, match="MultiLabel"):
        t2a.Schema(y=t2a.Label(classes=["a", "b"])).decode("y", np.array([[True, False]]))


@pytest.mark.parametrize("labelled", [0, 1, 30])
def test_a_file_with_few_labels_gives_predictions_in_its_order(tmp_path, labelled):
    rows = [f"{'w ' * (n % 7 + 1)},{'ab'[n % 2] if n < labelled else ''}" for n in range(50)]
    (tmp_path / "a.csv").write_text("\n".join(["text,label", *rows]))
    schema = t2a.Schema(text=t2a.Text(vocab=["w"]), label=t2a.Label(classes=["a", "b"], missing=""))
    data = schema.encode(t2a.read(tmp_path / "a.csv"))
    loader = t2a.DataLoader(data, 8, bucket_by="text", shuffle=True, pad_last=True)
    found = loader.collect(lambda batch: (batch.lengths("text"), batch.mask("label")))
    assert found == [(n % 7 + 1, n < labelled) for n in range(50)]


@pytest.mark.parametrize("on_disk", [False, True])
def test_serving_encodes_samples_without_labels(tmp_path, on_disk):
    schema = t2a.Schema(
        text=t2a.Text(vocab=["w"]),
        ids=t2a.Text("a", prompt="text", vocab=["w"], eos="</s>"),
        y=t2a.Label(classes=["a"]),
    )
    path, samples = tmp_path if on_disk else None, [{"text": "w w"}] * 20
    assert (
        list(schema.encode(samples, path, serving=True)) == [{"text": [0, 0], "ids": [0, 0]}] * 20
    )
    with pytest.raises(KeyError, match="no field 'a'"):
        schema.encode(samples, path)
    with pytest.raises(ValueError, match=r"'y' is in only one of.*missing=\[None\]"):
        schema.encode([{"text": "w", "y": "a"}] * 16 + samples, path, serving=True)
