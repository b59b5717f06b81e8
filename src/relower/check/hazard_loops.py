"""Follows each instruction's registers down every path, until nothing can go wrong with them any more.

A walk starts after its producer. It carries the producer's accesses that are still open, a bit for each; the
scoreboards whose release would settle them; and a count: of cycles, or of later signals on each scoreboard.
"""

from typing import Final, NamedTuple

from relower.check import graph
from relower.check.faults import ALLOWED, NONE, USED, Fault, note
from relower.compiled import Table, apart, compiled, inner
from relower.sass.columns import (
    FIRST_PREDICATE,
    FIRST_UNIFORM,
    FORM,
    GUARD,
    GUARD_NEGATED,
    IMM,
    KEEP_ISSUING,
    NO_SIGNAL,
    PT,
    READ_SIGNAL,
    REUSE,
    SCOREBOARDS,
    STALL,
    WAITS,
    WRITE_SIGNAL,
    B,
    E,
    Indices,
    Ints,
    Mask,
    Rows,
)

# What a walk looks for
DISTANCES: Final = 0
RESULTS: Final = 1  # that arrive with a scoreboard
SOURCES: Final = 2  # that are read some time after issue
CACHED: Final = 3  # sources with a reuse flag

# How a DEPBAR drains
DRAINS_LIST: Final = 1
DRAINS_TO_COUNT: Final = 2

# Kinds of distance
READ_AFTER_WRITE: Final = 0
WRITE_AFTER_WRITE: Final = 1
WRITE_AFTER_GUARDED_WRITE: Final = 2
WRITE_AFTER_READ: Final = 3

# What a later instruction's queue is known to do for an earlier one's
COVERS_RESULTS: Final = 1  # when its result has landed, so has the earlier one
COVERS_SOURCES: Final = 2  # when it has read its sources, so has the earlier one
WRITES_AFTER_RESULTS: Final = 4
WRITES_AFTER_SOURCES: Final = 8
RELEASES_SOURCES: Final = 16  # merely by being passed

SIGNAL_GAP: Final = 2  # cycles from raising a scoreboard to the first wait that sees it
DRAIN_CYCLES: Final = 32  # a stall of 0 takes longer than this
MOST_STALL_WHILE_ISSUING: Final = 11
RESERVED_REGISTERS: Final = 2

_STALE: Final = 20  # among the open accesses, this many bits up: the register has changed since it was cached
_ACCESSES: Final = (1 << _STALE) - 1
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

# The columns of the digests
_READS: Final = 0
_WRITES: Final = 1
_STOPS: Final = 2  # the scoreboards that it waits for, and the following
DIGEST: Final = 3
_IN_GRAPH: Final = 1 << SCOREBOARDS  # paths meet, part or end here
_DRAINS: Final = 2 * _IN_GRAPH
FIRST_QUEUE: Final = SCOREBOARDS + 2  # a bit for each


class Issue(NamedTuple):
    """Of a form."""

    queue: int
    least_stall: int
    reusable: int  # the flags that it may have
    drain: int
    can_drain: int  # whether its stall may be 0
    gap: int  # cycles from a barrier to the next access to shared memory
    is_shared: int


class Passage(NamedTuple):
    """Of one register of an operand."""

    lane: int = 0
    walk: int = DISTANCES
    slot: int = 0  # its reuse flag
    alignment: int = 1


class Function(NamedTuple):
    first: int
    end: int
    registers: int


class Code(NamedTuple):
    rows: Rows
    starts: Ints
    registers: Ints
    writes: Mask
    places: Ints
    nodes: Ints
    edges: Ints


class Rules(NamedTuple):
    forms: Table[Issue]
    ports: Table[Passage]  # by form and place
    distances: Ints  # by kind, earlier lane and later lane
    reach: Ints  # the longest distance, by whether the earlier access writes, and its lane
    longest: int
    orders: Ints  # by earlier queue and later queue
    followers: Indices  # by queue: the later ones that it has an order with, as stops


class Start:
    """The accesses of an instruction that each walk begins with."""

    timed: int
    results: int
    sources: int
    cached: int
    horizon: int  # cycles after which no distance from it matters
    issued: int  # the cycle, if the code runs in line
    is_doubted: int  # running the code in line has not cleared its distances


class Recent:
    """The last accesses of a register in line."""

    written: int  # the cycle
    writer: int  # its lane
    overwriting: int  # the kind of distance from there to another write
    read: int
    reader: int
    older_writes: int  # the cycle until which some earlier one may matter
    older_reads: int


