"""What the pure operations compute, on bit patterns. The interpreter and constant folding share it."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from relower.ir import ops
from relower.ir.function import Instruction
from relower.ir.ops import Condition, Op
from relower.ir.types import CARRY_FLAG, UNEQUAL_FLAG, Kind, Type, signed
from relower.ir.values import float_bits, float_of

# A scalar is an int and a vector a tuple of them. Several results come as a tuple of those.
Evaluator = Callable[..., Any]


def evaluator(instruction: Instruction) -> Evaluator:
    """Division by zero raises `ZeroDivisionError`. What LLVM leaves as poison gets some value."""
    if instruction.is_vector and (across := _across_lanes(instruction)):
        return across
    lane = _one_lane(instruction)
    if not instruction.is_vector:
        return lane
    if len(instruction.results) == 1:
        return lambda *vectors: tuple(map(lane, *vectors))
    return lambda *vectors: tuple(zip(*map(lane, *vectors), strict=True))


def _one_lane(instruction: Instruction) -> Evaluator:
    op, source, result = instruction.op, instruction.operands[0].type, instruction.result.type
    bits, mask = source.bits, source.mask
    if op in (Op.ICMP, Op.FCMP):
        return (_compare if op is Op.ICMP else _compare_floats)(instruction.attributes["condition"], bits)
    if op in (Op.ADD, Op.SUB) and (len(instruction.operands) == 3 or instruction.types != (source,)):
        return _with_flags(instruction)
    if op in ops.FLOAT_CONVERSIONS:
        return _convert(op, source, result)
    match op:
        case Op.MOVE | Op.BITCAST | Op.ZEXT:
            return lambda a: a
        case Op.TRUNC | Op.SEXT:
            keep = result.mask
            return lambda a: signed(a, bits) & keep
        case Op.SELECT:
            return lambda predicate, if_true, if_false: if_true if predicate else if_false
        case Op.SPLIT:
            return lambda a: (a & result.mask, a >> result.bits)
        case Op.MERGE:
            return lambda low, high: low | high << bits
        case Op.UMUL_WIDE:
            return lambda a, b: (a * b & mask, a * b >> bits)
        case Op.SMUL_WIDE:
            return lambda a, b: (a * b & mask, signed(a, bits) * signed(b, bits) >> bits & mask)
        case Op.FUNNEL:
            shift = _integer(instruction.attributes["shift"], 2 * bits)
            place = bits if instruction.attributes["high"] else 0
            return lambda low, high, count: shift(low | high << bits, count) >> place & mask
    return _same_type(op, source)


def _same_type(op: Op, type: Type) -> Evaluator:
    return _float(op, type.bits) if type.kind is Kind.FLOAT else _integer(op, type.bits)


def _integer(op: Op, bits: int) -> Evaluator:
    mask, sign = (1 << bits) - 1, 1 << bits - 1

    def magnitude(a: int) -> int:
        return abs(signed(a, bits))

    table: dict[Op, Evaluator] = {
        Op.ADD: lambda a, b: a + b & mask,
        Op.PTR_ADD: lambda a, b: a + b & mask,
        Op.SUB: lambda a, b: a - b & mask,
        Op.MUL: lambda a, b: a * b & mask,
        Op.UDIV: operator.floordiv,
        Op.UREM: operator.mod,
        Op.SDIV: lambda a, b: magnitude(a) // magnitude(b) * (-1 if (a ^ b) & sign else 1) & mask,
        Op.SREM: lambda a, b: magnitude(a) % magnitude(b) * (-1 if a & sign else 1) & mask,
        Op.AND: operator.and_,
        Op.OR: operator.or_,
        Op.XOR: operator.xor,
        Op.SHL: lambda a, count: a << count & mask if count < bits else 0,
        Op.LSHR: operator.rshift,
        Op.ASHR: lambda a, count: signed(a, bits) >> count & mask,
        Op.SMIN: lambda a, b: a if a ^ sign < b ^ sign else b,
        Op.SMAX: lambda a, b: a if a ^ sign > b ^ sign else b,
        Op.UMIN: min,
        Op.UMAX: max,
        Op.ABS: magnitude,
        Op.CTPOP: int.bit_count,
        Op.CTLZ: lambda a: bits - a.bit_length(),
        Op.CTTZ: lambda a: (~a & a - 1 & mask).bit_count(),
    }
    return table[op]


def _with_flags(instruction: Instruction) -> Evaluator:
    type, direction = instruction.operands[0].type, 1 if instruction.op is Op.ADD else -1
    wanted = operator.itemgetter(*(result.kind is Kind.FLAGS for result in instruction.types))

    def evaluate(a: int, b: int, flags: int = 0) -> Any:
        total = a + direction * (b + (flags & CARRY_FLAG))
        return wanted(
            (total & type.mask, total >> type.bits & CARRY_FLAG | UNEQUAL_FLAG * (a != b) | flags & UNEQUAL_FLAG)
        )

    return evaluate


def _compare(condition: Condition, bits: int) -> Evaluator:
    holds, bias = getattr(operator, condition.relation), condition.is_signed << bits - 1

    def evaluate(a: int, b: int, flags: int = 0) -> int:
        if a == b and flags:  # the lower words decide
            return int(holds(0, 1) if flags & CARRY_FLAG else holds(1, 0))
        return int(holds(a ^ bias, b ^ bias))

    return evaluate


def _compare_floats(condition: Condition, bits: int) -> Evaluator:
    def evaluate(a: int, b: int) -> int:
        x, y = float_of(a, bits), float_of(b, bits)
        if math.isnan(x) or math.isnan(y):
            return int(condition[0] == "u")
        if condition in (Condition.ORD, Condition.UNO):
            return int(condition is Condition.ORD)
        return int(getattr(operator, condition.relation)(x, y))

    return evaluate


def _float(op: Op, bits: int) -> Evaluator:
    """A double has over twice the digits of a float, so rounding twice gives what rounding once would."""
    sign = 1 << bits - 1
    if op in (Op.FNEG, Op.FABS):
        return (lambda a: a ^ sign) if op is Op.FNEG else (lambda a: a & ~sign)
    table: dict[Op, Evaluator] = {
        Op.FADD: operator.add,
        Op.FSUB: operator.sub,
        Op.FMUL: operator.mul,
        Op.FDIV: lambda x, y: x / y if y else x * math.copysign(math.inf, y),
        Op.FMIN: lambda x, y: y if y < x or math.isnan(x) else x,
        Op.FMAX: lambda x, y: y if y > x or math.isnan(x) else x,
        Op.FSQRT: lambda x: math.nan if x < 0 else math.sqrt(x),
    }
    compute = table[op]
    return lambda *operands: float_bits(compute(*(float_of(each, bits) for each in operands)), bits)


def _convert(op: Op, source: Type, result: Type) -> Evaluator:
    if op is Op.FCONVERT:
        return lambda a: float_bits(float_of(a, source.bits), result.bits)
    if op in (Op.FPTOSI, Op.FPTOUI):
        return lambda a: int(x) & result.mask if math.isfinite(x := float_of(a, source.bits)) else 0

    def to_float(a: int) -> int:
        number = signed(a, source.bits) if op is Op.SITOFP else a
        size, excess = abs(number), max(abs(number).bit_length() - 53, 0) * (result.bits < 64)
        sticky = (size >> excess | (size & (1 << excess) - 1 != 0)) << excess  # else a double would round it first
        return float_bits(math.copysign(sticky, number), result.bits)

    return to_float


def _across_lanes(instruction: Instruction) -> Evaluator | None:
    result, attributes = instruction.result.type, instruction.attributes
    source = instruction.operands[0].type if instruction.operands else result
    match instruction.op:
        case Op.SPLAT:
            return lambda scalar: (scalar,) * result.lanes
        case Op.LANE_INDEX:
            return lambda: tuple(range(result.lanes))
        case Op.EXTRACT:
            return lambda vector, lane: vector[lane % len(vector)]
        case Op.INSERT:
            return lambda vector, scalar, lane: tuple(scalar if i == lane else old for i, old in enumerate(vector))
        case Op.SHUFFLE:
            return lambda first, second: tuple(map((*first, *second, 0).__getitem__, attributes["picks"]))
        case Op.ROTATE:
            return lambda vector: vector[attributes["distance"] :] + vector[: attributes["distance"]]
        case Op.SUM:
            return lambda vector: (
                sum(signed(a, source.bits) if attributes["signed"] else a for a in vector) & result.mask
            )
        case Op.REDUCE if attributes.get("ordered"):
            return lambda vector, start: reduce(_same_type(attributes["combine"], source), vector, start)
        case Op.REDUCE if attributes["combine"] is Op.FADD:
            return lambda vector, start: float_bits(
                _sum([float_of(a, source.bits) for a in (*vector, start)]), source.bits
            )
        case Op.REDUCE:
            return lambda vector: reduce(_same_type(attributes["combine"], source), vector)
        case Op.SELECT if not source.lanes:
            return _one_lane(instruction)
        case Op.BITCAST if source.lanes != result.lanes:
            return lambda value: _regroup(value if source.lanes else (value,), source, result)
    return None


def _sum(numbers: list[float]) -> float:
    plain = sum(numbers, -0.0)
    return math.fsum(numbers) if math.isfinite(plain) and any(numbers) else plain


def _regroup(lanes: tuple[int, ...], source: Type, result: Type) -> int | tuple[int, ...]:
    whole = sum(bits << index * source.bits for index, bits in enumerate(lanes))
    return tuple(whole >> index * result.bits & result.mask for index in range(result.lanes)) or whole
