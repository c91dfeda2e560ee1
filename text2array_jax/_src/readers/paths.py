"""Finding files, and opening them whether compressed or not."""

import bz2
import contextlib
import glob
import gzip
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from text2array_jax._src.core.files import PathLike

_COMPRESSIONS: dict[bytes, Callable[[str], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}


def find_files(path: PathLike | Iterable[PathLike]) -> tuple[str, ...]:
    """The absolute paths that a path, a glob or a list of either stands for."""
    many = isinstance(path, Iterable) and not isinstance(path, str | bytes)
    if hasattr(path, "read") or not (many or isinstance(path, str | os.PathLike)):
        raise TypeError(f"path must be a path, a glob or a list of them (got {path!r})")
    if isinstance(path, str | os.PathLike):
        return _expand(os.path.expanduser(path))
    if isinstance(path, set | frozenset):
        path = sorted(path, key=os.fspath)
    found = tuple(file for item in path for file in find_files(item))
    if not found:
        raise ValueError("path must name at least one file (got an empty list)")
    return found


def _expand(name: str) -> tuple[str, ...]:
    if os.path.isfile(name):
        return (os.path.abspath(name),)
    if os.path.isdir(name):
        pattern = os.path.join(name, "*")
        raise IsADirectoryError(f"{name} is a folder: pass a glob, such as {pattern!r}")
    if os.path.exists(name):
        raise ValueError(f"{name} is a pipe or a device, which cannot be read twice: save it first")
    matches = sorted(filter(os.path.isfile, glob.glob(name, recursive=True)))
    if not matches:
        problem = "no such file:" if glob.escape(name) == name else "no file matches"
        raise FileNotFoundError(f"{problem} {name if '://' in name else os.path.abspath(name)}")
    return tuple(map(os.path.abspath, matches))


def extension(path: str) -> str:
    """The lower-case extension, without its dot, under that of any compression."""
    name = re.sub(r"\.(gz|gzip|bz2|xz)$", "", os.path.basename(path).lower())
    return os.path.splitext(name)[1][1:]


def decompressor(path: str) -> Callable[[str], Any] | None:
    """What opens a compressed file, judged by its first bytes. None for a plain file."""
    with open(path, "rb") as file:
        start = file.read(10)
    return next((opener for magic, opener in _COMPRESSIONS.items() if re.match(magic, start)), None)


@contextlib.contextmanager
def open_bytes(path: str) -> Iterator[IO[bytes]]:
    """Open the uncompressed content of a file."""
    opener = decompressor(path)
    if opener is None:
        with open(path, "rb") as file:
            yield file
        return
    try:
        with opener(path) as file:
            yield file
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        if getattr(error, "errno", None) is not None:
            raise
        raise ValueError(
            f"{path}: the archive is cut off or damaged ({error}): download or compress it again"
        ) from None
