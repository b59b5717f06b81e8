"""Which registers hold a value that may still be read."""

import numpy as np

from relower.sass.access import Accesses
from relower.sass.columns import REGISTERS, Indices, Rows
from relower.sass.forms import flags
from relower.sass.schedule.flow import Flow
from relower.sass.schedule.liveness_loops import SET_WORDS, live_before, solve
from relower.sass.syntax import Trait

# Code that cannot be seen may read anything.
_READS_ALL = flags(lambda form: form.has(Trait.ABSOLUTE))


class Liveness:
    """Per thread, so it says nothing about uniform registers: another path of the warp may be using them.

    A function is solved when it is first asked about.
    """

    def __init__(self, rows: Rows, accesses: Accesses, flow: Flow) -> None:
        self._code = (rows, _READS_ALL(), accesses.starts, accesses.registers, accesses.writes)
        self._flow, self._starts = flow, flow.starts
        self._leaving = np.zeros((len(flow.starts) - 1, SET_WORDS), np.int64)
        self._function_of: Indices = np.cumsum(flow.is_entry, dtype=np.int64)  # by block
        self._is_solved = np.zeros(len(flow.starts), np.bool_)

    def before(self, at: Indices) -> np.typing.NDArray[np.bool_]:
        """A row of flags by register for each of the instructions, which are in ascending order."""
        sets = self.sets_before(at)
        return np.unpackbits(sets.view(np.uint8), axis=1, count=REGISTERS, bitorder="little").view(np.bool_)

    def sets_before(self, at: Indices) -> Indices:
        """The same with a bit for each register."""
        sets = np.empty((len(at), SET_WORDS), "<i8")
        blocks = np.searchsorted(self._starts, at, side="right") - 1
        self._solve(self._function_of[blocks])
        live_before(*self._code, self._starts, self._leaving, at, blocks, sets)
        return sets

    def _solve(self, functions: Indices) -> None:
        is_new = np.zeros_like(self._is_solved)
        is_new[functions] = ~self._is_solved[functions]
        if is_new.any():
            flow, is_stale = self._flow, is_new[self._function_of]
            solve(*self._code, flow.starts, flow.predecessor_starts, flow.predecessors, self._leaving, is_stale)
            self._is_solved |= is_new
