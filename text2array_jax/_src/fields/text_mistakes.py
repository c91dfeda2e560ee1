"""Likely mistakes in the texts of a field: noticing them in a chunk, and warning once."""

from collections.abc import Mapping, Sequence

import numpy as np

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.chunks import Chunk
from text2array_jax._src.core.ragged import Ragged, row_of
from text2array_jax._src.core.samples import Array
from text2array_jax._src.fields.stages import Remarks
from text2array_jax._src.tokens.strings import Strings


def spaced_words(words: Strings, offsets: Sequence[Array], chunk: Chunk) -> Remarks:
    """Remarks on how many ``words`` there are, and how many of them look like whole texts."""
    distinct, codes = words
    remarks: Remarks = {"words": (len(codes), [])}
    spaced = np.flatnonzero(np.array([" " in word.strip() for word in distinct], bool)[codes])
    if len(spaced):
        case = chunk.place(row_of(offsets, spaced[0])), distinct[codes[spaced[0]]]
        remarks["spaced"] = len(spaced), [case]
    return remarks


def split_specials(
    specials: Mapping[str, list[str]], words: Strings, offsets: Sequence[Array], chunk: Chunk
) -> Remarks:
    """A remark on the ``specials`` whose parts follow one another in ``words``."""
    distinct, codes = words
    present = set[str]().union(*specials.values()).intersection(distinct)
    firsts = {}
    for token, parts in specials.items():
        if present.issuperset(parts):
            starts = np.flatnonzero(codes[: 1 - len(parts)] == distinct.index(parts[0]))
            for step, part in enumerate(parts[1:], 1):
                starts = starts[codes[starts + step] == distinct.index(part)]
            if len(starts):
                firsts[token] = starts[0]
    if not firsts:
        return {}
    place = chunk.place(row_of(offsets, min(firsts.values())))
    return {"split": (len(firsts), [(place, " ".join(firsts))])}


def doubled_specials(
    ids: Ragged, before: Sequence[int], after: Sequence[int], chunk: Chunk
) -> Remarks:
    """A remark on the sequences that already begin or end with the id that will be put there."""
    *outer, inner = ids.offsets
    filled = np.flatnonzero(np.diff(inner))
    first, last = ids.values[inner[filled]], ids.values[inner[filled + 1] - 1]
    doubled = filled[(first == [*before, -1][0]) | (last == [-1, *after][-1])]
    cases = [(chunk.place(row_of(outer, at)), "") for at in doubled[:1]]
    return {"doubled": (len(doubled), cases)} if cases else {}


def warn_of_mistakes(name: str, remarks: Remarks) -> None:
    """Warn of what the remarks on all samples of the field ``name`` show."""
    if "doubled" in remarks:
        count, [(place, _), *_] = remarks["doubled"]
        warn(
            f"field '{name}' adds special tokens that {count:,} texts begin or end with "
            f"already, first {place}: remove them there, or set add_special_tokens=False on "
            "Subwords, or split_special_tokens=True if they are just text"
        )
    if "split" in remarks:
        places, found = zip(*remarks["split"][1], strict=True)
        tokens = sorted(set(" ".join(found).split()))
        warn(
            f"field '{name}' splits special tokens at their punctuation, first in {places[0]}: "
            f"keep them whole with tokenizer=Words(keep={tokens})"
        )
    if "spaced" in remarks and 2 * remarks["spaced"][0] > remarks["words"][0]:
        _, [(place, example), *_] = remarks["spaced"]
        warn(
            f"field '{name}' joins each list into one sequence, but most of its strings "
            f"hold spaces, as {example!r:.40} in {place} does: set presplit=False if they are "
            "several texts, or presplit=True if they are words"
        )
