"""Subwords: a pretrained Hugging Face tokenizer, from its files, its name or an object."""

import contextlib
import functools
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, final

import numpy as np

from text2array_jax._src.core.checks import require
from text2array_jax._src.core.nested import joined, offsets_for
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Where
from text2array_jax._src.tokens.base import Encoder, IdTokenizer
from text2array_jax._src.tokens.control import ControlTokenizer
from text2array_jax._src.tokens.counting import VocabOptions
from text2array_jax._src.tokens.subword_model import load_model, refuse_surrogates

#: What models call their special tokens, for a tokenizer that comes with no configuration.
_USUAL_SPECIALS = {
    "pad": ("[PAD]", "<pad>", "<|pad|>", "<|padding|>"),
    "unk": ("[UNK]", "<unk>"),
    "bos": ("[CLS]", "[BOS]", "<s>", "<bos>", "<|begin_of_text|>", "<|endoftext|>"),
    "eos": ("[SEP]", "[EOS]", "</s>", "<eos>", "<|end_of_text|>", "<|endoftext|>"),
    "mask": ("[MASK]", "<mask>"),
}
_CONFIG_FILE, _TEMPLATE_FILE = "tokenizer_config.json", "chat_template.jinja"


@final
class Subwords(IdTokenizer):
    """A pretrained Hugging Face tokenizer, which brings its own ids and needs no fit.

    A string gets the ids that the tokenizer gives it. A list of words becomes one flat
    sequence, as if they were joined by spaces, and :meth:`Arrays.word_starts` ties it back to
    them; a word that yields no subword gets the unknown id. The tokenizer's own truncation and
    padding are not used. It is saved with the Schema. Needs the extra ``subwords``.

    Args:
        model: A model name on the Hugging Face Hub, a ``tokenizer.json`` or its folder, or a
            tokenizer of ``tokenizers`` or ``transformers``.
        add_special_tokens: Wrap each sequence as the model does, as in ``[CLS] ... [SEP]``.

    Example:
        >>> bert = t2a.Subwords("google-bert/bert-base-cased")
        >>> schema = t2a.Schema(text=t2a.Text(tokenizer=bert))
        >>> ids = schema([{"text": "Unpadded"}])["text"][0]
        >>> schema.decode("text", ids, skip_specials=False)
        ['[CLS]', 'Un', '##pad', '##ded', '[SEP]']
    """

    _splits_words = True
    #: The model's chat templates by name. They are not saved: a Chat keeps the one that it uses.
    _chat_templates: Mapping[str, str] = {}

    def __init__(self, model: Any, *, add_special_tokens: bool = True) -> None:
        text, config = _definition(model)
        try:
            definition = json.loads(text)
            definition["model"]
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{model} is not a tokenizer: pass a tokenizer.json file") from None
        named = {role: config.get(f"{role}_token") for role in _USUAL_SPECIALS}
        named["pad"] = named["pad"] or (definition.get("padding") or {}).get("pad_token")
        # What pickles and saved Schemas hold, under these keys.
        self._state: dict[str, Any] = {
            "name": os.fspath(model) if isinstance(model, str) else type(model).__name__,
            "definition": json.dumps(definition | {"padding": None, "truncation": None}),
            "named": {r: t["content"] if isinstance(t, dict) else t for r, t in named.items()},
            "add_special_tokens": bool(add_special_tokens),
        }
        self._chat_templates = _by_name(config.get("chat_template"))

    def _arguments(self) -> dict[str, Any]:
        return self._state

    @classmethod
    def _from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        subwords = cls.__new__(cls)
        subwords._state = dict(arguments)
        return subwords

    __getstate__ = _arguments

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._state = state

    def __repr__(self) -> str:
        return f"Subwords({self._state['name']!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Subwords) and self._state == other._state

    def __hash__(self) -> int:
        return hash(self._state["definition"])

    def _check(self, options: VocabOptions) -> None:
        if options.unk != "<unk>":
            raise ValueError("Subwords use the model's own unknown token: leave unk out")

    def _encoder(self, name: str, options: VocabOptions, sep: str | None) -> Encoder:
        return _SubwordEncoder(name, self, options.roles(), sep)

    def _control_tokenizer(self) -> ControlTokenizer:
        """The model for text in which only some control tokens are meant as such."""
        return _load_control_tokenizer(self._state["definition"])

    def _named_tokens(self) -> dict[str, str]:
        """The special tokens by role: those that the configuration names, or else usual ones."""
        named = {role: token for role, token in self._state["named"].items() if token}
        if "eos" in named:
            return named
        encoder = _SubwordEncoder("", self, {}, None)
        return {role: encoder.model.tokens[id_] for role, id_ in encoder.special_ids.items()}


