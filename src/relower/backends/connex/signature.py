"""What the kernel takes and gives, and what it may contain."""

from collections import Counter, defaultdict

from relower.backends.connex.addresses import roots
from relower.backends.connex.c_library import is_library_call
from relower.backends.connex.kernel import Argument
from relower.connex.machine import DEFAULT_LANES, LANE_COUNTS
from relower.errors import Reason, Refused
from relower.ir import ops
from relower.ir.builder import Builder
from relower.ir.function import Function, defined_by
from relower.ir.ops import Op
from relower.ir.types import POINTER, Kind, Type
from relower.ir.values import Parameter, Register, Space, Symbol, Value, Variable

_INTRINSICS = ("llvm.connex.reduce", "llvm.connex.repeat.", "llvm.connex.end.repeat")


def refuse_foreign_operations(function: Function) -> None:
    for instruction in function.instructions():
        if instruction.op in ops.GRAPHICS or instruction.op in (Op.CLOBBER, Op.FUNNEL):
            raise instruction.refusal(f"Connex-S has no {instruction.op}")
        for operand in instruction.operands:
            if isinstance(operand, Symbol):
                raise instruction.refusal(f"Connex-S has no {operand.space} {operand.name or 'space'}")
            if isinstance(operand, Variable) and operand.space is not Space.GLOBAL:
                raise instruction.refusal(f"Connex-S has no {operand.space} space")
            if isinstance(operand, Register):
                raise instruction.refusal("fixed registers are not supported on Connex-S")
        callee = instruction.attributes.get("callee", "")
        if callee and not callee.startswith(_INTRINSICS) and not is_library_call(instruction):
            if callee.startswith("llvm."):
                raise instruction.refusal(f"the intrinsic {callee} is not supported")
            raise instruction.refusal(
                f"a call of {callee} cannot be inlined: it is recursive, or not defined in this file"
            )
    for type in (*(parameter.type for parameter in function.parameters), function.returns):
        if type and (
            type.bits not in (1, 8, 16, 32, 64) or (type.lanes and (type.bits == 1 or type.kind is Kind.POINTER))
        ):
            raise Refused(Reason.UNSUPPORTED_IR, f"{function.name} takes or returns {type}, which C++ cannot pass")


def natural_lanes(function: Function) -> int:
    """The commonest vector length that a machine can have."""
    lengths = Counter(value.type.lanes for each in function.instructions() for value in (*each.operands, *each.results))
    return next((lanes for lanes, _ in lengths.most_common() if lanes in LANE_COUNTS), DEFAULT_LANES)


def longest_vector(function: Function) -> int:
    values = (value for each in function.instructions() for value in (*each.operands, *each.results))
    return max((value.type.lanes for value in values), default=0)


def describe_arguments(function: Function) -> tuple[Argument, ...]:
    """The parameters, and then the globals that it uses."""
    elements: dict[Value, list[Type]] = defaultdict(list)
    written: set[Value] = set()
    for instruction in function.instructions():
        op = instruction.op
        if op in (Op.LOAD, Op.GATHER, Op.STORE, Op.SCATTER):
            type = (instruction.results or instruction.operands[1:])[0].type
            for root in roots(instruction.operands[0]):
                elements[root].insert(0 if type.lanes else len(elements[root]), type.element)
        if op in (Op.STORE, Op.SCATTER, Op.FILL, Op.COPY):
            written |= roots(instruction.operands[0])
    unknown_is_written = any(
        not isinstance(root, Parameter | Variable) and not defined_by(root, Op.ALLOCA) for root in written
    )
    operands = (value for instruction in function.instructions() for value in instruction.operands)
    named: list[Parameter | Variable] = [*function.parameters]
    named += dict.fromkeys(value for value in operands if isinstance(value, Variable))
    return tuple(
        Argument(
            each.name,
            each.type,
            tuple(dict.fromkeys(elements[each])),
            each in written or unknown_is_written,
            each if isinstance(each, Variable) else None,
        )
        for each in named
    )


def pass_vectors_by_address(function: Function) -> None:
    build, entry, loaded = Builder(), function.blocks[0], dict[Value, Value]()
    build.before(entry.instructions[0], entry)
    for position, parameter in enumerate(function.parameters):
        if parameter.type.lanes:
            function.parameters[position] = Parameter(POINTER, parameter.name, exclusive=True)
            loaded[parameter] = build.load(function.parameters[position], type=parameter.type)
    function.substitute(loaded)
    if function.returns and function.returns.lanes:
        function.returns = None
        function.parameters.append(Parameter(POINTER, "result", exclusive=True))
        for block in function.blocks:
            if block.terminator.op is Op.RETURN:
                build.before(block.terminator, block)
                build.store(function.parameters[-1], block.terminator.operands.pop())
