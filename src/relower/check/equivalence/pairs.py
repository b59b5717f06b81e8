"""What the loops of the equivalence check are given: a source and its port, and what they know about forms."""

from typing import Final, NamedTuple

from relower.check.equivalence import values
from relower.check.faults import NONE
from relower.compiled import inner, wide
from relower.sass.columns import (
    BANK,
    FORM,
    GUARD,
    GUARD_NEGATED,
    OFFSET,
    PT,
    REGISTERS,
    RZ,
    A,
    B,
    C,
    D,
    Indices,
    Ints,
    Mask,
    Rows,
)

# The columns of a form
OPERATION: Final = 0  # equal for forms that do the same, on any architecture and wherever their operands are
ROLE: Final = 1
DETAIL: Final = 2  # see the roles
MAY_SIGNAL: Final = 3
FIRST_COLUMN: Final = 4  # its operands' columns, reads first, then NONE

# Roles. Those up to SPILL have no effect but their results, so a port may insert them.
NOTHING: Final = 0
PURE: Final = 1
LOGIC: Final = 2
MOVE: Final = 3  # DETAIL is the column that it copies
MULTIPLY_ADD: Final = 4  # DETAIL is 1 if it has no modifier that changes its result
LOAD_CONSTANT: Final = 5  # DETAIL is 1 if it loads whole words
READ_SPECIAL: Final = 6  # DETAIL is 1 for the shared window, and 0 for the cluster's size
SHIFT_LEFT: Final = 7
ADD: Final = 8  # DETAIL is 1 if it negates nothing
ADD_CARRY: Final = 9  # DETAIL is 1 if it negates nothing, and takes one carry
RELOAD: Final = 10
SPILL: Final = 11
OTHER: Final = 12
SHARED_ACCESS: Final = 13  # DETAIL is the shift of its address
READ_COUNTER: Final = 14
COMPUTED_JUMP: Final = 15
COMMIT: Final = 16  # of asynchronous copies, which DEPBAR counts
ASK_IF_SHARED: Final = 17
LOOKUP: Final = 18  # in a texture or surface
BRANCH_ON_LANES: Final = 19  # DETAIL is 1 if it inverts them
READ_WARP: Final = 20  # its place on the multiprocessor

# The columns of an operand
KIND: Final = 0
FILE: Final = 1  # its first register
ZERO: Final = 2
WORDS: Final = 3
WRITES: Final = 4

# Kinds of operand
ABSENT: Final = 0
NAMED: Final = 1
SET: Final = 2  # of predicates
NUMBER: Final = 3
LANES: Final = 4  # a number that may have moved into a register
ALL_LANES: Final = 5
CONSTANT: Final = 6  # at BANK and OFFSET
PLACE: Final = 7  # the OFFSET of a constant load. ZERO is what it wraps around at, or 0
TARGET: Final = 8
SHARED_OFFSET: Final = 9  # FILE and ZERO are the columns of the address's registers

# The columns of a pair of functions
SOURCE_START: Final = 0
SOURCE_END: Final = 1
START: Final = 2
END: Final = 3
SOURCE_BASE: Final = 4  # of the parameters
BASE: Final = 5
GROWTH: Final = 6  # of the stack frame
IS_KERNEL: Final = 7
SHARED_BASE: Final = 8
FIRST_JOIN: Final = 9
JOINS: Final = 10
HAS_OTHER_WARPS: Final = 11  # the two cards hold different numbers of them
FIELDS: Final = 12

# The columns of the map of a source instruction
COUNTERPART: Final = 0  # a NOP has that of the next instruction
IS_LINKED: Final = 1  # a call whose return address has been found
REBASING: Final = 2  # of a shared access: what its address is
MAP_FIELDS: Final = 3
LACKS_BASE: Final = 0
HAS_BASE: Final = 1
MAY_HAVE_BASE: Final = 2

# Items of the source's constant bank 0 that a port has to compute
WINDOW: Final = 0x18
STACK_TOP: Final = 0x28
BANK_ADDRESS: Final = 0x40
CLUSTER_STRIDE: Final = -0xA0


