"""What ELF and PE libraries share: fatbins in their data, and wrappers that hand each to the CUDA runtime."""

import struct
from abc import ABC, abstractmethod
from bisect import bisect_left, insort
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from relower.containers.span import Piece, Span, align, length, overlaid, zeros
from relower.errors import Refused

WRAPPER_MAGIC = struct.pack("<I", 0x466243B1)
POINTER_AT = 8  # after the magic and the version
LINKED = 2  # the version that a device link writes; ordinary wrappers have 1

# cuobjdump lists only the first section of fatbins. Below this saving, all go in the new one, so that it lists them.
WORTH_REUSING = 1 << 20
_MOST_PADDING = 1 << 16

Edit = tuple[int, list[Piece]]


class Region(NamedTuple):
    offset: int
    size: int
    address: int

    @property
    def end(self) -> int:
        return self.offset + self.size

    def holds(self, offset: int) -> bool:
        return self.offset <= offset < self.end


@dataclass(frozen=True)
class Wrapper:
    version: int
    fatbin: int  # the offset that it points at
    pointers: tuple[int, ...]  # the offsets of all copies of that pointer


class Host(ABC):
    """A library or executable of one format."""

    file: Span
    processor: str  # "x86-64" or "aarch64"
    needed: list[str]  # the libraries that it links against
    mapped: list[Region]  # all that the loader maps
    data: list[Region]  # where fatbins and wrappers may be
    wrapper_tables: list[Region]  # sections that hold only wrappers
    fatbin_tables: list[Region]  # sections that hold only fatbins, which only wrappers refer to
    annex: Region | None  # what an earlier port appended
    trailer: list[Piece]  # a payload after all that the headers describe. It is repeated at the new end
    obstacle: Refused | None = None  # why fatbins cannot be moved
    is_signed = False
    survives_strip = True

    @abstractmethod
    def pointer(self, offset: int) -> tuple[int, tuple[int, ...]]:
        """The address that the loader leaves in the slot at `offset`, and the offsets that state it."""

    @abstractmethod
    def annex_address(self) -> int:
        """Where appended fatbins will be mapped."""

    @abstractmethod
    def extended(self, edits: list[Edit], annex: list[Piece], *, supersedes: bool) -> list[Piece]:
        """The file with `edits` made and `annex` mapped. It supersedes the fatbin section if it has all the fatbins."""

    def edited(self, edits: list[Edit]) -> list[Piece]:
        return overlaid(self.file, edits)

    def offset_of(self, address: int) -> int | None:
        inside = (region for region in self.mapped if 0 <= address - region.address < region.size)
        return next((region.offset + address - region.address for region in inside), None)

    def address_of(self, offset: int) -> int | None:
        return next((region.address + offset - region.offset for region in self.mapped if region.holds(offset)), None)

    def with_fatbins(
        self,
        wrappers: list[Wrapper],
        old_sizes: Mapping[int, int],
        grown: Mapping[int, list[Piece]],
        others: list[Edit],
    ) -> list[Piece]:
        """The file with the fatbins at some offsets replaced, in the space of the old ones as far as that goes."""
        moved = {
            offset: grown.get(offset) or [self.file.part(offset, size, "a fatbin")]
            for offset, size in old_sizes.items()
            if offset in grown or (self.annex and self.annex.holds(offset))
        }
        holes = list(self._holes({offset: old_sizes[offset] for offset in moved}))
        placed = _pack({offset: align(length(pieces), 8) for offset, pieces in moved.items()}, holes)
        is_complete = sum(map(len, placed.values())) == len(moved)
        if not is_complete and len(moved) == len(old_sizes) and sum(hole.size for hole in holes) < WORTH_REUSING:
            placed = {}
        addresses: dict[int, int] = {}

        def lay_out(offsets: list[int], address: int) -> list[Piece]:
            pieces: list[Piece] = []
            for offset in sorted(offsets):
                addresses[offset], size = address, length(moved[offset])
                pieces += [*moved[offset], bytes(-size % 8)]
                address += align(size, 8)
            return pieces

        edits = list(others)
        for hole, offsets in placed.items():
            pieces = lay_out(offsets, hole.address)
            edits.append((hole.offset, [*pieces, zeros(hole.size - length(pieces))]))
        supersedes = not addresses and len(moved) == len(old_sizes)
        annex = lay_out([offset for offset in moved if offset not in addresses], self.annex_address())
        for wrapper in wrappers:
            if wrapper.fatbin in addresses:
                edits += [(at, [addresses[wrapper.fatbin].to_bytes(8, "little")]) for at in wrapper.pointers]
        if not annex and not self.annex:
            return self.edited(edits)
        return self.extended(edits, annex or [bytes(8)], supersedes=supersedes)

    def _holes(self, vacated: Mapping[int, int]) -> Iterator[Region]:
        """Runs of vacated fatbins. Outside a fatbin section, code might address the old bytes directly."""
        for table in self.fatbin_tables:
            runs: list[list[int]] = []
            for offset in sorted(offset for offset in vacated if table.holds(offset) and offset % 8 == 0):
                if not runs or align(runs[-1][1], 8) != offset:
                    runs.append([offset, offset])
                runs[-1][1] = offset + vacated[offset]
            for start, end in runs:
                if (address := self.address_of(start)) is not None:
                    yield Region(start, end - start, address)


def _pack(sizes: Mapping[int, int], holes: list[Region]) -> dict[Region, list[int]]:
    """Largest first, each into the tightest hole that takes it."""
    placed: dict[Region, list[int]] = {hole: [] for hole in holes}
    room = sorted((hole.size, hole) for hole in holes)
    for offset in sorted(sizes, key=lambda offset: -sizes[offset]):
        index = bisect_left(room, sizes[offset], key=lambda pair: pair[0])
        if index < len(room):
            left, hole = room.pop(index)
            placed[hole].append(offset)
            insort(room, (left - sizes[offset], hole))
    return placed


def trailer_after(file: Span, end: int) -> list[Piece]:
    """Its reader may look for it at the file's end or at a fixed offset. Padding does not count."""
    size = len(file) - end
    is_padding = size <= 0 or (size <= _MOST_PADDING and not any(file.peek(end, size)))
    return [] if is_padding else [file.part(end, size, "the trailer")]


def text_at(file: Span, offset: int) -> str:
    """A library's name, from a string table."""
    return file.peek(offset, 256).partition(b"\0")[0].decode("utf-8", "surrogateescape")
