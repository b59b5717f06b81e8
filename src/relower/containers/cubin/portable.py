"""What the writer can carry to a target. Everything else is refused by name."""

from collections.abc import Iterable
from typing import cast

import numpy as np

from relower.arch import SOURCES
from relower.containers import elf
from relower.containers.cubin import attributes as at
from relower.containers.cubin import layout as ly
from relower.containers.cubin.layout import Layout, Parts, Section, Symbol
from relower.containers.cubin.model import Cubin
from relower.errors import Reason, Refused

_SOURCES = sorted(each.sm for each in SOURCES)
# The driver links these in. ptxas calls them alike for every architecture.
_EXTERNS = {
    *("vprintf", "__assertfail", "malloc", "free", "cudaGraphLaunch", "cudaGraphSetConditional"),
    *(f"cudaGraphKernelNode{name}" for name in ("SetEnabled", "SetGridDim", "SetParam", "UpdatesApply")),
}

# A function's attributes, with the format that each must have.
COPIED = {
    at.KPARAM_INFO: at.SIZED,
    at.KPARAM_INFO_V2: at.SIZED,
    at.CBANK_PARAM_SIZE: at.HALF,
    at.MAX_THREADS: at.SIZED,
    at.REQNTID: at.SIZED,
    at.CRS_STACK_SIZE: at.SIZED,
    at.BINDLESS_TEXTURE_BANK: at.BYTE,
    at.BINDLESS_SURFACE_BANK: at.BYTE,
    at.WMMA_USED: at.FLAG,
    at.RESERVED_SMEM_USED: at.FLAG,
}
# Lists of records that each name one instruction in their first word, with the words in a record.
OFFSET_LISTS = {
    at.EXIT_INSTR_OFFSETS: 1,
    at.COOP_GROUP_INSTR_OFFSETS: 1,
    at.INT_WARP_WIDE_INSTR_OFFSETS: 1,
    at.SYSCALL_OFFSETS: 1,
    at.UNUSED_LOAD_BYTE_OFFSET: 2,
    at.ATOM16_EMUL_INSTR_REG_MAP: 2,
}
_REWRITTEN = {
    at.PARAM_CBANK: at.SIZED,
    at.EXTERNS: at.SIZED,
    at.MAXREG_COUNT: at.HALF,
    at.INDIRECT_BRANCH_TARGETS: at.SIZED,
    at.COOP_GROUP_MASK_REGIDS: at.SIZED,
    at.NUM_BARRIERS: at.BYTE,
    at.CUDA_API_VERSION: at.SIZED,
}
# Workarounds for the source's hardware, and notes for debuggers and profilers.
_DROPPED = {
    at.SW2861232_WAR: at.FLAG,
    at.CTAIDZ_USED: at.FLAG,
    at.SW_WAR: at.SIZED,
    at.LANGUAGE: at.SIZED,
    at.ANNOTATIONS: at.SIZED,
    at.MERCURY_ISA_VERSION: at.HALF,
}
FORMATS = COPIED | dict.fromkeys(OFFSET_LISTS, at.SIZED) | _REWRITTEN | _DROPPED
_MBARRIER = (at.NUM_MBARRIERS, at.MBARRIER_INSTR_OFFSETS, at.INSTR_REG_MAP)
_MODULE_ATTRIBUTES = {at.REGCOUNT, at.FRAME_SIZE, at.MIN_STACK_SIZE, at.MAX_STACK_SIZE, at.MERCURY_ISA_VERSION}

# The bits of an instruction that each relocation fills.
_CODE_RELOCATIONS = {
    ly.R_CUDA_ABS32_LO_32: (1 << 32) - 1 << 32,
    ly.R_CUDA_ABS32_HI_32: (1 << 32) - 1 << 32,
    ly.R_CUDA_ABS47_34: (1 << 47) - 1 << 34,
}
_FILLED = np.array([divmod(_CODE_RELOCATIONS.get(kind, 0), 1 << 64)[::-1] for kind in range(256)], np.uint64)
_WRITABLE = elf.SHF_ALLOC | elf.SHF_WRITE
# Type and flags of the sections that a cubin has at most one of.
_SINGLE_SECTIONS = {
    ".shstrtab": (elf.SHT_STRTAB, 0),
    ".strtab": (elf.SHT_STRTAB, 0),
    ".symtab": (elf.SHT_SYMTAB, 0),
    ".debug_frame": (elf.SHT_PROGBITS, 0),
    ".nv.info": (ly.SHT_INFO, 0),
    ".nv.callgraph": (ly.SHT_CALLGRAPH, 0),
    ".nv.prototype": (ly.SHT_PROTOTYPE, 0),
    ".nv.constant3": (elf.SHT_PROGBITS, elf.SHF_ALLOC),
    ".nv.constant4": (elf.SHT_PROGBITS, elf.SHF_ALLOC),
    ".nv.global.init": (elf.SHT_PROGBITS, _WRITABLE),
    ".nv.global": (elf.SHT_NOBITS, _WRITABLE),
}
_DROPPED_TYPES = {elf.SHT_SYMTAB, elf.SHT_STRTAB, elf.SHT_REL, elf.SHT_RELA, ly.SHT_REL_ACTION}
_DROPPED_NAMES = {".nv.info", ".note.nv.tkinfo", ".note.nv.cuinfo", ".note.nv.cuver"}


