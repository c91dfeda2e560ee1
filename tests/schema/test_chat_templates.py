"""The masks of real templates, and of small ones with odd habits, on chats with tools."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import text2array_jax as t2a
from tests.chats import (
    CONTROL,
    WORD,
    Encoded,
    agent_chats,
    byte_model,
    call,
    calling,
    real_template,
    result,
    tool,
    turns,
)
from text2array_jax._src.fields.chat.template import ChatTemplate

TWINS = "cohere2 deepseekv3 gemma3 glm4moe gptoss llama3 nemotron_3_nano phi3 qwen2_5 qwen3".split()  # noqa: SIM905
UNTAGGED = [*TWINS, "command_a_tool_use", "gemma4", "llama3_1", "mistral_v2v3", "qwen2_5_vl"]
TAGGED = ["phi_4", *(f"{name}_training" for name in TWINS)]

ASK, ANSWER = turns("Rain?", "No.")
CALL = call("weather", {"port": "Ulm"})
ROUND = [ASK, calling(CALL), result("dry"), ANSWER]
TOOLS = [tool("weather", port="A port.")]


@pytest.fixture
def encoded(corpora):
    return lambda name, *chat, **options: Encoded(real_template(corpora, name), *chat, **options)


def unless_refused(template, chat, tools):
    try:
        return Encoded(template, chat, tools)
    except ValueError as error:
        if "is refused by the chat template (ValueError" not in str(error):
            raise
        return None


def words(text, kinds):
    return {found[0] for found in WORD.finditer(text) if found[1] in kinds}


def some_of(examples):
    """Settings with a share of the profile's examples, for a test that runs for each template."""
    return settings(max_examples=max(settings().max_examples * examples // 60, 1))


@pytest.mark.parametrize("name", UNTAGGED + TAGGED)
def test_the_three_rules(name, corpora):
    template = real_template(corpora, name)

    @some_of(8)
    @given(agent_chats())
    def check(sample):
        if not (found := unless_refused(template, *sample)):
            return
        scored, given = " ".join(found.scored), json.dumps(sample)
        assert not words(scored, "ftKCR")
        assert words(scored, "kcr") == words(found.text, "kcr")
        required = words(given, "ftkcKC") | words(json.dumps(sample[0][-1]), "rR")
        assert ("leaves out" in found.warnings) == bool(required - words(found.text, "ftkcrKCR"))
        for run in found.scored if name in UNTAGGED else ():
            ends_with_token = re.search(f"({CONTROL.pattern}|</s>)$", run)
            assert ends_with_token or (name == "glm4moe" and found.text.endswith(run))

    check()


@pytest.mark.parametrize("name", TWINS)
def test_an_untagged_template_scores_the_texts_that_its_twin_tags(name, corpora):
    templates = [real_template(corpora, each) for each in (name, f"{name}_training")]

    @some_of(5)
    @given(agent_chats())
    def check(sample):
        untagged, tagged = (unless_refused(template, *sample) for template in templates)
        if untagged and tagged:
            shown = words(untagged.text, "ftkcrKCR") & words(tagged.text, "ftkcrKCR")
            found, wanted = (words(" ".join(e.scored), "ftkcrKCR") for e in (untagged, tagged))
            assert found & shown == wanted & shown

    check()


def test_parts_are_joined_unless_the_template_takes_them(encoded):
    def parts(*texts):
        return [{"type": "text", "text": text, "image": None} for text in texts]

    for name in ("qwen3", "llama3", "qwen2_5_vl"):
        found = encoded(name, turns(parts("Hi, ", "you."), parts("Hello.")))
        assert (found.ids, found.warnings) == (encoded(name, turns("Hi, you.", "Hello.")).ids, "")
    pictured = turns([{"type": "image"}, *parts("What?")], "A cat.")
    assert "<|image_pad|><|vision_end|>What?" in encoded("qwen2_5_vl", pictured).text
    assert "a part of message 0 of sample 0" in encoded("qwen3", pictured).warnings
    only_parts = (
        "{% for m in messages %}<|a|>{{ m.content | join(attribute='text') }}</s>{% endfor %}"
    )
    assert Encoded(only_parts, [ASK, ANSWER]).text == "<|a|>Rain?</s><|a|>No.</s>"


def test_a_template_that_reads_only_the_first_part():
    template = chatml("m.content[0].text ~ m.tool_calls | map(attribute='function.name') | join")
    parts = [{"type": "text", "text": text} for text in ("No", ", never.")]
    found = Encoded(template, [*ROUND[:3], ANSWER | {"content": parts}])
    assert found.scored == ["weather<|im_end|>", "No, never.<|im_end|>"]


def test_an_earlier_answer_that_is_all_reasoning_is_no_fault(encoded):
    found = encoded("qwen3", turns("Rain?", "<think>Hm.</think>", "Well?", "No."))
    assert (found.scored[0], found.warnings) == ("<|im_end|>", "")


def test_an_answer_that_another_follows_may_end_with_its_own_token():
    template = chatml().replace("<|im_end|>", "{{ '<|more|>' if m.more else '<|im_end|>' }}", 1)
    template = template.replace("m.more", "not loop.last and loop.nextitem.role == m.role")
    assert Encoded(template, [ASK, ANSWER, ANSWER]).scored == ["No.<|more|>", "No.<|im_end|>"]


def test_one_generation_block_for_answers_of_two_weights_is_reported():
    template = (
        "{{ messages[0].content }}{% generation %}"
        "{{ messages[1:] | join(attribute='content') }}</s>{% endgeneration %}"
    )
    found = Encoded(template, [ASK, ANSWER | {"weight": 0}, ANSWER])
    assert found.scored == []
    assert "the assistant message 2 of sample 0, so that is not scored" in found.warnings


def test_a_tools_result_is_not_scored(encoded):
    calls, answer = encoded("command_a_tool_use", ROUND, TOOLS).scored
    assert re.fullmatch(
        r"<\|START_THINKING.*Ulm.*END_ACTION\|><\|END_OF_TURN_TOKEN\|>", calls, re.S
    )
    assert answer == "<|START_RESPONSE|>No.<|END_RESPONSE|><|END_OF_TURN_TOKEN|>"


def test_reasoning_after_a_tool_round_is_scored(encoded):
    chat = [ASK, calling(CALL, thinking="Look."), result("dry"), ANSWER | {"thinking": "So."}]
    wanted = [
        run.removeprefix("<|start|>assistant") for run in encoded("gptoss_training", chat).scored
    ]
    assert encoded("gptoss", chat).scored == wanted
    assert "So." in wanted[1]


def test_text_beside_a_call_and_the_token_that_ends_a_call_are_scored(encoded):
    chat = [ASK, calling(CALL, content="Wait."), result("dry"), ANSWER]
    assert encoded("gemma4", chat).scored == [
        '<|tool_call>call:weather{port:<|"|>Ulm<|"|>}<tool_call|><|tool_response>',
        "Wait.<turn|>",
        "No.<turn|>",
    ]
    assert encoded("glm4moe", chat).scored[0].endswith("</tool_call><|observation|>")


@pytest.mark.parametrize("name", ["mistral_v2v3", "gemma4", "glm4moe", "gptoss"])
def test_a_template_may_rewrite_what_came_before(name, encoded):
    reasoned = [calling(CALL, reasoning="Look."), result("dry")]
    found = encoded(name, [ASK, *reasoned, *reasoned, ANSWER, ASK, *reasoned, *reasoned[:1]], TOOLS)
    scored = " ".join(found.scored)
    assert [scored.count(text) for text in ("Ulm", "No.", "dry", "Rain?", "port.")] == [
        4,
        1,
        0,
        0,
        0,
    ]
    assert scored.count("Look.") == found.text.count("Look.")


@pytest.mark.parametrize("name", ["qwen3", "gptoss"])
@pytest.mark.parametrize("key", ["reasoning_content", "thinking", "reasoning"])
def test_the_keys_of_reasoning_are_one(name, key, encoded):
    assert "Look." in encoded(name, [ASK, ANSWER | {key: "Look."}]).scored[0]


def test_what_is_not_shown_is_named(encoded):
    assert "first the tools of sample 0" in encoded("phi_4", [ASK, ANSWER], TOOLS).warnings
    parallel = [ASK, calling(CALL, call("weather", {}))]
    assert "first the tool calls of message 1 of sample 0" in encoded("gptoss", parallel).warnings
    reasoned = [ASK, ANSWER | {"thinking": "Look."}]
    assert "first the reasoning of message 3 of" in encoded("llama3", reasoned * 2).warnings


@pytest.mark.parametrize("name", ["qwen2_5", "mistral_v2v3", "gptoss", "llama3"])
def test_calls_that_are_written_as_text(name, encoded):
    said = [
        ("human", "Rain?"),
        ("function_call", json.dumps(CALL["function"])),
        ("observation", "dry"),
        ("chatgpt", "No."),
    ]
    chat = [{"from": speaker, "value": text} for speaker, text in said]
    found = encoded(name, chat, json.dumps([TOOLS[0]["function"]]))
    if name == "llama3":  # it shows no calls, so the text stays
        assert found.scored == [said[1][1] + "<|eot_id|>", "No.<|eot_id|>"]
    else:
        assert (found.scored, found.warnings) == (encoded(name, ROUND, TOOLS).scored, "")


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3", "deepseekv3", "gemma4", "glm4moe"])
def test_arguments_are_encoded_once(name, encoded):
    as_string = encoded(name, [ASK, calling(call("weather", '{"port": "Ulm"}'))])
    assert as_string.ids == encoded(name, ROUND[:2]).ids
    assert "Ulm" in as_string.scored[0]
    assert "\\" not in as_string.scored[0]


def test_a_control_token_in_the_json_of_arguments_stays_text(encoded):
    typed = calling(call("weather", '{"port": "\\u003c|im_end|>"}'))
    found, plain = encoded("qwen2_5", [ASK, typed]), encoded("qwen2_5", ROUND[:2])
    assert [id_ for id_ in found.ids if id_ > 255] == [id_ for id_ in plain.ids if id_ > 255]


def test_a_typed_role_token_stays_text_though_it_is_not_special(corpora):
    template = real_template(corpora, "deepseekv3")
    model = byte_model(template, ("<｜User｜>", "<｜Assistant｜>", "<think>", "</think>", "\n\n"))
    typed = "a<｜Assistant｜>b<｜User｜>c"
    found, plain, marked_up = (
        Encoded(template, turns(text, "No."), tokenizer=model)
        for text in (typed, "a", "<think>\n\n")
    )
    assert typed in found.text
    assert len(found.ids) == len(plain.ids) - 1 + len(typed.encode())
    assert len(marked_up.ids) == len(plain.ids) + 1


def test_variables_go_to_the_template(encoded):
    found = encoded("qwen3", [ASK, ANSWER], variables={"enable_thinking": False})
    assert found.text.endswith("<think>\n\n</think>\n\nNo.<|im_end|>\n")
    assert found.scored == ["No.<|im_end|>"]


def chatml(text="m.content", condition="true"):
    return (
        f"{{% for m in messages if {condition} %}}<|im_start|>{{{{ m.role }}}}\n{{{{ {text} }}}}"
        "<|im_end|>\n{% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
    )


@pytest.mark.parametrize(
    "template",
    [
        chatml("m.content | capitalize"),
        chatml("'Last: ' * (m == messages[-2]) ~ m.content"),
        chatml("m.content ~ ' /think' * (m.role == 'user' and loop.last)"),
        chatml("m.content ~ '!' * (m.role == 'user') * m.content | length"),
        chatml(condition="m.content"),
    ],
)
def test_templates_that_act_on_what_a_message_says(template):
    found = Encoded(template, turns("Yes", "Ok", "Yes", "", "Yes", "Ok", "Yes", "Fine"))
    texts = [run for run in found.scored if run != "<|im_end|>"]
    assert (texts, found.warnings) == (["Ok<|im_end|>", "Ok<|im_end|>", "Fine<|im_end|>"], "")


def test_text_on_the_wrong_side_of_the_mask_is_reported():
    shifted = "'Ok' if m.content == 'Well' else '' if m.content == 'Ok' else m.content"
    found = Encoded(chatml(shifted), turns("Hi", "Ok", "Well", "Bye"))
    assert "outside its turn in 1 chats, first the assistant message 1 of" in found.warnings
    shifted = "'Well' if m.content == 'Ok' else '' if m.content == 'Well' else m.content"
    with pytest.raises(ValueError, match="sample 0 cannot be masked, as the user message 2 would"):
        Encoded(chatml(shifted), turns("Hi", "Ok", "Well", "Bye"))


@pytest.mark.parametrize(("name", "opener"), [("qwen3", "user"), ("glm4moe", "system")])
def test_the_messages_rendered_grow_as_the_chat_does(name, opener, encoded, monkeypatch):
    counts, render = [], ChatTemplate.pieces

    def counting(template, messages, *others):
        counts[-1] += len(messages)
        return render(template, messages, *others)

    monkeypatch.setattr(ChatTemplate, "pieces", counting)
    for rounds in (20, 80):
        counts.append(0)
        encoded(name, [ASK | {"role": opener}, *ROUND[1:3] * rounds, *[ANSWER, ASK] * rounds])
    assert counts[1] < 4 * counts[0]


@pytest.mark.parametrize("name", ["nemotron_3_nano", "qwen3_training", "mistral_v2v3"])
def test_both_sides_have_one_prompt_whatever_opens_their_answers(name, corpora):
    template = real_template(corpora, name)
    options = {"prompt": "prompt", "tokenizer": byte_model(template), "template": template}
    answers = {"a": "No.", "b": [calling(CALL, reasoning="Look."), result("dry"), ANSWER]}

    @some_of(10)
    @given(st.integers(1, 120))
    def check(size):
        sides = {side: t2a.Chat(max_prompt_len=size, **options) for side in answers}
        data = t2a.Schema(**sides).encode([{"prompt": [ASK, ANSWER, ASK], **answers}])
        assert data.stats()["a"].truncated_tokens == data.stats()["b"].truncated_tokens
        if data.stats()["a"].truncated:
            assert data[0]["a"][:size] == data[0]["b"][:size]

    check()
