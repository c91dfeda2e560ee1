"""Files at URLs, by fsspec. A :class:`Url` has the few methods of a ``Path`` that we use."""

import contextlib
import errno
import fnmatch
import glob
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, Self, TypeAlias, final
from urllib.parse import unquote

from text2array_jax._src.core.pickling import stored

PathLike: TypeAlias = str | os.PathLike[str]

_URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
_LOCAL = re.compile(r"^(file|local)://")
#: What a ``Path`` makes of a URL.
_FLATTENED_URL = re.compile(r"((?:\w+::)*[A-Za-z][\w+.-]+:)/")
#: ``user@`` or ``user:password@``. A password may hold a slash, but ``host:80/`` begins none.
_LOGIN = re.compile(r"(?<=://)(?:[^/:@]*:(?!\d*/)[^@]*@)?(?:[^/?]*@)?")
#: A question mark that no ``key=`` follows is part of a glob, except on the web.
_QUERY, _WEB_QUERY = re.compile(r"\?[^/=]*=.*"), re.compile(r"\?.*")
#: The keys under which stores tell one content of a file from the next.
_VERSION_KEYS = "etag", "generation", "blob_id", "mtime", "lastmodified", "last_modified", "created"
_FIRST_READ_BYTES, _MOST_READ_BYTES = 1 << 16, 1 << 24


def is_url(name: str) -> bool:
    """Whether ``name`` begins with a protocol of fsspec's, other than that of local files."""
    return bool(_URL.match(name)) and not _LOCAL.match(name)


def locate(path: PathLike) -> "Path | Url":
    """What a user's ``path`` stands for: a local path, with ``~`` expanded, or a URL."""
    if isinstance(path, Url):
        return path
    if is_url(name := os.fsdecode(path)):
        return Url(name)
    name = _LOCAL.sub("", name)
    if (flattened := _FLATTENED_URL.match(name)) and not os.path.isdir(flattened[1]):
        raise ValueError(
            f"{Url(name.replace(':/', '://', 1))} is a URL that lost a slash, as it does in a "
            "Path: pass it as a string"
        )
    return Path(os.path.expanduser(name))


def full_path(path: PathLike) -> str:
    """The :class:`Url` that ``path`` is, or else its absolute path."""
    found = locate(path)
    return found if isinstance(found, Url) else os.path.abspath(found)


def inside(folder: PathLike, name: str) -> str:
    """The path or :class:`Url` of ``name`` in a local or remote ``folder``."""
    return folder / name if isinstance(folder, Url) else os.path.join(folder, name)


def matching_files(pattern: PathLike) -> list[str]:
    """The :func:`full_path` of each file that a glob matches, in order. There must be one."""
    found = locate(pattern)
    if isinstance(found, Url):
        matches: list[str] = [*found.matches()]
    else:
        matches = list(filter(os.path.isfile, glob.glob(str(found), recursive=True)))
    if not matches:
        problem = "no file matches" if glob.has_magic(str(found)) else "no such file:"
        raise FileNotFoundError(f"{problem} {full_path(found)}")
    return list(map(full_path, sorted(matches)))


class FileVersion(NamedTuple):
    """What tells one content of a file from another without reading it."""

    size: int
    #: Its modification time, or a store's tag for it. None if the store gives neither.
    tag: int | str | None


def file_version(path: PathLike) -> FileVersion:
    """The present version of a local file or a :class:`Url`."""
    if isinstance(path, Url):
        return path.version()
    status = os.stat(path)
    return FileVersion(status.st_size, status.st_mtime_ns)


def file_size(path: PathLike) -> int:
    """The size of a file, to plan by. That of a URL may date from the glob that found it."""
    listed = path.listed_size if isinstance(path, Url) else None
    return file_version(path).size if listed is None else listed


