"""Chat templates in common styles, and conversations made from the corpora.

The templates use the control tokens of SmolLM2. Each has generation tags around what
`AnswerMask` should mark, so `without_tags` of it must give the same mask.
"""

import functools
import itertools
import json
import random
import re
import tempfile
import warnings
from pathlib import Path

from hypothesis import strategies as st

import text2array_jax as t2a

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"

#: A control token on each side of the role; trimmed text; tools; another ending for a tool call.
HEADERS = """\
{{ bos_token }}
{%- if tools %}
<issue_start>tools<issue_comment>
{{ tools | tojson(indent=1) }}<|im_end|>
{%- endif %}
{% for turn in messages %}
    {{- '<issue_start>' ~ turn.role ~ '<issue_comment>\\n' }}
    {%- if turn.tool_calls %}
        {%- generation %}{{ turn.tool_calls | tojson }}<issue_closed>{% endgeneration %}
    {%- elif turn.role == 'assistant' %}
        {%- generation %}{{ turn.content | trim ~ eos_token }}{% endgeneration %}
    {%- else %}
        {{- turn.content | trim ~ eos_token }}
    {%- endif %}
{% endfor %}
{% if add_generation_prompt %}
<issue_start>assistant<issue_comment>
{% endif %}
"""

#: Plain brackets and no generation prompt. It moves the system message into the last question.
BRACKETS = """\
{% set has_system = messages[0].role == 'system' %}
{% set turns = messages[1:] if has_system else messages %}
{{ bos_token }}
{%- for turn in turns %}
    {% if (turn.role == 'assistant') != loop.index is even %}
        {{ raise_exception('the speakers must take turns') }}
    {% elif turn.role == 'assistant' %}
        {% generation %} {{ turn.content | trim }}{{ eos_token }}{% endgeneration %}
    {% else %}
[ASK] {{ messages[0].content ~ '\\n\\n' if has_system and loop.revindex <= 2 }}
        {{- turn.content }} [/ASK]
    {%- endif %}
{% endfor %}
"""

#: It drops the reasoning of all turns but the last, and closes a finished chat with one more token.
REASONING = """\
{% for turn in messages %}
<|im_start|>{{ turn.role }}
{% if turn.role == 'assistant' %}
    {% set text = turn.content or '' %}
    {% generation %}
        {{- text if loop.last else text.split('</think>')[-1].lstrip() }}
        {%- for call in turn.tool_calls %}<jupyter_code>{{ call | tojson }}{% endfor -%}
        <|im_end|>
    {%- endgeneration %}
{% else %}
    {{- turn.content }}<|im_end|>
{%- endif %}

{% endfor %}
{{ '<|im_start|>assistant\\n' if add_generation_prompt else '<|endoftext|>' }}
"""

#: A transcript with no control token at all.
TRANSCRIPT = """\
{% for turn in messages %}
{{ turn.role | title }}:
{%- if turn.role == 'assistant' %}
{% generation %} {{ turn.content | trim }}
###{% endgeneration %}
{% else %} {{ turn.content }}
###
{%- endif %}
{% endfor %}
{{ 'Assistant:' if add_generation_prompt }}
"""

TEMPLATES = {
    "headers": HEADERS,
    "brackets": BRACKETS,
    "reasoning": REASONING,
    "transcript": TRANSCRIPT,
}


def without_tags(template):
    """The same template, with tags that only treat white space as the generation tags did."""
    template = re.sub(r"(\{%-? )generation", r"\1if true", template)
    return re.sub(r"(\{%-? )endgeneration", r"\1endif", template)


def turns(*texts):
    """A chat in which the user and the assistant say `texts` in turn."""
    roles = ("user", "assistant")
    return [{"role": roles[at % 2], "content": text} for at, text in enumerate(texts)]


def conversations(corpora, count):
    """Chats of two to four exchanges, some with a system turn, a tool turn or reasoning."""

    def lines(*path):
        return corpora.joinpath(*path).read_text("utf-8").splitlines()

    exchanges = []
    for problem in map(json.loads, lines("gsm8k", "test.jsonl")[:300]):
        steps, _, result = problem["answer"].partition("#### ")
        exchanges.append((problem["question"], f"<think>\n{steps}</think>\n\n{result}"))
    for task in map(json.loads, lines("self_instruct", "seed_tasks.jsonl")):
        first = task["instances"][0]
        exchanges.append((f"{task['instruction']}\n{first['input']}", first["output"]))
    english = lines("ntrex", "newstest2019-src.eng.txt")
    exchanges += zip(english[:300], lines("ntrex", "newstest2019-ref.fra.txt"), strict=False)

    rng, chats = random.Random(0), []
    for _ in range(count):
        chat = turns(*(text for pair in rng.sample(exchanges, rng.randint(2, 4)) for text in pair))
        if rng.random() < 0.3:
            chat[2]["role"] = "tool"
        system = [{"role": "system", "content": rng.choice(english)}] * (rng.random() < 0.5)
        chats.append(system + chat)
    return chats


#: What real templates use as control tokens.
CONTROL = re.compile(
    r"<[|｜][\w▁\"]+[|｜]?>|<\w+\|>|<(?:start|end)_of_\w+>|<sop>|\[/?(?:INST|gMASK|[A-Z]+_[A-Z]+)\]"
)


