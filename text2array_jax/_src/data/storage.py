"""A stored Dataset: a folder of shards, and a manifest that is written last.

New shards never take the name of one that the manifest lists, so the Dataset at a path is whole
at every moment: the old one until the manifest is replaced, the new one after.
"""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs
import numpy as np

from text2array_jax._src.core.dtypes import is_text
from text2array_jax._src.core.files import PathLike, digest, load_document, save_document
from text2array_jax._src.core.ragged import Column, Ragged
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.building import common_blank
from text2array_jax._src.data.columns import Concat, blocks
from text2array_jax._src.data.shards import (
    FORMAT,
    SHARD_VALUES,
    Entry,
    ShardColumn,
    check_shard,
    value_key,
    write_shard,
)
from text2array_jax._src.data.traits import Traits

_MANIFEST = "dataset.json"
_KEPT_FILES = 96


@attrs.frozen
class Target:
    """A folder that a Dataset is being written to."""

    root: Path
    #: Stands for the Dataset that is there now.
    generation: str

    @classmethod
    def at(cls, path: PathLike) -> "Target":
        """Start writing at ``path``."""
        root = Path(path).expanduser().resolve()
        if root.is_file():
            raise FileExistsError(
                f"{root} is a file, and a Dataset is a folder: choose another path"
            )
        manifest = root / _MANIFEST
        if not manifest.exists():
            return cls(root, "")
        text = manifest.read_bytes().decode("latin-1")
        if "text2array_jax.dataset" not in text and not any(root.glob("shards/*/shard.json")):
            raise FileExistsError(f"{manifest} is not part of a Dataset: choose another folder")
        return cls(root, digest(text))

    def shard(self, *key: object) -> Path:
        """The folder of the shard with this JSON-able ``key``."""
        return self.root / "shards" / digest([self.generation, *key])[:24]

    def finish(self, entries: Sequence[Entry], traits: Mapping[str, Traits], skipped: int) -> None:
        """Make these shards the Dataset, and remove all others."""
        names = list(_columns(self.root, entries))  # refuses shards that do not fit together
        content = {
            "traits": {name: attrs.asdict(traits[name]) for name in names},
            "skipped": skipped,
            "shards": entries,
        }
        save_document(self.root / _MANIFEST, "dataset", FORMAT, content)
        used = {entry["name"] for entry in entries}
        for folder in (self.root / "shards").glob("*"):
            if folder.name not in used and re.fullmatch("[0-9a-f]{24}", folder.name):
                shutil.rmtree(folder, ignore_errors=True)
        for pattern in (f".{_MANIFEST}.*.partial", "shards/*/.*.partial"):  # of a killed writer
            for partial in self.root.glob(pattern):
                partial.unlink(missing_ok=True)


def save(
    path: PathLike, columns: Mapping[str, Column], traits: Mapping[str, Traits], skipped: int
) -> None:
    """Write ``columns`` a shard at a time."""
    target = Target.at(path)
    sizes = sum(map(_sizes, columns.values()), np.zeros((), np.int64))
    entries = []
    for number, rows in enumerate(blocks(np.atleast_1d(sizes), SHARD_VALUES)):
        part = {name: column.take(rows) for name, column in columns.items()}
        # Named by its values, so that a pickle of an earlier Dataset never finds others there.
        entries.append(write_shard(target.shard(number, value_key(part)), part))
    target.finish(entries, traits, skipped)


def _sizes(column: Column) -> Array:
    """Roughly how many values each row stores. A string counts as the mean of a few."""
    sizes = column.measure(Ragged.sizes).astype(np.int64)
    if is_text(column.blank().values):
        probe = column.take(np.arange(0, len(column), len(column) // 64 + 1)).values
        sizes *= 1 + sum(map(len, probe)) // max(len(probe), 1)
    return sizes


def load(path: PathLike, verify: bool) -> tuple[dict[str, Column], dict[str, Traits], int]:
    """The columns, traits and skipped count of the Dataset at ``path``."""
    root = Path(path).expanduser().resolve()
    if not (root / _MANIFEST).is_file():
        interrupted = (root / "shards").is_dir()
        fix = "writing it was interrupted, so run that again" if interrupted else "check the path"
        raise FileNotFoundError(f"no complete Dataset at {root} (it has no {_MANIFEST}): {fix}")
    content = load_document(root / _MANIFEST, "dataset", FORMAT)
    for entry in content["shards"]:
        check_shard(root / "shards" / entry["name"], entry, verify)
    traits = {name: Traits(**own) for name, own in content["traits"].items()}
    return _columns(root, content["shards"]), traits, content["skipped"]


def shard_columns(folder: Path, entry: Entry, keep: bool = False) -> dict[str, ShardColumn]:
    """The columns of one shard."""
    return {
        name: ShardColumn(str(folder), entry["rows"], own["text"], own["files"], keep)
        for name, own in entry["columns"].items()
    }


def _columns(root: Path, entries: Sequence[Entry]) -> dict[str, Column]:
    count = sum(len(own["files"]) for entry in entries for own in entry["columns"].values())
    keep = count <= _KEPT_FILES
    shards = [shard_columns(root / "shards" / entry["name"], entry, keep) for entry in entries]
    columns: dict[str, Column] = {}
    for name in shards[0]:
        parts = tuple(shard[name] for shard in shards)
        for part in parts if keep else ():
            part.open()  # from now on it outlives its file
        like = common_blank(parts, name, "shard {}".format)
        columns[name] = parts[0] if len(parts) == 1 else Concat(parts, like)
    return columns
