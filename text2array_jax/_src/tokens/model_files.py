"""Finding and reading a Hugging Face tokenizer's files: on disk, on the Hub or in an object."""

import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from text2array_jax._src.core.checks import require, warn
from text2array_jax._src.tokens.model_settings import conflicts

_DEFINITION, _CONFIG, _TEMPLATE = "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"
_SPECIAL_TOKENS, _ADDED_TOKENS = "special_tokens_map.json", "added_tokens.json"
_MORE_TEMPLATES = "additional_chat_templates"
_AUTO_TOKENIZER = "pass the AutoTokenizer, as in Subwords(AutoTokenizer.from_pretrained(...))"


class ModelFiles(NamedTuple):
    """What defines a model as JSON, and settings under the keys of ``tokenizer_config.json``."""

    definition: dict[str, Any]
    settings: dict[str, Any]
    #: Why a chat template could not be downloaded. Only a field that needs one raises it.
    template_error: Exception | None = None


def read_hugging_face(model: Any, revision: str | None) -> ModelFiles:
    """What ``model`` stands for. Warns of settings that its ``tokenizer.json`` does not follow."""
    require("tokenizers", "subwords")
    if hasattr(backend := getattr(model, "backend_tokenizer", model), "to_str"):
        return ModelFiles(json.loads(backend.to_str()), _settings_of_object(model))
    if not isinstance(model, str | os.PathLike):
        raise TypeError(
            "Subwords takes a model name, a file, a tokenizers.Tokenizer (before compile()), a "
            "fast transformers tokenizer, a SentencePieceProcessor or a tiktoken.Encoding "
            f"(got {type(model).__name__})"
        )
    source = _HubModel(str(model), revision) if is_hub_name(model) else _LocalModel(model)
    definition, settings = _read_definition(source.definition), _read_settings(source)
    if found := conflicts(definition, settings):
        warn(
            f"the settings of {str(model)!r} differ from its {_DEFINITION}, which gives the ids: "
            f"{'; '.join(found)}. For the ids of transformers, {_AUTO_TOKENIZER}"
        )
    error = source.fetch_templates(has_one=bool(settings.get("chat_template")))
    if templates := _read_templates(source.definition.parent):
        settings["chat_template"] = templates
    return ModelFiles(definition, settings, error)


def is_hub_name(model: Any) -> bool:
    """Whether ``model`` is spelled like a model's name, and no tokenizer on disk has that path."""
    if not isinstance(model, str) or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", model):
        return False
    return not model.endswith(".json") and not Path(model).exists()


class _LocalModel:
    """A ``tokenizer.json`` or its folder."""

    def __init__(self, model: str | os.PathLike[str]) -> None:
        path = Path(model).expanduser()
        self.definition = path / _DEFINITION if path.is_dir() else path
        if not self.definition.is_file():
            raise FileNotFoundError(
                f"no tokenizer at {self.definition}: pass a {_DEFINITION}, a SentencePiece "
                f"model or a model name. For a model without those files, {_AUTO_TOKENIZER}"
            )

    def find(self, name: str) -> Path | None:
        """The model's file ``name``, if it has one."""
        path = self.definition.with_name(name)
        return path if path.is_file() else None

    def fetch_templates(self, has_one: bool) -> Exception | None:
        """The chat templates are in the folder already."""
        return None


