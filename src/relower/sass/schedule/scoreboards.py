"""Scoreboards: every late write and read gets one, and everything that depends on it waits.

Signals and waits that the code already has are kept, because some order memory and not registers. The rest is added.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from relower.arch.timing import Timing
from relower.compiled import Table
from relower.sass.access import Accesses
from relower.sass.columns import (
    FORM,
    READ_SIGNAL,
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
from relower.sass.forms import Form, flags, records
from relower.sass.schedule import scoreboards_loops as loops
from relower.sass.schedule.flow import Flow
from relower.sass.selection_loops import select
from relower.sass.syntax import Kind, Trait, Unit

_ALL = (1 << SCOREBOARDS) - 1


def _describe(timing: Timing, form: Form) -> loops.Behaviour:
    is_variable = form.unit in timing.variable
    properties = {
        loops.VARIABLE: is_variable or (form.mnemonic == "BAR" and form.kind(B) is Kind.REGISTER),
        loops.MAY_SIGNAL: is_variable or form.unit is Unit.SYNC,
        loops.DRAINS: form.kind(B) is Kind.SCOREBOARD_SET,
        loops.COUNTS: form.kind(E) is Kind.SCOREBOARD,
        loops.SLOW: form.unit is Unit.MEMORY,
        loops.CONSTANT_LOAD: form.unit in (Unit.CONSTANT, Unit.UNIFORM_CONSTANT),
        loops.SIGNALS_READS: not form.has(Trait.NO_READ_SIGNAL),
        loops.PREDICATE_WITH_READS: form.has(Trait.PREDICATE_WITH_READS),
        loops.MAY_SWITCH_PATHS: (form.unit is Unit.CONTROL and form.mnemonic != "BSSY") or form.mnemonic == "BAR",
        # BRA.U.ANY closes a loop that a rule has made, which the flow graph does not show.
        loops.LEAVES: form.has(Trait.ABSOLUTE) or bool(form["any"]),
    }
    return loops.Behaviour(queue=form.unit.value, properties=sum(bit for bit, holds in properties.items() if holds))


@cache
def _behaviours(timing: Timing) -> Callable[[], Table[loops.Behaviour]]:
    return records(loops.Behaviour, partial(_describe, timing))


_NAMES_BOARDS = flags(lambda form: form.kind(B) is Kind.SCOREBOARD_SET)
_JUMPS = flags(lambda form: form.has(Trait.JUMPS))
_COUNTS = flags(lambda form: form.kind(E) is Kind.SCOREBOARD)


def awaited(rows: Rows) -> Ints:
    """The scoreboards that each instruction looks at, in its wait mask or as a DEPBAR's operands."""
    boards, at = rows[:, WAITS].copy(), select(rows, _NAMES_BOARDS())
    if len(at):
        boards[at] |= rows[at, B] | _COUNTS()[rows[at, FORM]] << rows[at, E]
    return boards


def assign_scoreboards(
    rows: Rows, accesses: Accesses, bounds: Indices, flow: Flow, timing: Timing, *, safe: bool
) -> Mask:
    """Complete the signals and waits in place. Return which functions have no scoreboard that may be shared."""
    counted = np.zeros(len(bounds) - 1, np.int64)
    code = (rows, _behaviours(timing)(), accesses.starts, accesses.registers, accesses.writes)
    loops.choose_signals(*code, bounds, counted, np.empty((len(rows), 2), np.int32), safe)
    if safe:
        _wait_at_joins(rows, accesses, bounds, flow)
    pending = np.zeros((len(flow.starts), loops.STATE), np.int64)
    is_stale = np.ones(len(flow.starts), np.bool_)
    loops.add_waits(*code, flow.starts, flow.successor_starts, flow.successors, pending, is_stale)
    is_starved: Mask = counted == _ALL
    return is_starved


def _wait_at_joins(rows: Rows, accesses: Accesses, bounds: Indices, flow: Flow) -> None:
    """Let no register be in flight where paths part or meet. Groups of asynchronous copies touch none, and go on."""
    signals = (1 << rows[:, WRITE_SIGNAL] | 1 << rows[:, READ_SIGNAL]) & _ALL
    masks = np.bitwise_or.reduceat(signals * (np.diff(accesses.starts) > 0), bounds[:-1])
    meeting = flow.starts[:-1][np.diff(flow.predecessor_starts) > 1]
    jumps = np.flatnonzero(_JUMPS()[rows[:, FORM]])
    joins = np.concatenate([meeting, jumps])
    rows[joins, WAITS] |= masks[np.searchsorted(bounds, joins, side="right") - 1]
