"""Global, shared, local and constant memory. Each turns addresses into places in its bytes, or faults."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from relower.emulate.sass.architecture import RESERVED_SHARED, STACK_TOP
from relower.emulate.sass.lanes import POISON, Fault, Misaligned, Stray, Values, some
from relower.errors import BadInput
from relower.sass.columns import Indices, Mask

_GRAIN = 128  # of allocations in shared memory
_FIRST_BUFFER = 0x1000_0000_0000 - 512  # every buffer straddles a multiple of 4 GiB, so that a lost carry shows
_BUFFER_BITS = 32
_HOSTS = range(0x4000, 0x7000)  # buffers that would lie where Linux puts a program's own memory, or on the windows
_PAGE = 1 << 16
_QUARANTINE = 256  # buffers that are freed before the first one's address is used again


def _padded(size: int) -> int:
    return -(-size // 16) * 16


def poisoned(size: int) -> Values:
    return np.full(_padded(size) // 4, POISON, np.uint32).view(np.uint8)


class Space(Protocol):
    @property
    def content(self) -> Values: ...

    def locate(self, addresses: Indices, lanes: Indices, size: int, *, writing: bool) -> Indices: ...


def _forbid(wrong: Values, addresses: Indices, lanes: Indices, size: int, space: str, why: str = "") -> None:
    if some(wrong):
        at = int(wrong.nonzero()[0][0])
        address = int(addresses[at]) % (1 << 64)
        message = f"stray access to {size} bytes at {space} address {address:#x}: {why or 'misaligned'}"
        raise (Stray if why else Misaligned)(message, int(lanes[at]))


def require_alignment(addresses: Indices, lanes: Indices, size: int, space: str) -> None:
    _forbid(addresses & size - 1, addresses, lanes, size, space)


class Lookup(NamedTuple):
    """What the threads that share a handle ask of its texture or surface."""

    mnemonic: str
    modifiers: Mapping[str, str]
    arguments: Mapping[str, Values]  # a word for each thread, by the names of `sass.table.texture.packing`


Texture: TypeAlias = Callable[[Lookup], Values]  # gives four words for each thread, by component


class GlobalMemory:
    """Buffers lie 4 GiB apart, and their bounds are exact. Bytes and addresses that were freed are used again."""

    def __init__(self) -> None:
        self.content = poisoned(0)
        self.objects: dict[int, Texture] = {}  # textures and surfaces, by handle
        self.heap = 8 << 20  # the most that a kernel's malloc gives; the driver's default
        self.observer: Callable[[Indices, bool], None] | None = None  # sees addresses before a load or a store
        self._used = 0
        self._lent: list[int] | None = None  # in a rehearsal
        self._promised: deque[int] = deque()  # after one
        self._live: set[int] = set()
        self._freed: deque[int] = deque()
        # The last entry stays empty, and takes the addresses that belong to no buffer.
        self._starts: Values = np.zeros(1, np.int64)
        self._sizes: Values = np.zeros(1, np.int64)

    def allocate(self, size: int) -> int:
        if size >> _BUFFER_BITS:
            raise BadInput(f"a buffer of {size:,} bytes is too large: the emulator's limit is 4 GiB")
        if self._used + _padded(size) > len(self.content):
            self._compact(_padded(size))
        number = self._next_number()
        if self._lent is not None:
            self._lent.append(number)
        self._starts[number], self._sizes[number] = self._used, size
        self._used += _padded(size)
        self._live.add(number)
        return _FIRST_BUFFER + (number << _BUFFER_BITS)

    def _next_number(self) -> int:
        if self._promised:
            return self._promised.popleft()
        if len(self._freed) > _QUARANTINE:
            return self._freed.popleft()
        added = np.zeros(1 + len(_HOSTS) * (len(self._sizes) - 1 in _HOSTS), np.int64)
        self._starts, self._sizes = np.append(self._starts, added), np.append(self._sizes, added)
        return len(self._sizes) - 2

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """Afterwards nothing has been freed or allocated, and the same addresses are given again."""
        lent: list[int] = []
        self._lent = lent
        try:
            yield
        finally:
            self._lent = None
            self._sizes[lent] = 0
            self._live.difference_update(lent)
            self._promised.extendleft(reversed(lent))

    def _compact(self, wanted: int) -> None:
        """Move the live buffers together, ahead of enough fresh poison that this is seldom needed."""
        kept, self._used = [], 0
        for number in self._live:
            kept.append(self.content[self._starts[number] :][: _padded(int(self._sizes[number]))])
            self._starts[number] = self._used
            self._used += len(kept[-1])
        self.content = np.concatenate([*kept, poisoned(self._used + wanted)])

    def free(self, address: int) -> None:
        number, offset = divmod(address - _FIRST_BUFFER, 1 << _BUFFER_BITS)
        if offset or number not in self._live:
            raise Fault(f"{address:#x} is freed, but is not allocated")
        if self._lent is None:
            self._sizes[number] = 0
            self._live.remove(number)
            self._freed.append(number)

    def buffer_at(self, address: int) -> tuple[int, int] | None:
        """The start and size of the buffer that holds this byte."""
        number, offset = divmod(address - _FIRST_BUFFER, 1 << _BUFFER_BITS)
        is_inside = number in self._live and offset < self._sizes[number]
        return (address - offset, int(self._sizes[number])) if is_inside else None

    def pages(self, addresses: Indices) -> set[int]:
        """The starts of the pages that hold these addresses. No access crosses a page."""
        return set((addresses - (addresses - _FIRST_BUFFER & _PAGE - 1)).tolist())

    def page(self, address: int) -> Values:
        """Cut at its buffer's end, and empty if that has been freed."""
        start, size = self.buffer_at(address) or (address, 0)
        return self.span(address, min(_PAGE, start + size - address))

    def span(self, address: int, size: int) -> Values:
        """Bytes of one buffer, valid until the next allocation."""
        number, offset = divmod(address - _FIRST_BUFFER, 1 << _BUFFER_BITS)
        if not 0 <= number < len(self._sizes) or offset + size > self._sizes[number]:
            raise BadInput(f"no buffer holds {size:,} bytes at {address:#x}")
        return self.content[self._starts[number] + offset :][:size]

    def locate(self, addresses: Indices, lanes: Indices, size: int, *, writing: bool) -> Indices:
        relative = addresses - _FIRST_BUFFER
        numbers = np.minimum(relative.view(np.uint64) >> _BUFFER_BITS, len(self._sizes) - 1).view(np.int64)
        offsets = relative & (1 << _BUFFER_BITS) - 1
        _forbid(offsets + size > self._sizes[numbers], addresses, lanes, size, "global", "outside every buffer")
        require_alignment(addresses, lanes, size, "global")
        if self.observer:
            self.observer(addresses, writing)
        return np.asarray(self._starts[numbers] + offsets)


