"""Prompts and preference pairs, roles and weights, tools, and the limits on a template."""

import functools
import json
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

import text2array_jax as t2a
from tests.chats import (
    HEADERS,
    SMOL,
    Encoded,
    call,
    calling,
    result,
    tool,
    turns,
    without_tags,
    write_byte_model,
)
from text2array_jax._src.fields.chat import template as templates

subwords = functools.cache(t2a.Subwords)
TAGGED = """\
{{ bos_token }}{{ tools | tojson if tools }}
{%- for m in messages %}<|{{ m.role }}|>
{%- if m.role == 'assistant' %}
{% generation %}{{ m.content }}{{ m.tool_calls | tojson if m.tool_calls }}</s>{% endgeneration %}
{% else %}{{ m.content }}</s>{% endif %}
{% endfor %}{{ '<|assistant|>' if add_generation_prompt }}"""
BOTH = pytest.mark.parametrize("template", [TAGGED, without_tags(TAGGED)], ids=["tags", "no tags"])
CHAT = turns("One?", "Yes.", "Two?", "No.")


def pair_schema(**options):
    fields = {}
    for side in ("chosen", "rejected"):
        fields[side] = t2a.Chat(tokenizer=subwords(SMOL), **options)
        fields[f"{side}_loss"] = t2a.AnswerMask(side)
    return t2a.Schema(**fields)


@BOTH
def test_what_is_scored(template):
    assert Encoded(template, CHAT).scored == ["Yes.</s>", "No.</s>"]
    assert Encoded(template, CHAT, score="last").scored == ["No.</s>"]
    for zero, scored in [(1, ["No.</s>"]), (3, ["Yes.</s>"])]:
        chat = [message | {"weight": float(at != zero)} for at, message in enumerate(CHAT)]
        assert Encoded(template, chat).scored == scored
    assert Encoded(template, chat, score="last").scored == []


def test_every_spelling_of_a_pair():
    user, chosen = turns("Why?", "Rain.")
    rejected = chosen | {"content": "No."}
    shared = [{"from": "human", "value": "Why?"}], {"from": "gpt", "value": "Rain."}, rejected
    spellings = [
        ("Why?", "Rain.", "No."),
        ([user], [chosen], [rejected]),
        (user, chosen, "No."),
        shared,
        ("Why?", [user, chosen], [user, rejected]),
    ]
    samples = [dict(zip(("prompt", "chosen", "rejected"), each, strict=True)) for each in spellings]
    [wanted] = pair_schema(score="last").encode(samples[-1:])
    assert list(pair_schema(prompt="prompt").encode(samples)) == [wanted] * len(samples)


@given(st.integers(1, 50), st.integers(1, 60), st.integers(0, 9), st.booleans())
def test_both_sides_have_the_same_prompt(max_prompt_len, max_len, words, is_implicit):
    sample = {"prompt": CHAT[:3], "chosen": "Because" + " it rains" * words, "rejected": "No."}
    [whole] = pair_schema(prompt="prompt").encode([sample])
    how = {"prompt": "prompt"}
    if is_implicit:
        how = {"score": "last"}
        sample = {side: CHAT[:3] + turns("", sample[side])[1:] for side in ("chosen", "rejected")}
    with warnings.catch_warnings(record=True, action="always") as caught:
        data = pair_schema(max_prompt_len=max_prompt_len, max_len=max_len, **how).encode([sample])
    size = whole["chosen_loss"].index(True)
    kept = min(size, max_prompt_len)
    for side in ("chosen", "rejected"):
        for name in (side, f"{side}_loss"):
            assert data[0][name] == (whole[name][:1] + whole[name][size - kept + 1 :])[:max_len]
        assert data.stats()[side].truncated_tokens == len(whole[side]) - len(data[0][side])
        assert data.stats()[f"{side}_loss"].unanswered == (max_len <= kept)
    assert ["max_prompt_len" in str(w.message) for w in caught] == [True] * 2 * (max_len <= kept)


@pytest.mark.parametrize("overflow", ["truncate", "truncate_left"])
def test_a_pair_that_max_len_spoils_is_reported_once(overflow):
    history = turns("One?", "Yes.", "Why " * 40)
    sample = {side: history + turns("", side)[1:] for side in ("chosen", "rejected")}
    schema = pair_schema(max_len=32, template=HEADERS, overflow=overflow)
    with ThreadPoolExecutor(2) as pool, pytest.warns(UserWarning, match="max_prompt_len") as caught:
        schema.encode([sample] * 40, executor=pool)
    assert ["of 40 chats" in str(warning.message) for warning in caught] == [True, True]


def test_a_prompt_is_cut_before_a_long_chat_is_skipped():
    samples = [{"p": "Why " * 30, "chosen": text, "rejected": "No"} for text in ("So " * 30, "So")]
    data = pair_schema(prompt="p", max_prompt_len=10, max_len=16, overflow="skip").encode(samples)
    assert (len(data), data.stats().skipped, data.stats()["chosen"].truncated) == (1, 1, 1)
    assert data[0]["chosen_loss"] == [False] * 10 + [True, True, False]


def test_a_prompt_alone_is_served_as_it_was_trained_on():
    schema = pair_schema(prompt="prompt", max_prompt_len=12)
    [trained] = schema.encode([{"prompt": CHAT[:3], "chosen": "So.", "rejected": "No."}])
    batch = schema([{"prompt": CHAT[:3]}], device=False)
    assert batch["chosen"].tolist() == [trained["chosen"][:12]]
    assert not batch["chosen_loss"].any()
    with pytest.raises(ValueError, match="'chosen' of sample 0 has no assistant turn"):
        schema.encode([{"prompt": CHAT[:3], "chosen": None, "rejected": "No."}])


