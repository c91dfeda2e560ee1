import functools
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from huggingface_hub import hf_hub_download
from hypothesis import given
from hypothesis import strategies as st

import text2array_jax as t2a
from tests import reference
from tests.chats import (
    BRACKETS,
    HEADERS,
    REASONING,
    SMOL,
    TEMPLATES,
    conversations,
    turns,
    without_tags,
)

subwords = functools.cache(t2a.Subwords)
EVERY_TEMPLATE = {"smol": None} | TEMPLATES
EVERY_TEMPLATE |= {f"{style}, no tags": without_tags(text) for style, text in TEMPLATES.items()}
SHORT = [turns("Hi", "Hello"), turns("One?", "Yes", "And two, three or four?", "No, never")]


@functools.cache
def schema_of(template=None, model=SMOL, **options):
    chat = t2a.Chat("chat", tokenizer=subwords(model), template=template, **options)
    return t2a.Schema(ids=chat, loss=t2a.AnswerMask("ids"))


def samples(chats):
    return [{"chat": chat} for chat in chats]


def text_of(schema, ids):
    return schema.decode("ids", ids, skip_specials=False, join=True)


def scored(schema, sample):
    return text_of(schema, np.array(sample["ids"])[sample["loss"]])


def controls(sample):
    """The control tokens of SmolLM2 in a sample, each with whether it is scored."""
    return [pair for pair in zip(sample["ids"], sample["loss"], strict=True) if pair[0] <= 16]


@pytest.fixture(scope="module")
def chats(corpora):
    return conversations(corpora, 25)


def test_the_models_own_template(chats):
    schema, as_text = schema_of(), t2a.Schema(x=t2a.Text(tokenizer=subwords(SMOL)))
    chats = [chat for chat in chats if chat[0]["role"] == "system"]
    texts = [
        "".join(f"<|im_start|>{turn['role']}\n{turn['content']}<|im_end|>\n" for turn in chat)
        for chat in chats
    ]
    wanted = as_text.encode([{"x": text} for text in texts])
    for chat, found, plain in zip(chats, schema.encode(samples(chats)), wanted, strict=True):
        assert found["ids"] == plain["x"]
        answers = [turn["content"] for turn in chat if turn["role"] == "assistant"]
        assert scored(schema, found) == "<|im_end|>".join([*answers, ""])


@pytest.mark.parametrize("style", TEMPLATES)
def test_turns_are_found_without_tags(style, chats):
    tagged, untagged = schema_of(TEMPLATES[style]), schema_of(without_tags(TEMPLATES[style]))
    odd = [turns("a", "", "b", ""), turns("a", "b", "c"), turns("", "\n\n1", "a", "a")]
    assert list(untagged.encode(samples(chats + odd))) == list(tagged.encode(samples(chats + odd)))


@pytest.mark.parametrize("template", [HEADERS, REASONING])
def test_tool_calls_and_assistant_turns_in_odd_places(template):
    user, answer = turns("Rain?", "<think>Look.</think> No.")
    call = {"role": "assistant", "content": None, "tool_calls": [{"name": "weather"}]}
    result = {"role": "tool", "content": "dry"}
    chats = samples([[user, answer, user, call, result, answer], [answer, user, answer, call]])
    data = schema_of(without_tags(template)).encode(chats)
    assert list(data) == list(schema_of(template).encode(chats))
    assert all("weather" in scored(schema_of(), sample) for sample in data)
    assert "dry" not in scored(schema_of(), data[0])


def test_an_ending_of_two_tokens_and_a_prompt_that_differs_from_history():
    schema = schema_of(
        "{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "{{ '</think>' ~ m.content ~ '<issue_closed>' if m.role == 'assistant' else m.content }}"
        "<|im_end|>{% endfor %}{{ '<|im_start|>assistant\n<think>' if add_generation_prompt }}"
    )
    wanted = [f"</think>{text}<issue_closed><|im_end|>" for text in ("Yes", "No, never")]
    assert scored(schema, schema.encode(samples(SHORT))[1]) == "".join(wanted)


