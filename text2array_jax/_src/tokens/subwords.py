"""Subwords: a pretrained tokenizer, from its files, its name or an object."""

import copy
import functools
import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, final

from text2array_jax._src.core.checks import check_bools
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.core.samples import Array, Where
from text2array_jax._src.tokens.base import Encoder, IdTokenizer
from text2array_jax._src.tokens.control import ControlTokenizer
from text2array_jax._src.tokens.counting import VocabOptions
from text2array_jax._src.tokens.hugging_face_model import load_model
from text2array_jax._src.tokens.model_files import ModelFiles, is_hub_name, read_hugging_face
from text2array_jax._src.tokens.model_settings import named_tokens, token_text
from text2array_jax._src.tokens.pair_template import PairTemplate, find_pair_template
from text2array_jax._src.tokens.sentencepiece_model import (
    SentencePieceModel,
    is_sentencepiece,
    read_sentencepiece,
)
from text2array_jax._src.tokens.subword_model import SubwordModel, ragged_ids, refuse_surrogates
from text2array_jax._src.tokens.subword_spelling import spelling_of
from text2array_jax._src.tokens.tiktoken_model import TiktokenModel, is_tiktoken, read_tiktoken

#: What models call their special tokens, for a tokenizer that comes with no configuration.
_USUAL_SPECIALS = {
    "pad": ("[PAD]", "<pad>", "<|pad|>", "<|padding|>"),
    "unk": ("[UNK]", "<unk>"),
    "bos": ("[CLS]", "[BOS]", "<s>", "<bos>", "<|begin_of_text|>", "<|endoftext|>"),
    "eos": ("[SEP]", "[EOS]", "</s>", "<eos>", "<|end_of_text|>", "<|endoftext|>"),
    "mask": ("[MASK]", "<mask>"),
}
_HUGGING_FACE = "tokenizers"
#: What loads a saved definition, for each library. Users' files hold these keys.
_LOADERS: dict[str, Callable[[str], SubwordModel]] = {
    _HUGGING_FACE: load_model,
    "sentencepiece": functools.lru_cache(8)(SentencePieceModel),
    "tiktoken": functools.lru_cache(8)(TiktokenModel),
}


