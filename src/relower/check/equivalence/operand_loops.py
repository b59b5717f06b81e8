"""Whether the operands of one counterpart hold the source's values, in a given state."""

from typing import Final

from relower.check.equivalence import pairs, values
from relower.check.equivalence.alignment_loops import lands_well
from relower.check.equivalence.insertion_loops import value_of
from relower.check.equivalence.pairs import Function, Map, Pair
from relower.check.equivalence.survey_loops import address_kind
from relower.check.equivalence.values import KINDS, NUMBER, PAYLOAD, UNKNOWN, WORD
from relower.check.faults import NONE, Fault, Records, note
from relower.compiled import inner
from relower.sass.columns import (
    BANK,
    FIRST_PREDICATE,
    FORM,
    INSTRUCTION_BYTES,
    OFFSET,
    A,
    B,
    C,
    Indices,
    U,
)

_THROUGH_REGISTER: Final = (pairs.NUMBER, pairs.NAMED)


@inner
def guard_holds(state: Indices, guard: int) -> bool:
    predicate = FIRST_PREDICATE + (guard >> 1) - 1
    return guard == values.UNGUARDED or state[predicate] == predicate


@inner
def compare_sources(
    pair: Pair, function: Function, plan: Map, state: Indices, found: Records, origin: int, at: int, guard: int
) -> int:
    """Returns the kind of the results."""
    source, rows, forms, operands = pair.source, pair.rows, pair.forms, pair.operands
    form, result = source[origin, FORM], values.SAME
    if forms[form].number != forms[rows[at, FORM]].number:  # only a stand-in's can differ
        note(found, Fault.NO_COUNTERPART, at, origin, NONE, 0, 0)
    if not guard_holds(state, guard):
        note(found, Fault.CLOBBERED, at, origin, FIRST_PREDICATE + (guard >> 1) - 1, 0, 0)
    if forms[form].role == pairs.READ_WARP and function.has_other_warps:
        note(found, Fault.FACT_OF_SOURCE_CARD, at, origin, NONE, 0, 0)
    old, new = forms[form], forms[rows[at, FORM]]
    is_reread = old.shift != new.shift or old.is_inverted != new.is_inverted
    has_base, choice = False, UNKNOWN
    for place in range(pairs.MOST_OPERANDS):
        column = pair.columns[form, place]
        if column == NONE or operands[form, column].writes:
            break
        kind, new_kind = operands[form, column].kind, operands[rows[at, FORM], column].kind
        if kind == pairs.NAMED and new_kind == kind and source[origin, column] == rows[at, column] and not is_reread:
            differences = 0
            for word in range(operands[form, column].words):
                register = pairs.register_of(operands, source, origin, column, word)
                differences |= 0 if register == NONE else state[register] ^ register
            if not differences and operands[form, column].file == operands[rows[at, FORM], column].file:
                choice = _chosen(choice, values.SAME) if column in (A, B) else choice
                continue
        handed = values.SAME
        if kind in (pairs.NAMED, pairs.SET, pairs.CONSTANT, pairs.LANES) or (kind, new_kind) == _THROUGH_REGISTER:
            for word in range(operands[form, column].words):
                handed = max(handed, _compare_word(pair, function, state, found, origin, at, column, word, guard))
        else:
            handed = _compare_number(pair, function, plan, found, origin, at, column, has_base)
        if old.role == pairs.SHARED_ACCESS:
            has_base |= handed == values.MASKED
        elif old.is_choice:
            choice = _chosen(choice, handed) if column in (A, B) else choice
        else:
            result = max(result, handed)
    if old.is_choice:
        return choice
    return values.COUNTER if forms[form].role == pairs.READ_COUNTER else result


@inner
def _chosen(so_far: int, kind: int) -> int:
    """A selection is a code address only if neither source is one that has not moved."""
    if so_far == UNKNOWN:
        return kind
    is_stale = min(so_far, kind) == values.UNMOVED and max(so_far, kind) == values.MOVED
    return values.SPENT if is_stale else values.either(so_far, kind)


