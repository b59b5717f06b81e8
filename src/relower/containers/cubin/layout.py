"""A cubin as an ELF file: its header, sections, symbols and relocations, each checked against the others."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from relower.containers import elf
from relower.containers.cubin.attributes import Attributes
from relower.errors import BadInput, Reason, Refused

INSTRUCTION_SIZE = 16
NAMES_INDEX, STRINGS_INDEX, SYMBOLS_INDEX = 1, 2, 3  # the sections that every compiler puts first
ABI_7_MODE = 0x05  # bits 8 to 15 of e_flags: unified textures, 64-bit addresses
SPECIFIC_FLAG = 0x08  # in e_flags of ABI 8, before CUDA 13: the `a` of sm_100a

SHT_INFO, SHT_CALLGRAPH, SHT_PROTOTYPE, SHT_REL_ACTION = 0x70000000, 0x70000001, 0x70000002, 0x7000000B
SHT_COMPAT = 0x70000086
# Before linking, uninitialised global, local and shared memory have types of their own.
_WITHOUT_CONTENT = {elf.SHT_NULL, elf.SHT_NOBITS, 0x70000007, 0x70000009, 0x7000000A, 0x70000015}
SHF_MERCURY = 0x10000000
BARRIERS_SHIFT = 20  # in the flags of a code section, in ABI 7
STO_KERNEL = 0x10
DATA_SECTIONS = {".nv.constant3": 3, ".nv.constant4": 4, ".nv.global.init": None, ".nv.global": None}  # and their banks
_DEBUG = (".debug_", ".nv_debug")
_DROPPED_TYPES = {elf.SHT_SYMTAB, elf.SHT_STRTAB, elf.SHT_REL, elf.SHT_RELA, SHT_REL_ACTION}
_DROPPED_NAMES = {".nv.info", ".note.nv.tkinfo", ".note.nv.cuinfo", ".note.nv.cuver"}

R_CUDA_64, R_CUDA_G64 = 2, 4
R_CUDA_TEX_HEADER_INDEX, R_CUDA_SURF_HEADER_INDEX = HANDLE_RELOCATIONS = 6, 52
STT_CUDA_TEXTURE, STT_CUDA_SURFACE = REFERENCES = 10, 12
R_CUDA_ABS32_LO_32, R_CUDA_ABS32_HI_32, R_CUDA_ABS47_34, R_CUDA_ABS55_16_34 = 56, 57, 58, 75
new_tuple = tuple.__new__  # three times as fast as a named tuple's own


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int
    content: bytes


class Symbol(NamedTuple):
    name: str
    info: int  # binding and type
    other: int
    section: int  # an index; 0 if the loader provides the symbol
    value: int  # an offset in that section
    size: int


@dataclass(slots=True)
class Symbols:
    """The table as columns."""

    names: Sequence[str]
    name_offsets: Sequence[int]
    infos: Sequence[int]
    others: Sequence[int]
    sections: Sequence[int]
    values: Sequence[int]
    sizes: Sequence[int]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, at: int) -> Symbol:
        return Symbol(
            self.names[at], self.infos[at], self.others[at], self.sections[at], self.values[at], self.sizes[at]
        )

    def __iter__(self) -> Iterator[Symbol]:
        return map(Symbol, self.names, self.infos, self.others, self.sections, self.values, self.sizes)


class Relocation(NamedTuple):
    offset: int
    type: int
    symbol: int
    addend: int


@dataclass(slots=True)
class Parts:
    """Where one function is in the file. Sections are given by index, and 0 stands for none."""

    text: int
    symbol: int
    attributes: Attributes
    info: int = 0
    parameters: int = 0
    literals: int = 0
    shared: int = 0
    callees: list[int] = field(default_factory=list)  # symbols


@dataclass(frozen=True)
class Layout:
    header: Mapping[str, int]
    sections: list[Section]
    symbols: Symbols
    strings: bytes  # the symbols' names, and the prototypes of linked code
    relocations: Mapping[int, Sequence[Relocation]]  # of data and constants, by the section that they patch

    @cached_property
    def sm(self) -> int:
        return real_sm(self.header)

    @cached_property
    def by_name(self) -> dict[str, int]:
        """The index of the first section of each name."""
        return {section.name: index for index, section in reversed(list(enumerate(self.sections)))}

    @cached_property
    def is_dropped(self) -> list[bool]:
        """By section: whether a target has no such section, or one that is made anew and has no symbol."""
        return [
            name != ".debug_frame" if name.startswith(_DEBUG) else kind in _DROPPED_TYPES or name in _DROPPED_NAMES
            for name, kind, _, _, _, _, _, _, _ in self.sections
        ]

    def patching(self, section: int) -> Sequence[Relocation]:
        return self.relocations.get(section, ())


def open_cubin(blob: bytes) -> elf.Elf:
    try:
        file = elf.Elf(blob)
    except Refused as refusal:
        raise Refused(Reason.UNSUPPORTED_CUBIN, refusal.detail) from None
    if file.header["machine"] != elf.EM_CUDA:
        raise BadInput("not a cubin: an ELF file for another machine")
    if file.header["abi_version"] not in (7, 8):
        raise Refused(Reason.UNSUPPORTED_CUBIN, f"ELF ABI {file.header['abi_version']}; 7 and 8 are known")
    return file


def real_sm(header: Mapping[str, int]) -> int:
    return header["flags"] >> (0 if header["abi_version"] == 7 else 8) & 0xFF


def read_layout(blob: bytes) -> tuple[Layout, list[Section]]:
    """And the sections of relocations that patch code."""
    file = open_cubin(blob)
    file.segment_table()  # it comes last, so a cut shows here even when every section is whole
    sections = _read_sections(file, blob)
    symbols, strings = _read_symbols(sections)
    relocations: dict[int, list[Relocation]] = {}
    for_code = []
    for section in sections:
        if (section.type == elf.SHT_REL or section.type == elf.SHT_RELA) and section.content:
            if section.info >= len(sections):
                raise BadInput(f"damaged cubin: {section.name!r} patches a section that does not exist")
            if (patched := sections[section.info]).name.startswith(_DEBUG):
                continue
            if is_code(patched):
                for_code.append(section)
            else:
                relocations.setdefault(section.info, []).extend(_read_relocations(section, patched, len(symbols)))
    return Layout(file.header, sections, symbols, strings, relocations), for_code


def _read_sections(file: elf.Elf, blob: bytes) -> list[Section]:
    table = file.section_table()
    if (count := len(table) // elf.SECTION_ROW.size) >= elf.SHN_LORESERVE:
        raise Refused(Reason.UNSUPPORTED_CUBIN, f"{count:,} sections need extended numbering")
    rows, sections = list(elf.SECTION_ROW.iter_unpack(table)), []
    room, end = 2 * len(blob), len(blob)  # sections may overlap, which must not multiply the memory that we take
    for name, row in zip(file.names_of(rows), rows, strict=True):
        _, kind, flags, _, offset, size, link, info, alignment, entry_size = row
        content = b""
        if size and kind not in _WITHOUT_CONTENT and not flags & SHF_MERCURY:
            if offset + size > end or (room := room - size) < 0:
                raise BadInput(f"truncated or damaged cubin: section {name!r} does not fit in {end:,} bytes")
            content = blob[offset : offset + size]
        if alignment & alignment - 1 or size >> 47:
            raise BadInput(f"damaged cubin: section {name!r} has size {size:,} and alignment {alignment:,}")
        sections.append(new_tuple(Section, (name, kind, flags, size, link, info, alignment, entry_size, content)))
    if not sections or any(sections[0]):
        raise BadInput("damaged cubin: its table of sections is missing or does not start with an empty entry")
    return sections


def count_records(section: Section, row: struct.Struct) -> int:
    if len(section.content) % row.size:
        raise BadInput(f"damaged cubin: section {section.name!r} ends inside a record")
    return len(section.content) // row.size


def records(section: Section, row: struct.Struct) -> Iterator[tuple[int, ...]]:
    count_records(section, row)
    return row.iter_unpack(section.content)


def _read_symbols(sections: list[Section]) -> tuple[Symbols, bytes]:
    tables = [section for section in sections if section.type == elf.SHT_SYMTAB]
    if len(tables) != 1 or tables[0].link >= len(sections):
        raise BadInput("damaged cubin: it needs exactly one symbol table, with names")
    columns, strings = list(zip(*records(tables[0], elf.SYMBOL_ROW), strict=True)), sections[tables[0].link].content
    if not columns or (symbols := Symbols((), *columns)).sections[0]:
        raise BadInput("damaged cubin: its symbol table does not start with an empty entry")
    if any(home < elf.SHN_LORESERVE for home in filter(len(sections).__le__, symbols.sections)):
        raise BadInput("damaged cubin: a symbol lies in a section that does not exist")
    symbols.names = elf.strings_at(strings, symbols.name_offsets)
    return symbols, strings


def _read_relocations(section: Section, patched: Section, symbol_count: int) -> Iterator[Relocation]:
    """REL keeps the addend of an address in the place that it patches."""
    for offset, kind, symbol, *given in records(section, elf.RELA_ROW if section.type == elf.SHT_RELA else elf.REL_ROW):
        if symbol >= symbol_count or offset >= patched.size:
            raise misplaced(section)
        held = patched.content[offset : offset + 8] if kind in (R_CUDA_64, R_CUDA_G64) else b""
        addend = given[0] if given else int.from_bytes(held, "little", signed=True) * (len(held) == 8)
        yield Relocation(offset, kind, symbol, addend)


def misplaced(relocations: Section) -> BadInput:
    return BadInput(f"damaged cubin: {relocations.name!r} names a symbol or a place that does not exist")


def is_code(section: Section) -> bool:
    return section.flags & (elf.SHF_EXECINSTR | SHF_MERCURY) == elf.SHF_EXECINSTR


def function_symbol(text: Section) -> int:
    return text.info & 0xFFFFFF  # on sm_8x the top byte repeats the register count
