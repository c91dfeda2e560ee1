"""Chat against transformers' `apply_chat_template`."""

import functools

import pytest
import tokenizers
from huggingface_hub import hf_hub_download
from jinja2 import TemplateError
from transformers import AutoTokenizer, PreTrainedTokenizerFast

import text2array_jax as t2a
from tests.chats import (
    CONTROL,
    HEADERS,
    SMOL,
    TEMPLATES,
    Encoded,
    call,
    calling,
    conversations,
    result,
    tool,
    turns,
    without_tags,
    write_byte_model,
)


@pytest.fixture(scope="module")
def chats(corpora):
    return conversations(corpora, 500)


@pytest.fixture(scope="module")
def smol():
    return AutoTokenizer.from_pretrained(SMOL)


@functools.cache
def subwords(tokenizer):
    return t2a.Subwords(tokenizer)


def schema_of(tokenizer, template=None, **options):
    chat = t2a.Chat("chat", tokenizer=subwords(tokenizer), template=template, **options)
    return t2a.Schema(ids=chat, loss=t2a.AnswerMask("ids"))


def assert_agrees(tokenizer, template, chats):
    wanted = tokenizer.apply_chat_template(
        chats, chat_template=template, return_assistant_tokens_mask=True
    )
    for source in (template, without_tags(template)):
        data = list(schema_of(tokenizer, source).encode([{"chat": chat} for chat in chats]))
        assert [sample["ids"] for sample in data] == wanted["input_ids"]
        assert [sample["loss"] for sample in data] == wanted["assistant_masks"]


def test_the_models_own_template(smol, chats):
    schema = schema_of(smol)
    data = schema.encode([{"chat": chat} for chat in chats])
    assert [sample["ids"] for sample in data] == smol.apply_chat_template(chats)["input_ids"]

    questions = [chat[:-1] for chat in chats]
    batch = schema([{"chat": chat} for chat in questions], device=False)
    served = [row[mask].tolist() for row, mask in zip(batch["ids"], batch.mask("ids"), strict=True)]
    assert served == smol.apply_chat_template(questions, add_generation_prompt=True)["input_ids"]


def test_a_models_name_stands_for_its_tokenizer_file(smol, chats):
    chats = chats[:100]
    peer = PreTrainedTokenizerFast(tokenizer_file=hf_hub_download(SMOL, "tokenizer.json"))
    wanted = peer.apply_chat_template(chats, chat_template=smol.chat_template)["input_ids"]
    data = t2a.Schema(chat=t2a.Chat(tokenizer=SMOL)).encode([{"chat": chat} for chat in chats])
    assert [sample["chat"] for sample in data] == wanted


@pytest.mark.parametrize("style", TEMPLATES)
def test_ids_and_masks_with_and_without_tags(style, smol, chats):
    assert_agrees(smol, TEMPLATES[style], chats[:100] if style == "transcript" else chats)


def test_a_tokenizer_that_marks_only_the_first_word_and_strips_after_control_tokens(chats):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first")
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=400, limit_alphabet=70, special_tokens=["<unk>", "<s>", "</s>"]
    )
    tokenizer.train_from_iterator(
        [turn["content"] for chat in chats[:30] for turn in chat], trainer
    )
    tokenizer.add_special_tokens([tokenizers.AddedToken("<issue_comment>", rstrip=True)])
    peer = PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")
    for style in ("headers", "brackets"):
        assert_agrees(peer, TEMPLATES[style], chats[:40])


def test_tools_and_tool_calls(smol):
    tools = [{"name": "météo", "parameters": {"city": "<string>"}}]
    asks = {"role": "assistant", "tool_calls": [{"name": "météo", "arguments": {"city": "Nîmes"}}]}
    chat = [*turns("Rain?"), asks, {"role": "tool", "content": "dry"}, turns("", "No.")[1]]
    wanted = smol.apply_chat_template(
        chat, tools=tools, chat_template=HEADERS, return_assistant_tokens_mask=True
    )
    for template in (HEADERS, without_tags(HEADERS)):
        [found] = schema_of(smol, template, tools="tools").encode([{"chat": chat, "tools": tools}])
        assert found == {"ids": wanted["input_ids"], "loss": wanted["assistant_masks"]}


def test_a_folder_that_transformers_saved(smol, tmp_path):
    smol.save_pretrained(tmp_path)
    assert t2a.Chat(tokenizer=tmp_path).template == smol.chat_template


def test_real_templates_give_the_same_ids(corpora, tmp_path):
    system = {"role": "system", "content": "Be brief."}
    plain = turns("One?", "<think>\nHm.\n</think>\n\nYes.", " Two?\n", "No.")
    agent = [plain[0], calling(call("f", {"x": "é"}), content=""), result("dry"), plain[-1]]
    for file in corpora.glob("chat_templates/*/*.jinja"):
        template = file.read_text("utf-8")
        write_byte_model(tmp_path, CONTROL.findall(template))
        peer = PreTrainedTokenizerFast.from_pretrained(tmp_path)
        for chat, tools in [(plain, None), ([system, *plain], None), (agent, [tool("f", x="X.")])]:
            try:
                wanted = peer.apply_chat_template(chat, tools=tools, chat_template=template)
            except (TemplateError, TypeError):
                assert tools
                continue
            assert Encoded(template, chat, tools).ids == wanted["input_ids"], file.name
