import decimal
import functools
import json
import os
import pickle
import re
import subprocess
import sys
import tracemalloc

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests import reference, strategies
from text2array_jax import AnswerMask, Label, Number, Schema, Text


def column(field, values, name="x"):
    samples = [{name: value} for value in values]
    return [sample[name] for sample in Schema({name: field}).fit(samples).encode(samples)]


@given(st.lists(strategies.nested(strategies.tokens, 2, 1), min_size=1), st.integers(1, 3))
def test_ids_equal_those_of_a_plain_vocab(values, min_count):
    samples = [{"x": value} for value in values * 5]
    schema = Schema(x=Text(min_count=min_count)).fit(samples)
    vocab = t2a.Vocab.from_samples(samples, {"x": {"min_count": min_count}})
    assert schema.vocab == vocab
    assert list(schema.encode(samples)) == list(vocab.stoi(samples))


@given(
    st.lists(st.lists(st.text("abc", max_size=5), max_size=6), min_size=1, max_size=20),
    st.integers(2, 6),
    st.integers(1, 4),
    st.sampled_from(["truncate", "truncate_left", "skip"]),
    st.sampled_from(["right", "left"]),
)
def test_aligned_fields_are_cut_at_the_same_word(sentences, most, most_chars, overflow, side):
    samples = [{"w": words, "t": list(map(len, words))} for words in sentences]
    schema = Schema(
        w=Text(bos="<s>", eos="</s>", max_len=most, overflow=overflow, side=side),
        c=Text("w", tokenizer="chars", max_len=(None, most_chars), aligned_with="w"),
        t=Number(dtype="int8", aligned_with="c"),
    ).fit(samples)
    data = schema.encode(samples)
    fitting = [words for words in sentences if overflow != "skip" or len(words) <= most - 2]
    kept = [reference.cut(words, [most - 2], overflow == "truncate_left") for words in fitting]
    assert [schema.decode("w", s["w"], skip_specials=False) for s in data] == [
        ["<s>", *w, "</s>"] for w in kept
    ]
    assert [schema.decode("c", s["c"], join=True) or [] for s in data] == [
        [w[:most_chars] for w in k] for k in kept
    ]
    assert [s["t"] for s in data] == [list(map(len, words)) for words in kept]
    stats = data.stats()
    assert stats.skipped == len(sentences) - len(fitting)
    assert stats["t"].truncated == stats["w"].truncated == sum(len(w) > most - 2 for w in fitting)
    for batch in t2a.DataLoader(data, 3, device=False):
        firsts = np.take_along_axis(batch["w"], batch.word_starts("w"), 1)[batch.mask("t")]
        assert schema.decode("w", firsts) == [w for i in batch.index for w in kept[i]]


def test_truncation_keeps_eos():
    vocab = ["<pad>", "<unk>", "<s>", "</s>", *"456789"]
    assert column(Text(vocab=vocab, bos="<s>", eos="</s>", max_len=4), ["7 8 9"]) == [[2, 7, 8, 3]]


def test_specials_wrap_the_innermost_axis_and_can_be_masked():
    samples = [{"x": ["ab", "?"]}, {"x": []}]
    schema = Schema(x=Text(tokenizer="chars", bos="<", eos=">", max_len=(None, 3))).fit(
        [{"x": ["ab"]}]
    )
    batch = schema(samples, device=True)
    assert schema.decode("x", batch["x"][0], skip_specials=False, join=True) == ["<a>", "<<unk>>"]
    assert jax.jit(lambda b: b.mask("x", specials=False).sum())(batch) == 2
    assert batch.word_starts("x").tolist() == [[0, 1], [0, 0]]


def test_decoding_stops_at_eos():
    schema = Schema(x=Text(eos="</s>")).fit([{"x": "a b"}])
    assert schema.decode("x", [[0, 3, 1, 2, 4], np.array([4])]) == [["a", "<unk>"], ["b"]]
    assert schema.decode("x", np.int32(3)) == "a"
    with pytest.raises(IndexError, match="id -100"):
        schema.decode("x", [-100])
    with pytest.raises(TypeError, match="argmax"):
        schema.decode("x", [0.5])


