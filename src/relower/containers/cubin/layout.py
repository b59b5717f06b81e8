"""A cubin as an ELF file: its header, sections, symbols and relocations, each checked against the others."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import NamedTuple, TypeVar

import numpy as np

from relower.containers import elf
from relower.containers.cubin.attributes import Attribute
from relower.errors import BadInput, Reason, Refused

Named = TypeVar("Named", bound=tuple[object, ...])

INSTRUCTION_SIZE = 16
NAMES_INDEX, STRINGS_INDEX, SYMBOLS_INDEX = 1, 2, 3  # the sections that every compiler puts first
ABI_7_MODE = 0x05  # bits 8 to 15 of e_flags: unified textures, 64-bit addresses
SPECIFIC_FLAG = 0x08  # in e_flags of ABI 8, before CUDA 13: the `a` of sm_100a

SHT_INFO, SHT_CALLGRAPH, SHT_PROTOTYPE, SHT_REL_ACTION = 0x70000000, 0x70000001, 0x70000002, 0x7000000B
SHT_COMPAT = 0x70000086
# Before linking, uninitialised global, local and shared memory have types of their own.
_WITHOUT_CONTENT = np.array([elf.SHT_NULL, elf.SHT_NOBITS, 0x70000007, 0x70000009, 0x7000000A, 0x70000015], np.uint32)
SHF_MERCURY = 0x10000000
BARRIERS_SHIFT = 20  # in the flags of a code section, in ABI 7
STO_KERNEL = 0x10
DATA_SECTIONS = {".nv.constant3": 3, ".nv.constant4": 4, ".nv.global.init": None, ".nv.global": None}  # and their banks

R_CUDA_64, R_CUDA_G64 = 2, 4
R_CUDA_TEX_HEADER_INDEX, R_CUDA_SURF_HEADER_INDEX = HANDLE_RELOCATIONS = 6, 52
STT_CUDA_TEXTURE, STT_CUDA_SURFACE = REFERENCES = 10, 12
R_CUDA_ABS32_LO_32, R_CUDA_ABS32_HI_32, R_CUDA_ABS47_34, R_CUDA_ABS55_16_34 = 56, 57, 58, 75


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
    info: int = 0
    parameters: int = 0
    literals: int = 0
    shared: int = 0
    attributes: list[Attribute] = field(default_factory=list)
    callees: list[int] = field(default_factory=list)  # symbols


@dataclass(frozen=True)
class Layout:
    header: np.void
    sections: list[Section]
    symbols: list[Symbol]
    symbol_table: elf.Records
    strings: bytes  # the symbols' names, and the prototypes of linked code
    relocations: dict[int, elf.Records]  # as RELA, by the section that they patch

    @cached_property
    def symbol_names(self) -> list[str]:
        return [symbol.name for symbol in self.symbols]

    @cached_property
    def sm(self) -> int:
        return real_sm(self.header)

    def patching(self, section: int) -> list[Relocation]:
        return list(map(Relocation._make, self.relocations[section].tolist())) if section in self.relocations else []


def tuples(kind: type[Named], *columns: Iterable[object]) -> list[Named]:
    """With no call into Python for each."""
    return list(map(tuple.__new__, repeat(kind), zip(*columns, strict=True)))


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


def real_sm(header: np.void) -> int:
    return int(header["flags"]) >> (0 if header["abi_version"] == 7 else 8) & 0xFF


def read_layout(blob: bytes) -> Layout:
    file = open_cubin(blob)
    file.segments()  # they come last, so a cut shows here even when every section is whole
    sections = _read_sections(file, blob)
    symbols, table, strings = _read_symbols(sections)
    return Layout(file.header, sections, symbols, table, strings, _read_relocations(sections, len(symbols)))


def _read_sections(file: elf.Elf, blob: bytes) -> list[Section]:
    table = file.sections()
    if len(table) >= elf.SHN_LORESERVE:
        raise Refused(Reason.UNSUPPORTED_CUBIN, f"{len(table):,} sections need extended numbering")
    names = file.section_names(table)
    kinds, flags, offsets, sizes, alignments = (
        table[each] for each in ("type", "flags", "offset", "size", "alignment")
    )
    stored = sizes * ((kinds[:, None] != _WITHOUT_CONTENT).all(axis=1) & (flags & SHF_MERCURY == 0))
    # Sections may overlap, which must not multiply the memory that we take.
    is_beyond = (stored > 0) & ((np.maximum(offsets, stored) > len(blob)) | (offsets + stored > len(blob)))
    is_beyond |= stored.cumsum() > 2 * len(blob)
    for at in (is_beyond | (alignments & alignments - 1 != 0) | (sizes >> 47 != 0)).nonzero()[0][:1].tolist():
        if is_beyond[at]:
            raise BadInput(f"truncated or damaged cubin: section {names[at]!r} does not fit in {len(blob):,} bytes")
        raise BadInput(f"damaged cubin: section {names[at]!r} has size {sizes[at]:,} and alignment {alignments[at]:,}")
    contents = [blob[start:end] for start, end in zip(offsets.tolist(), (offsets + stored).tolist(), strict=True)]
    sections = tuples(Section, names, *(table[column].tolist() for column in Section._fields[1:-1]), contents)
    if not sections or any(sections[0]):
        raise BadInput("damaged cubin: its table of sections is missing or does not start with an empty entry")
    return sections


def records(section: Section, layout: np.dtype[np.void]) -> elf.Records:
    if len(section.content) % layout.itemsize:
        raise BadInput(f"damaged cubin: section {section.name!r} ends inside a record")
    return np.frombuffer(section.content, layout)


def _read_symbols(sections: list[Section]) -> tuple[list[Symbol], elf.Records, bytes]:
    tables = [section for section in sections if section.type == elf.SHT_SYMTAB]
    if len(tables) != 1 or tables[0].link >= len(sections):
        raise BadInput("damaged cubin: it needs exactly one symbol table, with names")
    table, strings = records(tables[0], elf.SYMBOL), sections[tables[0].link].content
    if len(table) == 0 or table[0]["section"]:
        raise BadInput("damaged cubin: its symbol table does not start with an empty entry")
    if ((table["section"] >= len(sections)) & (table["section"] < elf.SHN_LORESERVE)).any():
        raise BadInput("damaged cubin: a symbol lies in a section that does not exist")
    names = elf.strings_at(strings, table["name"].tolist())
    columns = [table[column].tolist() for column in ("info", "other", "section", "value", "size")]
    return tuples(Symbol, names, *columns), table, strings


def _read_relocations(sections: list[Section], symbol_count: int) -> dict[int, elf.Records]:
    relocations: dict[int, elf.Records] = {}
    for section in sections:
        if section.type not in (elf.SHT_REL, elf.SHT_RELA) or not section.content:
            continue
        if section.info >= len(sections):
            raise BadInput(f"damaged cubin: {section.name!r} patches a section that does not exist")
        patched = sections[section.info]
        if is_debug(patched):
            continue
        found = records(section, elf.RELA) if section.type == elf.SHT_RELA else _with_addends(section, patched)
        if found["symbol"].max() >= symbol_count or found["offset"].max() >= patched.size:
            raise BadInput(f"damaged cubin: {section.name!r} names a symbol or a place that does not exist")
        if section.info in relocations:
            found = np.frombuffer(relocations[section.info].tobytes() + found.tobytes(), elf.RELA)
        relocations[section.info] = found
    return relocations


def _with_addends(section: Section, patched: Section) -> elf.Records:
    """REL keeps the addend of an address in the place that it patches."""
    words = np.zeros((len(records(section, elf.REL)), 3), "<u8")
    words[:, :2] = np.frombuffer(section.content, "<u8").reshape(-1, 2)
    found = words.reshape(-1).view(elf.RELA)
    for at in ((found["type"] == R_CUDA_64) | (found["type"] == R_CUDA_G64)).nonzero()[0].tolist():
        if (offset := words.item(at, 0)) + 8 <= len(patched.content):
            words[at, 2] = int.from_bytes(patched.content[offset : offset + 8], "little")
    return found


def function_symbol(text: Section) -> int:
    return text.info & 0xFFFFFF  # on sm_8x the top byte repeats the register count


def is_debug(section: Section) -> bool:
    return section.name.startswith((".debug_", ".nv_debug"))
