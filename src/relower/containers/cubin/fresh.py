"""A cubin of new kernels: describe them as a source cubin would, and write that one's twin."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from relower.containers import elf
from relower.containers.cubin import attributes as at
from relower.containers.cubin import calls
from relower.containers.cubin import layout as ly
from relower.containers.cubin.layout import Layout, Parts, Relocation, Section, Symbol, Symbols
from relower.containers.cubin.model import Body, Cubin, Data, DataRelocation, Function, Use
from relower.containers.cubin.relocations import NO_RELOCATIONS
from relower.containers.cubin.writer import write_portable

_NULL = Section("", elf.SHT_NULL, 0, 0, 0, 0, 0, 0, b"")
_GLOBAL = elf.STB_GLOBAL << 4
_ADDRESS_BYTES = 8
_CONSTANTS, _ADDRESSES, _INITIALISED, _ZEROED = ly.DATA_SECTIONS
_IN_THE_DRIVER = ""  # in the place of a section's name
_IN_BANK = 0x1F000  # in a parameter's record, below its size
_MOST_SMALL_PARAMETERS = 4352  # bytes; with more, ptxas writes another kind of record for each


@dataclass(frozen=True)
class NewKernel:
    name: str
    code: bytes
    registers: int
    most_registers: int
    parameters: tuple[tuple[int, int], ...]  # offset and size
    exits: tuple[int, ...]  # offsets of the EXIT instructions
    shared_size: int | None  # None if it uses no shared memory, not even what a launch gives it
    shared_alignment: int
    frame_size: int
    barriers: int
    largest_block: tuple[int, ...] = ()
    required_block: tuple[int, ...] = ()
    has_textures: bool = False
    driver_functions: tuple[str, ...] = ()  # that it calls
    driver_calls: tuple[int, ...] = ()  # offsets of those calls

    @property
    def parameter_size(self) -> int:
        return sum(self.parameters[-1]) if self.parameters else 0


@dataclass
class NewData:
    """A module's variables. Code finds the constant ones in bank 3, and the addresses of the others in bank 4."""

    sections: dict[str, Section] = field(default_factory=dict)
    symbols: list[tuple[str, Symbol]] = field(default_factory=list)  # each with the name of its section

    def add(self, name: str, size: int, alignment: int, content: bytes, *, is_constant: bool, is_exported: bool) -> int:
        """Where in its bank the variable or its address is. Without content it starts as zeros."""
        home = _CONSTANTS if is_constant else _INITIALISED if content else _ZEROED
        offset = self._append(home, size, alignment, content)
        self.symbols.append((home, Symbol(name, _GLOBAL * is_exported | elf.STT_OBJECT, 0, 0, offset, size)))
        return offset if is_constant else self._append(_ADDRESSES, _ADDRESS_BYTES, _ADDRESS_BYTES, b"")

    def add_driver_function(self, name: str) -> int:
        """Where in bank 4 its address is."""
        self.symbols.append((_IN_THE_DRIVER, Symbol(name, _GLOBAL | elf.STT_FUNC, 0, 0, 0, 0)))
        return self._append(_ADDRESSES, _ADDRESS_BYTES, _ADDRESS_BYTES, b"")

    def _append(self, name: str, size: int, alignment: int, content: bytes) -> int:
        kind = elf.SHT_NOBITS if name == _ZEROED else elf.SHT_PROGBITS
        flags = elf.SHF_ALLOC | elf.SHF_WRITE * (name in (_INITIALISED, _ZEROED))
        old = self.sections.get(name, _NULL._replace(name=name, type=kind, flags=flags, alignment=4))
        offset = old.size + -old.size % alignment
        content = b"" if name == _ZEROED else old.content.ljust(offset, b"\0") + content.ljust(size, b"\0")
        self.sections[name] = old._replace(size=offset + size, alignment=max(old.alignment, alignment), content=content)
        return offset