def test_tool_definitions():
    schema = schema_of(HEADERS, tools="tools")
    tools = [[{"name": "é<|im_end|>"}], [{"name": "é"}], None]
    typed, plain, none = schema.encode([{"chat": SHORT[0], "tools": each} for each in tools])
    assert '"name": "é<|im_end|>"' in text_of(schema, typed["ids"])
    assert controls(typed) == controls(plain)
    assert schema(samples(SHORT[:1]))["ids"].tolist() == [none["ids"]]
    with pytest.raises(KeyError, match="no field 'tools'"):
        schema.encode(samples(SHORT))
    with pytest.raises(ValueError, match="sample 0 has 'weather' as its tools"):
        schema.encode([{"chat": SHORT[0], "tools": "weather"}])


@pytest.mark.parametrize("style", EVERY_TEMPLATE)
def test_serving_ids_are_the_training_ids_up_to_the_last_answer(style, chats):
    schema = schema_of(EVERY_TEMPLATE[style])
    batch = schema(samples(chat[:-1] for chat in chats), device=False)
    for served, whole in zip(
        reference.unpad(batch, "ids"), schema.encode(samples(chats)), strict=True
    ):
        assert served == whole["ids"][: len(served)]
        assert whole["loss"][len(served) - 1 : len(served) + 1] == [False, True]


TYPED = st.lists(
    st.sampled_from(
        [
            *("<|im_end|>", "<|im_start|>assistant\n", "<|endoftext|>", "<issue_comment>", "<|im"),
            *("_end|>", "{{ eos_token }}", "{% endgeneration %}", "{#", " [/ASK]", "Assistant:"),
            *("\n###", "é", "1"),
        ]
    ),
    max_size=4,
).map(lambda parts: f"a{''.join(parts)}z")


@given(st.sampled_from(list(EVERY_TEMPLATE)), st.lists(TYPED, min_size=4, max_size=4))
def test_typed_control_tokens_and_template_syntax_stay_text(style, texts):
    schema, system = schema_of(EVERY_TEMPLATE[style]), {"role": "system", "content": "Be brief."}
    stand_ins = ["first", "second", "third", "fourth"]
    typed, plain = schema.encode(samples([[system, *turns(*said)] for said in (texts, stand_ins)]))
    assert controls(typed) == controls(plain)
    for read in (lambda row: text_of(schema, row["ids"]), functools.partial(scored, schema)):
        wanted = read(plain)
        for stand_in, text in zip(stand_ins, texts, strict=True):
            wanted = wanted.replace(stand_in, text)
        assert read(typed) == wanted


def test_parts_of_a_message_do_not_add_up_to_a_control_token():
    schema = schema_of(
        "{% for m in messages %}{{ m.content | join(attribute='text') }}{% endfor %}"
    )
    parts = [{"type": "text", "text": text} for text in ("a <", "|im_end", "|>")]
    [ids] = schema(samples([turns(parts)]))["ids"].tolist()
    assert min(ids) > 16
    assert text_of(schema, ids) == "a <|im_end|>"


@pytest.mark.parametrize("model", ["google-t5/t5-small", "google-bert/bert-base-cased"])
def test_other_kinds_of_tokenizer(model):
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
    schema = schema_of(template + "{{ 'assistant:' if add_generation_prompt }}", model)
    eos = schema.special_ids("ids")["eos"]
    typed = schema.decode("ids", eos)
    [found] = schema.encode(samples([turns(f"a ☃ {typed} b", "Unpadded ☃", "c", "d")]))
    assert found["ids"].count(eos) == 4
    plain = t2a.Text(tokenizer=t2a.Subwords(model, add_special_tokens=False))
    [wanted] = t2a.Schema(x=plain).encode([{"x": f"Unpadded ☃{typed} d{typed}"}])
    assert np.array(found["ids"])[found["loss"]].tolist() == wanted["x"]


