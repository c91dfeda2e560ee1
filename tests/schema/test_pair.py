import functools
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tokenizers
from huggingface_hub import hf_hub_download
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests import reference

pytestmark = pytest.mark.filterwarnings("ignore:.*padding before the choices")

BERT, ROBERTA, T5 = "google-bert/bert-base-cased", "FacebookAI/roberta-base", "google-t5/t5-small"
GPT2 = "openai-community/gpt2"
CLS, SEP, A, B = 101, 102, 170, 171
subwords = functools.cache(t2a.Subwords)

PAIRS = [
    {"q": "Who wrote it?", "a": "Tolstoy did, in Russian."},
    {"q": "", "a": "No question"},
    {"q": "And a rather longer question with no answer?", "a": ""},
    {"q": "When?", "a": "1878"},
]
CHOICES = [
    {"q": "The sky is", "a": ["blue", "made of green cheese", "", "a colour of its own"]},
    {"q": "Nothing to choose", "a": []},
    {"q": "Yes?", "a": ["No", "Perhaps not"]},
]


def schema_of(model=BERT, **options):
    tokenizer = subwords(model) if isinstance(model, str) else model
    pair = t2a.Pair("q", "a", tokenizer=tokenizer, **options)
    return t2a.Schema(types=t2a.TypeIds("ids"), ids=pair)


def peer(model):
    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


@pytest.mark.parametrize("model", [BERT, ROBERTA, T5, GPT2])
def test_ids_and_types_equal_the_tokenizers_own(model):
    tokenizer, pairs = peer(model), [(sample["q"], sample["a"]) for sample in PAIRS]
    for special, own in ((True, model), (False, subwords(model, add_special_tokens=False))):
        wanted = tokenizer.encode_batch(pairs, add_special_tokens=special)
        found = list(schema_of(own).encode(PAIRS))
        assert found == [{"ids": each.ids, "types": each.type_ids} for each in wanted]


def slow_cut(first, second, room, overflow):
    """The lengths that stay when one token goes at a time; None if the pair is refused."""
    kept, longer = [first, second], int(first <= second)
    while sum(kept) > room:
        at = {"only_first": 0, "only_second": 1}.get(overflow)
        if overflow == "longest_first":
            at = 1 - longer if kept[1 - longer] >= kept[longer] else longer
        elif at is None or kept[at] <= 1:
            return None
        kept[at] -= 1
    return kept


LENGTH = st.integers(0, 9)


@given(
    st.lists(st.tuples(LENGTH, st.lists(LENGTH, max_size=3)), min_size=1, max_size=4),
    st.integers(5, 16),
    st.sampled_from(["longest_first", "only_first", "only_second", "skip", "error"]),
    st.booleans(),
)
def test_overflow_agrees_with_cutting_one_token_at_a_time(lengths, max_len, overflow, has_choices):
    if not has_choices:
        lengths = [(first, [sum(seconds[:1])]) for first, seconds in lengths]
    shaped = list if has_choices else next
    samples = [{"q": "a " * a, "a": shaped("b " * b for b in bs)} for a, bs in lengths]
    kept = [[slow_cut(a, b, max_len - 3, overflow) for b in bs] for a, bs in lengths]
    refused = [at for at, pairs in enumerate(kept) if None in pairs]
    schema = schema_of(max_len=max_len, overflow=overflow)
    if refused and overflow != "skip":
        with pytest.raises(ValueError, match=rf"'ids' of sample {refused[0]}\b.*raise max_len"):
            schema.encode(samples)
        return

    data, rows = schema.encode(samples), [at for at in range(len(kept)) if at not in refused]
    assert list(data) == [
        {
            "ids": shaped([CLS, *[A] * a, SEP, *[B] * b, SEP] for a, b in kept[at]),
            "types": shaped([0] * (a + 2) + [1] * (b + 1) for a, b in kept[at]),
        }
        for at in rows
    ]
    whole = [a * len(bs) + sum(bs) for a, bs in lengths]
    lost, stats = [whole[at] - sum(map(sum, kept[at])) for at in rows], data.stats()
    assert stats.skipped == len(refused)
    assert stats.fields["ids"].truncated == np.count_nonzero(lost)
    assert stats.fields["ids"].truncated_tokens == sum(lost)