class Work(NamedTuple):
    digests: Indices  # of the registers that each instruction reads, and writes
    starts: Table[Start]  # by instruction
    recent: Table[Recent]  # by register
    joins: Indices
    stack: Indices
    found: Ints


@compiled
def find_hazards(
    code: Code, rules: Rules, work: Work, functions: Table[Function], uniform_registers: int, most: int
) -> None:
    """Each function gets up to `most` records."""
    now = rules.longest
    for number in range(len(functions)):
        first, end, counted, quiet = functions[number].first, functions[number].end, 0, 0
        work.found[0, ALLOWED] = min(work.found[0, USED] + most, len(work.found))
        for at in range(first, end):
            _check_control(code.rows, rules.forms, work.found, at)
            _check_barrier(code.rows, rules.forms, work.found, at, end)
            is_close = _survey(code, rules, work, at, now, functions[number].registers, uniform_registers)
            if rules.forms[code.rows[at, FORM]].drain == DRAINS_TO_COUNT and code.rows[at, IMM]:
                counted |= 1 << code.rows[at, E]
            quiet = max(quiet, now + work.starts[at].horizon)
            now += _cycles(code.rows[at, STALL])
            if is_close:
                _doubt(work.starts, first, at, rules.longest)
            if code.nodes[at, graph.KIND] & graph.BRANCHES and now < quiet:
                _doubt(work.starts, first, at, rules.longest)
            now += 0 if code.nodes[at, graph.KIND] & graph.FALLS else rules.longest
        for at in range(first, end):
            if work.found[0, USED] < work.found[0, ALLOWED]:
                _start_walks(code, rules, work, at, counted)


@inner
def _check_control(rows: Rows, forms: Table[Issue], found: Ints, at: int) -> None:
    form, stall = rows[at, FORM], rows[at, STALL]
    is_illegal = rows[at, WRITE_SIGNAL] == SCOREBOARDS or rows[at, READ_SIGNAL] == SCOREBOARDS
    if rows[at, KEEP_ISSUING]:
        is_illegal |= stall == 0 or stall > MOST_STALL_WHILE_ISSUING or rows[at, REUSE] & ~forms[form].reusable != 0
    elif stall == 0:
        is_illegal |= rows[at, REUSE] != 0 or forms[form].can_drain == 0
    if forms[form].drain == DRAINS_TO_COUNT:
        is_illegal |= rows[at, E] >= SCOREBOARDS or rows[at, B] >> rows[at, E] & 1 != 0
    if is_illegal:
        note(found, Fault.ILLEGAL_CONTROL, at, NONE, NONE, 0, 0)
    if 0 < stall < forms[form].least_stall:
        note(found, Fault.SHORT_STALL, at, NONE, NONE, stall, forms[form].least_stall)


@inner
def _check_barrier(rows: Rows, forms: Table[Issue], found: Ints, barrier: int, end: int) -> None:
    """A branch stalls for long enough, so only the instructions that follow in line matter."""
    at, cycles, gap = barrier + 1, _cycles(rows[barrier, STALL]), forms[rows[barrier, FORM]].gap
    while cycles < gap and at < end:
        if forms[rows[at, FORM]].is_shared and (rows[at, GUARD] != PT or not rows[at, GUARD_NEGATED]):
            note(found, Fault.ACCESS_TOO_SOON, at, barrier, NONE, cycles, gap)
        at, cycles = at + 1, cycles + _cycles(rows[at, STALL])