def test_roles():
    chat = [{"from": speaker, "value": speaker} for speaker in ("human", "narrator", "gpt")]
    found = Encoded(TAGGED, chat)
    assert found.scored == ["gpt</s>"]
    assert (
        "'narrator' in message 1 of sample 0: say which it stands for with roles=" in found.warnings
    )
    found = Encoded(TAGGED, chat, roles={"narrator": "assistant"})
    assert (found.scored, found.warnings) == (["narrator</s>", "gpt</s>"], "")


def test_tools_in_json_and_as_functions():
    tools = [tool("weather", port="A port.")]
    wanted = Encoded(TAGGED, CHAT, tools)
    assert json.dumps(tools) in wanted.text
    for spelling in (json.dumps(tools), [json.dumps(tools[0])]):
        assert Encoded(TAGGED, CHAT, spelling).ids == wanted.ids
    for nothing in ("", "[]", []):
        assert Encoded(TAGGED, CHAT, nothing).ids == Encoded(TAGGED, CHAT).ids
    with pytest.raises(ValueError, match=r"sample 0 has Python functions.*get_json_schema"):
        Encoded(TAGGED, CHAT, [turns])


def test_the_nulls_that_arrow_adds_are_left_out(tmp_path):
    user, answer = turns("Hi", "Done.")
    samples = [
        {"chat": [user, calling(call("f", arguments)), result("ok"), answer], "tools": [definition]}
        for arguments, definition in [
            ({"port": "Ulm"}, tool("f", port="A port.")),
            ({"sum": {"a": 1}}, tool("f", sum="A sum.")),
            ({"sum": {"b": 2}}, tool("f", sum="A sum.")),
        ]
    ]
    parquet.write_table(pa.Table.from_pylist(samples), tmp_path / "chats.parquet")
    chat = t2a.Chat(tokenizer=subwords(SMOL), template=TAGGED, tools="tools")
    schema = t2a.Schema(chat=chat)
    assert list(schema.encode(t2a.read(tmp_path / "chats.parquet"))) == list(schema.encode(samples))
    assert '{"unit": null}' in Encoded(TAGGED, [user, calling(call("f", {"unit": None}))]).text


def test_each_sample_gets_the_template_for_its_tools(tmp_path):
    write_byte_model(tmp_path, ["<sep>"], sep_token="<sep>")
    (tmp_path / "chat_template.jinja").write_text("{{ messages | join(sep_token, 'content') }}")
    (tmp_path / "additional_chat_templates").mkdir()
    (tmp_path / "additional_chat_templates" / "tool_use.jinja").write_text(TAGGED)
    t2a.Schema(chat=t2a.Chat(tokenizer=tmp_path, tools="tools")).save(tmp_path / "schema.json")
    schema, plain = t2a.Schema.load(tmp_path / "schema.json"), {"chat": CHAT[:2]}
    samples = [plain] * 20 + [plain | {"tools": None}, plain | {"tools": [tool("f")]}]
    *others, last = (
        schema.decode("chat", row["chat"], skip_specials=False, join=True)
        for row in schema.encode(samples)
    )
    assert set(others) == {"One?<sep>Yes."}
    assert last.startswith('<s>[{"type": "function"')


def test_options_are_saved_and_checked(tmp_path):
    options = {"roles": {"kind": "user"}, "variables": {"kind": [{"kind": 1}]}, "score": "last"}
    schema = pair_schema(prompt="prompt", max_prompt_len=8, **options)
    schema.save(tmp_path / "schema.json")
    for back in (t2a.Schema.load(tmp_path / "schema.json"), pickle.loads(pickle.dumps(schema))):
        assert back.fields == schema.fields
        assert back.fields["chosen"].variables == options["variables"]
    for wrong, problem in [
        ({"score": "first"}, "score must be one of"),
        ({"roles": ["user"]}, "roles must be a dict"),
        ({"roles": {"bot": 1}}, "each role to one string"),
        ({"variables": {"f": len}}, "values that JSON can hold"),
        ({"variables": {"messages": []}}, "cannot set 'messages'"),
        ({"max_prompt_len": 8, "overflow": "truncate_left"}, "leave one of them out"),
    ]:
        with pytest.raises((TypeError, ValueError), match=problem):
            pair_schema(**wrong)


LOOP = "{% for _ in range(100000) %}"


@pytest.mark.parametrize(
    "source",
    [
        "{{ 9 ** (9 ** 9) }}",
        "{{ 'a' * 400000000 }}",
        "{{ 'a' | center(400000000) }}{% set x = 1 | round(-99999999) %}",
        "{% autoescape 'a' | center(400000000) %}{% endautoescape %}",
        "{{ 'a'.zfill(400000000) }}",
        "{{ '%400000000s' % 'a' }}",
        "{{ '{:400000000}'.format('a') }}",
        "{{ ('a' * 20000).replace('a', 'a' * 20000) }}",
        "{{ range(20000) | join('a' * 20000) }}",
        "{% set x %}" + LOOP + "{{ 'a' * 20000 }}{% endfor %}{% endset %}",
        "{% set n = namespace(s='a') %}" + LOOP + "{% set n.s = n.s ~ n.s %}{% endfor %}",
        LOOP * 3 + "{% endfor %}" * 3,
        "{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}",
    ],
)
def test_a_template_is_not_evaluated_on_loading_and_stops_at_a_limit(source, monkeypatch):
    monkeypatch.setattr(templates, "_SECONDS", 0.1)
    assert Encoded("{% if false %}" + source + "{% endif %}" + TAGGED, CHAT).scored
    with pytest.raises(ValueError, match=r"sample 0 takes the chat template over its limit of \d"):
        Encoded(source + TAGGED, CHAT)
