"""Read the relocations of all a cubin's code at once, and tell which of them a port can carry."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from relower.containers import elf
from relower.containers.cubin import layout as ly
from relower.containers.cubin.layout import INSTRUCTION_SIZE, Layout, Parts, Section
from relower.containers.cubin.relocations import CodeRelocations, Column, Patch
from relower.errors import BadInput, Reason, Refused

_PATCHES = np.zeros(256, np.int64)  # by the type of relocation
_PATCHES[[ly.R_CUDA_ABS32_LO_32, ly.R_CUDA_ABS32_HI_32]] = Patch.ADDRESS_LOW, Patch.ADDRESS_HIGH
_PATCHES[[ly.R_CUDA_ABS47_34, ly.R_CUDA_ABS55_16_34]] = Patch.CALL_TARGET

# The bits of an instruction that each relocation of a source fills.
_FILLS = {
    ly.R_CUDA_ABS32_LO_32: (1 << 32) - 1 << 32,
    ly.R_CUDA_ABS32_HI_32: (1 << 32) - 1 << 32,
    ly.R_CUDA_ABS47_34: (1 << 47) - 1 << 34,
}
_FILLED = np.array([divmod(_FILLS.get(kind, 0), 1 << 64)[::-1] for kind in range(256)], np.uint64)


class _Columns(NamedTuple):
    sections: Column  # that they patch
    offsets: Column
    kinds: Column
    symbols: Column
    addends: Column


class Patches:
    """By code section."""

    def __init__(self, layout: Layout, tables: Sequence[Section], parts: Sequence[Parts]) -> None:
        self._layout, self._all = layout, _read(layout, tables)
        self._own = np.zeros(len(layout.sections), np.int64)
        self._own[[each.text for each in parts]] = [each.symbol for each in parts]

    def relocations(self) -> dict[int, CodeRelocations]:
        """Those of a known type."""
        patches = _PATCHES.take(self._all.kinds, mode="clip")
        known = patches.nonzero()[0]
        sections, offsets, _, symbols, addends = (column[known] for column in self._all)
        is_own, sizes = symbols == self._own[sections], _sizes(self._layout)[sections]
        inside = addends * is_own
        for at in sections[((offsets | inside) % INSTRUCTION_SIZE != 0) | (inside < 0) | (inside > sizes)][:1].tolist():
            raise BadInput(f"damaged cubin: a relocation of {self._layout.sections[at].name!r} names no instruction")
        patches, names = patches[known], self._layout.symbols.names
        return {
            section: CodeRelocations(offsets[at], patches[at], addends[at], is_own[at], symbols[at], names)
            for section, at in _spans(sections)
        }

    def obstacles(self) -> dict[int, Refused]:
        sections, offsets, kinds, symbols, addends = self._all
        spans, filled = dict(_spans(sections)), _FILLED.take(kinds, 0, mode="clip")
        words, numbers = np.empty_like(filled), offsets // INSTRUCTION_SIZE
        for at, span in spans.items():
            code = self._layout.sections[at].content
            np.ndarray((len(code) // INSTRUCTION_SIZE, 2), "<u8", code).take(numbers[span], 0, words[span])
        is_doubtful = (words & filled).any(axis=1) | (filled[:, 0] == 0) | (offsets % INSTRUCTION_SIZE != 0)
        is_outside = symbols != self._own[sections]
        for symbol, addend in set(zip(symbols[is_outside].tolist(), addends[is_outside].tolist(), strict=True)):
            if not stays_valid(self._layout, symbol, addend):
                is_doubtful |= is_outside & (symbols == symbol)
        found = {at: self._obstacle(at, spans[at]) for at in set(sections[is_doubtful].tolist())}
        return {at: obstacle for at, obstacle in found.items() if obstacle}

    def _obstacle(self, section: int, span: slice) -> Refused | None:
        layout, code = self._layout, self._layout.sections[section].content
        for _, offset, kind, symbol, addend in zip(*(column[span].tolist() for column in self._all), strict=True):
            if kind not in _FILLS:
                return Refused(Reason.UNKNOWN_RELOCATION, f"relocation {kind} at {offset:#x}")
            if int.from_bytes(code[offset : offset + INSTRUCTION_SIZE], "little") & _FILLS[kind]:
                return Refused(Reason.UNKNOWN_RELOCATION, f"relocation {kind} at {offset:#x} has an addend in the code")
            if symbol != self._own[section] and not stays_valid(layout, symbol, addend):
                return Refused(Reason.UNKNOWN_RELOCATION, f"{offset:#x} points into {layout.symbols.names[symbol]!r}")
        return None


def stays_valid(layout: Layout, index: int, addend: int) -> bool:
    """Whether an address means the same after code has moved: it is data, or the start of a function."""
    home = layout.symbols.sections[index]
    if home == elf.SHN_UNDEF or home >= len(layout.sections):
        return index != 0 and layout.symbols.infos[index] & 0xF not in ly.REFERENCES
    section = layout.sections[home]
    if section.flags & elf.SHF_EXECINSTR:
        return addend == 0 and index == ly.function_symbol(section)
    return section.name in ly.DATA_SECTIONS


def _read(layout: Layout, tables: Sequence[Section]) -> _Columns:
    """In the order of the columns. An instruction's bits are no addend."""
    plain, with_addends = ([each for each in tables if each.type == kind] for kind in (elf.SHT_REL, elf.SHT_RELA))
    counts = [ly.count_records(each, elf.REL_ROW) for each in plain]
    first = sum(counts)
    counts += [ly.count_records(each, elf.RELA_ROW) for each in with_addends]
    words, tables = np.zeros((sum(counts), 3), np.int64), plain + with_addends
    words[:first, :2] = np.frombuffer(b"".join([each.content for each in plain]), "<i8").reshape(-1, 2)
    words[first:] = np.frombuffer(b"".join([each.content for each in with_addends]), "<i8").reshape(-1, 3)
    offsets, infos, addends = words.T
    found = _Columns(np.repeat([each.info for each in tables], counts), offsets, *_halves(infos), addends)
    is_misplaced = (found.symbols >= len(layout.symbols)) | (offsets < 0) | (offsets >= _sizes(layout)[found.sections])
    if is_misplaced.any():
        raise ly.misplaced(tables[np.cumsum(counts).searchsorted(is_misplaced.argmax(), "right")])
    places = found.sections << 47 | offsets  # both have been bounded
    order = places.argsort(kind="stable")
    if not np.diff(places[order]).all():
        order = np.lexsort(found[::-1])
    return _Columns(*[column[order] for column in found])


def _halves(words: Column) -> tuple[Column, Column]:
    return words & 0xFFFFFFFF, words >> 32 & 0xFFFFFFFF


def _sizes(layout: Layout) -> Column:
    return np.array([section.size for section in layout.sections], np.int64)


def _spans(sections: Column) -> list[tuple[int, slice]]:
    firsts = np.flatnonzero(np.diff(sections, prepend=-1)).tolist()
    return list(zip(sections[firsts].tolist(), map(slice, firsts, [*firsts[1:], len(sections)]), strict=True))
