"""The columns of decoded code, and the numbering of registers. Compiled loops import nothing else from the tables."""

from typing import Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

Rows: TypeAlias = NDArray[np.int32]  # one row per instruction
Ints: TypeAlias = NDArray[np.int32]
Bytes: TypeAlias = NDArray[np.uint8]
Indices: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Words: TypeAlias = NDArray[np.uint64]

INSTRUCTION_BYTES: Final = 16

FORM: Final = 0
ORIGIN: Final = 1  # the source instruction that this one is, or was inserted for

# An operand keeps its column on every architecture, wherever its bits are.
GUARD: Final = 2
GUARD_NEGATED: Final = 3
D: Final = 4  # destination
A: Final = 5  # sources: a register number or an immediate
B: Final = 6
C: Final = 7
E: Final = 8
U: Final = 9  # uniform part of an address, descriptor or lane mask
PU: Final = 10  # predicates written
PV: Final = 11
PP: Final = 12  # predicates read
PQ: Final = 13
PR: Final = 14
IMM: Final = 15  # a shift, truth table or other small number beside the sources
OFFSET: Final = 16  # in bytes: of an address, a constant or a branch
BANK: Final = 17

STALL: Final = 18
KEEP_ISSUING: Final = 19
WRITE_SIGNAL: Final = 20
READ_SIGNAL: Final = 21
WAITS: Final = 22
REUSE: Final = 23
COLUMNS: Final = 24

RZ: Final = 255  # URZ too, however wide its field
PT: Final = 7
STACK_POINTER: Final = 1
SCOREBOARDS: Final = 6
NO_SIGNAL: Final = 7

# All four register files in one numbering, so that a set of registers is a few words.
FIRST_UNIFORM: Final = 256
FIRST_PREDICATE: Final = 352
FIRST_UNIFORM_PREDICATE: Final = 360
REGISTERS: Final = 384
