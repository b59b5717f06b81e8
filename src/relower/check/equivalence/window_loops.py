"""Counts how often each value of a port may hold the shared base, from the reads of the window on.

A count is a range. The walk is over the port's own graph, and each counterpart does what its source does.
"""

from typing import Final, NamedTuple

from relower.check import graph
from relower.check.equivalence import pairs, values
from relower.check.equivalence.pairs import COUNTERPART, Function, Map, Pair
from relower.check.faults import NONE
from relower.compiled import Table, apart, compiled, inner
from relower.sass.columns import (
    FIRST_PREDICATE,
    FORM,
    GUARD,
    GUARD_NEGATED,
    IMM,
    OFFSET,
    PT,
    STACK_POINTER,
    A,
    B,
    C,
    D,
    Indices,
    Ints,
    Mask,
    U,
)

# How a result follows from the sources A, B and C
TANGLES: Final = 0
ADDS: Final = 1
MULTIPLIES: Final = 2
SHIFTS_AND_ADDS: Final = 3
ADDS_HIGH_PART: Final = 4
SELECTS: Final = 5
COMBINES_BITS: Final = 6
EXCHANGES: Final = 7
LOADS: Final = 8
PICKS_BYTES: Final = 9
ROUNDS: Final = 10  # floating-point arithmetic, which no address survives

# The spaces of memory, a bit for each
IN_GLOBAL: Final = 1
IN_SHARED: Final = 2
IN_LOCAL: Final = 4
_FRAME_WORDS: Final = 256
PLACES: Final = 3 + _FRAME_WORDS

NO_CALLEE: Final = -1
ANY_CALLEE: Final = -2
_RESULT_REGISTERS: Final = (4, 16)

# A cell has a byte for each of the least and the most count, one for whether it has a term from memory or a constant
# bank, which may be another kernel's pointer, and a mark: whether it is new since the subroutine was entered.
_IS_LOADED: Final = 2
_MARK: Final = 24  # bits up
_COUNT: Final = (1 << _MARK) - 1
# A register has a second cell: its count where the guard of its last write holds, marked with that guard.
_GUARDED: Final = FIRST_PREDICATE
CELLS: Final = 2 * FIRST_PREDICATE
_RUN: Final = 16  # registers that are compared at once
_FAR: Final = 9  # a count that is not known
_ABOVE_BASE: Final = 10  # the lowest bit that the base changes
_FROM_BASE: Final = (1 << 32) - (1 << _ABOVE_BASE)
_IN_WINDOW: Final = (1 << 24) - 1
EMPTY: Final = 2 * _FAR  # counts are stored from -_FAR on
_DATA: Final = (0, 0, 0)
_LOADED: Final = (0, 0, 1)

Cells = Ints
Count = tuple[int, int, int]  # the first three parts of a cell


class Step(NamedTuple):
    how: int = TANGLES
    negated: int = 0  # a bit for each column
    reads: int = 0  # spaces
    writes: int = 0
    keeps_words: int = 0


class Walk(NamedTuple):
    steps: Table[Step]
    reads_window: Mask  # by source instruction
    callees: Ints  # by source instruction: the place among the functions of the one that it calls out to
    state: Cells
    states: Cells  # by join, and then by function at its entry and at its returns
    progress: Indices  # by the same: 0 until it is reached, and 2 while it has news
    memory: Cells


@compiled
def count_bases(pair: Pair, functions: Table[Function], plan: Map, walk: Walk) -> None:
    """The functions share their memory. Sets REBASING in the map for each shared access."""
    first_entry = len(walk.progress) - 2 * len(functions)
    for register in range(FIRST_PREDICATE):
        walk.state[register] = _packed(_LOADED)
    for number in range(len(functions)):
        if functions[number].is_kernel or not _is_called(walk.callees, functions, number):
            _arrive(walk, first_entry + 2 * number, 0, FIRST_PREDICATE, False)
    again = True
    while again:
        again = False
        for number in range(len(functions)):
            again |= _pass(pair, functions, number, plan, walk, first_entry)


