"""What Subwords reads beside the ids: chat templates and named tokens, on disk and on a Hub."""

import hashlib
import http.server
import json
import os
import subprocess
import sys
import threading

import pytest

import text2array_jax as t2a
from tests.tokens.test_subwords import BERT, GPT2, ROBERTA, small_model, subwords

COMMIT = "c" * 40
TEMPLATES = {"chat_template.jinja": "usual", "additional_chat_templates/tool_use.jinja": "tools"}


def test_template_files_replace_the_templates_of_the_configuration(tmp_path):
    small_model(tmp_path, {"tokenizer_config": {"chat_template": "old"}})
    assert t2a.Subwords(tmp_path)._chat_templates == {"default": "old"}
    (tmp_path / "additional_chat_templates").mkdir()
    for name, source in TEMPLATES.items():
        (tmp_path / name).write_text(source)
    assert t2a.Subwords(tmp_path)._chat_templates == {"default": "usual", "tool_use": "tools"}


def test_all_named_tokens_are_saved_and_an_older_file_has_none(tmp_path):
    config = {
        "eos_token": "[PAD]",
        "sep_token": {"content": "<fill>"},
        "cls_token": None,
        "add_bos_token": True,
        "extra_special_tokens": {"image_token": "[UNK]"},
    }
    model = t2a.Subwords(small_model(tmp_path, {"tokenizer_config": config}))
    t2a.Schema(x=t2a.Text(tokenizer=model)).save(tmp_path / "schema.json")
    loaded = t2a.Schema.load(tmp_path / "schema.json").fields["x"].tokenizer
    assert loaded._named_tokens() == {"eos": "[PAD]", "sep": "<fill>", "image": "[UNK]"}
    assert as_released(model)._named_tokens() == {"eos": "[PAD]"}
    assert as_released(model) == model


def as_released(model):
    keys = ("name", "definition", "named", "add_special_tokens")
    return t2a.Subwords._from_arguments({key: model._arguments()[key] for key in keys})


@pytest.mark.parametrize(
    ("model", "cls", "sep"),
    [(BERT, "[CLS]", "[SEP]"), (ROBERTA, "<s>", "</s>"), (GPT2, None, None)],
)
def test_cls_and_sep_of_a_model_whose_configuration_names_no_tokens(model, cls, sep):
    named = subwords(model)._named_tokens()
    assert (named.get("cls"), named.get("sep")) == (cls, sep)
    assert "sep" not in as_released(subwords(model))._named_tokens()


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves the files of `server.models`, each of which is a text or the status it fails with."""

    def do_GET(self):
        parts = self.path.partition("?")[0].strip("/").split("/")
        if parts[:2] == ["api", "models"] and parts[2] != "unlisted":
            siblings = [{"rfilename": name} for name in self.server.models[parts[2]]]
            found = json.dumps({"id": parts[2], "sha": COMMIT, "siblings": siblings})
        else:
            found = self.server.models.get(parts[0], {}).get("/".join(parts[3:]), 404)
        status, body = (found, b"") if isinstance(found, int) else (200, found.encode())
        self.send_response(status)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        if code := {401: "GatedRepo", 404: "EntryNotFound"}.get(status):
            self.send_header("X-Error-Code", code)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


PROGRAM = """
import json, sys, text2array_jax as t2a
found = {}
for name in sys.argv[1:]:
    try:
        model = t2a.Subwords(name)
        found[name] = [t2a.Schema(x=t2a.Text(tokenizer=model)).size("x")]
        found[name].append(model._chat_templates)
        t2a.Chat(tokenizer=model)
    except Exception as error:
        found.setdefault(name, []).append(f"{error} {getattr(error, '__notes__', '')}")
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def from_hub(tmp_path_factory):
    """For each model of a small Hub: its size, its chat templates, and the error that ended it."""
    folder = tmp_path_factory.mktemp("hub")
    plain = {"tokenizer.json": (small_model(folder) / "tokenizer.json").read_text()}
    configured = plain | {"tokenizer_config.json": '{"chat_template": "old"}'}
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.models = {
            "whole": configured | TEMPLATES,
            "plain": plain,
            "gated": {"tokenizer.json": 401},
            "broken": configured | {"chat_template.jinja": 400},
            "partial": plain | TEMPLATES | {"additional_chat_templates/tool_use.jinja": 400},
            "unlisted": plain | {"chat_template.jinja": 400},
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(folder),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-c", PROGRAM, *server.models]
        try:
            run = subprocess.run(command, env=environment, capture_output=True, check=True)
        finally:
            server.shutdown()
    return json.loads(run.stdout)


def test_a_model_on_the_hub_has_all_its_templates(from_hub):
    assert from_hub["whole"][:2] == [8, {"default": "usual", "tool_use": "tools"}]
    assert "comes with no chat template" in from_hub["plain"][-1]


def test_a_gated_model_says_how_to_get_in(from_hub):
    [error] = from_hub["gated"]
    assert "log in and accept its licence" in error


@pytest.mark.parametrize(
    ("model", "file"),
    [("broken", "chat_template"), ("partial", "tool_use"), ("unlisted", "chat_template")],
)
def test_a_failed_download_of_a_template_is_an_error_only_for_chats(from_hub, model, file):
    size, error = from_hub[model]
    assert size == 8
    assert f"the download of {'additional_chat_templates/' * (model == 'partial')}{file}" in error