def test_shared_vocabularies(tmp_path):
    samples = [{"src": "a b", "tgt": "b c c"}]
    Schema(src=Text(min_count=2), tgt=Text(share="src", eos="</s>")).fit(samples).save(
        tmp_path / "s"
    )
    schema = Schema.load(tmp_path / "s")
    assert schema.vocab["src"] is schema.vocab["tgt"]
    assert schema.encode(samples)[0] == {"src": [1, 3], "tgt": [3, 4, 4, 2]}


@pytest.mark.parametrize(
    ("field", "values", "ids", "classes"),
    [
        (Label(), ["b", "a ", "b"], [1, 0, 1], ["a", "b"]),
        (Label(), ["10", "9", "-1"], [2, 1, 0], ["-1", "9", "10"]),
        (Label(), [10, np.int8(9)], [1, 0], [9, 10]),
        (Label(classes=[0.5, 1.5]), [1.5], [1], [0.5, 1.5]),
        (Label(), [True, False], [1, 0], [False, True]),
        (Label(classes=[1, 0]), ["0", 1, 0.0], [1, 0, 1], [1, 0]),
        (Label(), [["O", "B"], []], [[1, 0], []], ["B", "O"]),
    ],
)
def test_classes(field, values, ids, classes):
    schema = Schema(x=field).fit([{"x": value} for value in values])
    assert column(field, values) == ids
    assert repr(schema.decode("x", range(schema.size("x")))) == repr(classes)


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        (["1.5", " 2 ", "1e3", 4, "−0.5"], [1.5, 2, 1000, 4, -0.5]),
        (["1,5", "0,125", "2,500"], [1.5, 0.125, 2.5]),
        (["1.234,5", "1 234,5", "1\u202f000"], [1234.5, 1234.5, 1000]),
        (["1,234.5", "1,000", "1,234,567"], [1234.5, 1000, 1234567]),
        ([decimal.Decimal("1.5"), decimal.Decimal(2)], [1.5, 2]),
        (["1.250", "2"], [1.25, 2]),
        ([["1,5"], []], [[1.5], []]),
    ],
)
def test_numbers_as_people_write_them(values, wanted):
    assert column(Number(), values) == wanted


def test_a_decimal_mark_settles_doubt():
    assert column(Number(decimal=","), ["1,250", "1.250"]) == [1.25, 1250]
    assert column(Number(dtype="int64"), [str(2**60 + 1)]) == [2**60 + 1]
    assert column(Number(dtype=bool), ["TRUE", "0"]) == [True, False]


def test_a_decimal_mark_holds_for_the_whole_source_and_for_serving():
    whole = [{"x": "7"}] * 100
    for ends in (["1.234", "2,5"], ["2,5", "1.234"]):
        with pytest.raises(ValueError, match=r"'1.234', which may be"):
            Schema(x=Number()).encode([{"x": ends[0]}, *whole, {"x": ends[1]}])
    assert column(Number(), ["1,250", *["7"] * 100, "2,5"])[0] == 1.25
    assert Schema(x=Number()).fit([{"x": "2,5"}])([{"x": "1,250"}])["x"] == 1.25


@pytest.mark.parametrize(
    ("field", "values", "message"),
    [
        (Number(), ["1", "1,234"], "may be 1234 or 1.234.*decimal="),
        (Number(), ["1,5", "1.234"], "may be"),
        (Number(dtype="int32"), ["1", "45.000"], "may be 45.0 or 45000"),
        (Number(), ["1", "1e400"], "not a number"),
        (Label(), ["a", " "], "empty label"),
        (Number(), ["1", ""], "not a number"),
        (Number(), ["1", "1_0"], "not a number"),
        (Number(), [1, None], "None"),
        (Number(dtype="int8"), [1, 300], "int8 cannot hold"),
        (Number(dtype="int32"), [1, "1.5"], "int32 cannot hold"),
        (Label(), ["a", ""], "empty label"),
        (Label(), ["a", float("nan")], "nan"),
        (Label(classes=["a"]), ["a", "b"], "cannot find 'b'"),
        (Text(), ["a", None], "None"),
        (Text(), ["a", ["a"]], "nesting depth"),
        (Text(max_len=1, overflow="error"), ["a", "a b"], "2 tokens"),
    ],
)
def test_bad_values_name_field_and_sample(field, values, message):
    with pytest.raises((TypeError, ValueError), match=message) as caught:
        column(field, values)
    assert "field 'x'" in str(caught.value)
    assert "sample 1" in str(caught.value)


