"""Registers that a rule may overwrite."""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from relower.containers.cubin import Function
from relower.retarget.analysis import Analysis
from relower.retarget.holding_loops import WINDOW
from relower.sass.columns import FIRST_PREDICATE, PT, REGISTERS, RZ, STACK_POINTER, D, Indices, Ints, Mask
from relower.sass.forms import Form, numbers
from relower.sass.occupancy import MOST_REGISTERS, RESERVED_REGISTERS, largest_block, warps_that_fit
from relower.sass.syntax import Kind

NONE_FREE = -1
_GENERAL = np.arange(RZ + 1)


class _Taken(NamedTuple):
    at: Indices
    firsts: Ints
    width: int


def _result_words(form: Form) -> int:
    return form.count(form.operands[D]) if form.kind(D) is Kind.REGISTER else 0


_RESULT_WORDS = numbers(_result_words)


def most_registers(function: Function) -> int:
    """The highest count at which every launch that worked still works. A linked function shares its callers' count."""
    if not function.is_kernel:
        return function.registers
    needed = min(largest_block(function.registers), function.max_threads or largest_block(1))
    count = function.registers
    while count < MOST_REGISTERS and largest_block(count + 1) >= needed:
        count += 1
    return count


@cache
def _costless_counts(resident_warps: int) -> Indices:
    """By count of registers: the highest that leaves as many warps resident, and so as large a block."""
    warps = np.minimum(resident_warps, [warps_that_fit(count) for count in range(MOST_REGISTERS + 1)])
    return np.searchsorted(-warps, -warps, "right") - 1


