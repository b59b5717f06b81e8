"""Windows libraries and executables. New fatbins go in a read-only section of their own."""

import struct
from typing import NamedTuple

import numpy as np

from relower.containers.host import Edit, Host, Region, text_at, trailer_after
from relower.containers.span import Piece, Span, align, chunks, length, overlaid, zeros
from relower.errors import BadInput, Reason, Refused

_PROCESSORS = {0x8664: "x86-64", 0xAA64: "aarch64"}
_FATBINS, _WRAPPERS, _ANNEX = b".nv_fatb", b".nvFatBi", b".relower"
_EXECUTABLE, _READ_ONLY_DATA = 0x20000000, 0x40000040
_LARGEST_IMAGE = 1 << 31

# Offsets from the PE signature
_SECTION_COUNT, _OPTIONAL_HEADER, _IMAGE_SIZE, _CHECKSUM, _DIRECTORIES = 6, 24, 80, 88, 136
_HEADER = struct.Struct("<4sHH12xH2xH22xQII20xII40xI")
_IMPORTS, _CERTIFICATES = 1, 4
_IMPORT = struct.Struct("<12xI4x")
_MOST_IMPORTS = 4096
_SECTION = struct.Struct("<8sIIII12xI")


class _Header(NamedTuple):
    signature: bytes
    machine: int
    section_count: int
    optional_size: int
    magic: int
    base: int
    section_alignment: int
    file_alignment: int
    headers_size: int
    checksum: int
    directory_count: int


class _Section(NamedTuple):
    name: bytes
    memory_size: int
    address: int  # from the image's base
    file_size: int
    offset: int
    flags: int