@final
class Subwords(IdTokenizer):
    """A pretrained tokenizer, which brings its own ids and needs no fit.

    A string gets the ids that the tokenizer gives it. A list of words becomes one flat
    sequence, as if they were joined by spaces, and :meth:`Arrays.word_starts` ties it back to
    them; a word that yields no subword gets the unknown id. The tokenizer's own truncation and
    padding are not used. One that samples, as BPE with dropout does, samples each text and each
    word anew. It is saved with the Schema.

    Args:
        model: A model name on the Hugging Face Hub, a ``tokenizer.json`` or its folder, or a
            tokenizer of ``tokenizers`` or ``transformers``, with the extra ``subwords``. Or a
            SentencePiece model file or processor, or a ``tiktoken.Encoding``, with the extra
            ``sentencepiece`` or ``tiktoken``. :class:`Pair` and :class:`Chat` take only the first
            kind.
        add_special_tokens: Wrap each sequence as the model does, as in ``[CLS] ... [SEP]``.
            SentencePiece adds only what a processor's ``add_bos`` and ``add_eos`` ask for, and
            tiktoken adds nothing.
        split_special_tokens: Encode a control token that is typed in a text, such as ``</s>``,
            as ordinary characters. The model's wrapping and a field's ``bos``, ``eos`` and
            ``sep`` stay control tokens. By default as a Hugging Face tokenizer is set, which is
            mostly False, and True for tiktoken. For SentencePiece it is always True.
        revision: The branch, tag or commit of a model on the Hub.

    Notes:
        - ``Text(tokenizer=...)`` also takes a tokenizer object directly, but a name or a path needs
          this class. For a gated model, log in with ``hf auth login``, and accept the licence on
          the model's page.
        - In a model with no unknown token, a word that yields no subword gets a space. Truncation
          keeps whole words, unless one word alone is too long.
        - A model with no pad token, such as GPT-2, pads with its ``eos``. ``decode`` takes an
          ``eos`` at the start of a row for padding only if the field has ``side="left"``.
        - BPE with dropout needs ``tokenizers<1``.
        - With ``split_special_tokens``, a control token in the ``template`` of a :class:`Text`
          becomes text too. The option also holds for T5, where the flag of transformers still gives
          the id of ``</s>``. A :class:`Chat` always keeps its messages text.

    Example:
        >>> bert = t2a.Subwords("google-bert/bert-base-cased")
        >>> schema = t2a.Schema(text=t2a.Text(tokenizer=bert))
        >>> ids = schema([{"text": "Unpadded"}])["text"][0]
        >>> schema.decode("text", ids, skip_specials=False)
        ['[CLS]', 'Un', '##pad', '##ded', '[SEP]']
    """

    _splits_words = True
    # These are not saved: a Chat keeps the template that it uses.
    _templates: Mapping[str, str] = {}
    _template_error: Exception | None = None

    def __init__(
        self,
        model: Any,
        *,
        add_special_tokens: bool = True,
        split_special_tokens: bool | None = None,
        revision: str | None = None,
    ) -> None:
        check_bools(
            add_special_tokens=add_special_tokens, split_special_tokens=split_special_tokens
        )
        if revision is not None and not is_hub_name(model):
            raise ValueError(
                f"revision={revision!r} is for a model on the Hugging Face Hub, not a file, a "
                f"folder or an object (got {model!r:.60}): leave it out"
            )
        library, files = _read(model, revision, split_special_tokens)
        definition, settings, self._template_error = files
        named = {role: token_text(settings.get(f"{role}_token")) for role in _USUAL_SPECIALS}
        named["pad"] = named["pad"] or (definition.get("padding") or {}).get("pad_token")
        # What pickles and saved Schemas hold, under these keys.
        self._state: dict[str, Any] = {
            "name": model if isinstance(model, str) else type(model).__name__,
            "definition": json.dumps(definition | {"padding": None, "truncation": None}),
            "named": named,
            "add_special_tokens": bool(add_special_tokens),
            # Only chat templates read these. Older files lack the key.
            "other_named": {r: t for r, t in named_tokens(settings).items() if r not in named},
        }
        if split_special_tokens is None:
            split_special_tokens = settings.get("split_special_tokens")
        # The oldest Schemas have neither key. Other libraries split special tokens by themselves.
        if library != _HUGGING_FACE:
            self._state["library"] = library
        elif split_special_tokens:
            self._state["split_special_tokens"] = True
        self._templates = _by_name(settings.get("chat_template"))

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
        ignored = {"other_named": None}  # so that a model equals itself from an older file
        return isinstance(other, Subwords) and self._state | ignored == other._state | ignored

    def __hash__(self) -> int:
        return hash(self._state["definition"])

    def _check(self, options: VocabOptions) -> None:
        if options.unk != "<unk>":
            raise ValueError("Subwords use the model's own unknown token: leave unk out")

    def _encoder(self, name: str, options: VocabOptions, sep: str | None) -> Encoder:
        return _SubwordEncoder(name, self, options.roles(), sep)

    @property
    def _library(self) -> str:
        return str(self._state.get("library", _HUGGING_FACE))

    def _control_tokenizer(self) -> ControlTokenizer:
        """The model for text in which only some control tokens are meant as such."""
        return _load_control_tokenizer(self._state["definition"])

    def _pair_template(self) -> PairTemplate | None:
        """How the model joins two texts; None if it does not put them one after the other."""
        model = load_model(self._state["definition"])
        return find_pair_template(model, self._state["add_special_tokens"])

    @property
    def _chat_templates(self) -> Mapping[str, str]:
        """The model's chat templates by name, of which ``"default"`` is the usual one."""
        if self._template_error:
            raise self._template_error
        return self._templates

    def _named_tokens(self) -> dict[str, str]:
        """The special tokens by role: those that the configuration names, or else usual ones."""
        named = {role: token for role, token in self._state["named"].items() if token}
        others: dict[str, str] = self._state.get("other_named", {})
        if "eos" in named:
            return named | others
        encoder = _SubwordEncoder("", self, {}, None)
        usual = {role: encoder.model.tokens[id_] for role, id_ in encoder.special_ids.items()}
        if "other_named" in self._state and all(encoder.model.wrapping):  # as in BERT and its kin
            usual |= {"cls": usual["bos"], "sep": usual["eos"]}
        return usual | others


