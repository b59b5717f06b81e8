"""From a function to a kernel."""

from dataclasses import replace
from typing import NamedTuple

from relower.backends.connex.addresses import pitch_of
from relower.backends.connex.allocation import allocate_registers
from relower.backends.connex.batching import launch_ahead
from relower.backends.connex.c_library import lower_library_call
from relower.backends.connex.code import Code, Operand, Segment, Virtual
from relower.backends.connex.crossings import lower_crossings, lower_report
from relower.backends.connex.fitting import compare_as_the_machine_does, fit_to_lanes, needs_signs, sum_without_signs
from relower.backends.connex.host_text import check_host_operations
from relower.backends.connex.hosting import run_on_host
from relower.backends.connex.kernel import FRAME, PASSES, Kernel, Routine, Slot, Template, row_slot
from relower.backends.connex.partition import partition
from relower.backends.connex.placement import Placement
from relower.backends.connex.repeats import expand_repeats
from relower.backends.connex.scheduling import schedule
from relower.backends.connex.selection import select_instructions
from relower.backends.connex.signature import (
    describe_arguments,
    longest_vector,
    natural_lanes,
    pass_vectors_by_address,
    refuse_foreign_operations,
)
from relower.backends.connex.strides import find_strides
from relower.connex.instructions import Opcode
from relower.connex.machine import LANE_BITS, LANE_COUNTS, LONGEST_BODY, PIPE_WORDS, ROWS, Edition, check_lanes
from relower.ir import ops
from relower.ir.flow import Flow
from relower.ir.function import Block, Function, Instruction, RefusedInstruction
from relower.ir.limits import check_size
from relower.ir.ops import Op
from relower.ir.types import I64
from relower.ir.values import Value, constant
from relower.ir.verifier import verify
from relower.legalize.cleanup import hoist_invariants
from relower.legalize.guards import remove_guards
from relower.legalize.passes import legalize, optimize
from relower.legalize.rewriter import rewrite
from relower.legalize.target import Target

CONNEX = Target(
    bits=LANE_BITS,
    carry_flag=True,
    has_floats=False,
    lacks=ops.DIVISIONS | ops.EXTREMES | {Op.ABS, Op.CTLZ, Op.CTTZ},
    vectors_only=True,
)
_TARGETS = {Edition.LATER: CONNEX, Edition.PUBLISHED: replace(CONNEX, lacks=CONNEX.lacks | {Op.SMUL_WIDE})}


class _Lowered(NamedTuple):
    host: Function
    segments: list[Segment]
    routines: tuple[Routine, ...]
    rows: int
    needs_signs: bool


def compile_kernel(
    source: Function, lanes: int | None = None, edition: Edition = Edition.LATER, *, on_host_because: str = ""
) -> Kernel:
    verify(source)
    check_size(source)
    refuse_foreign_operations(source)
    lanes = natural_lanes(source) if lanes is None else check_lanes(lanes)
    function = source.copy()
    remove_guards(function)
    expand_repeats(function)
    pass_vectors_by_address(function)
    rewrite(function, lower_report)
    optimize(function)
    placement = Placement(function)
    if on_host_because:
        placement.move_all_to_host(on_host_because)
    while True:
        try:
            lowered = _lower(placement, min(lanes, widest_needed(source)), edition)
            break
        except RefusedInstruction as refusal:
            if not placement.move_to_host(refusal.line, refusal.why):
                raise
    calls = (each for each in source.instructions() if each.attributes.get("callee", "").startswith("llvm.connex.red"))
    arguments = describe_arguments(source)
    return Kernel(
        name=source.name,
        arguments=arguments[: len(source.parameters)],
        returns=source.returns,
        lanes=lanes,
        host=lowered.host,
        routines=lowered.routines,
        rows=lowered.rows,
        reports=frozenset(operand.type.element for call in calls for operand in call.operands),
        variables=arguments[len(source.parameters) :],
        edition=edition,
        needs_signs=lowered.needs_signs,
        uses_host_for_vectors=bool(placement.on_host),
        remarks=tuple(placement.remarks(lowered.segments)),
    )


def widest_needed(function: Function) -> int:
    """Code for this many lanes suits every wider machine: its vectors end in the first half, so no shift wraps."""
    return next((lanes for lanes in LANE_COUNTS if lanes >= 2 * longest_vector(function)), LANE_COUNTS[-1])