@inner
def _compare_word(
    pair: Pair,
    function: Function,
    state: Indices,
    found: Records,
    origin: int,
    at: int,
    column: int,
    word: int,
    guard: int,
) -> int:
    """Returns the kind that the word hands on to the result."""
    source, rows, forms, operands = pair.source, pair.rows, pair.forms, pair.operands
    form, register = source[origin, FORM], pairs.register_of(operands, source, origin, column, word)
    kind, new_kind = operands[form, column].kind, operands[rows[at, FORM], column].kind
    held, role = value_of(operands, rows, state, at, column, word, guard), forms[form].role
    if kind == pairs.CONSTANT:
        if new_kind != pairs.NAMED or held != pairs.source_constant(source, origin, word, function.window):
            note(found, Fault.WRONG_CONSTANT, at, origin, NONE, 0, 0)
        return values.SAME
    is_inverted = column == U and forms[form].is_inverted != forms[rows[at, FORM]].is_inverted
    if register == NONE:
        is_number = kind in (pairs.LANES, pairs.NUMBER)
        wanted = NUMBER + (source[origin, column] & WORD if is_number else WORD * is_inverted)
        is_predicate = operands[form, column].file >= FIRST_PREDICATE
        is_wider = is_number and operands[rows[at, FORM], column].words > 1
        if held != wanted or is_wider or (is_predicate and source[origin, column] != rows[at, column]):
            note(found, Fault.WRONG_OPERAND, at, origin, NONE, 0, 0)
        return values.SAME

    tag, fault = held & KINDS, Fault.CLOBBERED
    if is_inverted or register != pairs.register_of(operands, rows, at, column, word):
        fault = Fault.WRONG_OPERAND
    is_right, addend = tag < values.MOVED, max(pairs.register_of(operands, rows, at, C, 0), 0)
    is_copied = column == pairs.moved_column(forms, operands, source, origin)
    is_address = role == pairs.SHARED_ACCESS and column in (forms[form].address, forms[form].other_address) and not word
    if is_address:
        old_shift, shift = forms[form].shift * (column != U), forms[rows[at, FORM]].shift * (column != U)
        shift += (tag - values.SHIFTED) // values.NEXT_KIND if tag >= values.SHIFTED else 0
        is_right = shift == old_shift and tag not in (values.MAYBE_MASKED, values.MOVED, values.COUNTER, values.SPENT)
        is_right &= not (shift and tag == values.MASKED)
        fault = Fault.WRONG_SHARED_ADDRESS
    elif role == pairs.COMPUTED_JUMP and word == 0:
        is_right, fault = tag in (values.SAME, values.MOVED), Fault.WRONG_RETURN_ADDRESS
    elif role == pairs.SPILL and column == B:  # a subroutine that makes calls saves its return address
        is_right = tag <= values.MOVED
    elif forms[form].is_choice and column in (A, B):
        is_right, is_copied = tag <= values.MOVED, True
    elif is_copied:
        is_right = tag <= values.COUNTER
    elif role in (pairs.ADD, pairs.ADD_CARRY) and state[addend] & KINDS == values.COUNTER:
        # A call out is given its return address as LEPC's result, less LEPC's offset, plus that of the return.
        is_right, fault = tag in (values.SAME, values.MOVED, values.COUNTER), Fault.WRONG_RETURN_ADDRESS
    if is_right and tag in (values.MOVED, values.COUNTER):
        values.use_up(state, register)
    if not is_right or is_inverted or tag >= UNKNOWN or held & PAYLOAD != register:
        note(found, fault, at, origin, register, 0, 0)
    return tag if is_copied or is_address else values.SAME


@inner
def _compare_number(
    pair: Pair, function: Function, plan: Map, found: Records, origin: int, at: int, column: int, has_base: bool
) -> int:
    """Returns the kind that the number hands on to the result."""
    source, rows, operands = pair.source, pair.rows, pair.operands
    kind, old, new = operands[source[origin, FORM], column].kind, source[origin, column], rows[at, column]
    role, result = pair.forms[source[origin, FORM]].role, values.SAME
    is_right, fault = old == new, Fault.WRONG_OPERAND
    if kind == pairs.TARGET:
        old_target = (origin + 1 - function.source_start) * INSTRUCTION_BYTES + old
        target = (at + 1 - function.start) * INSTRUCTION_BYTES + new
        is_right, fault = lands_well(function, plan.mapped, plan.origins, old_target, target), Fault.WRONG_TARGET
        if role == pairs.COMPUTED_JUMP:  # code addresses count from the start of the function
            is_right = old_target == 0 and target == 0
    elif kind == pairs.SHARED_OFFSET:
        rebasing, fault = (
            pairs.HAS_BASE if has_base else plan.mapped[origin, pairs.REBASING],
            Fault.WRONG_SHARED_ADDRESS,
        )
        is_right = new == old + function.shared_base * (rebasing == pairs.LACKS_BASE)
        is_right &= rebasing != pairs.MAY_HAVE_BASE
    elif kind == pairs.PLACE:
        is_right, fault = _is_same_place(pair, function, origin, at), Fault.WRONG_CONSTANT
    elif role in (pairs.MOVE, pairs.MULTIPLY_ADD):
        result = address_kind(pair, function, plan, origin)
        is_right, result = is_right or result == values.MOVED, values.SAME if result == UNKNOWN else result
    if role == pairs.READ_COUNTER:
        is_right, fault = new == -INSTRUCTION_BYTES, Fault.WRONG_RETURN_ADDRESS
    elif kind != operands[rows[at, FORM], column].kind:
        is_right = kind == pairs.ABSENT and pairs.is_zero(operands, rows, at, column)
    if not is_right:
        note(found, fault, at, origin, NONE, 0, 0)
    return result


@inner
def _is_same_place(pair: Pair, function: Function, origin: int, at: int) -> bool:
    """For a load of less than a word, or one with an index. Code can index nothing in bank 0 but parameters."""
    source, operands = pair.source, pair.operands
    bank, offset = source[origin, BANK], pairs.constant_offset(operands, pair.rows, at)
    old = pairs.constant_offset(operands, source, origin)
    if pairs.is_zero(operands, source, origin, A):
        found = pairs.meaning(pair.meanings, function, bank, offset & ~3, False)
        return found == values.CONSTANT + bank * values.BANK_SIZE + (old & ~3) and offset & 3 == old & 3
    wanted = source[origin, OFFSET] + (0 if bank else function.base - function.source_base)
    return bool((bank != 0 or function.source_base != 0) and pair.rows[at, OFFSET] == wanted)
