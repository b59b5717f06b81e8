"""Runs what a port has inserted, on values."""

from relower.check.equivalence import pairs, values
from relower.check.equivalence.pairs import Function, Pair
from relower.check.equivalence.values import BIASED, CONSTANT, NUMBER, UNKNOWN, WORD
from relower.check.faults import NONE
from relower.compiled import inner
from relower.sass.columns import (
    BANK,
    FIRST_PREDICATE,
    FORM,
    OFFSET,
    PP,
    PQ,
    PT,
    PU,
    STACK_POINTER,
    A,
    B,
    C,
    D,
    Indices,
    Rows,
)


@inner
def value_of(operands: pairs.Operands, rows: Rows, state: Indices, at: int, column: int, word: int, guard: int) -> int:
    kind = operands[rows[at, FORM], column].kind
    if kind in (pairs.NUMBER, pairs.LANES):
        return NUMBER + (rows[at, column] & WORD) if word == 0 else UNKNOWN
    if kind == pairs.ALL_LANES:
        return NUMBER + WORD
    register = pairs.register_of(operands, rows, at, column, word)
    return NUMBER if register == NONE else values.read(state, register, guard)


@inner
def result_of(pair: Pair, function: Function, state: Indices, at: int, column: int, word: int, guard: int) -> int:
    """One word of one result of an inserted instruction."""
    rows, forms, operands = pair.rows, pair.forms, pair.operands
    role, is_plain = forms[rows[at, FORM]].role, forms[rows[at, FORM]].is_plain
    moved = pairs.moved_column(forms, operands, rows, at)
    if moved != NONE:
        return value_of(operands, rows, state, at, moved, word, guard) if column == D else UNKNOWN
    a = value_of(operands, rows, state, at, A, 0, guard)
    b = value_of(operands, rows, state, at, B, 0, guard)
    is_binary = pairs.is_zero(operands, rows, at, C)
    if role == pairs.LOAD_CONSTANT and is_plain and a in (NUMBER, values.CLUSTER_STEP):
        offset = pairs.constant_offset(operands, rows, at)
        is_aligned = offset % (4 * operands[rows[at, FORM], D].words) == 0
        found = pairs.meaning(pair.meanings, function, rows[at, BANK], offset + 4 * word, a != NUMBER)
        return found if is_aligned else UNKNOWN
    if role in (pairs.READ_WINDOW, pairs.READ_CLUSTER_SIZE):
        return CONSTANT + pairs.WINDOW + 4 if role == pairs.READ_WINDOW else values.CLUSTER_SIZE
    for bit in range(PT if role in (pairs.PACK, pairs.UNPACK) else 0):
        predicate = FIRST_PREDICATE + bit
        if role == pairs.PACK and rows[at, B] == 1 << bit and values.read(state, predicate, guard) == predicate:
            return values.PACKED + predicate
        if role == pairs.UNPACK and word == bit and a == values.PACKED + predicate:
            return values.SAME + predicate
    if role == pairs.RELOAD:
        slot = slot_of(rows, function, state, at, word)
        return UNKNOWN if slot == NONE else values.read(state, slot, guard)
    if role == pairs.MULTIPLY_ADD and is_binary and a == values.CLUSTER_SIZE:
        return values.CLUSTER_STEP if is_plain and b == NUMBER + (pairs.CLUSTER_STRIDE & WORD) else UNKNOWN
    if role == pairs.SHIFT_LEFT and a < values.MAYBE_MASKED:
        is_scale = NUMBER <= b <= NUMBER + values.MOST_SHIFT
        return values.SHIFTED + (b - NUMBER) * values.NEXT_KIND + (a & values.PAYLOAD) if is_scale else UNKNOWN
    if role == pairs.ADD and is_plain and is_binary:
        return _sum(function, a, b, column)
    if role == pairs.ADD_CARRY and is_plain and is_binary and column == D and rows[at, PQ] == PT:
        is_high = a == BIASED + pairs.BANK_ADDRESS + 4 and b == NUMBER + WORD
        if is_high and value_of(operands, rows, state, at, PP, 0, guard) == values.BORROW:
            return CONSTANT + pairs.BANK_ADDRESS + 4
    return UNKNOWN


@inner
def _sum(function: Function, a: int, b: int, column: int) -> int:
    taken = -b & WORD if b & values.KINDS == NUMBER else NONE
    if a == BIASED + pairs.BANK_ADDRESS and taken == function.source_base > 0:
        return CONSTANT + pairs.BANK_ADDRESS if column == D else values.BORROW if column == PU else UNKNOWN
    if column == D and a == BIASED + pairs.STACK_TOP and taken == function.growth:
        return CONSTANT + pairs.STACK_TOP
    if column == D and a & values.KINDS == values.MASKED and taken == function.shared_base:
        return values.UNMASKED + (a & values.PAYLOAD)
    return UNKNOWN


@inner
def slot_of(rows: Rows, function: Function, state: Indices, at: int, word: int) -> int:
    """The cell of a word in the room that the port has added above a kernel's frame or below another, or NONE."""
    depth = state[values.DEPTH]
    if rows[at, A] != STACK_POINTER or state[STACK_POINTER] != STACK_POINTER or depth & values.KINDS != NUMBER:
        return NONE
    offset = rows[at, OFFSET] - (depth & WORD)
    place = offset + 4 * word if function.is_kernel else -(offset + 4 * word + 4) - function.frame
    if offset & (7 if word else 3) or not 0 <= place < min(function.growth, 4 * values.SLOTS):
        return NONE
    return int(values.FIRST_SLOT + place // 4)
