"""Keep the hottest constants in uniform registers, loaded once at a kernel's entry.

A uniform register belongs to the warp, and divergent paths interleave. So only registers that the source never names
are used, and each holds one value for the whole kernel.
"""

import numpy as np

from relower.retarget.bank0_loops import BANK_BYTES, WORD
from relower.retarget.calls import CALLS_OUT
from relower.retarget.loading import BANKS, Constants, has_late_uniform_load, load, load_plain
from relower.retarget.sites import Lowering, Sites
from relower.retarget.uniforms_loops import NOT_KEPT as NOT_KEPT
from relower.retarget.uniforms_loops import allocate
from relower.sass.columns import FIRST_PREDICATE, FIRST_UNIFORM, FIRST_UNIFORM_PREDICATE, PT, Indices, Ints, Mask

_USED_BY_PTXAS = range(4, 78)
_KEPT_BY_CALLEES = range(36, 40)  # ptxas was not seen to rely on any other
_LOOP_WEIGHT = 8.0
_DEEPEST_LOOP = 6
_MOVE_WEIGHT = 0.5  # a move can load its constant itself, so it takes two to pay for a load
_PAIR = 2 * WORD


def keep_in_uniform_registers(constants: Constants, is_move: Mask) -> Ints:
    """Insert the loads, and return the register that holds each constant, or NOT_KEPT."""
    sites, program = constants.sites, constants.sites.program
    depths = sites.lowering.analysis.loop_depths[sites.at]
    weights = _LOOP_WEIGHT ** np.minimum(depths, _DEEPEST_LOOP) * np.where(is_move, _MOVE_WEIGHT, 1)

    # Both words of an aligned pair are kept together, since one instruction loads them.
    offsets = constants.offsets % BANK_BYTES
    is_high = offsets % _PAIR != 0
    keys = (sites.functions * BANKS + constants.banks) * BANK_BYTES + offsets - offsets % _PAIR
    cells, first_uses, cell_of = np.unique(keys, return_index=True, return_inverse=True)
    has_low = np.bincount(cell_of, ~is_high) > 0
    widths = (1 + (has_low & (np.bincount(cell_of, is_high | (constants.widths == 2)) > 0))).astype(np.int32)
    functions, banks = cells // (BANKS * BANK_BYTES), (cells // BANK_BYTES % BANKS).astype(np.int32)
    starts = (cells % BANK_BYTES + WORD * ~has_low).astype(np.int32)
    entries = Constants(Sites(sites.lowering, program.bounds[functions]), banks, starts, widths)

    # A pair takes two registers to save half as many loads. Of equals the earliest wins: the rest may never run.
    totals = np.bincount(cell_of, weights)
    order = np.lexsort((first_uses, -totals / widths**2, functions))
    firsts = _load_at_entry(entries, order[totals[order] >= 1])[cell_of]
    registers: Ints = firsts + (is_high & has_low[cell_of] & (firsts != NOT_KEPT))
    return registers


def _load_at_entry(constants: Constants, order: Indices) -> Ints:
    """As many as fit, in this order. The constants themselves ascend."""
    sites, is_quad = constants.sites, np.zeros(len(constants.sites), np.bool_)
    if has_late_uniform_load(sites.target):  # only that takes four words
        is_pair, pairs = constants.is_one_load & (constants.widths == 2), constants.pairs
        is_quad[:-1] = is_pair[:-1] & is_pair[1:] & (pairs[:-1] % 2 == 0) & (pairs[1:] == pairs[:-1] + 1)
    registers, widths = np.full(len(sites), NOT_KEPT, np.int32), constants.widths.copy()
    allocate(_free_registers(sites.lowering), sites.functions, order, widths, is_quad, registers)
    if len(quads := np.flatnonzero(widths == 4)):
        banks, offsets = constants.banks[quads], constants.low.offsets[quads]
        load_plain(sites.where(quads), 4, banks, offsets, registers[quads], uniform=True, guard="@UPT ")
    is_left = (registers != NOT_KEPT) & (widths == constants.widths)
    load(constants.where(is_left), registers[is_left], uniform=True, guarded=False)
    return registers


def reserve_pairs(lowering: Lowering, functions: Indices) -> Ints:
    """A pair for each item, or NOT_KEPT. From then on they count as named by their functions, which must ascend."""
    registers, widths = (np.full(len(functions), each, np.int32) for each in (NOT_KEPT, 2))
    order, is_quad = np.arange(len(functions)), np.zeros(len(functions), np.bool_)
    allocate(_free_registers(lowering), np.ascontiguousarray(functions), order, widths, is_quad, registers)
    is_kept = registers != NOT_KEPT
    for word in range(2):
        lowering.named[functions[is_kept], FIRST_UNIFORM + registers[is_kept] + word] = True
    return registers


def reserve_temporaries(sites: Sites) -> Ints:
    """One register for all the sites of a function, or NOT_KEPT. It is filled before each use, always alike.

    Functions that call one another get one that none of them names, and that no caller expects to be kept.
    """
    named, is_linked = sites.lowering.named, sites.lowering.analysis.calls.is_linked
    numbers = np.arange(sites.target.limits.uniform_registers)
    is_free = ~named[:, FIRST_UNIFORM + numbers] & _within(numbers, _USED_BY_PTXAS)
    is_free[is_linked] = is_free[is_linked].all(axis=0) & (numbers < _KEPT_BY_CALLEES.start)
    registers = np.where(is_free.any(axis=1), is_free.argmax(axis=1), NOT_KEPT)[sites.functions].astype(np.int32)
    is_kept = registers != NOT_KEPT
    named[sites.functions[is_kept], FIRST_UNIFORM + registers[is_kept]] = True
    return registers


def unnamed_predicates(sites: Sites) -> Ints:
    """A uniform predicate for each site that no other code can be using, or NOT_KEPT."""
    program, functions = sites.program, sites.functions
    is_private = program.is_kernel & ~program.any_in_function(program.having(CALLS_OUT))
    is_free = ~program.named[functions, FIRST_UNIFORM_PREDICATE:][:, :PT] & is_private[functions, None]
    return np.where(is_free.any(axis=1), is_free.argmax(axis=1), NOT_KEPT).astype(np.int32)


def _free_registers(lowering: Lowering) -> Mask:
    """By function and register. A linked function cannot know which registers its callers use."""
    program, numbers = lowering.program, np.arange(FIRST_PREDICATE - FIRST_UNIFORM)
    is_usable = _within(numbers, _USED_BY_PTXAS) & (numbers < lowering.target.limits.uniform_registers)
    is_free: Mask = ~lowering.named[:, FIRST_UNIFORM:FIRST_PREDICATE] & is_usable & program.is_kernel[:, None]
    is_free[program.any_in_function(program.having(CALLS_OUT))] &= _within(numbers, _KEPT_BY_CALLEES)
    return is_free


def _within(numbers: Indices, span: range) -> Mask:
    return (numbers >= span.start) & (numbers < span.stop)
