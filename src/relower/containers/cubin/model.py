"""What the rest of relower sees of a cubin, and what it hands back to have one written."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray


class Patch(Enum):
    """What the loader writes into an instruction."""

    ADDRESS_LOW = auto()  # the low half of an address, into the 32-bit immediate
    ADDRESS_HIGH = auto()
    CALL_TARGET = auto()  # the address of a function, into an absolute call


@dataclass(frozen=True)
class CodeRelocation:
    offset: int  # of the instruction, in its function's code
    patch: Patch
    symbol: str
    addend: int
    into_own_code: bool  # the symbol is this function, so the addend is an offset in its code


@dataclass(frozen=True)
class Function:
    """One code section: a kernel with its local callees, or a separately linked device function."""

    name: str
    is_kernel: bool
    code: bytes
    registers: int
    parameter_base: int  # in constant bank 0; 0 for a device function
    parameter_size: int
    parameters: tuple[tuple[int, int], ...]  # offset from the base and size, in order
    max_threads: int | None  # per block, from launch bounds
    shared_size: int  # as the section states it, with the machine's reserved bytes
    frame_size: int
    stack_size: int  # with callees
    barriers: int
    callees: tuple[tuple[int, int], ...]  # offset and size of each function inside this code
    literals: bytes  # constant bank 2
    jump_targets: Mapping[int, tuple[int, ...]]  # by the offset of each indirect branch
    relocations: tuple[CodeRelocation, ...]


@dataclass(frozen=True)
class Body:
    """A function's code for the target. Both maps are indexed by source instruction and hold byte offsets."""

    code: bytes
    registers: int
    landings: NDArray[np.int64]  # where a jump to that instruction lands; one more entry stands for the end
    counterparts: NDArray[np.int64]  # the instruction that does its work
    literals: bytes  # constant bank 2, with its code offsets moved


@dataclass(frozen=True)
class Trap:
    """Stands in for a refused function: it loads, and fails loudly when launched."""

    code: bytes
