import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a

TEMPLATE = "{{Q{item.number}}}: {question} ({item.hints.0}, {question})\nA:"
TEXTS = st.text("aB {}!.\n", max_size=8) | st.sampled_from(["{answer}", "{item.__class__}"])
SAMPLES = st.fixed_dictionaries(
    {
        "question": TEXTS,
        "item": st.fixed_dictionaries({"number": st.integers(0, 9), "hints": st.tuples(TEXTS)}),
        "answer": TEXTS,
    }
)


def written_out(sample):
    question, item = sample["question"], sample["item"]
    return f"{{Q{item['number']}}}: {question} ({item['hints'][0]}, {question})\nA:"


def schema_of(**options):
    return t2a.Schema(ids=t2a.Text("answer", **options), loss=t2a.AnswerMask("ids"))


@given(
    st.lists(SAMPLES, min_size=1, max_size=3),
    st.sampled_from([None, "chars", "bytes", t2a.Hashed(50)]),
    st.sampled_from([{}, {"lower": True, "sep": "<sep>"}, {"eos": "</s>"}]),
)
def test_a_template_equals_its_prompt_written_out(samples, tokenizer, options):
    plain = [{"prompt": written_out(sample), "answer": sample["answer"]} for sample in samples]
    found = schema_of(template=TEMPLATE, tokenizer=tokenizer, **options).fit(samples)
    wanted = schema_of(prompt="prompt", tokenizer=tokenizer, **options).fit(plain)
    assert list(found.encode(samples)) == list(wanted.encode(plain))
    for sample in (*samples, *plain):
        del sample["answer"]
    served = found(samples, device=False)["ids"]
    assert served.tolist() == wanted(plain, device=False)["ids"].tolist()


def test_saving_and_encoding_again_after_a_source_changed(tmp_path):
    schema = schema_of(template="{q}=", tokenizer="bytes")
    schema.save(tmp_path / "schema.json")
    for back in (t2a.Schema.load(tmp_path / "schema.json"), pickle.loads(pickle.dumps(schema))):
        assert back.fields == schema.fields
    for last in ("x", "y"):
        samples = [{"q": q, "answer": "a"} for q in "x" * 40 + last]
        data = schema.encode(samples, tmp_path / "data")
        assert schema.decode("ids", data[40]["ids"], join=True) == f"{last}=a"
    assert b"template" not in pickle.dumps(t2a.Text(prompt="q"))


@pytest.mark.parametrize("template", ["{", "a}", "{}", "{a[0]}", "{a!r}", "{a:>9}", '{"a": 1}'])
def test_only_names_are_filled_in(template):
    with pytest.raises(ValueError, match="double any other brace"):
        t2a.Text(template=template)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="give only one"):
        t2a.Text(template="{q}", prompt="q")
    with pytest.raises(ValueError, match="field 'ids' has its answer"):
        schema_of(template="{q} {answer}")
    schema = schema_of(template="{q}", tokenizer="bytes")
    for value in (None, float("nan"), ["a"]):
        with pytest.raises(TypeError, match=r"field 'ids' of sample 1 has .* for \{q\}"):
            schema([{"q": "a"}, {"q": value}])
    with pytest.raises(KeyError, match=r"no field 'q\.__class__'"):
        schema_of(template="{q.__class__}", tokenizer="bytes")([{"q": "a"}])