@inner
def _is_called(callees: Ints, functions: Table[Function], number: int) -> bool:
    for caller in range(len(functions)):
        for origin in range(functions[caller].source_start, functions[caller].source_end):
            if callees[origin] in (number, ANY_CALLEE):
                return True
    return False


@inner
def _pass(pair: Pair, functions: Table[Function], number: int, plan: Map, walk: Walk, first_entry: int) -> bool:
    """Returns whether another pass is needed."""
    function, entry = functions[number], first_entry + 2 * number
    frame_start = _frame_start(pair, function) if len(functions) == 1 else function.source_end
    is_running, again, is_stale = _resume(walk, entry), False, False
    for at in range(function.start, function.end):
        kind, origin = plan.nodes[at, graph.KIND], plan.origins[at]
        if kind & graph.JOIN:
            if is_running:
                _arrive(walk, _join(plan, functions, at), 0, FIRST_PREDICATE, False)
            is_running = _resume(walk, _join(plan, functions, at))
        if not is_running:
            continue
        if origin != NONE and plan.mapped[origin, COUNTERPART] == at:
            is_stale |= _run(pair, plan, walk, origin, origin >= frame_start)
        elif _takes_base_off(pair, function, at):
            register = pairs.register_of(pair.operands, pair.rows, at, D, 0)
            guard = pairs.guard_of(pair.operands, pair.rows, at)
            _write(walk.state, register, _plus(_read(walk.state, register, guard), (-1, -1, 0)), guard)

        is_running = kind & (graph.FALLS | graph.CALLS) == graph.FALLS
        if kind & graph.CALLS:  # the caller's registers go round the subroutine, which hands back only what it made
            if plan.nodes[at + 1, graph.KIND] & graph.JOIN:
                _arrive(walk, _join(plan, functions, at + 1), 0, FIRST_PREDICATE, False)
            _forget_what_is_new(walk.state)
        for edge in range(plan.nodes[at, graph.FIRST_EDGE], plan.nodes[at, graph.END_EDGE]):
            target = plan.edges[edge]
            has_news = _arrive(walk, _join(plan, functions, target), 0, FIRST_PREDICATE, kind & graph.RETURNS != 0)
            again |= has_news and target <= at
        if kind & graph.LEAVES and kind & graph.RETURNS:
            is_stale |= _arrive(walk, entry + 1, _RESULT_REGISTERS[0], _RESULT_REGISTERS[1], False)
        for callee in range(len(functions) if kind & graph.LEAVES and walk.callees[origin] != NO_CALLEE else 0):
            if walk.callees[origin] in (callee, ANY_CALLEE) and not functions[callee].is_kernel:
                again |= _arrive(walk, first_entry + 2 * callee, 0, FIRST_PREDICATE, False)
                for register in range(_RESULT_REGISTERS[0], _RESULT_REGISTERS[1]):
                    result = _get(walk.states[first_entry + 2 * callee + 1], register)
                    _write(walk.state, register, _widest(result, _get(walk.state, register)), 0)
    for place in range(len(walk.progress) if is_stale else 0):
        walk.progress[place] = 2 * (walk.progress[place] != 0)
    return again or is_stale


@inner
def _join(plan: Map, functions: Table[Function], at: int) -> int:
    return int(plan.nodes[at, graph.SLOT] - functions[0].first_join)


@inner
def _frame_start(pair: Pair, function: Function) -> int:
    """From where on the stack pointer has one value: past its last write, if nothing jumps before that."""
    start, has_jumped = function.source_start, False
    for origin in range(function.source_start, function.source_end):
        offset = pair.operands[pair.source[origin, FORM], OFFSET].kind
        has_jumped |= offset == pairs.TARGET
        if pairs.register_of(pair.operands, pair.source, origin, D, 0) == STACK_POINTER:
            start = function.source_end if has_jumped else origin + 1
    return int(start)


@inner
def _takes_base_off(pair: Pair, function: Function, at: int) -> bool:
    row = pair.rows[at]
    is_step = pair.forms[row[FORM]].role == pairs.ADD and pair.operands[row[FORM], B].kind == pairs.NUMBER
    return bool(is_step and row[A] == row[D] != STACK_POINTER and row[B] == -function.shared_base)