class SharedMemory:
    """The reserved bytes and the rest of the last grain may be read, and hold poison."""

    def __init__(self, base: int, size: int, blocks: Indices) -> None:
        self._base, self._end = base, base + size
        self.allocated = -(-size // _GRAIN) * _GRAIN + RESERVED_SHARED
        self._starts = blocks * self.allocated
        self.content = poisoned(int(self._starts[-1]) + self.allocated)

    def locate(self, addresses: Indices, lanes: Indices, size: int, *, writing: bool) -> Indices:
        wrong = addresses > (self._end if writing else self.allocated) - size
        if writing and self._base:
            wrong |= addresses < self._base
        _forbid(wrong, addresses, lanes, size, "shared", f"the block has {self._base:#x} up to {self._end:#x}")
        require_alignment(addresses, lanes, size, "shared")
        return np.asarray(self._starts[lanes] + addresses)


class LocalMemory:
    def __init__(self, size: int, lanes: int) -> None:
        self._size = _padded(size)
        self.content = poisoned(self._size * lanes)

    def locate(self, addresses: Indices, lanes: Indices, size: int, *, writing: bool) -> Indices:
        offsets = addresses - (STACK_TOP - self._size)
        wrong = offsets.view(np.uint64) > self._size - size
        _forbid(wrong, addresses, lanes, size, "local", f"outside the stack of {self._size:,} bytes")
        require_alignment(addresses, lanes, size, "local")
        return lanes * self._size + offsets


@dataclass(frozen=True)
class Bank:
    """A constant bank. Bytes that the launch does not define hold poison."""

    content: Values  # ends in poison
    defined: Mask

    @staticmethod
    def of(parts: dict[int, bytes]) -> "Bank":
        content = poisoned(max((offset + len(part) for offset, part in parts.items()), default=0) + 16)
        defined = np.zeros(len(content), np.bool_)
        for offset, part in parts.items():
            content[offset : offset + len(part)] = np.frombuffer(part, np.uint8)
            defined[offset : offset + len(part)] = True
        return Bank(content, defined)

    def require(self, offset: int, size: int) -> None:
        if offset % size:
            raise Fault(f"{size} bytes of constants are read at the misaligned offset {offset:#x}")
        if offset < 0 or not some(self.defined[offset : offset + size]):
            raise Fault(f"the constant at {offset:#x} means nothing in this launch on this architecture")

    def locate(self, addresses: Indices, lanes: Indices, size: int, *, writing: bool) -> Indices:
        """ptxas loads indexed constants speculatively, so an index that is out of range gives poison."""
        require_alignment(addresses, lanes, size, "constant")
        return np.minimum(addresses, len(self.content) - 16)
