"""Local simplifications. Each returns what stands for the instruction, or None."""

from collections.abc import Sequence

from relower.ir import ops
from relower.ir.builder import Builder
from relower.ir.function import Instruction, defined_by
from relower.ir.ops import Condition, Op
from relower.ir.semantics import evaluator
from relower.ir.terms import Term
from relower.ir.types import I64, Kind
from relower.ir.values import Constant, Register, Value, constant, from_bits, uniform_bits
from relower.legalize.ranges import greatest

_NARROWABLE = (Op.FADD, Op.FSUB, Op.FMUL, Op.FDIV)


def fold(build: Builder, instruction: Instruction) -> Sequence[Value] | None:
    operands = instruction.operands
    if instruction.op not in ops.PURE or instruction.op is Op.NATIVE or not operands or not instruction.results:
        return None
    if any(value.type.kind is Kind.FLAGS for value in (*operands, *instruction.results)):
        return None  # no machine has a constant for flags
    if all(isinstance(operand, Constant) for operand in operands):
        return _evaluate(instruction)
    if instruction.op is Op.SPLIT and (merge := defined_by(operands[0], Op.MERGE)):
        return merge.operands
    if instruction.op in ops.COMMUTATIVE and isinstance(operands[0], Constant):
        operands.reverse()
    if instruction.op in ops.WIDE_PRODUCTS:
        return [operands[1]] * 2 if uniform_bits(operands[1]) == 0 else None
    if instruction.op in ops.INTEGER_BINARY or instruction.op is Op.PTR_ADD:
        value = _integer(build, instruction.op, *operands)
    else:
        value = _other(build, instruction)
    return None if value is None else [value]


def _evaluate(instruction: Instruction) -> list[Value] | None:
    constants = [operand for operand in instruction.operands if isinstance(operand, Constant)]
    try:
        bits = evaluator(instruction)(*(each.per_lane if each.type.lanes else each.bits for each in constants))
    except ZeroDivisionError:
        return None
    return list(map(from_bits, instruction.types, bits if len(instruction.results) > 1 else [bits]))


def _integer(build: Builder, op: Op, a: Value, b: Value) -> Value | None:
    left, right, zero, term = uniform_bits(a), uniform_bits(b), constant(b.type, 0), Term(build, a)
    if right == 0 and (op in (Op.ADD, Op.SUB, Op.OR, Op.XOR, Op.PTR_ADD) or op in ops.SHIFTS):
        return a
    if (right == 0 and op in (Op.MUL, Op.AND)) or (left == 0 and op in ops.SHIFTS):
        return zero
    if a == b and op in (Op.AND, Op.OR, Op.XOR, Op.SUB):
        return a if op in (Op.AND, Op.OR) else zero
    if not right:
        return None
    if op in ops.SHIFTS and right >= a.type.bits:
        return term.sign_fill().value if op is Op.ASHR else zero
    if op is Op.AND and (right == a.type.mask or (right & right + 1 == 0 and greatest(a) <= right)):
        return a
    if op is Op.OR and right == a.type.mask:
        return b
    if op is Op.XOR and (inner := defined_by(a, Op.XOR)) and inner.operands[1] == b:
        return inner.operands[0]
    if right.bit_count() == 1 and op in (Op.UDIV, Op.UREM):
        return (term >> right.bit_length() - 1 if op is Op.UDIV else term & right - 1).value
    return a if op is Op.MUL and right == 1 else None


def _other(build: Builder, instruction: Instruction) -> Value | None:
    type = instruction.result.type
    match instruction.op, instruction.operands:
        case Op.MOVE, [value] if not isinstance(value, Register):
            return value
        case Op.SELECT, operands:
            return _select(build, *operands)
        case Op.BITCAST, [value] if inner := defined_by(value, Op.BITCAST):
            return build.bitcast(inner.operands[0], type)
        case Op.TRUNC, [value] if (inner := defined_by(value, Op.ZEXT, Op.SEXT)) and inner.operands[0].type == type:
            return inner.operands[0]
        case Op.MERGE, [low, high] if (inner := defined_by(low, Op.SPLIT)) and inner.results == (low, high):
            return build.bitcast(inner.operands[0], type)
        case Op.EXTRACT, [vector, _] if inner := defined_by(vector, Op.SPLAT):
            return inner.operands[0]
        case Op.SHUFFLE, [first, second]:
            return _shuffle(build, first, second, instruction.attributes["picks"])
        case Op.FCONVERT, [value] if inner := defined_by(value, *_NARROWABLE):
            return _narrow_float(build, inner, instruction)
        case Op.ICMP, [value, Constant() as other] if inner := defined_by(value, Op.BITCAST):
            return _test_lanes(build, inner.operands[0], instruction.attributes["condition"], other)
    return None


def _select(build: Builder, predicate: Value, if_true: Value, if_false: Value) -> Value | None:
    if (truth := uniform_bits(predicate)) is not None or if_true == if_false:
        return if_true if truth else if_false
    if (negation := defined_by(predicate, Op.XOR)) and uniform_bits(negation.operands[1]) == 1:
        return build.select(negation.operands[0], if_false, if_true)
    if if_true.type == predicate.type:
        p, t, f = (Term(build, value) for value in (predicate, if_true, if_false))
        return (p | f if uniform_bits(if_true) == 1 else f ^ p & (t ^ f)).value
    return None


def _shuffle(build: Builder, first: Value, second: Value, picks: tuple[int, ...]) -> Value | None:
    lanes, used = first.type.lanes, set(picks) - {-1}
    if not used:
        return constant(first.type.with_lanes(len(picks)), 0)
    for source, start in ((first, 0), (second, lanes)):
        if len(picks) == lanes and all(pick in (-1, start + lane) for lane, pick in enumerate(picks)):
            return source
    insert = defined_by(first, Op.INSERT)
    if insert and used == {uniform_bits(insert.operands[2])}:
        return build.splat(insert.operands[1], len(picks))
    return None


def _narrow_float(build: Builder, arithmetic: Instruction, conversion: Instruction) -> Value | None:
    """One operation done in a type twice as wide and then rounded gives what the narrow one would."""
    type, narrow = conversion.result.type, list[Value]()
    if type.bits > arithmetic.result.type.bits:
        return None
    for operand in arithmetic.operands:
        if (widening := defined_by(operand, Op.FCONVERT)) and widening.operands[0].type == type:
            narrow.append(widening.operands[0])
        elif isinstance(operand, Constant) and build.convert(build.convert(operand, type), operand.type) == operand:
            narrow.append(build.convert(operand, type))
        else:
            return None
    return build.op(arithmetic.op, *narrow)


def _test_lanes(build: Builder, predicates: Value, condition: Condition, other: Constant) -> Value | None:
    """LLVM spells "in any lane" and "in every lane" as a comparison of the predicates packed into one integer."""
    if predicates.type.bits != 1 or other.type.lanes or other.bits not in (0, other.type.mask):
        return None
    if condition not in (Condition.EQ, Condition.NE):
        return None
    count = build.op(Op.SUM, predicates, type=I64, signed=False)
    return build.compare(condition, count, constant(I64, predicates.type.lanes if other.bits else 0))
