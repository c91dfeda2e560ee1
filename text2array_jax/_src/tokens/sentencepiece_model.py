"""A model of the ``sentencepiece`` library."""

import base64
import functools
import itertools
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, final

from text2array_jax._src.core.checks import require
from text2array_jax._src.tokens.byte_tokens import from_piece
from text2array_jax._src.tokens.model_files import ModelFiles
from text2array_jax._src.tokens.subword_model import SubwordModel

#: The options of a processor that change its ids.
_OPTIONS = ("add_bos", "add_eos", "enable_sampling", "nbest_size", "alpha")
#: A model file is a protocol buffer that begins with field 1, a length, and field 1 of a piece.
_FILE_START = re.compile(rb"\n.\n", re.DOTALL)
#: ``normalizer_spec { add_dummy_prefix: false }``. In a protocol buffer, what is appended wins.
_NO_LEADING_SPACE = b"\x1a\x02\x18\x00"


def is_sentencepiece(model: Any) -> bool:
    """Whether ``model`` is a processor, or a model file under any name."""
    if not isinstance(model, str | os.PathLike):
        return hasattr(model, "serialized_model_proto")
    path = os.path.expanduser(model)
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        start = file.read(1024)
    return bool(_FILE_START.match(start)) and not start.lstrip().startswith(b"{")


def read_sentencepiece(model: Any, split_special_tokens: bool | None) -> ModelFiles:
    """The definition and the special tokens of a processor or a model file."""
    if split_special_tokens is not None and not split_special_tokens:
        raise ValueError(
            "SentencePiece never takes text for a control token: leave split_special_tokens out, "
            "and add control tokens with the field's bos, eos and sep"
        )
    processor = _from_file(model) if isinstance(model, str | os.PathLike) else model
    if not (proto := processor.serialized_model_proto()):
        raise ValueError("this SentencePieceProcessor has no model: make it with model_file=")
    if processor._reverse:
        raise ValueError("Subwords keeps a text's order: make the processor without reverse=True")
    options = {option: getattr(processor, f"_{option}") for option in _OPTIONS}
    ids = {"pad": processor.pad_id(), "bos": processor.bos_id(), "eos": processor.eos_id()}
    named = {f"{role}_token": processor.id_to_piece(id_) for role, id_ in ids.items() if id_ >= 0}
    return ModelFiles({"proto": base64.b64encode(proto).decode(), "options": options}, named)


def _from_file(path: str | os.PathLike[str]) -> Any:
    library = require("sentencepiece", "sentencepiece")
    try:
        return library.SentencePieceProcessor(model_proto=Path(path).expanduser().read_bytes())
    except (RuntimeError, ValueError) as error:
        raise ValueError(f"{path} is no whole SentencePiece model: copy it again") from error


@final
class SentencePieceModel(SubwordModel):
    """The model whose definition, as :func:`read_sentencepiece` gives it, is the JSON ``text``."""

    def __init__(self, text: str, override: bytes = b"") -> None:
        library, definition = require("sentencepiece", "sentencepiece"), json.loads(text)
        self._text = text
        proto, options = base64.b64decode(definition["proto"]) + override, definition["options"]
        processor = self._processor = library.SentencePieceProcessor(
            model_proto=proto, nbest_size=options["nbest_size"], alpha=options["alpha"]
        )
        ids = {processor.id_to_piece(id_): id_ for id_ in range(processor.get_piece_size())}
        unk = processor.unk_id()
        special = [piece for piece, id_ in ids.items() if id_ == unk or processor.is_control(id_)]
        super().__init__(ids, special, unk)
        self.is_random = bool(options["enable_sampling"])
        before = processor.encode("", add_bos=options["add_bos"])
        after = processor.encode("", add_eos=options["add_eos"])
        self.wrapping = before, after

    @functools.cached_property
    def continuing(self) -> SubwordModel:
        """A model that keeps spaces, as Llama's does, must not put one more before the text."""
        plain, spaced = self.encode([self.probe, f" {self.probe}"], sample=False)
        if plain == spaced:  # it drops the text's leading space, as T5's does, and needs that one
            return self
        return SentencePieceModel(self._text, override=_NO_LEADING_SPACE)

    def encode(self, texts: Sequence[str], sample: bool = True) -> list[list[int]]:
        return list(self._processor.encode(list(texts), enable_sampling=sample and self.is_random))

    def encode_separator(self, text: str) -> list[int]:
        any_special = "|".join(map(re.escape, sorted(self.added, key=len, reverse=True)))
        ids = []
        for part in re.split(f"({any_special})", text):
            ids += [self.added[part]] if part in self.added else self.encode([part], False)[0]
        return ids

    def decode(self, ids: list[int]) -> str:
        parts: list[str] = []
        for is_control, run in itertools.groupby(ids, self._processor.is_control):
            if is_control:  # which the processor would drop
                parts += (self.tokens[id_] for id_ in run)
            else:
                parts.append(self._processor.decode(list(run)))
        return "".join(parts)

    def token_bytes(self, id_: int) -> bytes:
        return from_piece(self.tokens[id_])
