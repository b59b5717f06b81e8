"""The flow graph of several functions laid end to end."""

from typing import NamedTuple

import numpy as np

from relower.sass.columns import GUARD, GUARD_NEGATED, PT, Indices, Ints, Mask, Rows
from relower.sass.forms import flags
from relower.sass.schedule import flow_loops as loops
from relower.sass.selection_loops import select
from relower.sass.syntax import Trait

TRANSFERS = flags(lambda form: form.has(Trait.JUMPS | Trait.CALLS | Trait.RETURNS | Trait.ENDS))
EXITS = flags(lambda form: form.has(Trait.ENDS))
# A call is given an edge to the next instruction as well: one path too many is safe for every analysis.
_CONTINUES = flags(lambda form: form.has(Trait.MAY_FALL_THROUGH | Trait.CALLS) or form["!p"])


class Edges(NamedTuple):
    """Jumps, from instruction to instruction."""

    sources: Indices
    targets: Indices

    def plus(self, sources: Indices, targets: Indices) -> "Edges":
        return Edges(np.concatenate([self.sources, sources]), np.concatenate([self.targets, targets]))


class Flow(NamedTuple):
    """Block `b` is the instructions from `starts[b]` up to `starts[b + 1]`. Its neighbours are listed alike."""

    starts: Indices
    successor_starts: Indices
    successors: Indices
    predecessor_starts: Indices
    predecessors: Indices
    is_entry: Mask  # of a function


def is_unguarded(rows: Rows, at: Indices) -> Mask:
    unguarded: Mask = (rows[at, GUARD] == PT) & (rows[at, GUARD_NEGATED] == 0)
    return unguarded


def build(rows: Rows, bounds: Indices, jumps: Edges, transfers: Indices | None = None) -> Flow:
    """`bounds` holds each function's first instruction, and then the end."""
    transfers = select(rows, TRANSFERS()) if transfers is None else transfers
    marks = np.zeros(len(rows) + 1, np.uint8)
    starts, is_entry = np.empty(len(marks), np.int64), np.empty(len(marks), np.bool_)
    edges = np.empty((2, len(transfers) + len(jumps.sources) + 2 * len(jumps.targets) + len(bounds)), np.int64)
    ends = (np.ascontiguousarray(jumps.sources), np.ascontiguousarray(jumps.targets))
    loops.mark_starts(rows, _CONTINUES(), bounds, transfers, ends[1], marks)
    blocks, count = loops.list_edges(marks, *ends, np.empty(len(marks), np.int32), starts, is_entry, *edges)
    sources, targets = edges[:, :count]
    neighbours = *_grouped(sources, targets, blocks), *_grouped(targets, sources, blocks)
    return Flow(starts[: blocks + 1], *neighbours, is_entry[:blocks])


def loop_depths(rows: Rows, jumps: Edges, exits: Indices) -> Ints:
    """How many backward jumps span each instruction: an estimate that is good enough to tell hot code from cold."""
    # Cold code lies past the exit, and its jump back is no loop.
    exits = exits[is_unguarded(rows, exits)]
    is_backward = jumps.targets <= jumps.sources
    is_backward &= np.searchsorted(exits, jumps.targets) == np.searchsorted(exits, jumps.sources)
    heads, order = np.unique(jumps.targets[is_backward][::-1], return_index=True)
    steps = np.zeros(len(rows) + 1, np.int32)
    steps[heads] = 1
    np.subtract.at(steps, jumps.sources[is_backward][::-1][order] + 1, 1)
    return np.cumsum(steps[:-1], dtype=np.int32)


def _grouped(keys: Indices, values: Indices, count: int) -> tuple[Indices, Indices]:
    starts, grouped = np.zeros(count + 2, np.int64), np.empty_like(values)
    loops.group(keys, values, starts, grouped)
    return starts[:-1], grouped
