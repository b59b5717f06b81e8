"""The target's symbol table: the source's, less what is dropped, plus what the target reserves."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, compress, starmap
from operator import mul

from relower.arch import Target
from relower.containers import elf
from relower.containers.cubin import forms, remap
from relower.containers.cubin.layout import Symbol
from relower.containers.cubin.model import Body, Cubin, Trap

_WEAK = elf.STB_WEAK << 4
_STO_RESERVED_SHARED = 0xA0
RESERVED = ".nv.shared.reserved.0"


def renumber(source: Cubin, bodies: Sequence[Body | Trap]) -> list[int]:
    """The new index of each symbol; 0 for one that is dropped."""
    is_dropped = source.layout.is_dropped
    kept = [not is_dropped[home] for home in source.symbols.sections]
    for parts, body in zip(source.parts, bodies, strict=True):
        for callee in parts.callees if isinstance(body, Trap) else ():
            kept[callee] = False
    kept[0] = False  # it keeps its index, and is not counted
    return list(map(mul, accumulate(kept), kept))


def reserved_symbols(target: Target, section: int, any_shared: bool) -> list[Symbol]:
    in_use = target.cubin.reserved_shared_in_use
    symbols = [
        Symbol(".nv.reservedSmem.offset0", _WEAK | elf.STT_OBJECT, 0, elf.SHN_UNDEF, in_use, 4),
        Symbol("__nv_reservedSMEM_offset_0_alias", _WEAK, _STO_RESERVED_SHARED, section, in_use, 0),
    ]
    if target.cubin.abi == 8 and any_shared:
        symbols.append(
            Symbol(".nv.reservedSmem.cap", _WEAK | elf.STT_OBJECT, 0, elf.SHN_UNDEF, target.limits.shared_base, 4)
        )
    return symbols


def workaround_symbols(target: Target, section: int) -> list[Symbol]:
    start, size = target.cubin.reserved_shared_in_use, target.cubin.workaround_shared
    return [
        Symbol(RESERVED, elf.STT_SECTION, 0, section, 0, 0),
        Symbol("__nv_reservedSMEM_gb10b_war_var", _WEAK | elf.STT_OBJECT, 0, section, start, size),
    ]


def symbol_table(
    source: Cubin,
    bodies: Sequence[Body | Trap],
    numbers: Sequence[int],
    places: Mapping[int, int],
    added: Sequence[Symbol],
) -> tuple[bytes, bytes, int]:
    """The table, its strings, and the end of its local symbols, which ptxas too mixes with others.

    `places` renumbers the sections.
    """
    old = source.symbols
    values, sizes = list(old.values), list(old.sizes)
    for function, parts, body in zip(source.functions, source.parts, bodies, strict=True):
        sizes[parts.symbol] = len(body.code)
        if isinstance(body, Body):
            for callee in parts.callees:
                values[callee], sizes[callee] = remap.extent(function, body, old.values[callee], old.sizes[callee])
    columns = old.name_offsets, old.infos, old.others, map(places.get, old.sections), values, sizes
    rows = list(compress(zip(*columns, strict=True), [True, *numbers[1:]]))

    # The source's strings stay where they are, as prototypes point into them too.
    strings = source.layout.strings
    names, offsets = elf.string_table([symbol.name for symbol in added])
    rows += [(len(strings) + offset, *symbol[1:]) for offset, symbol in zip(offsets, added, strict=True)]
    locals_end = next(at + 1 for at in reversed(range(len(rows))) if not at or rows[at][1] >> 4 == elf.STB_LOCAL)
    return b"".join(starmap(elf.SYMBOL_ROW.pack, rows)), b"".join([strings, names, forms.SIGNATURE]), locals_end
