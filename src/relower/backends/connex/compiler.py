"""From a function to a kernel."""

from relower.backends.connex.allocation import allocate_registers
from relower.backends.connex.code import Code, Operand, Segment, Virtual
from relower.backends.connex.crossings import lower_crossings
from relower.backends.connex.fitting import compare_as_the_machine_does, fit_to_lanes
from relower.backends.connex.host_text import check_host_operations
from relower.backends.connex.kernel import FRAME, PASSES, Kernel, Routine, Slot, Template, row_slot
from relower.backends.connex.loops import MOST_ACCESSES
from relower.backends.connex.partition import partition
from relower.backends.connex.repeats import expand_repeats
from relower.backends.connex.scheduling import schedule
from relower.backends.connex.selection import select_instructions
from relower.backends.connex.signature import (
    describe_arguments,
    natural_lanes,
    pass_vectors_by_address,
    refuse_foreign_operations,
)
from relower.connex.instructions import Opcode
from relower.connex.machine import LANE_BITS, LONGEST_BODY, ROWS, check_lanes
from relower.errors import Reason, Refused
from relower.ir import ops
from relower.ir.flow import Flow
from relower.ir.function import Block, Function, Instruction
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


def compile_kernel(source: Function, lanes: int | None = None) -> Kernel:
    verify(source)
    check_size(source)
    refuse_foreign_operations(source)
    lanes = natural_lanes(source) if lanes is None else check_lanes(lanes)
    function = source.copy()
    remove_guards(function)
    expand_repeats(function)
    pass_vectors_by_address(function)
    optimize(function)
    lower_crossings(function, lanes)
    legalize(function, CONNEX)
    fit_to_lanes(function, lanes)
    rewrite(function, compare_as_the_machine_does)
    hoist_invariants(function)
    verify(function)
    routines, spill_rows = _generate(function, partition(function, lanes))
    _tidy_host(function)
    check_host_operations(function)
    if spill_rows > ROWS - MOST_ACCESSES:
        raise Refused(Reason.LOCAL_STORE_FULL, f"{source.name} keeps {spill_rows} vectors in a store of {ROWS} rows")
    calls = [
        each for each in source.instructions() if each.attributes.get("callee", "").startswith("llvm.connex.reduce")
    ]
    reports = frozenset(operand.type.element for call in calls for operand in call.operands)
    return Kernel(
        source.name, describe_arguments(source), source.returns, lanes, function, routines, ROWS - spill_rows, reports
    )


def _generate(host: Function, by_block: dict[Block, list[Segment]]) -> tuple[tuple[Routine, ...], int]:
    segments = [segment for each in by_block.values() for segment in each]
    while True:
        select_instructions(segments)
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


def _tidy_host(host: Function) -> None:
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
    entry = host.blocks[0]
    for block in host.blocks[1:]:  # scratch memory is made once, and lives until the last transfer
        entry.instructions[:0] = [each for each in block.instructions if each.op is Op.ALLOCA]
        block.instructions = [each for each in block.instructions if each.op is not Op.ALLOCA]
    verify(host)
