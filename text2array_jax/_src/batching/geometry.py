"""A Dataset's fields as the axes that a plan works on, and a plan's boxes as shapes."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, final

import attrs
import numpy as np

from text2array_jax._src.batching.limits import is_too_large, refuse_overflow, too_large
from text2array_jax._src.batching.options import Options
from text2array_jax._src.batching.rules import Rule, settle
from text2array_jax._src.core.checks import warn
from text2array_jax._src.core.ragged import Ragged, Runs
from text2array_jax._src.core.samples import Array, numbered, sample_number
from text2array_jax._src.data.columns import weights
from text2array_jax._src.data.dataset import Dataset
from text2array_jax._src.data.groups import equal_lengths
from text2array_jax._src.plans.epochs import Plan, bucketed_plan, plain_plan
from text2array_jax._src.plans.shapes import Cost, holds


@final
@attrs.frozen(eq=False, slots=False)
class Geometry:
    """The rule of each column, and which axis of the plan each of its ragged axes is."""

    data: Dataset
    rules: dict[str, Rule]
    axes_of: dict[str, tuple[int, ...]]
    #: The padded size that each sample needs, for each distinct axis.
    axes: list[Array]

    @classmethod
    def of(cls, data: Dataset, options: Options) -> "Geometry":
        """Axes on which every sample needs the same size are one, unless given shapes differ."""

        def given(name: str, axis: int) -> Any:
            return [tuple(own.get(name, ()))[axis + 1 : axis + 2] for own in options.shapes or ()]

        traits = dict(data._traits)
        lengths: dict[str, Array] = {}
        leaders = {}
        for names, sizes in equal_lengths(data):
            for name in names:
                alike = (n for n in names if traits[name].hidden or given(n, 0) == given(name, 0))
                leaders[name], lengths[name] = next(alike), sizes
                traits[name] = attrs.evolve(traits[name], group=leaders[name])
        blanks = {name: column.blank() for name, column in data._columns.items()}
        rules = settle(blanks, traits, options.pad)
        axes: list[Array] = []
        kinds: list[Any] = []
        axes_of = {}
        for name, rule in rules.items():
            own = []
            for at, longest in enumerate(_extents(data, name, rule, lengths.get(name)).T):
                needs = _needs(name, rule, at, longest)
                kind = given(name if at else leaders[name], at)
                same = (
                    i for i, a in enumerate(axes) if kinds[i] == kind and np.array_equal(needs, a)
                )
                own.append(next(same, len(axes)))
                if own[-1] == len(axes):
                    axes.append(needs)
                    kinds.append(kind)
            axes_of[name] = tuple(own)
        return cls(data, rules, axes_of, axes)

    def plan(self, options: Options) -> Plan:
        """The plan for these options."""
        size, fields = len(self.data), tuple(self.axes_of.values())
        limit = options.max_shapes if options.shapes is None else self._boxes(options.shapes)
        if not options.bucket_by or not size:
            cost = Cost(fields, options.batch_size or 1)
            plan = plain_plan(size, self.axes, cost, options.shuffle, limit)
        else:
            for name in options.bucket_by:
                self.data._sequence(name)
            by = sorted({axis for name in options.bucket_by for axis in self.axes_of[name]})
            cost = Cost(fields, options.batch_size, self._budget(options), tuple(by))
            if isinstance(limit, np.ndarray):
                limit = limit[cost.rows(limit) > 0]
            plan = bucketed_plan(size, self.axes, cost, options.shuffle, options.drop_last, limit)
        if isinstance(limit, np.ndarray) and plan.boxes is not None:
            for box in plan.boxes[~holds(limit, plan.boxes).any(axis=1)]:
                warn(
                    f"the given shapes do not hold all of this data, so {self.widths(box)} is "
                    "added: nothing is cut, and a jitted function compiles once more"
                )
        return plan

    @functools.cached_property
    def _cut_early(self) -> dict[str, Rule]:
        """The columns that are cut before they are gathered, each with the rule to cut by."""
        if any(rule.traits.starts for rule in self.rules.values()):
            return {}
        capped = {name: rule for name, rule in self.rules.items() if rule.axes and rule.axes[0].cap}
        segments = {rule.traits.segments for rule in self.rules.values()} - {None}
        return {} if segments else capped

    @functools.cached_property
    def unseen_weights(self) -> Array | None:
        """For each sample, the memory that it takes beyond what its padded shape shows."""
        unseen = [
            weights(self.data._columns[name])
            for name, rule in self.rules.items()
            if rule.dtype.kind == "O" or any(axis.cap for axis in rule.axes[1:])
        ]
        return sum(unseen[1:], unseen[0]) if unseen else None

    def take(self, rows: Array) -> dict[str, Ragged]:
        """The ``rows`` of every column. Those of one group are looked up once."""
        runs: dict[str, Runs] = {}
        out = {}
        for name, column in self.data._columns.items():
            group = self.rules[name].traits.group if name in self.rules else None
            if name in self._cut_early:
                out[name] = column.take(rows, self._cut_early[name].span(column, rows))
            elif group and isinstance(column, Ragged) and column.depth:
                runs[group] = runs.get(group) or column.runs(rows)
                out[name] = column.gather(runs[group])
            else:
                out[name] = column.take(rows)
        return out

    def widths(self, box: Array) -> dict[str, tuple[int, ...]]:
        """Each field's size on its ragged axes."""
        return {
            name: tuple(
                self.rules[name].shown(*own)
                for own in enumerate(box[list(self.axes_of[name])].tolist())
            )
            for name in self.data.fields
        }

    def check_size(self, rows: int, box: Array, max_bytes: int) -> None:
        """Refuse a shape that is too large, naming the longest samples that it holds."""
        for name, widths in self.widths(box).items():
            shape, itemsize = (rows, *widths), self.rules[name].dtype.itemsize
            if is_too_large(shape, itemsize, max_bytes):
                at = np.arange(len(self.data))
                for axis, sizes in enumerate(self.axes):
                    at = at[sizes[at] <= box[axis]]
                sizes = np.array([self.axes[axis][at] for axis in self.axes_of[name]]).T
                raise too_large(name, shape, itemsize, max_bytes, sizes, numbered(at))

    def _budget(self, options: Options) -> tuple[int, int] | None:
        name, max_tokens = options.bucket_by[0], options.max_tokens
        if max_tokens is None:
            return None
        axis = self.axes_of[name][0]
        over = np.flatnonzero(self.axes[axis] > max_tokens)
        if len(over):
            raise ValueError(
                f"field '{name}' of sample {over[0]} is padded to {self.axes[axis][over[0]]}, more "
                f"than max_tokens={max_tokens}: raise max_tokens, or cap the field with max_len"
            )
        return max_tokens, axis

    def _boxes(self, shapes: Sequence[Mapping[str, Sequence[int]]]) -> Array:
        """Another loader's shapes as boxes. An axis that they do not name holds all samples."""
        boxes = np.full((len(shapes), len(self.axes)), -1, np.int64)
        for box, shape in zip(boxes, shapes, strict=True):
            for name in self.data.fields:
                given = shape.get(name)
                if self.axes_of[name] and len(given or ()) != 1 + len(self.axes_of[name]):
                    raise ValueError(
                        f"each of shapes must give field '{name}' a shape with "
                        f"{1 + len(self.axes_of[name])} axes, as loader.shapes does (got {shape!r})"
                    )
                if given:
                    np.maximum.at(box, list(self.axes_of[name]), given[1:])
        longest = [sizes.max(initial=0) for sizes in self.axes]
        return np.where(boxes < 0, np.array(longest, np.int64), boxes)


def _needs(name: str, rule: Rule, axis: int, longest: Array) -> Array:
    """The padded size that each sample needs on an axis."""
    widest = rule.axes[axis].width(np.int64(longest.max(initial=0)))
    if widest >= 2**31:
        raise ValueError(
            f"field '{name}' would be padded to {widest:,} on axis {axis + 1}, and an axis must "
            "be under 2**31: cap it with a smaller max_len or length, or take windows"
        )
    huge = any(size and size >= 2**31 for size in rule.axes[axis][:3])
    return np.ascontiguousarray(
        rule.axes[axis].width(longest.astype(np.int64) if huge else longest), np.int32
    )


def _extents(data: Dataset, name: str, rule: Rule, lengths: Array | None) -> Array:
    """``[samples, depth]``: the longest list on each axis, once the outer axes are cut."""
    column = data._columns[name]
    if lengths is None:
        return np.zeros((len(data), 0), np.int32)
    deep = len(rule.axes) > 1
    extents = column.measure(lambda part: rule.cut(part).extents()) if deep else lengths[:, None]
    if any(axis.overflow == "error" for axis in rule.axes):
        refuse_overflow(name, rule, extents, sample_number)
    return extents
