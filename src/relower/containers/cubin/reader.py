"""Read a cubin of any architecture. What only porting cannot handle is noted, not raised."""

import math
import struct
from functools import lru_cache
from itertools import chain

from relower.containers import elf
from relower.containers.cubin import attributes as at
from relower.containers.cubin import layout as ly
from relower.containers.cubin.layout import INSTRUCTION_SIZE, Layout, Parts
from relower.containers.cubin.model import Cubin, Data, DataRelocation, Function, Handle
from relower.containers.cubin.patches import Patches
from relower.containers.cubin.portable import SOURCE_SMS, find_obstacle
from relower.containers.cubin.relocations import NO_RELOCATIONS
from relower.errors import BadInput

_FIGURES = frozenset({at.REGCOUNT, at.FRAME_SIZE, at.MIN_STACK_SIZE})
_PARAMETERS = frozenset({at.KPARAM_INFO, at.KPARAM_INFO_V2})
_TRAITS = frozenset(
    {at.PARAM_CBANK, at.EXTERNS, at.MAX_THREADS, at.REQNTID, at.NUM_BARRIERS, at.INDIRECT_BRANCH_TARGETS}
)
_OWNED = {".nv.info.": "info", ".nv.constant0.": "parameters", ".nv.constant2.": "literals", ".nv.shared.": "shared"}
_MOST_BARRIERS = 16
_FIGURE = struct.Struct("<4xII")  # a whole record
_PARAMETER = struct.Struct("<4xHHI")
_BLOCK = struct.Struct("<III")
_VIRTUAL_SM = struct.Struct("<26xB")  # after the note's header, owner and version


def architecture(blob: bytes) -> int:
    """The SM that a cubin's code is for, from its header alone."""
    return ly.real_sm(ly.open_cubin(blob).header)


def read_cubin(blob: bytes) -> Cubin:
    layout, for_code = ly.read_layout(blob)
    parts = _find_parts(layout)
    infos = [each.content for each in layout.sections if each.type == ly.SHT_INFO and each.name == ".nv.info"]
    attributes = at.parse(infos[0] if len(infos) == 1 else b"".join(at.parse(each).content for each in infos))
    figures, data = _figures(attributes, len(layout.symbols)), _data(layout)
    contents = tuple([each.content for each in data.values()])
    functions = tuple([_function(layout, one, figures, contents) for one in parts])
    if for_code:
        patches = Patches(layout, for_code, parts)
        relocations, obstacles = patches.relocations(), patches.obstacles() if layout.sm in SOURCE_SMS else {}
        for function, one in zip(functions, parts, strict=True):
            function.relocations = relocations.get(one.text, NO_RELOCATIONS)
            function.obstacle = function.obstacle or obstacles.get(one.text)
    return Cubin(layout.sm, _virtual_sm(layout), functions, data, layout.symbols, layout, parts, attributes)


def _virtual_sm(layout: Layout) -> int:
    if layout.header["abi_version"] == 7:
        return layout.header["flags"] >> 16 & 0xFF
    for section in layout.sections:
        if section.name in (".note.nv.cuinfo", ".note.nv.cuver") and len(section.content) >= _VIRTUAL_SM.size:
            return int(_VIRTUAL_SM.unpack_from(section.content)[0])
    raise BadInput("damaged cubin: the note that names its virtual architecture is missing")


def _find_parts(layout: Layout) -> list[Parts]:
    sections, symbols, by_text, owned = layout.sections, layout.symbols, {}, []
    for index, section in enumerate(sections):
        if section.flags & elf.SHF_EXECINSTR and ly.is_code(section):
            symbol = ly.function_symbol(section)
            if not 0 < symbol < len(symbols.names) or symbols.sections[symbol] != index:
                raise BadInput(f"damaged cubin: {section.name!r} has no symbol")
            if symbols.values[symbol] or not section.content or len(section.content) % INSTRUCTION_SIZE:
                raise BadInput(f"damaged cubin: {section.name!r} does not hold whole instructions")
            by_text[index] = Parts(index, symbol, at.NO_ATTRIBUTES)
        if section.info and (role := _OWNED.get(section.name[: section.name.find(".", 4) + 1])):
            owned.append((index, section, role))

    for index, section, role in owned:
        if section.info not in by_text or getattr(by_text[section.info], role):
            raise BadInput(f"damaged cubin: {section.name!r} belongs to no function")
        setattr(by_text[section.info], role, index)

    for index, home in enumerate(symbols.sections):
        if home in by_text and symbols.infos[index] != elf.STT_SECTION:
            value, size = symbols.values[index], symbols.sizes[index]
            if (value | size) % INSTRUCTION_SIZE or value + size > sections[home].size:
                raise BadInput(f"damaged cubin: {symbols.names[index]!r} lies outside its code")
            if index != by_text[home].symbol:
                by_text[home].callees.append(index)

    for parts in by_text.values():
        parts.attributes = at.parse(sections[parts.info].content)
    return list(by_text.values())


