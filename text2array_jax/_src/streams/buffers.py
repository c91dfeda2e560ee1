"""One source as a chain of buffers, each shuffled and packed by itself."""

import functools
import hashlib
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar, final

import attrs
import numpy as np

from text2array_jax._src.core import seeds
from text2array_jax._src.core.ragged import Column
from text2array_jax._src.core.samples import Array
from text2array_jax._src.data.columns import probe_checksum
from text2array_jax._src.data.dataset import Dataset, table_of
from text2array_jax._src.data.table import FieldTable
from text2array_jax._src.streams.packing import Packing
from text2array_jax._src.streams.sources import Source

T = TypeVar("T")


class Address(NamedTuple):
    """A buffer of a source: the passes before it, its group of blocks, and its part of that."""

    passes: int = 0
    group: int = 0
    part: int = 0


@final
@attrs.define(eq=False, slots=False)
class Buffer:
    """Some rows of a source. It lives as long as a cursor is in it, or in the one before."""

    reader: "Reader"
    address: Address
    table: FieldTable[Column]
    #: The rows of the table, in the order in which they are used.
    order: Array
    _next: "Callable[[], Buffer | None] | None" = attrs.field(default=None, init=False)

    @functools.cached_property
    def checksum(self) -> str:
        """Tells these rows from those that other data, functions or fields would give."""
        columns = {name: field.values for name, field in self.table.items()}
        return probe_checksum(columns, hashlib.sha256(b"%d" % len(self.order)))

    def read_ahead(self) -> None:
        """Start a thread that reads the next buffer, unless one has been started."""
        if self._next is None:
            self._next = in_background(self._read_next)

    def next(self) -> "Buffer | None":
        """The next buffer, if there is one. After an error, the next call tries again."""
        waiting, self._next = self._next or self._read_next, None
        found = waiting()
        self._next = lambda: found
        return found

    def leave(self) -> None:
        """Let go of the next buffer, or a forgotten loop would keep all later ones in memory."""
        self._next = None

    def _read_next(self) -> "Buffer | None":
        return self.reader.first_from(self.address._replace(part=self.address.part + 1))


def in_background(read: Callable[..., T], *arguments: object) -> Callable[[], T]:
    """Call ``read`` in a thread that ends with it. Gives a function that waits for the result."""
    pool = ThreadPoolExecutor(1, "text2array_jax")
    future = pool.submit(read, *arguments)
    pool.shutdown(wait=False)
    return future.result


@final
@attrs.define(eq=False)
class Reader:
    """Makes the buffers of one source. Saved states rely on its orders, which may never change."""

    name: str
    source: Source
    packing: Packing | None
    #: None leaves everything in order.
    seed: int | None
    repeat: bool
    _lock: threading.Lock = attrs.field(factory=threading.Lock, init=False)
    _alive: weakref.WeakValueDictionary[Address, Buffer] = attrs.field(
        factory=weakref.WeakValueDictionary, init=False
    )
    _fingerprint: str | None = attrs.field(default=None, init=False)
    _shares: Array | None = attrs.field(default=None, init=False)
    #: A pass, and the blocks of each of its groups.
    _grouped: tuple[int, list[Array]] | None = attrs.field(default=None, init=False)

    def fingerprint(self) -> str:
        """That of the source."""
        self._fingerprint = self._fingerprint or self.source.fingerprint()[:16]
        return self._fingerprint

    def at(self, address: Address) -> Buffer | None:
        """The buffer at ``address``, if there is one."""
        with self._lock:
            return self._buffer(address) if address.group < len(self._groups(address)) else None

    def first_from(self, address: Address) -> Buffer | None:
        """The first buffer with rows from ``address`` on; None if the source is used up."""
        with self._lock:
            while True:
                if found := self._first_in_pass(address):
                    return found
                if address == Address(address.passes):
                    raise ValueError(f"source '{self.name}' has no rows: check it, or leave it out")
                if not self.repeat:
                    return None
                if self.source.reads_once:
                    raise ValueError(
                        f"source '{self.name}' is a generator, which is used up and cannot repeat: "
                        "pass repeat=False, or an object whose __iter__ starts over"
                    )
                address = Address(address.passes + 1)

    def _first_in_pass(self, address: Address) -> Buffer | None:
        while address.group < len(self._groups(address)):
            if (buffer := self._buffer(address)) is None:
                address = Address(address.passes, address.group + 1)
            elif len(buffer.order):
                return buffer
            else:
                address = address._replace(part=address.part + 1)
        return None

    def _groups(self, address: Address) -> list[Array]:
        """The blocks of a pass, in groups that each about fill a buffer."""
        if self._shares is None:
            self._shares = self.source.shares()
        if self._grouped is None or self._grouped[0] != address.passes:
            order = self._order(len(self._shares), address.passes, "blocks")
            before = np.cumsum(np.append(0, self._shares[order]))[:-1]
            firsts = np.unique(before.astype(np.int64), return_index=True)[1]
            self._grouped = address.passes, np.split(order, firsts)[1:]
        return self._grouped[1]

    def _order(self, count: int, *key: int | str) -> Array:
        if self.seed is None:
            return np.arange(count)
        return seeds.permutation(count, self.seed, "stream", self.name, *key)

    def _buffer(self, address: Address) -> Buffer | None:
        if buffer := self._alive.get(address):
            return buffer
        group = self._groups(address)[address.group]
        try:
            if (data := self.source.read(group, address.part)) is None:
                return None
            table = self._rows(data, address)
        except Exception as error:
            error.add_note(f"in a buffer of the source '{self.name}'")
            raise
        order = self._order(table.size, *address, "rows")
        self._alive[address] = buffer = Buffer(self, address, table, order)
        self.source.release_after(buffer, group)
        return buffer

    def _rows(self, data: Dataset, address: Address) -> FieldTable[Column]:
        table = table_of(data)
        if self.packing is None or not table.size:
            return table
        if self.seed is None:
            return self.packing(table, None)
        [seed] = seeds.random_bits(1, self.seed, "stream", self.name, *address, "pack").tolist()
        return self.packing(table, seed)