@inner
def _resume(walk: Walk, place: int) -> bool:
    if walk.progress[place] != 2:
        return False
    walk.progress[place] = 1
    for cell in range(CELLS):
        walk.state[cell] = walk.states[place, cell]
    return True


@inner
def _forget_what_is_new(state: Cells) -> None:
    for cell in range(CELLS):
        state[cell] &= _COUNT


@apart
def _arrive(walk: Walk, place: int, first: int, end: int, only_new: bool) -> bool:
    """A cell that nothing has reached has an empty range. A return alone does not make its target reached."""
    state, into, has_news = walk.state, walk.states[place], not (walk.progress[place] or only_new)
    for start in range(0, end, _RUN):
        differences, is_filled = 0, only_new or start < first or start + _RUN > end
        for register in range(start, start + _RUN):  # without a branch, so that it is done in vectors
            differences |= state[register] ^ into[register] | state[_GUARDED + register] ^ into[_GUARDED + register]
            is_filled |= into[register] != EMPTY
        if differences and not is_filled:
            has_news = True
            for register in range(start, start + _RUN):
                into[register], into[_GUARDED + register] = state[register], state[_GUARDED + register]
        for register in range(max(start, first), min(start + _RUN, end) if differences and is_filled else 0):
            if state[register] >> _MARK or not only_new:
                has_news |= _merge(state, into, register)
    if has_news and (walk.progress[place] or not only_new):
        walk.progress[place] = 2
    return bool(has_news)


@inner
def _merge(state: Cells, into: Cells, register: int) -> bool:
    old, old_guarded, guard = into[register], into[_GUARDED + register], state[_GUARDED + register] >> _MARK
    before = _get(into, register)
    into[register] = _packed(_widest(before, _get(state, register))) | (old | state[register]) & ~_COUNT
    guard *= before[0] > before[1] or guard == old_guarded >> _MARK
    if guard:
        _put(into, _GUARDED + register, _get(state, _GUARDED + register), False)
    into[_GUARDED + register] = into[_GUARDED + register] & _COUNT | guard << _MARK
    return bool(into[register] != old or into[_GUARDED + register] != old_guarded)


@inner
def _run(pair: Pair, plan: Map, walk: Walk, origin: int, is_in_frame: bool) -> bool:
    """Returns whether memory has news."""
    source, state, form = pair.source, walk.state, pair.source[origin, FORM]
    step, has_news = walk.steps[form], False
    if source[origin, GUARD] == PT and source[origin, GUARD_NEGATED]:
        return False
    if pair.forms[form].role == pairs.SHARED_ACCESS:
        plan.mapped[origin, pairs.REBASING] = _rebasing(pair, walk, origin)
    is_slot = is_in_frame and step.reads | step.writes == IN_LOCAL and source[origin, A] == STACK_POINTER
    slot = 3 + (source[origin, OFFSET] >> 2) % _FRAME_WORDS
    is_slot = is_slot and pair.operands[form, U].kind == pairs.ABSENT
    for word in range(max(pair.operands[form, B].words, 1) if step.writes else 0):
        count = _widest(_source(pair, walk, origin, B, word), _source(pair, walk, origin, C, word))
        if step.reads and step.how != LOADS:  # a copy from one space to another
            count = _loaded(walk.memory, step.reads, NONE)
        count = count if step.keeps_words else _tangled(count)
        for space in range(3):
            if step.writes >> space & 1:
                place = 3 + (slot - 3 + word) % _FRAME_WORDS if is_slot else space
                before = _get(walk.memory, place)
                _put(walk.memory, place, count, False)
                has_news |= count[0] < before[0] or count[1] > before[1]

    low, rest = _results(pair, walk, origin)
    for place in range(pairs.MOST_OPERANDS):
        column = pair.columns[form, place]
        if column == NONE:
            break
        for word in range(pair.operands[form, column].words * pair.operands[form, column].writes):
            register, count = pairs.register_of(pair.operands, source, origin, column, word), rest if word else low
            if step.how == LOADS:
                count = _loaded(walk.memory, step.reads, 3 + (slot - 3 + word) % _FRAME_WORDS if is_slot else NONE)
                count = count if step.keeps_words or _is_just(count, 0) else _tangled(count)
            if 0 <= register < FIRST_PREDICATE:
                is_stale = step.how == LOADS and not _is_just(_get(state, register), 0)  # where its guard is false
                _write(state, register, count, 0 if is_stale else _guard(pair, origin))
            for each in range(_GUARDED, CELLS if register >= FIRST_PREDICATE else 0):
                state[each] &= _COUNT if state[each] >> _MARK | 1 == values.guard_on(register, 1) else -1
    return has_news


