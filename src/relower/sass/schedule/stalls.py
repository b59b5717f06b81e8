"""Stall counts. Code is timed in order, and a jump waits for whatever the code at its target would meet too soon."""

import numpy as np

from relower.arch import Target
from relower.arch.isa import Isa
from relower.arch.timing import Timing
from relower.sass.access import Accesses
from relower.sass.columns import FORM, KEEP_ISSUING, ORIGIN, STALL, Indices, Ints, Rows
from relower.sass.forms import flags
from relower.sass.latencies import NO_PIPE, SIGNAL_TO_WAIT, distances, pipe_of, tables
from relower.sass.schedule.edges import aims_and_arrivals, pace_across_edges
from relower.sass.schedule.flow import Flow
from relower.sass.schedule.reuse import keep_valid_reuse
from relower.sass.schedule.scoreboards import awaited
from relower.sass.schedule.stalls_loops import LONGEST_STALL_WHILE_ISSUING, measure_gaps
from relower.sass.splicing_loops import splice
from relower.sass.syntax import Unit
from relower.sass.text import template

LONGEST_STALL = 15
DRAIN = 0  # this stall waits for the whole pipeline, which takes longer than the longest count

# These may depend on state that is not a register, so they never get less than the compiler gave them.
_KEEPS_ITS_STALL = flags(lambda form: form.unit in (Unit.CONTROL, Unit.SYNC) or form.mnemonic == "BMOV")
# ptxas and NAK never let these end a group of instructions, so a long wait after one goes into NOPs.
_ALWAYS_ISSUES = flags(lambda form: form.mnemonic in ("BAR", "BSYNC"))


def assign_stalls(
    rows: Rows, accesses: Accesses, target: Target, *, safe: bool, graph: Flow | None = None
) -> tuple[Rows, Indices]:
    """The code with its stalls and with NOPs for longer gaps, and the new place of each instruction and of the end.

    Without a graph, and in the safe mode, everything lands before every jump.
    """
    forms, stalls = rows[:, FORM].astype(np.intp), rows[:, STALL].copy()
    gaps = _gaps(rows, forms, accesses, target.timing, None if safe else graph, safe)

    always_issues = _ALWAYS_ISSUES().take(forms)
    is_drain = (stalls == DRAIN) & ~always_issues
    own = np.minimum(gaps, np.where(always_issues, LONGEST_STALL_WHILE_ISSUING, LONGEST_STALL))
    rows[:, STALL] = np.where(is_drain, DRAIN, own)
    rows[:, KEEP_ISSUING] &= (own <= LONGEST_STALL_WHILE_ISSUING) & (not safe)
    rows[always_issues, KEEP_ISSUING] = 1
    rows, places = _pad(rows, gaps - own, target.isa)
    keep_valid_reuse(rows, safe=safe)
    return rows, places


def _gaps(rows: Rows, forms: Indices, accesses: Accesses, timing: Timing, graph: Flow | None, safe: bool) -> Ints:
    ports, issues = (table() for table in tables(timing, safe=safe))
    by_form = np.asarray(issues)
    gaps: Ints = np.maximum(by_form["stall"].take(forms), _KEEPS_ITS_STALL().take(forms) * rows[:, STALL])
    reads, writes = distances(timing, safe=safe)
    longest = np.maximum(reads.max(axis=2), writes.max(axis=2))
    aims, arrivals = aims_and_arrivals(rows, graph)
    pipe, pace = pipe_of(timing, Unit.DOUBLE)
    slow_pipe = pipe if graph and pace > LONGEST_STALL else NO_PIPE
    code = (rows, awaited(rows), aims, arrivals, *accesses)
    measure_gaps(*code, ports, issues, reads, writes, longest, SIGNAL_TO_WAIT, slow_pipe, gaps)
    if graph and slow_pipe != NO_PIPE and len(paced := np.flatnonzero((by_form["pipe"] == pipe).take(forms))):
        pace_across_edges(graph, paced, pace, (by_form["transfers"] != 0).take(forms), aims, gaps)
    return gaps


def _pad(rows: Rows, cycles: Ints, isa: Isa) -> tuple[Rows, Indices]:
    padded = np.flatnonzero(cycles > 0)
    if not len(padded):
        return rows, np.arange(len(rows) + 1)
    nops = -(-cycles // LONGEST_STALL)
    places = np.concatenate([[0], np.cumsum(nops + 1)])
    after = np.repeat(padded, nops[padded])
    padding = np.tile(template("[------ -- -- 15] NOP", isa), (len(after), 1))
    padding[:, ORIGIN] = rows[after, ORIGIN]
    padding[np.cumsum(nops[padded]) - 1, STALL] = (cycles[padded] - 1) % LONGEST_STALL + 1
    return splice(rows, after + 1, padding), places
