"""Read a cubin of any architecture. What only porting cannot handle is noted, not raised."""

import math
import struct
from functools import lru_cache

import numpy as np

from relower.containers import elf
from relower.containers.cubin import attributes as at
from relower.containers.cubin import layout as ly
from relower.containers.cubin.layout import INSTRUCTION_SIZE, Layout, Parts, Section
from relower.containers.cubin.model import Cubin, Data, DataRelocation, Function, Handle
from relower.containers.cubin.portable import find_obstacle
from relower.containers.cubin.relocations import NO_RELOCATIONS, CodeRelocations, Patch
from relower.errors import BadInput

_PATCHES = np.zeros(256, np.int64)  # by the type of relocation
_PATCHES[[ly.R_CUDA_ABS32_LO_32, ly.R_CUDA_ABS32_HI_32]] = Patch.ADDRESS_LOW, Patch.ADDRESS_HIGH
_PATCHES[[ly.R_CUDA_ABS47_34, ly.R_CUDA_ABS55_16_34]] = Patch.CALL_TARGET
_OWNED = {".nv.info": "info", ".nv.constant0": "parameters", ".nv.constant2": "literals", ".nv.shared": "shared"}
_MOST_BARRIERS = 16
_PAIR = struct.Struct("<II")
_PARAMETER = struct.Struct("<4xHHI")
_BLOCK = struct.Struct("<III")
_VIRTUAL_SM = struct.Struct("<26xB")  # after the note's header, owner and version


def architecture(blob: bytes) -> int:
    """The SM that a cubin's code is for, from its header alone."""
    return ly.real_sm(ly.open_cubin(blob).header)


def read_cubin(blob: bytes) -> Cubin:
    layout = ly.read_layout(blob)
    parts = _find_parts(layout)
    module_attributes = [
        attribute
        for section in layout.sections
        if section.type == ly.SHT_INFO and section.name == ".nv.info"
        for attribute in at.parse(section.content)
    ]
    figures = _figures(module_attributes, len(layout.symbols))
    data = _data(layout)
    contents = tuple(each.content for each in data.values())
    return Cubin(
        sm=layout.sm,
        virtual_sm=_virtual_sm(layout),
        functions=tuple(_function(layout, one, figures, contents) for one in parts),
        data=data,
        symbols=layout.symbols,
        layout=layout,
        parts=parts,
        attributes=module_attributes,
    )


def _virtual_sm(layout: Layout) -> int:
    if layout.header["abi_version"] == 7:
        return int(layout.header["flags"]) >> 16 & 0xFF
    for section in layout.sections:
        if section.name in (".note.nv.cuinfo", ".note.nv.cuver") and len(section.content) >= _VIRTUAL_SM.size:
            return int(_VIRTUAL_SM.unpack_from(section.content)[0])
    raise BadInput("damaged cubin: the note that names its virtual architecture is missing")


def _find_parts(layout: Layout) -> list[Parts]:
    by_text = {}
    for index, section in enumerate(layout.sections):
        if section.flags & elf.SHF_EXECINSTR and not section.flags & ly.SHF_MERCURY:
            symbol = ly.function_symbol(section)
            if not 0 < symbol < len(layout.symbols) or layout.symbols[symbol].section != index:
                raise BadInput(f"damaged cubin: {section.name!r} has no symbol")
            if layout.symbols[symbol].value or not section.content or len(section.content) % INSTRUCTION_SIZE:
                raise BadInput(f"damaged cubin: {section.name!r} does not hold whole instructions")
            by_text[index] = Parts(index, symbol)

    for index, section in enumerate(layout.sections):
        if section.info and (role := _OWNED.get(section.name[: max(0, section.name.find(".", 4))])):
            if section.info not in by_text or getattr(by_text[section.info], role):
                raise BadInput(f"damaged cubin: {section.name!r} belongs to no function")
            setattr(by_text[section.info], role, index)

    for index, (name, info, _, home, value, size) in enumerate(layout.symbols):
        if home in by_text and info != elf.STT_SECTION:
            if (value | size) % INSTRUCTION_SIZE or value + size > layout.sections[home].size:
                raise BadInput(f"damaged cubin: {name!r} lies outside its code")
            if index != by_text[home].symbol:
                by_text[home].callees.append(index)

    for parts in by_text.values():
        parts.attributes = at.parse(layout.sections[parts.info].content)
    return list(by_text.values())


def _figures(attributes: list[at.Attribute], symbol_count: int) -> dict[tuple[int, int], int]:
    """Register counts and stack sizes, by attribute and symbol."""
    figures = {}
    for name, _, payload in attributes:
        if name in (at.REGCOUNT, at.FRAME_SIZE, at.MIN_STACK_SIZE):
            symbol, value = at.fields(_PAIR, payload)
            if symbol >= symbol_count or (name == at.REGCOUNT and value > 255):
                raise BadInput(f"damaged cubin: attribute {name:#x} gives {value:,} for symbol {symbol:,}")
            figures[name, symbol] = value
    return figures


