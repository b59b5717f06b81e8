"""One pass over the code as it lies: what each instruction shows by itself, and which distances are in doubt.

A distance is cleared here only if every access keeps it, in the line and just past each branch that leaves the line.
All others are left to the walks, which alone report them.
"""

from relower.check import graph
from relower.check.faults import NONE, Fault, note
from relower.check.hazard_tables import (
    ACCESS_BITS,
    ACCESSES,
    DISTANCES,
    DRAIN_CYCLES,
    DRAINS,
    DRAINS_TO_COUNT,
    FIRST_QUEUE,
    IN_GRAPH,
    MOST_STALL_WHILE_ISSUING,
    READ_AFTER_WRITE,
    READS,
    RESERVED_REGISTERS,
    RESULTS,
    SOURCES,
    STOPS,
    WRITE_AFTER_GUARDED_WRITE,
    WRITE_AFTER_READ,
    WRITE_AFTER_WRITE,
    WRITES,
    Code,
    Function,
    Issue,
    Recent,
    Rules,
    Start,
    Work,
)
from relower.compiled import Table, apart, inner
from relower.sass.columns import (
    FIRST_PREDICATE,
    FIRST_UNIFORM,
    FORM,
    GUARD,
    GUARD_NEGATED,
    IMM,
    KEEP_ISSUING,
    PT,
    READ_SIGNAL,
    REUSE,
    SCOREBOARDS,
    STALL,
    WAITS,
    WRITE_SIGNAL,
    B,
    E,
    Ints,
    Rows,
)


@inner
def survey(
    code: Code, rules: Rules, work: Work, function: Function, uniform_registers: int, now: int
) -> tuple[int, int]:
    """Returns the scoreboards that a DEPBAR counts, and the cycle at the end."""
    first, end, counted, quiet = function.first, function.end, 0, 0
    for at in range(first, end):
        _check_control(code.rows, rules.forms, work.found, at)
        _check_barrier(code.rows, rules.forms, work.found, at, end)
        is_close = _describe(code, rules, work, at, now, function.registers, uniform_registers)
        if rules.forms[code.rows[at, FORM]].drain == DRAINS_TO_COUNT and code.rows[at, IMM]:
            counted |= 1 << code.rows[at, E]
        quiet = max(quiet, now + work.starts[at].horizon)
        now += cycles_of(code.rows[at, STALL])
        if is_close or (
            code.nodes[at, graph.KIND] & graph.BRANCHES and _may_be_close(code, rules, work, at, now, quiet)
        ):
            _doubt(work.starts, first, at, rules.longest)
        now += 0 if code.nodes[at, graph.KIND] & graph.FALLS else rules.longest
    return counted, now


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
    at, cycles, gap = barrier + 1, cycles_of(rows[barrier, STALL]), forms[rows[barrier, FORM]].gap
    while cycles < gap and at < end:
        if forms[rows[at, FORM]].is_shared and (rows[at, GUARD] != PT or not rows[at, GUARD_NEGATED]):
            note(found, Fault.ACCESS_TOO_SOON, at, barrier, NONE, cycles, gap)
        at, cycles = at + 1, cycles + cycles_of(rows[at, STALL])


@inner
def _describe(code: Code, rules: Rules, work: Work, at: int, now: int, count: int, uniform_count: int) -> bool:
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
        by_walk, cached = by_walk | bit << ACCESS_BITS * port.walk, cached | (bit if reuse & port.slot else 0)
        recent, is_timed = work.recent[register], port.walk == DISTANCES
        if code.writes[access]:
            writes, earliest = (
                writes | digest_of(register),
                max(earliest, _free_to_write(rules, recent, port.lane, now)),
            )
            if is_timed:
                horizon = max(horizon, rules.reach[1, port.lane])
                if row[GUARD] != PT or row[GUARD_NEGATED] or recent.written == now:
                    recent.older_writes = max(recent.older_writes, recent.written + rules.reach[1, recent.writer])
                recent.written, recent.writer = now, port.lane
                recent.overwriting = WRITE_AFTER_WRITE if row[GUARD] == PT else WRITE_AFTER_GUARDED_WRITE
        else:
            reads, earliest = reads | digest_of(register), max(earliest, _free_to_read(rules, recent, port.lane))
            if is_timed:
                horizon = max(horizon, rules.reach[0, port.lane])
                older = recent.read + rules.reach[0, recent.reader]
                if recent.read != now or recent.reader != port.lane:
                    recent.older_reads = max(recent.older_reads, older)
                recent.read, recent.reader = now, port.lane
    if kind & graph.WILD:
        note(work.found, Fault.WILD_BRANCH, at, NONE, NONE, 0, 0)

    runs, issue, start = row[GUARD] != PT or not row[GUARD_NEGATED], rules.forms[form], work.starts[at]
    work.digests[at, READS], work.digests[at, WRITES] = reads if runs else 0, writes if runs else 0
    is_in_graph = kind & (graph.JOIN | graph.BRANCHES | graph.FALLS) != graph.FALLS
    stops = row[WAITS] | IN_GRAPH * is_in_graph | DRAINS * (issue.drain != 0)
    work.digests[at, STOPS] = stops | 1 << FIRST_QUEUE + issue.queue
    start.timed, start.results = by_walk & ACCESSES, by_walk >> ACCESS_BITS * RESULTS & ACCESSES
    start.sources, start.cached = by_walk >> ACCESS_BITS * SOURCES, cached
    start.horizon, start.issued, start.is_doubted = horizon, now, False
    return now < earliest


@inner
def _free_to_read(rules: Rules, recent: Recent, lane: int) -> int:
    return int(max(recent.written + rules.distances[READ_AFTER_WRITE, recent.writer, lane], recent.older_writes))


@inner
def _free_to_write(rules: Rules, recent: Recent, lane: int, now: int) -> int:
    after_write = recent.written + rules.distances[recent.overwriting, recent.writer, lane]
    after_read = recent.read + rules.distances[WRITE_AFTER_READ, recent.reader, lane]
    after_read = 0 if recent.read == now else after_read  # its own
    return int(max(max(after_write, after_read), max(recent.older_writes, recent.older_reads)))


@inner
def _may_be_close(code: Code, rules: Rules, work: Work, branch: int, now: int, quiet: int) -> bool:
    """Whether anything at the branch's targets, which are reached at `now`, may be too close to what is in line."""
    places, cycles, at, count, done = work.stack[0], work.stack[1], branch, 0, 0
    while True:
        if now < quiet:
            for edge in range(code.nodes[at, graph.FIRST_EDGE], code.nodes[at, graph.END_EDGE]):
                if count == len(places):
                    return True
                places[count], cycles[count], count = code.edges[edge], now, count + 1
        if now < quiet and done and code.nodes[at, graph.KIND] & graph.FALLS:
            at += 1
        elif done < count:
            at, now, done = places[done], cycles[done], done + 1
        else:
            return False
        for access in range(code.starts[at], code.starts[at + 1]):
            recent, lane = (
                work.recent[code.registers[access]],
                rules.ports[code.rows[at, FORM], code.places[access]].lane,
            )
            if now < (
                _free_to_write(rules, recent, lane, now) if code.writes[access] else _free_to_read(rules, recent, lane)
            ):
                return True
        now += cycles_of(code.rows[at, STALL])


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
def digest_of(register: int) -> int:
    return 1 << (register + 23 * (register >> 5) & 63)


@inner
def cycles_of(stall: int) -> int:
    return stall if stall else DRAIN_CYCLES