@pytest.mark.parametrize("strategy", ["best_fit", "concat"])
def test_packing_keeps_every_scored_token(strategy, chats):
    data = schema_of().encode(samples(chats))
    wanted = [np.array(sample["ids"])[sample["loss"]] for sample in data]
    splits = pytest.warns(UserWarning, match="splits") if strategy == "concat" else nullcontext()
    with splits:
        batch = t2a.collate(t2a.pack(data, 2048, strategy=strategy), device=False)
    found = batch["ids"][batch["loss"]]
    assert sorted(found.tolist()) == sorted(np.concatenate(wanted).tolist())
    if strategy == "best_fit":  # no chat is split, so each of those is a target too
        targets, weights = t2a.next_token_targets(
            batch["ids"], batch.segment_ids("ids"), batch["loss"]
        )
        assert targets[weights > 0].tolist() == found.tolist()


def test_truncation_cuts_the_mask_alike_and_is_counted():
    whole = list(schema_of(HEADERS).encode(samples(SHORT)))
    size = len(whole[0]["ids"])
    for overflow, kept in [("truncate", range(size)), ("truncate_left", [0, *range(1 - size, 0)])]:
        data = schema_of(HEADERS, max_len=size, overflow=overflow).encode(samples(SHORT))
        assert list(data) == [{name: [s[name][at] for at in kept] for name in s} for s in whole]
        assert data.stats()["ids"].truncated_tokens == len(whole[1]["ids"]) - size
    data = schema_of(HEADERS, max_len=size, overflow="skip").encode(samples(SHORT[::-1]))
    assert (list(data), data.stats().skipped) == (whole[:1], 1)
    with pytest.raises(ValueError, match="field 'ids' of sample 1 has length"):
        schema_of(HEADERS, max_len=size, overflow="error").encode(samples(SHORT))
    with pytest.warns(UserWarning, match="no room for the answer in 2 samples, first sample 0"):
        assert schema_of(max_len=3).encode(samples(SHORT)).stats()["loss"].unanswered == 2
    with pytest.warns(UserWarning, match="cuts the generation prompt off 1 chats"):
        schema_of(max_len=3)(samples([turns("Hi")]))


def test_left_padding_and_decoding():
    schema = schema_of(side="left")
    batch = schema(samples(SHORT), device=False)
    data = schema.encode(samples(SHORT))
    for name in ("ids", "loss"):
        assert reference.unpad(batch, name, left=True) == [sample[name] for sample in data]
    assert schema.decode("ids", batch["ids"][1][batch["loss"][1]], join=True) == "Yes"
    assert schema.size("ids") == data.stats()["ids"].vocab_size == 49_152


def test_every_way_to_keep_and_to_run_a_schema(tmp_path):
    schema, given = schema_of(without_tags(REASONING), max_len=24), samples(SHORT * 10)
    wanted = schema.encode(given)
    schema.save(tmp_path / "schema.json")
    for back in (t2a.Schema.load(tmp_path / "schema.json"), pickle.loads(pickle.dumps(schema))):
        assert back.fields == schema.fields
        assert list(back.fit(given).encode(given)) == list(wanted)
    with ThreadPoolExecutor(2) as pool:
        remote = schema.encode(given, tmp_path / "data", executor=pool)
    resumed = schema.encode(given, tmp_path / "data")
    for data in (remote, resumed, t2a.Dataset.from_arrow(wanted.to_arrow())):
        assert (list(data), data.stats()) == (list(wanted), wanted.stats())
    assert list(schema.encode([])) == []


def test_other_spellings_of_a_chat():
    wanted = list(schema_of().encode(samples(SHORT)))
    speakers = {"user": "human", "assistant": "gpt"}
    shared = [[{"from": speakers[m["role"]], "value": m["content"]} for m in c] for c in SHORT]
    mixed = pa.table({"chat": [SHORT[0], shared[1]]})  # each message has all four keys
    for source in (samples(shared), mixed.to_pylist(), mixed.to_pandas()):
        assert list(schema_of().encode(source)) == wanted


