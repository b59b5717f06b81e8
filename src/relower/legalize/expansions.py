"""Operations that a machine may lack, in terms of simpler ones of the same width."""

from collections.abc import Callable

from relower.ir import ops
from relower.ir.function import Instruction
from relower.ir.ops import Condition, Op
from relower.ir.terms import Term
from relower.ir.types import signed
from relower.ir.values import uniform_bits
from relower.legalize.rewriter import Replacement, Rewriter

_KEEPS_FIRST_IF = {Op.SMIN: Condition.SLT, Op.SMAX: Condition.SGT, Op.UMIN: Condition.ULT, Op.UMAX: Condition.UGT}


def expand(build: Rewriter, instruction: Instruction) -> Replacement:
    match instruction.op, build.terms(instruction):
        case op, [a, b] if op in ops.EXTREMES:
            return a.compare(_KEEPS_FIRST_IF[op], b).select(a, b)
        case Op.ABS, [a]:
            return a.negate_where(a.sign_fill())
        case Op.CTTZ, [a]:
            return (~a & a - 1).apply(Op.CTPOP)
        case Op.CTLZ, [a]:
            for power in range((a.bits - 1).bit_length()):
                a |= a >> (1 << power)
            return (~a).apply(Op.CTPOP)
        case Op.SMUL_WIDE, [a, b]:
            low, high = a.wide_product(b)
            return low, high - (a.sign_fill() & b) - (b.sign_fill() & a)
        case Op.UDIV | Op.UREM as op, [a, b]:
            return _divide(a, b)[op is Op.UREM]
        case Op.SDIV | Op.SREM as op, [a, b]:
            return divide_signed(a, b, _divide)[op is Op.SREM]
    return None


def divide_signed(a: Term, b: Term, divide: Callable[[Term, Term], tuple[Term, Term]]) -> tuple[Term, Term]:
    known = uniform_bits(b.value)
    if known and known.bit_count() == 1 and signed(known, b.bits) > 0:
        quotient = (a + (a.sign_fill() & known - 1)).ashr(known.bit_length() - 1)
        return quotient, a - quotient * b
    quotient, remainder = divide(a.apply(Op.ABS), b.apply(Op.ABS))
    return quotient.negate_where(a.sign_fill() ^ b.sign_fill()), remainder.negate_where(a.sign_fill())


def _divide(a: Term, b: Term) -> tuple[Term, Term]:
    if known := uniform_bits(b.value):
        quotient = _divide_by_constant(a, known)
        return quotient, a - quotient * b
    # Long division. The shifted divisor is used only where it is no more than the remainder, so it cannot overflow.
    missed, remainder = a.like(0), a
    for place in reversed(range(a.bits)):
        too_big = (remainder >> place).below(b)
        remainder -= (b << place).cleared_if(too_big)
        missed = missed + missed + too_big.resize(a.bits)
    return ~missed, remainder


def _divide_by_constant(a: Term, divisor: int) -> Term:
    """Granlund and Montgomery's multiplication by a reciprocal of one bit more than the word."""
    places = (divisor - 1).bit_length()
    if divisor.bit_count() == 1:
        return a >> places
    _, high = a.wide_product((((1 << places) - divisor) << a.bits) // divisor + 1)
    return high + (a - high >> 1) >> places - 1
