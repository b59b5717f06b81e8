"""A compiled kernel: a scalar program for the host, and the routines that it sends to the lanes."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from relower.connex.instructions import Opcode
from relower.connex.machine import Edition
from relower.ir.function import Function
from relower.ir.types import Type
from relower.ir.values import Variable


class Service(StrEnum):
    """What the host's program calls. `runtime.py` and `runtime.h` both provide these."""

    LAUNCH = auto()  # (routine, passes, the five operands of each access..., scalars...)
    RECEIVE = auto()  # the next reduction word
    REPORT = auto()  # (a double): one result of llvm.connex.reduce
    LEAST = auto()  # (rows, mask, lanes, stride, pitch): the least row * stride + lane * pitch of an active lane
    # (base, rows, mask, lanes, stride, pitch, size, vector, stores): a gather or scatter done by the host
    INDEXED = auto()


NO_LANE = 8  # what LEAST gives then: as both the least and minus the greatest offset, this bounds nothing


class Pattern(StrEnum):
    FIXED = auto()  # the same vector in every pass
    MOVING = auto()  # the next row in every pass
    TABLE = auto()  # each lane picks a row


class Access(NamedTuple):
    """One load or store. Its launch gives an address, a pitch, a stride, and the addresses that bound a table."""

    pattern: Pattern
    writes: bool
    size: int  # bytes of a lane
    lanes: int


OPERANDS_PER_ACCESS = 5


class Slot(NamedTuple):
    """A symbolic immediate. The slots are: passes; each access's first row and origin; the scalars."""

    number: int


PASSES = Slot(0)


def row_slot(access: int) -> Slot:
    return Slot(1 + 2 * access)


def origin_slot(access: int) -> Slot:
    """The row that index 0 of a table would have."""
    return Slot(2 + 2 * access)


class Template(NamedTuple):
    """An instruction. For setlc the immediate is the number of passes, which is one more than its word holds."""

    opcode: Opcode
    operands: tuple[int | Slot, ...] = ()


@dataclass(frozen=True)
class Routine:
    code: tuple[Template, ...]
    accesses: tuple[Access, ...] = ()

    @property
    def repeats(self) -> bool:
        """Whether one copy does all passes. Otherwise the host sends a copy for each."""
        return any(template.opcode is Opcode.IJMPNZ for template in self.code)

    @property
    def sums_per_pass(self) -> int:
        return sum(template.opcode in (Opcode.REDUCE, Opcode.REDUCE_U) for template in self.code)


# Every kernel has these two first. Reading the fence's sum tells the host that the lanes have finished.
START, FENCE = 0, 1
FRAME = (
    Routine((Template(Opcode.ENDWHERE), Template(Opcode.VLOAD, (0, 0)))),
    Routine((Template(Opcode.ENDWHERE), Template(Opcode.REDUCE, (0,)))),
)


@dataclass(frozen=True)
class Argument:
    name: str
    type: Type  # as the source declares it
    elements: tuple[Type, ...]  # what a pointer is read or written as, the likeliest first
    is_written: bool
    variable: Variable | None = None  # if it is a global, and no parameter


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    arguments: tuple[Argument, ...]
    returns: Type | None
    lanes: int
    host: Function  # takes vectors by address; a vector result goes to one more address
    routines: tuple[Routine, ...]
    rows: int  # how many are left for data below the spills
    reports: frozenset[Type]  # the element types given to llvm.connex.reduce
    variables: tuple[Argument, ...]
    edition: Edition
    needs_signs: bool  # whether a machine with unsigned products and sums would give other results
    uses_host_for_vectors: bool
    remarks: tuple[str, ...]  # where each loop runs