@inner
def _guard(pair: Pair, origin: int) -> int:
    return pairs.guard_of(pair.operands, pair.source, origin)


@inner
def _read(state: Cells, register: int, guard: int) -> Count:
    return _get(state, register + _GUARDED * (0 != guard == state[_GUARDED + register] >> _MARK))


@inner
def _write(state: Cells, register: int, count: Count, guard: int) -> None:
    if guard and state[_GUARDED + register] >> _MARK == guard ^ 1:
        _put(state, register, _get(state, _GUARDED + register), True)
    _put(state, register, count, not guard)
    state[_GUARDED + register] = _packed(count) | guard << _MARK


@inner
def _rebasing(pair: Pair, walk: Walk, origin: int) -> int:
    form = pair.source[origin, FORM]
    first, second = pair.forms[form].address, pair.forms[form].other_address
    count = _source(pair, walk, origin, first, 0)
    count = _tangled(count) if pair.forms[form].shift else count
    least, most, is_loaded = count if first == second else _plus(count, _source(pair, walk, origin, second, 0))
    if least == most == 1:
        return pairs.HAS_BASE
    return pairs.LACKS_BASE if most <= 0 and least >= -is_loaded else pairs.MAY_HAVE_BASE


@apart
def _loaded(memory: Cells, spaces: int, slot: int) -> Count:
    count: Count = _LOADED
    for place in range(PLACES if spaces & IN_LOCAL and slot == NONE else 3):
        if spaces >> min(place, 2) & 1:
            count = _widest(count, _get(memory, place))
    return count if slot == NONE else _widest(count, _get(memory, slot))


@inner
def _results(pair: Pair, walk: Walk, origin: int) -> tuple[Count, Count]:
    """The first word of each result, and the others."""
    source, form = pair.source, pair.source[origin, FORM]
    how = walk.steps[form].how
    a, b = _source(pair, walk, origin, A, 0), _source(pair, walk, origin, B, 0)
    c, rest = _source(pair, walk, origin, C, 0), _LOADED
    if pair.forms[form].role == pairs.LOAD_CONSTANT:
        return (1, 1, 0) if walk.reads_window[origin] else rest, rest
    if how == ROUNDS:
        return _DATA, rest
    if how == PICKS_BYTES:
        picked: Count = _DATA
        for nibble in range(0, 16, 4):
            whole = c if source[origin, B] >> nibble & 4 else a
            has_base = source[origin, B] >> nibble & 3 == _ABOVE_BASE // 8 or whole[1] == _FAR
            picked = _widest(picked, _tangled(whole)) if has_base else picked
        return picked, rest
    if how == SELECTS:
        return _widest(a, b), rest
    if how == COMBINES_BITS:
        return _combined(pair, origin, a, b, c), rest
    if how == EXCHANGES:
        return _plus(a, _tangled(_widest(b, c))), rest
    if how in (TANGLES, LOADS):
        for place in range(pairs.MOST_OPERANDS if how == TANGLES else 0):
            column = pair.columns[form, place]
            if column == NONE or pair.operands[form, column].writes:
                break
            for word in range(pair.operands[form, column].words):
                a = _widest(a, _source(pair, walk, origin, column, word))
        return _tangled(a), _plus(_tangled(a), rest)
    if how == MULTIPLIES:
        rest = _plus(_tangled(_widest(_widest(a, b), _source(pair, walk, origin, C, 1))), rest)
        factor = source[origin, B] if pair.operands[form, B].kind == pairs.NUMBER else 0
        a, b = a if factor == 1 else (-a[1], -a[0], 0) if factor == -1 else _tangled(_widest(a, b)), _DATA
    elif how == ADDS_HIGH_PART:
        a, c = _tangled(_widest(a, c)), _DATA
    elif how == SHIFTS_AND_ADDS and source[origin, IMM]:
        a = _tangled(a)
    if _is_just(a, -1) or _is_just(b, -1) or _is_just(c, -1):  # what the window is taken from is a pointer
        a, b, c = _as_pointer(a), _as_pointer(b), _as_pointer(c)
    return _plus(_plus(a, b), c), rest