@inner
def _survey(code: Code, rules: Rules, work: Work, at: int, now: int, count: int, uniform_count: int) -> bool:
    """Check the registers, and describe the instruction for the walks. Returns whether it may be too close in line."""
    row, kind, first = code.rows[at], code.nodes[at, graph.KIND], code.starts[at]
    form, reuse = row[FORM], row[REUSE] if row[KEEP_ISSUING] else 0
    reads, writes, by_walk, cached, horizon, earliest = 0, 0, 0, 0, 0, 0
    for access in range(first, code.starts[at + 1]):
        register, port, bit = code.registers[access], rules.ports[form, code.places[access]], 1 << access - first
        is_beyond = (count - RESERVED_REGISTERS <= register) & (register < FIRST_UNIFORM)
        is_beyond |= (FIRST_UNIFORM + uniform_count <= register) & (register < FIRST_PREDICATE)
        if is_beyond | (register & port.alignment - 1 != 0):
            _note_register(work.found, at, register, is_beyond, port.alignment, count, uniform_count)
        by_walk, cached = by_walk | bit << _STALE * port.walk, cached | (bit if reuse & port.slot else 0)
        recent, is_timed = work.recent[register], port.walk == DISTANCES
        if code.writes[access]:
            writes |= _digest(register)
            after_write = recent.written + rules.distances[recent.overwriting, recent.writer, port.lane]
            after_read = recent.read + rules.distances[WRITE_AFTER_READ, recent.reader, port.lane]
            after_read = 0 if recent.read == now else after_read  # its own
            earliest = max(max(earliest, max(after_write, after_read)), max(recent.older_writes, recent.older_reads))
            if is_timed:
                horizon = max(horizon, rules.reach[1, port.lane])
                if row[GUARD] != PT or row[GUARD_NEGATED] or recent.written == now:
                    recent.older_writes = max(recent.older_writes, recent.written + rules.reach[1, recent.writer])
                recent.written, recent.writer = now, port.lane
                recent.overwriting = WRITE_AFTER_WRITE if row[GUARD] == PT else WRITE_AFTER_GUARDED_WRITE
        else:
            reads |= _digest(register)
            after_write = recent.written + rules.distances[READ_AFTER_WRITE, recent.writer, port.lane]
            earliest = max(earliest, max(after_write, recent.older_writes))
            if is_timed:
                horizon = max(horizon, rules.reach[0, port.lane])
                older = recent.read + rules.reach[0, recent.reader]
                if recent.read != now or recent.reader != port.lane:
                    recent.older_reads = max(recent.older_reads, older)
                recent.read, recent.reader = now, port.lane
    if kind & graph.WILD:
        note(work.found, Fault.WILD_BRANCH, at, NONE, NONE, 0, 0)

    runs, issue, start = row[GUARD] != PT or not row[GUARD_NEGATED], rules.forms[form], work.starts[at]
    work.digests[at, _READS], work.digests[at, _WRITES] = reads if runs else 0, writes if runs else 0
    is_in_graph = kind & (graph.JOIN | graph.BRANCHES | graph.FALLS) != graph.FALLS
    stops = row[WAITS] | _IN_GRAPH * is_in_graph | _DRAINS * (issue.drain != 0)
    work.digests[at, _STOPS] = stops | 1 << FIRST_QUEUE + issue.queue
    start.timed, start.results = by_walk & _ACCESSES, by_walk >> _STALE * RESULTS & _ACCESSES
    start.sources, start.cached = by_walk >> _STALE * SOURCES, cached
    start.horizon, start.issued, start.is_doubted = horizon, now, False
    return now < earliest


@apart
def _note_register(
    found: Ints, at: int, register: int, is_beyond: bool, alignment: int, count: int, uniform_count: int
) -> None:
    if is_beyond and register < FIRST_UNIFORM:
        note(found, Fault.REGISTER_COUNT, at, NONE, register, count, register + 1 + RESERVED_REGISTERS)
    elif is_beyond:
        note(found, Fault.REGISTER_COUNT, at, NONE, register, uniform_count, register + 1 - FIRST_UNIFORM)
    if register & alignment - 1:
        note(found, Fault.MISALIGNED, at, NONE, register, 0, alignment)


@inner
def _doubt(starts: Table[Start], first: int, last: int, longest: int) -> None:
    """All whose distances may reach this far are judged by a walk."""
    at = last
    while at >= first and starts[at].issued + longest > starts[last].issued:
        starts[at].is_doubted |= starts[at].issued + starts[at].horizon > starts[last].issued
        at -= 1


@inner
def _digest(register: int) -> int:
    return 1 << (register + 23 * (register >> 5) & 63)


@inner
def _start_walks(code: Code, rules: Rules, work: Work, at: int, counted: int) -> None:
    rows, start = code.rows, work.starts[at]
    timed, horizon = start.timed if start.is_doubted else 0, start.horizon
    results, sources, cached = start.results, start.sources, start.cached
    raised = _board(rows[at, WRITE_SIGNAL]) | _board(rows[at, READ_SIGNAL])
    if raised and rows[at, STALL] == 1 and code.nodes[at, graph.KIND] & graph.FALLS and rows[at + 1, WAITS] & raised:
        note(work.found, Fault.WAIT_TOO_SOON, at + 1, at, NONE, 1, SIGNAL_GAP)
    if timed | results | sources | cached and work.digests[at, _READS] | work.digests[at, _WRITES]:
        for walk in range(CACHED + 1):
            accesses = (timed, results, sources, cached)[walk]
            if accesses:
                cover = raised if walk == SOURCES else _board(rows[at, WRITE_SIGNAL])
                _walk(code, rules, work, at, walk, accesses, 0 if walk == CACHED else cover, horizon, counted)


