"""Why functions of a program are not ported."""

import numpy as np

from relower.errors import Reason, Refused
from relower.retarget.program import Program
from relower.sass.columns import BANK, INSTRUCTION_BYTES, OFFSET, Indices
from relower.sass.forms import UNKNOWN, flags, undescribed
from relower.sass.prologue import DONE_MARK
from relower.sass.syntax import Trait
from relower.sass.table.texture import SURFACES, TEXTURES
from relower.sass.text import show

_READS_CONSTANT = flags(lambda form: form.has(Trait.CONSTANT_OPERAND) and form.mnemonic not in TEXTURES + SURFACES)
_UNKNOWN = flags(lambda form: form is UNKNOWN)


class Refusals(dict[int, Refused]):
    """By function. Each keeps the first reason that it is given."""

    def __init__(self, program: Program, earlier: dict[int, Refused]) -> None:
        super().__init__(earlier)
        self._program = program

    def add(self, at: Indices, reason: Reason, why: str) -> None:
        """Refuse the functions that hold these instructions."""
        for function, instruction, offset in _first_in_each_function(self._program, at):
            text = show(self._program.rows[instruction], offset)
            self.setdefault(function, Refused(reason, f"{text} at {offset:#x}: {why}"))


def unreadable(program: Program) -> Refusals:
    """For what the cubin says of a function, and for words that the form table lacks."""
    found = Refusals(program, {at: each.obstacle for at, each in enumerate(program.functions) if each.obstacle})
    for function, _, offset in _first_in_each_function(program, program.having(_UNKNOWN)):
        word = int.from_bytes(program.functions[function].code[offset : offset + INSTRUCTION_BYTES], "little")
        detail = f"{word:#034x} at {offset:#x}: {undescribed(word)}"
        found.setdefault(function, Refused(Reason.UNKNOWN_INSTRUCTION, detail))
    for function in np.flatnonzero(program.named[:, DONE_MARK]).tolist() if program.source.resets_barriers else ():
        found.setdefault(function, Refused(Reason.FACT_OF_SOURCE_CARD, "it uses UR2, which sm_87's prologue sets"))
    if any(function.handles for function in program.functions):
        _refuse_handles_as_data(program, found)
    return found


def _refuse_handles_as_data(program: Program, found: Refusals) -> None:
    """sm_8x code sets a bit in a reference's handle to make an object's of it. What the targets need is not known."""
    reads = program.having(_READS_CONSTANT)
    for at in reads[program.rows[reads, BANK] == 0].tolist():
        function = program.functions[program.function_of[at]]
        if any(handle.offset == program.rows[at, OFFSET] - function.parameter_base for handle in function.handles):
            found.add(np.array([at]), Reason.UNKNOWN_CONSTANT, "it takes a texture reference's handle as a number")


def _first_in_each_function(program: Program, at: Indices) -> list[tuple[int, int, int]]:
    """Each as its function, its place and its offset."""
    if not len(at):
        return []
    at = np.sort(at)
    functions, firsts = np.unique(program.function_of[at], return_index=True)
    return list(zip(functions.tolist(), at[firsts].tolist(), program.offsets(at[firsts]).tolist(), strict=True))
