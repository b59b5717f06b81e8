"""Proves that each counterpart's operands hold the source's values, by running the port on them to a fixed point.

No liveness is needed: a register that an insertion overwrites just stops being the source's until both write it.
"""

from typing import Final, NamedTuple

from relower.check import graph, pairs, values
from relower.check.alignment_loops import lands_well
from relower.check.faults import ALLOWED, NONE, USED, Fault, Records, note
from relower.check.insertion_loops import result_of, slot_of, value_of
from relower.check.pairs import COUNTERPART, DETAIL, IS_LINKED, KIND, ROLE, WORDS, Map, Pair
from relower.check.values import KINDS, NUMBER, PAYLOAD, UNKNOWN, WORD
from relower.compiled import compiled, inner, wide
from relower.sass.columns import (
    BANK,
    FIRST_PREDICATE,
    FIRST_UNIFORM,
    FIRST_UNIFORM_PREDICATE,
    FORM,
    IMM,
    INSTRUCTION_BYTES,
    NO_SIGNAL,
    OFFSET,
    READ_SIGNAL,
    REGISTERS,
    STACK_POINTER,
    WAITS,
    WRITE_SIGNAL,
    A,
    B,
    C,
    D,
    Indices,
    Mask,
    U,
)

_KEPT_BY_CALLEES: Final = FIRST_UNIFORM + 36  # up to UR62
_END_OF_KEPT: Final = FIRST_UNIFORM + 63
_WINDOW_MASK: Final = 0xFFFFFF
_A_AND_B: Final = 0xC0

_UNSEEN: Final = 0
_CHANGED: Final = 1
_SETTLED: Final = 2

# What is known of each register over a whole function
_IS_NAMED: Final = 1  # by the source
_IS_FILLED: Final = 2  # a uniform register that an insertion writes


class Work(NamedTuple):
    states: Indices  # by join; then the current one, and that at entry
    progress: Indices  # by join
    uses: Indices  # by register; then room for an instruction's results
    found: Records


@compiled
def compare(pair: Pair, functions: Indices, is_aligned: Mask, plan: Map, work: Work) -> None:
    for number in range(len(functions)):
        work.found[0, ALLOWED] = work.found[0, USED] + 1
        if is_aligned[number]:
            has_pointers = _survey(pair, functions[number], plan, work.found)
            _follow(pair, functions[number], plan, work, has_pointers)


