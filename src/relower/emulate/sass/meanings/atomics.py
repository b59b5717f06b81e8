"""Atomics and reductions. Lanes take their turns in order."""

import operator
from collections.abc import Callable

import numpy as np

from relower.emulate.sass.instruction import Instruction, Unknown, means
from relower.emulate.sass.lanes import Fault, Values
from relower.emulate.sass.meanings.addressing import Access, accesses
from relower.emulate.sass.reals import F32, flushed
from relower.sass.columns import PU, B, D

_INTEGER: dict[str, Callable[[int, int], int]] = {
    "ADD": operator.add,
    "POPC.INC.32": lambda old, _: old + 1,
    "MIN": min,
    "MAX": max,
    "INC": lambda old, limit: 0 if old >= limit else old + 1,
    "DEC": lambda old, limit: limit if old == 0 or old > limit else old - 1,
    "AND": operator.and_,
    "OR": operator.or_,
    "XOR": operator.xor,
    "EXCH": lambda _, new: new,
}
_REAL: dict[str, type[np.floating]] = {"F32.FTZ.RN": np.float32, "F16x2.RN": np.float16, "F64.RN": np.float64}
_SWAPS = ("CAS", "CAST.SPIN")


@means("ATOM ATOMG ATOMS RED REDG")
def atomic(i: Instruction) -> None:
    operation, size = i["operation"], 8 if "64" in i["type"] else 4
    if operation not in _INTEGER and operation not in _SWAPS:
        raise Unknown("mbarrier is not emulated")
    for access in accesses(i, size, writing=True):
        # A generic ATOM that its space cannot do says so in its predicate, and ptxas's code goes another way.
        is_shared = access.space is i.wave.shared
        done = (
            (i.form.mnemonic == "ATOMS" or not _needs_loop(i, size))
            if is_shared
            else access.space is i.wave.launch.memory
        )
        if not (done or i.keeps(PU)):
            raise Fault(f"{'shared' if is_shared else 'local'} memory cannot do this atomic", int(access.lanes[0]))
        result = _apply(i, access, size) if done else None
        if i.keeps(D) and result is not None:
            i.values[D][access.lanes] = result
        if i.keeps(PU):
            i.values[PU][access.lanes] = result if i.form.mnemonic == "ATOMS" else done


def _needs_loop(i: Instruction, size: int) -> bool:
    return i["type"] in _REAL or (size == 8 and i["operation"] not in (*_SWAPS, "EXCH"))


def _apply(i: Instruction, access: Access, size: int) -> Values:
    cells, indices = access.cells(size)
    operands = i.values.get(B, i.b)[access.lanes]
    if i["type"] in _REAL:
        return _add_reals(cells, indices, operands, _REAL[i["type"]])
    olds = []
    if i["operation"] in _SWAPS:
        for index, expected, new in zip(indices.tolist(), operands.tolist(), i.c[access.lanes].tolist(), strict=True):
            olds.append(cells.item(index))
            if olds[-1] == expected:
                cells[index] = new
        found = np.array(olds, cells.dtype)
        return found if i["operation"] == "CAS" else np.asarray(found == operands)
    kind, combine = f"{'i' if i['type'].startswith('S') else 'u'}{size}", _INTEGER[i["operation"]]
    numbers, ones = cells.view(kind), (1 << 8 * size) - 1
    for index, operand in zip(indices.tolist(), operands.view(kind).tolist(), strict=True):
        olds.append(cells.item(index))
        cells[index] = combine(numbers.item(index), operand) & ones
    return np.array(olds, cells.dtype)


def _add_reals(cells: Values, indices: Values, operands: Values, kind: type[np.floating]) -> Values:
    olds = np.empty_like(operands)
    for at, index in enumerate(indices.tolist()):
        olds[at] = cells[index]
        cell, addend = cells[index : index + 1].view(kind), operands[at : at + 1].view(kind)
        cell[:] = flushed(flushed(cell, F32) + flushed(addend, F32), F32) if kind is np.float32 else cell + addend
    return olds
