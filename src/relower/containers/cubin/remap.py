"""Move what a cubin says about one function onto that function's new code."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from relower.arch import TARGET_OF, Target
from relower.containers import elf
from relower.containers.cubin import attributes as at
from relower.containers.cubin import layout as ly
from relower.containers.cubin.forms import mercury_version
from relower.containers.cubin.layout import INSTRUCTION_SIZE, Parts
from relower.containers.cubin.model import Body, Function, Trap, Use
from relower.containers.cubin.portable import COPIED, FORMATS, OFFSET_LISTS
from relower.containers.cubin.relocations import Patch
from relower.errors import BadInput

_TYPES = np.zeros(max(Patch) + 1, np.uint32)
_TYPES[[Patch.ADDRESS_LOW, Patch.ADDRESS_HIGH]] = ly.R_CUDA_ABS32_LO_32, ly.R_CUDA_ABS32_HI_32
_TYPES[Patch.CALL_TARGET] = ly.R_CUDA_ABS55_16_34
_NO_REGISTER = b"\xff" * 4
_CHANGING = {at.PARAM_CBANK, at.MAXREG_COUNT, at.EXTERNS, at.INDIRECT_BRANCH_TARGETS, *OFFSET_LISTS}
_COPY = -1  # in the place of an id
_WORTH_ARRAYS = 128  # bytes of a list
_NO_INSTRUCTION = "damaged cubin: an attribute names an offset that holds no instruction"


def function_attributes(
    target: Target, function: Function, parts: Parts, body: Body | Trap, registers: int, numbers: Sequence[int]
) -> bytes:
    """The function's .nv.info section. `numbers` gives the new index of each source symbol."""
    old, records = parts.attributes, []
    for name, first, end in _steps(old.names, old.forms):
        if name == _COPY:
            records.append(old.records(first, end))
        elif name == at.PARAM_CBANK:
            symbol, _, size = at.BANK.unpack(old.value(first))
            records.append(at.pack(name, at.SIZED, at.BANK.pack(numbers[symbol], target.bank0.parameters, size)))
        elif name == at.MAXREG_COUNT:
            records.append(at.pack_number(name, at.HALF, max(int.from_bytes(old.value(first), "little"), registers)))
        elif name == at.EXTERNS:
            records.append(at.pack_words(name, [numbers[symbol] for symbol in at.words(old.value(first))]))
        elif isinstance(body, Body):
            records.append(_about_instructions(name, old.value(first), parts, body))

    may_reserve = function.is_kernel and at.RESERVED_SMEM_USED not in old.names
    before, after = _of_target(target.sm, _sparse_mask(body), function.barriers, may_reserve)
    return b"".join([before, *records, after])


@lru_cache(maxsize=4096)
def _steps(names: bytes, forms: bytes) -> list[tuple[int, int, int]]:
    """Each is a run of records to copy, or one to rewrite. Only a trap has any of an unknown kind."""
    steps, first = [], 0
    known = [name if FORMATS.get(name) == form else None for name, form in zip(names, forms, strict=True)]
    for name, run in groupby(_COPY if each in COPIED else each for each in known):
        end = first + len(list(run))
        if name == _COPY:
            steps.append((_COPY, first, end))
        elif name in _CHANGING:
            steps += [(name, place, place + 1) for place in range(first, end)]
        first = end
    return steps


@cache
def _of_target(sm: int, sparse_mask: int, barriers: int, may_reserve: bool) -> tuple[bytes, bytes]:
    """The records before the source's, and those after them."""
    target, records = TARGET_OF[sm], [at.pack_number(at.SPARSE_MMA_MASK, at.HALF, sparse_mask)]
    if target.cubin.abi == 8:
        if barriers:
            records.append(at.pack_number(at.NUM_BARRIERS, at.BYTE, barriers))
        records.append(at.pack_number(at.VRC_CTA_INIT_COUNT, at.BYTE, 0))
    records.append(mercury_version(target))
    if target.cubin.workaround_shared and may_reserve:
        records.append(at.pack_number(at.RESERVED_SMEM_USED, at.FLAG, 0))
    records.append(at.pack_words(at.SW_WAR, [target.cubin.workarounds]))
    return at.pack_words(at.CUDA_API_VERSION, [target.cubin.toolkit.number]), b"".join(records)


