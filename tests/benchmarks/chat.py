"""How the time to encode and mask a chat grows with its length, and what it is beside a peer's."""

import functools
import time

import text2array_jax as t2a
from tests.benchmarks.timing import compare, race
from tests.chats import HEADERS, SMOL, call, calling, result, turns, without_tags

TEXT = "The ferry leaves the north quay at seven, unless the wind has turned. " * 3
ROUNDS = {
    "plain": turns(TEXT, TEXT),
    "tool": [*turns(TEXT), calling(call("f", {"x": TEXT})), result(TEXT), turns("", TEXT)[1]],
}


def chats(rounds):
    from transformers import AutoTokenizer  # which tokenizers 1.0 cannot be installed beside

    peer = AutoTokenizer.from_pretrained(SMOL)
    tokenizer = t2a.Subwords(peer)

    def encoding(template, chats):
        chat = t2a.Chat(tokenizer=tokenizer, template=template)
        schema = t2a.Schema(chat=chat, loss=t2a.AnswerMask("chat"))
        return functools.partial(schema.encode, [{"chat": chat} for chat in chats])

    for kind, messages in ROUNDS.items():
        long = {f"{n:,} messages": messages * (n // len(messages)) for n in (200, 2000)}
        runs = {name: encoding(without_tags(HEADERS), [chat]) for name, chat in long.items()}
        title = f"chat: one of {kind} rounds, without generation tags, CPU time"
        compare(race(title, runs, rounds, time.process_time), *runs)

    many = [ROUNDS["plain"] * 4] * 500
    runs = {
        "without tags": encoding(without_tags(HEADERS), many),
        "with tags": encoding(HEADERS, many),
        "transformers": lambda: peer.apply_chat_template(
            many, chat_template=HEADERS, return_assistant_tokens_mask=True
        ),
    }
    assert runs["without tags"]()[0]["loss"] == runs["transformers"]()["assistant_masks"][0]
    medians = race("chat: 500 of 8 messages, CPU time", runs, rounds, time.process_time)
    for ours in ("without tags", "with tags"):
        compare(medians, ours, "transformers")
