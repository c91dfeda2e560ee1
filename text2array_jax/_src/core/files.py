"""Atomic writes, and the versioned JSON documents that every stored form uses."""

import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of ``path`` only once it is written whole."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def digest(content: Any) -> str:
    """A checksum of JSON-able content that ignores layout but not the order of keys."""
    return hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()


def save_document(path: PathLike, kind: str, version: int, content: Mapping[str, Any]) -> None:
    """Write ``content`` as JSON with its kind, format version and checksum."""
    document = {
        "format": f"text2array_jax.{kind}",
        "version": version,
        "sha256": digest(content),
        "content": content,
    }
    with atomic_write(path) as file:
        file.write(json.dumps(document).encode() + b"\n")


def load_document(path: PathLike, kind: str, version: int) -> dict[str, Any]:
    """Read what :func:`save_document` wrote, up to format ``version``."""
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
    except ValueError as error:
        raise ValueError(
            f"{path} is cut off or is not a saved {kind} ({error}): restore it or save it again"
        ) from None
    found = document.get("format") if isinstance(document, dict) else None
    if found != f"text2array_jax.{kind}":
        holds = f"; it holds a {found}" if found else ""
        raise ValueError(f"{path} is not a saved {kind}{holds}: pass the path given to save()")
    stored = document.get("version")
    if isinstance(stored, int) and stored > version:
        raise ValueError(
            f"{path} has {kind} format version {stored}, newer than this release reads "
            f"({version}): upgrade text2array_jax"
        )
    content = document.get("content")
    intact = isinstance(content, dict) and digest(content) == document.get("sha256")
    if not intact or stored not in range(1, version + 1):
        raise ValueError(
            f"{path} was edited or damaged after it was saved (its checksum or version does not "
            "match): restore it or save it again"
        )
    return dict(content)
