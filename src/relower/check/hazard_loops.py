"""Follows each instruction's registers down every path, until nothing can go wrong with them any more.

A walk starts after its producer. It carries the producer's accesses that are still open, a bit for each; the
scoreboards whose release would settle them; and a count: of cycles, or of later signals on each scoreboard.
"""

from typing import Final

from relower.check import graph
from relower.check.faults import ALLOWED, NONE, USED, Fault, note
from relower.check.hazard_tables import (
    ACCESS_BITS,
    ACCESSES,
    CACHED,
    COVERS_RESULTS,
    COVERS_SOURCES,
    DISTANCES,
    DRAINS,
    DRAINS_TO_COUNT,
    IN_GRAPH,
    READ_AFTER_WRITE,
    READS,
    RELEASES_SOURCES,
    RESULTS,
    SIGNAL_GAP,
    SOURCES,
    STOPS,
    WRITE_AFTER_GUARDED_WRITE,
    WRITE_AFTER_READ,
    WRITE_AFTER_WRITE,
    WRITES,
    WRITES_AFTER_RESULTS,
    WRITES_AFTER_SOURCES,
    Code,
    Function,
    Rules,
    Work,
)
from relower.check.line_loops import cycles_of, digest_of, survey
from relower.compiled import Table, compiled, inner
from relower.sass.columns import (
    FIRST_PREDICATE,
    FORM,
    GUARD,
    GUARD_NEGATED,
    IMM,
    NO_SIGNAL,
    PT,
    READ_SIGNAL,
    SCOREBOARDS,
    STALL,
    WAITS,
    WRITE_SIGNAL,
    B,
    E,
    Indices,
    Ints,
    Rows,
)

_STALE: Final = ACCESS_BITS  # among the open accesses, this many bits up: the register has changed since it was cached
_GUARD_LOST: Final = 1 << 2 * _STALE  # an opposite guard no longer means other threads
_COUNT_BITS: Final = 8
_MOST_COUNTED: Final = 64

# The columns of a state, on the stack or left at a join
_PLACE: Final = 0  # at a join, the walk that left it
_OPEN: Final = 1
_COVER: Final = 2  # at a join, a bit for each cover that has come by
_COUNT: Final = 3
_RESUME: Final = 4  # where the subroutine that the walk has entered returns to
STATE: Final = 5


@compiled
def find_hazards(
    code: Code, rules: Rules, work: Work, functions: Table[Function], uniform_registers: int, most: int
) -> None:
    """Each function gets up to `most` records."""
    now, work.doubts[0, ALLOWED] = rules.longest, len(work.doubts)
    for number in range(len(functions)):
        first, end = functions[number].first, functions[number].end
        work.found[0, ALLOWED] = min(work.found[0, USED] + most, len(work.found))
        counted, now = survey(code, rules, work, functions[number], uniform_registers, now)
        for at in range(first, end):
            if work.found[0, USED] < work.found[0, ALLOWED]:
                _start_walks(code, rules, work, at, counted)


@inner
def _start_walks(code: Code, rules: Rules, work: Work, at: int, counted: int) -> None:
    rows, start = code.rows, work.starts[at]
    timed, horizon = start.timed if start.is_doubted else 0, start.horizon
    results, sources, cached = start.results, start.sources, start.cached
    raised = _board(rows[at, WRITE_SIGNAL]) | _board(rows[at, READ_SIGNAL])
    if raised and rows[at, STALL] == 1 and code.nodes[at, graph.KIND] & graph.FALLS and rows[at + 1, WAITS] & raised:
        note(work.found, Fault.WAIT_TOO_SOON, at + 1, at, NONE, 1, SIGNAL_GAP)
    if timed | results | sources | cached and work.digests[at, READS] | work.digests[at, WRITES]:
        for walk in range(CACHED + 1):
            accesses = (timed, results, sources, cached)[walk]
            cover = 0 if walk == CACHED else raised if walk == SOURCES else _board(rows[at, WRITE_SIGNAL])
            # A port waits for each producer's own scoreboard, so a trial that heeds no other instruction's will do.
            is_trial = cover != 0 and walk != DISTANCES
            while accesses:
                work.doubts[0, USED] = 1
                _walk(code, rules, work, at, walk, accesses, cover, horizon, counted, is_trial)
                accesses, is_trial = accesses if work.doubts[0, USED] > 1 else 0, False


@inner
def _board(signal: int) -> int:
    return 0 if signal == NO_SIGNAL else 1 << signal


