"""What each architecture can do. Code asks a machine for a property and never compares versions."""

from dataclasses import dataclass, replace
from enum import Enum

from relower.errors import BadInput


class Family(Enum):
    """Architectures that share one instruction encoding."""

    SM8X = "sm_8x"
    SM90 = "sm_90"
    SM12X = "sm_12x"


@dataclass(frozen=True)
class Machine:
    sm: int
    family: Family
    uniform_registers: int  # UR0 up to one less than this
    shared_base: int  # the address of a kernel's first byte of shared memory
    resident_warps: int  # on one multiprocessor
    uniform_load: str = "ULDC"  # the instruction that loads a constant into a uniform register
    spins_into_predicate: bool = False  # ATOMS.CAST.SPIN reports success in a predicate
    needs_ordered_metadata: bool = False  # in a sparse MMA
    has_absolute_difference: bool = True
    has_eight_row_mma: bool = True  # IMMA.8816
    has_bit_mma: bool = True
    has_sign_logic: bool = True  # its ptxas emits PLOP3 on the signs of registers
    has_handle_offset: bool = True  # a lookup names a number beside the uniform register of its handle
    base_level: float | None = -32.0  # what ptxas gives a texture sample that names no level
    cluster_stride: int = 0  # see `bank0`

    @property
    def name(self) -> str:
        return f"sm_{self.sm}"


SM86 = Machine(sm=86, family=Family.SM8X, uniform_registers=63, shared_base=0, resident_warps=48)
SM90 = Machine(sm=90, family=Family.SM90, uniform_registers=63, shared_base=0x400, resident_warps=64)
SM120 = Machine(
    sm=120,
    family=Family.SM12X,
    uniform_registers=80,
    shared_base=0x400,
    resident_warps=48,
    uniform_load="LDCU",
    spins_into_predicate=True,
    needs_ordered_metadata=True,
    has_absolute_difference=False,
    has_eight_row_mma=False,
    has_bit_mma=False,
    has_sign_logic=False,
    has_handle_offset=False,
    base_level=None,
    cluster_stride=-0xA0,
)
SM121 = replace(SM120, sm=121)

SOURCES = (
    SM86,
    replace(SM86, sm=80, resident_warps=64),
    replace(SM86, sm=89),
    replace(SM86, sm=87),
)  # in order of preference
TARGETS = (SM120, SM121, SM90)
MACHINES = {machine.sm: machine for machine in SOURCES + TARGETS}


def parse_target(text: str) -> Machine:
    """Read `sm_120`, `SM_120`, `120` or `12.0`."""
    for target in TARGETS:
        if text.lower() in (target.name, str(target.sm), f"{target.sm // 10}.{target.sm % 10}"):
            return target
    raise BadInput(f"unknown target {text!r}: choose from {', '.join(target.name for target in TARGETS)}")


MOST_REGISTERS = 255
RESERVED_REGISTERS = 2  # the hardware takes the top of every thread's allocation


def largest_block(registers: int) -> int:
    """Threads. Registers are given out eight at a time, from four files of 16,384 that each hold whole warps."""
    allocated = -(-max(registers, 1) // 8) * 8
    return min(1024, 16384 // (32 * allocated) * 4 * 32)
