"""Registers that a rule may overwrite."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from relower.containers.cubin import Function
from relower.retarget.program import Program
from relower.sass.columns import FIRST_PREDICATE, PT, RZ, STACK_POINTER, D, Indices, Ints
from relower.sass.forms import Form, numbers
from relower.sass.schedule.flow import Flow
from relower.sass.schedule.liveness import Liveness
from relower.sass.syntax import Kind
from relower.sass.targets import MOST_REGISTERS, RESERVED_REGISTERS, largest_block

NONE_FREE = -1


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


class Scratch:
    """A register is handed out for one instruction's replacement only. Scoreboards wait for what it had in flight."""

    def __init__(self, program: Program, flow: Flow) -> None:
        self._program, self._flow = program, flow
        self.counts = np.array([function.registers for function in program.functions])  # as they grow
        self._first_new = self.counts - RESERVED_REGISTERS

    @cached_property
    def _liveness(self) -> Liveness:
        return Liveness(self._program.rows, self._program.accesses, self._flow)

    def registers(self, at: Indices, width: int, *, may_use_result: bool) -> Ints:
        """The instruction's own result, else a register that nothing names, else a dead one, else a new one."""
        program = self._program
        chosen = np.full(len(at), NONE_FREE, np.int32)
        if may_use_result:
            results = program.rows[at, D]
            is_usable = (_RESULT_WORDS()[program.forms[at]] >= width) & (results != RZ) & (results != STACK_POINTER)
            chosen = np.where(is_usable & ~self._reads(at, results, width), results, NONE_FREE)
        rest = np.flatnonzero(chosen == NONE_FREE)
        if len(rest):
            chosen[rest] = self._dead_or_new(at[rest], width)
        return chosen

    def predicates(self, at: Indices) -> Ints:
        """One that the instruction does not name either, so that it may be used on both sides of it."""
        is_free = ~self._liveness.before(at)[:, FIRST_PREDICATE : FIRST_PREDICATE + PT]
        owners, accesses = self._accesses_of(at)
        predicates = self._program.accesses.registers[accesses] - FIRST_PREDICATE
        is_predicate = (predicates >= 0) & (predicates < PT)
        is_free[owners[is_predicate], predicates[is_predicate]] = False
        return _last(is_free)

    def _accesses_of(self, at: Indices) -> tuple[Indices, Indices]:
        """For each access that the instructions make: which of them makes it, and its place in the list."""
        starts = self._program.accesses.starts
        counts = starts[at + 1] - starts[at]
        owners = np.repeat(np.arange(len(at)), counts)
        return owners, np.arange(len(owners)) + (starts[at] - (np.cumsum(counts) - counts))[owners]

    def _reads(self, at: Indices, firsts: Ints, width: int) -> NDArray[np.bool_]:
        listed = self._program.accesses
        owners, accesses = self._accesses_of(at)
        distances = listed.registers[accesses] - firsts[owners]
        is_hit = ~listed.writes[accesses] & (distances >= 0) & (distances < width)
        return np.bincount(owners[is_hit], minlength=len(at)) > 0

    def _dead_or_new(self, at: Indices, width: int) -> Ints:
        program, functions = self._program, self._program.function_of[at]
        is_dead = ~self._liveness.before(at)[:, : RZ + 1] & (np.arange(RZ + 1) < self._first_new[functions, None])
        is_dead[:, STACK_POINTER] = False
        is_unnamed = is_dead & ~program.named[functions, : RZ + 1]
        if width == 2:
            is_dead, is_unnamed = (each[:, ::2] & each[:, 1::2] for each in (is_dead, is_unnamed))
        chosen = np.where(is_unnamed.any(axis=1), is_unnamed.argmax(axis=1), _last(is_dead)).astype(np.int32)
        is_lacking = chosen == NONE_FREE
        chosen[~is_lacking] *= width
        for function in np.unique(functions[is_lacking]).tolist():
            chosen[is_lacking & (functions == function)] = self._new(function, width)
        return chosen

    def _new(self, function: int, width: int) -> int:
        highest_named = np.flatnonzero(self._program.named[function, : RZ + 1]).max(initial=STACK_POINTER)
        first = int(max(self._first_new[function], highest_named + 1))
        first += -first % width
        count = first + width + RESERVED_REGISTERS
        if count > most_registers(self._program.functions[function]):
            return NONE_FREE
        self.counts[function] = max(self.counts[function], count)
        return first


def _last(is_free: NDArray[np.bool_]) -> Ints:
    highest = is_free.shape[1] - 1 - is_free[:, ::-1].argmax(axis=1)
    return np.where(is_free.any(axis=1), highest, NONE_FREE).astype(np.int32)
