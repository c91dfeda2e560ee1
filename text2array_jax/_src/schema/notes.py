"""What encoding gives: columns, and notes on them that add up over chunks and workers."""

from collections.abc import Sequence
from typing import Any, final

import attrs

from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.data.building import concatenated
from text2array_jax._src.data.traits import Traits
from text2array_jax._src.schema.numbers import Marks, check_marks


@final
@attrs.define(eq=False)
class Notes:
    """What encoding some samples came to, besides their columns."""

    traits: dict[str, Traits]
    #: Where the first sample is, for errors.
    place: object
    read: int = 0
    skipped: int = 0
    #: For each field, how many samples lost their whole answer, and where the first few are.
    unanswered: dict[str, tuple[int, list[object]]] = attrs.Factory(dict)
    #: For each Number, what its values show of their decimal mark.
    marks: dict[str, Marks] = attrs.Factory(dict)

    @classmethod
    def total(cls, parts: Sequence["Notes"]) -> "Notes":
        """The notes of ``parts`` in turn."""
        out = cls(parts[0].traits, parts[0].place)
        for part in parts:
            for name in (n for n, own in out.traits.items() if part.traits.get(n) != own):
                raise ValueError(
                    f"field '{name}' has inconsistent nesting depth: it is nested one way in "
                    f"{out.place} and another in {part.place}; nest every value equally deep"
                )
            out.read += part.read
            out.skipped += part.skipped
            for name, (count, places) in part.unanswered.items():
                before, known = out.unanswered.get(name, (0, []))
                out.unanswered[name] = before + count, (known + places)[:5]
            for name, marks in part.marks.items():
                out.marks[name] = marks | out.marks.get(name, {})
                check_marks(out.marks[name])
        return out

    def recorded(self) -> dict[str, Any]:
        """The counts and marks as JSON, for a later run that keeps these samples' shard."""
        kept = "a sample in a shard of an earlier run"
        return {
            "read": self.read,
            "skipped": self.skipped,
            "unanswered": {name: (n, [kept]) for name, (n, _) in self.unanswered.items()},
            "marks": {
                name: {mark: doubt and (doubt[0], kept, doubt[2]) for mark, doubt in own.items()}
                for name, own in self.marks.items()
            },
        }

    def warn(self) -> None:
        """Tell of the answers that were truncated away."""
        for name, (count, places) in self.unanswered.items():
            warn(
                f"field '{name}': max_len leaves no room for the answer in {count:,} samples, "
                f'first {"; ".join(map(str, places))}: raise it, or set overflow="skip"'
            )


@final
@attrs.define(eq=False)
class Encoded:
    """The columns of some samples."""

    columns: dict[str, Ragged]
    notes: Notes

    @classmethod
    def concat(cls, parts: Sequence["Encoded"]) -> "Encoded":
        """The samples of ``parts`` in turn."""
        notes = Notes.total([part.notes for part in parts])
        places = [part.notes.place for part in parts]
        columns = {
            name: concatenated([part.columns.pop(name) for part in parts], name, places)
            for name in list(parts[0].columns)
        }
        return cls(columns, notes)
