"""Decoded source code: several functions end to end, so that each step runs once for all of them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from relower.arch import Architecture
from relower.containers.cubin import Function
from relower.retarget.bank0_loops import BANK_BYTES
from relower.sass.access import Accesses, accesses
from relower.sass.codec import decode, padding
from relower.sass.columns import FORM, INSTRUCTION_BYTES, REGISTERS, Indices, Mask
from relower.sass.forms import PerForm
from relower.sass.prologue import without_prologue
from relower.sass.selection_loops import by_form, gather


class Program:
    def __init__(self, functions: Sequence[Function], source: Architecture) -> None:
        bodies = [_without_padding(function.code) for function in functions]
        if source.resets_barriers:
            bodies = list(map(without_prologue, bodies))
        self.functions, self.source = functions, source
        self.bounds: Indices = np.cumsum([0, *(len(body) // INSTRUCTION_BYTES for body in bodies)])
        self.function_of: Indices = np.repeat(np.arange(len(functions)), np.diff(self.bounds))
        self.is_kernel = np.array([function.is_kernel for function in functions])
        self.parameter_bases = np.array([function.parameter_base or BANK_BYTES for function in functions], np.int32)
        self.rows = decode(b"".join(bodies), source.isa)
        self.forms = self.rows[:, FORM].copy()
        self._by_form = by_form(self.forms)

    def having(self, wanted: PerForm[np.bool_]) -> Indices:
        """The instructions whose source form is wanted."""
        return gather(self._by_form, wanted())

    def any_in_function(self, at: Indices) -> Mask:
        """By function: whether it holds one of these instructions."""
        return np.bincount(self.function_of[at], minlength=len(self.functions)) > 0

    def offsets(self, at: Indices) -> Indices:
        """In bytes, from the start of each instruction's function."""
        return (at - self.bounds[self.function_of[at]]) * INSTRUCTION_BYTES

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


def _without_padding(code: bytes) -> bytes:
    end, nop = len(code), padding()
    while end > INSTRUCTION_BYTES and code.endswith(nop, 0, end):
        end -= INSTRUCTION_BYTES
    return code[:end] or nop
