"""The per-instruction loops behind `scoreboards`."""

from typing import Final, NamedTuple

from relower.compiled import Table, compiled, inner, local, lowest_bit
from relower.sass.columns import (
    FIRST_PREDICATE,
    FIRST_UNIFORM,
    FORM,
    GUARD,
    GUARD_NEGATED,
    IMM,
    NO_SIGNAL,
    PT,
    READ_SIGNAL,
    REGISTERS,
    SCOREBOARDS,
    WAITS,
    WRITE_SIGNAL,
    B,
    E,
    Indices,
    Ints,
    Mask,
    Rows,
)

VARIABLE: Final = 1
SLOW: Final = 2  # a wait that shares its scoreboard waits for device memory
CONSTANT_LOAD: Final = 4
SIGNALS_READS: Final = 8
PREDICATE_WITH_READS: Final = 16
MAY_SWITCH_PATHS: Final = 32  # another path of the warp may run next, and it shares the uniform registers
LEAVES: Final = 64  # for code that knows nothing of what is in flight here
MAY_SIGNAL: Final = 128
DRAINS: Final = 256  # the scoreboards in column B
COUNTS: Final = 512  # waits until the scoreboard in column E has at most IMM signals in flight

SET_WORDS: Final = REGISTERS // 64
STATE: Final = 2 * SCOREBOARDS * SET_WORDS
_ALL: Final = (1 << SCOREBOARDS) - 1
_QUEUE_SIDES: Final = 2 * 32
_SIGNALS: Final = NO_SIGNAL + 1
_NEARBY: Final = 64  # instructions within which a later signal is taken to be the one that covers an earlier
_WRITTEN: Final = 0
_READ: Final = 1


class Behaviour(NamedTuple):
    queue: int
    properties: int  # of those above


@inner
def _lowest(boards: int, otherwise: int) -> int:
    return lowest_bit(boards) if boards & _ALL else otherwise


@inner
def _is_read_late(register: int, properties: int) -> bool:
    """ptxas overwrites a uniform register or a predicate one cycle after a load or store reads it, save an index."""
    return register < (FIRST_PREDICATE if properties & CONSTANT_LOAD else FIRST_UNIFORM)


@inner
def _survey(rows: Rows, behaviour: Table[Behaviour], first: int, end: int) -> tuple[int, int]:
    """Return the scoreboards that are used and those that are counted, once fixed latencies have lost their signals."""
    used = counted = 0
    for at in range(first, end):
        properties = behaviour[rows[at, FORM]].properties
        if not properties & MAY_SIGNAL:  # whether silicon would ever release its counter is not known
            rows[at, WRITE_SIGNAL] = rows[at, READ_SIGNAL] = NO_SIGNAL
        used |= 1 << rows[at, WRITE_SIGNAL] | 1 << rows[at, READ_SIGNAL] | rows[at, WAITS]
        counted |= 1 << rows[at, E] if properties & COUNTS else 0
    return used | counted, counted & _ALL


