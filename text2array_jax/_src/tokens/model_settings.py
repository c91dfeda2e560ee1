"""Where a model's settings disagree with its ``tokenizer.json``.

transformers lets the settings win, by rules that depend on the class of the tokenizer. Here the
``tokenizer.json`` always gives the ids, so a disagreement is reported instead.
"""

from collections.abc import Iterator, Mapping
from typing import Any

#: The steps of a tokenizer that may put a space before a text.
_SPACING_STEPS = ("ByteLevel", "Metaspace", "Prepend", "PrefixSpace")


def token_text(token: Any) -> Any:
    """The text of a token, which settings give as a string or as a record with flags."""
    return token.get("content") if isinstance(token, dict) else token


def named_tokens(settings: Mapping[str, Any]) -> dict[str, str]:
    """The special tokens that have a role, such as ``{"pad": "[PAD]", "image": "<image>"}``."""
    extra = settings.get("extra_special_tokens")
    entries = {**settings, **extra} if isinstance(extra, dict) else settings
    keys = [key for key in entries if key.endswith("_token")]
    texts = {key.removesuffix("_token"): token_text(entries[key]) for key in keys}
    return {role: text for role, text in texts.items() if text and isinstance(text, str)}


def conflicts(definition: Mapping[str, Any], settings: Mapping[str, Any]) -> list[str]:
    """Words for each of the ``settings`` that the ``definition`` does not follow."""
    found = [
        f"{key} is {settings[key]}"
        for key, followed in _switches(definition).items()
        if isinstance(settings.get(key), bool) and settings[key] != followed
    ]
    added = {token["content"]: token for token in definition.get("added_tokens") or ()}
    by_id = settings.get("added_tokens_decoder") or {}
    listed = ({**token, "id": int(id_)} for id_, token in by_id.items())
    if unlike := [each["content"] for each in listed if _differs(each, added.get(each["content"]))]:
        found.append(f"added_tokens_decoder or added_tokens.json adds or changes {unlike[:5]}")
    if lacking := [token for token in _special_tokens(settings) if token not in added]:
        found.append(f"the special tokens include {lacking[:5]}")
    return found


def _differs(token: Mapping[str, Any], defined: Mapping[str, Any] | None) -> bool:
    return defined is None or any(defined.get(key, value) != value for key, value in token.items())


def _special_tokens(settings: Mapping[str, Any]) -> list[str]:
    """The tokens that have a role, such as ``pad_token``, and the other special ones."""
    tokens = [value for key, value in settings.items() if key.endswith("_token")]
    for key in ("additional_special_tokens", "extra_special_tokens"):
        more = settings.get(key) or ()
        tokens += more.values() if isinstance(more, dict) else more
    texts = (text for text in map(token_text, tokens) if text and isinstance(text, str))
    return list(dict.fromkeys(texts))


def _switches(definition: Mapping[str, Any]) -> dict[str, bool]:
    """The value of each on-or-off setting that would describe the ``definition``."""
    steps = steps_by_type(definition)
    bert = steps.get("BertNormalizer", {})
    switches = {"do_lower_case": "Lowercase" in steps or bool(bert.get("lowercase"))}
    if bert:
        strips = bert.get("strip_accents")
        switches["strip_accents"] = switches["do_lower_case"] if strips is None else strips
        switches["tokenize_chinese_chars"] = bert.get("handle_chinese_chars", True)
    if spacing := [steps[kind] for kind in _SPACING_STEPS if kind in steps]:
        switches["add_prefix_space"] = any(map(_adds_space, spacing))
    elif definition["model"].get("byte_level"):  # tokenizers 1.0 saves no ByteLevel step
        switches["add_prefix_space"] = False
    return switches


def steps_by_type(definition: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """The steps that a text goes through before the model sees it."""
    parts = ("normalizer", "piece_normalizer", "pre_tokenizer")
    return {step["type"]: step for part in parts for step in _steps(definition.get(part))}


def _steps(step: Mapping[str, Any] | None) -> Iterator[Mapping[str, Any]]:
    """A normalizer or pre-tokenizer, and all that are nested in it."""
    if step:
        yield step
        for inner in (*step.get("normalizers", ()), *step.get("pretokenizers", ())):
            yield from _steps(inner)


def _adds_space(step: Mapping[str, Any]) -> bool:
    scheme = step.get("prepend_scheme", step.get("prepend"))
    return scheme != "never" and bool(step.get("add_prefix_space", True))