def test_errors_name_the_file_and_line(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("Text,Label\nfine words,pos\nmore words here,neg\n")
    schema = Schema(text=Text(), label=Label(classes=["pos"])).fit(t2a.read(path))
    with pytest.raises(ValueError, match=r"'neg'.*data.csv, line 3"):
        schema.encode(t2a.read(path))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Schema(), "needs a field"),
        (lambda: Schema(x=Text), r"must be a Text\(\)"),
        (lambda: Schema(words=Text(), t=Label(aligned_with="word")), "did you mean 'words'"),
        (lambda: Schema(a=Text(share="b"), b=Text(share="a")), "back to itself"),
        (lambda: Schema(a=Text(share="b"), b=Label()), "cannot share"),
        (lambda: Schema(a=Text(), m=AnswerMask("a")), "prompt="),
        (lambda: Schema(a=Text(), b=Text(share="a", unk=None)), "set unk= on 'a'"),
        (lambda: Schema(a=Text(side="left"), b=Text(side="right", aligned_with="a")), "one side"),
        (lambda: Schema(x=Text(specials="unk")).fit([{"x": "a"}]), "name of a role"),
        (lambda: Text(tokenizer="word"), "must be one of"),
        (lambda: Text(tokenizer=(t2a.Hashed(9), "chars")), "must be the last"),
        (lambda: Text(tokenizer=t2a.Hashed(9), min_count=2), "leave them out"),
        (lambda: Label(classes=["a", "a"]), "all differ"),
        (lambda: Schema(x=Text()).encode([{"x": "a"}]), "not fitted"),
        (lambda: Schema(x=Text()).fit([]), "no samples"),
        (lambda: Schema(x=Text()).fit("train.csv"), r"read\(\)"),
        (lambda: Schema(txt=Text()).fit([{"text": "a"}]), "did you mean 'text'"),
        (lambda: Schema(x=Text()).fit(once := iter([{"x": "a"}])).encode(once), "used up"),
        (
            lambda: Schema(x=Number(), y=Number(aligned_with="x"))([{"x": [1], "y": []}]),
            "sample 0 has 0 entries",
        ),
        (
            lambda: Schema(x=Text(tokenizer="chars")).fit([{"x": ["a"]}])([{"x": "a"}]),
            "fitted with 2",
        ),
    ],
)
def test_mistakes(make, message):
    with pytest.raises((KeyError, TypeError, ValueError), match=message):
        make()


def test_tuples_dotted_sources_and_absent_labels():
    names = ("doc", "label")
    samples = [({"parts": [{"Text": "a b"}, {"Text": "c"}]}, "pos")]
    fields = {"all": Text("doc.parts.text", tokenizer="words"), "last": Text("doc.parts.1.text")}
    schema = Schema(fields, label=Label()).fit(samples, names=names)
    assert schema.encode(samples, names=names)[0] == {"all": [[2, 3], [4]], "last": [2], "label": 0}
    assert list(schema([{"doc": samples[0][0]}])) == ["all", "last"]
    with pytest.raises(KeyError, match="no field 'label'"):
        schema.encode([{"doc": samples[0][0]}])


def test_no_samples_give_an_empty_dataset():
    schema = Schema(x=Text(eos="e"), y=Label(aligned_with="x")).fit([{"x": "a", "y": ["b"]}])
    assert list(t2a.DataLoader(schema.encode([]), 2)) == []


QUESTIONS = [{"q": "a b", "a": "c d"}, {"q": "a b c d", "a": "c"}, {"q": "a", "a": "d"}]


def prompted(**options):
    ids = Text("a", prompt="q", sep="<sep>", eos="</s>", **options)
    return Schema(ids=ids, loss=AnswerMask("ids")).fit(QUESTIONS)


def answers(schema, data):
    return [
        schema.decode("ids", np.compress(s["loss"], s["ids"]), skip_specials=False) for s in data
    ]