class PeHost(Host):
    def __init__(self, file: Span) -> None:
        self.file = file
        self._start = int.from_bytes(file.read(0x3C, 4, "the DOS header"), "little")
        self._header = header = _Header(*_HEADER.unpack(file.read(self._start, _HEADER.size, "the PE header")))
        self.processor = self._check_header()
        self._table = self._start + _OPTIONAL_HEADER + header.optional_size
        table = file.read(self._table, header.section_count * _SECTION.size, "the section table")
        sections = [_Section(*fields) for fields in _SECTION.iter_unpack(table)]
        if any(section.name.startswith(b"UPX") for section in sections):
            raise Refused(Reason.UNSUPPORTED_FILE, "it is packed with UPX; unpack it with `upx -d`")
        self.mapped = [self._region(section) for section in sections]
        named = list(zip(sections, self.mapped, strict=True))
        self.data = [region for section, region in named if not section.flags & _EXECUTABLE]
        self.wrapper_tables = [region for section, region in named if section.name == _WRAPPERS]
        self.fatbin_tables = [region for section, region in named if section.name == _FATBINS]
        self.needed = self._read_imports()
        self._find_room(sections)

    def _check_header(self) -> str:
        header = self._header
        if header.signature != b"PE\0\0":
            raise BadInput("it starts like a Windows program but has no PE header")
        if header.machine not in _PROCESSORS or header.magic != 0x20B:
            raise Refused(Reason.UNSUPPORTED_FILE, f"a PE file for machine {header.machine:#x}, not x86-64 or aarch64")
        if not (header.section_count and header.section_alignment and 0 < header.file_alignment <= 1 << 16):
            raise BadInput("damaged: its sections cannot be loaded")
        if header.base >= 1 << 63 or header.optional_size < _HEADER.size - _OPTIONAL_HEADER:
            raise BadInput("damaged: its optional header cannot be loaded")
        return _PROCESSORS[header.machine]

    def _region(self, section: _Section) -> Region:
        if section.file_size:
            self.file.part(section.offset, section.file_size, "a section")
        size = min(section.file_size, section.memory_size or section.file_size)
        return Region(section.offset, size, self._header.base + section.address)

    def _directory(self, index: int) -> tuple[int, int]:
        if index >= self._header.directory_count:
            return 0, 0
        return struct.unpack("<II", self.file.read(self._start + _DIRECTORIES + 8 * index, 8, "a directory"))

    def _read_imports(self) -> list[str]:
        address, size = self._directory(_IMPORTS)
        table = self.offset_of(self._header.base + address)
        if not size or table is None:
            return []
        content = self.file.read(table, min(size // _IMPORT.size, _MOST_IMPORTS) * _IMPORT.size, "the imports")
        offsets = [self.offset_of(self._header.base + name) for (name,) in _IMPORT.iter_unpack(content) if name]
        return [text_at(self.file, offset) for offset in offsets if offset is not None]

    def _find_room(self, sections: list[_Section]) -> None:
        self._kept = len(self.file)
        certificates, size = self._directory(_CERTIFICATES)
        self.is_signed = size > 0
        if self.is_signed and certificates + size == self._kept:
            self._kept = certificates
        last = sections[-1]
        end = max((section.offset + section.file_size for section in sections if section.file_size), default=0)
        self.trailer = trailer_after(self.file.part(0, self._kept, "the file"), end)
        self.annex = self.mapped[-1] if last.name == _ANNEX and last.offset + last.file_size == end else None
        if self.annex:
            self._kept, sections = last.offset, sections[:-1]
        self._index = len(sections)
        top = max((section.address + (section.memory_size or section.file_size) for section in sections), default=0)
        self._address = align(top, self._header.section_alignment)
        slot = self._table + self._index * _SECTION.size
        is_free = self.annex or self.file.peek(slot, _SECTION.size) == bytes(_SECTION.size)
        if not is_free or slot + _SECTION.size > self._header.headers_size or self._index >= 0xFFFF:
            self.obstacle = Refused(Reason.UNSUPPORTED_FILE, "its header has no room for another section")

    def pointer(self, offset: int) -> tuple[int, tuple[int, ...]]:
        # The slot's base relocation only adds the distance that the image has moved.
        return int.from_bytes(self.file.read(offset, 8, "a wrapper"), "little"), (offset,)

    def annex_address(self) -> int:
        return self._header.base + self._address

    def extended(self, edits: list[Edit], annex: list[Piece], *, supersedes: bool) -> list[Piece]:
        size, offset = length(annex), align(self._kept, self._header.file_alignment)
        image_size = align(self._address + size, self._header.section_alignment)
        if max(image_size, offset + size) >= _LARGEST_IMAGE:
            raise Refused(Reason.UNSUPPORTED_FILE, "it would grow past Windows' limit of 2 GiB; try --only-target")
        padded = align(size, self._header.file_alignment)
        section = _SECTION.pack(_ANNEX, size, self._address, padded, offset, _READ_ONLY_DATA)
        edits = [
            *edits,
            (self._start + _SECTION_COUNT, [struct.pack("<H", self._index + 1)]),
            (self._start + _IMAGE_SIZE, [struct.pack("<I", image_size)]),
            (self._table + self._index * _SECTION.size, [section]),
        ]
        return self._sealed(edits, [zeros(offset - self._kept), *annex, zeros(padded - size), *self.trailer])

    def edited(self, edits: list[Edit]) -> list[Piece]:
        return self._sealed(edits, [])

    def _sealed(self, edits: list[Edit], tail: list[Piece]) -> list[Piece]:
        """Without the signature, which no longer holds, and with a true checksum if it had one."""
        kept = self.file.part(0, self._kept, "the file")
        if self.is_signed:
            edits = [*edits, (self._start + _DIRECTORIES + 8 * _CERTIFICATES, [bytes(8)])]

        def with_checksum(checksum: int) -> list[Piece]:
            return [*overlaid(kept, [*edits, (self._start + _CHECKSUM, [struct.pack("<I", checksum)])]), *tail]

        return with_checksum(_checksum(with_checksum(0)) if self._header.checksum else 0)


def _checksum(pieces: list[Piece]) -> int:
    """The ones' complement sum of the 16-bit words, plus the length."""
    total = position = 0
    for chunk in chunks(pieces):
        octets, low = np.frombuffer(chunk, np.uint8), position % 2
        total += int(octets[low::2].sum(dtype=np.uint64)) + (int(octets[1 - low :: 2].sum(dtype=np.uint64)) << 8)
        position += len(chunk)
    return ((total - 1) % 0xFFFF + 1 + position) & 0xFFFFFFFF
