"""Stall counts. Nothing is in flight across a jump, so each path is covered by timing the code in order."""

import numpy as np

from relower.arch import Target
from relower.arch.isa import Isa
from relower.sass.access import Accesses
from relower.sass.columns import FORM, KEEP_ISSUING, ORIGIN, STALL, Indices, Ints, Rows
from relower.sass.forms import flags
from relower.sass.latencies import SIGNAL_TO_WAIT, distances, tables
from relower.sass.schedule.reuse import keep_valid_reuse
from relower.sass.schedule.scoreboards import awaited
from relower.sass.schedule.stalls_loops import measure_gaps
from relower.sass.splicing_loops import splice
from relower.sass.syntax import Unit
from relower.sass.text import template

LONGEST_STALL = 15
LONGEST_STALL_WHILE_ISSUING = 11
DRAIN = 0  # this stall waits for the whole pipeline, which takes longer than the longest count

# These may depend on state that is not a register, so they never get less than the compiler gave them.
_KEEPS_ITS_STALL = flags(lambda form: form.unit in (Unit.CONTROL, Unit.SYNC) or form.mnemonic == "BMOV")
# ptxas and NAK never let these end a group of instructions, so a long wait after one goes into NOPs.
_ALWAYS_ISSUES = flags(lambda form: form.mnemonic in ("BAR", "BSYNC"))


def assign_stalls(rows: Rows, accesses: Accesses, target: Target, *, safe: bool) -> tuple[Rows, Indices]:
    """The code with its stalls and with NOPs for longer gaps, and the new place of each instruction and of the end."""
    forms, stalls = rows[:, FORM].astype(np.intp), rows[:, STALL].copy()
    ports, issues = tables(target.timing).ports(), tables(target.timing).issues()
    gaps: Ints = np.maximum(np.asarray(issues)["stall"].take(forms), _KEEPS_ITS_STALL().take(forms) * stalls)
    reads, writes = distances(target.timing, safe=safe)
    longest = np.maximum(reads.max(axis=1), writes.max(axis=2))
    measure_gaps(rows, awaited(rows), *accesses, ports, issues, reads, writes, longest, SIGNAL_TO_WAIT, gaps)

    always_issues = _ALWAYS_ISSUES().take(forms)
    is_drain = (stalls == DRAIN) & ~always_issues
    own = np.minimum(gaps, np.where(always_issues, LONGEST_STALL_WHILE_ISSUING, LONGEST_STALL))
    rows[:, STALL] = np.where(is_drain, DRAIN, own)
    rows[:, KEEP_ISSUING] &= (own <= LONGEST_STALL_WHILE_ISSUING) & (not safe)
    rows[always_issues, KEEP_ISSUING] = 1
    rows, places = _pad(rows, gaps - own, target.isa)
    keep_valid_reuse(rows, safe=safe)
    return rows, places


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