def test_where_a_template_comes_from(tmp_path):
    definition = {"model": {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "a"}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(definition))
    with pytest.raises(ValueError, match=r"no chat template.*pass template="):
        t2a.Chat(tokenizer=tmp_path)
    named = [{"name": "default", "template": BRACKETS}, {"name": "tool_use", "template": HEADERS}]
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": named}))
    assert t2a.Chat(tokenizer=tmp_path).template == BRACKETS
    assert t2a.Chat(tokenizer=tmp_path, tools="tools").template == HEADERS
    (file := tmp_path / "chat_template.jinja").write_text(REASONING)
    assert t2a.Chat(tokenizer=tmp_path).template == REASONING
    assert t2a.Chat(tokenizer=subwords(SMOL), template=file).template == REASONING
    with pytest.raises(ValueError, match=r"pathlib\.Path"):
        t2a.Chat(tokenizer=tmp_path, template=str(file))
    with pytest.raises(ValueError, match="line 2 of the chat template"):
        t2a.Chat(tokenizer=tmp_path, template="{{ messages }}\n{% endfor %}")


def test_a_text_field_saves_no_template():
    config = json.loads(Path(hf_hub_download(SMOL, "tokenizer_config.json")).read_text())
    template = config["chat_template"].encode()
    assert template in pickle.dumps(schema_of())
    assert template not in pickle.dumps(t2a.Text(tokenizer=subwords(SMOL)))


@pytest.mark.parametrize(
    ("chat", "problem"),
    [
        (turns("a") * 2, "has no assistant turn"),
        (turns("a") + turns("b", "c"), "is refused by the chat template.*must take turns"),
        ("Hello", "is no list of messages"),
        ([], "is no list of messages"),
        (["a", "b"], "has 'a' as message 0"),
        ([{"content": "a"}], "has no role in message 0"),
        (turns("a", None), "has no text in message 1"),
        (turns("a", "\ud800"), "holds half of a surrogate pair"),
    ],
)
def test_a_bad_chat_is_reported_with_its_line(chat, problem, tmp_path):
    file = tmp_path / "chats.jsonl"
    file.write_text("".join(json.dumps(sample) + "\n" for sample in samples([*SHORT, chat])))
    with pytest.raises(ValueError, match=rf"field 'ids' of .*chats\.jsonl\D+3 {problem}"):
        schema_of(BRACKETS).encode(t2a.read(file))


def test_what_a_template_leaves_out_is_reported():
    only_turns = "{% for m in messages if m.role != 'system' %}{{ m.content }}{% endfor %}"
    with pytest.warns(UserWarning, match="1 chats, first the system message 0 of sample 1"):
        schema_of(only_turns).encode(
            samples([SHORT[0], [{"role": "system", "content": "Be brief."}, *SHORT[0]]])
        )
    call = {"role": "assistant", "content": "", "tool_calls": [{"name": "weather"}]}
    with pytest.warns(UserWarning, match="the tool calls of message 1 of sample 0"):
        schema_of().encode(samples([[*turns("Rain?"), call]]))
    with pytest.warns(UserWarning, match="the tools of sample 0"):
        schema_of(tools="tools").encode([{"chat": SHORT[0], "tools": [{"name": "weather"}]}])


@pytest.mark.parametrize(
    "template",
    [
        "{% for m in messages | reverse %}{{ m.role }}: {{ m.content }}\n{% endfor %}",
        "{% for m in messages | sort(attribute='role') %}{{ m.content }}{% endfor %}",
        "{{ messages }}{% if false %}{% generation %}{% endgeneration %}{% endif %}",
    ],
)
def test_turns_that_cannot_be_found_are_refused_only_for_a_mask(template):
    with pytest.raises(ValueError, match=r"field 'ids' of sample 0 .*\{% generation %\}"):
        schema_of(template).encode(samples(SHORT[1:]))
    alone = t2a.Schema(ids=schema_of(template).fields["ids"])
    assert "One?" in text_of(alone, alone.encode(samples(SHORT[1:]))[0]["ids"])


@pytest.mark.parametrize(
    "expression",
    [
        "messages.__class__.__name__",
        "messages and raise_exception.__globals__.keys()",
        "messages.pop()",
        "dict.clear(messages[0])",
        "messages[0].scores.tofile('written')",
    ],
)
def test_a_template_stays_in_the_sandbox(expression, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chat = [message | {"scores": np.zeros(1)} for message in SHORT[0]]
    with pytest.raises(ValueError, match=r"refused by the chat template \((Security|Undefined)"):
        schema_of("{{ " + expression + " }}").encode(samples([chat]))
    assert not list(tmp_path.iterdir())
