"""``inspect`` on files of chats and of preference pairs."""

import json

import pytest

from tests.chats import HEADERS, SMOL, call, calling, result, tool, turns
from tests.cli.helpers import jsonl, run_snippet, write

ASK, YES = turns("Rain?", "Yes.")
NO = YES | {"content": "No."}
HUMAN, GPT = {"from": "human", "value": "Rain?"}, {"from": "gpt", "value": "Yes."}
PAIR = {"chosen": "Yes.<|im_end|>", "rejected": "No.<|im_end|>"}
#: A sample of each layout, and the scored text of each field that it calls for.
LAYOUTS = {
    "messages": ({"id": 1, "messages": [ASK, YES]}, {"messages": PAIR["chosen"]}),
    "ShareGPT": ({"the chat": [HUMAN, GPT]}, {"the_chat": PAIR["chosen"]}),
    "completion": ({"prompt": [ASK], "completion": [YES]}, {"completion": PAIR["chosen"]}),
    "strings": ({"prompt": "Rain?", "chosen": "Yes.", "rejected": "No."}, PAIR),
    "lists": ({"prompt": [ASK, NO, ASK], "chosen": [YES], "rejected": [NO]}, PAIR),
    "whole sides": (
        {"prompt": "Rain?", "chosen": [ASK, NO, ASK, YES], "rejected": [ASK, NO, ASK, NO]},
        PAIR,
    ),
    "LLaMA-Factory": (
        {"conversations": [HUMAN], "chosen": GPT, "rejected": GPT | {"value": "No."}},
        PAIR,
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_scored_text_is_shown_and_the_program_gives_it(layout, cli):
    sample, wanted = LAYOUTS[layout]
    out = cli.ok("inspect", jsonl([sample]), "--subwords", SMOL)
    shown = [line.split()[1] for line in out.splitlines() if line.startswith("  scored")]
    assert shown == list(wanted.values())
    row = run_snippet(out[out.index("# To load") :])["data"][0]
    for name in wanted:
        mask = row[f"{name}_loss"]
        assert f"Scored in {name}: {sum(mask) / len(mask):.1%} of all tokens" in out


@pytest.mark.parametrize("layout", LAYOUTS)
def test_without_a_tokenizer_chat_is_proposed_and_one_is_asked_for(layout, cli):
    sample, wanted = LAYOUTS[layout]
    status, out, err = cli("inspect", jsonl([sample] * 3))
    assert status == 0
    assert "pass --subwords MODEL" in err
    names = {"MODEL": SMOL}
    exec(out, names)
    assert list(names["schema"].fields)[::2] == list(wanted)
    found = json.loads(cli("inspect", "data.jsonl", "--json").out)
    assert found["fields"] == {name: {"kind": "Chat"} for name in wanted}


def test_tools_a_template_and_its_warnings(cli):
    chat = [ASK, calling(call("weather", {"port": "Ulm"})), result("dry"), YES]
    file = jsonl([{"messages": chat, "tools": [tool("weather", port="A port.")], "id": 7}])
    assert "leaves out" in cli("inspect", file, "--subwords", SMOL).err
    found = cli.json(file, "--subwords", SMOL, "--template", write("t.jinja", HEADERS))
    [row] = run_snippet(found["snippet"])["data"]
    assert found["scored"] == {"messages": sum(row["messages_loss"]) / len(row["messages"])}
    assert found["left_out"] == {"id": "not part of a chat"}


def test_mistakes(cli):
    assert "holds no chats" in cli.error("inspect", "--subwords", SMOL, status=2)
    file = jsonl([{"messages": [ASK, YES]}] * 2 + [{"messages": [ASK]}])
    assert "line 3 has no assistant turn" in cli.error("inspect", file, "--subwords", SMOL)
    assert "t.jinja" in cli.error("inspect", file, "--subwords", SMOL, "--template", "t.jinja")
