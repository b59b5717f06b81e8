"""A cubin of new kernels: describe them as a source cubin would, and write that one's twin."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from relower.containers import elf
from relower.containers.cubin import attributes as at
from relower.containers.cubin import layout as ly
from relower.containers.cubin.layout import Layout, Parts, Section, Symbol
from relower.containers.cubin.model import Body, Cubin, Function, Use
from relower.containers.cubin.writer import write_twin

_NULL = Section("", elf.SHT_NULL, 0, 0, 0, 0, 0, 0, b"")
_GLOBAL_FUNCTION = elf.STB_GLOBAL << 4 | 2
_IN_BANK = 0x1F000  # in a parameter's record, below its size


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
    literals: bytes  # constant bank 2
    largest_block: tuple[int, ...] = ()
    required_block: tuple[int, ...] = ()
    has_textures: bool = False

    @property
    def parameter_size(self) -> int:
        return sum(self.parameters[-1]) if self.parameters else 0


def write_kernels(sm: int, kernels: Sequence[NewKernel]) -> bytes:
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
            parameters=add(f".nv.constant0.{kernel.name}", 4),
            literals=add(f".nv.constant2.{kernel.name}", 16) if kernel.literals else 0,
            shared=0 if kernel.shared_size is None else add(f".nv.shared.{kernel.name}", kernel.shared_alignment),
        )
        for kernel in kernels
    ]
    for kernel, each in zip(kernels, parts, strict=True):
        each.symbol, each.attributes = len(symbols), _attributes(kernel, each.parameters)
        symbols.append(Symbol(kernel.name, _GLOBAL_FUNCTION, ly.STO_KERNEL, each.text, 0, len(kernel.code)))
    strings, offsets = elf.string_table([symbol.name for symbol in symbols])
    table = np.array([(offset, *symbol[1:]) for offset, symbol in zip(offsets, symbols, strict=True)], elf.SYMBOL)
    layout = Layout(np.zeros(1, elf.HEADER)[0], sections, symbols, table, strings, {})
    source = Cubin(sm, sm, tuple(map(_function, kernels)), {}, symbols, layout, parts, [])
    return write_twin(source, sm, list(map(_body, kernels)))


def _attributes(kernel: NewKernel, bank_symbol: int) -> list[at.Attribute]:
    records = [
        at.pack_words(at.KPARAM_INFO, [0, offset << 16 | ordinal, size << 18 | _IN_BANK])
        for ordinal, (offset, size) in reversed(list(enumerate(kernel.parameters)))
    ]
    records.append(at.pack_number(at.MAXREG_COUNT, at.HALF, kernel.most_registers))
    lists = {at.EXIT_INSTR_OFFSETS: kernel.exits, at.MAX_THREADS: kernel.largest_block}
    lists |= {at.REQNTID: kernel.required_block, at.CRS_STACK_SIZE: (0,)}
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
        literals=kernel.literals,
        jump_targets={},
        relocations=(),
    )


def _body(kernel: NewKernel) -> Body:
    in_place = np.arange(0, len(kernel.code) + 1, ly.INSTRUCTION_SIZE)
    uses = Use.TEXTURES if kernel.has_textures else Use.NOTHING
    return Body(kernel.code, kernel.registers, in_place, in_place[:-1], kernel.literals, uses)