@inner
def _cycles(stall: int) -> int:
    return stall if stall else DRAIN_CYCLES


@inner
def _board(signal: int) -> int:
    return 0 if signal == NO_SIGNAL else 1 << signal


@inner
def _walk(
    code: Code, rules: Rules, work: Work, origin: int, walk: int, opened: int, cover: int, horizon: int, counted: int
) -> None:
    rows, nodes, digests, stack = code.rows, code.nodes, work.digests, work.stack
    harmful_reads, harmful_writes = 0, 0
    for access in range(code.starts[origin], code.starts[origin + 1]):
        digest = _digest(code.registers[access])
        if opened >> access - code.starts[origin] & 1:
            harmful_writes |= digest
            harmful_reads |= digest if code.writes[access] or walk == CACHED else 0
        elif code.registers[access] >= FIRST_PREDICATE:  # perhaps the guard
            harmful_writes |= digest
    at, depth, resume, is_past, mark = origin, 0, NONE, False, (CACHED + 1) * origin + walk + 1
    count = 0 if walk == DISTANCES else _counted(0, cover & counted)
    followers = rules.followers[rules.forms[rows[origin, FORM]].queue] | _DRAINS if walk != CACHED else 0

    while True:
        if is_past and walk != DISTANCES:
            at = _next_stop(digests, at, harmful_reads, harmful_writes, cover | followers | _IN_GRAPH)
        kind = nodes[at, graph.KIND]
        if is_past:
            if kind & graph.JOIN:
                opened, count = _join(work.joins, nodes[at, graph.SLOT], mark, opened, cover, count, resume)
            if rows[at, WAITS] & cover:
                opened = 0
        is_met = is_past or walk == CACHED or rows[origin, GUARD] != PT  # else it has nothing to say of itself
        if is_met and opened and (digests[at, _READS] & harmful_reads or digests[at, _WRITES] & harmful_writes):
            opened = _meet(code, rules, work.found, origin, at, is_past, walk, opened, count)
        if walk == DISTANCES:
            count += _cycles(rows[at, STALL])
            opened = opened if count < horizon else 0
        elif walk != CACHED and is_past and opened & _ACCESSES and rules.forms[rows[at, FORM]].queue:
            opened, cover, count = _pass_queue(rows, rules, origin, at, walk, opened, cover, count, counted)
        is_past = True

        if opened & _ACCESSES and kind & graph.BRANCHES:
            if kind & graph.LEAVES and walk in (RESULTS, SOURCES):
                note(work.found, Fault.PENDING_AT_CALL, at, origin, NONE, walk, 0)
                opened = 0
            else:
                depth = _branch(code, work, at, depth, mark, opened, cover, count, resume)
        if opened & _ACCESSES and kind & graph.FALLS:
            at += 1
        elif depth:
            depth -= 1
            at, opened, cover = stack[depth, _PLACE], stack[depth, _OPEN], stack[depth, _COVER]
            count, resume = stack[depth, _COUNT], stack[depth, _RESUME]
        else:
            return


@inner
def _next_stop(digests: Indices, at: int, reads: int, writes: int, stops: int) -> int:
    while not (digests[at, _READS] & reads | digests[at, _WRITES] & writes | digests[at, _STOPS] & stops):
        at += 1
    return at


@inner
def _branch(
    code: Code, work: Work, at: int, depth: int, mark: int, opened: int, cover: int, count: int, resume: int
) -> int:
    """Put the instruction's targets on the stack, and return its new depth."""
    kind, first = code.nodes[at, graph.KIND], code.nodes[at, graph.FIRST_EDGE]
    if kind & graph.CALLS:  # recursion must not go on for ever
        opened, count = _join(work.joins, len(code.edges) + first, mark, opened, cover, count, NONE)
    for edge in range(first, code.nodes[at, graph.END_EDGE] if opened else first):
        if kind & graph.RETURNS and resume != NONE and code.edges[edge] != resume:
            continue
        if depth == len(work.stack):
            note(work.found, Fault.NOT_CHECKABLE, at, NONE, NONE, 0, 0)
            break
        state = work.stack[depth]
        state[_PLACE], state[_OPEN], state[_COVER], state[_COUNT] = code.edges[edge], opened, cover, count
        state[_RESUME] = at + 1 if kind & graph.CALLS else NONE if kind & graph.RETURNS else resume
        depth += 1
    return depth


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