def as_subwords(model: Any) -> Subwords:
    """``model`` if it is Subwords already, and otherwise its Subwords."""
    return model if isinstance(model, Subwords) else Subwords(model)


@final
class _SubwordEncoder(Encoder):
    def __init__(self, name: str, subwords: Subwords, roles: dict[str, str], sep: str | None):
        self.name, self.model = name, load_model(subwords._state["definition"])
        model, (before, after) = self.model, self.model.wrapping
        self.tokens, self.size = model.tokens, len(model.tokens)
        self.wrapping = model.wrapping if subwords._state["add_special_tokens"] else ((), ())
        self.separator = model.encode([sep or ""])[0]

        probed = {"unk": [model.unk], "bos": before[:1], "eos": after[-1:]}
        ids = {}
        for role, usual in _USUAL_SPECIALS.items():
            named = model.ids.get(subwords._state["named"][role])
            found = [*probed.get(role, ()), named, *map(model.added.get, usual)]
            ids[role] = next((id_ for id_ in found if id_ is not None), None)
        ids["pad"] = ids["eos"] if ids["pad"] is None else ids["pad"]
        for role, token in roles.items():
            if (role, token) in (("pad", "<pad>"), ("unk", "<unk>")):  # a Text's defaults
                continue
            if token not in model.ids:
                raise ValueError(
                    f"field '{name}' has {role}={token!r}, which {subwords!r} lacks: leave it "
                    f"out, or choose from the model's own, {list(model.added)[:8]}"
                )
            ids[role] = model.ids[token]
        self.special_ids = {role: id_ for role, id_ in ids.items() if id_ is not None}
        self.control_ids = list(set(model.added.values()) - set(ids.values()))

    def encode(self, tokens: list[str], where: Where, firsts: Sequence[int] | None) -> Ragged:
        refuse_surrogates(tokens, self.name, where)
        model = self.model
        lists = model.encode(tokens) if firsts is None else model.encode_words(tokens, firsts)
        return Ragged(np.array(joined(lists), np.int32), (offsets_for(lists),))

    def decode(self, ids: list[int]) -> str:
        return str(self.model.tokenizer.decode(ids, skip_special_tokens=False))


def _definition(model: Any) -> tuple[str, dict[str, Any]]:
    """The JSON of a tokenizer, and the configuration with its special tokens and chat template."""
    require("tokenizers", "subwords")
    if hasattr(backend := getattr(model, "backend_tokenizer", model), "to_str"):
        template = {"chat_template": getattr(model, "chat_template", None)}
        return backend.to_str(), dict(getattr(model, "special_tokens_map", {})) | template
    if not isinstance(model, str | os.PathLike):
        raise TypeError(
            "Subwords takes a model name, a file, a tokenizers.Tokenizer (before compile()) or a "
            f"fast transformers tokenizer (got {type(model).__name__})"
        )
    path = Path(model).expanduser()
    path = path / "tokenizer.json" if path.is_dir() else path
    beside = {name: path.with_name(name) for name in (_CONFIG_FILE, _TEMPLATE_FILE)}
    if not path.is_file():
        is_hub_name = isinstance(model, str) and re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", model)
        if not is_hub_name or path.suffix == ".json":
            raise FileNotFoundError(
                f"no tokenizer at {path}: pass a tokenizer.json or a model name"
            )
        hub = require("huggingface_hub", "subwords")
        try:
            path = Path(hub.hf_hub_download(model, "tokenizer.json"))
        except Exception as error:
            raise OSError(
                f"{model!r} is no file, and its tokenizer.json could not be downloaded from the "
                f"Hugging Face Hub ({type(error).__name__}): check the name, or pass a file"
            ) from error
        for name in beside:
            with contextlib.suppress(hub.errors.EntryNotFoundError, OSError):
                beside[name] = Path(hub.hf_hub_download(model, name))
    texts = {name: file.read_text("utf-8") for name, file in beside.items() if file.is_file()}
    settings = json.loads(texts.get(_CONFIG_FILE, "{}"))
    if _TEMPLATE_FILE in texts:
        settings["chat_template"] = texts[_TEMPLATE_FILE]
    return path.read_text("utf-8"), settings


def _by_name(templates: Any) -> dict[str, str]:
    """Chat templates, of which a model has none, one, a dict or a list of named records."""
    if isinstance(templates, list):
        return {record["name"]: record["template"] for record in templates}
    return {"default": templates} if isinstance(templates, str) else dict(templates or {})


_load_control_tokenizer = functools.lru_cache(8)(ControlTokenizer)
