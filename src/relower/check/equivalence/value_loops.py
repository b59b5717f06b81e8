"""Proves that each counterpart's operands hold the source's values, by running the port on them to a fixed point.

No liveness is needed: a register that an insertion overwrites just stops being the source's until both write it.
"""

from typing import Final, NamedTuple

from relower.check import graph
from relower.check.equivalence import pairs, values
from relower.check.equivalence.insertion_loops import result_of, slot_of, value_of
from relower.check.equivalence.operand_loops import compare_sources, guard_holds
from relower.check.equivalence.pairs import COUNTERPART, IS_LINKED, IS_PLAIN, Function, Map, Pair
from relower.check.equivalence.survey_loops import survey
from relower.check.equivalence.values import KINDS, NUMBER, PAYLOAD, UNKNOWN, WORD
from relower.check.faults import ALLOWED, NONE, USED, Fault, Records, note
from relower.compiled import Table, apart, compiled, inner, local
from relower.sass.columns import (
    BANK,
    FIRST_PREDICATE,
    FIRST_UNIFORM,
    FIRST_UNIFORM_PREDICATE,
    FORM,
    OFFSET,
    REGISTERS,
    STACK_POINTER,
    A,
    B,
    C,
    D,
    Indices,
    Mask,
)

_KEPT_BY_CALLEES: Final = FIRST_UNIFORM + 36
_END_OF_KEPT: Final = FIRST_UNIFORM + 40
_ROOM_FOR_RESULTS: Final = 2 * 16

_UNSEEN: Final = 0
_CHANGED: Final = 1
_SETTLED: Final = 2

# A join just after a call also keeps the state before that call, and that at its subroutine's returns.
_BEFORE_CALL: Final = 1
_AT_RETURN: Final = 2
STATES_OF_JOIN: Final = 3

# Shared states are found by a digest, which has a slot. Two more places follow those.
_SLOTS: Final = 256
_LATEST: Final = _SLOTS  # that a join was given
_LAST: Final = _SLOTS + 1  # that is in use
SHARED: Final = _SLOTS + 2

# What is known of each register over a whole function
_IS_NAMED: Final = 1  # by the source
_IS_FILLED: Final = 2  # a uniform register that an insertion writes
_IS_FILLED_LATE: Final = 4  # with all lanes, where the warp may have diverged
_HOLDS_OTHER: Final = 8  # an insertion writes something else
_IS_WRITTEN: Final = 16  # by the source


class Work(NamedTuple):
    entry: Indices
    state: Indices
    states: Indices  # room for two for each join: one that it may share, and its own
    homes: Indices  # by join: the place of its state
    is_own: Indices  # by join: whether no other has that place
    shared: Indices  # the places of shared states
    progress: Indices  # by join
    uses: Indices  # by register
    found: Records


@compiled
def compare(pair: Pair, functions: Table[Function], is_aligned: Mask, plan: Map, work: Work) -> None:
    for number in range(len(functions)):
        work.found[0, ALLOWED] = work.found[0, USED] + 1
        if is_aligned[number]:
            has_pointers = survey(pair, functions[number], plan, work.found)
            _follow(pair, functions[number], plan, work, has_pointers)


@inner
def _follow(pair: Pair, function: Function, plan: Map, work: Work, has_pointers: bool) -> None:
    state, first, end = work.state, function.start, function.end
    _copy(work.entry, state)
    if not function.is_kernel:
        state[values.DEPTH] = NUMBER
    for slot in range(SHARED):
        work.shared[slot] = 0
    _copy(state, work.states[0])
    for place in range(STATES_OF_JOIN * function.joins):
        work.progress[place] = _UNSEEN
    for register in range(REGISTERS):
        work.uses[register] = 0
    is_running, is_converged, again = True, bool(function.is_kernel), True
    while again:
        again, at, join = False, first, 0  # the next join
        while at < end:
            kind = plan.nodes[at, graph.KIND]
            if kind & graph.JOIN:
                is_current = is_running and _arrive(work, join)
                if (
                    at > first
                    and plan.nodes[at - 1, graph.KIND] & graph.CALLS
                    and _may_come_back(work, join, function.joins)
                ):
                    is_current = _come_back(work, join, function.joins)
                is_running, is_converged = work.progress[join] == _CHANGED, False
                if is_running:
                    work.progress[join] = _SETTLED
                if is_running and not is_current:
                    _copy(work.states[work.homes[join]], state)
                join += 1
            if not is_running:
                at = plan.joins[function.first_join + join] if join < function.joins else end
                continue
            if kind & graph.BRANCHES or not _pass_unchanged(pair, plan, work, at):
                _step(pair, function, plan, work, at, has_pointers, is_converged)
            if work.found[0, USED] == work.found[0, ALLOWED]:
                return
            is_running = kind & graph.FALLS != 0
            if kind & graph.BRANCHES:
                again |= _branch(pair, function, plan, work, at)
                is_running, is_converged = is_running and not (kind & graph.CALLS and at + 1 < end), False
            at += 1