@inner
def _walk(
    code: Code,
    rules: Rules,
    work: Work,
    origin: int,
    walk: int,
    opened: int,
    cover: int,
    horizon: int,
    counted: int,
    is_trial: bool,
) -> None:
    rows, nodes, digests, stack = code.rows, code.nodes, work.digests, work.stack
    found = work.doubts if is_trial else work.found
    harmful_reads, harmful_writes = 0, 0
    for access in range(code.starts[origin], code.starts[origin + 1]):
        digest = digest_of(code.registers[access])
        if opened >> access - code.starts[origin] & 1:
            harmful_writes |= digest
            harmful_reads |= digest if code.writes[access] or walk == CACHED else 0
        elif code.registers[access] >= FIRST_PREDICATE:  # perhaps the guard
            harmful_writes |= digest
    at, depth, resume, is_past, mark = origin, 0, NONE, False, 2 * ((CACHED + 1) * origin + walk + 1) + is_trial
    count = 0 if walk == DISTANCES else _counted(0, cover & counted)
    followers = rules.followers[rules.forms[rows[origin, FORM]].queue] | DRAINS
    followers = 0 if walk == CACHED or is_trial else followers

    while True:
        if is_past and walk != DISTANCES:
            at = _next_stop(digests, at, harmful_reads, harmful_writes, cover | followers | IN_GRAPH)
        kind = nodes[at, graph.KIND]
        if is_past:
            if kind & graph.JOIN:
                opened, count = _join(work.joins, nodes[at, graph.SLOT], mark, opened, cover, count, resume)
            if rows[at, WAITS] & cover:
                opened = 0
        is_met = is_past or walk == CACHED or rows[origin, GUARD] != PT  # else it has nothing to say of itself
        if is_met and opened and (digests[at, READS] & harmful_reads or digests[at, WRITES] & harmful_writes):
            opened = _meet(code, rules, found, origin, at, is_past, walk, opened, count)
        if walk == DISTANCES:
            count += cycles_of(rows[at, STALL])
            opened = opened if count < horizon else 0
        elif followers and is_past and opened & ACCESSES and rules.forms[rows[at, FORM]].queue:
            opened, cover, count = _pass_queue(rows, rules, origin, at, walk, opened, cover, count, counted)
        is_past = True

        if opened & ACCESSES and kind & graph.BRANCHES:
            if kind & graph.LEAVES and walk in (RESULTS, SOURCES):
                note(found, Fault.PENDING_AT_CALL, at, origin, NONE, walk, 0)
                opened = 0
            else:
                depth = _branch(code, work, found, at, depth, mark, opened, cover, count, resume)
        if opened & ACCESSES and kind & graph.FALLS:
            at += 1
        elif depth:
            depth -= 1
            at, opened, cover = stack[depth, _PLACE], stack[depth, _OPEN], stack[depth, _COVER]
            count, resume = stack[depth, _COUNT], stack[depth, _RESUME]
        else:
            return


@inner
def _next_stop(digests: Indices, at: int, reads: int, writes: int, stops: int) -> int:
    while not (digests[at, READS] & reads | digests[at, WRITES] & writes | digests[at, STOPS] & stops):
        at += 1
    return at


@inner
def _branch(
    code: Code,
    work: Work,
    found: Ints,
    at: int,
    depth: int,
    mark: int,
    opened: int,
    cover: int,
    count: int,
    resume: int,
) -> int:
    """Put the instruction's targets on the stack, and return its new depth."""
    kind, first = code.nodes[at, graph.KIND], code.nodes[at, graph.FIRST_EDGE]
    if kind & graph.CALLS:  # recursion must not go on for ever
        opened, count = _join(work.joins, len(code.edges) + first, mark, opened, cover, count, NONE)
    end = code.nodes[at, graph.END_EDGE] if opened else first
    if kind & graph.RETURNS and resume != NONE:
        first, end = _narrowed(code.edges, first, end, resume)
    for edge in range(first, end):
        if kind & graph.RETURNS and resume != NONE and code.edges[edge] != resume:
            continue
        if depth == len(work.stack):
            note(found, Fault.NOT_CHECKABLE, at, NONE, NONE, 0, 0)
            break
        state = work.stack[depth]
        state[_PLACE], state[_OPEN], state[_COVER], state[_COUNT] = code.edges[edge], opened, cover, count
        state[_RESUME] = at + 1 if kind & graph.CALLS else NONE if kind & graph.RETURNS else resume
        depth += 1
    return depth


@inner
def _narrowed(edges: Ints, first: int, end: int, target: int) -> tuple[int, int]:
    """Just the edge to the target, if halving finds it. A subroutine may have thousands of callers, mostly in order."""
    low, high = first, end
    while low < high:
        middle = (low + high) >> 1
        if edges[middle] == target:
            return middle, middle + 1
        low, high = (middle + 1, high) if edges[middle] < target else (low, middle)
    return first, end


@inner
def _join(joins: Indices, slot: int, mark: int, opened: int, cover: int, count: int, resume: int) -> tuple[int, int]:
    """The worse of this state and the one that came by before; nothing open if that was no better."""
    state = joins[slot]
    if state[_PLACE] == mark and state[_RESUME] == resume:
        opened, count = opened | state[_OPEN], _least(count, state[_COUNT])
        if opened == state[_OPEN] and count == state[_COUNT]:
            is_new = not state[_COVER] >> cover & 1
            state[_COVER] |= 1 << cover
            return opened if is_new else 0, count
    state[_PLACE], state[_OPEN], state[_COVER], state[_COUNT], state[_RESUME] = mark, opened, 1 << cover, count, resume
    return opened, count