def is_dropped(section: Section) -> bool:
    """Whether the target has no such section, or one that is made anew and has no symbol."""
    if ly.is_debug(section):
        return section.name != ".debug_frame"
    return section.type in _DROPPED_TYPES or section.name in _DROPPED_NAMES


def find_obstacle(layout: Layout, parts: Parts, parameters_end: int) -> Refused | None:
    """Why one function cannot be written for a target, whatever its instructions are."""
    if layout.sm not in _SOURCES:
        return None
    bank = layout.sections[parts.parameters].content
    handles = [offset for offset, *_ in layout.patching(parts.parameters)]
    if min(handles, default=parameters_end) < parameters_end or bank != bytes(max([parameters_end - 4, *handles]) + 4):
        return Refused(Reason.UNKNOWN_CONSTANT, "constant bank 0 holds more than the parameters")
    return _attribute_obstacle(parts) or _relocation_obstacle(layout, parts)


def _attribute_obstacle(parts: Parts) -> Refused | None:
    for name, form, _ in parts.attributes:
        if FORMATS.get(name) != form:
            if name in _MBARRIER:
                return Refused(Reason.UNKNOWN_ATTRIBUTE, "mbarrier objects are described differently on the target")
            return Refused(Reason.UNKNOWN_ATTRIBUTE, f"attribute {name:#04x} of format {form}")
    return None


def _relocation_obstacle(layout: Layout, parts: Parts) -> Refused | None:
    in_bank = layout.patching(parts.parameters)
    if parts.literals in layout.relocations or any(kind not in ly.HANDLE_RELOCATIONS or n for _, kind, _, n in in_bank):
        return Refused(Reason.UNKNOWN_RELOCATION, "the loader patches the function's own constants")
    if parts.text not in layout.relocations:
        return None
    code = layout.sections[parts.text].content
    for offset, kind, symbol, addend in _doubtful(layout.relocations[parts.text], code, parts.symbol):
        if kind not in _CODE_RELOCATIONS:
            return Refused(Reason.UNKNOWN_RELOCATION, f"relocation {kind} at {offset:#x}")
        if int.from_bytes(code[offset : offset + ly.INSTRUCTION_SIZE], "little") & _CODE_RELOCATIONS[kind]:
            return Refused(Reason.UNKNOWN_RELOCATION, f"relocation {kind} at {offset:#x} has an addend in the code")
        if symbol != parts.symbol and not _stays_valid(layout, symbol, addend):
            return Refused(Reason.UNKNOWN_RELOCATION, f"{offset:#x} points into {layout.symbols[symbol].name!r}")
    return None