@apart
def _combined(pair: Pair, origin: int, a: Count, b: Count, c: Count) -> Count:
    """Bit by bit, for every value that the other two sources may have there."""
    counts, subject = (a, b, c), 0 if a[_IS_LOADED] else 2
    for each in range(2, -1, -1):
        subject = each if not _is_just(counts[each], 0) else subject
    for each in range(3):
        if each != subject and not _is_just(counts[each], 0):
            return (-_FAR, _FAR, 0)
    own, table, spoilt, followed = 4 >> subject, pair.source[origin, IMM], 0, 0  # the last two have a bit for each bit
    for inputs in range(8):
        possible = 0 if inputs & own else _FROM_BASE
        for each in range(3):
            possible &= -1 if each == subject else _may_be(pair, origin, A + each, inputs >> 2 - each & 1)
        from_zero, from_one = table >> inputs & 1, table >> (inputs | own) & 1
        spoilt |= 0 if from_zero < from_one else possible
        followed |= 0 if from_zero == from_one else possible
    if not spoilt & _IN_WINDOW or (_is_just(counts[subject], 0) and not counts[subject][_IS_LOADED]):
        return counts[subject]
    return _tangled(counts[subject]) if followed else _DATA


@inner
def _may_be(pair: Pair, origin: int, column: int, bit: int) -> int:
    """The bits of a source that may have this value."""
    if pair.operands[pair.source[origin, FORM], column].kind == pairs.NUMBER:
        return int(pair.source[origin, column] ^ bit - 1)
    return bit - 1 if pairs.is_zero(pair.operands, pair.source, origin, column) else -1


@inner
def _source(pair: Pair, walk: Walk, origin: int, column: int, word: int) -> Count:
    form, register = pair.source[origin, FORM], pairs.register_of(pair.operands, pair.source, origin, column, word)
    count: Count = _DATA
    if pair.operands[form, column].kind == pairs.CONSTANT:
        count = (1, 1, 0) if walk.reads_window[origin] and not word else _LOADED
    elif 0 <= register < FIRST_PREDICATE:
        count = _read(walk.state, register, _guard(pair, origin))
    return (-count[1], -count[0], 0) if walk.steps[form].negated >> column & 1 else count


@inner
def _get(cells: Cells, place: int) -> Count:
    return (cells[place] & 0xFF) - _FAR, (cells[place] >> 8 & 0xFF) - _FAR, cells[place] >> 16 & 1


@inner
def _packed(count: Count) -> int:
    return count[0] + _FAR | count[1] + _FAR << 8 | count[2] << 16


@inner
def _put(cells: Cells, place: int, count: Count, is_certain: bool) -> None:
    cells[place] = _packed(count if is_certain else _widest(count, _get(cells, place))) | 1 << _MARK


@inner
def _is_just(count: Count, bases: int) -> bool:
    return count[0] == count[1] == bases


@inner
def _widest(one: Count, other: Count) -> Count:
    return min(one[0], other[0]), max(one[1], other[1]), one[2] | other[2]


@inner
def _plus(one: Count, other: Count) -> Count:
    least, most, is_loaded = one[0] + other[0], one[1] + other[1], one[2] | other[2]
    return (least, most, is_loaded) if -1 <= least <= most <= 1 else (-_FAR, _FAR, is_loaded)


@inner
def _tangled(count: Count) -> Count:
    return _DATA if _is_just(count, 0) else (-_FAR, _FAR, 0)


@inner
def _as_pointer(count: Count) -> Count:
    return (0, 1, 1) if count[1] == _FAR else count
