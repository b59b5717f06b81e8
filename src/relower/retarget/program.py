"""Decoded source code: several functions end to end, so that each step runs once for all of them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from relower.containers.cubin import Function
from relower.errors import Reason, Refused
from relower.retarget.bank0_loops import BANK_BYTES
from relower.sass.access import Accesses, accesses
from relower.sass.codec import decode, padding
from relower.sass.columns import FORM, INSTRUCTION_BYTES, REGISTERS, Indices, Mask
from relower.sass.forms import UNKNOWN, PerForm, undescribed
from relower.sass.selection_loops import select
from relower.sass.targets import Family
from relower.sass.text import show


class Program:
    def __init__(self, functions: Sequence[Function]) -> None:
        bodies = [_without_padding(function.code) for function in functions]
        self.functions = functions
        self.bounds: Indices = np.cumsum([0, *(len(body) // INSTRUCTION_BYTES for body in bodies)])
        self.function_of: Indices = np.repeat(np.arange(len(functions)), np.diff(self.bounds))
        self.is_kernel = np.array([function.is_kernel for function in functions])
        self.parameter_bases = np.array([function.parameter_base or BANK_BYTES for function in functions], np.int32)
        self.refusals = {at: function.obstacle for at, function in enumerate(functions) if function.obstacle}
        self._code = b"".join(bodies)
        self.rows = decode(self._code, Family.SM8X)
        self.forms = self.rows[:, FORM].copy()
        self._refuse_unknown_words()

    def having(self, wanted: PerForm[np.bool_]) -> Indices:
        """The instructions whose source form is wanted."""
        return select(self.forms, wanted())

    def any_in_function(self, at: Indices) -> Mask:
        """By function: whether it holds one of these instructions."""
        return np.bincount(self.function_of[at], minlength=len(self.functions)) > 0

    def offsets(self, at: Indices) -> Indices:
        """In bytes, from the start of each instruction's function."""
        return (at - self.bounds[self.function_of[at]]) * INSTRUCTION_BYTES

    def refuse(self, at: Indices, reason: Reason, why: str) -> None:
        """Refuse the functions that hold these instructions. Each keeps the first reason it is given."""
        for instruction in self._first_in_each_function(at):
            offset = self._offset(instruction)
            self._record(instruction, reason, f"{show(self.rows[instruction], offset)} at {offset:#x}: {why}")

    @cached_property
    def accesses(self) -> Accesses:
        return accesses(self.rows)

    @cached_property
    def named(self) -> NDArray[np.bool_]:
        """By function and register: whether any instruction reads or writes it."""
        named = np.zeros(len(self.functions) * REGISTERS, np.bool_)
        firsts = np.arange(len(self.functions), dtype=np.int32) * REGISTERS
        named[np.repeat(firsts, np.diff(self.accesses.starts[self.bounds])) + self.accesses.registers] = True
        return named.reshape(-1, REGISTERS)

    def _refuse_unknown_words(self) -> None:
        unknown = np.flatnonzero(self.forms == UNKNOWN.number)
        for instruction in self._first_in_each_function(unknown):
            word = int.from_bytes(self._code[instruction * INSTRUCTION_BYTES :][:INSTRUCTION_BYTES], "little")
            offset = self._offset(instruction)
            self._record(instruction, Reason.UNKNOWN_INSTRUCTION, f"{word:#034x} at {offset:#x}: {undescribed(word)}")

    def _first_in_each_function(self, at: Indices) -> list[int]:
        if not len(at):
            return []
        at = np.sort(at)
        firsts: list[int] = at[np.unique(self.function_of[at], return_index=True)[1]].tolist()
        return firsts

    def _offset(self, instruction: int) -> int:
        return int(self.offsets(np.array([instruction]))[0])

    def _record(self, instruction: int, reason: Reason, detail: str) -> None:
        self.refusals.setdefault(int(self.function_of[instruction]), Refused(reason, detail))


def _without_padding(code: bytes) -> bytes:
    end, nop = len(code), padding()
    while end > INSTRUCTION_BYTES and code.endswith(nop, 0, end):
        end -= INSTRUCTION_BYTES
    return code[:end] or nop
