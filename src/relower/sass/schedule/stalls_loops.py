"""The per-instruction loop behind `stalls`."""

from typing import Final, NamedTuple

from relower.compiled import Table, compiled, local
from relower.sass.columns import (
    FORM,
    GUARD,
    KEEP_ISSUING,
    NO_SIGNAL,
    PT,
    READ_SIGNAL,
    REGISTERS,
    SCOREBOARDS,
    STALL,
    WRITE_SIGNAL,
    Ints,
    Mask,
    Rows,
)

LONGEST_STALL: Final = 15
LONGEST_STALL_WHILE_ISSUING: Final = 11
DRAIN: Final = 0  # this stall waits for the whole pipeline, which takes longer than the longest count

UNSEEN: Final = -1  # what a transfer of control aims at, if not an instruction

# What an instruction is to the one before it
FOLLOWS: Final = 0  # in one block
FALLEN_INTO: Final = 1
UNRELATED: Final = 2

_FIRST_CYCLE: Final = 1 << 20  # so that 0 is long ago
_SIGNALS: Final = NO_SIGNAL + 1
_MOST_PIPES: Final = 32


class PortTiming(NamedTuple):
    kind: int  # its class of writer or of reader
    gap: int  # a writer's least after any read of its register; how long a reader's register must stay


class IssueTiming(NamedTuple):
    pipe: int
    pipe_gap: int
    stall: int  # the least
    transfers: int
    branches: int  # to one place, which the flow graph shows
    keeps_stall: int  # that which the compiler gave it, at the least
    always_issues: int


@compiled
def measure_gaps(
    rows: Rows,
    awaited: Ints,
    aims: Ints,
    arrivals: Ints,
    starts: Ints,
    registers: Ints,
    writes: Mask,
    places: Ints,
    ports: Table[PortTiming],
    issues: Table[IssueTiming],
    read_after_write: Ints,
    write_after_write: Ints,
    longest: Ints,
    signal_to_wait: int,
    slow_pipe: int,
    gaps: Ints,
) -> bool:
    """Find each instruction's gap, the cycles until the next may issue. Those given are 1, which any gap is at least.

    The slow pipe is timed only within blocks. Return whether it has any instruction, for the caller to see to the rest.
    """
    written, writer, guarded = local(REGISTERS), local(REGISTERS), local(REGISTERS)
    read, held, signalled, pipe_free = local(REGISTERS), local(REGISTERS), local(_SIGNALS), local(_MOST_PIPES)

    now = quiet = _FIRST_CYCLE  # nothing issued so far holds anything up from the cycle `quiet` on
    is_slow = False
    for at in range(len(rows)):
        form, issue = rows[at, FORM], issues[rows[at, FORM]]
        gaps[at], is_slow = max(issue.stall, rows[at, STALL] * issue.keeps_stall), is_slow or issue.pipe == slow_pipe
        if arrivals[at] != FOLLOWS:
            pipe_free[slow_pipe] = 0
            now = max(now, quiet) + signal_to_wait if arrivals[at] == UNRELATED else now
        earliest = now
        if awaited[at]:
            for board in range(SCOREBOARDS):
                if awaited[at] >> board & 1:
                    earliest = max(earliest, signalled[board] + signal_to_wait)

        # Time this instruction, and if it is a branch, those at its target: each issues `lead` or more cycles later.
        later, lead = at, 0
        while earliest + lead < quiet or lead == 0:
            ahead = rows[later, FORM]
            ready = pipe_free[issues[ahead].pipe] if lead == 0 or issues[ahead].pipe != slow_pipe else 0
            for k in range(starts[later], starts[later + 1]):
                register, kind = registers[k], ports[ahead, places[k]].kind
                if writes[k]:
                    ready = max(ready, written[register] + write_after_write[guarded[register], writer[register], kind])
                    ready = max(ready, max(held[register], read[register] + ports[ahead, places[k]].gap))
                else:
                    ready = max(ready, written[register] + read_after_write[guarded[register], writer[register], kind])
            earliest = max(earliest, ready - lead)
            if not (lead or issue.transfers):
                break
            is_last = (issues[ahead].transfers and (lead or aims[at] == UNSEEN)) or later + 1 == len(rows)
            # A longer gap may go into NOPs, which a jump passes by.
            gap = min(max(gaps[later], issues[ahead].stall), LONGEST_STALL_WHILE_ISSUING) if lead else gaps[at]
            later, lead = later + 1 if lead else aims[at], lead + gap
            if is_last:  # nothing further is looked at, so everything has to land
                earliest = max(earliest, quiet - lead)
        if earliest > now:
            gaps[at - 1] += earliest - now
            now = earliest

        for k in range(starts[at], starts[at + 1]):
            register = registers[k]
            if writes[k]:
                written[register], writer[register] = now, ports[form, places[k]].kind
                guarded[register] = rows[at, GUARD] != PT
                quiet = max(quiet, now + longest[guarded[register], writer[register]])
            else:
                read[register], held[register] = now, max(held[register], now + ports[form, places[k]].gap)
                quiet = max(quiet, held[register])
        signalled[rows[at, WRITE_SIGNAL]] = signalled[rows[at, READ_SIGNAL]] = now
        pipe_free[issue.pipe] = now + issue.pipe_gap
        quiet = max(quiet, now + issue.pipe_gap * (issue.pipe != slow_pipe))
        now += gaps[at]
    return is_slow


@compiled
def write_stalls(rows: Rows, issues: Table[IssueTiming], gaps: Ints, safe: bool) -> None:
    """Leave in `gaps` what the instructions' own stalls cannot hold."""
    for at in range(len(rows)):
        always_issues = issues[rows[at, FORM]].always_issues
        own = min(gaps[at], LONGEST_STALL_WHILE_ISSUING if always_issues else LONGEST_STALL)
        if always_issues or rows[at, STALL] != DRAIN:
            rows[at, STALL] = own
        if always_issues or own > LONGEST_STALL_WHILE_ISSUING or safe:
            rows[at, KEEP_ISSUING] = always_issues
        gaps[at] -= own