def real_template(corpora, name):
    [file] = corpora.glob(f"chat_templates/*/{name}.jinja")
    return file.read_text("utf-8")


def write_byte_model(folder, special=(), ordinary=(), **config):
    """A tokenizer that gives each byte an id, and has these added tokens."""
    alphabet = map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)])
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = [
        {"id": id_, "content": token, "special": token not in ordinary, **flags}
        for id_, token in enumerate(dict.fromkeys(["<s>", "</s>", *special, *ordinary]), 256)
    ]
    step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    model = {"type": "BPE", "vocab": {byte: id_ for id_, byte in enumerate(alphabet)}, "merges": []}
    definition = {"added_tokens": added, "pre_tokenizer": step, "decoder": step, "model": model}
    config |= {"bos_token": "<s>", "eos_token": "</s>"}
    Path(folder, "tokenizer.json").write_text(json.dumps(definition))
    Path(folder, "tokenizer_config.json").write_text(json.dumps(config))
    return folder


@functools.cache
def byte_model(template, ordinary=()):
    """Subwords of bytes, with the control tokens of `template` and some `ordinary` ones."""
    with tempfile.TemporaryDirectory() as folder:
        return t2a.Subwords(Path(write_byte_model(folder, CONTROL.findall(template), ordinary)))


class Encoded:
    """One chat in `template`: its `text`, the runs of that which are `scored`, and `warnings`."""

    def __init__(self, template, chat, tools=None, **options):
        options.setdefault("tokenizer", byte_model(template))
        field = t2a.Chat("chat", template=template, tools="tools", **options)
        schema = t2a.Schema(ids=field, loss=t2a.AnswerMask("ids"))
        with warnings.catch_warnings(record=True, action="always") as caught:
            [row] = schema.encode([{"chat": chat, "tools": tools}])
        self.warnings = " ".join(str(warning.message) for warning in caught)
        self.ids, self.text, self.scored = row["ids"], "", []
        pairs = zip(row["ids"], row["loss"], strict=True)
        for is_scored, run in itertools.groupby(pairs, lambda pair: pair[1]):
            text = schema.decode("ids", [id_ for id_, _ in run], skip_specials=False, join=True)
            self.text += text
            self.scored += [text] * is_scored


def tool(name, **parameters):
    properties = {key: {"type": "string", "description": text} for key, text in parameters.items()}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": name, "description": "Looks it up.", "parameters": schema}
    return {"type": "function", "function": function}


def call(name, arguments, id_="call00000"):
    return {"type": "function", "id": id_, "function": {"name": name, "arguments": arguments}}


def calling(*calls, **more):
    return {"role": "assistant", "tool_calls": list(calls), **more}


def result(text, id_="call00000"):
    return {"role": "tool", "content": text, "tool_call_id": id_}


#: The texts of `agent_chats`: one of a message that is not the assistant's, of an answer, of a call
#: or of reasoning, or the name of a tool. Upper case marks a message of weight 0.
WORD = re.compile(r"z([fkcrtKCR])\d+z")


@st.composite
def agent_chats(draw, weights=True):
    """Messages and tools, in which each text holds a `WORD` that is nowhere else."""
    numbers, maybe = itertools.count(), lambda: draw(st.booleans())
    forms = st.sampled_from(["{}", " {}\n", 'Say "{}".', "<b>{}</b>", "é\n\n{} <|im_end|>"])

    def word(kind):
        return f"z{kind}{next(numbers)}z"

    def content(kind):
        if draw(st.integers(0, 3)) == 3:
            return [{"type": "text", "text": word(kind)} for _ in range(draw(st.integers(1, 2)))]
        return draw(forms).format(word(kind))

    def answer(calls):
        case = str.upper if weights and draw(st.integers(0, 4)) == 4 else str.lower
        message = {"role": "assistant"} | ({"weight": 0} if case is str.upper else {})
        if not calls or maybe():
            message["content"] = content(case("k"))
        if (not calls or "content" not in message) and maybe():
            key = draw(st.sampled_from(["reasoning_content", "thinking", "reasoning"]))
            message[key] = word(case("r"))
        for _ in range(calls):
            arguments = draw(st.sampled_from([{}, {"n": 1}, {"x": word(case("c")), "y": [2]}]))
            arguments = json.dumps(arguments) if maybe() else arguments
            made = call(word(case("c")), arguments, f"id{next(numbers):07}")
            message.setdefault("tool_calls", []).append(made)
        return message

    chat = [{"role": "system", "content": content("f")}] if maybe() else []
    for _ in range(draw(st.integers(1, 3))):
        chat.append({"role": "user", "content": content("f")})
        for calls in draw(st.lists(st.integers(1, 2), max_size=2)):
            chat.append(answer(calls))
            chat += [result(content("f"), each["id"]) for each in chat[-1]["tool_calls"]]
        chat.append(answer(0))
    last = draw(st.integers(0, 3))  # perhaps it ends with a call or its result
    if any(message["role"] == "assistant" for message in chat[:-last]):
        chat = chat[:-last]
    return chat, [tool(word("t"), x="A place.")] if maybe() else None
