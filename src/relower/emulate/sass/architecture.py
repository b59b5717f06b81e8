"""What the driver sets up for a launch on each architecture, as ptxas's own code reads it."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from relower.errors import Reason, Refused
from relower.sass.targets import Family

RESERVED_SHARED = 0x400
WINDOW = 1 << 24  # bytes of generic addresses that stand for shared memory, and for local memory
LOCAL_WINDOW = 0x7E02_FD00_0000
STACK_TOP = 0xFFFDC0
DESCRIPTOR = 0x0DE5_C000_0DE5_C001  # not the real one, so that a register pair holds it only if it was loaded
MULTIPROCESSORS = 4
CLUSTER_SIZE = 1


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


@dataclass(frozen=True)
class Architecture:
    family: Family
    bank_0: Mapping[int, Item]
    shared_base: int  # a kernel's first byte; what lies below is reserved
    shared_window: int
    most_shared: int  # for one block, without the reserved bytes
    uniform_registers: int


_AMPERE = Architecture(
    Family.SM8X,
    {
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
    },
    shared_base=0,
    shared_window=0x7E00_F500_0000,
    most_shared=163 << 10,
    uniform_registers=63,
)

_HOPPER = Architecture(
    Family.SM90,
    {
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
        0x198: Item.PARAMETERS_ADDRESS,
        0x208: Item.DESCRIPTOR,
    },
    shared_base=RESERVED_SHARED,
    shared_window=0x7E00_0000_0000,
    most_shared=227 << 10,
    uniform_registers=63,
)

_BY_CLUSTER = -0xA0 * CLUSTER_SIZE  # ptxas indexes some items by SR_CgaSize
_BLACKWELL = Architecture(
    Family.SM12X,
    {
        0xD0: Item.LAST_ENVIRONMENT,
        0x120: Item.BANK_3_ADDRESS,
        0x140: Item.GRID_ID,
        0x16C: Item.RESERVED_SHARED_SIZE,
        0x250 + _BY_CLUSTER: Item.ENVIRONMENT,
        0x278 + _BY_CLUSTER: Item.RESERVED_SHARED_END,
        0x2AC + _BY_CLUSTER: Item.DYNAMIC_SHARED,
        0x2D0: Item.MULTIPROCESSORS,
        0x2F8: Item.LOCAL_WINDOW,
        0x348: Item.PARAMETERS_ADDRESS,
        0x358: Item.DESCRIPTOR,
        0x360: Item.BLOCK,
        0x370: Item.GRID,
        0x37C: Item.STACK_POINTER,
    },
    shared_base=RESERVED_SHARED,
    shared_window=0x7E00_0000_0000,
    most_shared=99 << 10,
    uniform_registers=80,
)

_ARCHITECTURES = {80: _AMPERE, 86: _AMPERE, 87: _AMPERE, 89: _AMPERE, 90: _HOPPER, 120: _BLACKWELL, 121: _BLACKWELL}


def architecture_of(sm: int) -> Architecture:
    if sm not in _ARCHITECTURES:
        known = ", ".join(f"sm_{each}" for each in _ARCHITECTURES)
        raise Refused(Reason.UNSUPPORTED_ARCHITECTURE, f"sm_{sm} is not emulated; these are: {known}")
    return _ARCHITECTURES[sm]
