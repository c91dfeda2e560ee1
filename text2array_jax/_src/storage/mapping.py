"""Files mapped into memory: one at a time, or many side by side as if they were one."""

import ctypes
import functools
import itertools
import mmap
import os
import sys
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

#: The maps of single files that are open now, each of which holds a file descriptor.
_SINGLE: "weakref.WeakSet[mmap.mmap]" = weakref.WeakSet()
#: How many files each open range of :func:`side_by_side` holds, by the range's id.
_FILES_IN_RANGE: dict[int, int] = {}
#: "Map at exactly this address", on Linux and macOS. Python's mmap cannot be given an address.
_MAP_FIXED = 0x10
_MAP_LIMIT_FILE, _USUAL_MAP_LIMIT = Path("/proc/sys/vm/max_map_count"), 65_530


def map_file(path: str) -> mmap.mmap:
    """The bytes of a file. The map holds a file descriptor for as long as it lives."""
    with open(path, "rb", buffering=0) as file:
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    _SINGLE.add(memory)
    return memory


def descriptors_to_spare() -> bool:
    """Whether maps hold at most half of the descriptors that the process may have."""
    return os.name != "posix" or 2 * len(_SINGLE) <= os.sysconf("SC_OPEN_MAX")


def side_by_side(paths: Sequence[str], sizes: Sequence[int]) -> tuple[mmap.mmap, list[int]] | None:
    """One range of memory that shows all these files, and the byte at which each starts in it.

    Nothing is read, and no file stays open. Gives None if the system cannot do this, or if that
    would take over half of the maps that the process may have.
    """
    if sys.platform not in ("linux", "darwin") or sys.maxsize < 2**32:
        return None
    if 2 * (sum(_FILES_IN_RANGE.values()) + len(paths)) > _map_limit():
        return None
    whole_pages = (size + -size % mmap.PAGESIZE for size in sizes)
    *starts, total = itertools.accumulate(whole_pages, initial=0)
    try:  # this reserves addresses, and takes no memory
        memory = mmap.mmap(-1, total, mmap.MAP_PRIVATE, mmap.PROT_READ)
    except OSError:
        return None
    _FILES_IN_RANGE[id(memory)] = len(paths)
    weakref.finalize(memory, _FILES_IN_RANGE.pop, id(memory))
    # Each file replaces a part of the range, so freeing the range unmaps the files too.
    first = np.frombuffer(memory, np.uint8).ctypes.data
    for path, start, size in zip(paths, starts, sizes, strict=True):
        if not _map_at(first + start, path, size):
            return None
    return memory, starts


def _map_at(address: int, path: str, size: int) -> bool:
    """Map a file at ``address``, and say whether that worked."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        flags = mmap.MAP_SHARED | _MAP_FIXED
        return _system_mmap()(address, size, mmap.PROT_READ, flags, descriptor, 0) == address
    finally:
        os.close(descriptor)


@functools.cache
def _system_mmap() -> Callable[[int, int, int, int, int, int], int]:
    """``mmap(address, size, protection, flags, descriptor, offset)`` of the C library."""
    function = ctypes.CDLL(None).mmap
    function.restype = ctypes.c_void_p
    function.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64)
    return function


def _map_limit() -> int:
    """How many maps a process may have."""
    try:
        return int(_MAP_LIMIT_FILE.read_text())
    except OSError:
        return _USUAL_MAP_LIMIT