@inner
def _branch(pair: Pair, function: Function, plan: Map, work: Work, at: int) -> bool:
    """Returns whether an earlier join has news."""
    kind, state, again = plan.nodes[at, graph.KIND], work.state, False
    if kind & graph.CALLS and at + 1 < function.end:
        if kind & graph.FALLS:
            _arrive(work, _join(function, plan, at + 1))
        _arrive(work, _join(function, plan, at + 1) + _BEFORE_CALL * function.joins)
        values.enter(state)
    guard = pairs.guard_of(pair.operands, pair.rows, at) if kind & graph.DECIDES else values.UNGUARDED
    values.assume(state, guard)
    for edge in range(plan.nodes[at, graph.FIRST_EDGE], plan.nodes[at, graph.END_EDGE]):
        join = _join(function, plan, plan.edges[edge])
        join += _AT_RETURN * function.joins if kind & graph.RETURNS else 0
        _arrive(work, join)
        again |= plan.edges[edge] <= at and work.progress[join] == _CHANGED
    values.assume(state, guard ^ (guard != values.UNGUARDED))
    return again


@inner
def _join(function: Function, plan: Map, at: int) -> int:
    return int(plan.nodes[at, graph.SLOT] - function.first_join)


@inner
def _may_come_back(work: Work, join: int, joins: int) -> bool:
    """Whether both the call and a return have been seen, and one has news."""
    return bool(min(work.progress[join + _BEFORE_CALL * joins], work.progress[join + _AT_RETURN * joins]) == _CHANGED)


@inner
def _come_back(work: Work, join: int, joins: int) -> bool:
    """All callers share a subroutine's state, and one's spent address may lie in another's live register."""
    before, returned = join + _BEFORE_CALL * joins, join + _AT_RETURN * joins
    work.progress[before] = work.progress[returned] = _SETTLED
    _copy(work.states[work.homes[before]], work.state)
    values.come_back(work.state, work.states[work.homes[returned]])
    return _arrive(work, join)


@inner
def _copy(state: Indices, into: Indices) -> None:
    for cell in range(values.STATE):
        into[cell] = state[cell]


@inner
def _are_equal(state: Indices, other: Indices) -> bool:
    differences = 0
    for cell in range(values.STATE):
        differences |= state[cell] ^ other[cell]
    return differences == 0


@apart
def _arrive(work: Work, join: int) -> bool:
    """Returns whether the join's state is now the current one."""
    states, homes = work.states, work.homes
    if work.progress[join] == _UNSEEN:
        homes[join] = _shared_home(work)
        work.progress[join], work.is_own[join] = _CHANGED, False
        return True
    if _are_equal(work.state, states[homes[join]]):
        return True
    if not work.is_own[join]:
        homes[join] = _new_home(work, states[homes[join]])
        work.is_own[join] = True
    if values.merge(work.state, states[homes[join]]):
        work.progress[join] = _CHANGED
    return False


@inner
def _new_home(work: Work, state: Indices) -> int:
    """They lie side by side, so that little of their memory is ever touched."""
    work.shared[_LAST] += 1
    _copy(state, work.states[work.shared[_LAST]])
    return int(work.shared[_LAST])


@inner
def _shared_home(work: Work) -> int:
    """The place of a copy of the state. Most code leaves that as it was, or goes back and forth between a few."""
    shared, state = work.shared, work.state
    if not _are_equal(state, work.states[shared[_LATEST]]):
        digest = 0
        for cell in range(values.STATE):
            digest += state[cell] * (2 * cell + 1)
        slot = digest * 0x1E3779B97F4A7C15 >> 56 & _SLOTS - 1
        if not _are_equal(state, work.states[shared[slot]]):
            shared[slot] = _new_home(work, state)
        shared[_LATEST] = shared[slot]
    return int(shared[_LATEST])


