"""What the writer can carry to a target. Everything else is refused by name."""

from relower.containers import elf
from relower.containers.cubin import attributes as at
from relower.containers.cubin import layout as ly
from relower.containers.cubin.layout import Layout, Parts
from relower.containers.cubin.model import Cubin
from relower.errors import Reason, Refused

SOURCES = (80, 86, 87, 89)
DATA_SECTIONS = {".nv.constant3": 3, ".nv.constant4": 4, ".nv.global.init": None, ".nv.global": None}  # their banks
EXTERNS = {"vprintf", "__assertfail", "malloc", "free"}

# A function's attributes, with the format that each must have.
COPIED = {
    at.KPARAM_INFO: at.SIZED,
    at.KPARAM_INFO_V2: at.SIZED,
    at.CBANK_PARAM_SIZE: at.HALF,
    at.MAX_THREADS: at.SIZED,
    at.REQNTID: at.SIZED,
    at.CRS_STACK_SIZE: at.SIZED,
    at.WMMA_USED: at.FLAG,
    at.RESERVED_SMEM_USED: at.FLAG,
}
# Lists of records that each name one instruction: the words in a record, and which of them is the offset.
OFFSET_LISTS = {
    at.EXIT_INSTR_OFFSETS: (1, 0),
    at.COOP_GROUP_INSTR_OFFSETS: (1, 0),
    at.INT_WARP_WIDE_INSTR_OFFSETS: (1, 0),
    at.SYSCALL_OFFSETS: (1, 0),
    at.UNUSED_LOAD_BYTE_OFFSET: (2, 0),
    at.ATOM16_EMUL_INSTR_REG_MAP: (2, 0),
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
    at.ANNOTATIONS: at.SIZED,
    at.MERCURY_ISA_VERSION: at.HALF,
}
_FORMATS = COPIED | dict.fromkeys(OFFSET_LISTS, at.SIZED) | _REWRITTEN | _DROPPED
_MBARRIER = (at.NUM_MBARRIERS, at.MBARRIER_INSTR_OFFSETS, at.INSTR_REG_MAP)
_MODULE_ATTRIBUTES = {at.REGCOUNT, at.FRAME_SIZE, at.MIN_STACK_SIZE, at.MAX_STACK_SIZE}
_CODE_RELOCATIONS = {ly.R_CUDA_ABS32_LO_32, ly.R_CUDA_ABS32_HI_32, ly.R_CUDA_ABS47_34}


def find_obstacle(layout: Layout, parts: Parts, parameters_end: int) -> Refused | None:
    """Why one function cannot be written for a target, whatever its instructions are."""
    if ly.real_sm(layout.header) not in SOURCES:
        return None
    return _attribute_obstacle(parts) or _relocation_obstacle(layout, parts)


def _attribute_obstacle(parts: Parts) -> Refused | None:
    for name, form, _ in parts.attributes:
        if _FORMATS.get(name) != form:
            if name in _MBARRIER:
                return Refused(Reason.UNKNOWN_ATTRIBUTE, "mbarrier objects are described differently on the target")
            return Refused(Reason.UNKNOWN_ATTRIBUTE, f"attribute {name:#04x} of format {form}")
    return None


def _relocation_obstacle(layout: Layout, parts: Parts) -> Refused | None:
    for offset, kind, _, _ in layout.relocations.get(parts.text, ()):
        if kind not in _CODE_RELOCATIONS:
            return Refused(Reason.UNKNOWN_RELOCATION, f"relocation {kind} at {offset:#x}")
    return None