def _function(layout: Layout, parts: Parts, figures: dict[tuple[int, int], int], data: tuple[bytes, ...]) -> Function:
    text, symbol = layout.sections[parts.text], layout.symbols[parts.symbol]
    patched = sorted(each for each in layout.patching(parts.parameters) if each[1] in ly.HANDLE_RELOCATIONS)
    if patched and patched[-1][0] + 4 > layout.sections[parts.parameters].size:
        raise BadInput(f"damaged cubin: a handle of {symbol.name!r} lies outside its bank")
    base, size = patched[0][0] if patched else layout.sections[parts.parameters].size, 0
    externs: tuple[str, ...] = ()
    barriers = text.flags >> ly.BARRIERS_SHIFT & 0x1F
    max_threads = None
    parameters = []
    jump_targets = {}
    for attribute in parts.attributes:
        name, _, payload = attribute
        if name == at.KPARAM_INFO or name == at.KPARAM_INFO_V2:
            parameters.append(attribute)
        elif name == at.PARAM_CBANK:
            bank, base, size = at.fields(at.BANK, payload)
            if bank >= len(layout.symbols) or layout.symbols[bank].section != parts.parameters:
                raise BadInput(f"damaged cubin: the parameters of {symbol.name!r} have no bank")
            if base + size > layout.sections[parts.parameters].size:
                raise BadInput(f"damaged cubin: the parameters of {symbol.name!r} lie outside their bank")
        elif name == at.EXTERNS:
            if max(at.words(payload), default=0) >= len(layout.symbols):
                raise BadInput(f"damaged cubin: {symbol.name!r} calls a symbol that does not exist")
            externs += tuple(layout.symbols[index].name for index in at.words(payload))
        elif name in (at.MAX_THREADS, at.REQNTID):
            max_threads = math.prod(at.fields(_BLOCK, payload))
        elif name == at.NUM_BARRIERS:
            barriers = int.from_bytes(payload[:1])
        elif name == at.INDIRECT_BRANCH_TARGETS:
            for branch, _, targets in at.branches(payload):
                _require_instructions(text, (branch, *targets))
                jump_targets[branch] = targets
    if barriers > _MOST_BARRIERS:
        raise BadInput(f"damaged cubin: {symbol.name!r} claims {barriers} barriers")
    return Function(
        name=symbol.name,
        is_kernel=bool(symbol.other & ly.STO_KERNEL),
        code=text.content,
        registers=figures.get((at.REGCOUNT, parts.symbol), text.info >> 24),
        parameter_base=base,
        parameter_size=size,
        parameters=_parameters(tuple(parameters)),
        max_threads=max_threads,
        shared_size=layout.sections[parts.shared].size,
        frame_size=figures.get((at.FRAME_SIZE, parts.symbol), 0),
        stack_size=figures.get((at.MIN_STACK_SIZE, parts.symbol), 0),
        barriers=barriers,
        callees=tuple(sorted([layout.symbols[callee][-2:] for callee in parts.callees])),
        literals=layout.sections[parts.literals].content,
        jump_targets=jump_targets,
        relocations=_code_relocations(layout, parts),
        obstacle=find_obstacle(layout, parts, base + size),
        externs=externs,
        module_data=data,
        handles=tuple([Handle(place - base, kind, layout.symbols[k].name, k) for place, kind, k, _ in patched]),
    )


@lru_cache(maxsize=4096)
def _parameters(attributes: tuple[at.Attribute, ...]) -> tuple[tuple[int, int], ...]:
    """A template's kernels all have the same."""
    listed = []
    for name, _, payload in attributes:
        ordinal, offset, packed = at.fields(_PARAMETER, payload)
        listed.append((ordinal, offset, packed >> 18 if name == at.KPARAM_INFO else packed & 0xFFFF))
    return tuple((offset, size) for _, offset, size in sorted(listed))


def _require_instructions(text: Section, offsets: tuple[int, ...]) -> None:
    if math.gcd(INSTRUCTION_SIZE, *offsets) != INSTRUCTION_SIZE or max(offsets) >= text.size:
        raise BadInput(f"damaged cubin: an attribute of {text.name!r} names an offset that holds no instruction")


def _code_relocations(layout: Layout, parts: Parts) -> CodeRelocations:
    if parts.text not in layout.relocations:
        return NO_RELOCATIONS
    text, found = layout.sections[parts.text], layout.relocations[parts.text]
    patches = _PATCHES.take(found["type"], mode="clip")
    order = np.lexsort((found["addend"], found["symbol"], found["type"], found["offset"]))
    order = order[patches[order] != 0]
    offsets, indices, addends = (found[column][order].astype(np.int64) for column in ("offset", "symbol", "addend"))
    is_own = indices == parts.symbol
    inside = (addends * is_own).view(np.uint64)
    if ((offsets | addends * is_own) % INSTRUCTION_SIZE).any() or inside.max(initial=0) > text.size:
        raise BadInput(f"damaged cubin: a relocation of {text.name!r} names no instruction")
    return CodeRelocations(offsets, patches[order], addends, is_own, indices, layout.symbol_names)


def _data(layout: Layout) -> dict[int, Data]:
    data = {}
    for index, section in enumerate(layout.sections):
        if section.name in ly.DATA_SECTIONS:
            relocations = tuple(
                DataRelocation(offset, symbol, addend)
                for offset, kind, symbol, addend in sorted(layout.patching(index))
                if kind in (ly.R_CUDA_64, ly.R_CUDA_G64)
            )
            if relocations and relocations[-1].offset + 8 > len(section.content):
                raise BadInput(f"damaged cubin: a relocation lies outside {section.name!r}")
            bank = ly.DATA_SECTIONS[section.name]
            data[index] = Data(section.name, bank, section.size, section.alignment, section.content, relocations)
    return data
