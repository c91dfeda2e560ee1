"""File systems that stand in for an object store, so that no test needs a cloud client."""

import functools
import hashlib
import io
import json
import os
import time
from pathlib import Path
from urllib.parse import quote, unquote

import fsspec
import numpy as np

import text2array_jax as t2a


class Store(fsspec.AbstractFileSystem):
    """`store://`, which has keys but no folders, and cannot rename.

    Its objects lie in the folder that `TEST_STORE` names, so several processes can share them.
    """

    protocol, cachable = "store", False
    #: Called with the kind and the key of each request. It may raise, or say "cut" to halve a
    #: transfer, or "break" to halve it and then raise.
    fault = staticmethod(lambda kind, key: None)
    delay = 0

    @classmethod
    def _strip_protocol(cls, path):
        return path.removeprefix("store://").partition("?sig=")[0].rpartition("@")[2].strip("/")

    def _request(self, kind, key):
        time.sleep(self.delay)
        return type(self).fault(kind, key)

    def _file(self, key):
        return Path(os.environ["TEST_STORE"], quote(key, safe=""))

    def _listing(self, key):
        found = {}
        for name in map(unquote, os.listdir(os.environ["TEST_STORE"])):
            if name.startswith(f"{key}/"):
                inner = f"{key}/{name.removeprefix(f'{key}/').partition('/')[0]}"
                found[inner] = self._object(name) if inner == name else _folder(inner)
        if not found:
            raise FileNotFoundError(key)
        return list(found.values())

    def _object(self, key):
        status = self._file(key).stat()
        return {"name": key, "type": "file", "size": status.st_size, "ETag": status.st_mtime_ns}

    def info(self, path):
        self._request("info", path)
        if self._file(path).is_file():
            return self._object(path)
        return self._listing(path) and _folder(path)

    def ls(self, path, detail=True):
        self._request("list", path)
        return self._listing(path)

    def cat_file(self, path, start=None, end=None):
        fault = self._request("get", path)
        if fault == "break":
            raise ConnectionError("the connection was reset")
        content = self._file(path).read_bytes()[start:end]
        return content[: len(content) // 2] if fault else content

    def put_file(self, source, path):
        fault, content = self._request("put", path), Path(source).read_bytes()
        self._file(path).write_bytes(content[: len(content) // 2] if fault else content)
        if fault == "break":
            raise ConnectionError("the connection was reset")

    def rm_file(self, path):
        self._request("delete", path)
        self._file(path).unlink()


def _folder(key):
    return {"name": key, "type": "directory", "size": 0}


class Simulated(fsspec.AbstractFileSystem):
    """`simulated://<shards>x<tokens in each>`: a stored Dataset whose files are made on demand.

    Its field `ids` holds documents of about 1,000 ids below 50,257. Shard `n` has the values of
    `simulated_shard(tokens, n % KINDS)`, as the manifest must hold each shard's checksums.
    """

    protocol, KINDS = "simulated", 4
    #: The key of each range that was fetched.
    fetched = []  # noqa: RUF012

    def _content(self, path):
        corpus, *inner = path.split("/")
        shards, tokens = map(int, corpus.split("x"))
        if inner == ["dataset.json"]:
            return _manifest(shards, tokens)
        if len(inner) != 3:
            raise FileNotFoundError(path)
        return _shard_files(tokens, int(inner[1], 16) % self.KINDS)[inner[2]]

    def info(self, path):
        return {"name": path, "type": "file", "size": len(self._content(path))}

    def cat_file(self, path, start=None, end=None):
        self.fetched.append(path)
        return self._content(path)[start:end]


def simulated_shard(tokens, kind):
    """The ids of a simulated shard, and the offsets of its documents."""
    random = np.random.default_rng(kind)
    inner = np.unique(random.integers(1, tokens, tokens // 1000))
    return random.integers(0, 50_257, tokens, np.uint16), np.r_[0, inner, tokens]


@functools.cache
def _shard_files(tokens, kind):
    files = {"0.values.npy": io.BytesIO(), "0.offsets0.npy": io.BytesIO()}
    for file, array in zip(files.values(), simulated_shard(tokens, kind), strict=True):
        np.save(file, array)
    return {name: file.getvalue() for name, file in files.items()}


def _entry(tokens, kind):
    files = []
    for name, content in _shard_files(tokens, kind).items():
        array, checksum = np.load(io.BytesIO(content)), hashlib.sha256(content).hexdigest()
        described = {"name": name, "dtype": array.dtype.str, "count": len(array)}
        files.append(described | {"bytes": len(content), "sha256": checksum})
    files[0]["read_as"] = "int32"
    return {"rows": files[1]["count"] - 1, "columns": {"ids": {"text": False, "files": files}}}


@functools.cache
def _manifest(shards, tokens):
    t2a.Dataset.from_tokens([1]).save("memory://simulated")
    memory = fsspec.filesystem("memory")
    document = json.loads(memory.cat_file("/simulated/dataset.json"))
    memory.rm("/simulated", recursive=True)
    kinds = [_entry(tokens, kind) for kind in range(Simulated.KINDS)]
    content = document["content"]
    content["shards"] = [{"name": f"{n:024x}", **kinds[n % len(kinds)]} for n in range(shards)]
    checksum = hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()
    return json.dumps(document | {"sha256": checksum}).encode() + b"\n"


def register(store_folder=None):
    """Make both protocols known in this process."""
    for kind in (Store, Simulated):
        fsspec.register_implementation(kind.protocol, kind, clobber=True)
    if store_folder is not None:
        os.environ["TEST_STORE"] = str(store_folder)
