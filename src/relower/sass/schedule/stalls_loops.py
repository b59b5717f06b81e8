"""The per-instruction loop behind `stalls`."""

from typing import Final, NamedTuple

from relower.compiled import Table, compiled, local
from relower.sass.columns import (
    FORM,
    GUARD,
    NO_SIGNAL,
    PT,
    READ_SIGNAL,
    REGISTERS,
    SCOREBOARDS,
    WRITE_SIGNAL,
    Ints,
    Mask,
    Rows,
)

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


@compiled
def measure_gaps(
    rows: Rows,
    awaited: Ints,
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
    gaps: Ints,
) -> None:
    """Raise each instruction's gap, the cycles until the next may issue, from the least that it needs by itself."""
    written, writer, guarded = local(REGISTERS), local(REGISTERS), local(REGISTERS)
    read, held, signalled, pipe_free = local(REGISTERS), local(REGISTERS), local(_SIGNALS), local(_MOST_PIPES)

    now = quiet = _FIRST_CYCLE  # nothing issued so far holds anything up from the cycle `quiet` on
    for at in range(len(rows)):
        form, issue = rows[at, FORM], issues[rows[at, FORM]]
        earliest = max(now, pipe_free[issue.pipe])
        for k in range(starts[at], starts[at + 1]):
            register, kind = registers[k], ports[form, places[k]].kind
            if writes[k]:
                earliest = max(
                    earliest, written[register] + write_after_write[guarded[register], writer[register], kind]
                )
                earliest = max(earliest, max(held[register], read[register] + ports[form, places[k]].gap))
            else:
                earliest = max(earliest, written[register] + read_after_write[writer[register], kind])
        if awaited[at]:
            for board in range(SCOREBOARDS):
                if awaited[at] >> board & 1:
                    earliest = max(earliest, signalled[board] + signal_to_wait)
        if issue.transfers:
            earliest = max(earliest, quiet - gaps[at])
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
        quiet = max(quiet, now + issue.pipe_gap)
        now += gaps[at]
