"""A function of the sample as the source of a field."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

import text2array_jax as t2a
from tests.integrations.support import assert_same_data

SAMPLES = [
    {"form": ["Rain", "fell"], "deprel": ["nsubj:pass", "root"], "q": "Why?", "verb": 1},
    {"form": ["Go"], "deprel": ["root"], "q": "Where?", "verb": 0},
]
TEMPLATE = "{% for m in messages %}{{ m.content }} [SEP] {% endfor %}"


def relations(sample):
    return [relation.split(":")[0] for relation in sample["deprel"]]


def text(sample):
    return " ".join(sample["form"])


FIELDS = {
    "Text": (text, lambda source, bert: t2a.Text(source)),
    "prompt": (text, lambda source, bert: t2a.Text("q", prompt=source)),
    "Label": (relations, lambda source, bert: t2a.Label(source, aligned_with="form")),
    "MultiLabel": (relations, lambda source, bert: t2a.MultiLabel(source)),
    "Number": (lambda s: len(s["q"]), lambda source, bert: t2a.Number(source)),
    "Index": (lambda s: [s["verb"]], lambda source, bert: t2a.Index(source, of="form")),
    "Head": (
        lambda s: [0, 1][: len(s["form"])],
        lambda source, bert: t2a.Head(source, aligned_with="form"),
    ),
    "Pair": (text, lambda source, bert: t2a.Pair("q", source, tokenizer=bert)),
    "Chat": (text, lambda it, bert: t2a.Chat(it, prompt="q", tokenizer=bert, template=TEMPLATE)),
}


@pytest.fixture(scope="module")
def bert():
    return t2a.Subwords("google-bert/bert-base-cased")


@pytest.mark.parametrize("kind", FIELDS)
def test_a_function_gives_what_its_values_would(kind, bert, tmp_path):
    function, field = FIELDS[kind]
    with_values = [sample | {"made": function(sample)} for sample in SAMPLES]
    _, wanted = t2a.Schema(form=t2a.Text(), x=field("made", bert)).fit_encode(with_values)
    schema = t2a.Schema(form=t2a.Text(), x=field(function, bert)).fit(SAMPLES)
    assert_same_data(schema.encode(SAMPLES), wanted)
    schema.save(tmp_path / "schema.json")
    loaded = t2a.Schema.load(tmp_path / "schema.json", sources={"x": function})
    assert_same_data(loaded.encode(SAMPLES), wanted)


def test_sources_and_tokenizers_are_passed_back_apart(tmp_path):
    schema = t2a.Schema(x=t2a.Text(text, tokenizer=str.split)).fit(SAMPLES)
    schema.save(path := tmp_path / "schema.json")
    with pytest.raises(ValueError, match=r"sources=\{'text': \.\.\.\}"):
        t2a.Schema.load(path, tokenizers={"x": str.split})
    for key in ("x", "text"):
        loaded = t2a.Schema.load(path, tokenizers={"x": str.split}, sources={key: text})
        assert loaded.fields == schema.fields


def test_a_function_sees_every_column_of_a_file(tmp_path):
    (path := tmp_path / "a.csv").write_text("a,b,c\nx,1,2\ny,3,4\n")
    schema = t2a.Schema(a=t2a.Label(), sum=t2a.Number(lambda s: int(s["b"]) + int(s["c"])))
    assert schema.fit_encode(t2a.read(path))[1].column("sum").tolist() == [3, 7]


def test_an_error_names_the_field_and_the_line(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"n": 1}\n{"n": 0}\n')
    with pytest.raises(ZeroDivisionError, match=r"field 'share' on .*a\.jsonl.*2"):
        t2a.Schema(share=t2a.Number(lambda s: 1 / s["n"])).encode(t2a.read(path))


def test_a_key_error_is_an_absent_target_when_serving():
    schema = t2a.Schema(form=t2a.Text(), tags=t2a.Label(relations)).fit(SAMPLES)
    assert list(schema([{"form": ["Go"]}])) == ["form"]
    with pytest.raises(KeyError, match=r"field 'tags' raised KeyError.*deprel.* on sample 0"):
        schema.encode([{"form": ["Go"]}])


def test_a_changed_function_is_encoded_anew(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"n": 1}\n')
    for function, wanted in ((lambda s: s["n"], 1), (lambda s: s["n"] + 1, 2)):
        data = t2a.Schema(x=t2a.Number(function)).encode(t2a.read(path), tmp_path / "cache")
        assert data.column("x").tolist() == [wanted]


@pytest.mark.slow
def test_workers_run_the_function():
    schema = t2a.Schema(x=t2a.Text(text), y=t2a.Label(relations))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        found = schema.fit(SAMPLES, executor=pool).encode(SAMPLES, executor=pool)
    assert_same_data(found, schema.fit_encode(SAMPLES)[1])


def test_a_class_of_the_users_cannot_take_a_name_of_the_packages(tmp_path):
    schema = t2a.Schema(form=t2a.Text()).fit(SAMPLES)
    schema.save(tmp_path / "schema.json")
    type("Text", (t2a.Label,), {"__module__": "mine"})
    assert t2a.Schema.load(tmp_path / "schema.json").fields == schema.fields
