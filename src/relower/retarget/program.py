"""Decoded source code: several functions end to end, so that each step runs once for all of them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from relower.arch import Architecture
from relower.containers.cubin import Function
from relower.retarget.bank0_loops import BANK_BYTES
from relower.sass.access import Accesses, accesses
from relower.sass.access_loops import mark_registers
from relower.sass.codec import decode_with_forms, padding
from relower.sass.columns import INSTRUCTION_BYTES, REGISTERS, Indices, Mask
from relower.sass.forms import FORMS, PerForm
from relower.sass.prologue import without_prologue
from relower.sass.schedule import flow
from relower.sass.selection_loops import by_form, gather


class Program:
    def __init__(self, functions: Sequence[Function], source: Architecture) -> None:
        bodies = [_without_padding(function.code) for function in functions]
        if source.resets_barriers:
            bodies = [without_prologue(bytes(body)) for body in bodies]
        self.functions, self.source = functions, source
        self.bounds: Indices = np.cumsum([0, *(len(body) // INSTRUCTION_BYTES for body in bodies)])
        self.function_of: Indices = np.repeat(np.arange(len(functions)), np.diff(self.bounds))
        self.is_kernel = np.array([function.is_kernel for function in functions])
        self.parameter_bases = np.array([function.parameter_base or BANK_BYTES for function in functions], np.int32)
        self.rows, self.forms = decode_with_forms(b"".join(bodies), source.isa)
        self._by_form = by_form(self.forms, len(FORMS))

    def having(self, wanted: PerForm[np.bool_]) -> Indices:
        """The instructions whose source form is wanted."""
        return gather(self._by_form, wanted())

    def any_in_function(self, at: Indices) -> Mask:
        """By function: whether it holds one of these instructions."""
        return np.bincount(self.function_of[at], minlength=len(self.functions)) > 0

    def offsets(self, at: Indices) -> Indices:
        """In bytes, from the start of each instruction's function."""
        return (at - self.bounds[self.function_of[at]]) * INSTRUCTION_BYTES

    def graph(self, jumps: flow.Edges) -> flow.Flow:
        return flow.build(self.rows, self.bounds, jumps, self._transfers)

    @cached_property
    def _transfers(self) -> Indices:
        return self.having(flow.TRANSFERS)

    @cached_property
    def accesses(self) -> Accesses:
        return accesses(self.rows)

    @cached_property
    def named(self) -> NDArray[np.bool_]:
        """By function and register: whether any instruction reads or writes it."""
        named = np.zeros((len(self.functions), REGISTERS), np.bool_)
        mark_registers(self.accesses.starts[self.bounds], self.accesses.registers, named)
        return named


def _without_padding(code: bytes) -> bytes | memoryview:
    end, nop = len(code), padding()
    while code.endswith(nop, INSTRUCTION_BYTES, end):
        end -= INSTRUCTION_BYTES
    return memoryview(code)[:end] or nop