def open_file(path: PathLike) -> IO[bytes]:
    """Open a local file or a :class:`Url` for reading. The result has no name."""
    if isinstance(path, Url):
        return io.BufferedReader(_RemoteFile(path))
    return open(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb")


@stored("url", "full")
@final
class Url(str):
    """A URL. As a string it lacks its login and query, so no message or file can give them away."""

    #: The URL as it was given.
    full: str
    listed_size: int | None = None

    def __new__(cls, full: str) -> Self:
        url = super().__new__(cls, _LOGIN.sub("", full.removesuffix(_query(full))))
        url.full = full
        return url

    def _split(self) -> tuple[str, str, str]:
        """The full URL as ``protocol://login@``, its path, and any query or ``::`` link after."""
        login = _LOGIN.search(self.full)
        start = login.end() if login else 0
        path = self.full[start:].removesuffix(_query(self.full))
        path = re.split(r"::(?![^/]*\])", path)[0]  # an IPv6 address has :: too
        return self.full[:start], path, self.full[start + len(path) :]

    def __truediv__(self, name: str) -> "Url":
        before, path, after = self._split()
        return Url(f"{before}{path.rstrip('/')}{'/' if path else ''}{name}{after}")

    @property
    def name(self) -> str:
        """The last part of the path."""
        return self._split()[1].rstrip("/").rpartition("/")[2]

    @property
    def parent(self) -> "Url":
        """The folder that holds this file."""
        before, path, after = self._split()
        return Url(before + path.rstrip("/").rpartition("/")[0] + after)

    @contextlib.contextmanager
    def store(self) -> Iterator[tuple[Any, str]]:
        """The file system and the path in it. Its errors become ones that name this URL."""
        import fsspec

        for protocol in re.findall(r"\w[\w+.-]*", self.partition("://")[0]):
            if protocol not in {*fsspec.registry, *fsspec.available_protocols()}:
                raise ValueError(f"{self} cannot be opened: fsspec has no protocol {protocol!r}")
        try:
            yield fsspec.core.url_to_fs(self.full)
        except Exception as error:  # each store's client has error classes of its own
            raise self._translated(error) from None

    def _translated(self, error: BaseException) -> Exception:
        if isinstance(error, ImportError):
            return ImportError(f"{self} cannot be opened: {self._censored(error)}")
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            # On the web, fsspec also calls a file missing when the server is down or refuses.
            cause = error.__cause__
            if cause and (isinstance(cause, OSError) or getattr(cause, "status", 404) != 404):
                return self._translated(cause)
            return FileNotFoundError(errno.ENOENT, "No such file", str(self))
        code = errno.EACCES if isinstance(error, PermissionError) else errno.EIO
        return self.failure(f"{type(error).__name__}: {self._censored(error)}", code)

    def failure(self, reason: str, code: int = errno.EIO) -> OSError:
        """The error for a transfer that went wrong."""
        return OSError(code, f"the transfer of {self} failed ({reason}): check it, and try again")

    def _censored(self, error: BaseException) -> str:
        """The text of a client's ``error``, which may quote this URL or one that it led to."""
        text = re.sub(r"\w+://[^\s'\"]+", lambda url: Url(url[0]), str(error))
        logins = [login.removesuffix("@") for login in _LOGIN.findall(self.full)]
        secrets = [*logins, *(login.partition(":")[2] for login in logins)]
        # A short value, as in "sp=r", is no signature, and would match within other words.
        secrets += re.findall(r"[^?&=]{8,}(?=&|$)", _query(self.full))
        for secret in filter(None, secrets):
            text = text.replace(secret, "***").replace(unquote(secret), "***")
        return text

    def _info(self) -> dict[str, Any]:
        with self.store() as (store, path):
            store.invalidate_cache(path)  # another process may have written since it was listed
            return {key.lower(): value for key, value in store.info(path).items()}

    def _kind(self) -> str | None:
        # A store's own isfile and exists answer False when the connection fails.
        try:
            return str(self._info()["type"])
        except FileNotFoundError:
            return None

    def is_file(self) -> bool:
        """Whether a file is there."""
        return self._kind() == "file"

    def is_dir(self) -> bool:
        """Whether a folder is there."""
        return self._kind() == "directory"

    def version(self) -> FileVersion:
        """The present version of the file."""
        info = self._info()
        if info["type"] == "directory":
            raise IsADirectoryError(errno.EISDIR, "Is a folder", str(self))
        if info.get("size") is None:
            raise ValueError(f"the server does not tell the size of {self}: download it first")
        tags = [str(info[key]) for key in _VERSION_KEYS if info.get(key)]
        return FileVersion(info["size"], " ".join(tags) or None)

    def _listing(self) -> Iterator[tuple["Url", bool]]:
        """What is in this folder, each with whether it is a folder too."""
        with contextlib.suppress(FileNotFoundError), self.store() as (store, path):
            store.invalidate_cache(path)
            for info in store.ls(path, detail=True):
                if (name := info["name"].strip("/")) != path.strip("/"):
                    inner = self / name.rpartition("/")[2]
                    inner.listed_size = info.get("size")
                    yield inner, info["type"] == "directory"

    def iterdir(self) -> list["Url"]:
        """The files and folders in this folder; none if it is not there."""
        return [inner for inner, _ in self._listing()]

    def glob(self, pattern: str) -> Iterator["Url"]:
        """The files below this folder that match ``pattern``, by the rules of the module glob.

        A store's own ``glob`` leaves out, in silence, any folder whose listing fails.
        """
        first, _, rest = pattern.partition("/")
        if rest and not glob.has_magic(first):
            yield from (self / first).glob(rest)
            return
        if first == "**" and rest:
            yield from self.glob(rest)
        below = pattern if first == "**" else rest
        for inner, is_folder in self._listing():
            hidden = inner.name.startswith(".") and not first.startswith(".")
            if hidden or not fnmatch.fnmatchcase(inner.name, first):
                continue
            if is_folder and below:
                yield from inner.glob(below)
            elif not is_folder and not rest:
                yield inner

    def matches(self) -> Iterator["Url"]:
        """The files that this URL matches as a glob."""
        before, path, after = self._split()
        if pattern := re.search(r"[^/]*[*?[].*", path):
            yield from Url(before + path[: pattern.start()] + after).glob(pattern[0])

    def read_bytes(self) -> bytes:
        """The whole file."""
        with open_file(self) as file:
            return file.read()

    def upload(self, source: Path) -> None:
        """Put the local file ``source`` here."""
        size = source.stat().st_size
        with self.store() as (store, path):
            store.put_file(str(source), path)
        if (arrived := self.version().size) != size:
            self.unlink()
            raise self.failure(f"{arrived:,} of {size:,} bytes arrived")

    def unlink(self) -> None:
        """Remove the file, if it is there."""
        with contextlib.suppress(FileNotFoundError), self.store() as (store, path):
            store.rm_file(path)


def _query(url: str) -> str:
    found = (_WEB_QUERY if re.search(r"\bhttps?://", url) else _QUERY).search(url)
    return found[0] if found else ""


@final
class _RemoteFile(io.RawIOBase):
    """Reads a URL by ranges, which grow while it is read in order. Each must arrive whole."""

    def __init__(self, url: Url) -> None:
        self._failure: OSError | None = None
        self._url, self._size, self._position = url, url.version().size, 0
        #: The range that was fetched last, and where it starts.
        self._held, self._start = memoryview(b""), 0

    def close(self) -> None:
        """Repeats the error of a failed read, which zipfile and others take for damage."""
        failure, self._failure = self._failure, None
        super().close()
        if failure:
            raise failure from None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "Invalid argument")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        if not 0 <= self._position - self._start < len(self._held):
            try:
                self._fetch(len(buffer))
            except OSError as error:
                self._failure = error
                raise
        data = self._held[self._position - self._start :][: len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        rest = bytearray(max(self._size - self._position, 0))  # in one request, not in many
        return bytes(rest[: self.readinto(rest)]) + super().readall()

    def _fetch(self, wanted: int) -> None:
        in_order = self._position == self._start + len(self._held)
        ahead = min(2 * len(self._held), _MOST_READ_BYTES) if in_order else 0
        start = self._position
        end = min(start + max(wanted, ahead, _FIRST_READ_BYTES), self._size)
        with self._url.store() as (store, path):
            data = store.cat_file(path, start=start, end=end)
        if len(data) == self._size:  # a plain web server ignores the range
            start = 0
        elif len(data) != end - start:
            raise self._url.failure(f"{len(data):,} of {end - start:,} bytes arrived")
        self._held, self._start = memoryview(data), start
