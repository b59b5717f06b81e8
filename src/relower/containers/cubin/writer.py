"""Write a cubin's twin for a target, as ptxas would around the same code but with no Mercury sections."""

import struct
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from relower.arch import TARGET_OF, Target
from relower.containers import elf
from relower.containers.cubin import attributes as at
from relower.containers.cubin import calls, forms, remap, symbols
from relower.containers.cubin import layout as ly
from relower.containers.cubin.assembly import assemble
from relower.containers.cubin.layout import Parts, Section, Symbol
from relower.containers.cubin.model import Body, Cubin, Function, Trap, Use
from relower.containers.cubin.portable import require_portable
from relower.errors import Reason, Refused

# Sections are known by their index in the source until all are placed. These stand in where it has none.
_NEW, _COMPAT, _RESERVED, _CALL_GRAPH = -1, -2, -3, -4
Group = list[tuple[int, Section]]

_CONSTANT = elf.SHF_ALLOC
_WRITABLE = elf.SHF_ALLOC | elf.SHF_WRITE
_CODE = elf.SHF_ALLOC | elf.SHF_EXECINSTR
_OWNED = elf.SHF_INFO_LINK  # `info` names another section
_TOOLKIT_NOTE_INDEX = 5
_UNBOUNDED_STACK = 0xFFFFFFFF
_FIGURE = struct.Struct("<BBHII")


def write_cubin(source: Cubin, sm: int, bodies: Sequence[Body | Trap], *, capsule_flag: bool = True) -> bytes:
    """`bodies` runs parallel to `source.functions`. In ABI 8, `capsule_flag` sets bit 1 of e_flags, else bit 2."""
    require_portable(source)
    return write_portable(source, sm, bodies, capsule_flag=capsule_flag)


def write_portable(source: Cubin, sm: int, bodies: Sequence[Body | Trap], *, capsule_flag: bool = True) -> bytes:
    """The same, for a source that has passed `require_portable`."""
    if sm not in TARGET_OF:
        raise Refused(Reason.UNSUPPORTED_ARCHITECTURE, f"sm_{sm} is not a target")
    for function, body in zip(source.functions, bodies, strict=True):
        if function.obstacle and isinstance(body, Body):
            raise function.obstacle
    twin = _Twin(source, TARGET_OF[sm], bodies)
    return assemble(forms.header_fields(twin.target, source.virtual_sm, capsule_flag), *twin.groups())


