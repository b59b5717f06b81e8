"""Linux libraries and executables. New fatbins go in a read-only segment at the end."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from relower.containers import elf, fatbin
from relower.containers.elf_table import DYNAMIC_TAGS, Move, anchors, are_movable, moves_to_grow, spare_note
from relower.containers.host import Edit, Host, Region, text_at, trailer_after
from relower.containers.kinds import HEAD, Unlinked
from relower.containers.span import Piece, Span, align, length, overlaid, zeros
from relower.errors import BadInput, Reason, Refused

_PROCESSORS = {elf.EM_X86_64: "x86-64", elf.EM_AARCH64: "aarch64"}
_RELATIVE = {"x86-64": 8, "aarch64": 1027}
_LARGEST_PAGE = {"x86-64": 1 << 12, "aarch64": 1 << 16}
_LARGEST_ALIGNMENT = 1 << 30
_ADDRESS_SPACE = 1 << 47
_FATBINS, _WRAPPERS = ".nv_fatbin", ".nvFatBinSegment"

_DYNAMIC = np.dtype([("tag", "<u8"), ("value", "<u8")])
_DT_NULL, _DT_NEEDED, _DT_STRTAB, _DT_RELA, _DT_RELASZ, _DT_ANDROID_RELA = 0, 1, 5, 7, 8, 0x60000011
_PT_INTERP, _PN_XNUM = 3, 0xFFFF


class _SpanElf(elf.Elf):
    def __init__(self, file: Span) -> None:
        self.file = file
        super().__init__(b"")

    def read(self, offset: int, size: int, what: str) -> bytes:
        return self.file.read(offset, size, what)


class ElfHost(Host):
    def __init__(self, file: Span) -> None:
        self.file = file
        self._elf = _SpanElf(file)
        self.processor = self._check_header()
        self._segments, self._sections = self._elf.segments(), self._elf.sections()
        self._names = self._elf.section_names(self._sections)
        self._loads = self._segments[self._segments["type"] == elf.PT_LOAD]
        self.mapped = [self._region(load, "file_size", "a segment") for load in self._loads]
        if not self.mapped:
            raise BadInput("damaged: it has no segment to load")
        if not len(self._sections) and b"UPX!" in file.peek(0, HEAD):
            raise Refused(Reason.UNSUPPORTED_FILE, "it is packed with UPX; unpack it with `upx -d`")
        self._read_sections()
        self._read_dynamic()
        self._find_room()

    def _check_header(self) -> str:
        header = self._elf.header
        if header["type"] == elf.ET_REL:
            raise Unlinked
        if header["machine"] not in _PROCESSORS or header["type"] not in (elf.ET_DYN, elf.ET_EXEC):
            found = f"type {header['type']} for machine {header['machine']}"
            raise Refused(Reason.UNSUPPORTED_FILE, f"an ELF file of {found}, not an x86-64 or aarch64 program")
        return _PROCESSORS[header["machine"]]

    def _region(self, record: np.void, size: str, what: str) -> Region:
        if record[size]:
            self.file.part(record["offset"], record[size], what)
        return Region(int(record["offset"]), int(record[size]), int(record["address"]))

    def _read_sections(self) -> None:
        named = [
            (name, self._region(section, "size", "a section"))
            for name, section in zip(self._names, self._sections, strict=True)
            if section["type"] in (elf.SHT_PROGBITS, elf.SHT_STRTAB)
            and section["flags"] & (elf.SHF_ALLOC | elf.SHF_EXECINSTR) == elf.SHF_ALLOC
        ]
        self.data = [region for _, region in named] or self.mapped
        self.wrapper_tables = [region for name, region in named if name == _WRAPPERS]
        self.fatbin_tables = [region for name, region in named if name == _FATBINS]

    def _read_dynamic(self) -> None:
        entries: list[tuple[int, int]] = []
        for segment in self._segments[self._segments["type"] == elf.PT_DYNAMIC][:1]:
            count = int(segment["file_size"]) // _DYNAMIC.itemsize
            table = self._elf.records(_DYNAMIC, segment["offset"], count, "the dynamic table")
            entries = table[: np.append(table["tag"], _DT_NULL).argmin()].tolist()
            self._dynamic_at = int(segment["offset"])
        self._dynamic, tags = entries, dict(entries)
        self.needed = [
            text_at(self.file, self._table(tags.get(_DT_STRTAB, 0)) + value)
            for tag, value in entries
            if tag == _DT_NEEDED
        ]
        self._is_packed = _DT_ANDROID_RELA in tags
        self._relocation_count = tags.get(_DT_RELASZ, 0) // elf.RELA.itemsize
        self._relocations_at = self._table(tags.get(_DT_RELA, 0)) if self._relocation_count else 0

    def _table(self, address: int) -> int:
        offset = self.offset_of(address)
        if offset is None:
            raise BadInput(f"damaged: the dynamic table points at {address:#x}, which is in no segment")
        return offset

    @cached_property
    def _relocations(self) -> tuple[elf.Records, NDArray[np.intp]]:
        """In order of the address that each fills, with its place in the file's table."""
        table = self._elf.records(elf.RELA, self._relocations_at, self._relocation_count, "the relocations")
        order = np.argsort(table["offset"])
        return table[order], order

    def pointer(self, offset: int) -> tuple[int, tuple[int, ...]]:
        relocations, order = self._relocations
        address = self.address_of(offset) or 0
        index = bisect_left(relocations["offset"], address)
        if self._is_packed:
            raise Refused(Reason.UNSUPPORTED_FILE, "its relocations are in Android's packed format")
        if index == len(relocations) or relocations[index]["offset"] != address:  # RELR, or a fixed address
            return int.from_bytes(self.file.read(offset, 8, "a wrapper"), "little"), (offset,)
        if (kind := relocations[index]["type"]) != _RELATIVE[self.processor]:
            raise Refused(Reason.UNSUPPORTED_FILE, f"a wrapper finds its fatbin through a relocation of type {kind}")
        addend_at = self._relocations_at + int(order[index]) * elf.RELA.itemsize + elf.REL.itemsize
        return int(relocations[index]["addend"]), (offset, addend_at)

    def _find_room(self) -> None:
        self._alignment = max(_LARGEST_PAGE[self.processor], int(self._loads["alignment"].max()))
        top = max(int(load["address"]) + int(load["memory_size"]) for load in self._loads)
        if self._alignment > _LARGEST_ALIGNMENT or top > _ADDRESS_SPACE or len(self._segments) >= _PN_XNUM - 1:
            raise BadInput("damaged: its segments cannot be loaded")
        self.annex = self._earlier_annex()
        self.trailer = trailer_after(self.file, self._end)
        self._kept = self.annex.offset if self.annex else len(self.file)
        self._offset = self._kept if self.annex else align(self._kept, self._alignment)
        self._address = self.annex.address if self.annex else align(top, self._alignment)
        table = self._elf.header["segments_offset"]
        self._moves: list[Move] = []
        self._head: list[Piece] = []  # the sections that made way for the table, which come before the fatbins
        if self.annex:
            self.fatbin_tables = [table for table in self.fatbin_tables if not self.annex.holds(table.offset)]
            self._slot: int | None = int(np.flatnonzero(self._segments["type"] == elf.PT_LOAD)[-1])
            self.survives_strip = not self.annex.holds(table)
            if self.survives_strip:
                self._head = [self.file.part(self.annex.offset, self._head_size(self.annex), "a segment")]
        else:
            self._slot = spare_note(self.file, self._segments)
            moves = [] if self._slot is not None else moves_to_grow(table, self._segments, self._sections, self._names)
            self.survives_strip, self._moves = moves is not None, moves or []
            for move in self._moves:
                self._head += [self.file.part(*move.old[:2], "a section"), bytes(move.end - move.start - move.old.size)]
        # With no slot to take and no room to grow, the table moves to the head of the new segment.
        count = len(self._segments) + (self._slot is None)
        self._table_size = 0 if self.survives_strip else count * elf.SEGMENT.itemsize
        is_program = _PT_INTERP in self._segments["type"] or self._elf.header["type"] == elf.ET_EXEC
        if is_program and not (self.survives_strip or self.annex):
            # Kernels before 5.18 take a program's table to be as far from its first segment in memory as on disk.
            base = self.mapped[0].address - self.mapped[0].offset
            self._offset = max(self._offset, self._address - base)
            self._address = base + self._offset
            if self._offset - self._kept > _LARGEST_ALIGNMENT or not 0 <= base < _ADDRESS_SPACE:
                self.obstacle = Refused(Reason.UNSUPPORTED_FILE, "it has no room for another segment")

    @cached_property
    def _end(self) -> int:
        """Of all that the headers describe."""
        header, stored = self._elf.header, self._sections[self._sections["type"] != elf.SHT_NOBITS]
        parts = [
            (header["segments_offset"], self._segments.nbytes),
            (header["sections_offset"], self._sections.nbytes),
            *self._segments[["offset", "file_size"]].tolist(),
            *stored[1:][["offset", "size"]].tolist(),
        ]
        return int(max(offset + size for offset, size in parts if size))

    def _head_size(self, segment: Region) -> int:
        """What a port may have put before the fatbins."""
        if self._elf.header["segments_offset"] == segment.offset:
            return self._segments.nbytes
        moved = self._sections[are_movable(self._sections, self._names)][["offset", "size"]].tolist()
        ends = (offset + size - segment.offset for offset, size in moved if segment.holds(offset))
        return align(max(ends, default=0), 8)

    def _earlier_annex(self) -> Region | None:
        """The last segment, if it holds fatbins and nothing but the section table and a trailer follows it."""
        last = self.mapped[-1]
        head = self._head_size(last)
        start = self.file.peek(last.offset + head, 8)
        is_ours = (
            len(self.mapped) > 1
            and self._loads[-1]["flags"] == elf.PF_R
            and (start == fatbin.SIGNATURE or (start == bytes(8) and last.size == head + 8))
            and last.end + self._sections.nbytes == self._end
            and (not len(self._sections) or self._sections[-1]["offset"] == last.offset + head)
        )
        return last if is_ours else None

    def annex_address(self) -> int:
        return self._address + self._table_size + length(self._head)

    def extended(self, edits: list[Edit], annex: list[Piece], *, supersedes: bool) -> list[Piece]:
        offset, address, head = self._offset, self._address, self.annex_address() - self._address
        covered, size = Region(offset + head, length(annex), address + head), head + length(annex)
        header, annex = self._elf.records(elf.HEADER, 0, 1, "the ELF header").copy(), [*self._head, *annex]
        segments = self._new_segments((elf.PT_LOAD, elf.PF_R, offset, address, address, size, size, self._alignment))
        header["segment_count"], own = len(segments), segments["type"] == elf.PT_PHDR
        if self._table_size:
            header["segments_offset"] = offset
            segments[own] = (elf.PT_PHDR, elf.PF_R, offset, address, address, self._table_size, self._table_size, 8)
            annex = [segments.tobytes(), *annex]
        else:
            if self._slot is None:
                segments["file_size"][own] = segments["memory_size"][own] = segments.nbytes
            edits = [*edits, *self._moved_tags(), (int(header["segments_offset"][0]), [segments.tobytes()])]
        if len(self._sections):
            sections = self._new_sections(covered, supersedes)
            is_extended = len(sections) >= elf.SHN_LORESERVE
            sections["size"][0], header["section_count"] = (len(sections), 0) if is_extended else (0, len(sections))
            header["sections_offset"] = offset + size
            annex = [*annex, sections.tobytes()]
        kept = overlaid(self.file.part(0, self._kept, "the file"), [(0, [header.tobytes()]), *edits])
        return [*kept, zeros(offset - self._kept), *annex, *self.trailer]

    def _moved_tags(self) -> Iterator[Edit]:
        for move in self._moves:
            entry = DYNAMIC_TAGS.get(int(self._sections[move.section]["type"])), move.old.address
            if entry in self._dynamic:
                value_at = self._dynamic_at + self._dynamic.index(entry) * _DYNAMIC.itemsize + 8
                yield value_at, [(self._address + move.start).to_bytes(8, "little")]

    def _new_segments(self, load: tuple[int, ...]) -> elf.Records:
        """The loader wants segments in order of address."""
        others = self._segments.copy() if self._slot is None else np.delete(self._segments, self._slot)
        for move in self._moves:
            over = (others["offset"] == move.old.offset) & (others["file_size"] == move.old.size)
            others["offset"][over] = self._offset + move.start
            others["address"][over] = others["physical_address"][over] = self._address + move.start
        after = np.flatnonzero(others["type"] == elf.PT_LOAD)[-1] + 1
        return np.insert(others, after, np.array(load, elf.SEGMENT))

    def _new_sections(self, covered: Region, supersedes: bool) -> elf.Records:
        """`strip` drops bytes that no section covers."""
        sections = self._sections.copy()
        old = [index for index, name in enumerate(self._names) if name == _FATBINS]
        name = sections["name"][old[0]] if old else 0
        if supersedes:
            sections["name"][old] += 1  # drops the dot, with no change to the string table
        new = (name, elf.SHT_PROGBITS, elf.SHF_ALLOC, covered.address, covered.offset, covered.size, 0, 0, 8, 0)
        for move in self._moves:
            sections["offset"][move.section] = self._offset + move.start
            sections["address"][move.section] = self._address + move.start
        before = [sections[:-1]] if self.annex else [sections, anchors(self._segments, self._sections, self._names)]
        return np.concatenate([*before, np.array([new], elf.SECTION)])