def write_kernels(sm: int, kernels: Sequence[NewKernel], data: NewData | None = None) -> bytes:
    data = data or NewData()
    sections, symbols = [_NULL], [Symbol("", 0, 0, 0, 0, 0)]

    def add(name: str, alignment: int) -> int:
        """A section and its symbol, which have the same index."""
        symbols.append(Symbol(name, elf.STT_SECTION, 0, len(sections), 0, 0))
        sections.append(_NULL._replace(name=name, type=elf.SHT_PROGBITS, alignment=alignment))
        return len(sections) - 1

    parts = [
        Parts(
            text=add(f".text.{kernel.name}", 128),
            symbol=0,
            attributes=at.NO_ATTRIBUTES,
            parameters=add(f".nv.constant0.{kernel.name}", 4),
            shared=0 if kernel.shared_size is None else add(f".nv.shared.{kernel.name}", kernel.shared_alignment),
        )
        for kernel in kernels
    ]
    homes = {name: add(name, 0) for name in data.sections}
    for name, index in homes.items():
        sections[index] = data.sections[name]
    graph = add(".nv.callgraph", 4)  # or the writer would put its local symbol after the global ones
    addresses = _add_variables(data, homes | {_IN_THE_DRIVER: elf.SHN_UNDEF}, symbols)
    undefined = {symbol.name: index for index, symbol in enumerate(symbols) if symbol.section == elf.SHN_UNDEF}
    edges = []
    for kernel, each in zip(kernels, parts, strict=True):
        callees = [undefined[name] for name in kernel.driver_functions]
        each.symbol, each.attributes = len(symbols), _attributes(kernel, each.parameters, callees)
        edges += [(each.symbol, callee) for callee in callees]
        symbols.append(Symbol(kernel.name, _GLOBAL | elf.STT_FUNC, ly.STO_KERNEL, each.text, 0, len(kernel.code)))
    content = calls.graph_of(edges)
    sections[graph] = sections[graph]._replace(type=ly.SHT_CALLGRAPH, size=len(content), content=content)
    names, *columns = zip(*symbols, strict=True)
    strings, offsets = elf.string_table(names)
    table = Symbols(names, offsets, *columns)
    layout = Layout({}, sections, table, strings, {homes.get(_ADDRESSES, 0): addresses})
    described = {
        index: _data(sections[index], addresses if name == _ADDRESSES else []) for name, index in homes.items()
    }
    source = Cubin(sm, sm, tuple(map(_function, kernels)), described, table, layout, parts, at.NO_ATTRIBUTES)
    return write_portable(source, sm, list(map(_body, kernels)))


def _add_variables(data: NewData, homes: dict[str, int], symbols: list[Symbol]) -> list[Relocation]:
    """Local symbols must come first. Returns what fills bank 4."""
    numbers = {}
    for home, symbol in sorted(data.symbols, key=lambda each: each[1].info):
        numbers[home, symbol] = len(symbols)
        symbols.append(symbol._replace(section=homes[home]))
    in_memory = [each for each in data.symbols if each[0] != _CONSTANTS]
    return [Relocation(at * _ADDRESS_BYTES, ly.R_CUDA_64, numbers[each], 0) for at, each in enumerate(in_memory)]


def _data(section: Section, addresses: list[Relocation]) -> Data:
    patches = tuple(DataRelocation(offset, symbol, addend) for offset, _, symbol, addend in addresses)
    return Data(section.name, ly.DATA_SECTIONS[section.name], section.size, section.alignment, section.content, patches)


def _attributes(kernel: NewKernel, bank_symbol: int, callees: Sequence[int]) -> at.Attributes:
    records = [
        at.pack_words(at.KPARAM_INFO_V2, [0, offset << 16 | ordinal, size])
        if kernel.parameter_size > _MOST_SMALL_PARAMETERS
        else at.pack_words(at.KPARAM_INFO, [0, offset << 16 | ordinal, size << 18 | _IN_BANK])
        for ordinal, (offset, size) in reversed(list(enumerate(kernel.parameters)))
    ]
    records.append(at.pack_number(at.MAXREG_COUNT, at.HALF, kernel.most_registers))
    lists = {at.EXIT_INSTR_OFFSETS: kernel.exits, at.MAX_THREADS: kernel.largest_block}
    lists |= {at.REQNTID: kernel.required_block, at.CRS_STACK_SIZE: (0,)}
    lists |= {at.EXTERNS: tuple(callees), at.SYSCALL_OFFSETS: kernel.driver_calls}
    records += [at.pack_words(name, values) for name, values in lists.items() if values]
    if kernel.parameters:
        records.append(at.pack_number(at.CBANK_PARAM_SIZE, at.HALF, kernel.parameter_size))
        records.append(at.pack(at.PARAM_CBANK, at.SIZED, at.BANK.pack(bank_symbol, 0, kernel.parameter_size)))
    return at.parse(b"".join(records))


def _function(kernel: NewKernel) -> Function:
    return Function(
        name=kernel.name,
        is_kernel=True,
        code=kernel.code,
        registers=kernel.registers,
        parameter_base=0,
        parameter_size=kernel.parameter_size,
        parameters=kernel.parameters,
        max_threads=None,
        shared_size=kernel.shared_size or 0,
        frame_size=kernel.frame_size,
        stack_size=kernel.frame_size,
        barriers=kernel.barriers,
        callees=(),
        literals=b"",
        jump_targets={},
        relocations=NO_RELOCATIONS,
        externs=tuple(kernel.driver_functions),
    )


def _body(kernel: NewKernel) -> Body:
    in_place = np.arange(0, len(kernel.code) + 1, ly.INSTRUCTION_SIZE)
    uses = Use.TEXTURES if kernel.has_textures else Use.NOTHING
    return Body(kernel.code, kernel.registers, in_place, in_place[:-1], b"", uses)
