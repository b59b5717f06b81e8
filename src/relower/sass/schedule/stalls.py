"""Stall counts. Code is timed in order, and a jump waits for whatever the code at its target would meet too soon."""

import numpy as np

from relower.arch import Target
from relower.arch.isa import Isa
from relower.arch.timing import Timing
from relower.sass.access import Accesses
from relower.sass.columns import ORIGIN, STALL, Indices, Ints, Rows
from relower.sass.latencies import NO_PIPE, SIGNAL_TO_WAIT, distances, longest_distances, pipe_of, tables
from relower.sass.schedule.edge_loops import mark_edges, pace_across_edges
from relower.sass.schedule.flow import Flow
from relower.sass.schedule.reuse import keep_valid_reuse
from relower.sass.schedule.scoreboards import awaited
from relower.sass.schedule.stalls_loops import FOLLOWS, LONGEST_STALL, UNSEEN, measure_gaps, write_stalls
from relower.sass.splicing_loops import splice
from relower.sass.syntax import Unit
from relower.sass.text import template


def assign_stalls(
    rows: Rows, accesses: Accesses, target: Target, *, safe: bool, graph: Flow | None = None
) -> tuple[Rows, Indices]:
    """The code with its stalls and with NOPs for longer gaps, and the new place of each instruction and of the end.

    Without a graph, and in the safe mode, everything lands before every jump.
    """
    gaps = _gaps(rows, accesses, target.timing, None if safe else graph, safe)
    write_stalls(rows, tables(target.timing, safe=safe).issues(), gaps, safe)
    rows, places = _pad(rows, gaps, target.isa)
    keep_valid_reuse(rows, safe=safe)
    return rows, places


def _gaps(rows: Rows, accesses: Accesses, timing: Timing, graph: Flow | None, safe: bool) -> Ints:
    ports, issues = tables(timing, safe=safe).ports(), tables(timing, safe=safe).issues()
    gaps, aims, arrivals = (np.full(len(rows), each, np.int32) for each in (1, UNSEEN, FOLLOWS))
    if graph:
        mark_edges(rows, issues, graph, aims, arrivals)
    pipe, pace = pipe_of(timing, Unit.DOUBLE)
    slow_pipe = pipe if graph and pace > LONGEST_STALL else NO_PIPE
    code = (rows, awaited(rows), aims, arrivals, *accesses)
    rules = (ports, issues, *distances(timing, safe=safe), longest_distances(timing, safe=safe), SIGNAL_TO_WAIT)
    if measure_gaps(*code, *rules, slow_pipe, gaps) and graph and slow_pipe != NO_PIPE:
        pace_across_edges(rows, issues, graph, aims, pipe, pace, np.zeros(len(graph.is_entry), np.int32), gaps)
    return gaps


def _pad(rows: Rows, cycles: Ints, isa: Isa) -> tuple[Rows, Indices]:
    padded, places = np.flatnonzero(cycles > 0), np.arange(len(rows) + 1)
    if not len(padded):
        return rows, places
    nops = -(-cycles[padded] // LONGEST_STALL)
    after, so_far = np.repeat(padded, nops), np.cumsum(nops)
    places[padded[0] + 1 :] += np.repeat(so_far, np.diff(padded, append=len(rows)))
    padding = template("[------ -- -- 15] NOP", isa)[None].repeat(len(after), axis=0)
    padding[:, ORIGIN] = rows[after, ORIGIN]
    padding[so_far - 1, STALL] = (cycles[padded] - 1) % LONGEST_STALL + 1
    return splice(rows, after + 1, padding), places