class Pair(NamedTuple):
    source: Rows
    rows: Rows  # the port's, and after them the stand-ins of replacement sequences
    is_replaced: Mask  # by form
    forms: Ints
    operands: Ints  # by form and column
    meanings: Indices  # of each word of the target's bank 0: read plainly, and with CLUSTER_STEP


class Map(NamedTuple):
    mapped: Ints  # by source instruction
    origins: Ints  # by row: the source instruction that comes next when it runs
    stand_ins: Ints  # by row: that of the replacement sequence that starts there, or 0
    nodes: Ints  # the port's flow graph
    edges: Ints


@inner
def register_of(operands: Ints, rows: Rows, at: int, column: int, word: int) -> int:
    """NONE for a zero register, and for what is no register."""
    operand, number = operands[rows[at, FORM], column], wide(rows[at, column])
    if operand[KIND] == SET:
        return operand[FILE] + word if number >> word & 1 else NONE
    if operand[KIND] != NAMED or number == operand[ZERO]:
        return NONE
    return min(operand[FILE] + number + word, REGISTERS - 1)


@inner
def guard_of(operands: Ints, rows: Rows, at: int) -> int:
    if rows[at, GUARD] == PT and not rows[at, GUARD_NEGATED]:
        return values.UNGUARDED
    predicate = wide(operands[rows[at, FORM], GUARD, FILE] + rows[at, GUARD])
    return values.guard_on(predicate, wide(rows[at, GUARD_NEGATED]))


@inner
def is_zero(operands: Ints, rows: Rows, at: int, column: int) -> bool:
    kind = operands[rows[at, FORM], column, KIND]
    return bool(kind == ABSENT or (kind == NAMED and rows[at, column] == RZ))


@inner
def moved_column(forms: Ints, operands: Ints, rows: Rows, at: int) -> int:
    """The operand that an instruction merely copies, or NONE."""
    form = rows[at, FORM]
    if forms[form, ROLE] == MOVE:
        return wide(forms[form, DETAIL])
    if (
        forms[form, ROLE] == MULTIPLY_ADD
        and forms[form, DETAIL]
        and rows[at, A] == RZ
        and is_zero(operands, rows, at, B)
    ):
        return C
    return NONE


@inner
def moves_constant(forms: Ints, operands: Ints, rows: Rows, at: int) -> bool:
    """Such an instruction of the source may become any sequence that leaves the constant in its destination."""
    form = rows[at, FORM]
    if forms[form, ROLE] == LOAD_CONSTANT:
        return forms[form, DETAIL] == 1 and is_zero(operands, rows, at, A)
    column = moved_column(forms, operands, rows, at)
    return column != NONE and operands[form, column, KIND] == CONSTANT


@inner
def is_idle(forms: Ints, rows: Rows, at: int) -> bool:
    role = forms[rows[at, FORM], ROLE]
    return bool(role == NOTHING or (role == LOAD_CONSTANT and rows[at, D] == RZ))


@inner
def constant_offset(operands: Ints, rows: Rows, at: int) -> int:
    offset, wrap = wide(rows[at, OFFSET]), operands[rows[at, FORM], OFFSET, ZERO]
    return offset & wrap - 1 if wrap else offset


@inner
def meaning(meanings: Indices, function: Indices, bank: int, offset: int, is_stepped: bool) -> int:
    """What the word at a place of the target's banks is to the source."""
    if not 0 <= offset < values.BANK_SIZE or offset & 3:
        return values.UNKNOWN
    if bank:
        return values.UNKNOWN if is_stepped else values.CONSTANT + bank * values.BANK_SIZE + offset
    if function[SOURCE_BASE] and offset >= function[BASE] and not is_stepped:
        return wide(values.CONSTANT + offset - function[BASE] + function[SOURCE_BASE])
    if offset >> 2 >= meanings.shape[1]:
        return values.UNKNOWN
    value = meanings[wide(is_stepped), offset >> 2]
    return values.BIASED + STACK_TOP if value == values.CONSTANT + STACK_TOP and function[GROWTH] else value


@inner
def source_constant(source: Rows, at: int, word: int, shared_base: int) -> int:
    place = source[at, BANK] * values.BANK_SIZE + (source[at, OFFSET] & values.BANK_SIZE - 1) + 4 * word
    return values.NUMBER + shared_base if place == WINDOW else values.CONSTANT + place
