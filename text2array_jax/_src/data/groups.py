"""Fields that have one length in every sample, and so are padded, cut and packed in step."""

from collections.abc import Mapping
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.core.checks import whole
from text2array_jax._src.core.ragged import Column, offsets_of, run_sum
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.columns import Spans
from text2array_jax._src.data.dataset import Dataset
from text2array_jax._src.data.traits import COUNTS, Traits
from text2array_jax._src.plans.packing import Pieces


def as_dataset(data: Any) -> Dataset:
    """``data``, turned into a Dataset unless it is one."""
    return data if isinstance(data, Dataset) else Dataset.from_samples(data)


def equal_lengths(data: Dataset) -> list[tuple[list[str], Array]]:
    """The sequence fields, with their word starts, in groups; and the lengths of each group."""
    starts = [own.starts for own in data._traits.values() if own.starts]
    groups: list[tuple[list[str], Array]] = []
    for name in (*data.fields, *starts):
        if data._columns[name].blank().depth:
            lengths = data._columns[name].lengths()
            match = next((names for names, own in groups if np.array_equal(own, lengths)), None)
            if match is None:
                groups.append(([name], lengths))
            else:
                match.append(name)
    return groups


@final
@attrs.frozen(eq=False)
class Groups:
    """The groups of a Dataset that is to be cut. Those with a limit come first."""

    data: Dataset
    names: list[list[str]]
    #: ``[samples, groups]``
    sizes: Array
    limits: list[int]

    @classmethod
    def of(cls, data: Dataset, length: int | Mapping[str, int | None], verb: str) -> "Groups":
        """Give every group the limit ``length``, or the limit of the field that it names."""
        if any(own.segments for own in data._traits.values()):
            raise ValueError(f"{verb} cannot take packed rows: give it the Dataset before packing")
        found = equal_lengths(data)
        if not isinstance(length, Mapping):
            length = {name: length for names, _ in found for name in names if name in data.fields}
        if not any(length.values()):
            raise ValueError(f"{verb} needs a field of sequences (got the fields {data.fields})")
        limited: list[tuple[list[str], Array]] = []
        limits, free = [], []
        for name in length:
            data._sequence(name)
        for names, sizes in found:
            if apart := [name for name in names if length.get(name, 0) is None]:
                free.append((apart, sizes))
                names = [name for name in names if name not in apart]
            own = {name: whole("length", length[name]) for name in names if name in length}
            for limit in dict.fromkeys(own.values()):
                default = next(iter(own.values()))
                limited.append(([n for n in names if own.get(n, default) == limit], sizes))
                limits.append(limit)
            if names and not own:
                free.append((names, sizes))
        groups = limited + free
        stacked = np.stack([sizes for _, sizes in groups], axis=1, dtype=np.int64)
        return cls(data, [names for names, _ in groups], stacked, limits)

    @property
    def scalars(self) -> list[str]:
        """The fields that have no length."""
        return [name for name in self.data.fields if not any(name in own for own in self.names)]

    def _number(self, name: str) -> int:
        return next(number for number, names in enumerate(self.names) if name in names)

    def whole(self) -> Pieces:
        """Every sample as one piece."""
        return Pieces(np.arange(len(self.sizes)), np.zeros_like(self.sizes), self.sizes)

    def require_one(self, action: str, fix: str, repeat: bool = False) -> None:
        """Refuse to cut several groups, as it is not known which of their parts go together.

        With ``repeat``, groups with no limit go whole with every part.
        """
        shown = [names[0] for names in self.names if names[0] in self.data.fields]
        if len(self.limits if repeat else shown) > 1:
            raise ValueError(
                f"{action}, but fields '{shown[0]}' and '{shown[1]}' differ in "
                f"length, so they cannot be cut in step: {fix}"
            )

    def fitted(self, pieces: Pieces, overflow: str) -> Pieces:
        """Whole samples, with ``overflow`` applied to those over a limit."""
        limited = pieces.sizes[:, : len(self.limits)]
        excess = np.maximum(limited - self.limits, 0)
        if not excess.any():
            return pieces
        at, group = np.argwhere(excess)[0]
        problem = (
            f"field '{self.names[group][0]}' of sample {pieces.samples[at]} has length "
            f"{limited[at, group]}, more than a row of {self.limits[group]}"
        )
        if overflow == "error":
            raise ValueError(f'{problem}: raise length, or set overflow="split" or "truncate"')
        if overflow == "split":
            self.require_one(problem, 'set overflow="truncate" or "skip"')
            return pieces
        if overflow == "skip":
            return pieces.take(np.flatnonzero(~excess.any(axis=1)))
        excess = np.pad(excess, ((0, 0), (0, len(self.names) - len(self.limits))))
        starts = excess if overflow == "truncate_left" else pieces.starts
        return Pieces(pieces.samples, starts, pieces.sizes - excess)

    def spans(self, base: Column | None, number: int, pieces: Pieces, bounds: Array) -> Spans:
        """The rows of a column of group ``number``."""
        return Spans(
            base, bounds, pieces.samples, pieces.starts[:, number], pieces.sizes[:, number]
        )

    def columns(self, pieces: Pieces, bounds: Array) -> tuple[dict[str, Column], dict[str, Traits]]:
        """The rows of every sequence column, and the traits of all columns."""
        columns: dict[str, Column] = {}
        traits = dict(self.data._traits)
        for number, names in enumerate(self.names):
            length = self.limits[number] if number < len(self.limits) else None
            for name in names:
                columns[name] = self.spans(self.data._columns[name], number, pieces, bounds)
                traits[name] = attrs.evolve(traits[name], length=length, group=names[0])
        intact = (pieces.sizes == self.sizes[pieces.samples]).all(axis=0)
        for name, own in self.data._traits.items():
            if own.starts is None:
                continue
            ids, words = self._number(name), self._number(own.starts)
            if intact[ids] and intact[words]:
                before = offsets_of(pieces.sizes[:, ids])
                shift = before[:-1] - before[bounds[:-1]].repeat(np.diff(bounds))
                spans = self.spans(self.data._columns[own.starts], words, pieces, bounds)
                columns[own.starts] = attrs.evolve(spans, shift=shift)
            elif ids != words and (aligned := set(self.names[words]) & set(self.data.fields)):
                raise ValueError(
                    f"cutting field '{name}' would part it from '{min(aligned)}', which follows "
                    "its words: give the Text a max_len that fits a row"
                )
            else:
                del columns[own.starts]
                traits[name] = attrs.evolve(traits[name], starts=None)
        return columns, traits

    def counts(
        self, pieces: Pieces, traits: dict[str, Traits], truncated: bool
    ) -> dict[str, Array]:
        """The hidden counts of each piece's sample, given at its first piece only.

        If the pieces are ``truncated`` samples, that is counted too, and noted in ``traits``.
        """
        first = np.zeros(len(pieces.samples), bool)
        first[np.unique(pieces.samples, return_index=True)[1]] = True
        keys = [key for own in traits.values() for link in COUNTS if (key := getattr(own, link))]
        out = {key: self.data._columns[key].take(pieces.samples).values * first for key in keys}
        for number, limit in enumerate(self.limits if truncated else ()):
            lost = np.maximum(self.sizes[pieces.samples, number] - limit, 0).astype(np.int32)
            for name in (name for name in self.names[number] if name in self.data.fields):
                cut = f"{name}#cut"
                out[cut] = out.get(cut, 0) + lost
                traits[name], traits[cut] = attrs.evolve(traits[name], cut=cut), Traits(hidden=True)
                if unanswered := traits[name].unanswered:
                    short = pieces.take(at := np.flatnonzero(lost))
                    span = short.starts[:, number], short.sizes[:, number]
                    mask = self.data._columns[name].take(short.samples, span)
                    out[unanswered][at] = run_sum(mask.values, mask.bounds()) == 0
        return out
