"""Find room in an ELF file's table of segments for one more."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from relower.containers import elf
from relower.containers.host import Region
from relower.containers.span import Span, align

_SHT_HASH, _SHT_DYNAMIC, _SHT_DYNSYM, _SHT_GNU_HASH = 5, 6, 11, 0x6FFFFFF6
_SHT_VERSIONS = (0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF)
_NT_GNU_BUILD_ID, _NT_GNU_PROPERTY = b"\3\0\0\0GNU\0", b"\5\0\0\0GNU\0"
_NOTES_READ = 1 << 10  # bytes
_SPARE_ENTRIES = 7  # patchelf 0.14 adds its own without a look at the sections that follow a moved one
_ALIGNMENT = 8  # the most that a movable section needs

# The sections that only the table of segments or one dynamic tag refers to.
DYNAMIC_TAGS = {_SHT_HASH: 4, _SHT_DYNSYM: 6, _SHT_GNU_HASH: 0x6FFFFEF5}
_MOVABLE = (elf.SHT_NOTE, *DYNAMIC_TAGS)
_MOVED_BY_PATCHELF = (*_MOVABLE, *_SHT_VERSIONS, _SHT_DYNAMIC, elf.SHT_STRTAB, elf.SHT_RELA)


class Move(NamedTuple):
    section: int
    old: Region
    start: int  # in the new segment

    @property
    def end(self) -> int:
        return align(self.start + self.old.size, _ALIGNMENT)


def spare_note(file: Span, segments: elf.Records) -> int | None:
    """Never the GNU properties, which the loader acts on. The build id goes last: debuggers find symbols by it."""
    notes = np.flatnonzero(segments["type"] == elf.PT_NOTE).tolist()
    heads = {
        index: file.peek(int(segments[index]["offset"]), min(int(segments[index]["file_size"]), _NOTES_READ))
        for index in notes
    }
    spare = (index for index in notes if _NT_GNU_PROPERTY not in heads[index])
    return min(spare, key=lambda index: _NT_GNU_BUILD_ID in heads[index], default=None)


def are_movable(sections: elf.Records, names: Sequence[str]) -> NDArray[np.bool_]:
    kinds = sections["type"].tolist()
    return np.array([kind in _MOVABLE or name == ".interp" for kind, name in zip(kinds, names, strict=True)], bool)


def moves_to_grow(table: int, segments: elf.Records, sections: elf.Records, names: Sequence[str]) -> list[Move] | None:
    """The sections that must make way for one more entry in the table at this offset. None if they cannot."""
    tries = (_moves(table, entries, segments, sections, names) for entries in range(1 + _SPARE_ENTRIES, 0, -1))
    return next((moves for moves in tries if moves is not None), None)


def _moves(
    table: int, entries: int, segments: elf.Records, sections: elf.Records, names: Sequence[str]
) -> list[Move] | None:
    wanted = Region(table + segments.nbytes, entries * elf.SEGMENT.itemsize, 0)
    loads = [_region(each, "file_size") for each in segments[segments["type"] == elf.PT_LOAD]]
    if not len(sections) or not any(load.holds(table) and wanted.end <= load.end for load in loads):
        return None
    moves: list[Move] = []
    movable = are_movable(sections, names)
    for index in np.flatnonzero((sections["type"] != elf.SHT_NOBITS) & (sections["offset"] < wanted.end)).tolist():
        if _overlap(old := _region(sections[index], "size"), wanted):
            if not (movable[index] and any(load.holds(old.offset) and old.end <= load.end for load in loads)):
                return None
            moves.append(Move(index, old, moves[-1].end if moves else 0))
    leaving = [move.old for move in moves]
    for segment in segments[segments["type"] != elf.PT_LOAD]:
        region = _region(segment, "file_size")
        if region not in leaving and any(_overlap(region, each) for each in (wanted, *leaving)):
            return None
    return moves


def anchors(segments: elf.Records, sections: elf.Records, names: Sequence[str]) -> elf.Records:
    """An empty section for each segment that patchelf could empty, as it does once that is not the last.

    GNU strip gives a segment without sections an offset that cannot be mapped.
    """
    may_leave = np.isin(sections["type"], _MOVED_BY_PATCHELF) | are_movable(sections, names)
    staying = sections["address"][(sections["flags"] & elf.SHF_ALLOC != 0) & ~may_leave]
    found = []
    for load in segments[segments["type"] == elf.PT_LOAD]:
        offset, size, address = _region(load, "memory_size")
        if offset and size and not ((staying >= address) & (staying - address < size)).any():
            flags = elf.SHF_ALLOC | elf.SHF_WRITE * bool(load["flags"] & elf.PF_W)
            found.append((0, elf.SHT_PROGBITS, flags, address, offset, 0, 0, 0, 1, 0))
    return np.array(found, elf.SECTION)


def _region(record: np.void, size: str) -> Region:
    return Region(int(record["offset"]), int(record[size]), int(record["address"]))


def _overlap(one: Region, other: Region) -> bool:
    return max(one.offset, other.offset) < min(one.end, other.end)
