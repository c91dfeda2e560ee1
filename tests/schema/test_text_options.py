"""What a Text does to strings before and around its tokenizer."""

import pickle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a


@pytest.fixture(scope="module")
def bert():
    return t2a.Subwords("google-bert/bert-base-cased")


@pytest.fixture(scope="module")
def gpt2():
    return t2a.Subwords("openai-community/gpt2")


@pytest.fixture(scope="module")
def roberta():
    return t2a.Subwords("FacebookAI/roberta-base")


def tokens(field, value, **sample):
    samples = [{"text": value, **sample}]
    schema = t2a.Schema(text=field).fit(samples)
    return schema.decode("text", schema.encode(samples)[0]["text"], skip_specials=False)


@pytest.mark.parametrize(
    ("normalize", "text", "wanted"),
    [
        ("nfc", "cafe\u0301", ["café"]),
        ("nfkc", "ﬁ²", ["fi2"]),
        ("digits", "a12 ٣", ["a00", "0"]),
        ("accents", "Crème e\u0301 한 कु が", ["Creme", "e", "한", "कु", "が"]),
        (("nfkc", "digits"), ["x²"], ["x0"]),
        (["digits", "nfkc"], ["x²"], ["x2"]),
        (lambda text: text.replace("<br>", " "), "a<br>b", ["a", "b"]),
    ],
)
def test_normalize_runs_before_the_tokenizer(normalize, text, wanted):
    assert tokens(t2a.Text(normalize=normalize), text) == wanted


def test_normalize_is_saved_and_a_callable_passed_back(tmp_path):
    text = t2a.Text(normalize=("accents", str.swapcase), tokenizer=str.split)
    schema = t2a.Schema(text=text).fit([{"text": "É a"}])
    schema.save(tmp_path / "schema.json")
    with pytest.raises(ValueError, match=r"tokenizers=\{'(split|swapcase)'"):
        t2a.Schema.load(tmp_path / "schema.json")
    given = {"swapcase": str.swapcase, "split": str.split}
    loaded = t2a.Schema.load(tmp_path / "schema.json", tokenizers=given)
    for copy in (loaded, pickle.loads(pickle.dumps(schema))):
        assert copy([{"text": "à Ê"}])["text"].tolist() == [[3, 2]]


def test_a_bad_normalize_is_refused():
    with pytest.raises(ValueError, match="'nfc', 'nfkc', 'digits', 'accents'"):
        t2a.Text(normalize=True)
    with pytest.raises(TypeError, match=r"must give a string.*sample 0"):
        tokens(t2a.Text(normalize=str.split), "a")


def test_presplit_says_whether_a_list_is_words_or_texts(bert):
    texts, cls, sep = ["a cat", "dog", "a dog"], "[CLS]", "[SEP]"
    glued = [cls, "a", "cat", "dog", "a", "dog", sep]
    with pytest.warns(UserWarning, match=r"'a cat' in sample 0.*presplit=False"):
        assert tokens(t2a.Text(tokenizer=bert), texts) == glued
    assert tokens(t2a.Text(tokenizer=bert, presplit=True), texts) == glued
    assert tokens(t2a.Text(tokenizer=bert), ["a cat", "dog", "a", "dog"]) == glued
    apart = t2a.Text(tokenizer=bert, presplit=False, max_len=(2, 3))
    assert tokens(apart, texts) == [[cls, "a", sep], [cls, "dog", sep]]
    assert tokens(t2a.Text(presplit=False), texts) == [own.split() for own in texts]
    with pytest.raises(ValueError, match="presplit=True, but sample 0 has one string"):
        tokens(t2a.Text(presplit=True), "a cat")


def test_several_texts_may_each_have_a_label(bert):
    samples = [{"turns": ["Hi there", "Bye"], "acts": ["a", "b"]}, {"turns": [], "acts": []}]
    schema = t2a.Schema(
        turns=t2a.Text(tokenizer=bert, presplit=False), acts=t2a.Label(aligned_with="turns")
    ).fit(samples)
    assert {name: own.shape for name, own in schema(samples).items()} == {
        "turns": (2, 2, 4),
        "acts": (2, 2),
    }


def test_words_keep_the_tokens_that_they_are_told_to():
    with pytest.warns(UserWarning, match=r"Words\(keep=\['<user>'\]\)"):
        assert tokens(t2a.Text(specials=["<user>"]), "<user> hi") == ["<", "user", ">", "hi"]
    words = t2a.Words(keep=["<user>", "can't", "<user>2"])
    assert words("<user> hi<user>,<user>2") == ["<user>", "hi", "<user>", ",", "<user>2"]
    assert words("can't can'ts") == ["can't", "can", "'", "ts"]
    assert pickle.loads(pickle.dumps(words)) == words
    with pytest.raises(ValueError, match="without white space"):
        t2a.Words(keep=["New York"])
    with pytest.raises(ValueError, match=r"keep '\[mask\]' in lower case"):
        t2a.Text(tokenizer=t2a.Words(keep="[MASK]"), lower=True)


phrases = st.sampled_from(["Capital?", "Lima", "a b.", "7"])
gaps = st.sampled_from([" ", "\n", "\n\n", "  ", " Answer: ", "\nA:\n"])


