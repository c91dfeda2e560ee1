"""What each command is asked to do."""

from typing import Any, final

import attrs

from text2array_jax._src.readers.options import ReadOptions
from text2array_jax._src.readers.read import read
from text2array_jax._src.readers.records import Records


@final
@attrs.frozen
class Source:
    """Paths or globs as they were typed, and how to read them."""

    files: tuple[str, ...] = attrs.field(converter=tuple[str, ...])
    options: ReadOptions

    def keywords(self) -> dict[str, Any]:
        """The arguments of ``read`` that differ from its defaults."""
        return attrs.asdict(self.options, filter=lambda own, value: value != own.default)

    def read(self) -> Records:
        """The samples."""
        return read(self.files, **self.keywords())


@final
@attrs.frozen(kw_only=True)
class InspectOptions:
    """The flags of ``inspect``."""

    source: Source
    limit: int
    batch_size: int | None
    max_shapes: int
    json: bool
    plot: str | None


@final
@attrs.frozen(kw_only=True)
class FieldOptions:
    """The flags that stand for a Schema of texts and labels."""

    text: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])
    label: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])
    tokenizer: str | None = None
    subwords: str | None = None
    lower: bool = False
    min_count: int | None = None
    max_len: int | None = None

    def given(self) -> list[str]:
        """The names of those that were set."""
        return list(attrs.asdict(self, filter=lambda own, value: value != own.default))


@final
@attrs.frozen(kw_only=True)
class PrepareOptions:
    """The flags of ``prepare``."""

    source: Source
    out: str
    schema: str | None
    fields: FieldOptions
    workers: int | None
    scheduler: str | None
