"""Check that a function is well formed: its blocks, that definitions come before uses, and its types."""

from relower.errors import BadInput
from relower.ir import ops
from relower.ir.flow import Flow
from relower.ir.function import Block, Function, Instruction, Result
from relower.ir.ops import Condition, Op
from relower.ir.types import FLAGS, I1, I8, I64, POINTER, Kind, Type
from relower.ir.values import Constant, Parameter, Register, Symbol, Value

_INTEGER_CONDITIONS = {"eq", "ne", *(sign + relation for sign in "su" for relation in ("lt", "le", "gt", "ge"))}
_CONVERSIONS = {
    **dict.fromkeys(ops.RESIZES, (Kind.INTEGER, Kind.INTEGER)),
    **dict.fromkeys((Op.SITOFP, Op.UITOFP), (Kind.INTEGER, Kind.FLOAT)),
    **dict.fromkeys((Op.FPTOSI, Op.FPTOUI), (Kind.FLOAT, Kind.INTEGER)),
    Op.FCONVERT: (Kind.FLOAT, Kind.FLOAT),
}


def verify(function: Function) -> None:
    """Raises `BadInput` at the first fault."""
    if not function.blocks:
        raise BadInput(f"{function.name} has no blocks")
    blocks = set(function.blocks)
    for block in function.blocks:
        _check_shape(function, block, blocks)
    flow = Flow(function)
    if flow.predecessors[function.blocks[0]]:
        raise BadInput(f"{function.name}: a jump leads back to the entry block")
    places = {each: (block, index) for block in flow.order for index, each in enumerate(block.instructions)}

    def reaches(value: Value, block: Block, index: int) -> bool:
        if isinstance(value, Parameter):
            return value in function.parameters
        if isinstance(value, Constant):
            return isinstance(value.bits, int) or len(value.bits) == value.type.lanes
        if not isinstance(value, Result):
            return True
        if value.instruction not in places:
            return False
        home, position = places[value.instruction]
        return position < index if home is block else flow.dominates(home, block)

    for instruction, (block, index) in places.items():
        uses = [(value, block, index) for value in instruction.inputs]
        if instruction.op is Op.PHI:
            sources = instruction.blocks
            if len(sources) != len(instruction.operands) or not set(sources) >= set(flow.predecessors[block]):
                raise _fault(function, instruction, "needs one operand for each predecessor")
            incoming = zip(instruction.operands, sources, strict=True)
            uses = [(value, each, len(each.instructions)) for value, each in incoming if each in flow.predecessors]
        if not all(reaches(*use) for use in uses):
            raise _fault(function, instruction, "uses a value that is not defined on every path to it")
        if not _well_typed(instruction, function.returns):
            given, results = (
                ", ".join(str(v.type) for v in each) for each in (instruction.inputs, instruction.results)
            )
            raise _fault(function, instruction, f"cannot take ({given}) to ({results})")


def _fault(function: Function, instruction: Instruction, what: str) -> BadInput:
    return BadInput(f"{function.name}: {instruction.op} {what}" + (f": {instruction.line}" if instruction.line else ""))


def _check_shape(function: Function, block: Block, blocks: set[Block]) -> None:
    ends = [instruction for instruction in block.instructions if instruction.op in ops.TERMINATORS]
    if not ends or ends != block.instructions[-1:]:
        raise BadInput(f"{function.name}: every block must end with its one jump, branch or return")
    expected = {Op.JUMP: 1, Op.BRANCH: 2}.get(block.terminator.op, 0)
    if len(block.terminator.blocks) != expected or not blocks.issuperset(block.successors):
        raise _fault(function, block.terminator, f"needs {expected} blocks of this function")
    if block.phis != block.instructions[: len(block.phis)]:
        raise BadInput(f"{function.name}: phis must come first in their block")