@given(parts=st.lists(phrases, min_size=2, max_size=3), gap=gaps, by_template=st.booleans())
def test_a_prompt_and_its_answer_get_the_ids_of_the_joined_text(gpt2, parts, gap, by_template):
    sample = dict(zip("xyz", parts, strict=False))
    *prompt, answer = sample
    template = "".join(f"{{{name}}}{gap}" for name in prompt)
    options = {"template": template} if by_template else {"prompt": prompt, "sep": gap}
    schema = t2a.Schema(ids=t2a.Text(answer, tokenizer=gpt2, **options), loss=t2a.AnswerMask("ids"))
    batch = schema([sample])
    joined = t2a.Schema(text=t2a.Text(tokenizer=gpt2))([{"text": gap.join(parts)}])
    assert batch["ids"].tolist() == joined["text"].tolist()
    served = schema([{name: sample[name] for name in prompt}])
    assert served["ids"][0].tolist() == batch["ids"][~batch["loss"]].tolist()


def test_a_saved_schema_keeps_the_way_it_joins_a_prompt(gpt2, tmp_path):
    text = t2a.Text("a", prompt="q", sep=" Answer: ", tokenizer=gpt2)
    t2a.Schema(ids=text).save(tmp_path / "schema.json")
    schema = t2a.Schema.load(tmp_path / "schema.json")
    ids = schema([{"q": "Capital?", "a": "Lima"}])["ids"][0]
    assert schema.decode("ids", ids)[-2:] == [":", "ĠLima"]
    old = t2a.Schema.load(Path(__file__).parents[1] / "formats" / "v1" / "prompted.json")
    old.replace(ids={"side": "left"}).save(tmp_path / "schema.json")
    samples = [{"q": "Capital?", "a": "Lima"}]
    ids = list(t2a.Schema.load(tmp_path / "schema.json").encode(samples))
    assert ids == list(old.encode(samples)) != list(t2a.Schema(old.fields).encode(samples))


def test_special_tokens_that_a_text_has_already_warn(roberta):
    with pytest.warns(UserWarning, match="1 texts begin or end with already, first sample 0"):
        assert tokens(t2a.Text(tokenizer=roberta), "<s>Hi</s>").count("<s>") == 2


def test_barts_output_is_decoded_past_its_first_eos(roberta):
    schema = t2a.Schema(text=t2a.Text(tokenizer=roberta))
    decoded = schema.decode("text", [[2, 0, 250, 4819, 4, 2], [2, 1, 250], [2, 2, 250]], join=True)
    assert decoded == ["A summary.", "", ""]


def test_word_starts_advises_a_splitter_that_keeps_the_ids(roberta):
    with pytest.raises(ValueError, match="'whitespace', Subwords"):
        t2a.Schema(text=t2a.Text(tokenizer=roberta))([{"text": "a"}]).word_starts("text")
    advised = t2a.Text(tokenizer=("whitespace", roberta))
    assert tokens(advised, "Don't, ok?") == tokens(t2a.Text(tokenizer=roberta), "Don't, ok?")


def test_a_repeat_in_a_vocabulary_is_named():
    with pytest.raises(ValueError, match="'4321' has the ids 4321 and 5000"):
        t2a.Text(vocab=[*map(str, range(5000)), "4321"])


def test_a_given_vocabulary_is_counted_where_that_costs_no_samples():
    schema, samples = t2a.Schema(text=t2a.Text(vocab=["a"])), [{"text": "a b a"}]
    assert schema.fit(samples).vocab["text"].counts == {"a": 2, "b": 1}
    assert not schema.fit([]).vocab["text"].counts
    assert not schema.fit([{"other": 1}]).vocab["text"].counts
    stream = iter(samples)
    assert len(schema.fit(stream).encode(stream)) == 1


def test_no_samples_give_an_empty_dataset(bert, tmp_path):
    schema = t2a.Schema(
        ids=t2a.Text(tokenizer=bert, max_len=8, overflow="window"),
        tags=t2a.Label(classes=["a"], aligned_with="ids", missing=None),
        heads=t2a.Head(aligned_with="ids"),
    )
    assert len(schema.encode([])) == len(schema.encode([], tmp_path)) == 0


def test_packing_warns_if_it_parts_an_answer_from_its_prompt():
    samples = [{"q": "a", "a": "b"}, {"q": "a a a a", "a": "b b"}]
    schema = t2a.Schema(ids=t2a.Text("a", prompt="q"), loss=t2a.AnswerMask("ids")).fit(samples)
    data = schema.encode(samples)
    with pytest.warns(UserWarning, match=r"splits 1 samples.*first sample 1.*'loss'"):
        rows = t2a.pack(data, 4)
    assert (rows.stats().split, t2a.mix([rows, rows], [1, 1]).stats().split) == (1, None)
    assert "1 split by packing" in str(rows.stats())
    assert t2a.pack(data, 6).stats().split == data.stats().split == 0


def test_a_kept_token_must_survive_normalizing():
    with pytest.raises(ValueError, match="keep '#0' in place of '#1'"):
        t2a.Text(tokenizer=t2a.Words(keep=["#1"]), normalize="digits")
