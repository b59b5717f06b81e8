"""What the writer can carry to a target. Everything else is refused by name."""

from functools import lru_cache

from relower.arch import SOURCES
from relower.containers import elf
from relower.containers.cubin import attributes as at
from relower.containers.cubin import layout as ly
from relower.containers.cubin.layout import Layout, Parts, Symbol
from relower.containers.cubin.model import Cubin
from relower.containers.cubin.patches import stays_valid
from relower.errors import Reason, Refused

SOURCE_SMS = sorted(each.sm for each in SOURCES)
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


def find_obstacle(layout: Layout, parts: Parts, parameters_end: int) -> Refused | None:
    """Why one function cannot be written for a target, whatever its instructions and their relocations are."""
    if layout.sm not in SOURCE_SMS:
        return None
    bank, in_bank = layout.sections[parts.parameters].content, layout.patching(parts.parameters)
    handles = [each.offset for each in in_bank] if in_bank else []
    if min([parameters_end, *handles]) < parameters_end or bank != bytes(max([parameters_end - 4, *handles]) + 4):
        return Refused(Reason.UNKNOWN_CONSTANT, "constant bank 0 holds more than the parameters")
    if why := _unknown_attribute(parts.attributes.names, parts.attributes.forms):
        return Refused(Reason.UNKNOWN_ATTRIBUTE, why)
    is_odd = in_bank and any(each.type not in ly.HANDLE_RELOCATIONS or each.addend for each in in_bank)
    if is_odd or parts.literals in layout.relocations:
        return Refused(Reason.UNKNOWN_RELOCATION, "the loader patches the function's own constants")
    return None


@lru_cache(maxsize=4096)
def _unknown_attribute(names: bytes, forms: bytes) -> str | None:
    for name, form in zip(names, forms, strict=True):
        if FORMATS.get(name) != form:
            if name in _MBARRIER:
                return "mbarrier objects are described differently on the target"
            return f"attribute {name:#04x} of format {form}"
    return None


def require_portable(cubin: Cubin) -> None:
    """Raise Refused if no twin of this cubin can be written, even with a trap for every function."""
    _require_kind(cubin)
    _require_sections(cubin)
    plain = {*cubin.data, *[parts.text for parts in cubin.parts]}
    for index, (info, home) in enumerate(zip(cubin.symbols.infos, cubin.symbols.sections, strict=True)):
        is_section = info == elf.STT_SECTION and 0 < home < len(cubin.layout.sections)
        if index and not (is_section or (home in plain and info & 0xF <= elf.STT_SECTION)):
            _require_symbol(cubin, cubin.symbols[index])
    if not _MODULE_ATTRIBUTES.issuperset(cubin.attributes.names):
        name, form, _ = next(each for each in cubin.attributes if each[0] not in _MODULE_ATTRIBUTES)
        raise Refused(Reason.UNKNOWN_ATTRIBUTE, f"attribute {name:#04x} of format {form}, for the whole module")
    _require_relocations(cubin)


def _require_kind(cubin: Cubin) -> None:
    header = cubin.layout.header
    if cubin.sm not in SOURCE_SMS:
        known = ", ".join(f"sm_{sm}" for sm in SOURCE_SMS)
        raise Refused(Reason.UNSUPPORTED_ARCHITECTURE, f"code for sm_{cubin.sm}; only {known} can be ported")
    if header["type"] != elf.ET_EXEC:
        raise Refused(Reason.UNSUPPORTED_CUBIN, "relocatable device code: port the linked file instead")
    if header["abi_version"] == 7 and header["flags"] >> 8 & 0xFF != ly.ABI_7_MODE:
        raise Refused(Reason.UNSUPPORTED_CUBIN, f"ELF flags {header['flags']:#x}")
    if ".nv_debug_info_reg_sass" in cubin.layout.by_name:
        raise Refused(Reason.UNSUPPORTED_CUBIN, "a debug build (-G): port an optimised build instead")


def _require_sections(cubin: Cubin) -> None:
    owned = {0}
    for parts in cubin.parts:
        owned.update((parts.text, parts.info, parts.parameters, parts.literals, parts.shared))
    unseen, is_dropped = dict(_SINGLE_SECTIONS), cubin.layout.is_dropped
    for index, section in enumerate(cubin.layout.sections):
        if index in owned:
            known = not is_dropped[index]
        elif section.name in _SINGLE_SECTIONS:
            known = unseen.pop(section.name, None) == (section.type, section.flags)
        else:
            known = is_dropped[index]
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
        if not (home.flags & elf.SHF_EXECINSTR or cubin.layout.is_dropped[symbol.section]):
            raise Refused(Reason.UNSUPPORTED_CUBIN, f"symbol {symbol.name!r} in section {home.name!r}")


def _require_relocations(cubin: Cubin) -> None:
    """Those that belong to no one function."""
    layout = cubin.layout
    owned = {index for parts in cubin.parts for index in (parts.parameters, parts.literals)}
    for index in sorted(layout.relocations.keys() - owned):
        name = layout.sections[index].name
        for _, kind, symbol, addend in layout.patching(index):
            if index not in cubin.data or kind not in (ly.R_CUDA_64, ly.R_CUDA_G64):
                raise Refused(Reason.UNKNOWN_RELOCATION, f"relocation {kind} in {name!r}")
            if not stays_valid(layout, symbol, addend):
                raise Refused(Reason.UNKNOWN_RELOCATION, f"{name!r} points into {layout.symbols.names[symbol]!r}")
