"""What the loops of the equivalence check are given: a source and its port, and what they know about forms."""

from typing import Final, NamedTuple, TypeAlias

from relower.check.equivalence import values
from relower.check.faults import NONE
from relower.compiled import Table, inner
from relower.sass.columns import (
    BANK,
    FORM,
    GUARD,
    GUARD_NEGATED,
    IMM,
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

MOST_OPERANDS: Final = 12

# Roles. Those up to SPILL have no effect but their results, so a port may insert them.
NOTHING: Final = 0
PURE: Final = 1
LOGIC: Final = 2
MOVE: Final = 3
MULTIPLY_ADD: Final = 4
LOAD_CONSTANT: Final = 5
READ_WINDOW: Final = 6
READ_CLUSTER_SIZE: Final = 7
SHIFT_LEFT: Final = 8
ADD: Final = 9
ADD_CARRY: Final = 10
PACK: Final = 11  # predicates into a register
UNPACK: Final = 12
RELOAD: Final = 13
SPILL: Final = 14
OTHER: Final = 15
SHARED_ACCESS: Final = 16
READ_COUNTER: Final = 17
COMPUTED_JUMP: Final = 18
COMMIT: Final = 19  # of asynchronous copies, which DEPBAR counts
ASK_IF_SHARED: Final = 20
LOOKUP: Final = 21  # in a texture or surface
BRANCH_ON_LANES: Final = 22
READ_WARP: Final = 23  # its place on the multiprocessor

# Kinds of operand
ABSENT: Final = 0
NAMED: Final = 1
SET: Final = 2  # of predicates
NUMBER: Final = 3
LANES: Final = 4  # a number that may have moved into a register
ALL_LANES: Final = 5
CONSTANT: Final = 6  # at BANK and OFFSET
PLACE: Final = 7  # the OFFSET of a constant load
TARGET: Final = 8
SHARED_OFFSET: Final = 9

# The columns of the map of a source instruction
COUNTERPART: Final = 0  # a NOP has that of the next instruction
IS_LINKED: Final = 1  # a call whose return address has been found
REBASING: Final = 2  # of a shared access: what its address is
IS_PLAIN: Final = 3  # its counterpart is itself, and none of its numbers means more than a number
KEEPS_ORDER: Final = 4  # its counterpart has the same signals, and all its waits
IS_NOTABLE: Final = 5  # for the survey: it asks if a pointer is shared, commits copies, or may move a code address
MAP_FIELDS: Final = 6
LACKS_BASE: Final = 0
HAS_BASE: Final = 1
MAY_HAVE_BASE: Final = 2

# Items of the source's constant bank 0 that a port has to compute
WINDOW: Final = 0x18
STACK_TOP: Final = 0x28
BANK_ADDRESS: Final = 0x40
CLUSTER_STRIDE: Final = -0xA0

_WINDOW_MASK: Final = 0xFFFFFF
_A_AND_B: Final = 0xC0


class Operation(NamedTuple):
    """Of a form."""

    role: int
    number: int = 0  # equal for forms that do the same, on any architecture and wherever their operands are
    shape: int = 0  # equal if their operands are alike too, and need no more than to be equal; else 0
    may_signal: int = 0
    copied: int = 0  # the column that a move copies
    is_plain: int = 0  # no modifier changes its result; of a load, it is of whole words
    shift: int = 0  # of a shared address
    is_inverted: int = 0  # the lanes of a branch
    is_choice: int = 0  # between A and B
    address: int = 0  # the columns of a shared address's registers
    other_address: int = 0


class Operand(NamedTuple):
    kind: int = ABSENT
    file: int = 0  # its first register
    zero: int = 0
    words: int = 0
    writes: int = 0
    wraps_at: int = 0  # a constant load's offset, if it does


class Function(NamedTuple):
    """A function of the source, and its port."""

    source_start: int
    source_end: int
    start: int
    end: int
    source_base: int  # of the parameters
    base: int
    frame: int  # the size of the source's
    growth: int
    is_kernel: int
    shared_base: int
    window: int  # the low word of a generic pointer to the start of shared memory: that base, or 0
    first_join: int
    joins: int
    has_other_warps: int  # the two cards hold different numbers of them


Forms: TypeAlias = Table[Operation]
Operands: TypeAlias = Table[Operand]  # by form and column


class Accesses(NamedTuple):
    """As `sass.access` lists them."""

    starts: Ints
    registers: Ints
    writes: Mask


class Pair(NamedTuple):
    source: Rows
    rows: Rows  # the port's, and after them the stand-ins of replacement sequences
    is_replaced: Mask  # by source instruction
    forms: Forms
    columns: Ints  # by form: those of its operands, reads first, then NONE
    operands: Operands
    accesses: Accesses  # of the port
    meanings: Indices  # of each word of the target's bank 0: read plainly, and with CLUSTER_STEP


class Map(NamedTuple):
    mapped: Ints  # by source instruction
    origins: Ints  # by row: the source instruction that comes next when it runs
    stand_ins: Ints  # by row: that of the replacement sequence that starts there, or 0
    nodes: Ints  # the port's flow graph
    edges: Ints
    joins: Indices


@inner
def register_of(operands: Operands, rows: Rows, at: int, column: int, word: int) -> int:
    """NONE for a zero register, and for what is no register."""
    operand, number = operands[rows[at, FORM], column], rows[at, column]
    if operand.kind == SET:
        return operand.file + word if number >> word & 1 else NONE
    if operand.kind != NAMED or number == operand.zero:
        return NONE
    return min(operand.file + number + word, REGISTERS - 1)


@inner
def guard_of(operands: Operands, rows: Rows, at: int) -> int:
    if rows[at, GUARD] == PT and not rows[at, GUARD_NEGATED]:
        return values.UNGUARDED
    predicate = operands[rows[at, FORM], GUARD].file + rows[at, GUARD]
    return values.guard_on(predicate, rows[at, GUARD_NEGATED])


@inner
def is_zero(operands: Operands, rows: Rows, at: int, column: int) -> bool:
    kind = operands[rows[at, FORM], column].kind
    return bool(kind == ABSENT or (kind == NAMED and rows[at, column] == RZ))


@inner
def moved_column(forms: Forms, operands: Operands, rows: Rows, at: int) -> int:
    """The operand that an instruction merely copies, or NONE."""
    form = rows[at, FORM]
    if forms[form].role == MOVE:
        return int(forms[form].copied)
    if (
        forms[form].role == MULTIPLY_ADD
        and forms[form].is_plain
        and rows[at, A] == RZ
        and is_zero(operands, rows, at, B)
    ):
        return C
    return NONE


@inner
def moves_constant(forms: Forms, operands: Operands, rows: Rows, at: int) -> bool:
    """Such an instruction of the source may become any sequence that leaves the constant in its destination."""
    form = rows[at, FORM]
    if forms[form].role == LOAD_CONSTANT:
        return forms[form].is_plain != 0 and is_zero(operands, rows, at, A)
    column = moved_column(forms, operands, rows, at)
    return column != NONE and operands[form, column].kind == CONSTANT


@inner
def masks_window(forms: Forms, operands: Operands, rows: Rows, at: int) -> bool:
    """As an atomic does, to make a shared address of a generic pointer."""
    is_mask = rows[at, B] | 15 == _WINDOW_MASK and rows[at, IMM] == _A_AND_B
    return bool(is_mask and forms[rows[at, FORM]].role == LOGIC and operands[rows[at, FORM], B].kind == NUMBER)


@inner
def is_idle(forms: Forms, rows: Rows, at: int) -> bool:
    role = forms[rows[at, FORM]].role
    return bool(role == NOTHING or (role == LOAD_CONSTANT and rows[at, D] == RZ))


@inner
def constant_offset(operands: Operands, rows: Rows, at: int) -> int:
    offset, wrap = rows[at, OFFSET], operands[rows[at, FORM], OFFSET].wraps_at
    return int(offset & wrap - 1 if wrap else offset)


@inner
def meaning(meanings: Indices, function: Function, bank: int, offset: int, is_stepped: bool) -> int:
    """What the word at a place of the target's banks is to the source."""
    if not 0 <= offset < values.BANK_SIZE or offset & 3:
        return values.UNKNOWN
    if bank:
        return values.UNKNOWN if is_stepped else values.CONSTANT + bank * values.BANK_SIZE + offset
    if function.source_base and offset >= function.base and not is_stepped:
        return int(values.CONSTANT + offset - function.base + function.source_base)
    if offset >> 2 >= len(meanings):
        return values.UNKNOWN
    value = meanings[offset >> 2, int(is_stepped)]
    return values.BIASED + STACK_TOP if value == values.CONSTANT + STACK_TOP and function.growth else value


@inner
def source_constant(source: Rows, at: int, word: int, window: int) -> int:
    place = source[at, BANK] * values.BANK_SIZE + (source[at, OFFSET] & values.BANK_SIZE - 1) + 4 * word
    return values.NUMBER + window if place == WINDOW else values.CONSTANT + place