@compiled
def choose_signals(
    rows: Rows,
    behaviour: Table[Behaviour],
    starts: Ints,
    registers: Ints,
    writes: Mask,
    bounds: Indices,
    counted: Indices,
    covers: Ints,
    safe: bool,
) -> None:
    """Give a scoreboard to each late write and read that has none. Any choice is correct; a good one adds no wait.

    `covers` is room for the next signals in each instruction's queue.
    """
    later, next_wait = local(_QUEUE_SIDES), local(_SIGNALS)
    for function in range(len(bounds) - 1):
        first, end = bounds[function], bounds[function + 1]
        used, counted[function] = _survey(rows, behaviour, first, end)
        allowed = _ALL & ~counted[function]  # a DEPBAR counts signals in order, so nothing may join them
        for place in range(_QUEUE_SIDES):
            later[place] = end + _NEARBY
        for board in range(_SIGNALS):
            next_wait[board] = end
        for at in range(end - 1, first - 1, -1):
            queue = behaviour[rows[at, FORM]].queue
            for side in range(2 if behaviour[rows[at, FORM]].properties & VARIABLE else 0):
                is_near = later[2 * queue + side] < min(at + _NEARBY, next_wait[rows[at, WRITE_SIGNAL]])
                covers[at, side] = (1 << rows[later[2 * queue + side], WRITE_SIGNAL + side] & allowed) if is_near else 0
                if rows[at, WRITE_SIGNAL + side] != NO_SIGNAL:
                    later[2 * queue + side] = at
            waits = rows[at, WAITS]
            while waits:
                next_wait[lowest_bit(waits)], waits = at, waits & waits - 1

        last = SCOREBOARDS - 1
        while last > 0 and not allowed >> last & 1:
            last -= 1
        unused = _ALL & ~used
        spare = _lowest(unused, last)
        busy = slow = loading = 0  # the scoreboards with anything, with device memory and with our constants in flight
        for at in range(first, end):
            busy, slow, loading = busy & ~rows[at, WAITS], slow & ~rows[at, WAITS], loading & ~rows[at, WAITS]
            properties = behaviour[rows[at, FORM]].properties
            if not properties & VARIABLE:
                continue
            free = spare if safe else _lowest(unused, _lowest(allowed & ~busy, _lowest(allowed & ~slow, spare)))
            late_reads = late_writes = late_predicate = False
            for k in range(starts[at], starts[at + 1]):
                late_writes |= writes[k]
                late_reads |= not writes[k] and _is_read_late(registers[k], properties)
                late_predicate |= (
                    writes[k] and registers[k] >= FIRST_PREDICATE and properties & PREDICATE_WITH_READS != 0
                )
            if late_writes and rows[at, WRITE_SIGNAL] == NO_SIGNAL:
                cover = (loading & ~slow if unused == 0 else 0) if properties & CONSTANT_LOAD else covers[at, _WRITTEN]
                if properties & CONSTANT_LOAD and registers[starts[at + 1] - 1] < FIRST_UNIFORM:
                    cover |= unused & unused - 1  # apart from the uniform loads, which are quicker
                rows[at, WRITE_SIGNAL] = free if safe else _lowest(cover, free)
                loading |= 1 << rows[at, WRITE_SIGNAL] if properties & CONSTANT_LOAD else 0
            if properties & SLOW and (loading & ~slow) >> rows[at, WRITE_SIGNAL] & 1:
                # Better to wait for the constants now than for this load when they are needed.
                rows[at, WAITS] |= 1 << rows[at, WRITE_SIGNAL]
                loading &= ~rows[at, WAITS]
            if rows[at, READ_SIGNAL] == NO_SIGNAL and (late_reads or late_predicate):
                # Without a signal of their own, reads are settled by waiting for the write.
                if rows[at, WRITE_SIGNAL] == NO_SIGNAL or late_predicate:
                    rows[at, READ_SIGNAL] = _lowest(covers[at, _READ], free)
                elif properties & SIGNALS_READS and covers[at, _READ] != 1 << rows[at, WRITE_SIGNAL]:
                    rows[at, READ_SIGNAL] = _lowest(covers[at, _READ], NO_SIGNAL)
            busy |= 1 << rows[at, WRITE_SIGNAL] | 1 << rows[at, READ_SIGNAL]
            slow |= 1 << rows[at, WRITE_SIGNAL] if properties & SLOW else 0


@compiled
def add_waits(
    rows: Rows,
    behaviour: Table[Behaviour],
    starts: Ints,
    registers: Ints,
    writes: Mask,
    blocks: Indices,
    successor_starts: Indices,
    successors: Indices,
    pending: Indices,
    is_stale: Mask,
) -> None:
    """`pending[block]` has the registers in flight on entry, by side and scoreboard. Its last is the working copy."""
    count = len(blocks) - 1
    flying, boards, again = pending[count], local(REGISTERS), True
    while again:
        again = False
        for block in range(count):
            if not is_stale[block]:
                continue
            is_stale[block] = False
            _resume(pending[block], flying, boards)
            for at in range(blocks[block], blocks[block + 1]):
                _step(rows, behaviour[rows[at, FORM]].properties, starts, registers, writes, at, flying, boards)
            for k in range(successor_starts[block], successor_starts[block + 1]):
                if _merge(flying, pending[successors[k]]):
                    is_stale[successors[k]] = True
                    again |= successors[k] <= block


