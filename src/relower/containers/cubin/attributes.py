"""The records of .nv.info and .nv.compat: a format byte, an id byte, then a value or a payload."""

import struct
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from relower.errors import BadInput

FLAG, BYTE, HALF, SIZED = 1, 2, 3, 4

# NVIDIA's names, as cuobjdump prints them after EIATTR_.
CTAIDZ_USED = 0x04
MAX_THREADS = 0x05
PARAM_CBANK = 0x0A
EXTERNS = 0x0F
REQNTID = 0x10
FRAME_SIZE = 0x11
MIN_STACK_SIZE = 0x12
BINDLESS_TEXTURE_BANK = 0x15
BINDLESS_SURFACE_BANK = 0x16
KPARAM_INFO = 0x17
CBANK_PARAM_SIZE = 0x19
MAXREG_COUNT = 0x1B
EXIT_INSTR_OFFSETS = 0x1C
CRS_STACK_SIZE = 0x1E
MAX_STACK_SIZE = 0x23
COOP_GROUP_INSTR_OFFSETS = 0x28
COOP_GROUP_MASK_REGIDS = 0x29
WMMA_USED = 0x2B
ATOM16_EMUL_INSTR_REG_MAP = 0x2E
REGCOUNT = 0x2F
INT_WARP_WIDE_INSTR_OFFSETS = 0x31
INDIRECT_BRANCH_TARGETS = 0x34
SW2861232_WAR = 0x35
SW_WAR = 0x36
CUDA_API_VERSION = 0x37
NUM_MBARRIERS = 0x38
MBARRIER_INSTR_OFFSETS = 0x39
INSTR_REG_MAP = 0x40
RESERVED_SMEM_USED = 0x41
UNUSED_LOAD_BYTE_OFFSET = 0x44
KPARAM_INFO_V2 = 0x45
SYSCALL_OFFSETS = 0x46
VRC_CTA_INIT_COUNT = 0x4A
NUM_BARRIERS = 0x4C
SPARSE_MMA_MASK = 0x50
ANNOTATIONS = 0x55
MERCURY_ISA_VERSION = 0x5F
LANGUAGE = 0x66

BANK = struct.Struct("<IHH")  # PARAM_CBANK: the section's symbol, the parameters' base and their size

# Id, format, and the payload or the two bytes of the value. A plain tuple, as a library holds a million.
Attribute: TypeAlias = tuple[int, int, bytes]


def parse(content: bytes) -> list[Attribute]:
    attributes = []
    position, end = 0, len(content)
    while position + 4 <= end:
        form = content[position]
        following = position + 4
        if form == SIZED:
            following += content[position + 2] | content[position + 3] << 8
            attributes.append((content[position + 1], form, content[position + 4 : following]))
        elif FLAG <= form <= HALF:
            attributes.append((content[position + 1], form, content[position + 2 : following]))
        else:
            raise BadInput(f"damaged cubin: an attribute has format {form}")
        position = following
    if position != end:
        raise BadInput("damaged cubin: an attribute runs past the end of its section")
    return attributes


def pack(name: int, form: int, value: bytes) -> bytes:
    if form == SIZED:
        return struct.pack("<BBH", form, name, len(value)) + value
    return bytes((form, name)) + value


def pack_number(name: int, form: int, value: int) -> bytes:
    return struct.pack("<BBH", form, name, value)


def pack_words(name: int, values: Sequence[int]) -> bytes:
    return struct.pack(f"<BBH{len(values)}I", SIZED, name, 4 * len(values), *values)


def words(payload: bytes, group: int = 1) -> tuple[int, ...]:
    """A payload of 32-bit words, which come `group` at a time."""
    return tuple(word_view(payload, group))


def word_view(payload: bytes, group: int = 1) -> memoryview:
    if len(payload) % (4 * group):
        raise BadInput(f"damaged cubin: an attribute of {len(payload)} bytes should hold records of {4 * group}")
    return memoryview(payload).cast("I")


def fields(layout: struct.Struct, payload: bytes) -> tuple[int, ...]:
    if len(payload) != layout.size:
        raise BadInput(f"damaged cubin: an attribute has {len(payload)} bytes where {layout.size} belong")
    return layout.unpack(payload)


def branches(payload: bytes) -> Iterator[tuple[int, int, tuple[int, ...]]]:
    """INDIRECT_BRANCH_TARGETS: each branch's offset, a word that has only been seen as zero, and its targets."""
    values = words(payload)
    position = 0
    while position < len(values):
        start = position + 3
        if start > len(values) or start + values[start - 1] > len(values):
            raise BadInput("damaged cubin: a list of branch targets runs past the end of its attribute")
        end = start + values[start - 1]
        yield values[position], values[position + 1], values[start:end]
        position = end
