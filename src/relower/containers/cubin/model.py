"""What the rest of relower sees of a cubin, and what it hands back to have one written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from relower.containers.cubin.attributes import Attributes
from relower.containers.cubin.layout import Layout, Parts, Symbols
from relower.containers.cubin.relocations import CodeRelocations
from relower.errors import Refused


class Handle(NamedTuple):
    """The loader stores the handle of a texture or surface reference in a kernel's bank 0, past its parameters."""

    offset: int  # from the parameters' base
    relocation: int
    symbol: str
    symbol_index: int


@dataclass(slots=True)  # never changed, but freezing would triple the time to make one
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
    stack_size: int  # with callees; older toolkits write 0xFFFFFFFF for recursion
    barriers: int
    callees: tuple[tuple[int, int], ...]  # offset and size of each function inside this code
    literals: bytes  # constant bank 2
    jump_targets: Mapping[int, tuple[int, ...]]  # by the offset of each indirect branch
    relocations: CodeRelocations
    obstacle: Refused | None = None  # why an sm_8x function can only be written as a Trap
    externs: tuple[str, ...] = ()  # the driver's functions that it calls
    handles: tuple[Handle, ...] = ()
    module_data: tuple[bytes, ...] = field(default=(), repr=False)  # where a table of virtual functions may lie

    @property
    def stored_callees(self) -> set[int]:
        """The offsets of callees that the module's data holds. Nothing tells them from other numbers."""
        offsets = (offset for offset, _ in self.callees)
        return {each for each in offsets if any(each.to_bytes(8, "little") in data for data in self.module_data)}


@dataclass(frozen=True)
class DataRelocation:
    """The loader stores a symbol's 64-bit address, plus the addend."""

    offset: int
    symbol_index: int
    addend: int


@dataclass(frozen=True)
class Data:
    """A module's global memory, or its constant bank 3 or 4."""

    name: str
    bank: int | None  # None for global memory
    size: int
    alignment: int
    content: bytes  # empty if it starts as zeros
    relocations: tuple[DataRelocation, ...]


@dataclass(frozen=True)
class Cubin:
    sm: int
    virtual_sm: int
    functions: tuple[Function, ...]
    data: Mapping[int, Data] = field(repr=False)  # by the section index that symbols give
    symbols: Symbols = field(repr=False)

    # For the writer
    layout: Layout = field(repr=False)
    parts: Sequence[Parts] = field(repr=False)  # parallel to the functions
    attributes: Attributes = field(repr=False)  # of the whole module

    @property
    def is_linked(self) -> bool:
        """Whether it has separately compiled functions."""
        return not all(function.is_kernel for function in self.functions)


class Use(Flag):
    """What a target's cubin declares about code, though the source's does not. Only the instructions tell."""

    NOTHING = 0
    SHARED_MEMORY = auto()  # gets a kernel the reserved kilobyte, even if it declares no shared memory
    TEXTURES = auto()  # or surfaces
    SPARSE_FLOAT_MMA = auto()  # HMMA.SP
    SPARSE_INTEGER_MMA = auto()  # IMMA.SP


@dataclass(slots=True)
class Body:
    """A function's code for the target. Both maps are indexed by source instruction and hold byte offsets."""

    code: bytes
    registers: int
    landings: NDArray[np.int64]  # where a jump to that instruction lands; one more entry stands for the end
    counterparts: NDArray[np.int64]  # the instruction that does its work
    literals: bytes  # constant bank 2, with its code offsets moved
    uses: Use = Use.NOTHING
    frame_growth: int = 0  # bytes added to its stack frame
    callee_growth: int = 0  # the most that is added to the frame of a function that a kernel may call


@dataclass(frozen=True)
class Trap:
    """Stands in for a refused function: it loads, and fails loudly when launched."""

    code: bytes
