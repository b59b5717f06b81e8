"""Keep the hottest constants in uniform registers, loaded once at a kernel's entry.

A uniform register belongs to the warp, and divergent paths interleave. So only registers that the source never names
are used, and each holds one value for the whole kernel.
"""

import numpy as np
from numpy.typing import NDArray

from relower.retarget.bank0_loops import BANK_BYTES, WORD
from relower.retarget.calls import CALLS_OUT
from relower.retarget.loading import Constants, load
from relower.retarget.sites import Lowering, Sites
from relower.sass.columns import FIRST_UNIFORM, FIRST_UNIFORM_PREDICATE, PT, Indices, Ints, Mask

NOT_KEPT = -1
_USED_BY_PTXAS = range(4, 78)
_KEPT_BY_CALLEES = range(36, 40)  # ptxas was not seen to rely on any other
_LOOP_WEIGHT = 8.0
_DEEPEST_LOOP = 6
_MOVE_WEIGHT = 0.5  # a move can load its constant itself, so it takes two to pay for a load
_PAIR = 2 * WORD
_BANKS = 32


def keep_in_uniform_registers(constants: Constants, is_move: Mask) -> Ints:
    """Insert the loads, and return the register that holds each constant, or NOT_KEPT."""
    sites, program = constants.sites, constants.sites.program
    depths = sites.lowering.analysis.loop_depths[sites.at]
    weights = _LOOP_WEIGHT ** np.minimum(depths, _DEEPEST_LOOP) * np.where(is_move, _MOVE_WEIGHT, 1)

    # Both words of an aligned pair are kept together, since one instruction loads them.
    offsets = constants.offsets % BANK_BYTES
    is_high = offsets % _PAIR != 0
    cells, cell_of = np.unique(
        (sites.functions * _BANKS + constants.banks) * BANK_BYTES + offsets - offsets % _PAIR, return_inverse=True
    )
    has_low = np.bincount(cell_of, ~is_high) > 0
    widths = 1 + (has_low & (np.bincount(cell_of, is_high | (constants.widths == 2)) > 0))
    functions = cells // (_BANKS * BANK_BYTES)
    registers = _allocate(sites.lowering, functions, np.bincount(cell_of, weights), widths)

    is_kept = registers != NOT_KEPT
    entries = Sites(sites.lowering, program.bounds[functions])
    starts = (cells % BANK_BYTES + WORD * ~has_low).astype(np.int32)
    kept = Constants(entries, (cells // BANK_BYTES % _BANKS).astype(np.int32), starts, widths.astype(np.int32))
    load(kept.where(is_kept), registers[is_kept], uniform=True, guarded=False)
    return np.where(is_kept[cell_of], registers[cell_of] + (is_high & has_low[cell_of]), NOT_KEPT).astype(np.int32)


def reserve_pairs(lowering: Lowering, functions: Indices) -> Ints:
    """A pair for each item, or NOT_KEPT. From then on they count as named by their functions."""
    registers = _allocate(lowering, functions, np.ones(len(functions)), np.full(len(functions), 2))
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


def _allocate(lowering: Lowering, functions: Indices, weights: NDArray[np.number], widths: Indices) -> Ints:
    free = _free_registers(lowering)
    worthwhile = np.flatnonzero(weights >= 1)
    order = worthwhile[np.argsort(-weights[worthwhile], kind="stable")]
    evens = int("01" * lowering.target.limits.uniform_registers, 2)
    chosen = []
    for function, width in zip(functions[order].tolist(), widths[order].tolist(), strict=True):
        pairs = free[function] & free[function] >> 1 & evens
        # A single word takes the odd one out of a pair, if there is one.
        candidates = pairs if width == 2 else free[function] & ~(pairs * 3) or free[function]
        lowest = candidates & -candidates
        free[function] &= ~(lowest * (2 * width - 1))
        chosen.append(lowest.bit_length() - 1)
    registers = np.full(len(functions), NOT_KEPT, np.int32)
    registers[order] = chosen
    return registers


def _free_registers(lowering: Lowering) -> list[int]:
    """A bit set for each function. A linked function cannot know which registers its callers use."""
    program = lowering.program
    numbers = np.arange(lowering.target.limits.uniform_registers)
    is_free = (
        ~lowering.named[:, FIRST_UNIFORM + numbers] & _within(numbers, _USED_BY_PTXAS) & program.is_kernel[:, None]
    )
    is_free[program.any_in_function(program.having(CALLS_OUT))] &= _within(numbers, _KEPT_BY_CALLEES)
    return [int.from_bytes(row, "little") for row in np.packbits(is_free, axis=1, bitorder="little")]


def _within(numbers: Indices, span: range) -> Mask:
    return (numbers >= span.start) & (numbers < span.stop)
