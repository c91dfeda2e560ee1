"""``collect`` gives each sample back, whatever windows and packing made of it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a

D = t2a.Dataset.from_arrays


def unpacked(data, name, **options):
    loader = t2a.DataLoader(data, 2, device=False, **options)
    return [x.tolist() for x in loader.collect(lambda batch: batch[name], like=name, unpack=True)]


@given(
    st.lists(st.lists(st.sampled_from("abcdef"), min_size=1, max_size=14), min_size=1), st.data()
)
def test_a_round_trip_gives_each_sample_back(texts, choices):
    draw, samples = choices.draw, [{"words": words, "tags": words} for words in texts[:6]]
    windows = draw(st.sampled_from([None, "by the Schema", "of the Dataset"]))
    options = draw(st.sampled_from([{}, {"bos": "<s>"}, {"bos": "<s>", "eos": "</s>"}]))
    length = draw(st.integers(3, 7))
    stride = draw(st.none() | st.integers(1, length))
    cutting = {"max_len": length, "overflow": "window", "stride": stride}
    words = t2a.Text(**options | cutting if windows == "by the Schema" else options)
    tags = {} if options else {"tags": t2a.Label(aligned_with="words")}
    schema, data = t2a.Schema(words=words, **tags).fit_encode(samples)
    whole = schema.replace(words={"max_len": None, "overflow": "truncate", "stride": None})
    wanted = list(whole.encode(samples))
    if windows == "of the Dataset":
        data = t2a.windows(data, length, stride)
    if not windows or draw(st.booleans()):
        strategy, seed = draw(st.sampled_from(["best_fit", "concat"])), draw(st.integers(0, 3))
        data = t2a.pack(data, draw(st.integers(2, 12)), strategy=strategy, seed=seed)
    pad = {"words": t2a.Pad(side=draw(st.sampled_from(["left", "right"])))}
    inner = slice("bos" in options, -1 if "eos" in options else None)
    for name in schema.fields:
        kept = inner if windows == "by the Schema" else slice(None)
        assert unpacked(data, name, pad=pad) == [sample[name][kept] for sample in wanted]


def test_a_repeated_field_comes_back_once_for_each_window():
    question = [71, 72, 73, 74, 75]
    windows = t2a.windows(D(ctx=[range(10)], q=[question]), {"ctx": 4}, 2)
    assert unpacked(t2a.pack(windows, 16), "q") == unpacked(windows, "q") == [[question] * 4]


def test_an_added_field_is_unpacked_like_the_one_that_it_is_as_long_as():
    text = t2a.Text(bos="<s>", eos="</s>", max_len=5, overflow="window", stride=2)
    _, data = t2a.Schema(w=text).fit_encode([{"w": "a b c d e f"}, {"w": "g"}])
    data = data.with_fields(tenfold=[10 * ids for ids in data.column("w")])
    assert unpacked(data, "tenfold") == [[10 * id_ for id_ in ids] for ids in unpacked(data, "w")]


def test_a_list_of_positions_that_was_split_over_rows_is_refused():
    schema = t2a.Schema(w=t2a.Text(), at=t2a.Index(of="w"))
    _, data = schema.fit_encode([{"w": "a b c d e f", "at": [0, 5]}])
    assert unpacked(t2a.pack(data, 6), "at") == [[0, 5]]
    with pytest.raises(ValueError, match="sample 0 was split over 2 rows"):
        unpacked(t2a.pack(data, 4), "at")


def outputs(batch):
    return {"intent": np.ones((len(batch.index), 3)), "slots": batch["w"]}


def test_outputs_that_like_does_not_name_stay_whole():
    loader = t2a.DataLoader(D(w=[[4, 5, 6], [7]]), 2, device=False)
    results = loader.collect(outputs, like={"slots": "w"})
    assert [(len(r["intent"]), r["slots"].tolist()) for r in results] == [(3, [4, 5, 6]), (3, [7])]
    with pytest.raises(KeyError, match=r"like names 'slot'.*did you mean 'slots'"):
        loader.collect(outputs, like={"slot": "w"})
    with pytest.raises(TypeError, match="return a dict"):
        loader.collect(lambda batch: batch["w"], like={"slots": "w"})
    with pytest.raises(ValueError, match=r'like=\{"slots": "words"\}.*pool'):
        t2a.DataLoader(D(w=[[4, 5], [7]]), 2, device=False).collect(outputs, like="w")


def test_each_output_is_unpacked_along_its_field():
    samples = D(src=[[1, 2], [3]], tgt=[[4], [5, 6, 7]], y=[8, 9])
    loader = t2a.DataLoader(t2a.pack(samples, 6), 1, device=False)
    results = loader.collect(dict, like={"src": "src", "tgt": "tgt"}, unpack=True)
    assert [{name: x.tolist() for name, x in result.items()} for result in results] == list(samples)
