"""The flow graph as the stalls need it, so that a branch waits only for what the code at its target uses."""

import numpy as np

from relower.sass.columns import FORM, Indices, Ints, Mask, Rows
from relower.sass.forms import flags
from relower.sass.schedule.flow import Flow
from relower.sass.schedule.stalls_loops import FALLEN_INTO, FOLLOWS, LONGEST_STALL_WHILE_ISSUING, UNRELATED, UNSEEN
from relower.sass.syntax import Trait

# BRA.U.ANY closes a loop that a rule has made, which the flow graph does not show.
_IS_BRANCH = flags(lambda form: form.has(Trait.JUMPS) and not form.has(Trait.INDIRECT) and not form["any"])
_BLOCKS_AHEAD = 6


def aims_and_arrivals(rows: Rows, graph: Flow | None) -> tuple[Ints, Ints]:
    """By instruction: where it branches to, and what it is to the one before it. Without a graph nothing is known."""
    aims, arrivals = np.full(len(rows), UNSEEN, np.int32), np.full(len(rows), FOLLOWS, np.int32)
    if graph is None:
        return aims, arrivals
    lasts, counts = graph.starts[1:] - 1, np.diff(graph.successor_starts)
    branching = np.flatnonzero(_IS_BRANCH()[rows[lasts, FORM]] & (counts > 0))
    aims[lasts[branching]] = graph.starts[graph.successors[graph.successor_starts[branching + 1] - 1]]  # listed last

    blocks = np.repeat(np.arange(len(counts)), counts)
    fallen_into = graph.successors[graph.successors == blocks + 1]
    arrivals[graph.starts[:-1]] = UNRELATED
    arrivals[graph.starts[fallen_into]] = FALLEN_INTO
    return aims, arrivals


def pace_across_edges(graph: Flow, paced: Indices, pace: int, transfers: Mask, aims: Ints, gaps: Ints) -> None:
    """Raise the gaps so that `pace` cycles follow each of these instructions before the next of them, on every path.

    Those within a block are far enough apart already. Any other path pays before it leaves the block.
    """
    firsts, lasts = graph.starts[:-1], graph.starts[1:] - 1
    cycles = np.where(transfers, np.minimum(gaps, LONGEST_STALL_WHILE_ISSUING), gaps)  # a jump passes by any NOPs
    times = np.concatenate([[0], np.cumsum(cycles)])
    is_stop = np.append(transfers & (aims == UNSEEN), True)  # one of them may come right after such a transfer
    is_stop[paced] = True
    stops = np.flatnonzero(is_stop)
    due = times[stops + np.append(transfers[stops[:-1]], False)]

    # How soon one may come after a block's end. Each round looks a block further, and is right without the next.
    nearest = np.searchsorted(stops, firsts)
    is_open = stops[nearest] > lasts
    own = np.where(is_open, times[lasts + 1], due[nearest]) - times[firsts]
    goes_on = np.flatnonzero(np.diff(graph.successor_starts))
    after = np.full(len(firsts), pace)
    after[goes_on] = 0
    for _ in range(_BLOCKS_AHEAD if len(goes_on) else 0):
        leads = own + after * is_open
        after[goes_on] = np.minimum.reduceat(leads[graph.successors], graph.successor_starts[goes_on])

    following, blocks = np.searchsorted(stops, paced) + 1, np.searchsorted(firsts, paced, "right") - 1
    ends = np.minimum(stops[following], lasts[blocks])
    soonest = np.where(stops[following] > ends, times[ends + 1] + after[blocks], due[following])
    lacking = pace - (soonest - times[paced])
    gaps[(ends - transfers[ends])[lacking > 0]] += lacking[lacking > 0]
