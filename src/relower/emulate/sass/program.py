"""A cubin as the driver's loader leaves it: data in memory, code at addresses, relocations applied."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from relower.containers.cubin import Cubin, Function, Patch
from relower.emulate.sass.architecture import architecture_of
from relower.emulate.sass.lanes import Fault
from relower.emulate.sass.spaces import Bank, GlobalMemory
from relower.errors import BadInput
from relower.sass.codec import decode
from relower.sass.columns import INSTRUCTION_BYTES, OFFSET, B

_FIRST_FUNCTION = 0x7C00_0000_0000 - 256  # code too straddles a multiple of 4 GiB
_FUNCTION_BITS = 32
_FIRST_EXTERNAL = 0x7B00_0000_0000


@dataclass(frozen=True)
class Place:
    function: Function
    offset: int
    row: list[int]  # an absolute call holds its target in OFFSET

    @property
    def word(self) -> int:
        return int.from_bytes(self.function.code[self.offset : self.offset + INSTRUCTION_BYTES], "little")


class Program:
    def __init__(self, cubin: Cubin, memory: GlobalMemory) -> None:
        self.cubin = cubin
        self.architecture = architecture_of(cubin.sm)
        self.entries = {each.name: _FIRST_FUNCTION + (at << _FUNCTION_BITS) for at, each in enumerate(cubin.functions)}
        self._sections = {parts.text: at for parts, at in zip(cubin.parts, self.entries.values(), strict=True)}
        self._sections |= {index: memory.allocate(data.size) for index, data in cubin.data.items()}
        self._rows = cache(self._link)
        self._memory = memory
        self.bank_3_address = 0
        for index, data in cubin.data.items():
            content = memory.span(self._sections[index], data.size)
            content[:] = np.frombuffer(data.content.ljust(data.size, b"\0"), np.uint8)
            for relocation in data.relocations:
                address = (self._address_of(relocation.symbol_index) + relocation.addend) % (1 << 64)
                content[relocation.offset :][:8] = list(address.to_bytes(8, "little"))
            if data.bank == 3:
                self.bank_3_address = self._sections[index]

    def banks(self) -> dict[int, Bank]:
        """As the host has last written them."""
        return {
            data.bank: Bank.of({0: self._memory.span(self._sections[index], data.size).tobytes()})
            for index, data in self.cubin.data.items()
            if data.bank is not None
        }

    def kernel(self, name: str) -> Function:
        for function in self.cubin.functions:
            if function.name == name and function.is_kernel:
                return function
        raise BadInput(f"the cubin has no kernel named {name}")

    def variable(self, name: str) -> tuple[int, int]:
        for index, symbol in enumerate(self.cubin.symbols):
            if symbol.name == name and symbol.section in self.cubin.data:
                return self._address_of(index), symbol.size
        raise BadInput(f"the cubin has no variable named {name}")

    def place(self, address: int) -> Place:
        number, offset = divmod(address - _FIRST_FUNCTION, 1 << _FUNCTION_BITS)
        functions = self.cubin.functions
        if not 0 <= number < len(functions) or offset >= len(functions[number].code) or offset % INSTRUCTION_BYTES:
            raise Fault(f"control goes to {address:#x}, where no instruction is")
        return Place(functions[number], offset, self._rows(number)[offset // INSTRUCTION_BYTES])

    def external(self, address: int) -> str | None:
        """The name of the driver's function at this address, if one is there."""
        index = address - _FIRST_EXTERNAL
        return self.cubin.symbols[index].name if 0 <= index < len(self.cubin.symbols) else None

    def _address_of(self, index: int) -> int:
        symbol = self.cubin.symbols[index]
        if symbol.section in self._sections:
            return self._sections[symbol.section] + symbol.value
        return _FIRST_EXTERNAL + index

    def _link(self, number: int) -> list[list[int]]:
        function = self.cubin.functions[number]
        rows: list[list[int]] = decode(function.code, self.architecture.isa).tolist()
        for relocation in function.relocations:
            row = rows[relocation.offset // INSTRUCTION_BYTES]
            address = self._address_of(relocation.symbol_index) + relocation.addend
            if relocation.patch is Patch.CALL_TARGET:
                row[OFFSET] = address
            else:
                row[B] = address >> (32 if relocation.patch is Patch.ADDRESS_HIGH else 0) & 0xFFFFFFFF
        return rows