@inner
def _resume(state: Indices, flying: Indices, boards: Indices) -> None:
    """`boards` says the same by register: a bit for each side and scoreboard."""
    differences = 0
    for place in range(STATE):  # without a branch, so that it is done in vectors
        differences |= state[place] ^ flying[place]
    for place in range(STATE if differences else 0):
        if state[place] != flying[place]:
            _flip(boards, place, state[place] ^ flying[place])
            flying[place] = state[place]


@inner
def _flip(boards: Indices, place: int, members: int) -> None:
    while members:
        boards[place % SET_WORDS * 64 + lowest_bit(members)] ^= 1 << place // SET_WORDS
        members &= members - 1


@inner
def _merge(source: Indices, into: Indices) -> bool:
    news = 0
    for place in range(STATE):
        news |= source[place] & ~into[place]
        into[place] |= source[place]
    return news != 0


@inner
def _place(side: int, board: int, word: int) -> int:
    return (side * SCOREBOARDS + board) * SET_WORDS + word


@inner
def _launch(flying: Indices, boards: Indices, side: int, board: int, register: int) -> None:
    flying[_place(side, board, register >> 6)] |= 1 << (register & 63)
    boards[register] |= 1 << side * SCOREBOARDS + board


@inner
def _step(
    rows: Rows, properties: int, starts: Ints, registers: Ints, writes: Mask, at: int, flying: Indices, boards: Indices
) -> None:
    needed = 0
    for k in range(starts[at], starts[at + 1]):
        needed |= boards[registers[k]] & (-1 if writes[k] else _ALL)
    needed = (needed | needed >> SCOREBOARDS) & _ALL
    if properties & (MAY_SWITCH_PATHS | LEAVES):
        for board in range(SCOREBOARDS):
            uniform = flying[_place(_WRITTEN, board, FIRST_UNIFORM >> 6)]
            uniform |= flying[_place(_WRITTEN, board, FIRST_PREDICATE >> 6)] & (1 << (FIRST_PREDICATE & 63)) - 1
            for word in range(SET_WORDS if properties & LEAVES else 0):
                uniform |= flying[_place(_WRITTEN, board, word)] | flying[_place(_READ, board, word)]
            needed |= (uniform != 0) << board
    waits = rows[at, WAITS] = rows[at, WAITS] | needed

    if properties & DRAINS and rows[at, GUARD] == PT and rows[at, GUARD_NEGATED] == 0:
        waits |= rows[at, B] | (1 << rows[at, E] if properties & COUNTS and rows[at, IMM] == 0 else 0)
    waits = (waits & _ALL) * (1 + (1 << SCOREBOARDS))
    while waits:
        first, waits = lowest_bit(waits) * SET_WORDS, waits & waits - 1
        for place in range(first, first + SET_WORDS):
            _flip(boards, place, flying[place])
            flying[place] = 0

    write, read = rows[at, WRITE_SIGNAL], rows[at, READ_SIGNAL]
    read = write if read == NO_SIGNAL else read
    for k in range(starts[at], starts[at + 1] if read < SCOREBOARDS else 0):
        if not writes[k]:
            if _is_read_late(registers[k], properties):
                _launch(flying, boards, _READ, read, registers[k])
        elif write < SCOREBOARDS:
            _launch(flying, boards, _WRITTEN, write, registers[k])
            if properties & PREDICATE_WITH_READS and registers[k] >= FIRST_PREDICATE:
                _launch(flying, boards, _WRITTEN, read, registers[k])
