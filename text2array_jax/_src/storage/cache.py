"""Local copies of remote files, which can be mapped into memory. A copy is whole or absent."""

import hashlib
import os
from pathlib import Path

from text2array_jax._src.core.files import atomic_write, digest
from text2array_jax._src.core.urls import Url, open_file

_BLOCK_BYTES = 1 << 24


def copy_path(url: Url, version: object) -> Path:
    """Where the copy of ``url`` is kept. The JSON-able ``version`` stands for its content."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "text2array_jax")
    folder = Path(os.environ.get("T2A_CACHE") or usual).expanduser()
    return folder.absolute() / digest([url, version])[:32]


def download(url: Url, copy: Path, sha256: str | None = None) -> None:
    """Copy ``url``. If ``sha256`` is given, the copy comes to exist only with that checksum."""
    checksum = hashlib.sha256()
    with open_file(url) as source, atomic_write(copy) as target:
        while block := source.read(_BLOCK_BYTES):
            checksum.update(block)
            target.write(block)
        if sha256 not in (None, checksum.hexdigest()):
            raise ValueError(
                f"shard file {url} fails its checksum: try again, and if it still fails, restore "
                "it from a copy, or delete it and write the Dataset again"
            )
