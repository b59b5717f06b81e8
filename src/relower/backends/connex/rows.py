"""Which host memory each row of the local store holds. `runtime.h` does the same in C++."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from math import gcd
from typing import NamedTuple

from relower.backends.connex.kernel import Access, Pattern


class Piece(NamedTuple):
    """The bytes behind one row: `lanes` elements from `start` on, in the lanes from `first_lane` on."""

    start: int
    pitch: int
    size: int
    lanes: int
    first_lane: int = 0
    is_backwards: bool = False  # the first lane has the last element

    @classmethod
    def of(cls, address: int, pitch: int, size: int, lanes: int, first_lane: int = 0) -> "Piece":
        """From the first lane's address, and a pitch of either sign."""
        return cls(address + min(pitch, 0) * (lanes - 1), abs(pitch), size, lanes, first_lane, pitch < 0)

    @property
    def end(self) -> int:
        return self.start + (self.lanes - 1) * self.pitch + self.size

    def overlaps(self, other: "Piece") -> bool:
        if not (self.lanes and other.lanes and self.start < other.end and other.start < self.end):
            return False
        period = gcd(self.pitch, other.pitch)  # the halves of an i32 vector interleave without touching
        return not (period and self.size <= (other.start - self.start) % period <= period - other.size)


class Stream(NamedTuple):
    """An access with its run-time operands. Equal streams share their rows."""

    pattern: Pattern
    pitch: int
    size: int
    lanes: int
    address: int
    stride: int
    low: int
    high: int
    first_lane: int

    @classmethod
    def of(cls, access: Access, address: int, pitch: int, stride: int, low: int, high: int) -> "Stream":
        lost = access.lanes - 1 if access.writes and not pitch else 0  # of lanes that write one place, the last wins
        return cls(access.pattern, pitch, access.size, access.lanes - lost, address, stride, low, high, lost)

    def after(self, passes: int) -> "Stream":
        return self._replace(address=self.address + passes * self.stride) if self.pattern is Pattern.MOVING else self

    def indices(self, passes: int) -> range:
        """Those of the rows that it needs, counted in strides from its address."""
        if self.pattern is Pattern.MOVING:
            return range(passes)
        if not self.stride:
            return range(1)
        first = -((self.address + (self.lanes - 1) * self.pitch - self.low) // self.stride)
        return range(first, max(first, (self.high - self.size - self.address) // self.stride) + 1)

    def piece(self, index: int) -> Piece:
        start = self.address + index * self.stride
        if self.pattern is not Pattern.TABLE:
            return Piece.of(start, self.pitch, self.size, self.lanes, self.first_lane)
        if not self.pitch:
            return Piece(start, 0, self.size, self.lanes * (self.low <= start <= self.high - self.size))
        first = max(0, -((start - self.low) // self.pitch))
        end = min(self.lanes, (self.high - self.size - start) // self.pitch + 1)
        return Piece(start + first * self.pitch, self.pitch, self.size, max(0, end - first), first)

    def hull(self, passes: int) -> Piece:
        """A piece that covers all that it touches."""
        indices = self.indices(passes)
        ends = (self.address + indices[0] * self.stride, self.address + indices[-1] * self.stride)
        period = gcd(self.pitch, self.stride * (len(indices) > 1)) or self.size
        row = (self.lanes - 1) * self.pitch
        return Piece(min(ends) + min(row, 0), period, self.size, (max(ends) - min(ends) + abs(row)) // period + 1)


class Directory:
    """The pieces that are in the local store. A dirty one overlaps no other."""

    def __init__(self) -> None:
        self.dirty: dict[int, Piece] = {}  # by row
        self._entries: dict[int, tuple[Piece, int]] = {}  # by start
        self._starts: list[int] = []
        self._longest = 0

    def find(self, pieces: list[Piece]) -> int | None:
        """The first row, if these are all here and in a row after another."""
        _, first = self._entries.get(pieces[0].start, (None, 0))
        found = all(self._entries.get(piece.start) == (piece, first + i) for i, piece in enumerate(pieces))
        return first if found else None

    def is_stale_on_host(self, piece: Piece) -> bool:
        return bool(self.dirty) and any(row in self.dirty for _, row in self._overlapping(piece))

    def add(self, piece: Piece, row: int) -> None:
        if piece.lanes:
            if piece.start not in self._entries:
                insort(self._starts, piece.start)
            self._entries[piece.start] = piece, row
            self._longest = max(self._longest, piece.end - piece.start)

    def forget(self, piece: Piece) -> None:
        """Drop every copy of bytes that are about to change."""
        for other, _ in list(self._overlapping(piece)):
            del self._entries[other.start]
            del self._starts[bisect_left(self._starts, other.start)]

    def _overlapping(self, piece: Piece) -> Iterator[tuple[Piece, int]]:
        starts = self._starts
        for start in starts[bisect_left(starts, piece.start - self._longest + 1) : bisect_left(starts, piece.end)]:
            if self._entries[start][0].overlaps(piece):
                yield self._entries[start]
