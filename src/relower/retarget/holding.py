"""Hold constants in general registers that the source has no use for meanwhile.

One load brings both words of an aligned pair, ahead of time or before a loop, and serves the later uses too. A general
register belongs to the thread, so divergence does no harm. None is held across a call.
"""

from typing import cast

import numpy as np

from relower.compiled import Table, record_type
from relower.retarget import holding_loops as loops
from relower.retarget.bank0_loops import WORD
from relower.retarget.holding_loops import BOTH_WORDS, HIGH_WORD, LOW_WORD, NOT_HELD, Loop, Use
from relower.retarget.loading import Constants, load_plain
from relower.retarget.sites import Lowering, Sites
from relower.sass.columns import Indices, Ints, Mask
from relower.sass.forms import flags
from relower.sass.schedule.flow import Flow
from relower.sass.syntax import Trait

_CALLS = flags(lambda form: form.has(Trait.CALLS))
_USE, _LOOP = record_type(Use, np.int64), record_type(Loop, np.int64)


def hold_in_registers(constants: Constants, is_move: Mask) -> Ints:
    """Insert the loads, and return the register that holds each constant, or NOT_HELD. Each must be one load."""
    lowering, at = constants.sites.lowering, constants.sites.at
    program, scratch = lowering.program, lowering.scratch
    busy = np.zeros(len(program.rows), np.int64)
    busy[program.having(_CALLS)] = busy[scratch.served] = -1
    plan, windows = np.full((len(at), 3), NOT_HELD), scratch.windows[program.function_of]
    listed = program.accesses
    uses, around = _uses(constants, is_move), _loops_around(lowering, at)
    loops.plan_loads(uses, around, listed.starts, listed.registers, windows, busy, scratch.held, plan)

    is_held = plan[:, loops.REGISTER] != NOT_HELD
    registers = np.where(is_held, plan[:, loops.REGISTER] + windows[at], NOT_HELD).astype(np.int32)
    offsets = constants.low.offsets
    for width in (2, 1):
        words = plan[:, loops.LOADED_WORDS]
        firsts = np.flatnonzero(words == BOTH_WORDS if width == 2 else (words == LOW_WORD) | (words == HIGH_WORD))
        into, places = registers[firsts] & -width, Sites(lowering, plan[firsts, loops.LOADED_AT])
        load_plain(places, width, constants.banks[firsts], offsets[firsts] & -width * WORD, into, guard="@PT ")
        scratch.count_in(places.functions, into + width)
    return registers


def _uses(constants: Constants, is_move: Mask) -> Table[Use]:
    sites, graph = constants.sites, constants.sites.lowering.analysis.graph
    table = np.zeros(len(sites) + 1, _USE)
    table["at"][-1], uses = len(sites.program.rows), table[:-1]
    uses["at"], uses["is_move"] = sites.at, is_move
    uses["words"] = np.where(constants.widths == 2, BOTH_WORDS, LOW_WORD + (constants.low.offsets // WORD & 1))

    pairs = constants.pairs
    order = np.argsort(pairs, kind="stable")
    is_same = pairs[order[1:]] == pairs[order[:-1]]
    uses["following"] = len(sites)
    uses["following"][order[:-1][is_same]] = order[1:][is_same]

    uses["dead"], uses["new"] = sites.lowering.scratch.spare(sites.at)
    uses["block_start"] = graph.starts[np.searchsorted(graph.starts, sites.at, "right") - 1]
    runs = _run_starts(graph)
    following_runs = np.searchsorted(runs, sites.at, "right")
    uses["run_start"], uses["run_end"] = runs[following_runs - 1], runs[following_runs]
    return cast(Table[Use], table)


def _run_starts(graph: Flow) -> Indices:
    """Those of the blocks that are not reached only from the block before them, and the end."""
    is_start = np.ones(len(graph.starts), np.bool_)
    single = np.flatnonzero((np.diff(graph.predecessor_starts) == 1) & ~graph.is_entry)
    is_start[single] = graph.predecessors[graph.predecessor_starts[single]] != single - 1
    return graph.starts[is_start]


def _loops_around(lowering: Lowering, at: Indices) -> Table[Loop]:
    """Those that hold any of these instructions and are entered only from the block before, inner ones first."""
    graph = lowering.analysis.graph
    blocks = np.repeat(np.arange(len(graph.is_entry)), np.diff(graph.predecessor_starts))
    is_backward = graph.predecessors >= blocks
    heads, tails = blocks[is_backward], graph.predecessors[is_backward]
    firsts, ends = graph.starts[heads], graph.starts[tails + 1]
    first_uses = np.searchsorted(at, firsts)
    is_wanted = (first_uses < np.searchsorted(at, ends)) & ~graph.is_entry[heads]
    wanted = np.flatnonzero(is_wanted & (lowering.analysis.loop_depths[firsts] > 0))
    if len(wanted):
        edges = graph.predecessor_starts[np.stack([heads[wanted], tails[wanted] + 1], axis=1).ravel()]
        sources = np.append(graph.predecessors, 0)
        lowest, highest = (each.reduceat(sources, edges)[::2] for each in (np.minimum, np.maximum))
        wanted = wanted[(lowest >= heads[wanted] - 1) & (highest <= tails[wanted])]
    table = np.empty(len(wanted), _LOOP)
    if len(wanted):
        table["entry"], table["end"], table["first_use"] = firsts[wanted] - 1, ends[wanted], first_uses[wanted]
        table["dead"], _ = lowering.scratch.spare(firsts[wanted] - 1)
    return cast(Table[Loop], table[np.argsort(ends[wanted] - firsts[wanted], kind="stable")])
