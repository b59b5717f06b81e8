"""The per-instruction loops behind `scoreboards`."""

from typing import Final, NamedTuple

import numpy as np

from relower.compiled import Table, compiled, inner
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
_ALL: Final = (1 << SCOREBOARDS) - 1
_MOST_QUEUES: Final = 32
_NEARBY: Final = 64  # instructions within which a later signal is taken to be the one that covers an earlier
_WRITTEN: Final = 0
_READ: Final = 1


class Behaviour(NamedTuple):
    queue: int
    properties: int  # of those above


@inner
def _lowest(boards: int, otherwise: int) -> int:
    for board in range(SCOREBOARDS):
        if boards >> board & 1:
            return board
    return otherwise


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
    safe: bool,
) -> None:
    """Give a scoreboard to each late write and read that has none. Any choice is correct; a good one adds no wait."""
    covers = np.zeros((len(rows), 2), np.int64)  # the next signal in each instruction's queue
    for function in range(len(bounds) - 1):
        first, end = bounds[function], bounds[function + 1]
        used, counted[function] = _survey(rows, behaviour, first, end)
        allowed = _ALL & ~counted[function]  # a DEPBAR counts signals in order, so nothing may join them
        later = np.full((_MOST_QUEUES, 2), end + _NEARBY, np.int64)
        next_wait = np.full(NO_SIGNAL + 1, end, np.int64)
        for at in range(end - 1, first - 1, -1):
            queue = behaviour[rows[at, FORM]].queue
            for side in range(2 if behaviour[rows[at, FORM]].properties & VARIABLE else 0):
                is_near = later[queue, side] < min(at + _NEARBY, next_wait[rows[at, WRITE_SIGNAL]])
                covers[at, side] = (1 << rows[later[queue, side], WRITE_SIGNAL + side] & allowed) if is_near else 0
                if rows[at, WRITE_SIGNAL + side] != NO_SIGNAL:
                    later[queue, side] = at
            for board in range(SCOREBOARDS if rows[at, WAITS] else 0):
                if rows[at, WAITS] >> board & 1:
                    next_wait[board] = at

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
) -> None:
    """`pending[block, side, board]` is the set of registers in flight on entry; its last block is the working copy."""
    count = len(blocks) - 1
    is_stale, flying, again = np.ones(count, np.bool_), pending[count], True
    while again:
        again = False
        for block in range(count):
            if not is_stale[block]:
                continue
            is_stale[block] = False
            _merge(pending[block], flying, True)
            for at in range(blocks[block], blocks[block + 1]):
                _step(rows, behaviour[rows[at, FORM]].properties, starts, registers, writes, at, flying)
            for k in range(successor_starts[block], successor_starts[block + 1]):
                if _merge(flying, pending[successors[k]], False):
                    is_stale[successors[k]] = True
                    again |= successors[k] <= block


@inner
def _merge(source: Indices, into: Indices, replace: bool) -> bool:
    news = 0
    for side in range(2):
        for board in range(SCOREBOARDS):
            for word in range(SET_WORDS):
                news |= source[side, board, word] & ~into[side, board, word]
                into[side, board, word] = source[side, board, word] | (0 if replace else into[side, board, word])
    return news != 0


@inner
def _step(rows: Rows, properties: int, starts: Ints, registers: Ints, writes: Mask, at: int, flying: Indices) -> None:
    needed = 0
    for k in range(starts[at], starts[at + 1]):
        word, bit, overwrites = registers[k] >> 6, registers[k] & 63, -np.int64(writes[k])
        for board in range(SCOREBOARDS):
            needed |= ((flying[_WRITTEN, board, word] | flying[_READ, board, word] & overwrites) >> bit & 1) << board
    if properties & (MAY_SWITCH_PATHS | LEAVES):
        for board in range(SCOREBOARDS):
            uniform = flying[_WRITTEN, board, FIRST_UNIFORM >> 6]
            uniform |= flying[_WRITTEN, board, FIRST_PREDICATE >> 6] & (1 << (FIRST_PREDICATE & 63)) - 1
            for word in range(SET_WORDS if properties & LEAVES else 0):
                uniform |= flying[_WRITTEN, board, word] | flying[_READ, board, word]
            needed |= (uniform != 0) << board
    waits = rows[at, WAITS] = rows[at, WAITS] | needed

    if properties & DRAINS and rows[at, GUARD] == PT and rows[at, GUARD_NEGATED] == 0:
        waits |= rows[at, B] | (1 << rows[at, E] if properties & COUNTS and rows[at, IMM] == 0 else 0)
    if waits:
        for board in range(SCOREBOARDS):
            if waits >> board & 1:
                for word in range(SET_WORDS):
                    flying[_WRITTEN, board, word] = flying[_READ, board, word] = 0

    write, read = rows[at, WRITE_SIGNAL], rows[at, READ_SIGNAL]
    read = write if read == NO_SIGNAL else read
    if read < SCOREBOARDS:
        for k in range(starts[at], starts[at + 1]):
            word, member = registers[k] >> 6, 1 << (np.int64(registers[k]) & 63)
            if not writes[k]:
                flying[_READ, read, word] |= member * _is_read_late(registers[k], properties)
            elif write < SCOREBOARDS:
                flying[_WRITTEN, write, word] |= member
                if properties & PREDICATE_WITH_READS and registers[k] >= FIRST_PREDICATE:
                    flying[_WRITTEN, read, word] |= member
