"""A cubin as the driver's loader leaves it: data in memory, code at addresses, relocations applied."""

from collections.abc import Mapping
from functools import cache, cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from relower.containers.cubin import Cubin, Data, Function, Patch
from relower.emulate.sass.architecture import architecture_of
from relower.emulate.sass.lanes import Fault
from relower.emulate.sass.spaces import Bank, GlobalMemory
from relower.errors import BadInput
from relower.sass.codec import decode
from relower.sass.columns import INSTRUCTION_BYTES, OFFSET, B
from relower.sass.prologue import without_prologue

_FIRST_FUNCTION = 0x7C00_0000_0000 - 256  # code too straddles a multiple of 4 GiB
_FUNCTION_BITS = 32
_FIRST_EXTERNAL = 0x7B00_0000_0000
_ADDRESS_BANK = 4

_Identity: TypeAlias = tuple[str, int, bytes]


class Place(NamedTuple):
    function: Function
    offset: int
    row: list[int]  # an absolute call holds its target in OFFSET

    @property
    def word(self) -> int:
        return int.from_bytes(self.function.code[self.offset : self.offset + INSTRUCTION_BYTES], "little")


def _identity(data: Data) -> _Identity:
    """Twins share only data that starts alike, apart from its pointers."""
    content = bytearray(data.content)
    for relocation in data.relocations:
        content[relocation.offset : relocation.offset + 8] = bytes(8)
    return data.name, data.size, bytes(content)


class Program:
    def __init__(self, cubin: Cubin, memory: GlobalMemory, theirs: Mapping[_Identity, int] = {}) -> None:
        self.cubin = cubin
        self.architecture = architecture_of(cubin.sm)
        self.entries = {each.name: _FIRST_FUNCTION + (at << _FUNCTION_BITS) for at, each in enumerate(cubin.functions)}
        self._sections = {parts.text: at for parts, at in zip(cubin.parts, self.entries.values(), strict=True)}
        borrowed = {index: theirs[key] for index, data in cubin.data.items() if (key := _identity(data)) in theirs}
        self.buffers = {
            index: memory.allocate(data.size) for index, data in cubin.data.items() if index not in borrowed
        }
        self._sections |= borrowed | self.buffers
        self.pointers: dict[int, bytes] = {}  # what the loader writes into data, by address
        self._rows = cache(self._link)
        self._memory = memory
        self.bank_3_address = 0
        self.bound: dict[str, int] = {}  # the handle that the host has given each texture or surface reference
        for index, data in cubin.data.items():
            content = bytearray(data.content.ljust(data.size, b"\0"))
            for relocation in data.relocations:
                address = (self._address_of(relocation.symbol_index) + relocation.addend) % (1 << 64)
                pointer = self.pointers[self._sections[index] + relocation.offset] = address.to_bytes(8, "little")
                content[relocation.offset : relocation.offset + 8] = pointer
            if index in self.buffers:
                memory.span(self._sections[index], data.size)[:] = np.frombuffer(content, np.uint8)
            if data.bank == 3:
                self.bank_3_address = self._sections[index]

    def twin(self, cubin: Cubin) -> "Program":
        """Another build of the same module, which works on this one's variables."""
        data = self.cubin.data
        ours = {_identity(data[index]): at for index, at in self.buffers.items() if data[index].bank != _ADDRESS_BANK}
        return Program(cubin, self._memory, ours)

    def banks(self) -> dict[int, Bank]:
        """As the host has last written them."""
        return {
            data.bank: Bank.of({0: self._memory.span(self._sections[index], data.size).tobytes()})
            for index, data in self.cubin.data.items()
            if data.bank is not None
        }

    @cached_property
    def _kernels(self) -> dict[str, Function]:
        return {function.name: function for function in self.cubin.functions if function.is_kernel}

    def kernel(self, name: str) -> Function:
        if name not in self._kernels:
            raise BadInput(f"the cubin has no kernel named {name}")
        return self._kernels[name]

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
        return Place(functions[number], offset, self._rows(number)[offset // INSTRUCTION_BYTES].tolist())

    def external(self, address: int) -> str | None:
        """The name of the driver's function at this address, if one is there."""
        index = address - _FIRST_EXTERNAL
        return self.cubin.symbols[index].name if 0 <= index < len(self.cubin.symbols) else None

    def _address_of(self, index: int) -> int:
        symbol = self.cubin.symbols[index]
        if symbol.section in self._sections:
            return self._sections[symbol.section] + symbol.value
        return _FIRST_EXTERNAL + index

    def _link(self, number: int) -> NDArray[np.int64]:
        function = self.cubin.functions[number]
        code = without_prologue(function.code) if self.architecture.has_prologue else function.code
        rows = decode(code, self.architecture.isa).astype(np.int64)
        for relocation in function.relocations:
            row = rows[relocation.offset // INSTRUCTION_BYTES]
            address = self._address_of(relocation.symbol_index) + relocation.addend
            if relocation.patch is Patch.CALL_TARGET:
                row[OFFSET] = address
            else:
                row[B] = address >> (32 if relocation.patch is Patch.ADDRESS_HIGH else 0) & 0xFFFFFFFF
        return rows