def test_no_room_names_the_choice_and_spares_samples_that_another_field_skips():
    samples = [{"q": "a", "a": ["b"]}, {"q": "a", "a": ["b " * 9]}, {"q": "a a", "a": ["b", "b b"]}]
    pair = t2a.Pair("q", "a", tokenizer=subwords(BERT), max_len=5, overflow="only_first")
    short = t2a.Text("a", tokenizer="bytes", max_len=(None, 5), overflow="skip")
    schema = t2a.Schema(ids=pair, short=short)
    assert len(schema.encode(samples[:2])) == 1
    with pytest.raises(ValueError, match=r"sample 2, choice 1,.*nothing of 'q'.*longest_first"):
        schema.encode(samples)


def test_each_choice_is_a_pair_of_its_own():
    schema = schema_of(max_len=9)
    batch = schema(CHOICES)
    assert batch["ids"].shape == batch["types"].shape == (3, 4, 9)
    assert batch.mask("ids", 1).sum(axis=1).tolist() == [4, 0, 2]
    alone = [list(schema.encode([own | {"a": a} for a in own["a"]])) for own in CHOICES]
    for name in ("ids", "types"):
        assert reference.unpad(batch, name) == [[pair[name] for pair in own] for own in alone]


@pytest.mark.parametrize("samples", [PAIRS, CHOICES], ids=["pairs", "choices"])
@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize(
    "pad",
    [
        {},
        {"length": 20},
        {"multiple_of": 7, "side": "left"},
        {"max_len": 6},
        {"max_len": 6, "overflow": "truncate_left"},
    ],
)
def test_types_are_padded_like_their_pair(samples, side, pad):
    if samples is CHOICES:  # on both axes
        pad = {key: (3, own) if isinstance(own, int) else own for key, own in pad.items()}
    schema, options = schema_of(side=side), {"pad": {"ids": t2a.Pad(**pad)}, "device": False}
    data = schema.encode(samples)
    # The reference is a field on its own, which is given the same padding outright.
    apart = t2a.Dataset.from_arrays(types=[sample["types"] for sample in data])
    alike = {"types": t2a.Pad(**{"side": side} | pad)}
    wanted = t2a.collate(apart, pad=alike, device=False)["types"]
    np.testing.assert_array_equal(schema(samples, **options)["types"], wanted)
    for batch in t2a.DataLoader(data, 2, pad_last=True, **options):
        np.testing.assert_array_equal(batch.mask("types"), batch.mask("ids"), strict=True)
        assert not batch["types"][~batch.mask("ids")].any()


@pytest.mark.parametrize("strategy", ["best_fit", "concat"])
def test_types_are_packed_with_their_pair(strategy):
    data = schema_of(max_len=12).encode(PAIRS)
    batch = t2a.collate(t2a.pack(data, {"ids": 20}, strategy=strategy), device=False)
    np.testing.assert_array_equal(batch.segment_ids("types"), batch.segment_ids("ids"))
    found = zip(
        *(batch[name][batch.mask("ids")].tolist() for name in ("ids", "types")), strict=True
    )
    wanted = [cell for own in data for cell in zip(own["ids"], own["types"], strict=True)]
    assert sorted(found) == sorted(wanted)


@pytest.mark.parametrize(("model", "types"), [(BERT, 2), (ROBERTA, 1), (T5, 1)])
def test_decode_masks_and_sizes(model, types):
    schema = schema_of(model, side="left")
    plain = t2a.Schema(q=t2a.Text(tokenizer=subwords(model)))
    assert (schema.size("ids"), schema.size("types")) == (plain.size("q"), types)
    assert (schema.special_ids("ids"), schema.special_ids("types")) == (plain.special_ids("q"), {})

    batch = schema(CHOICES, device=False)
    texts = schema.decode("ids", batch["ids"], join=True)
    assert texts[0] == [f"The sky is {choice}".strip() for choice in CHOICES[0]["a"]]
    assert texts[1] == [""] * 4
    tokens = schema.decode("ids", batch["ids"])
    question, answer = plain.decode("q", plain([{"q": "The sky is"}, {"q": "blue"}])["q"])
    assert tokens[0][0] == question + answer
    assert schema.decode("types", batch["types"]) == batch["types"].tolist()
    counts = batch.mask("ids", specials=False).sum(axis=-1)
    assert counts.tolist() == [list(map(len, own)) for own in tokens]


