"""One program for every width of machine: a version of each kernel for each lane count that needs its own."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from relower.backends.connex.addresses import as_sum
from relower.backends.connex.compiler import compile_kernel, widest_needed
from relower.backends.connex.kernel import Kernel
from relower.connex.machine import LANE_COUNTS, Edition
from relower.ir.flow import reverse_postorder
from relower.ir.function import Function, Instruction, Result, defined_by
from relower.ir.ops import Op
from relower.ir.types import Kind
from relower.ir.values import Value

_MOST_REGISTERS = 8  # for one vector; with more the code is nearly all spills, and slow to compile


class Versions(NamedTuple):
    usual: Kernel  # for the length of the source's vectors
    by_lanes: dict[int, Kernel]  # several lane counts may share one
    is_widened: bool = False  # a vector among its parameters has another length in each


def for_one_width(kernel: Kernel) -> Versions:
    return Versions(kernel, {kernel.lanes: kernel})


def for_every_width(function: Function, edition: Edition) -> Versions:
    usual = compile_kernel(function, None, edition)
    by_lanes, widest, narrowest = {usual.lanes: usual}, widest_needed(function), usual.lanes // _MOST_REGISTERS
    made = {min(usual.lanes, widest): usual}
    for lanes in LANE_COUNTS:
        kind = min(lanes, widest) if lanes >= narrowest else 0
        if kind not in made:
            why = "" if kind else f"its vectors would take more than {_MOST_REGISTERS} registers each"
            made[kind] = compile_kernel(function, lanes, edition, on_host_because=why)
        by_lanes[lanes] = made[kind]
    if narrowest > LANE_COUNTS[0]:
        remark = f"on fewer than {narrowest} lanes all its loops run on the host, unless --lanes names that machine"
        usual = replace(usual, remarks=(*usual.remarks, remark))
    return Versions(usual, dict(sorted(by_lanes.items())))


def counts_elements(function: Function) -> Instruction | None:
    """In IR whose vectors stand for the machine's: an access that would miss or repeat elements once they grow.

    That is one whose address moves by anything but whole vectors, as in a loop that adds 8 to an index.
    """
    for each in function.instructions():
        if each.is_vector and each.op in (Op.LOAD, Op.STORE, Op.GATHER, Op.SCATTER):
            size, address = (each.results or each.operands[1:])[0].type.size, each.operands[0]
            if _changes(address) if address.type.lanes else any(step % size for step in _steps(address, set())):
                return each
    return None


def _steps(address: Value, seen: set[Value]) -> Iterator[int]:
    terms, offset = as_sum(address)
    yield offset
    for value, factor in terms.items():
        if value.type.kind is Kind.POINTER and (maker := defined_by(value, Op.PHI, Op.SELECT)):
            if value not in seen:
                seen.add(value)
                yield from (step for each in maker.operands[maker.op is Op.SELECT :] for step in _steps(each, seen))
        elif _changes(value):
            yield factor


def _changes(value: Value) -> bool:
    sources = reverse_postorder(value, lambda each: each.instruction.operands if isinstance(each, Result) else ())
    return any(defined_by(each, Op.PHI) for each in sources)
