"""The builder's flags, as words that hold the same two bits."""

from relower.backends.nvidia.branching import expand_each
from relower.ir.builder import Builder
from relower.ir.function import Function, Instruction
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import CARRY_FLAG, FLAGS, I32, UNEQUAL_FLAG
from relower.ir.values import Value, constant


def lower_flags(function: Function) -> None:
    expand_each(function, _has_flags, _compute)
    for each in function.instructions():
        for result in each.results:
            result.type = I32 if result.type == FLAGS else result.type


def _has_flags(each: Instruction) -> bool:
    return each.op in (Op.ADD, Op.SUB, Op.ICMP) and FLAGS in (value.type for value in (*each.operands, *each.results))


def _compute(build: Builder, instruction: Instruction) -> list[Value]:
    op, (a, b) = instruction.op, (Term(build, each) for each in instruction.operands[:2])
    lower = Term(build, build.op(Op.MOVE, *instruction.operands[2:] or [constant(I32, 0)], type=I32))
    if op is Op.ICMP:  # between equals, the lower words decide
        condition, order = instruction.attributes["condition"], (lower & CARRY_FLAG).eq(0).select(lower.like(2), 0)
        return [(a.eq(b) & lower.ne(0)).select(order.compare(condition, 1), a.compare(condition, b)).value]
    carry = (lower & CARRY_FLAG).resize(a.bits)
    part = a.apply(op, b)
    total = part.apply(op, carry)
    out = part.below(a) | total.below(part) if op is Op.ADD else a.below(b) | part.below(carry)
    flags = out.resize(I32.bits) * CARRY_FLAG | a.ne(b).resize(I32.bits) * UNEQUAL_FLAG | lower & UNEQUAL_FLAG
    return [(flags if type == FLAGS else total).value for type in instruction.types]