@inner
def _least(counts: int, others: int) -> int:
    least = 0
    for board in range(SCOREBOARDS):
        field = (1 << _COUNT_BITS) - 1 << board * _COUNT_BITS
        least |= min(counts & field, others & field)
    return least


@inner
def _counted(counts: int, boards: int) -> int:
    for board in range(SCOREBOARDS if boards else 0):
        if boards >> board & 1 and not counts >> board * _COUNT_BITS & _MOST_COUNTED:
            counts += 1 << board * _COUNT_BITS
    return counts


@inner
def _pass_queue(
    rows: Rows, rules: Rules, origin: int, at: int, walk: int, opened: int, cover: int, count: int, counted: int
) -> tuple[int, int, int]:
    """What a later instruction of variable latency, a barrier or a DEPBAR does for the producer."""
    form = rows[at, FORM]
    order = rules.orders[rules.forms[rows[origin, FORM]].queue, rules.forms[form].queue]
    if order & (COVERS_RESULTS if walk == RESULTS else COVERS_SOURCES):
        later = _board(rows[at, WRITE_SIGNAL]) | (_board(rows[at, READ_SIGNAL]) if walk == SOURCES else 0)
        cover, count = cover | later, _counted(count, later & counted)
    is_settled = walk == SOURCES and order & RELEASES_SOURCES != 0
    if rules.forms[form].drain:
        is_settled |= rows[at, B] & cover != 0
    if rules.forms[form].drain == DRAINS_TO_COUNT and cover >> rows[at, E] & 1:
        is_settled |= max(count >> rows[at, E] * _COUNT_BITS & (1 << _COUNT_BITS) - 1, 1) > rows[at, IMM]
    return 0 if is_settled and rows[at, GUARD] == PT else opened, cover, count


@inner
def _meet(
    code: Code, rules: Rules, found: Ints, origin: int, at: int, is_past: bool, walk: int, opened: int, count: int
) -> int:
    """Judge an instruction that may touch the producer's registers. Returns the accesses that stay open."""
    rows, first, guard = code.rows, code.starts[origin], _guard(code, origin)
    is_same = guard != NONE and not opened & _GUARD_LOST and _guard(code, at) == guard
    is_opposite = is_same and rows[at, GUARD_NEGATED] != rows[origin, GUARD_NEGATED]
    is_certain = not is_opposite if is_same else rows[at, GUARD] == PT
    closed = 0
    for later in range(code.starts[at], code.starts[at + 1]):
        register, writes = code.registers[later], code.writes[later]
        if writes and register == guard:
            opened |= _GUARD_LOST
        for earlier in range(first, code.starts[origin + 1]):
            bit = 1 << earlier - first
            if code.registers[earlier] != register or not opened & bit:
                continue
            mine = rules.ports[rows[origin, FORM], code.places[earlier]]
            theirs = rules.ports[rows[at, FORM], code.places[later]]
            if walk == CACHED:
                if writes:
                    opened |= bit << _STALE
                elif is_past and theirs.slot == mine.slot:
                    closed |= bit
                    if opened >> _STALE & bit:
                        note(found, Fault.STALE_REUSE, at, origin, register, 0, 0)
            elif is_past and not is_opposite and (writes or code.writes[earlier]):
                closed |= bit if writes and is_certain else 0
                if walk == DISTANCES:
                    fault, kind = _dependence(code.writes[earlier], writes, guard != NONE)
                    needs = rules.distances[kind, mine.lane, theirs.lane]
                    if count < needs:
                        note(found, fault, at, origin, register, count, needs)
                    continue
                order = rules.orders[rules.forms[rows[origin, FORM]].queue, rules.forms[rows[at, FORM]].queue]
                if not (writes and order & (WRITES_AFTER_RESULTS if walk == RESULTS else WRITES_AFTER_SOURCES)):
                    fault = Fault.RESULT_NOT_AWAITED if walk == RESULTS else Fault.SOURCE_NOT_RELEASED
                    note(found, fault, at, origin, register, writes, 0)
                    return 0
    return opened & ~closed


@inner
def _guard(code: Code, at: int) -> int:
    """A guard is its instruction's first access."""
    return NONE if code.rows[at, GUARD] == PT else code.registers[code.starts[at]]


@inner
def _dependence(first_writes: bool, second_writes: bool, is_guarded: bool) -> tuple[Fault, int]:
    if not second_writes:
        return Fault.READ_TOO_SOON, READ_AFTER_WRITE
    if not first_writes:
        return Fault.OVERWRITTEN_TOO_SOON, WRITE_AFTER_READ
    return Fault.WRITTEN_TOO_SOON, WRITE_AFTER_GUARDED_WRITE if is_guarded else WRITE_AFTER_WRITE