def test_prompt_and_answer():
    schema = prompted()
    assert answers(schema, schema.encode(QUESTIONS)) == [
        ["c", "d", "</s>"],
        ["c", "</s>"],
        ["d", "</s>"],
    ]
    assert schema.decode("ids", schema([{"q": "a"}])["ids"], skip_specials=False) == [
        ["a", "<sep>"]
    ]
    schema = prompted(max_len=2, overflow="truncate_left")
    assert answers(schema, schema.encode(QUESTIONS)) == [
        ["d", "</s>"],
        ["c", "</s>"],
        ["d", "</s>"],
    ]


def test_answers_that_were_truncated_away_are_reported():
    schema = prompted(max_len=5)
    with pytest.warns(UserWarning, match="answer in 1 samples, first sample 1"):
        data = schema.encode(QUESTIONS)
    assert answers(schema, data) == [["c"], [], ["d", "</s>"]]
    for same in (data, t2a.pack(data, 20), t2a.windows(data, 2)):
        assert same.stats()["loss"].unanswered == 1
    assert t2a.pack(data, 3, overflow="truncate").stats()["loss"].unanswered == 2
    with pytest.warns(UserWarning, match="no room for the answer"):
        schema([{"q": "a b c d a b"}])


@pytest.mark.parametrize("tokenizer", ["bytes", "chars"])
def test_a_separator_may_be_an_ordinary_token(tokenizer):
    samples = [{"q": "a", "a": "b\nc"}]
    schema = Schema(x=Text("a", prompt="q", sep="\n", tokenizer=tokenizer)).fit(samples)
    assert schema.decode("x", schema(samples)["x"], join=True) == ["a\nb\nc"]


def test_aligned_fields_share_a_side_and_word_starts_outlive_the_labels():
    samples = [{"x": "a b", "t": ["u", "v"]}, {"x": "a", "t": ["u"]}]
    schema = Schema(t=Label(), x=Text(bos="<s>", side="left", aligned_with="t")).fit(samples)
    assert schema(samples).mask("t").tolist() == [[1, 1], [0, 1]]
    assert schema([{"x": "a b"}, {"x": "a"}]).word_starts("x").tolist() == [[1, 2], [0, 2]]


def test_nested_instruction_records(corpora):
    tasks = t2a.read(corpora / "self_instruct" / "seed_tasks.jsonl")
    ids = Text("instances.0.output", prompt=("instruction", "instances.0.input"), tokenizer="bytes")
    schema = Schema(ids=ids, loss=AnswerMask("ids"))
    found = [
        schema.decode("ids", np.compress(s["loss"], s["ids"]), join=True)
        for s in schema.encode(tasks)
    ]
    assert found == [task["instances"][0]["output"] for task in tasks]


def test_midi_events_keep_their_fixed_ids(corpora, tmp_path):
    piece = t2a.read(corpora / "midi" / "mond_2.mid")
    schema = Schema(events=Text(vocab=t2a.MIDI_EVENTS, unk=None))
    [sample] = schema.encode(piece)
    assert schema.special_ids("events") == {"pad": 388}
    t2a.write_midi(sample["events"], tmp_path / "out.mid")
    assert list(t2a.read(tmp_path / "out.mid")) == list(piece)


def pipes(text):
    return text.split("|")


SAVED = [{"x": "Héllo, you|all", "y": 3, "z": "1,5"}, {"x": "you", "y": 1, "z": "2"}]


@pytest.fixture
def saved(tmp_path):
    schema = Schema(
        x=Text(
            lower=True, tokenizer=(t2a.Words(","), "chars"), max_len=(2, 4), eos="e", side="left"
        ),
        h=Text("x", tokenizer=t2a.Hashed(50)),
        y=Label(),
        z=Number(dtype="float16"),
    ).fit(SAVED)
    schema.save(tmp_path / "schema.json")
    return schema, tmp_path / "schema.json"