@inner
def _pass_unchanged(pair: Pair, plan: Map, work: Work, at: int) -> bool:
    """What `_step` would do for most rows: the source's own instruction, on registers that hold what they should."""
    (starts, registers, writes), state, origin = pair.accesses, work.state, plan.origins[at]
    if origin == NONE or plan.mapped[origin, COUNTERPART] != at or not plan.mapped[origin, IS_PLAIN]:
        return False
    differences, first_write = 0, starts[at + 1]
    for access in range(starts[at], starts[at + 1]):
        register = registers[access]
        is_special = (register == STACK_POINTER) | (work.uses[register] & _IS_FILLED != 0)
        differences |= is_special if writes[access] else state[register] ^ register
        first_write -= writes[access]
    if differences:
        return False
    for access in range(first_write, starts[at + 1]):
        if not values.renew(state, registers[access]):
            values.assign(state, registers[access], registers[access], pairs.guard_of(pair.operands, pair.rows, at))
        work.uses[registers[access]] |= _IS_WRITTEN
    return True


@inner
def _step(
    pair: Pair, function: Function, plan: Map, work: Work, at: int, has_pointers: bool, is_converged: bool
) -> None:
    source, forms, operands, state = pair.source, pair.forms, pair.operands, work.state
    origin, guard = plan.origins[at], pairs.guard_of(operands, pair.rows, at)
    is_counterpart = origin != NONE and plan.mapped[origin, COUNTERPART] == at
    is_move = origin != NONE and pairs.moves_constant(forms, operands, source, origin)
    is_itself = is_counterpart and not (is_move or pair.is_replaced[origin])
    result, stand_in = values.SAME, at if is_itself else plan.stand_ins[at]
    if is_itself or stand_in:
        result = compare_sources(
            pair, function, plan, state, work.found, origin, stand_in, pairs.guard_of(operands, source, origin)
        )
    if is_itself:
        result = values.MASKED if has_pointers and pairs.masks_window(forms, operands, source, origin) else result
        _assign_results(pair, work, origin, at, result, guard)
        if plan.nodes[at, graph.KIND] & (graph.CALLS | graph.RETURNS | graph.LEAVES | graph.WILD):
            _transfer(pair, function, plan, work, origin, at)
        return

    role = forms[pair.rows[at, FORM]].role
    if role != pairs.LOOKUP:  # `lookups` has proved that it writes just what the source does
        is_handle = origin != NONE and forms[source[origin, FORM]].role == pairs.LOOKUP and role == pairs.MOVE
        is_handle = is_handle and forms[pair.rows[at, FORM]].copied == A  # and that only its loop uses an R2UR's result
        _insert(pair, function, work, origin if is_move else NONE, at, guard, is_converged or is_handle)
    if is_counterpart:
        guard = pairs.guard_of(operands, source, origin)
        for word in range(operands[source[origin, FORM], D].words * is_move):
            register = pairs.register_of(operands, source, origin, D, word)
            wanted = pairs.source_constant(source, origin, word, function.window)
            if values.read(state, register, guard) != wanted or not guard_holds(state, guard):
                note(work.found, Fault.WRONG_CONSTANT, at, origin, register, 0, 0)
        _assign_results(pair, work, origin, at, values.SAME, guard)
        is_top = is_move and source[origin, BANK] == 0 and source[origin, OFFSET] == pairs.STACK_TOP
        if is_top and pairs.register_of(operands, source, origin, D, 0) == STACK_POINTER and guard == values.UNGUARDED:
            state[values.DEPTH] = NUMBER


@inner
def _insert(pair: Pair, function: Function, work: Work, move: int, at: int, guard: int, is_converged: bool) -> None:
    """`move` is the constant move of the source that the row may be a part of."""
    rows, forms, operands, state = pair.rows, pair.forms, pair.operands, work.state
    form, results, count = rows[at, FORM], local(_ROOM_FOR_RESULTS), 0
    role = forms[form].role
    if role in (pairs.SPILL, pairs.RELOAD):
        for word in range(operands[form, B if role == pairs.SPILL else D].words):
            slot = slot_of(rows, function, state, at, word)
            if slot == NONE:
                note(work.found, Fault.EXTRA_EFFECT, at, NONE, NONE, 0, 0)
            elif role == pairs.SPILL:
                values.write(state, slot, value_of(operands, rows, state, at, B, word, guard), guard)
    for place in range(pairs.MOST_OPERANDS):
        column = pair.columns[form, place]
        if column == NONE:
            break
        for word in range(operands[form, column].words * operands[form, column].writes):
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
            if not 0 <= word < operands[pair.source[move, FORM], D].words:
                # Paths that all write one number cannot disturb each other.
                is_lanes = results[place + 1] == NUMBER + WORD and guard == values.UNGUARDED
                work.uses[register] |= _IS_FILLED | (_IS_FILLED_LATE * (not is_converged) if is_lanes else _HOLDS_OTHER)
                is_mixed = work.uses[register] & _IS_FILLED_LATE and work.uses[register] & _HOLDS_OTHER
                if is_mixed or work.uses[register] & _IS_WRITTEN or not (is_converged or is_lanes):
                    note(work.found, Fault.UNSTEADY_UNIFORM, at, NONE, register, 0, 0)