def _figures(attributes: at.Attributes, symbol_count: int) -> dict[int, dict[int, int]]:
    """Register counts and stack sizes, by attribute and symbol."""
    figures: dict[int, dict[int, int]] = {name: {} for name in _FIGURES}
    content, starts = attributes.content, attributes.starts
    for name, start, end in zip(attributes.names, starts, starts[1:], strict=False):
        if name in figures:
            if end - start != _FIGURE.size:
                raise BadInput(f"damaged cubin: attribute {name:#x} has {end - start} bytes")
            symbol, value = _FIGURE.unpack_from(content, start)
            if symbol >= symbol_count or (value > 255 and name == at.REGCOUNT):
                raise BadInput(f"damaged cubin: attribute {name:#x} gives {value:,} for symbol {symbol:,}")
            figures[name][symbol] = value
    return figures


def _function(layout: Layout, parts: Parts, figures: dict[int, dict[int, int]], data: tuple[bytes, ...]) -> Function:
    sections, symbols, own = layout.sections, layout.symbols, parts.symbol
    text, name, bank_size = sections[parts.text], symbols.names[own], sections[parts.parameters].size
    patched = []
    if parts.parameters in layout.relocations:
        patched = sorted(each for each in layout.patching(parts.parameters) if each.type in ly.HANDLE_RELOCATIONS)
    if patched and patched[-1].offset + 4 > bank_size:
        raise BadInput(f"damaged cubin: a handle of {name!r} lies outside its bank")
    base, size = patched[0].offset if patched else bank_size, 0
    externs: tuple[str, ...] = ()
    barriers = text.flags >> ly.BARRIERS_SHIFT & 0x1F
    max_threads = None
    jump_targets: dict[int, tuple[int, ...]] = {}
    for trait, payload in parts.attributes.among(_TRAITS):
        if trait == at.PARAM_CBANK:
            bank, base, size = at.fields(at.BANK, payload)
            if bank >= len(symbols.names) or symbols.sections[bank] != parts.parameters:
                raise BadInput(f"damaged cubin: the parameters of {name!r} have no bank")
            if base + size > bank_size:
                raise BadInput(f"damaged cubin: the parameters of {name!r} lie outside their bank")
        elif trait == at.EXTERNS:
            if max(indices := at.words(payload), default=0) >= len(symbols.names):
                raise BadInput(f"damaged cubin: {name!r} calls a symbol that does not exist")
            externs += tuple([symbols.names[index] for index in indices])
        elif trait == at.NUM_BARRIERS:
            barriers = int.from_bytes(payload[:1])
        elif trait == at.INDIRECT_BRANCH_TARGETS:
            jump_targets |= _jump_targets(text, payload)
        else:
            max_threads = math.prod(at.fields(_BLOCK, payload))
    if barriers > _MOST_BARRIERS:
        raise BadInput(f"damaged cubin: {name!r} claims {barriers} barriers")
    callees = [(symbols.values[each], symbols.sizes[each]) for each in parts.callees] if parts.callees else []
    return Function(
        name=name,
        is_kernel=bool(symbols.others[own] & ly.STO_KERNEL),
        code=text.content,
        registers=figures[at.REGCOUNT].get(own, text.info >> 24),
        parameter_base=base,
        parameter_size=size,
        parameters=_parameters(parts.attributes.only(_PARAMETERS)),
        max_threads=max_threads,
        shared_size=sections[parts.shared].size,
        frame_size=figures[at.FRAME_SIZE].get(own, 0),
        stack_size=figures[at.MIN_STACK_SIZE].get(own, 0),
        barriers=barriers,
        callees=tuple(sorted(callees)),
        literals=sections[parts.literals].content,
        jump_targets=jump_targets,
        relocations=NO_RELOCATIONS,
        obstacle=find_obstacle(layout, parts, base + size),
        externs=externs,
        module_data=data,
        handles=tuple([Handle(place - base, kind, symbols.names[k], k) for place, kind, k, _ in patched]),
    )


@lru_cache(maxsize=4096)
def _parameters(records: bytes) -> tuple[tuple[int, int], ...]:
    """A template's kernels all have the same."""
    listed = []
    for name, _, payload in at.parse(records):
        ordinal, offset, packed = at.fields(_PARAMETER, payload)
        listed.append((ordinal, offset, packed >> 18 if name == at.KPARAM_INFO else packed & 0xFFFF))
    return tuple((offset, size) for _, offset, size in sorted(listed))


def _jump_targets(text: ly.Section, payload: bytes) -> dict[int, tuple[int, ...]]:
    found = at.branches(payload)
    offsets = [0, *found.offsets, *chain.from_iterable(found.targets)]
    if math.gcd(INSTRUCTION_SIZE, *offsets) != INSTRUCTION_SIZE or max(offsets) >= text.size:
        raise BadInput(f"damaged cubin: an attribute of {text.name!r} names an offset that holds no instruction")
    return dict(zip(found.offsets, found.targets, strict=True))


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
