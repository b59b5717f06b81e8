"""Room on the stack for spills: above a kernel's frame and below a device function's, so that their offsets stay."""

from typing import NamedTuple

import numpy as np

from relower.retarget.program import Program
from relower.sass.columns import BANK, OFFSET, RZ, STACK_POINTER, A, B, C, Indices, Ints, Mask
from relower.sass.forms import flags
from relower.sass.schedule.flow import Flow, is_unguarded
from relower.sass.schedule.origins import ENTRY, Tracer, loads_constant
from relower.sass.syntax import Kind

NO_ROOM = -1
_SLOT = 8
_ALIGNMENT = 16
_ADDS_IMMEDIATE = flags(
    lambda form: form.mnemonic == "IADD3" and form.kind(B) is Kind.SIGNED and not (form["x"] or form["-a"])
)


class Prologues(NamedTuple):
    """By function."""

    loads: Indices  # of the stack pointer
    settled: Indices  # its last change
    sizes: Ints  # of the frame

    def is_settled(self, program: Program, at: Indices) -> Mask:
        """Whether the stack pointer has its one value by then."""
        return at > self.settled[program.function_of[at]]


class Frames:
    """What one lowering has taken."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._spilled = np.zeros(len(program.rows), np.int32)  # bytes, for each instruction

    def slots(self, prologues: Prologues, tracer: Tracer, at: Indices) -> Ints:
        """The offset from the stack pointer of eight bytes that are these instructions' own, or NO_ROOM."""
        sizes, has_room = prologues.sizes[self._program.function_of[at]], prologues.is_settled(self._program, at)
        offsets = np.where(has_room, sizes + self._spilled[at], NO_ROOM).astype(np.int32)
        if (is_linked := ~self._program.is_kernel[self._program.function_of[at]]).any():
            unpushed = _unpushed(self._program, tracer, at[is_linked])
            has_room[is_linked] = unpushed != NO_ROOM
            below = -(unpushed + self._spilled[at[is_linked]] + _SLOT)
            offsets[is_linked] = np.where(has_room[is_linked], below, NO_ROOM)
        self._spilled[at[has_room]] += _SLOT
        return offsets

    def growth(self) -> Ints:
        """By function, in bytes."""
        needed: Ints = np.maximum.reduceat(self._spilled, self._program.bounds[:-1])
        return needed + -needed % _ALIGNMENT


def _unpushed(program: Program, tracer: Tracer, at: Indices) -> Indices:
    """How much of a device function's frame lies below the stack pointer: all of it, none, or NO_ROOM if not known."""
    sizes = np.array([function.frame_size for function in program.functions])[program.function_of[at]]
    questions, makers = tracer.origins(at, np.full(len(at), STACK_POINTER, np.int32))
    is_step = (makers != ENTRY) & _is_step(program, makers)
    is_push, is_pop = (is_step & (program.rows[makers, B] == sign * sizes[questions]) for sign in (-1, 1))
    inside, outside = (np.bincount(questions, ~each, len(at)) == 0 for each in (is_push, is_pop | (makers == ENTRY)))
    return np.where(outside, sizes, np.where(inside, 0, NO_ROOM))


def _is_step(program: Program, at: Indices) -> Mask:
    rows = program.rows
    is_step: Mask = _ADDS_IMMEDIATE()[program.forms[at]] & (rows[at, A] == STACK_POINTER) & (rows[at, C] == RZ)
    is_step &= (rows[at, B] % _SLOT == 0) & is_unguarded(rows, at)
    return is_step


def find_prologues(program: Program, flow: Flow) -> Prologues:
    """A slot has a fixed offset only if the pointer is set once and for all in the kernel's first block."""
    rows, used = program.rows, program.accesses
    writes = np.flatnonzero(used.writes & (used.registers == STACK_POINTER))
    writers = np.searchsorted(used.starts, writes, side="right") - 1
    functions = program.function_of[writers]
    first_block_ends = flow.starts[np.searchsorted(flow.starts, program.bounds[:-1]) + 1]
    is_first = np.diff(functions, prepend=-1) > 0
    is_load = (
        loads_constant(rows, writers)
        & (rows[writers, BANK] == 0)
        & (rows[writers, OFFSET] == program.source.bank0.stack_pointer)
    )
    is_step = _is_step(program, writers) & (rows[writers, B] < 0)
    is_plain = np.where(is_first, is_load, is_step) & is_unguarded(rows, writers)
    is_plain &= writers < first_block_ends[functions]

    loads, settled = np.zeros(len(program.functions), np.int64), np.full(len(program.functions), len(rows))
    loads[functions[is_first]], settled[functions] = writers[is_first], writers
    settled[program.any_in_function(writers[~is_plain]) | ~program.is_kernel] = len(rows)
    sizes = np.bincount(functions, -rows[writers, B] * ~is_first, len(program.functions)).astype(np.int32)
    return Prologues(loads, settled, sizes)
