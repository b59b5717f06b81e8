"""Little-endian ELF64: its records as NumPy types, and a reader that checks every bound."""

import struct
from collections.abc import Sequence
from itertools import accumulate
from mmap import mmap
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from relower.errors import BadInput, Reason, Refused

Bytes: TypeAlias = bytes | bytearray | memoryview | mmap
Records: TypeAlias = NDArray[np.void]

MAGIC = b"\x7fELF"

# fmt: off
HEADER = np.dtype([
    ("magic", "S4"), ("word_class", "u1"), ("byte_order", "u1"), ("ident_version", "u1"),
    ("os_abi", "u1"), ("abi_version", "u1"), ("padding", "S7"),
    ("type", "<u2"), ("machine", "<u2"), ("version", "<u4"), ("entry", "<u8"),
    ("segments_offset", "<u8"), ("sections_offset", "<u8"), ("flags", "<u4"), ("header_size", "<u2"),
    ("segment_size", "<u2"), ("segment_count", "<u2"),
    ("section_size", "<u2"), ("section_count", "<u2"), ("names_index", "<u2"),
])
SECTION = np.dtype([
    ("name", "<u4"), ("type", "<u4"), ("flags", "<u8"), ("address", "<u8"), ("offset", "<u8"), ("size", "<u8"),
    ("link", "<u4"), ("info", "<u4"), ("alignment", "<u8"), ("entry_size", "<u8"),
])
SEGMENT = np.dtype([
    ("type", "<u4"), ("flags", "<u4"), ("offset", "<u8"), ("address", "<u8"), ("physical_address", "<u8"),
    ("file_size", "<u8"), ("memory_size", "<u8"), ("alignment", "<u8"),
])
SYMBOL = np.dtype([
    ("name", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2"), ("value", "<u8"), ("size", "<u8"),
])
# fmt: on
REL = np.dtype([("offset", "<u8"), ("type", "<u4"), ("symbol", "<u4")])
RELA = np.dtype([*REL.descr, ("addend", "<i8")])

# The same as plain tuples. A cubin's tables are so short that NumPy's calls would take longer than reading them.
HEADER_ROW, SECTION_ROW = struct.Struct("<4s5B7sHHIQQQI6H"), struct.Struct("<IIQQQQIIQQ")
SEGMENT_ROW, SYMBOL_ROW = struct.Struct("<IIQQQQQQ"), struct.Struct("<IBBHQQ")
REL_ROW, RELA_ROW = struct.Struct("<QII"), struct.Struct("<QIIq")
HEADER_FIELDS: tuple[str, ...] = HEADER.names or ()

CLASS_64, LITTLE_ENDIAN = 2, 1
ET_REL, ET_EXEC, ET_DYN = 1, 2, 3
EM_X86_64, EM_AARCH64, EM_CUDA = 62, 183, 190
SHT_NULL, SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_RELA, SHT_NOTE, SHT_NOBITS, SHT_REL = 0, 1, 2, 3, 4, 7, 8, 9
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR, SHF_INFO_LINK = 0x1, 0x2, 0x4, 0x40
SHN_UNDEF, SHN_LORESERVE, SHN_XINDEX = 0, 0xFF00, 0xFFFF
PT_LOAD, PT_DYNAMIC, PT_NOTE, PT_PHDR = 1, 2, 4, 6
PF_X, PF_W, PF_R = 1, 2, 4
STB_LOCAL, STB_GLOBAL, STB_WEAK = 0, 1, 2
STT_OBJECT, STT_FUNC, STT_SECTION = 1, 2, 3


class Elf:
    """An ELF file in memory or mapped. All that it returns is a copy, so a map can be closed at any time."""

    def __init__(self, buffer: Bytes) -> None:
        self.buffer = buffer
        if self.read(0, len(MAGIC), "the ELF magic") != MAGIC:
            raise BadInput("not an ELF file")
        values = HEADER_ROW.unpack(self.read(0, HEADER_ROW.size, "the ELF header"))
        self.header: dict[str, int] = dict(zip(HEADER_FIELDS, values, strict=True))
        if (self.header["word_class"], self.header["byte_order"]) != (CLASS_64, LITTLE_ENDIAN):
            raise Refused(Reason.UNSUPPORTED_FILE, "only 64-bit little-endian ELF files can be read")

    def read(self, offset: int, size: int, what: str) -> bytes:
        end = int(offset) + int(size)
        if offset < 0 or size < 0 or end > len(self.buffer):
            raise BadInput(f"truncated or damaged: {what} ends at byte {end:,} of {len(self.buffer):,}")
        return bytes(self.buffer[int(offset) : end])

    def records(self, layout: np.dtype[np.void], offset: int, count: int, what: str) -> Records:
        """A read-only array of `count` records."""
        return np.frombuffer(self.read(offset, int(count) * layout.itemsize, what), layout)

    def sections(self) -> Records:
        """The section headers; none if the file has no table."""
        return np.frombuffer(self.section_table(), SECTION)

    def section_table(self) -> bytes:
        offset, count = self.header["sections_offset"], self.header["section_count"]
        if offset == 0:
            return b""
        if self.header["section_size"] != SECTION.itemsize:
            raise BadInput(f"damaged: section headers of {self.header['section_size']} bytes")
        if count == 0:  # too many for the header's field: the first section holds the count
            count = int(self.records(SECTION, offset, 1, "the section table")[0]["size"])
        return self.read(offset, count * SECTION.itemsize, "the section table")

    def segments(self) -> Records:
        """The program headers."""
        return np.frombuffer(self.segment_table(), SEGMENT)

    def segment_table(self) -> bytes:
        count = self.header["segment_count"]
        if count == 0:
            return b""
        if self.header["segment_size"] != SEGMENT.itemsize:
            raise BadInput(f"damaged: program headers of {self.header['segment_size']} bytes")
        return self.read(self.header["segments_offset"], count * SEGMENT.itemsize, "the program header table")

    def section_names(self, sections: Records) -> list[str]:
        return self.names_of(sections.tolist())

    def names_of(self, sections: Sequence[tuple[int, ...]]) -> list[str]:
        if not sections:
            return []
        index = self.header["names_index"]
        if index == SHN_XINDEX:
            *_, index, _, _, _ = sections[0]  # its link
        if index >= len(sections):
            raise BadInput(f"damaged: section names are said to be in section {index} of {len(sections)}")
        _, _, _, _, offset, size, *_ = sections[index]
        return strings_at(self.read(offset, size, "the table of section names"), [each[0] for each in sections])


def strings_at(table: bytes, offsets: Sequence[int]) -> list[str]:
    """Names from a string table. Bytes that are not UTF-8 survive as surrogates."""
    names = []
    # Names may share their ends, but without a limit a small file could spell out gigabytes.
    allowance, find = 16 * len(table) + 256 * len(offsets), table.find
    for offset in offsets:
        end = find(0, offset)
        allowance -= end - offset
        if end < 0 or allowance < 0:
            raise BadInput(f"damaged: the name at byte {offset:,} of a string table has no end")
        names.append(table[offset:end].decode("utf-8", "surrogateescape"))
    return names


def string_table(names: Sequence[str]) -> tuple[bytes, list[int]]:
    """A table of these names, and the offset of each."""
    encoded = [name.encode("utf-8", "surrogateescape") + b"\0" for name in names]
    return b"".join(encoded), list(accumulate(map(len, encoded), initial=0))[:-1]