@inner
def _assign_results(pair: Pair, work: Work, origin: int, at: int, kind: int, guard: int) -> None:
    source, operands, state = pair.source, pair.operands, work.state
    form = source[origin, FORM]
    for place in range(pairs.MOST_OPERANDS):
        column = pair.columns[form, place]
        if column == NONE:
            break
        for word in range(operands[form, column].words * operands[form, column].writes):
            register = pairs.register_of(operands, source, origin, column, word)
            if register == NONE:
                continue
            values.assign(state, register, register + (kind if column == D else values.SAME), guard)
            work.uses[register] |= _IS_WRITTEN
            if work.uses[register] & _IS_FILLED:
                note(work.found, Fault.UNSTEADY_UNIFORM, at, origin, register, 0, 0)
            if register == STACK_POINTER:
                _move_stack(pair, state, origin, guard)


@inner
def _move_stack(pair: Pair, state: Indices, origin: int, guard: int) -> None:
    source, depth = pair.source, state[values.DEPTH]
    form = source[origin, FORM]
    is_step = pair.forms[form].role == pairs.ADD and pair.forms[form].is_plain and guard == values.UNGUARDED
    is_step = is_step and source[origin, A] == STACK_POINTER and pair.operands[form, B].kind == pairs.NUMBER
    is_known = is_step and pairs.is_zero(pair.operands, source, origin, C) and depth & KINDS == NUMBER
    state[values.DEPTH] = NUMBER + (depth - source[origin, B] & WORD) if is_known else UNKNOWN


@inner
def _transfer(pair: Pair, function: Function, plan: Map, work: Work, origin: int, at: int) -> None:
    """Calls and returns."""
    kind, state = plan.nodes[at, graph.KIND], work.state
    if not kind & graph.LEAVES:
        if kind & graph.WILD or plan.nodes[at, graph.FIRST_EDGE] == plan.nodes[at, graph.END_EDGE]:
            note(work.found, Fault.WRONG_TARGET, at, origin, NONE, 0, 0)
        elif kind & graph.CALLS and not plan.mapped[origin, IS_LINKED]:
            note(work.found, Fault.WRONG_RETURN_ADDRESS, at, origin, NONE, 0, 0)
        return
    values.release(state, state)
    for slot in range(values.FIRST_SLOT, values.DEPTH if not function.is_kernel else 0):  # a callee's frame is there
        state[slot] = UNKNOWN
    if not work.uses[STACK_POINTER] & _IS_NAMED:
        _mark_named(pair, function, work.uses)
    for register in range(REGISTERS):
        held = values.read(state, register, values.UNGUARDED)
        if held < values.SHIFTED and held & PAYLOAD == register:
            continue
        is_free = FIRST_UNIFORM <= register < _KEPT_BY_CALLEES  # ptxas's own callees overwrite these
        is_free &= work.uses[register] & (_IS_FILLED_LATE | _HOLDS_OTHER) == _IS_FILLED_LATE
        if work.uses[register] & _IS_NAMED or not (function.is_kernel or is_free):
            note(work.found, Fault.CLOBBERED, at, origin, register, 0, 0)
        elif not _KEPT_BY_CALLEES <= register < _END_OF_KEPT:
            state[register] = UNKNOWN


@inner
def _mark_named(pair: Pair, function: Function, uses: Indices) -> None:
    """Which registers may be a callee's arguments."""
    uses[STACK_POINTER] |= _IS_NAMED
    for origin in range(function.source_start, function.source_end):
        operand = pair.operands[pair.source[origin, FORM], D]
        for word in range(operand.words if operand.file == 0 else 0):
            register = pairs.register_of(pair.operands, pair.source, origin, D, word)
            if register != NONE:
                uses[register] |= _IS_NAMED
