"""A process's memory on the card, and the host's memory that kernels can reach.

The latter stays in the process. It has a buffer in the emulator too, whose pages are fetched when a kernel first
touches them, and written back when the kernel ends.
"""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from relower.emulate.sass import Emulator
from relower.emulate.sass.lanes import Values
from relower.errors import BadInput
from relower.sass.columns import Indices
from relower.standin.process import Action, Order, Process
from relower.standin.status import Failure, Lacking, Status, require


class Kind(IntEnum):
    """As cudaMemoryType numbers them."""

    HOST = 1
    DEVICE = 2
    MANAGED = 3


@dataclass(frozen=True)
class Allocation:
    kind: Kind
    start: int  # for kernels
    size: int
    host: int = 0  # where the process has it
    flags: int = 0

    @property
    def is_registered(self) -> bool:
        return self.host not in (0, self.start)


class Memory:
    def __init__(self, emulator: Emulator, process: Process) -> None:
        self._buffers, self._process = emulator.memory, process
        self.size = self.available = emulator.memory_size()
        self._allocations: dict[int, Allocation] = {}
        self._on_host: dict[int, Allocation] = {}
        self._registered: dict[int, Allocation] = {}  # by the host's address
        self._fetched: dict[int, Values | None] = {}  # the pages that this launch touched, as the host had them
        self._journal: dict[int, Values] | None = None

    def allocate(self, size: int, kind: Kind = Kind.DEVICE, flags: int = 0) -> int:
        if not size:
            return 0
        require(size <= self.available, Status.OUT_OF_MEMORY)
        start = self._new_buffer(size)
        if kind is Kind.DEVICE:
            self._keep(Allocation(kind, start, size))
        elif self._process.ask(_mapping(Action.MAP, start, size)):
            self._keep(Allocation(kind, start, size, start, flags))
        else:
            self._buffers.free(start)
            raise Failure(Status.OUT_OF_MEMORY)
        return start

    def free(self, start: int, *kinds: Kind) -> None:
        if start:
            found = self._allocations.get(start)
            require(found and found.kind in kinds and not found.is_registered)
            self._release(self._allocations[start])

    def free_all(self) -> None:
        for allocation in list(self._allocations.values()):
            self._release(allocation)

    def register(self, host: int, size: int, flags: int) -> None:
        require(size and not self._buffers.buffer_at(host))
        self._process.read(host, 1), self._process.read(host + size - 1, 1)
        overlaps = any(host < at + each.size and at < host + size for at, each in self._registered.items())
        require(not overlaps, Status.HOST_MEMORY_ALREADY_REGISTERED)
        self._registered[host] = Allocation(Kind.HOST, self._new_buffer(size), size, host, flags)
        self._keep(self._registered[host])

    def unregister(self, host: int) -> None:
        require(host in self._registered, Status.HOST_MEMORY_NOT_REGISTERED)
        self._release(self._registered.pop(host))

    def manage(self, address: int) -> None:
        """Let the host reach a module's variables, at the addresses that kernels use."""
        if (found := self.find(address)) and not found.host:
            require(self._process.ask(_mapping(Action.MAP, found.start, found.size)), Status.OUT_OF_MEMORY)
            self._process.write(found.start, self.read(found.start, found.size))
            self._keep(Allocation(Kind.MANAGED, found.start, found.size, found.start))

    def _new_buffer(self, size: int) -> int:
        try:
            return self._buffers.allocate(size)
        except BadInput as error:
            raise Lacking(f"fails: {error}") from None
        except MemoryError:
            raise Failure(Status.OUT_OF_MEMORY) from None

    def _keep(self, allocation: Allocation) -> None:
        self._allocations[allocation.start] = allocation
        self.available -= allocation.size * (allocation.kind is not Kind.HOST)
        if allocation.host:
            self._on_host[allocation.start] = allocation

    def _release(self, allocation: Allocation) -> None:
        del self._allocations[allocation.start]
        self.available += allocation.size * (allocation.kind is not Kind.HOST)
        self._buffers.free(allocation.start)
        if self._on_host.pop(allocation.start, None) and not allocation.is_registered:
            self._process.ask(_mapping(Action.UNMAP, allocation.start, allocation.size))

    def find(self, address: int) -> Allocation | None:
        """None for the host's ordinary memory."""
        if buffer := self._buffers.buffer_at(address):
            return self._allocations.get(buffer[0]) or Allocation(Kind.DEVICE, *buffer)
        return next((each for at, each in self._registered.items() if at <= address < at + each.size), None)

    def _on_the_host(self, address: int, size: int) -> int | None:
        """Where the process has these bytes, unless only the card has them."""
        found = self.find(address) if self._buffers.buffer_at(address) else None
        if not found:
            return address
        require(address + size <= found.start + found.size)
        return found.host + address - found.start if found.host else None

    def read(self, address: int, size: int) -> bytes:
        """Of any kind."""
        host = self._on_the_host(address, size)
        return self._buffers.span(address, size).tobytes() if host is None else self._process.read(host, size)

    def write(self, address: int, content: bytes) -> None:
        if (host := self._on_the_host(address, len(content))) is None:
            self._buffers.span(address, len(content))[:] = np.frombuffer(content, np.uint8)
        else:
            self._process.write(host, content)

    @contextmanager
    def launching(self) -> Iterator[None]:
        self._buffers.observer = self.touch if self._on_host else None
        try:
            yield
        finally:
            fetched, self._fetched = self._fetched, {}
            for page, before in fetched.items():
                if before is not None:
                    self._write_back(page, before)

    @contextmanager
    def journal(self) -> Iterator[dict[int, Values]]:
        """In a launch: the pages that are stored to, as they were before."""
        self._journal, self._buffers.observer = {}, self.touch
        try:
            yield self._journal
        finally:
            self._journal = None

    def touch(self, addresses: Indices, writing: bool) -> None:
        journal = self._journal if writing else None
        if journal is not None or self._on_host:
            for page in self._buffers.pages(addresses):
                if page not in self._fetched:
                    self._fetched[page] = self._fetch(page)
                if journal is not None and page not in journal:
                    journal[page] = self._buffers.page(page).copy()

    def _fetch(self, page: int) -> Values | None:
        content = self._buffers.page(page)
        if (host := self._on_the_host(page, len(content))) is None:
            return None
        content[:] = fetched = np.frombuffer(self._process.read(host, len(content)), np.uint8)
        return fetched

    def _write_back(self, page: int, before: Values) -> None:
        """Only what changed, since the host's other threads may be writing beside it."""
        after = self._buffers.page(page)
        edges = np.flatnonzero(np.diff(after != before, prepend=False, append=False))
        for start, end in edges.reshape(-1, 2).tolist():
            self.write(page + start, after[start:end].tobytes())


def _mapping(action: Action, start: int, size: int) -> Order:
    return Order(action, start - start % mmap.PAGESIZE, size + start % mmap.PAGESIZE)