def test_another_process_gives_identical_arrays(saved):
    schema, path = saved
    program = (
        "import pickle, sys, text2array_jax as t;"
        f"pickle.dump(t.Schema.load({str(path)!r})({SAVED}), sys.stdout.buffer)"
    )
    batch = pickle.loads(subprocess.check_output([sys.executable, "-c", program]))
    reference.assert_same_batches([batch], [schema(SAVED)])
    assert Schema.load(path).fields == schema.fields


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut off"),
        (lambda text: text.replace('"lower": true', '"lower": false'), "edited"),
        (lambda text: json.dumps(json.loads(text) | {"version": 2}), "newer.*upgrade"),
        (lambda text: text.replace(".schema", ".vocab"), "not a saved schema"),
        (lambda text: "[]", "not a saved schema"),
    ],
)
def test_damaged_files(saved, damage, message):
    _, path = saved
    path.write_text(damage(path.read_text()))
    with pytest.raises(ValueError, match=message):
        Schema.load(path)


def test_a_crash_while_saving_leaves_the_old_file(saved):
    schema, path = saved
    program = (
        "import resource, text2array_jax as t; resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50));"
        f"t.Schema(a=t.Number()).save({str(path)!r})"
    )
    result = subprocess.run([sys.executable, "-B", "-c", program], capture_output=True)
    assert b"File too large" in result.stderr
    assert Schema.load(path).fields == schema.fields
    assert os.listdir(path.parent) == [path.name]


def test_a_callable_is_stored_by_name(tmp_path):
    schema = Schema(x=Text(tokenizer=pipes)).fit(SAVED)
    schema.save(tmp_path / "s")
    with pytest.raises(ValueError, match=r"tokenizers=\{'pipes'"):
        Schema.load(tmp_path / "s")
    for name in ("pipes", "x"):
        assert list(Schema.load(tmp_path / "s", tokenizers={name: pipes}).encode(SAVED)) == list(
            schema.encode(SAVED)
        )


def test_callables_of_one_name_are_told_apart(tmp_path):
    steps = {"a": re.compile(r"\w+").findall, "b.0": re.compile(r"\S+").findall, "b.1": list}
    fields = {"a": Text("x", tokenizer=steps["a"]), "b": Text("x", tokenizer=(steps["b.0"], list))}
    Schema(fields).fit(SAVED).save(tmp_path / "s")
    with pytest.raises(ValueError, match=r"tokenizers=\{'a'"):
        Schema.load(tmp_path / "s", tokenizers={"findall": steps["a"]})
    assert Schema.load(tmp_path / "s", tokenizers=steps).fields == fields


def allocated(make):
    tracemalloc.start()
    kept = make()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del kept
    return size


def test_a_dataset_takes_under_a_quarter_of_the_memory_of_lists(ewt):
    schema = Schema(w=Text("form"), t=Label("upos"), c=Text("form", tokenizer="chars")).fit(ewt)
    data = schema.encode(ewt)
    lists = allocated(lambda: [dict(sample) for sample in data])
    assert allocated(functools.partial(schema.encode, ewt)) < lists / 4


@pytest.mark.parametrize("name", ["t", "shared"])
def test_a_replaced_vocabulary_counts_at_once_and_is_saved(name, tmp_path):
    samples = [{"t": "a b", "shared": "b"}]
    schema = Schema(t=Text(eos="</s>"), shared=Text(share="t", eos="</s>")).fit(samples)
    before = schema.encode(samples)[0]
    schema.vocab[name] = t2a.StringStore(["b", "a", "<unk>", "</s>"], "<unk>")
    schema.save(tmp_path / "s")
    after = schema.encode(samples)[0]
    assert after == before | {name: [1, 0, 3] if name == "t" else [0, 3]}
    assert Schema.load(tmp_path / "s").encode(samples)[0] == after
    schema.vocab[name].discard("</s>")
    with pytest.raises(ValueError, match=f"field '{name}' lacks '</s>'"):
        schema(samples)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Text(("a", "b")), "source must be one string"),
        (lambda: Text(lower=str.upper), "lower must be True or False"),
        (lambda: AnswerMask(Text()), "of must be the name of a field"),
        (lambda: Schema(x=Number())([{"x": 1}], devices=True), "'devices': did you mean 'device'"),
    ],
)
def test_a_wrong_argument_is_named_in_a_short_message(make, message):
    with pytest.raises(TypeError, match=message) as caught:
        make()
    assert len(str(caught.value)) < 120
