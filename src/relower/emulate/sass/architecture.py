"""The emulator's own record of each architecture. Bank 0 is as ptxas's code reads it; sizes are NVIDIA's figures."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto

from relower.arch.isa import ISA_8X, ISA_12X, ISA_90, ISA_100, ISA_103, ISA_110, Isa
from relower.device import Resources
from relower.errors import Reason, Refused

RESERVED_SHARED = 0x400
WINDOW = 1 << 24  # bytes of generic addresses that stand for shared memory, and for local memory
LOCAL_WINDOW = 0x7E02_FD00_0000
STACK_TOP = 0xFFFDC0
DESCRIPTOR = 0x0DE5_C000_0DE5_C001  # not the real one, so that a register pair holds it only if it was loaded
MULTIPROCESSORS = 4
CLUSTER_SIZE = 1
REGISTER_FILE = 65536


class Item(Enum):
    BLOCK = auto()
    GRID = auto()
    SHARED_WINDOW = auto()
    LOCAL_WINDOW = auto()
    STACK_POINTER = auto()
    DYNAMIC_SHARED = auto()
    GRID_ID = auto()
    BANK_0_ADDRESS = auto()
    PARAMETERS_ADDRESS = auto()
    BANK_3_ADDRESS = auto()
    ENVIRONMENT = auto()  # %envreg0 to %envreg15
    LAST_ENVIRONMENT = auto()  # %envreg16 to %envreg31
    MULTIPROCESSORS = auto()
    RESERVED_SHARED_SIZE = auto()
    RESERVED_SHARED_END = auto()
    DESCRIPTOR = auto()
    GRAPH = auto()


@dataclass(frozen=True, kw_only=True)  # no defaults, so that a missing fact fails at import
class Architecture:
    isa: Isa  # for the decoder
    also_loads: tuple[int, ...]  # other architectures' cubins, best first
    bank_0: Mapping[int, Item]
    shared_base: int  # a kernel's first byte; what lies below is reserved
    shared_window: int
    uniform_registers: int
    needs_ordered_metadata: bool  # in a sparse MMA
    has_prologue: bool  # that of `sass.prologue`
    resources: Resources


def _resources(*, threads: int, blocks: int, shared_kib: int) -> Resources:
    shared, most = shared_kib << 10, (shared_kib << 10) - RESERVED_SHARED
    return Resources(threads=threads, blocks=blocks, registers=REGISTER_FILE, shared=shared, shared_per_block=most)


_AMPERE = Architecture(
    isa=ISA_8X,
    also_loads=(),
    bank_0={
        0x0: Item.BLOCK,
        0xC: Item.GRID,
        0x18: Item.SHARED_WINDOW,
        0x20: Item.LOCAL_WINDOW,
        0x28: Item.STACK_POINTER,
        0x2C: Item.DYNAMIC_SHARED,
        0x30: Item.GRID_ID,
        0x40: Item.BANK_0_ADDRESS,
        0x50: Item.BANK_3_ADDRESS,
        0x88: Item.ENVIRONMENT,
        0xC8: Item.LAST_ENVIRONMENT,
        0x10C: Item.MULTIPROCESSORS,
        0x114: Item.RESERVED_SHARED_SIZE,
        0x118: Item.DESCRIPTOR,
        0x120: Item.RESERVED_SHARED_END,
        0x130: Item.GRAPH,
    },
    shared_base=0,
    shared_window=0x7E00_F500_0000,
    uniform_registers=63,
    needs_ordered_metadata=False,
    has_prologue=False,
    resources=_resources(threads=2048, blocks=32, shared_kib=164),
)

_HOPPER = Architecture(
    isa=ISA_90,
    also_loads=(),
    bank_0={
        0x0: Item.BLOCK,
        0xC: Item.GRID,
        0x20: Item.LOCAL_WINDOW,
        0x28: Item.STACK_POINTER,
        0x2C: Item.DYNAMIC_SHARED,
        0x30: Item.GRID_ID,
        0x40: Item.ENVIRONMENT,
        0x68: Item.RESERVED_SHARED_END,
        0x80: Item.LAST_ENVIRONMENT,
        0xD0: Item.BANK_3_ADDRESS,
        0x10C: Item.MULTIPROCESSORS,
        0x114: Item.RESERVED_SHARED_SIZE,
        0x190: Item.GRAPH,
        0x198: Item.PARAMETERS_ADDRESS,
        0x208: Item.DESCRIPTOR,
    },
    shared_base=RESERVED_SHARED,
    shared_window=0x7E00_0000_0000,
    uniform_registers=63,
    needs_ordered_metadata=False,
    has_prologue=False,
    resources=_resources(threads=2048, blocks=32, shared_kib=228),
)

_BY_CLUSTER = -0xA0 * CLUSTER_SIZE  # ptxas indexes some items by SR_CgaSize
_BLACKWELL = Architecture(
    isa=ISA_12X,
    also_loads=(),
    bank_0={
        0xD0: Item.LAST_ENVIRONMENT,
        0x120: Item.BANK_3_ADDRESS,
        0x140: Item.GRID_ID,
        0x16C: Item.RESERVED_SHARED_SIZE,
        0x250 + _BY_CLUSTER: Item.ENVIRONMENT,
        0x278 + _BY_CLUSTER: Item.RESERVED_SHARED_END,
        0x2AC + _BY_CLUSTER: Item.DYNAMIC_SHARED,
        0x2D0: Item.MULTIPROCESSORS,
        0x2E8: Item.GRAPH,
        0x2F8: Item.LOCAL_WINDOW,
        0x348: Item.PARAMETERS_ADDRESS,
        0x358: Item.DESCRIPTOR,
        0x360: Item.BLOCK,
        0x370: Item.GRID,
        0x37C: Item.STACK_POINTER,
    },
    shared_base=RESERVED_SHARED,
    shared_window=0x7E00_0000_0000,
    uniform_registers=80,
    needs_ordered_metadata=True,
    has_prologue=False,
    resources=_resources(threads=1536, blocks=24, shared_kib=100),
)

# A test makes up an architecture by adding an entry.
ARCHITECTURES = {
    80: _AMPERE,
    86: replace(_AMPERE, also_loads=(80,), resources=_resources(threads=1536, blocks=16, shared_kib=100)),
    87: replace(_AMPERE, has_prologue=True, resources=_resources(threads=1536, blocks=16, shared_kib=164)),
    89: replace(_AMPERE, also_loads=(86, 80), resources=_resources(threads=1536, blocks=24, shared_kib=100)),
    90: _HOPPER,
    100: replace(_BLACKWELL, isa=ISA_100, resources=_HOPPER.resources),
    103: replace(_BLACKWELL, isa=ISA_103, resources=_HOPPER.resources, also_loads=(100,)),
    110: replace(_BLACKWELL, isa=ISA_110, resources=_resources(threads=1536, blocks=24, shared_kib=228)),
    120: _BLACKWELL,
    121: replace(_BLACKWELL, also_loads=(120,)),
}


def architecture_of(sm: int) -> Architecture:
    if sm not in ARCHITECTURES:
        known = ", ".join(f"sm_{each}" for each in ARCHITECTURES)
        raise Refused(Reason.UNSUPPORTED_ARCHITECTURE, f"sm_{sm} is not emulated; these are: {known}")
    return ARCHITECTURES[sm]


def most_shared(isa: Isa) -> int:
    """What a block can have on the roomiest card of the isa."""
    return max(each.resources.shared_per_block for each in ARCHITECTURES.values() if each.isa is isa)