def _doubtful(relocations: elf.Records, code: bytes, own: int) -> Iterable[tuple[int, int, int, int]]:
    """Those that have to be looked at: of the ones that fill clear bits, the first to each place outside the code."""
    offsets, kinds, symbols = relocations["offset"], relocations["type"], relocations["symbol"]
    words, filled = (
        np.frombuffer(code, "<u8").reshape(-1, 2)[offsets // ly.INSTRUCTION_SIZE],
        _FILLED.take(kinds, 0, mode="clip"),
    )
    is_odd = (words & filled).any(axis=1) | (filled[:, 0] == 0) | (offsets % ly.INSTRUCTION_SIZE != 0)
    if is_odd.any():
        return cast(list[tuple[int, int, int, int]], relocations.tolist())
    firsts: dict[tuple[int, int], tuple[int, int, int, int]] = {}
    for each in relocations[symbols != own].tolist():
        firsts.setdefault(each[2:], each)
    return firsts.values()


def _stays_valid(layout: Layout, index: int, addend: int) -> bool:
    """Whether an address means the same after code has moved: it is data, or the start of a function."""
    home = layout.symbols[index].section
    if home == elf.SHN_UNDEF or home >= len(layout.sections):
        return index != 0 and layout.symbols[index].info & 0xF not in ly.REFERENCES
    section = layout.sections[home]
    if section.flags & elf.SHF_EXECINSTR:
        return addend == 0 and index == ly.function_symbol(section)
    return section.name in ly.DATA_SECTIONS


def require_portable(cubin: Cubin) -> None:
    """Raise Refused if no twin of this cubin can be written, even with a trap for every function."""
    _require_kind(cubin)
    _require_sections(cubin)
    for symbol in cubin.symbols[1:]:
        _require_symbol(cubin, symbol)
    for name, form, _ in cubin.attributes:
        if name not in _MODULE_ATTRIBUTES:
            raise Refused(Reason.UNKNOWN_ATTRIBUTE, f"attribute {name:#04x} of format {form}, for the whole module")
    _require_relocations(cubin)


def _require_kind(cubin: Cubin) -> None:
    header = cubin.layout.header
    if cubin.sm not in _SOURCES:
        known = ", ".join(f"sm_{sm}" for sm in _SOURCES)
        raise Refused(Reason.UNSUPPORTED_ARCHITECTURE, f"code for sm_{cubin.sm}; only {known} can be ported")
    if header["type"] != elf.ET_EXEC:
        raise Refused(Reason.UNSUPPORTED_CUBIN, "relocatable device code: port the linked file instead")
    if header["abi_version"] == 7 and int(header["flags"]) >> 8 & 0xFF != ly.ABI_7_MODE:
        raise Refused(Reason.UNSUPPORTED_CUBIN, f"ELF flags {int(header['flags']):#x}")
    if any(section.name == ".nv_debug_info_reg_sass" for section in cubin.layout.sections):
        raise Refused(Reason.UNSUPPORTED_CUBIN, "a debug build (-G): port an optimised build instead")


def _require_sections(cubin: Cubin) -> None:
    owned = {0}
    for parts in cubin.parts:
        owned.update((parts.text, parts.info, parts.parameters, parts.literals, parts.shared))
    unseen = dict(_SINGLE_SECTIONS)
    for index, section in enumerate(cubin.layout.sections):
        if index in owned:
            known = not is_dropped(section)
        elif section.name in _SINGLE_SECTIONS:
            known = unseen.pop(section.name, None) == (section.type, section.flags)
        else:
            known = is_dropped(section)
        if not known:
            raise Refused(Reason.UNSUPPORTED_CUBIN, f"section {section.name!r} of type {section.type:#x}")


def _require_symbol(cubin: Cubin, symbol: Symbol) -> None:
    kind = symbol.info & 0xF
    if symbol.section == elf.SHN_UNDEF and kind in ly.REFERENCES:
        return
    if symbol.section >= len(cubin.layout.sections) or kind > elf.STT_SECTION:
        raise Refused(Reason.UNSUPPORTED_CUBIN, f"symbol {symbol.name!r} of type {kind}, such as a sampler")
    if symbol.section == elf.SHN_UNDEF:
        if symbol.name not in _EXTERNS and symbol.name:
            raise Refused(Reason.UNSUPPORTED_CUBIN, f"it needs {symbol.name!r} from outside")
    elif kind != elf.STT_SECTION and symbol.section not in cubin.data:
        home = cubin.layout.sections[symbol.section]
        if not (home.flags & elf.SHF_EXECINSTR or is_dropped(home)):
            raise Refused(Reason.UNSUPPORTED_CUBIN, f"symbol {symbol.name!r} in section {home.name!r}")


def _require_relocations(cubin: Cubin) -> None:
    """Those that belong to no one function."""
    layout = cubin.layout
    owned = {index for parts in cubin.parts for index in (parts.text, parts.parameters, parts.literals)}
    for index in sorted(layout.relocations.keys() - owned):
        name = layout.sections[index].name
        for _, kind, symbol, addend in layout.patching(index):
            if index not in cubin.data or kind not in (ly.R_CUDA_64, ly.R_CUDA_G64):
                raise Refused(Reason.UNKNOWN_RELOCATION, f"relocation {kind} in {name!r}")
            if not _stays_valid(layout, symbol, addend):
                raise Refused(Reason.UNKNOWN_RELOCATION, f"{name!r} points into {layout.symbols[symbol].name!r}")