def _sparse_mask(body: Body | Trap) -> int:
    if isinstance(body, Trap) or not body.uses:
        return 0
    return 0x10 * (Use.SPARSE_FLOAT_MMA in body.uses) | 0x20 * (Use.SPARSE_INTEGER_MMA in body.uses)


def _about_instructions(name: int, payload: bytes, parts: Parts, body: Body) -> bytes:
    if name in OFFSET_LISTS:
        record = _moved_list(name, payload, body.counterparts)
        return _mask_registers(parts, len(payload) // 4) + record if name == at.COOP_GROUP_INSTR_OFFSETS else record
    found, values = at.branches(payload), list(at.words(payload))
    landings = {targets: _moved(body.landings, targets) for targets in set(found.targets)}  # unrolled code repeats them
    for start, offset, targets in zip(
        found.starts, _moved(body.counterparts, found.offsets), found.targets, strict=True
    ):
        values[start], values[start + 3 : start + 3 + len(targets)] = offset, landings[targets]
    return at.pack_words(name, values)


def _mask_registers(parts: Parts, count: int) -> bytes:
    """CUDA 12 always lists a mask register beside each cooperative instruction. CUDA 11 lists none."""
    if (place := parts.attributes.names.find(at.COOP_GROUP_MASK_REGIDS)) >= 0:
        return parts.attributes.records(place, place + 1)
    return at.pack(at.COOP_GROUP_MASK_REGIDS, at.SIZED, _NO_REGISTER * count)


def _moved(places: NDArray[np.int64], offsets: Sequence[int]) -> list[int]:
    if (
        max(offsets, default=0) >= len(places) * INSTRUCTION_SIZE
        or math.gcd(INSTRUCTION_SIZE, *offsets) < INSTRUCTION_SIZE
    ):
        raise BadInput(_NO_INSTRUCTION)
    return [places.item(offset // INSTRUCTION_SIZE) for offset in offsets]


def _moved_list(name: int, payload: bytes, places: NDArray[np.int64]) -> bytes:
    width = OFFSET_LISTS[name]
    if len(payload) < _WORTH_ARRAYS or len(payload) % (4 * width):
        listed = list(at.words(payload, width))
        listed[::width] = _moved(places, listed[::width])
        return at.pack_words(name, listed)
    values = np.frombuffer(payload, "<u4").copy()
    offsets = values[::width]
    if offsets.max() >= len(places) * INSTRUCTION_SIZE or (offsets % INSTRUCTION_SIZE).any():
        raise BadInput(_NO_INSTRUCTION)
    values[::width] = places[offsets // INSTRUCTION_SIZE]
    return at.pack(name, at.SIZED, values.tobytes())


def code_relocations(function: Function, body: Body, numbers: NDArray[np.int64]) -> bytes:
    old, records = function.relocations, np.empty(len(function.relocations), elf.RELA)
    is_inside = old.into_own_code & (old.addends != 0)  # else it is the function's address, ahead of any new prologue
    records["offset"], records["type"] = body.counterparts[old.offsets // INSTRUCTION_SIZE], _TYPES[old.patches]
    records["addend"] = np.where(is_inside, body.landings[old.addends * is_inside // INSTRUCTION_SIZE], old.addends)
    records["symbol"] = numbers[old.symbol_indices]
    return records.tobytes()


def extent(function: Function, body: Body, start: int, size: int) -> tuple[int, int]:
    """Where a callee inside this code now lies. The last one takes the padding, as it did in the source."""
    moved = body.landings.item(start // INSTRUCTION_SIZE)
    if start + size == len(function.code):
        return moved, len(body.code) - moved
    return moved, body.landings.item((start + size) // INSTRUCTION_SIZE) - moved
