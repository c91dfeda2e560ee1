"""From a tag for each token to spans."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

_TAG = re.compile(r"([BIESLU])(?:-(.*))?", re.DOTALL)


def find_spans(tags: Iterable[str | None], offsets: Any = None) -> list[tuple[int, int, str]]:
    """The ``(start, end, label)`` of each span that the ``tags`` of one text mark.

    The tags may be BIO, IOB1, BIOES or BILOU. As in ``conlleval``, an ``I-`` that continues no
    span of its label begins one. None, which ``decode`` gives for a masked tag, counts as ``O``.

    Args:
        tags: One string for each token.
        offsets: The start and end of each token, as from :class:`Offsets`. Spans then count
            characters, and not tokens. Tokens that have no characters, as special ones, are left
            out of them. Either way, ``end`` is exclusive.

    Example:
        >>> tags = ["O", "B-LOC", "I-LOC"]
        >>> t2a.find_spans(tags), t2a.find_spans(tags, [[0, 2], [3, 6], [7, 11]])
        ([(1, 3, 'LOC')], [(3, 11, 'LOC')])
    """
    if isinstance(tags, str):
        raise TypeError(f"find_spans needs a list of tags (got {tags!r:.40}): split them first")
    tags = list(tags)
    spans: list[tuple[int, int, str]] = []
    open_label = None
    for at, tag in enumerate(tags):
        prefix, label = _parts(tag, at)
        if prefix in "IEL" and label == open_label:
            spans[-1] = spans[-1][0], at + 1, label
        elif prefix != "O":
            spans.append((at, at + 1, label))
        open_label = label if prefix in "BI" else None
    return spans if offsets is None else _in_characters(spans, np.asarray(offsets), len(tags))


def _parts(tag: Any, at: int) -> tuple[str, str]:
    """The prefix and the label."""
    if not isinstance(tag, str | None):
        raise TypeError(
            f"find_spans needs the tags of one text as strings (got {tag!r:.40}): turn ids into "
            "those with schema.decode, and call it for each text"
        )
    if tag in (None, "O"):
        return "O", ""
    if not (match := _TAG.fullmatch(str(tag))):
        raise ValueError(f"tag {at} is {tag!r:.40}, but must be O, or begin as B-PER or I-PER does")
    return match[1], match[2] or ""


def _in_characters(
    spans: list[tuple[int, int, str]], offsets: Any, tokens: int
) -> list[tuple[int, int, str]]:
    if offsets.shape != (tokens, 2) and (tokens or offsets.size):
        raise ValueError(
            f"{tokens} tags need offsets of the shape ({tokens}, 2), not {offsets.shape}: collect "
            "both with the same like="
        )
    pairs, found = offsets.tolist(), []
    for first, after, label in spans:
        if filled := [(start, end) for start, end in pairs[first:after] if start < end]:
            found.append((filled[0][0], filled[-1][1], label))
    return found