def test_typed_separators_stay_text_if_asked():
    sample = {"q": "a [SEP]", "a": "[SEP] b"}
    for split, separators in ((False, 4), (True, 2)):
        [found] = schema_of(subwords(BERT, split_special_tokens=split)).encode([sample])
        assert found["ids"].count(SEP) == separators
        assert found["ids"][found["types"].index(1) - 1] == SEP


@pytest.fixture(scope="module")
def workers():
    with ThreadPoolExecutor(2) as pool:
        yield pool


@pytest.mark.parametrize("samples", [PAIRS, CHOICES], ids=["pairs", "choices"])
def test_every_route_gives_the_same_batch(samples, workers, tmp_path):
    schema = schema_of(max_len=9, side="left")
    schema.save(tmp_path / "schema.json")
    data, loaded = schema.encode(samples), t2a.Schema.load(tmp_path / "schema.json")
    assert loaded.fields == schema.fields
    routes = [
        loaded.encode(samples),
        pickle.loads(pickle.dumps(schema)).encode(samples),
        schema.encode(samples, tmp_path / "data", executor=workers),
        t2a.Dataset.from_arrow(data.to_arrow()),
        t2a.concatenate([schema.encode(samples[:1]), schema.encode(samples[1:])]),
    ]
    reference.assert_same_batches(map(t2a.collate, routes), [schema(samples)] * len(routes))
    assert [own.stats() for own in routes] == [data.stats()] * len(routes)
    assert len(schema.encode([])) == 0


@pytest.mark.parametrize(
    ("bad", "error", "words"),
    [
        ({"q": "a", "a": None}, TypeError, "'ids' of sample 1 holds None"),
        ({"q": "a", "a": ["b"]}, ValueError, "'ids' has inconsistent nesting depth: sample 1"),
        ({"q": "a", "a": "\ud800"}, ValueError, "'ids' of sample 1.*surrogate"),
        ({"q": "a"}, KeyError, "the source of 'ids': sample 1"),
    ],
)
def test_a_bad_sample_is_named(bad, error, words):
    with pytest.raises(error, match=words):
        schema_of().encode([PAIRS[0], bad])


def test_what_is_no_pair_is_refused():
    with pytest.raises(ValueError, match="one string in 'q', but sample 0"):
        schema_of().encode([{"q": ["a", "b"], "a": "c"}])
    with pytest.raises(ValueError, match="a list of strings in 'a', but sample 0"):
        schema_of().encode([{"q": "a", "a": [["c"]]}])
    with pytest.raises(ValueError, match="max_len of at least 5"):
        schema_of(max_len=4).encode(PAIRS)
    for tokenizer in ("words", t2a.Hashed(9), ("whitespace", subwords(BERT))):
        with pytest.raises(TypeError, match="pass Subwords or a model's name"):
            t2a.Pair("q", "a", tokenizer=tokenizer)
    with pytest.raises(TypeError, match="Subwords takes"):
        t2a.Pair("q", "a", tokenizer=str.split)
    with pytest.raises(TypeError, match="second must be one key"):
        t2a.Pair("q", ["a", "b"], tokenizer=subwords(BERT))
    with pytest.raises(ValueError, match="must be a Pair"):
        t2a.Schema(ids=t2a.Text(), types=t2a.TypeIds("ids"))
    with pytest.raises(ValueError, match="no words to follow"):
        t2a.Schema(schema_of().fields, tags=t2a.Label(aligned_with="ids"))


def test_a_template_with_the_second_text_first_is_refused(tmp_path):
    with open(hf_hub_download(BERT, "tokenizer.json"), encoding="utf-8") as file:
        definition = json.load(file)
    definition["post_processor"]["pair"].reverse()
    (tmp_path / "tokenizer.json").write_text(json.dumps(definition))
    words = "the first text and then the second|out of order"  # tokenizers 1.0 refuses it itself
    with pytest.raises(ValueError, match=words):
        schema_of(tmp_path).encode(PAIRS)


def test_left_padding_warns_if_it_would_move_choices():
    schema = t2a.Schema(ids=t2a.Pair("q", "a", tokenizer=subwords(BERT), side="left"))
    samples = [{"q": "a", "a": ["b", "a"]}] * 20
    assert len(schema.encode(samples)) == 20
    with pytest.warns(UserWarning, match="with 2 choices and with 3 choices"):
        schema.encode([*samples, {"q": "a", "a": ["a"] * 3}])
