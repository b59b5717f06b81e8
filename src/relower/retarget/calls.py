"""The calls between separately compiled functions. A batch holds all that take part in them."""

from dataclasses import dataclass

import numpy as np

from relower.containers.cubin import Patch
from relower.retarget.program import Program
from relower.sass.columns import INSTRUCTION_BYTES, Mask
from relower.sass.forms import flags
from relower.sass.schedule.flow import Edges
from relower.sass.syntax import Trait

CALLS_OUT = flags(lambda form: form.has(Trait.CALLS) and form.has(Trait.ABSOLUTE))
BY_POINTER = flags(lambda form: form.has(Trait.INDIRECT))
_RETURNS_OUT = flags(lambda form: form.has(Trait.RETURNS) and form.has(Trait.ABSOLUTE))


@dataclass(frozen=True)
class CallGraph:
    entries: Edges  # from a call to the first instruction of each function that it may reach
    returns: Edges  # from a return to the instruction after each such call
    is_called: Mask  # by function
    is_linked: Mask  # it is a device function, or may call one
    program: Program

    def kernels_over(self, functions: int | Mask) -> list[int]:
        """Those from which a chain of calls may lead to one of these."""
        callers, callees = (self.program.function_of[each] for each in self.entries)
        is_over = np.zeros(len(self.is_called), np.bool_)
        is_over[functions] = True
        while len(new := callers[is_over[callees] & ~is_over[callers]]):
            is_over[new] = True
        kernels: list[int] = np.flatnonzero(is_over & self.program.is_kernel).tolist()
        return kernels


def find_calls(program: Program) -> CallGraph:
    """A call through a register may reach any device function. One by another name goes to the driver's own code."""
    callees = {each.name: number for number, each in enumerate(program.functions) if not each.is_kernel}
    pairs = []
    if callees:
        pairs = [
            (first + each.offset // INSTRUCTION_BYTES, callees[each.symbol])
            for function, first in zip(program.functions, program.bounds.tolist(), strict=False)
            for each in function.relocations
            if each.patch is Patch.CALL_TARGET and each.symbol in callees
        ]
        calls = program.having(CALLS_OUT)
        pairs += [
            (at, callee) for at in calls[BY_POINTER()[program.forms[calls]]].tolist() for callee in callees.values()
        ]
    calls, reached = np.array([each for each in pairs if each[0] + 1 < len(program.rows)], np.int64).reshape(-1, 2).T

    exits = program.having(_RETURNS_OUT)
    firsts, ends = (np.searchsorted(program.function_of[exits], reached, side) for side in ("left", "right"))
    counts = ends - firsts
    chosen = np.arange(counts.sum()) + np.repeat(firsts - (np.cumsum(counts) - counts), counts)
    returns = Edges(exits[chosen], np.repeat(calls + 1, counts))
    is_called = np.bincount(reached, minlength=len(program.functions)) > 0
    is_linked = ~program.is_kernel | program.any_in_function(calls)
    return CallGraph(Edges(calls, program.bounds[reached]), returns, is_called, is_linked, program)
