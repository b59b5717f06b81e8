"""What is known about an integer's value in every lane."""

from itertools import product

from relower.ir.function import Instruction, Result
from relower.ir.ops import Op
from relower.ir.types import signed
from relower.ir.values import Constant, Value, uniform_bits

_DEPTH = 8


def bounds(value: Value, depth: int = _DEPTH) -> tuple[int, int]:
    """The least and the greatest that it can be, read as signed."""
    half = 1 << value.type.bits - 1
    if isinstance(value, Constant):
        numbers = [signed(bits, value.type.bits) for bits in _distinct(value)]
        return min(numbers), max(numbers)
    known = unwrapped_bounds(value.instruction, depth) if isinstance(value, Result) and depth else None
    return known if known and -half <= known[0] and known[1] < half else (-half, half - 1)


def greatest(value: Value, depth: int = _DEPTH) -> int:
    """Read as unsigned."""
    if isinstance(value, Constant):
        return max(_distinct(value))
    low, high = bounds(value, depth)
    return high if low >= 0 else value.type.mask


def unwrapped_bounds(instruction: Instruction, depth: int = _DEPTH) -> tuple[int, int] | None:
    """Bounds of the mathematical result of signed operands. If they fit the type, the operation does not wrap."""
    op, operands, deeper = instruction.op, instruction.operands, depth - 1
    if len(instruction.results) != 1 or instruction.guard:
        return None
    match op, operands:
        case Op.SEXT | Op.SPLAT | Op.TRUNC, [a]:
            return bounds(a, deeper)
        case Op.ZEXT, [a]:
            return 0, greatest(a, deeper)
        case Op.CTPOP | Op.CTLZ | Op.CTTZ, [a]:
            return 0, a.type.bits
        case Op.AND | Op.UMIN | Op.UREM, [a, b]:
            return 0, min(greatest(a, deeper), greatest(b, deeper))
        case Op.OR | Op.XOR, [a, b]:
            return 0, (1 << max(greatest(a, deeper), greatest(b, deeper)).bit_length()) - 1
        case Op.LSHR, [a, count]:
            return 0, greatest(a, deeper) >> (uniform_bits(count) or 0)
        case Op.SHL, [a, Constant(bits=int(count))] if count < a.type.bits:
            low, high = bounds(a, deeper)
            return low << count, high << count
        case (Op.ADD | Op.SUB | Op.MUL | Op.SMIN | Op.SMAX, [a, b]) | (Op.SELECT, [_, a, b]):
            pairs = product(bounds(a, deeper), bounds(b, deeper))
            corners = [corner for x, y in pairs for corner in _corners(op, x, y)]
            return min(corners), max(corners)
    return None


def _corners(op: Op, x: int, y: int) -> list[int]:
    return {Op.ADD: [x + y], Op.SUB: [x - y], Op.MUL: [x * y], Op.SMIN: [min(x, y)], Op.SMAX: [max(x, y)]}.get(
        op, [x, y]
    )


def low_zeros(value: Value, assumed: frozenset[Value] = frozenset(), depth: int = _DEPTH) -> int:
    """How many of its lowest bits are zero."""
    if isinstance(value, Constant):
        return min((~bits & bits - 1 & value.type.mask).bit_count() for bits in _distinct(value))
    if value in assumed:  # induction: a phi has whatever zeros all its other sources have
        return value.type.bits
    if not isinstance(value, Result) or not depth:
        return 0
    op, operands = value.instruction.op, value.instruction.operands
    if op is Op.PHI:
        assumed |= {value}
    if op in (Op.PHI, Op.ZEXT, Op.SEXT, Op.SPLAT) or (op in (Op.ADD, Op.SUB, Op.OR) and len(operands) == 2):
        return min((low_zeros(operand, assumed, depth - 1) for operand in operands), default=0)
    if op in (Op.MUL, Op.AND):
        return max(low_zeros(operand, assumed, depth - 1) for operand in operands)
    if op is Op.SHL:
        return min(low_zeros(operands[0], assumed, depth - 1) + (uniform_bits(operands[1]) or 0), value.type.bits)
    return 0


def are_disjoint(a: Value, b: Value) -> bool:
    """Whether no bit can be set in both."""
    return not greatest(b) >> low_zeros(a) or not greatest(a) >> low_zeros(b)


def is_disjoint_or(instruction: Instruction) -> bool:
    """Such an `or` is an addition that cannot wrap."""
    return instruction.op is Op.OR and ("disjoint" in instruction.attributes or are_disjoint(*instruction.operands))


def _distinct(value: Constant) -> tuple[int, ...]:
    return value.bits if isinstance(value.bits, tuple) else (value.bits,)
