"""Encoding text in which some control tokens are meant as such, and others were only typed.

A tokenizer takes ``<|im_end|>`` for a control token wherever it stands. Here users' strings are
*escaped* before a template joins them. The control tokens that are still whole afterwards are
the template's. Those get a prefix, and go to a copy of the tokenizer that knows its control
tokens under that prefix alone, so the text is still encoded in one piece.
"""

import bisect
import functools
import itertools
import json
import re
import secrets
from collections.abc import Collection, Sequence
from typing import Any, final

import numpy as np

from text2array_jax._src.core.ragged import Ragged, offsets_of
from text2array_jax._src.core.samples import Array, Where
from text2array_jax._src.tokens.hugging_face_model import load_model


def new_marker() -> str:
    """A string that no text holds. It is digits, which escaping and changes of case leave alone."""
    return str(10**30 + secrets.randbelow(10**30))


# Neither reaches the ids, so those are the same in every process.
_ESCAPE, _PREFIX = new_marker(), new_marker()


@final
class ControlTokenizer:
    """The tokenizer with this JSON ``definition``. Its special tokens are the control tokens."""

    def __init__(self, definition: str) -> None:
        self._definition, parsed = definition, json.loads(definition)
        added = parsed.get("added_tokens") or []
        #: The added tokens that are not special, such as ``<think>``.
        self.other_added = [token["content"] for token in added if not token["special"]]
        #: Has the same ids, but reads every control token without the prefix as ordinary text.
        self.model = model = load_model(_with_prefixed_controls(parsed))
        controls = [token.removeprefix(_PREFIX) for token in model.added]
        any_control = "|".join(map(re.escape, sorted(controls, key=len, reverse=True))) or "(?!)"
        #: Finds the control tokens that are not escaped.
        self.pattern = re.compile(f"(?:{any_control})(?!{_ESCAPE})")
        self._first_character = re.compile(f"(?={any_control}).", re.DOTALL)
        self._prefixed = re.compile(f"{_PREFIX}(?:{any_control})")
        self._beginnings = tuple({token[:n] for token in controls for n in range(1, len(token))})
        self._widths = np.array([len(token) for token in model.tokens])
        # Ordinary text can give the unknown id too, so that one is no landmark.
        self._is_landmark = np.zeros(len(model.tokens), bool)
        self._is_landmark[list(set(model.added.values()) - {model.unk})] = True

    def with_controls(self, tokens: Collection[str]) -> "ControlTokenizer":
        """This tokenizer, with some of its other added tokens as control tokens too."""
        ids = self.model.ids
        # A token that depends on the text around it cannot be found behind the prefix.
        found = {token for token in tokens if ids[token] in self.model.encode([f"a{token}a"])[0]}
        return _with_special(self._definition, frozenset(found)) if found else self

    def escape(self, text: str) -> str:
        """``text``, such that the control tokens in it will be encoded as ordinary characters."""
        if not self.pattern.search(text):
            return text
        return self._first_character.sub(rf"\g<0>{_ESCAPE}", text)

    def escape_end(self, text: str) -> str:
        """``text``, such that no text that follows can complete a control token with its end."""
        body = text.rstrip()
        return body + _ESCAPE + text[len(body) :] if body.endswith(self._beginnings) else text

    def encode(
        self, samples: Sequence[Sequence[str]], name: str, where: Where
    ) -> tuple[Ragged, Ragged]:
        """The ids of each sample's joined pieces, and which ids overlap a piece at an odd index."""
        samples = [list(map(self._for_model, pieces)) for pieces in samples]
        texts = list(map("".join, samples))
        ids = self.model.encode_rows(texts)
        mask = Ragged(np.zeros(len(ids.values), bool), ids.offsets)
        for at, (first, last) in enumerate(itertools.pairwise(ids.offsets[0])):
            row, landmarks = ids.values[first:last], self._landmarks(texts[at])
            if len(landmarks) != self._is_landmark[row].sum():
                raise ValueError(
                    f"field '{name}' of {where(at)} has a control token that the tokenizer does "
                    'not find where the template puts it: set "normalized" and "single_word" to '
                    "false for the special tokens in its tokenizer.json"
                )
            cuts = list(itertools.accumulate(map(len, samples[at][:-1])))
            mask.values[first:last] = self._between_cuts(texts[at], row, landmarks, cuts)
        return ids, mask

    def _for_model(self, text: str) -> str:
        return self.pattern.sub(rf"{_PREFIX}\g<0>", text).replace(_ESCAPE, "")

    def _landmarks(self, text: str) -> list[int]:
        """Where the control tokens in ``text`` start."""
        found = self._prefixed.finditer(text)
        return [token.start() for token in found if self._is_landmark[self.model.added[token[0]]]]

    def _between_cuts(self, text: str, ids: Array, landmarks: list[int], cuts: list[int]) -> Array:
        """Which ``ids`` overlap the ``text`` from the first cut to the second, and so on in pairs.

        tokenizers 1.0 gives no offsets. So positions are measured in the characters of tokens as
        the vocabulary spells them, and a cut is measured by encoding the text before it. That
        need only go back to the last control token, since no token reaches across one.
        """
        edges = offsets_of(self._widths[ids])
        text_starts, id_starts = [0, *landmarks], [0, *np.flatnonzero(self._is_landmark[ids])]
        nearest = [bisect.bisect_right(text_starts, cut) - 1 for cut in cuts]
        before = [text[text_starts[k] : cut] for k, cut in zip(nearest, cuts, strict=True)]
        measured = [
            edges[id_starts[k]] + self._widths[part].sum()
            for k, part in zip(nearest, self.model.encode(before), strict=True)
        ]
        firsts = np.searchsorted(edges[1:], measured[::2], "right")
        ends = np.searchsorted(edges[:-1], measured[1::2])
        mask = np.zeros(len(ids), bool)
        for first, end in zip(firsts, ends, strict=True):
            mask[first:end] = True
        return mask


@functools.lru_cache(8)
def _with_special(definition: str, tokens: frozenset[str]) -> ControlTokenizer:
    parsed = json.loads(definition)
    for token in parsed["added_tokens"]:
        token["special"] |= token["content"] in tokens
    return ControlTokenizer(json.dumps(parsed))


def _with_prefixed_controls(definition: dict[str, Any]) -> str:
    """The JSON of a tokenizer with the same ids, whose control tokens begin with the prefix."""
    added, model = definition.get("added_tokens") or [], definition["model"]
    controls = {token["content"] for token in added if token["special"]}

    def renamed(token: str) -> str:
        return _PREFIX + token if token in controls else token

    def touches_control(merge: str | list[str]) -> bool:
        parts = merge.split(" ") if isinstance(merge, str) else merge
        return not controls.isdisjoint([*parts, "".join(parts)])

    for token in added:
        token["content"] = renamed(token["content"])
    if isinstance(model["vocab"], dict):
        model["vocab"] = {renamed(token): id_ for token, id_ in model["vocab"].items()}
    else:
        model["vocab"] = [[renamed(token), score] for token, score in model["vocab"]]
    if "unk_token" in model:
        model["unk_token"] = renamed(model["unk_token"])
    if "merges" in model:
        model["merges"] = list(itertools.filterfalse(touches_control, model["merges"]))
    return json.dumps(definition | {"post_processor": None})
