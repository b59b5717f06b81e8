"""Move what a cubin says about one function onto that function's new code."""

import struct
from collections.abc import Sequence
from functools import reduce
from operator import or_

import numpy as np
from numpy.typing import NDArray

from relower.arch import Target
from relower.containers.cubin import attributes as at
from relower.containers.cubin import layout as ly
from relower.containers.cubin.forms import mercury_version
from relower.containers.cubin.layout import INSTRUCTION_SIZE, Parts
from relower.containers.cubin.model import Body, Function, Patch, Trap, Use
from relower.containers.cubin.portable import COPIED, FORMATS, OFFSET_LISTS
from relower.errors import BadInput

RELA = struct.Struct("<QIIq")
_TYPES = {
    Patch.ADDRESS_LOW: ly.R_CUDA_ABS32_LO_32,
    Patch.ADDRESS_HIGH: ly.R_CUDA_ABS32_HI_32,
    Patch.CALL_TARGET: ly.R_CUDA_ABS55_16_34,
}
_NO_REGISTER = 0xFFFFFFFF


def function_attributes(
    target: Target, function: Function, parts: Parts, body: Body | Trap, registers: int, numbers: Sequence[int]
) -> bytes:
    """The function's .nv.info section. `numbers` gives the new index of each source symbol."""
    records = [at.pack_words(at.CUDA_API_VERSION, [target.cubin.toolkit.number])]
    for name, kind, value in parts.attributes:
        if FORMATS.get(name) != kind:
            continue  # only a trap gets here with such an attribute
        if name in COPIED:
            records.append(at.pack(name, kind, value))
        elif name == at.PARAM_CBANK:
            symbol, _, size = at.BANK.unpack(value)
            records.append(at.pack(name, kind, at.BANK.pack(numbers[symbol], target.bank0.parameters, size)))
        elif name == at.MAXREG_COUNT:
            records.append(at.pack_number(name, kind, max(int.from_bytes(value, "little"), registers)))
        elif name == at.EXTERNS:
            records.append(at.pack_words(name, [numbers[symbol] for symbol in at.words(value)]))
        elif isinstance(body, Body):
            records.append(_about_instructions(name, value, parts, body))

    records.append(at.pack_number(at.SPARSE_MMA_MASK, at.HALF, _sparse_mask(body)))
    if target.cubin.abi == 8:
        if function.barriers:
            records.append(at.pack_number(at.NUM_BARRIERS, at.BYTE, function.barriers))
        records.append(at.pack_number(at.VRC_CTA_INIT_COUNT, at.BYTE, 0))
    records.append(mercury_version(target))
    is_declared = any(name == at.RESERVED_SMEM_USED for name, _, _ in parts.attributes)
    if target.cubin.workaround_shared and function.is_kernel and not is_declared:
        records.append(at.pack_number(at.RESERVED_SMEM_USED, at.FLAG, 0))
    records.append(at.pack_words(at.SW_WAR, [target.cubin.workarounds]))
    return b"".join(records)


def _sparse_mask(body: Body | Trap) -> int:
    if isinstance(body, Trap) or not body.uses:
        return 0
    return 0x10 * (Use.SPARSE_FLOAT_MMA in body.uses) | 0x20 * (Use.SPARSE_INTEGER_MMA in body.uses)


def _about_instructions(name: int, payload: bytes, parts: Parts, body: Body) -> bytes:
    if name in OFFSET_LISTS:
        width = OFFSET_LISTS[name]
        values = list(at.words(payload, width))
        values[::width] = _moved(body.counterparts, values[::width])
        record = at.pack_words(name, values)
        if name == at.COOP_GROUP_INSTR_OFFSETS:
            return _mask_registers(parts, len(values)) + record
        return record
    if name == at.INDIRECT_BRANCH_TARGETS:
        values = []
        for branch, spare, targets in at.branches(payload):
            values += [*_moved(body.counterparts, [branch]), spare, len(targets), *_moved(body.landings, targets)]
        return at.pack_words(name, values)
    return b""


def _mask_registers(parts: Parts, count: int) -> bytes:
    """CUDA 12 always lists a mask register beside each cooperative instruction. CUDA 11 lists none."""
    for name, kind, payload in parts.attributes:
        if name == at.COOP_GROUP_MASK_REGIDS:
            return at.pack(name, kind, payload)
    return at.pack_words(at.COOP_GROUP_MASK_REGIDS, [_NO_REGISTER] * count)


def _moved(places: NDArray[np.int64], offsets: Sequence[int]) -> list[int]:
    if max(offsets, default=0) >= len(places) * INSTRUCTION_SIZE or reduce(or_, offsets, 0) % INSTRUCTION_SIZE:
        raise BadInput("damaged cubin: an attribute names an offset that holds no instruction")
    moved: list[int] = places[np.array(offsets, np.int64) // INSTRUCTION_SIZE].tolist()
    return moved


def code_relocations(function: Function, body: Body, numbers: Sequence[int]) -> bytes:
    records = []
    for relocation in function.relocations:
        addend = relocation.addend
        if relocation.into_own_code and addend:  # with none it is the function's address, ahead of any new prologue
            addend = body.landings.item(addend // INSTRUCTION_SIZE)
        offset = body.counterparts.item(relocation.offset // INSTRUCTION_SIZE)
        records.append(RELA.pack(offset, _TYPES[relocation.patch], numbers[relocation.symbol_index], addend))
    return b"".join(records)


def extent(function: Function, body: Body, start: int, size: int) -> tuple[int, int]:
    """Where a callee inside this code now lies. The last one takes the padding, as it did in the source."""
    moved = body.landings.item(start // INSTRUCTION_SIZE)
    if start + size == len(function.code):
        return moved, len(body.code) - moved
    return moved, body.landings.item((start + size) // INSTRUCTION_SIZE) - moved