def _read(model: Any, revision: str | None, split_specials: bool | None) -> tuple[str, ModelFiles]:
    """The library of ``model``, and what defines the model."""
    if is_tiktoken(model):
        return "tiktoken", read_tiktoken(model, split_specials)
    if is_sentencepiece(model):
        return "sentencepiece", read_sentencepiece(model, split_specials)
    return _HUGGING_FACE, read_hugging_face(model, revision)


def wrap_tokenizer_objects(option: Any) -> Any:
    """A ``tokenizer`` option with Subwords in place of a library's object, and tuples for lists."""
    if isinstance(option, list | tuple):
        return tuple(map(wrap_tokenizer_objects, option))
    if callable(option):  # a subclass with a __call__ of its own is a user's splitter
        module = getattr(type(option).__call__, "__module__", "")
        is_object = module.startswith("transformers.tokenization")
    elif isinstance(option, str | os.PathLike):
        is_object = False
    else:
        is_object = hasattr(option, "to_str") or is_sentencepiece(option) or is_tiktoken(option)
    return Subwords(option) if is_object else option


def as_subwords(model: Any) -> Subwords:
    """``model`` as Subwords, for a field that needs its pair template or its chat template."""
    is_splitter_name = isinstance(model, str) and model in ("words", "whitespace", "chars", "bytes")
    if not is_splitter_name and not isinstance(model, IdTokenizer | tuple | list):
        model = Subwords(model)
    if not isinstance(model, Subwords) or model._library != _HUGGING_FACE:
        raise TypeError(
            f"this field needs a pretrained model's template, and {model!r:.60} has none: pass "
            "Subwords or a model's name for a Hugging Face tokenizer, or join the texts with "
            "Text(prompt=..., sep=...)"
        )
    return model


@final
class _SubwordEncoder(Encoder):
    def __init__(self, name: str, subwords: Subwords, roles: dict[str, str], sep: str | None):
        self.name, self.model = name, _LOADERS[subwords._library](subwords._state["definition"])
        model, (before, after) = self.model, self.model.wrapping
        self.tokens, self.size = model.tokens, len(model.tokens)
        self.wrapping = model.wrapping if subwords._state["add_special_tokens"] else ((), ())
        self.separator = model.continuing.encode_separator(sep or "")
        # Not the flag of tokenizers, under which a Unigram model such as T5 still finds "</s>".
        splits_specials = subwords._state.get("split_special_tokens")
        self.text_model = subwords._control_tokenizer().model if splits_specials else model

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
        if firsts is None:
            return self.text_model.encode_rows(tokens)
        return ragged_ids(self.text_model.encode_words(tokens, firsts))

    def continuing(self) -> Encoder:
        encoder = copy.copy(self)
        encoder.text_model = self.text_model.continuing
        return encoder

    def locate(self, tokens: list[str], ids: Ragged) -> Array:
        return spelling_of(self.text_model).locate(tokens, ids)

    def decode(self, ids: list[int]) -> str:
        return self.model.decode(ids)


def _by_name(templates: Any) -> dict[str, str]:
    """Chat templates, of which a model has none, one, a dict or a list of named records."""
    if isinstance(templates, list):
        return {record["name"]: record["template"] for record in templates}
    return {"default": templates} if isinstance(templates, str) else dict(templates or {})


_load_control_tokenizer = functools.lru_cache(8)(ControlTokenizer)
