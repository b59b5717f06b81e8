"""The records of .nv.info and .nv.compat: a format byte, an id byte, then a value or a payload."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from relower.errors import BadInput

FLAG, BYTE, HALF, SIZED = _FORMS = bytes([1, 2, 3, 4])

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

_HEAD = 4  # bytes, of which the last two are a value or the payload's size


@dataclass(slots=True)
class Attributes:
    """A section's records as columns. Few sections differ in their ids, so what to do is worked out once for those."""

    content: bytes
    starts: list[int]  # of each record, and the end
    names: bytes
    forms: bytes

    def __iter__(self) -> Iterator[tuple[int, int, bytes]]:
        """Id, format and value."""
        return zip(self.names, self.forms, map(self.value, range(len(self.names))), strict=True)

    def value(self, place: int) -> bytes:
        """The payload, or the two bytes of the value."""
        return self.content[self.starts[place] + (_HEAD if self.forms[place] == SIZED else 2) : self.starts[place + 1]]

    def records(self, first: int, end: int) -> bytes:
        return self.content[self.starts[first] : self.starts[end]]

    def among(self, names: frozenset[int]) -> list[tuple[int, bytes]]:
        """Id and value."""
        return [(self.names[place], self.value(place)) for place in _places(self.names, names)]

    def only(self, names: frozenset[int]) -> bytes:
        """The section without the other records."""
        return b"".join([self.records(first, end) for first, end in _runs(self.names, names)])


@lru_cache(maxsize=4096)
def _places(names: bytes, wanted: frozenset[int]) -> list[int]:
    return [place for place, name in enumerate(names) if name in wanted]


@lru_cache(maxsize=4096)
def _runs(names: bytes, wanted: frozenset[int]) -> list[tuple[int, int]]:
    places = set(_places(names, wanted))
    firsts, ends = (sorted(each + (step > 0) for each in places if each + step not in places) for step in (-1, 1))
    return list(zip(firsts, ends, strict=True))


def parse(content: bytes) -> Attributes:
    starts, position, last = [], 0, len(content) - _HEAD
    while position <= last:
        starts.append(position)
        position += _HEAD + (content[position + 2] | content[position + 3] << 8 if content[position] == SIZED else 0)
    forms = bytes([content[start] for start in starts])
    for form in forms.strip(_FORMS)[:1]:
        raise BadInput(f"damaged cubin: an attribute has format {form}")
    if position != len(content):
        raise BadInput("damaged cubin: an attribute runs past the end of its section")
    return Attributes(content, [*starts, position], bytes([content[start + 1] for start in starts]), forms)


NO_ATTRIBUTES = parse(b"")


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


class Branches(NamedTuple):
    """INDIRECT_BRANCH_TARGETS. Each record is an offset, a word that has only been seen as 0, a count and targets."""

    starts: list[int]  # of the records, in words
    offsets: list[int]
    targets: list[tuple[int, ...]]


def branches(payload: bytes) -> Branches:
    values, starts, targets = words(payload), [], []
    position, last = 0, len(values) - 3
    while position <= last:
        starts.append(position)
        position += 3 + values[position + 2]
        targets.append(values[starts[-1] + 3 : position])
    if position != len(values):
        raise BadInput("damaged cubin: a list of branch targets runs past the end of its attribute")
    return Branches(starts, [values[start] for start in starts], targets)
