"""Room on the stack for spills. It is added above a kernel's frame, so that the frame's own offsets stay."""

from functools import cached_property

import numpy as np

from relower.retarget.program import Program
from relower.sass.columns import BANK, OFFSET, RZ, STACK_POINTER, A, B, C, Indices, Ints, Mask
from relower.sass.forms import flags
from relower.sass.schedule.flow import Flow, is_unguarded
from relower.sass.schedule.origins import loads_constant
from relower.sass.syntax import Kind

NO_ROOM = -1
_TOP_OF_STACK = 0x28  # in the source's bank 0
_SLOT = 8
_ALIGNMENT = 16
_ADDS_IMMEDIATE = flags(
    lambda form: form.mnemonic == "IADD3" and form.kind(B) is Kind.SIGNED and not (form["x"] or form["-a"])
)


class Frames:
    def __init__(self, program: Program, flow: Flow) -> None:
        self._program, self._flow = program, flow
        self._spilled = np.zeros(len(program.rows), np.int32)  # bytes, for each instruction

    def slots(self, at: Indices) -> Ints:
        """The offset from the stack pointer of eight bytes that are these instructions' own, or NO_ROOM."""
        sizes, functions, has_room = self._prologues[2], self._program.function_of[at], self.is_settled(at)
        offsets = np.where(has_room, sizes[functions] + self._spilled[at], NO_ROOM).astype(np.int32)
        self._spilled[at[has_room]] += _SLOT
        return offsets

    def is_settled(self, at: Indices) -> Mask:
        """Whether the stack pointer has its one value by then."""
        return at > self._prologues[1][self._program.function_of[at]]

    def growth(self) -> Ints:
        """By function, in bytes."""
        needed: Ints = np.maximum.reduceat(self._spilled, self._program.bounds[:-1])
        return needed + -needed % _ALIGNMENT

    def starts(self, functions: Indices) -> Indices:
        """The instruction of each that loads the stack pointer."""
        return self._prologues[0][functions]

    @cached_property
    def _prologues(self) -> tuple[Indices, Indices, Ints]:
        """By function: the stack pointer's load, its last change, and the frame's size.

        A slot has a fixed offset only if the pointer is set once and for all in the kernel's first block.
        """
        program, rows, used = self._program, self._program.rows, self._program.accesses
        writes = np.flatnonzero(used.writes & (used.registers == STACK_POINTER))
        writers = np.searchsorted(used.starts, writes, side="right") - 1
        functions = program.function_of[writers]
        first_block_ends = self._flow.starts[np.searchsorted(self._flow.starts, program.bounds[:-1]) + 1]
        is_first = np.diff(functions, prepend=-1) > 0
        is_load = loads_constant(rows, writers) & (rows[writers, BANK] == 0) & (rows[writers, OFFSET] == _TOP_OF_STACK)
        is_step = _ADDS_IMMEDIATE()[program.forms[writers]] & (rows[writers, A] == STACK_POINTER)
        is_step &= (rows[writers, C] == RZ) & (rows[writers, B] < 0) & (rows[writers, B] % _SLOT == 0)
        is_plain = np.where(is_first, is_load, is_step) & is_unguarded(rows, writers)
        is_plain &= writers < first_block_ends[functions]

        loads, settled = np.zeros(len(program.functions), np.int64), np.full(len(program.functions), len(rows))
        loads[functions[is_first]], settled[functions] = writers[is_first], writers
        settled[program.any_in_function(writers[~is_plain]) | ~program.is_kernel] = len(rows)
        sizes = np.bincount(functions, -rows[writers, B] * ~is_first, len(program.functions)).astype(np.int32)
        return loads, settled, sizes
