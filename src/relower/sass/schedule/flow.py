"""The flow graph of several functions laid end to end."""

from typing import NamedTuple

import numpy as np

from relower.sass.columns import FORM, GUARD, GUARD_NEGATED, PP, PT, Indices, Ints, Mask, Rows
from relower.sass.forms import flags
from relower.sass.selection_loops import select
from relower.sass.syntax import Trait

TRANSFERS = flags(lambda form: form.has(Trait.JUMPS | Trait.CALLS | Trait.RETURNS | Trait.ENDS))
_EXITS = flags(lambda form: form.has(Trait.ENDS))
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


def build(rows: Rows, bounds: Indices, jumps: Edges) -> Flow:
    """`bounds` holds each function's first instruction, and then the end."""
    transfers = select(rows, TRANSFERS())
    is_start = np.zeros(len(rows) + 1, np.bool_)
    is_start[bounds] = is_start[transfers + 1] = is_start[jumps.targets] = True
    starts = np.flatnonzero(is_start)
    block_of = np.empty(len(is_start), np.int64)  # filled in only where it is asked
    block_of[starts], block_of[jumps.sources] = np.arange(len(starts)), starts.searchsorted(jumps.sources, "right") - 1

    is_certain = is_unguarded(rows, transfers) & (rows[transfers, PP] == PT) & ~_CONTINUES()[rows[transfers, FORM]]
    is_entry = np.zeros(len(starts), np.bool_)
    is_entry[block_of[bounds]] = True
    is_fallen_into = ~is_entry
    is_fallen_into[block_of[transfers[is_certain] + 1]] = False
    fallen_into = np.flatnonzero(is_fallen_into)

    sources = np.concatenate([fallen_into - 1, block_of[jumps.sources]])
    targets = np.concatenate([fallen_into, block_of[jumps.targets]])
    blocks = len(starts) - 1
    return Flow(starts, *_grouped(sources, targets, blocks), *_grouped(targets, sources, blocks), is_entry[:-1])


def loop_depths(rows: Rows, jumps: Edges) -> Ints:
    """How many backward jumps span each instruction: an estimate that is good enough to tell hot code from cold."""
    # Cold code lies past the exit, and its jump back is no loop.
    exits = select(rows, _EXITS())
    exits = exits[is_unguarded(rows, exits)]
    is_backward = jumps.targets <= jumps.sources
    is_backward &= np.searchsorted(exits, jumps.targets) == np.searchsorted(exits, jumps.sources)
    heads, order = np.unique(jumps.targets[is_backward][::-1], return_index=True)
    steps = np.zeros(len(rows) + 1, np.int32)
    steps[heads] = 1
    np.subtract.at(steps, jumps.sources[is_backward][::-1][order] + 1, 1)
    return np.cumsum(steps[:-1], dtype=np.int32)


def _grouped(keys: Indices, values: Indices, count: int) -> tuple[Indices, Indices]:
    order = np.argsort(keys, kind="stable")
    return np.searchsorted(keys[order], np.arange(count + 1)), values[order]