class _HubModel:
    """One commit of a model on the Hugging Face Hub."""

    def __init__(self, model: str, revision: str | None) -> None:
        self.model, self.hub = model, require("huggingface_hub", "subwords")
        try:
            self.definition = Path(self.hub.hf_hub_download(model, _DEFINITION, revision=revision))
        except self.hub.errors.GatedRepoError as error:
            raise OSError(
                f"{model!r} is a gated model: log in and accept its licence, with `hf auth login` "
                "and on the model's page of the Hugging Face Hub"
            ) from error
        except Exception as error:
            what = "the name" if revision is None else f"the name and revision={revision!r}"
            raise OSError(
                f"{model!r} is no file, and its {_DEFINITION} could not be downloaded from the "
                f"Hugging Face Hub ({type(error).__name__}): check {what}, or pass a file. For a "
                f"model without a {_DEFINITION}, {_AUTO_TOKENIZER}"
            ) from error
        self.commit = self.definition.parent.name  # the cache has a folder for each

    def find(self, name: str) -> Path | None:
        """The model's file ``name``, if it has one that can be had."""
        try:
            return Path(self.hub.hf_hub_download(self.model, name, revision=self.commit))
        except (self.hub.errors.EntryNotFoundError, OSError) as error:
            if name == _CONFIG and not self._is_known_to_lack(name, error):
                warn(
                    f"{name} of {self.model!r} is not cached and could not be downloaded, so its "
                    "pad, bos and eos tokens are guessed and may be wrong: load the model once "
                    "online, or pass a folder that has the file"
                )
            return None

    def fetch_templates(self, has_one: bool) -> Exception | None:
        """Download the chat templates to the cache, and return the error that kept one away.

        ``has_one`` tells whether the configuration holds a template.
        """
        try:
            files = self.hub.model_info(self.model, revision=self.commit, timeout=10).siblings
            names = [file.rfilename for file in files if _is_template(file.rfilename)]
        except Exception:  # offline, the cache must do
            names = [] if has_one else [_TEMPLATE]
        for name in names:
            try:
                self.hub.hf_hub_download(self.model, name, revision=self.commit)
            except Exception as error:
                if not self._is_known_to_lack(name, error):
                    error.add_note(f"raised by the download of {name} of {self.model!r}")
                    return error
        return None

    def _is_known_to_lack(self, name: str, error: Exception) -> bool:
        """Whether the Hub has said that there is no such file, now or when the cache was filled."""
        responses = (getattr(each, "response", None) for each in (error, error.__cause__))
        if any(getattr(response, "status_code", None) == 404 for response in responses):
            return True
        return self.hub.try_to_load_from_cache(self.model, name, revision=self.commit) is not None


def _settings_of_object(model: Any) -> dict[str, Any]:
    # The flag has one name in transformers, and another in tokenizers.
    split = getattr(model, "split_special_tokens", getattr(model, "encode_special_tokens", False))
    template = getattr(model, "chat_template", None)
    named = getattr(model, "special_tokens_map", {})
    return {**named, "chat_template": template, "split_special_tokens": split}


def _read_definition(path: Path) -> dict[str, Any]:
    try:
        definition: dict[str, Any] = json.loads(path.read_text("utf-8"))
        definition["model"]
    except (ValueError, KeyError, TypeError):
        raise ValueError(
            f"{path} is not a tokenizer: pass a {_DEFINITION} or a SentencePiece model. For "
            f"another format, such as vocab.txt, {_AUTO_TOKENIZER}"
        ) from None
    return definition


def _read_settings(source: _LocalModel | _HubModel) -> dict[str, Any]:
    """The configuration, with what other files add to it or override in transformers."""
    settings = _read_mapping(source.find(_CONFIG))
    if "added_tokens_decoder" not in settings:  # which took the place of these two files
        settings |= _read_mapping(source.find(_SPECIAL_TOKENS))
        added = _read_mapping(source.find(_ADDED_TOKENS))
        settings["added_tokens_decoder"] = {id_: {"content": token} for token, id_ in added.items()}
    return settings


def _is_template(name: str) -> bool:
    return name == _TEMPLATE or bool(re.fullmatch(rf"{_MORE_TEMPLATES}/[^/]+\.jinja", name))


def _read_templates(folder: Path) -> dict[str, str]:
    """The chat templates that have files, by name. They replace those of the configuration."""
    more = {file.stem: file for file in sorted(folder.glob(f"{_MORE_TEMPLATES}/*.jinja"))}
    files = {"default": folder / _TEMPLATE} | more
    return {name: file.read_text("utf-8") for name, file in files.items() if file.is_file()}


def _read_mapping(path: Path | None) -> dict[str, Any]:
    try:
        return {} if path is None else {**json.loads(path.read_text("utf-8"))}
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} holds no JSON object ({error}): mend or remove it") from None
