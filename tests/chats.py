"""Chat templates in common styles, and conversations made from the corpora.

The templates use the control tokens of SmolLM2. Each has generation tags around what
`AnswerMask` should mark, so `without_tags` of it must give the same mask.
"""

import json
import random
import re

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"

#: A control token on each side of the role; trimmed text; tools; an own ending for a tool call.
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