class _Twin:
    """Gathers the target's sections, each kind in the run of the file where ptxas puts it."""

    def __init__(self, source: Cubin, target: Target, bodies: Sequence[Body | Trap]) -> None:
        self.source, self.target, self.bodies = source, target, bodies
        self.numbers = symbols.renumber(source, bodies)
        self.figures: list[bytes] = []
        self.infos: Group = []
        self.relocations: Group = []
        self.constants: Group = []
        self.code: Group = []
        self.initialised: Group = []
        self.zeroed: Group = []
        self.shared: Group = []
        self.parameters: Group = []
        self._add_data()
        for function, parts, body in zip(source.functions, source.parts, bodies, strict=True):
            suffix = source.layout.sections[parts.text].name.removeprefix(".text.")  # of all its sections' names
            self._add_code(function, parts, body, suffix)
            self._add_attributes(function, parts, body, suffix)
            self._add_memory(function, parts, body, suffix)

    @cached_property
    def _numbers(self) -> NDArray[np.int64]:
        return np.array(self.numbers)

    def groups(self) -> tuple[list[tuple[int, list[Section]]], dict[int, int]]:
        """And the place of each section."""
        more = self.target.cubin.workaround_shared
        size, alignment = self.target.cubin.reserved_shared_in_use + more, 16 if more else 1
        reserved = (_RESERVED, Section(symbols.RESERVED, elf.SHT_NOBITS, _WRITABLE, size, 0, 0, alignment, 0, b""))
        groups = [
            (0, self._tables() + self._descriptions() + self.infos + self._call_tables() + self.relocations),
            (elf.PF_R, self.constants),
            (elf.PF_R | elf.PF_X, self.code),
            (elf.PF_R | elf.PF_W, [*self.initialised, reserved, *self.zeroed, *self.shared]),
            (elf.PF_R, self.parameters),
        ]
        keys = [key for _, group in groups for key, _ in group]
        if len(keys) >= elf.SHN_LORESERVE:
            raise Refused(Reason.UNSUPPORTED_CUBIN, f"its twin would have {len(keys):,} sections")
        places = {key: place for place, key in enumerate(keys)}
        placed = [(permissions, [section for _, section in group]) for permissions, group in groups]
        placed[0][1][ly.STRINGS_INDEX : ly.SYMBOLS_INDEX + 1] = self._symbols(places)
        return placed, places

    def _add_data(self) -> None:
        for index, data in self.source.data.items():
            content = data.content
            if data.relocations:
                cleared = bytearray(content)
                records = []
                for offset, kind, symbol, addend in self.source.layout.patching(index):
                    cleared[offset : offset + 8] = bytes(8)  # it may have held the addend
                    records.append(elf.RELA_ROW.pack(offset, kind, self.numbers[symbol], addend))
                content = bytes(cleared)
                self._add_relocations(data.name, index, b"".join(records))
            section = self.source.layout.sections[index]._replace(content=content, link=0, info=0)
            if data.bank:
                self.constants.append((index, section))
            else:
                (self.zeroed if section.type == elf.SHT_NOBITS else self.initialised).append((index, section))

    def _add_relocations(self, name: str, patched: int, content: bytes) -> None:
        section = _section(
            f".rela{name}", elf.SHT_RELA, content, _OWNED, ly.SYMBOLS_INDEX, patched, 8, elf.RELA_ROW.size
        )
        self.relocations.append((_NEW, section))

    def _add_code(self, function: Function, parts: Parts, body: Body | Trap, suffix: str) -> None:
        name, symbol = f".text.{suffix}", self.numbers[parts.symbol]
        flags = _CODE | (function.barriers << ly.BARRIERS_SHIFT if self.target.cubin.abi == 7 else 0)
        self.code.append(
            (parts.text, _section(name, elf.SHT_PROGBITS, body.code, flags, ly.SYMBOLS_INDEX, symbol, 128))
        )
        if function.relocations and isinstance(body, Body):
            self._add_relocations(name, parts.text, remap.code_relocations(function, body, self._numbers))

    def _add_attributes(self, function: Function, parts: Parts, body: Body | Trap, suffix: str) -> None:
        registers = body.registers if isinstance(body, Body) else function.registers
        content = remap.function_attributes(self.target, function, parts, body, registers, self.numbers)
        section = _section(f".nv.info.{suffix}", ly.SHT_INFO, content, _OWNED, ly.SYMBOLS_INDEX, parts.text)
        self.infos.append((parts.info or _NEW, section))

        self._add_figure(at.REGCOUNT, parts.symbol, registers)
        growth = body.frame_growth if isinstance(body, Body) else 0
        # On the targets a callee inside a kernel's code is listed with the kernel's frame.
        for symbol in (*parts.callees, parts.symbol) if isinstance(body, Body) else (parts.symbol,):
            self._add_figure(at.FRAME_SIZE, symbol, function.frame_size + growth)
        if function.is_kernel:
            stack_size = max(function.stack_size, function.frame_size) + growth
            stack_size += body.callee_growth if isinstance(body, Body) else 0
            self._add_figure(at.MIN_STACK_SIZE, parts.symbol, min(stack_size, _UNBOUNDED_STACK))

    def _add_figure(self, name: int, symbol: int, value: int) -> None:
        self.figures.append(_FIGURE.pack(at.SIZED, name, 8, self.numbers[symbol], value))

    def _add_memory(self, function: Function, parts: Parts, body: Body | Trap, suffix: str) -> None:
        old = self.source.layout.sections
        literals = body.literals if isinstance(body, Body) else function.literals
        if parts.literals or literals:
            alignment = max(old[parts.literals].alignment, 4)
            name = f".nv.constant2.{suffix}"
            section = _section(name, elf.SHT_PROGBITS, literals, _CONSTANT | _OWNED, 0, parts.text, alignment)
            self.constants.append((parts.literals or _NEW, section))
        if parts.parameters:
            self._add_parameters(function, parts, body, suffix)
        if parts.shared or (function.is_kernel and isinstance(body, Body) and Use.SHARED_MEMORY in body.uses):
            size, alignment = function.shared_size + self.target.limits.shared_base, old[parts.shared].alignment or 16
            name = f".nv.shared.{suffix}"
            section = Section(name, elf.SHT_NOBITS, _WRITABLE | _OWNED, size, 0, parts.text, alignment, 0, b"")
            self.shared.append((parts.shared or _NEW, section))

    def _add_parameters(self, function: Function, parts: Parts, body: Body | Trap, suffix: str) -> None:
        name, base = f".nv.constant0.{suffix}", self.target.bank0.parameters
        handles = function.handles if isinstance(body, Body) else ()
        content = bytes(base + max([function.parameter_size, *(handle.offset + 4 for handle in handles)]))
        section = _section(name, elf.SHT_PROGBITS, content, _CONSTANT | _OWNED, 0, parts.text)
        self.parameters.append((parts.parameters, section))
        if handles:
            records = (elf.RELA_ROW.pack(base + place, kind, self.numbers[k], 0) for place, kind, _, k in handles)
            self._add_relocations(name, parts.parameters, b"".join(records))

    def _tables(self) -> Group:
        """The first five sections. The tables are filled in once every section has its place."""
        null = self.source.layout.sections[0]
        return [
            (0, null),
            (_NEW, _section(".shstrtab", elf.SHT_STRTAB, b"", alignment=1)),
            (_NEW, null),
            (_NEW, null),
            # cuobjdump wants it here. The source's describes code that has moved, so it stays empty.
            (self._find(".debug_frame") or _NEW, _section(".debug_frame", elf.SHT_PROGBITS, b"", alignment=1)),
        ]

    def _descriptions(self) -> Group:
        figures = b"".join(self.figures) or forms.mercury_version(self.target)
        module = [(_NEW, _section(".nv.info", ly.SHT_INFO, figures, link=ly.SYMBOLS_INDEX))] if figures else []
        if self.target.cubin.abi == 7:
            return module
        toolkit = forms.toolkit_note(self.target)
        name, version = forms.version_note(self.target, self.source.virtual_sm)
        uses_textures = any(isinstance(body, Body) and Use.TEXTURES in body.uses for body in self.bodies)
        compat = forms.compatibility(self.target, uses_textures)
        return [
            (_NEW, _section(forms.TOOLKIT_NOTE, elf.SHT_NOTE, toolkit, 0x2000000)),
            (_NEW, _section(name, elf.SHT_NOTE, version, 0x1000000 | _OWNED, _TOOLKIT_NOTE_INDEX, _COMPAT)),
            *module,
            (_COMPAT, _section(".nv.compat", ly.SHT_COMPAT, compat)),
        ]

    def _call_tables(self) -> Group:
        old = self.source.layout.sections
        tables = []
        index = self._find(".nv.callgraph")
        graph = calls.call_graph(self.source, old[index] if index else None, self.numbers)
        if graph is not None:
            section = _section(".nv.callgraph", ly.SHT_CALLGRAPH, graph, link=ly.SYMBOLS_INDEX, entry_size=8)
            tables.append((index or _CALL_GRAPH, section))
        if index := self._find(".nv.prototype"):
            content = calls.prototypes(old[index], self.numbers)
            tables.append(
                (index, _section(".nv.prototype", ly.SHT_PROTOTYPE, content, link=ly.SYMBOLS_INDEX, entry_size=8))
            )
        return tables

    def _symbols(self, places: dict[int, int]) -> list[Section]:
        added = symbols.reserved_symbols(self.target, places[_RESERVED], bool(self.shared))
        if self.target.cubin.workaround_shared:
            added += symbols.workaround_symbols(self.target, places[_RESERVED])
        if self.target.cubin.is_of_cuda_13:
            notes = enumerate((forms.TOOLKIT_NOTE, forms.INFO_NOTE), start=_TOOLKIT_NOTE_INDEX)
            added += [Symbol(name, elf.STT_SECTION, 0, index, 0, 0) for index, name in notes]
        if _CALL_GRAPH in places:
            added.append(Symbol(".nv.callgraph", elf.STT_SECTION, 0, places[_CALL_GRAPH], 0, 0))
        table, strings, locals_end = symbols.symbol_table(self.source, self.bodies, self.numbers, places, added)
        return [
            _section(".strtab", elf.SHT_STRTAB, strings, alignment=1),
            _section(".symtab", elf.SHT_SYMTAB, table, 0, ly.STRINGS_INDEX, locals_end, 8, elf.SYMBOL.itemsize),
        ]

    def _find(self, name: str) -> int:
        return self.source.layout.by_name.get(name, 0)


def _section(
    name: str,
    kind: int,
    content: bytes,
    flags: int = 0,
    link: int = 0,
    info: int = 0,
    alignment: int = 4,
    entry_size: int = 0,
) -> Section:
    return ly.new_tuple(Section, (name, kind, flags, len(content), link, info, alignment, entry_size, content))
