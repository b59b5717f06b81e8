"""The target's symbol table: the source's, less what is dropped, plus what the target reserves."""

from collections.abc import Mapping, Sequence

import numpy as np

from relower.arch import Target
from relower.containers import elf
from relower.containers.cubin import forms, remap
from relower.containers.cubin.layout import Symbol
from relower.containers.cubin.model import Body, Cubin, Trap
from relower.containers.cubin.portable import is_dropped

_WEAK = elf.STB_WEAK << 4
_STO_RESERVED_SHARED = 0xA0
RESERVED = ".nv.shared.reserved.0"


def renumber(source: Cubin, bodies: Sequence[Body | Trap]) -> list[int]:
    """The new index of each symbol; 0 for one that is dropped."""
    dropped_sections = np.array([is_dropped(section) for section in source.layout.sections])
    kept = ~dropped_sections[source.layout.symbol_table["section"]]
    for parts, body in zip(source.parts, bodies, strict=True):
        if isinstance(body, Trap):
            kept[parts.callees] = False
    kept[0] = True
    return ((np.cumsum(kept) - 1) * kept).tolist()  # type: ignore[no-any-return]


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
    """The table, its strings and its count of leading local symbols. `places` renumbers the sections."""
    table = source.layout.symbol_table.copy()
    values, sizes = table["value"], table["size"]
    for function, parts, body in zip(source.functions, source.parts, bodies, strict=True):
        sizes[parts.symbol] = len(body.code)
        if isinstance(body, Body):
            for callee in parts.callees:
                values[callee], sizes[callee] = remap.extent(function, body, *source.symbols[callee][-2:])
    table = table[[0, *np.flatnonzero(numbers).tolist()]]
    table["section"] = [places[section] for section in table["section"].tolist()]

    # The source's strings stay where they are, as prototypes point into them too.
    strings = source.layout.strings
    names, offsets = elf.string_table([symbol.name for symbol in added])
    rows = [(len(strings) + offset, *symbol[1:]) for offset, symbol in zip(offsets, added, strict=True)]
    is_global = np.append(table["info"] >> 4 == elf.STB_GLOBAL, True)
    return (
        table.tobytes() + np.array(rows, elf.SYMBOL).tobytes(),
        strings + names + forms.SIGNATURE,
        int(is_global.argmax()),
    )