def _well_typed(instruction: Instruction, returns: Type | None) -> bool:
    op, given, results = instruction.op, [value.type for value in instruction.operands], list(instruction.types)
    if instruction.guard and instruction.guard.type.element != I1:
        return False
    if op is Op.RETURN:
        return given == ([returns] if returns else [])
    if op in ops.GRAPHICS or op in (Op.CALL, Op.NATIVE, Op.CLOBBER, Op.JUMP, Op.UNREACHABLE, Op.LANE_INDEX, Op.ALLOCA):
        return True
    if not given:
        return False
    if op in ops.PURE - {Op.MOVE}:
        return bool(results) and (_arithmetic(instruction, given, results) or _rearranges(instruction, given, results))
    first, predicate = given[0], given[0].as_integer(1)
    is_place = first == POINTER or isinstance(instruction.operands[0], Symbol)
    match op, given, results:
        case Op.MOVE, [_, _], []:
            return isinstance(instruction.operands[1], Register)
        case (Op.PHI | Op.UNION, _, [result]) | (Op.MOVE, [_], [result]):
            return set(given) == {result}
        case (Op.LOAD | Op.ROW_LOAD, _, [_]) | (Op.STORE | Op.ROW_STORE, [_, _, *_], []):
            return is_place
        case (Op.STRIDED_LOAD, [_, pitch], [value]) | (Op.STRIDED_STORE, [_, value, pitch], []):
            return first == POINTER and pitch == I64 and value.lanes > 0
        case (Op.GATHER, [_, mask, value], [_]) | (Op.SCATTER, [_, value, mask], []):
            return first == POINTER.with_lanes(value.lanes) and mask == predicate and results in ([], [value])
    return given == {Op.BRANCH: [I1], Op.FILL: [POINTER, I8, I64], Op.COPY: [POINTER, POINTER, I64]}.get(op)


def _arithmetic(instruction: Instruction, given: list[Type], results: list[Type]) -> bool:
    op, first = instruction.op, given[0]
    flags, predicate = FLAGS.with_lanes(first.lanes), first.as_integer(1)
    pair = given == [first] * 2 or (op in (Op.ADD, Op.SUB, Op.ICMP) and given == [first, first, flags])
    if op in (Op.ICMP, Op.FCMP):
        condition = instruction.attributes.get("condition")
        if op is Op.FCMP:
            known = isinstance(condition, Condition) and condition[0] in "ou" and first.kind is Kind.FLOAT
        else:
            known = (
                isinstance(condition, Condition) and condition in _INTEGER_CONDITIONS and first.kind is not Kind.FLOAT
            )
        return known and pair and results == [predicate]
    if op in _CONVERSIONS:
        to = results[0]
        ordered = op not in ops.RESIZES or (to.bits < first.bits if op is Op.TRUNC else to.bits > first.bits)
        return len(given) == 1 and (first.kind, to.kind) == _CONVERSIONS[op] and to.lanes == first.lanes and ordered
    if op in ops.FLOAT_BINARY | ops.FLOAT_UNARY:
        return first.kind is Kind.FLOAT and given == [first] * (1 + (op in ops.FLOAT_BINARY)) and results == [first]
    if first.kind is not Kind.INTEGER:
        return False
    if op in (Op.ADD, Op.SUB):
        return pair and results in ([first], [first, flags], [flags])
    if op in ops.INTEGER_BINARY:
        return pair and results == [first] * (1 + (op in ops.WIDE_PRODUCTS))
    count = 1 if op in ops.INTEGER_UNARY else 3 if op is Op.FUNNEL else 0
    return given == [first] * count and results == [first]


def _rearranges(instruction: Instruction, given: list[Type], results: list[Type]) -> bool:
    first, result = given[0], results[0]
    match instruction.op, given:
        case Op.SELECT, [_, if_true, if_false]:
            return first in (I1, result.as_integer(1)) and if_true == if_false == result
        case Op.BITCAST, [_]:
            return first.bits * max(first.lanes, 1) == result.bits * max(result.lanes, 1)
        case Op.SPLIT, [_]:
            return results == [first.as_integer(first.bits // 2)] * 2
        case Op.MERGE, [_, high]:
            return first == high and result == first.as_integer(first.bits * 2)
        case Op.PTR_ADD, [_, distance]:
            return first.kind is Kind.POINTER and distance == first.as_integer() and result == first
        case Op.SPLAT, [_]:
            return result.lanes > 0 and first == result.element
        case (Op.EXTRACT, [_, _]) | (Op.REDUCE, [_] | [_, _]):
            return first.lanes > 0 and result == first.element
        case Op.INSERT, [_, scalar, _]:
            return first.lanes > 0 and scalar == first.element and result == first
        case Op.SHUFFLE, [_, second]:
            picks = instruction.attributes.get("picks", ())
            return (
                first == second and result == first.with_lanes(len(picks)) and max(picks, default=0) < 2 * first.lanes
            )
        case Op.ROTATE, [_]:
            return first.lanes > 0 and result == first
        case Op.SUM, [_]:
            return first.lanes > 0 and result == I64
    return False