class Scratch:
    """Hands out registers for the span of one instruction's replacement, and none twice for the same instruction.

    Sites are in ascending order, and results are the first of `width` aligned registers, or NONE_FREE. Whatever a
    register still has in flight is waited for by the scoreboard pass. None that holds a constant is handed out.
    """

    def __init__(self, analysis: Analysis, resident_warps: int) -> None:
        self._analysis, self._program = analysis, analysis.program
        self._taken: list[_Taken] = []
        self.counts = np.array([function.registers for function in self._program.functions])  # as they grow
        self._first_new = self.counts - RESERVED_REGISTERS
        costless = _costless_counts(resident_warps).take(self.counts, mode="clip")
        self._costless_ends = np.where(self._program.is_kernel, costless, self.counts) - RESERVED_REGISTERS
        # Constants are held for longer, in a window on each function's highest registers that starts at a whole byte.
        self.windows: Indices = np.maximum(self._costless_ends - WINDOW + 7, 0) & -8
        self.held = np.zeros(len(self._program.rows), np.int64)  # by instruction: a set in its window

    @property
    def served(self) -> Indices:
        """The instructions that have been given anything."""
        return np.concatenate([np.empty(0, np.int64), *(each.at for each in self._taken)])

    def spare(self, at: Indices) -> tuple[Indices, Indices]:
        """Sets in each window: what may be overwritten at no cost in occupancy, and which of that is new."""
        functions = self._program.function_of[at]
        allocated, new = (each[functions] for each in self._window_sets)
        live = _in_windows(self._analysis.liveness.sets_before(at), self.windows[functions])
        return allocated & ~live | new, new

    def count_in(self, functions: Indices, ends: Ints) -> None:
        """Raise the counts to cover the registers below `ends`."""
        np.maximum.at(self.counts, functions, ends.astype(np.int64) + RESERVED_REGISTERS)

    @cached_property
    def _window_sets(self) -> tuple[Indices, Indices]:
        def below(ends: Indices | int) -> Indices:
            return (1 << np.clip(ends - self.windows, 0, WINDOW)) - 1

        usable = below(self._costless_ends) & ~(below(STACK_POINTER + 1) ^ below(STACK_POINTER))
        allocated = below(self._first_new) & usable
        named = _in_windows(np.packbits(self._program.named, axis=1, bitorder="little"), self.windows)
        return allocated, usable & ~allocated & ~named

    def registers(self, at: Indices, width: int, *, may_use_result: bool) -> Ints:
        """The instruction's own result, else a register that nothing names, else a dead one, else a new one."""
        program, chosen = self._program, np.full(len(at), NONE_FREE, np.int32)
        is_busy = self._in_use(at, with_results=not may_use_result)
        if may_use_result:
            results = program.rows[at, D]
            is_usable = (_RESULT_WORDS()[program.forms[at]] >= width) & (results != RZ)
            for word in range(width):
                is_usable &= ~is_busy[np.arange(len(at)), results * is_usable + word]
            chosen[is_usable] = results[is_usable]
        rest = np.flatnonzero(chosen == NONE_FREE)
        if len(rest):
            chosen[rest] = self._dead_or_new(at[rest], width, is_busy[rest, : RZ + 1])
        return self._take(at, chosen, width)

    def victims(self, at: Indices, width: int) -> Ints:
        """Live registers that the instruction does not name, for a caller that saves and restores them."""
        is_free = ~self._in_use(at, with_results=True)[:, : RZ + 1] & self._are_allocated(at)
        return self._take(at, _last(is_free, width), width)

    def predicates(self, at: Indices, *, may_be_live: bool = False) -> Ints:
        is_free = (~self._analysis.liveness.before(at) | may_be_live) & ~self._in_use(at, with_results=True)
        chosen = _last(is_free[:, FIRST_PREDICATE : FIRST_PREDICATE + PT], 1)
        self._take(at, np.where(chosen == NONE_FREE, NONE_FREE, chosen + FIRST_PREDICATE), 1)
        return chosen

    def _take(self, at: Indices, firsts: Ints, width: int) -> Ints:
        self._taken.append(_Taken(at[firsts != NONE_FREE], firsts[firsts != NONE_FREE], width))
        return firsts

    def _in_use(self, at: Indices, *, with_results: bool) -> Mask:
        """By site and register: whether the instruction or its replacement so far needs it."""
        listed = self._program.accesses
        counts = listed.starts[at + 1] - listed.starts[at]
        owners = np.repeat(np.arange(len(at)), counts)
        accesses = np.arange(len(owners)) + (listed.starts[at] - (np.cumsum(counts) - counts))[owners]
        is_counted = ~listed.writes[accesses] | with_results
        in_use = np.zeros((len(at), REGISTERS), np.bool_)
        in_use[owners[is_counted], listed.registers[accesses[is_counted]]] = in_use[:, STACK_POINTER] = True
        holding, bits = np.nonzero(np.unpackbits(self.held[at, None].view(np.uint8), axis=1, bitorder="little"))
        in_use[holding, self.windows[self._program.function_of[at[holding]]] + bits] = True
        for taken in self._taken:
            _, here, there = np.intersect1d(at, taken.at, assume_unique=True, return_indices=True)
            in_use[here[:, None], taken.firsts[there, None] + np.arange(taken.width)] = True
        return in_use

    def _are_allocated(self, at: Indices) -> Mask:
        are_allocated: Mask = self._first_new[self._program.function_of[at], None] > _GENERAL
        return are_allocated

    def _dead_or_new(self, at: Indices, width: int, is_busy: Mask) -> Ints:
        functions = self._program.function_of[at]
        is_dead = ~self._analysis.liveness.before(at)[:, : RZ + 1] & self._are_allocated(at) & ~is_busy
        chosen = _first(is_dead & ~self._program.named[functions, : RZ + 1], width)
        chosen = np.where(chosen == NONE_FREE, _last(is_dead, width), chosen)
        for function in np.unique(functions[chosen == NONE_FREE]).tolist():
            lacking = np.flatnonzero((chosen == NONE_FREE) & (functions == function))
            chosen[lacking] = self._new(function, width, is_busy[lacking])
        return chosen

    def _new(self, function: int, width: int, is_busy: Mask) -> Ints:
        end = most_registers(self._program.functions[function]) - RESERVED_REGISTERS
        is_new = (self._first_new[function] <= _GENERAL) & (end > _GENERAL) & ~self._program.named[function, : RZ + 1]
        chosen = _first(is_new & ~is_busy, width)
        if chosen.max() != NONE_FREE:
            self.counts[function] = max(self.counts[function], chosen.max() + width + RESERVED_REGISTERS)
        return chosen


def _in_windows(sets: NDArray[np.integer], windows: Indices) -> Indices:
    """The word of each row that starts at this bit, a multiple of 8."""
    words_at_each_byte = np.ndarray((len(sets), RZ // 8 + 1), "<i8", sets, strides=(sets.strides[0], 1))
    return words_at_each_byte[np.arange(len(sets)), windows // 8]


def _aligned(is_free: Mask, width: int) -> Mask:
    for _ in range(width.bit_length() - 1):
        is_free = is_free[:, ::2] & is_free[:, 1::2]
    return is_free


def _first(is_free: Mask, width: int) -> Ints:
    groups = _aligned(is_free, width)
    return np.where(groups.any(axis=1), groups.argmax(axis=1) * width, NONE_FREE).astype(np.int32)


def _last(is_free: Mask, width: int) -> Ints:
    groups = _aligned(is_free, width)
    highest = groups.shape[1] - 1 - groups[:, ::-1].argmax(axis=1)
    return np.where(groups.any(axis=1), highest * width, NONE_FREE).astype(np.int32)