@inner
def _survey(pair: Pair, function: Indices, plan: Map, found: Records) -> bool:
    """Check what needs no values. Returns whether the source deals in generic pointers to shared memory."""
    source, rows, forms = pair.source, pair.rows, pair.forms
    has_pointers, counted = False, 0
    for origin in range(function[pairs.SOURCE_START], function[pairs.SOURCE_END]):
        form = source[origin, FORM]
        has_pointers |= forms[form, ROLE] == pairs.ASK_IF_SHARED
        if source[origin, OFFSET] & ~7 == pairs.WINDOW and source[origin, BANK] == 0:
            has_pointers |= pair.operands[form, BANK, KIND] != pairs.ABSENT
        counted |= (forms[form, ROLE] == pairs.COMMIT) << source[origin, WRITE_SIGNAL]
        if _address_kind(pair, function, plan, origin) in (values.MOVED, values.SAME):
            column = pairs.moved_column(forms, pair.operands, source, origin)
            plan.mapped[function[pairs.SOURCE_START] + source[origin, column] // INSTRUCTION_BYTES - 1, IS_LINKED] = 1

    owed, given, seen = 0, 0, function[pairs.SOURCE_START]
    for at in range(function[pairs.START], function[pairs.END]):
        origin = wide(plan.origins[at])
        given = rows[at, WAITS] | (0 if plan.nodes[at, graph.KIND] & graph.JOIN else given)
        owed &= ~given
        is_counterpart = origin != NONE and plan.mapped[origin, COUNTERPART] == at
        is_move = is_counterpart and pairs.moves_constant(forms, pair.operands, source, origin)
        for side in range(WRITE_SIGNAL, READ_SIGNAL + 1):
            old, new = source[origin, side] if is_counterpart else NO_SIGNAL, rows[at, side]
            is_lost = old != NO_SIGNAL and forms[rows[at, FORM], pairs.MAY_SIGNAL] and not is_move
            if origin != NONE and pair.is_replaced[source[origin, FORM]]:
                old = source[origin, side] if plan.stand_ins[at] and new == source[origin, side] else NO_SIGNAL
                is_lost = False
            if old != new and (is_lost or (counted >> old | counted >> new) & 1):
                note(found, Fault.LOST_ORDER, at, origin, NONE, 0, 0)
        if is_counterpart:
            for each in range(seen, origin + 1):
                owed |= source[each, WAITS] & ~given
            if owed and not is_move:
                note(found, Fault.LOST_ORDER, at, origin, NONE, 1, 0)
            given, seen = 0, origin + 1
    return has_pointers


@inner
def _address_kind(pair: Pair, function: Indices, plan: Map, origin: int) -> int:
    """What a move of an immediate leaves, if that may be a return address or the offset of a LEPC. Else UNKNOWN."""
    column = pairs.moved_column(pair.forms, pair.operands, pair.source, origin)
    if column == NONE or pair.operands[pair.source[origin, FORM], column, KIND] != pairs.NUMBER:
        return UNKNOWN
    old, new = pair.source[origin, column], pair.rows[plan.mapped[origin, COUNTERPART], column]
    target = function[pairs.SOURCE_START] + old // INSTRUCTION_BYTES
    if old <= 0 or old % INSTRUCTION_BYTES or target >= function[pairs.SOURCE_END]:
        return UNKNOWN
    is_counter = pair.forms[pair.source[target, FORM], ROLE] == pairs.READ_COUNTER
    place = plan.mapped[target, COUNTERPART] if is_counter else plan.mapped[target - 1, COUNTERPART] + 1
    is_address = is_counter or plan.nodes[min(place, function[pairs.END]) - 1, graph.KIND] & (
        graph.CALLS | graph.LEAVES
    )
    if is_address and new == (place - function[pairs.START]) * INSTRUCTION_BYTES:
        return values.SAME if new == old else values.MOVED
    return values.UNMOVED if new == old else UNKNOWN


@inner
def _follow(pair: Pair, function: Indices, plan: Map, work: Work, has_pointers: bool) -> None:
    state, first, end = work.states[-2], function[pairs.START], function[pairs.END]
    _copy(work.states[-1], state)
    for place in range(function[pairs.JOINS]):
        work.progress[place] = _UNSEEN
    for register in range(REGISTERS):
        work.uses[register] = 0
    is_running, is_converged, again = True, bool(function[pairs.IS_KERNEL]), True
    while again:
        again = False
        for at in range(first, end):
            kind = plan.nodes[at, graph.KIND]
            if kind & graph.JOIN:
                join = plan.nodes[at, graph.SLOT] - function[pairs.FIRST_JOIN]
                if is_running:
                    _arrive(work, join)
                is_running, is_converged = work.progress[join] == _CHANGED, False
                if is_running:
                    work.progress[join] = _SETTLED
                    _copy(work.states[join], state)
            if not is_running:
                continue
            _step(pair, function, plan, work, at, has_pointers, is_converged)
            if work.found[0, USED] == work.found[0, ALLOWED]:
                return
            for edge in range(plan.nodes[at, graph.FIRST_EDGE], plan.nodes[at, graph.END_EDGE]):
                join = plan.nodes[plan.edges[edge], graph.SLOT] - function[pairs.FIRST_JOIN]
                _arrive(work, join)
                again |= plan.edges[edge] <= at and work.progress[join] == _CHANGED
            is_running, is_converged = kind & graph.FALLS != 0, is_converged and not kind & graph.BRANCHES


@inner
def _copy(state: Indices, into: Indices) -> None:
    for cell in range(values.STATE):
        into[cell] = state[cell]


@inner
def _arrive(work: Work, join: int) -> None:
    if work.progress[join] == _UNSEEN:
        _copy(work.states[-2], work.states[join])
    elif not values.merge(work.states[-2], work.states[join]):
        return
    work.progress[join] = _CHANGED


@inner
def _step(
    pair: Pair, function: Indices, plan: Map, work: Work, at: int, has_pointers: bool, is_converged: bool
) -> None:
    source, forms, operands, state = pair.source, pair.forms, pair.operands, work.states[-2]
    origin, guard = wide(plan.origins[at]), pairs.guard_of(operands, pair.rows, at)
    is_counterpart = origin != NONE and plan.mapped[origin, COUNTERPART] == at
    is_move = origin != NONE and pairs.moves_constant(forms, operands, source, origin)
    is_itself = is_counterpart and not (is_move or pair.is_replaced[source[origin, FORM]])
    result, stand_in = values.SAME, at if is_itself else wide(plan.stand_ins[at])
    if is_itself or stand_in:
        result = _compare_sources(
            pair, function, plan, work, origin, stand_in, pairs.guard_of(operands, source, origin)
        )
    if is_itself:
        if has_pointers and forms[source[origin, FORM], ROLE] == pairs.LOGIC and source[origin, IMM] == _A_AND_B:
            is_mask = operands[source[origin, FORM], B, KIND] == pairs.NUMBER and source[origin, B] | 15 == _WINDOW_MASK
            result = values.MASKED if is_mask else result
        _assign_results(pair, work, origin, at, result, guard)
        if plan.nodes[at, graph.KIND] & (graph.CALLS | graph.RETURNS | graph.LEAVES | graph.WILD):
            _transfer(pair, function, plan, work, origin, at)
        return

    role = forms[pair.rows[at, FORM], ROLE]
    if role != pairs.LOOKUP:  # `lookups` has proved that it writes just what the source does
        is_handle = origin != NONE and forms[source[origin, FORM], ROLE] == pairs.LOOKUP and role == pairs.MOVE
        is_handle = (
            is_handle and forms[pair.rows[at, FORM], DETAIL] == A
        )  # and that only its loop uses an R2UR's result
        _insert(pair, function, work, origin if is_move else NONE, at, guard, is_converged or is_handle)
    if is_counterpart:
        guard = pairs.guard_of(operands, source, origin)
        for word in range(operands[source[origin, FORM], D, WORDS] * is_move):
            register = pairs.register_of(operands, source, origin, D, word)
            wanted = pairs.source_constant(source, origin, word, function[pairs.SHARED_BASE])
            if values.read(state, register, guard) != wanted or not _guard_holds(state, guard):
                note(work.found, Fault.WRONG_CONSTANT, at, origin, register, 0, 0)
        _assign_results(pair, work, origin, at, values.SAME, guard)
        is_top = is_move and source[origin, BANK] == 0 and source[origin, OFFSET] == pairs.STACK_TOP
        if is_top and pairs.register_of(operands, source, origin, D, 0) == STACK_POINTER and guard == values.UNGUARDED:
            state[values.DEPTH] = NUMBER


@inner
def _guard_holds(state: Indices, guard: int) -> bool:
    predicate = FIRST_PREDICATE + (guard >> 1) - 1
    return guard == values.UNGUARDED or state[predicate] == predicate


@inner
def _insert(pair: Pair, function: Indices, work: Work, move: int, at: int, guard: int, is_converged: bool) -> None:
    """`move` is the constant move of the source that the row may be a part of."""
    rows, forms, operands, state = pair.rows, pair.forms, pair.operands, work.states[-2]
    form, results, count = rows[at, FORM], work.uses[REGISTERS:], 0
    role = forms[form, ROLE]
    if role in (pairs.SPILL, pairs.RELOAD):
        for word in range(operands[form, B if role == pairs.SPILL else D, WORDS]):
            slot = slot_of(rows, function, state, at, word)
            if slot == NONE:
                note(work.found, Fault.EXTRA_EFFECT, at, NONE, NONE, 0, 0)
            elif role == pairs.SPILL:
                values.write(state, slot, value_of(operands, rows, state, at, wide(B), word, guard), guard)
    for place in range(pairs.FIRST_COLUMN, forms.shape[1]):
        column = wide(forms[form, place])
        if column == NONE:
            break
        for word in range(operands[form, column, WORDS] * operands[form, column, pairs.WRITES]):
            register = pairs.register_of(operands, rows, at, column, word)
            if register != NONE:
                results[count], count = register, count + 2
                results[count - 1] = result_of(pair, function, state, at, column, word, guard)
    for place in range(0, count, 2):
        register = results[place]
        values.write(state, register, results[place + 1], guard)
        if results[place + 1] == values.UNMASKED + register:  # it corrects, in place, what the source has just made
            continue
        if FIRST_UNIFORM <= register < FIRST_PREDICATE or register >= FIRST_UNIFORM_PREDICATE:
            word = NONE if move == NONE else register - pairs.register_of(operands, pair.source, move, D, 0)
            if not 0 <= word < operands[pair.source[move, FORM], D, WORDS]:
                work.uses[register] |= _IS_FILLED
                if not is_converged:
                    note(work.found, Fault.UNSTEADY_UNIFORM, at, NONE, register, 0, 0)


@inner
def _compare_sources(pair: Pair, function: Indices, plan: Map, work: Work, origin: int, at: int, guard: int) -> int:
    """Returns the kind of the results."""
    source, rows, forms, operands = pair.source, pair.rows, pair.forms, pair.operands
    state, form, result = work.states[-2], source[origin, FORM], values.SAME
    if forms[form, pairs.OPERATION] != forms[rows[at, FORM], pairs.OPERATION]:  # only a stand-in's can differ
        note(work.found, Fault.NO_COUNTERPART, at, origin, NONE, 0, 0)
    if not _guard_holds(state, guard):
        note(work.found, Fault.CLOBBERED, at, origin, FIRST_PREDICATE + (guard >> 1) - 1, 0, 0)
    is_rescaled = forms[form, ROLE] == pairs.SHARED_ACCESS and forms[form, DETAIL] != forms[rows[at, FORM], DETAIL]
    for place in range(pairs.FIRST_COLUMN, forms.shape[1]):
        column = wide(forms[form, place])
        if column == NONE or operands[form, column, pairs.WRITES]:
            break
        kind, new_kind = operands[form, column, KIND], operands[rows[at, FORM], column, KIND]
        if kind == pairs.NAMED and new_kind == kind and source[origin, column] == rows[at, column] and not is_rescaled:
            differences = 0
            for word in range(operands[form, column, WORDS]):
                register = pairs.register_of(operands, source, origin, column, word)
                differences |= 0 if register == NONE else state[register] ^ register
            if not differences and operands[form, column, pairs.FILE] == operands[rows[at, FORM], column, pairs.FILE]:
                continue
        if kind in (pairs.NAMED, pairs.SET, pairs.CONSTANT, pairs.LANES):
            for word in range(operands[form, column, WORDS]):
                result = max(result, _compare_word(pair, function, work, origin, at, column, word, guard))
        else:
            result = max(result, _compare_number(pair, function, plan, work.found, origin, at, column))
    return values.COUNTER if forms[form, ROLE] == pairs.READ_COUNTER else result


@inner
def _compare_word(
    pair: Pair, function: Indices, work: Work, origin: int, at: int, column: int, word: int, guard: int
) -> int:
    """Returns the kind that the word hands on to the result."""
    source, rows, forms, operands, state = pair.source, pair.rows, pair.forms, pair.operands, work.states[-2]
    form, register = source[origin, FORM], pairs.register_of(operands, source, origin, column, word)
    kind, new_kind = operands[form, column, KIND], operands[rows[at, FORM], column, KIND]
    held, role = value_of(operands, rows, state, at, column, word, guard), forms[form, ROLE]
    if kind == pairs.CONSTANT:
        if new_kind != pairs.NAMED or held != pairs.source_constant(source, origin, word, function[pairs.SHARED_BASE]):
            note(work.found, Fault.WRONG_CONSTANT, at, origin, NONE, 0, 0)
        return values.SAME
    if register == NONE:
        wanted = NUMBER + (source[origin, column] & WORD if kind == pairs.LANES else 0)
        is_predicate = operands[form, column, pairs.FILE] >= FIRST_PREDICATE
        if held != wanted or (is_predicate and source[origin, column] != rows[at, column]):
            note(work.found, Fault.WRONG_OPERAND, at, origin, NONE, 0, 0)
        return values.SAME

    tag, fault = held & KINDS, Fault.CLOBBERED
    if register != pairs.register_of(operands, rows, at, column, word):
        fault = Fault.WRONG_OPERAND
    is_right, addend = tag < values.MOVED, max(pairs.register_of(operands, rows, at, C, 0), 0)
    is_copied = column == pairs.moved_column(forms, operands, source, origin)
    if role == pairs.SHARED_ACCESS and column in (
        operands[form, OFFSET, pairs.FILE],
        operands[form, OFFSET, pairs.ZERO],
    ):
        old_shift, shift = forms[form, DETAIL] * (column != U), forms[rows[at, FORM], DETAIL] * (column != U)
        shift += (tag - values.SHIFTED) // values.NEXT_KIND if tag >= values.SHIFTED else 0
        is_right = shift == old_shift and tag not in (values.MASKED, values.MOVED, values.COUNTER)
        fault = Fault.WRONG_SHARED_ADDRESS
    elif role == pairs.COMPUTED_JUMP and word == 0:
        is_right, fault = tag in (values.SAME, values.MOVED), Fault.WRONG_RETURN_ADDRESS
    elif role == pairs.SPILL and column == B:  # a subroutine that makes calls saves its return address
        is_right = tag <= values.MOVED
    elif is_copied:
        is_right = tag <= values.COUNTER
    elif role in (pairs.ADD, pairs.ADD_CARRY) and state[addend] & KINDS == values.COUNTER:
        # A call out is given its return address as LEPC's result, less LEPC's offset, plus that of the return.
        is_right, fault = tag in (values.SAME, values.MOVED, values.COUNTER), Fault.WRONG_RETURN_ADDRESS
    if not is_right or tag >= UNKNOWN or held & PAYLOAD != register:
        note(work.found, fault, at, origin, register, 0, 0)
    return tag if is_copied else values.SAME


@inner
def _compare_number(pair: Pair, function: Indices, plan: Map, found: Records, origin: int, at: int, column: int) -> int:
    """Returns the kind that the number hands on to the result."""
    source, rows, operands = pair.source, pair.rows, pair.operands
    kind, old, new = operands[source[origin, FORM], column, KIND], source[origin, column], rows[at, column]
    role, result = pair.forms[source[origin, FORM], ROLE], values.SAME
    is_right, fault = old == new, Fault.WRONG_OPERAND
    if kind == pairs.TARGET:
        old_target = (origin + 1 - function[pairs.SOURCE_START]) * INSTRUCTION_BYTES + old
        target = (at + 1 - function[pairs.START]) * INSTRUCTION_BYTES + new
        is_right, fault = lands_well(function, plan.mapped, plan.origins, old_target, target), Fault.WRONG_TARGET
        if role == pairs.COMPUTED_JUMP:  # code addresses count from the start of the function
            is_right = old_target == 0 and target == 0
    elif kind == pairs.SHARED_OFFSET:
        is_right, fault = new == old + function[pairs.SHARED_BASE], Fault.WRONG_SHARED_ADDRESS
    elif kind == pairs.PLACE:
        is_right, fault = _is_same_place(pair, function, origin, at), Fault.WRONG_CONSTANT
    elif role in (pairs.MOVE, pairs.MULTIPLY_ADD):
        result = _address_kind(pair, function, plan, origin)
        is_right, result = is_right or result == values.MOVED, values.SAME if result == UNKNOWN else result
    if role == pairs.READ_COUNTER:
        is_right, fault = new == -INSTRUCTION_BYTES, Fault.WRONG_RETURN_ADDRESS
    elif kind != operands[rows[at, FORM], column, KIND]:
        is_right = kind == pairs.ABSENT and pairs.is_zero(operands, rows, at, column)
    if not is_right:
        note(found, fault, at, origin, NONE, 0, 0)
    return result


@inner
def _is_same_place(pair: Pair, function: Indices, origin: int, at: int) -> bool:
    """For a load of less than a word, or one with an index. Code can index nothing in bank 0 but parameters."""
    source, operands = pair.source, pair.operands
    bank, offset = wide(source[origin, BANK]), pairs.constant_offset(operands, pair.rows, at)
    old = pairs.constant_offset(operands, source, origin)
    if pairs.is_zero(operands, source, origin, A):
        found = pairs.meaning(pair.meanings, function, bank, offset & ~3, False)
        return found == values.CONSTANT + bank * values.BANK_SIZE + (old & ~3) and offset & 3 == old & 3
    wanted = source[origin, OFFSET] + (0 if bank else function[pairs.BASE] - function[pairs.SOURCE_BASE])
    wraps = operands[pair.rows[at, FORM], OFFSET, pairs.ZERO] != 0
    is_known = bank != 0 or function[pairs.SOURCE_BASE] != 0
    return bool(is_known and (offset == wanted & values.BANK_SIZE - 1 if wraps else offset == wanted >= 0))


@inner
def _assign_results(pair: Pair, work: Work, origin: int, at: int, kind: int, guard: int) -> None:
    source, forms, operands, state = pair.source, pair.forms, pair.operands, work.states[-2]
    form = source[origin, FORM]
    for place in range(pairs.FIRST_COLUMN, forms.shape[1]):
        column = wide(forms[form, place])
        if column == NONE:
            break
        for word in range(operands[form, column, WORDS] * operands[form, column, pairs.WRITES]):
            register = pairs.register_of(operands, source, origin, column, word)
            if register == NONE:
                continue
            values.assign(state, register, register + (kind if column == D else values.SAME), guard)
            if work.uses[register] & _IS_FILLED:
                note(work.found, Fault.UNSTEADY_UNIFORM, at, origin, register, 0, 0)
            if register == STACK_POINTER:
                _move_stack(pair, state, origin, guard)


@inner
def _move_stack(pair: Pair, state: Indices, origin: int, guard: int) -> None:
    source, depth = pair.source, state[values.DEPTH]
    form = source[origin, FORM]
    is_step = pair.forms[form, ROLE] == pairs.ADD and pair.forms[form, DETAIL] and guard == values.UNGUARDED
    is_step = is_step and source[origin, A] == STACK_POINTER and pair.operands[form, B, KIND] == pairs.NUMBER
    is_known = is_step and pairs.is_zero(pair.operands, source, origin, C) and depth & KINDS == NUMBER
    state[values.DEPTH] = NUMBER + (depth - source[origin, B] & WORD) if is_known else UNKNOWN


@inner
def _transfer(pair: Pair, function: Indices, plan: Map, work: Work, origin: int, at: int) -> None:
    """Calls and returns."""
    kind, state = plan.nodes[at, graph.KIND], work.states[-2]
    # All callers of a subroutine share one state, and one's spent address may be in another's live register.
    for register in range(FIRST_UNIFORM if kind & (graph.RETURNS | graph.LEAVES) else 0):
        if state[register] - register in (values.MOVED, values.UNMOVED, values.COUNTER, values.UNMASKED):
            state[register] = register
    if not kind & graph.LEAVES:
        if kind & graph.WILD or plan.nodes[at, graph.FIRST_EDGE] == plan.nodes[at, graph.END_EDGE]:
            note(work.found, Fault.WRONG_TARGET, at, origin, NONE, 0, 0)
        elif kind & graph.CALLS and not plan.mapped[origin, IS_LINKED]:
            note(work.found, Fault.WRONG_RETURN_ADDRESS, at, origin, NONE, 0, 0)
        return
    if not work.uses[STACK_POINTER] & _IS_NAMED:
        _mark_named(pair, function, work.uses)
    for register in range(REGISTERS):
        held = values.read(state, register, values.UNGUARDED)
        if held < values.SHIFTED and held & PAYLOAD == register:
            continue
        if work.uses[register] & _IS_NAMED or not function[pairs.IS_KERNEL]:
            note(work.found, Fault.CLOBBERED, at, origin, register, 0, 0)
        elif not _KEPT_BY_CALLEES <= register < _END_OF_KEPT:
            state[register] = UNKNOWN


@inner
def _mark_named(pair: Pair, function: Indices, uses: Indices) -> None:
    """Which registers may be a callee's arguments."""
    uses[STACK_POINTER] |= _IS_NAMED
    for origin in range(function[pairs.SOURCE_START], function[pairs.SOURCE_END]):
        operand = pair.operands[pair.source[origin, FORM], D]
        for word in range(operand[WORDS] if operand[pairs.FILE] == 0 else 0):
            register = pairs.register_of(pair.operands, pair.source, origin, D, word)
            if register != NONE:
                uses[register] |= _IS_NAMED
