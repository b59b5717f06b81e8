"""For a machine without floating point: half precision in software, and other floats only as bits to move."""

from relower.ir import ops
from relower.ir.function import Function, Instruction
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import Kind, Type
from relower.legalize import half_precision as half
from relower.legalize.rewriter import Replacement, Rewriter, retype_phis, rewrite
from relower.legalize.target import Target

_MOVES = ops.LOADS | ops.STORES | {Op.SELECT, Op.SPLAT, Op.SHUFFLE}


def soften(function: Function, target: Target) -> None:
    def uses_floats(instruction: Instruction) -> bool:
        values = (*instruction.operands, *instruction.results)
        return target.runs(instruction) and any(value.type.kind is Kind.FLOAT for value in values)

    def rule(build: Rewriter, instruction: Instruction) -> Replacement:
        if instruction.op is Op.BITCAST or not uses_floats(instruction):
            return None
        operands = [build.bitcast(operand, _as_bits(operand.type)) for operand in instruction.operands]
        if instruction.op in _MOVES:
            results = build.produce(
                instruction.op, operands, list(map(_as_bits, instruction.types)), instruction.attributes
            )
        else:
            results = (_compute(instruction, [Term(build, operand) for operand in operands]).value,)
        return list(map(build.bitcast, results, instruction.types))

    retype_phis(
        function,
        uses_floats,
        lambda build, value: [build.bitcast(value, _as_bits(value.type))],
        lambda build, parts, type: build.bitcast(parts[0], type),
    )
    rewrite(function, rule)


def _as_bits(type: Type) -> Type:
    return type.as_integer() if type.kind is Kind.FLOAT else type


def _compute(instruction: Instruction, terms: list[Term]) -> Term:
    op, a, b, to = instruction.op, terms[0], terms[-1], instruction.result.type.bits
    match op, a.bits, to:
        case Op.FNEG, _, _:
            return a ^ 1 << to - 1
        case Op.FABS, _, _:
            return a & (1 << to - 1) - 1
        case Op.FADD | Op.FSUB, 16, _:
            return half.add(a, b if op is Op.FADD else b ^ half.SIGN)
        case Op.FMUL, 16, _:
            return half.multiply(a, b)
        case Op.FDIV, 16, _:
            return half.divide(a, b)
        case Op.FSQRT, 16, _:
            return half.square_root(a)
        case Op.REDUCE, _, _ if instruction.attributes.get("ordered"):
            raise instruction.refusal(
                "without the reassoc flag floats must be combined in order, which lanes cannot do"
            )
        case Op.FCMP, 16, _:
            return half.compare(instruction.attributes["condition"], a, b)
        case Op.FMIN | Op.FMAX, 16, _:
            return half.extreme(op, a, b)
        case Op.REDUCE, 16, _ if instruction.attributes["combine"] is Op.FADD:
            return half.exact_sum(a, b)
        case Op.SITOFP | Op.UITOFP, _, 16:
            return half.from_integer(a, op is Op.SITOFP)
        case Op.FPTOSI | Op.FPTOUI, 16, _:
            return half.to_integer(a, to)
        case Op.FCONVERT, 16, 32:
            return half.to_single(a)
        case Op.FCONVERT, 32, 16:
            return half.from_single(a)
    source, result = instruction.operands[0].type.element, instruction.result.type.element
    raise instruction.refusal(
        f"the lanes have no {op} " + (f"of {source}" if source == result else f"from {source} to {result}")
    )