def _lower(placement: Placement, lanes: int, edition: Edition) -> _Lowered:
    function = placement.function.copy()
    if placement.on_host:
        run_on_host(
            function, [each for each in function.instructions() if placement.origin(each.line) in placement.on_host]
        )
    rewrite(function, lower_library_call)
    find_strides(function)
    lower_crossings(function, lanes)
    legalize(function, _TARGETS[edition])
    if edition is Edition.PUBLISHED:
        rewrite(function, sum_without_signs)
    uses_signs = any(map(needs_signs, function.instructions()))
    fit_to_lanes(function, lanes)
    rewrite(function, compare_as_the_machine_does)
    hoist_invariants(function)
    verify(function)
    by_block = partition(function, lanes)
    segments = [segment for each in by_block.values() for segment in each]
    routines, spill_rows = _generate(function, by_block, edition)
    for segment in segments:
        _check_room(segment, spill_rows)
    _tidy_host(function, routines)
    check_host_operations(function)
    return _Lowered(function, segments, routines, ROWS - spill_rows, uses_signs)


def _check_room(segment: Segment, spill_rows: int) -> None:
    """What one pass needs at once: its rows in the local store, and its sums in the pipe."""
    accesses = [each for each in segment.instructions if each.op in ops.LOADS | ops.STORES]
    rows = {
        (each.operands[0], pitch_of(each), each.attributes["lanes"], *each.operands[-4:-2] * (most > 1)): most
        for each in accesses
        for most in [each.attributes.get("most_rows", 1)]
    }
    if accesses and (needed := sum(rows.values()) + spill_rows) > ROWS:
        largest = max(accesses, key=lambda each: each.attributes.get("most_rows", 1))
        raise largest.refusal(f"its tables and spills need {needed:,} rows, but the local store has {ROWS:,}")
    if len(sums := [each for each in segment.instructions if each.op is Op.SUM]) > PIPE_WORDS:
        raise sums[-1].refusal(f"one pass sends more than the {PIPE_WORDS:,} sums that the pipe holds")


def _generate(
    host: Function, by_block: dict[Block, list[Segment]], edition: Edition
) -> tuple[tuple[Routine, ...], int]:
    segments = [segment for each in by_block.values() for segment in each]
    while True:
        select_instructions(segments, edition)
        spill_rows = allocate_registers(host, by_block)
        code = {segment: schedule(segment.setup, segment.body) for segment in segments}
        too_long = [segment for segment in segments if segment.repeats and len(code[segment][1]) > LONGEST_BODY]
        if not too_long:
            break
        for segment in too_long:
            segment.repeats = False
    routines = list(FRAME)
    for block, each in by_block.items():
        for segment in each:
            if segment.body:
                routines.append(_routine(segment, *code[segment], len(routines)))
            else:
                block.instructions.remove(segment.launch)
    return tuple(routines), spill_rows


def _routine(segment: Segment, setup: list[Code], body: list[Code], number: int) -> Routine:
    """Number the symbolic immediates, and give the launch what they stand for."""
    if segment.repeats:
        count = Code(Opcode.SETLC, [PASSES])  # twice, as the hardware needs
        body = [*setup, count, count, *body, Code(Opcode.IJMPNZ, [len(body)]), Code(Opcode.NOP)]
    scalars: dict[Value, Slot] = {}

    def settle(operand: Operand) -> int | Slot:
        if isinstance(operand, Value):
            return scalars.setdefault(operand, Slot(row_slot(len(segment.accesses)).number + len(scalars)))
        return operand.number if isinstance(operand, Virtual) else operand

    code = [Template(each.opcode, tuple(map(settle, each.operands))) for each in [Code(Opcode.ENDWHERE), *body]]
    passes = segment.loop.passes if segment.loop else constant(I64, 1)
    places = [operand for _, operands in segment.accesses for operand in operands]
    segment.launch.operands = [constant(I64, number), passes, *places, *scalars]
    return Routine(tuple(code), tuple(access for access, _ in segment.accesses))


def _tidy_host(host: Function, routines: tuple[Routine, ...]) -> None:
    entry = host.blocks[0]
    for block in host.blocks[1:]:  # scratch memory is made once, and lives until the last transfer
        entry.instructions[:0] = [each for each in block.instructions if each.op is Op.ALLOCA]
        block.instructions = [each for each in block.instructions if each.op is not Op.ALLOCA]
    _drop_idle_loops(host)
    launch_ahead(host, routines)
    _drop_idle_loops(host)
    verify(host)


def _drop_idle_loops(host: Function) -> None:
    """A loop that was launched ahead may have nothing left to do."""
    rewrite(host)
    for loop in Flow(host).loops():
        block = loop.header
        made = {result for each in block.instructions for result in each.results}
        is_idle = len(block.successors) == 2 and not any(each.op in ops.EFFECTS for each in block.instructions[:-1])
        outside = (each for other in host.blocks if other is not block for each in other.instructions)
        if len(loop.blocks) == 1 and is_idle and all(made.isdisjoint(each.inputs) for each in outside):
            block.instructions = [Instruction(Op.JUMP, blocks=[each for each in block.successors if each is not block])]
    rewrite(host)
