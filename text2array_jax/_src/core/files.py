"""Atomic writes, locks, and the versioned JSON documents that every stored form uses."""

import contextlib
import errno
import hashlib
import json
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from text2array_jax._src.core.urls import PathLike as PathLike
from text2array_jax._src.core.urls import Url, locate

#: The descriptors through which this process locks folders.
_LOCKS: set[int] = set()
_UNSUPPORTED = (errno.EBADF, errno.EINVAL, errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP)


def atomic_write(path: PathLike) -> contextlib.AbstractContextManager[IO[bytes]]:
    """Open a file that takes the place of ``path``, or goes to its URL, only once it is whole."""
    target = locate(path)
    return _uploaded(target) if isinstance(target, Url) else _renamed(target)


@contextlib.contextmanager
def _uploaded(target: Url) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryDirectory() as folder:
        local = Path(folder, "upload")
        with local.open("wb") as file:
            yield file
        target.upload(local)


@contextlib.contextmanager
def _renamed(path: Path) -> Iterator[IO[bytes]]:
    target = Path(os.path.realpath(path))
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
    sync_folder(target.parent)


def sync_folder(folder: Path) -> None:
    """Make the names in ``folder`` outlast a power cut."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _if_supported(os.fsync, descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for other writers of ``folder``, then keep them out. The lock dies with its process."""
    if os.name != "posix":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    _LOCKS.add(descriptor)
    try:
        _if_supported(fcntl.flock, descriptor, fcntl.LOCK_EX)
        yield
    finally:
        _LOCKS.discard(descriptor)
        os.close(descriptor)


def _close_inherited() -> None:
    """A forked worker would otherwise hold its parent's locks for as long as it lives."""
    while _LOCKS:
        os.close(_LOCKS.pop())


if os.name == "posix":
    os.register_at_fork(after_in_child=_close_inherited)


def _if_supported(call: Callable[..., None], *arguments: int) -> None:
    """Make a system call. Some network file systems can neither sync nor lock a folder."""
    try:
        call(*arguments)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def digest(content: Any) -> str:
    """A checksum of JSON-able content that ignores layout but not the order of keys."""
    return hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()


def document_bytes(kind: str, version: int, content: Mapping[str, Any]) -> bytes:
    """``content`` as JSON, with its kind, format version and checksum."""
    head = {"format": f"text2array_jax.{kind}", "version": version, "sha256": digest(content)}
    return json.dumps(head | {"content": content}).encode() + b"\n"


def save_bytes(path: PathLike, content: bytes) -> None:
    """Write a file, atomically."""
    with atomic_write(path) as file:
        file.write(content)


def load_document(path: PathLike, kind: str, version: int) -> dict[str, Any]:
    """Read what :func:`document_bytes` gave, up to format ``version``."""
    file = locate(path)
    path, data = file if isinstance(file, Url) else path, file.read_bytes()
    try:
        document = json.loads(data)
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
